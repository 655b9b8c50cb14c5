#include "Import/Node.h"

#include "Import/HostArithmetic.h"
#include "Import/Integers.h"
#include "Import/Rules.h"
#include "Import/TensorReader.h"
#include "NormDialect/Constants.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::norm::importer {

using onnx::AttributeProto;

DataType Item::type() const {
  using onnx::TensorProto;
  if (host || integers != TensorProto::UNDEFINED)
    return host ? host->type : integers;
  const Type element = tensorType(tensor).getElementType();
  return element.isF32()   ? TensorProto::FLOAT
         : element.isF16() ? TensorProto::FLOAT16
                           : TensorProto::BFLOAT16;
}

void ModelScope::countFolded(const Shape &shape) {
  constexpr int64_t kMaxFoldedElements = int64_t{1} << 27;
  foldedElements += HostTensor::checkedCount(shape);
  require(foldedElements <= kMaxFoldedElements, "computing ", toText(shape),
          " takes the model past the limit of 2^27 folded elements");
}

Node::Node(const onnx::NodeProto &proto, ModelScope &model, SmallVector<Item *> inputs)
    : model(model), builder(model.builder), proto(proto), inputs(std::move(inputs)) {}

bool Node::hasOnlyHostInputs() const {
  return llvm::all_of(inputs, [](const Item *item) { return !item || item->host; });
}

unsigned Node::outputCount() const { return proto.output_size() - llvm::count(proto.output(), ""); }

DataType Node::sharedType(unsigned first, unsigned second) {
  const DataType type = input(first).type(), other = input(second).type();
  require(type == other, "its inputs are ", nameOf(type), " and ", nameOf(other));
  return type;
}

Item &Node::input(unsigned index) {
  require(has(index), "input ", index, " is missing");
  inputsRead = std::max(inputsRead, index + 1);
  return *inputs[index];
}

SmallVector<Size> Node::sizesOf(const Item &item) const {
  return item.host ? llvm::to_vector_of<Size>(item.host->shape) : model.sizes.sizesOf(item.tensor);
}

bool Node::isConstant(unsigned index) {
  const std::optional<HostTensor> &known = input(index).host;
  return known && known->isConstant();
}

Value Node::tensor(unsigned index) {
  require(isReal(input(index).type()), "input ", index, " holds integers (",
          nameOf(input(index).type()), "), but the op takes floats");
  return numbers(index);
}

Value Node::numbers(Item &item) {
  if (item.holdsCodes())
    return codesAsNumbers(*this, item);
  if (item.tensor || !item.host)
    return item.tensor;
  if (!item.host->isConstant())
    return item.tensor = sizesAsTensor(*this, *item.host);
  const HostTensor host =
      isReal(item.type()) ? *item.host : evaluateCast(*this, *item.host, onnx::TensorProto::FLOAT);
  auto type = RankedTensorType::get(host.shape, toFloatType(host.type, builder));
  // Each further copy counts as folding.
  if (std::exchange(*host.isCopied, true))
    model.countFolded(host.shape);
  ElementsAttr data = makeConstant(
      type, [&](MutableArrayRef<char> bytes) { llvm::copy(host.bytes, bytes.begin()); });
  return item.tensor = arith::ConstantOp::create(builder, data);
}

const HostTensor &Node::host(unsigned index, StringRef role) {
  const std::optional<HostTensor> &known = input(index).host;
  if (!known)
    refuse("its ", role,
           " must be constant or computed from shapes, but depends on the model's input");
  return *known;
}

const HostTensor &Node::constant(unsigned index, StringRef role) {
  const HostTensor &known = host(index, role);
  require(known.isConstant(), "its ", role,
          " cannot depend on a dynamic size; fix the size with --shape");
  return known;
}

SmallVector<Size> Node::sizeList(unsigned index, StringRef role) {
  const HostTensor &list = host(index, role);
  require(!isReal(list.type) && list.rank() <= 1 && list.count() <= int64_t{2} * NORM_MAX_RANK,
          "its ", role, " must be a short list of integers, not ", nameOf(list.type), ' ',
          toText(list.shape));
  return llvm::map_to_vector(llvm::seq(list.count()), [&](int64_t entry) {
    Scalar scalar = list[entry];
    // The lowest integer would read as a dynamic size.
    return scalar.dynamic ? Size(scalar.dynamic, builder)
                          : Size(std::max(scalar.integer, -INT64_MAX));
  });
}

Shape Node::integerList(unsigned index, StringRef role) {
  constant(index, role);
  return staticShape(sizeList(index, role));
}

bool Node::hasAttribute(StringRef name) const {
  return llvm::any_of(proto.attribute(),
                      [&](const AttributeProto &each) { return each.name() == name; });
}

const AttributeProto *Node::attribute(StringRef name, AttributeProto::AttributeType type) {
  read.insert(name);
  for (const AttributeProto &each : proto.attribute()) {
    if (each.name() != name)
      continue;
    require(each.type() == type, "the attribute '", name, "' is of type ",
            AttributeProto::AttributeType_Name(each.type()), ", not ",
            AttributeProto::AttributeType_Name(type));
    return &each;
  }
  return nullptr;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::INT);
  require(found || fallback, "the attribute '", name, "' is missing");
  return found ? found->i() : fallback.value_or(0);
}

float Node::real(StringRef name, std::optional<float> fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::FLOAT);
  require(found || fallback, "the attribute '", name, "' is missing");
  return found ? found->f() : fallback.value_or(0);
}

StringRef Node::text(StringRef name, StringRef fallback) {
  const AttributeProto *found = attribute(name, AttributeProto::STRING);
  return found ? found->s() : fallback;
}

std::optional<Shape> Node::integers(StringRef name) {
  const AttributeProto *found = attribute(name, AttributeProto::INTS);
  if (!found)
    return std::nullopt;
  return llvm::map_to_vector(found->ints(),
                             [](int64_t entry) { return std::max(entry, -INT64_MAX); });
}

HostTensor Node::reals(StringRef name) {
  require(hasAttribute(name), "the attribute '", name, "' is missing");
  read.insert(name);
  const AttributeProto &found = *llvm::find_if(
      proto.attribute(), [&](const AttributeProto &each) { return each.name() == name; });
  if (found.type() == AttributeProto::TENSOR) {
    HostTensor values = readTensor(found.t(), model.path);
    return values.reshaped({values.count()});
  }
  if (found.type() == AttributeProto::FLOAT)
    return fold(onnx::TensorProto::FLOAT, {1}, [&](int64_t) { return Scalar{.real = found.f()}; });
  const auto &list = attribute(name, AttributeProto::FLOATS)->floats();
  return fold(onnx::TensorProto::FLOAT, {list.size()},
              [&](int64_t index) { return Scalar{.real = list[int(index)]}; });
}

std::optional<Shape> Node::integersOrInput(StringRef name, unsigned index) {
  return has(index) ? integerList(index, name) : integers(name);
}

unsigned Node::choice(StringRef name, ArrayRef<StringRef> options, unsigned fallback) {
  StringRef value = text(name, options[fallback]);
  const auto *found = llvm::find(options, value);
  require(found != options.end(), name, " '", value, "' is not supported, only ",
          llvm::join(options, ", "));
  return found - options.begin();
}

void Node::expect(StringRef name, int64_t implemented) {
  int64_t value = integer(name, implemented);
  require(value == implemented, name, " = ", value, " is not supported, only ", implemented);
}

void Node::requireAllRead() const {
  for (const AttributeProto &each : proto.attribute())
    require(read.contains(each.name()), "the attribute '", each.name(), "' is not supported");
  for (unsigned index = inputsRead; index < inputs.size(); ++index)
    require(!has(index), "input ", index, " is not supported");
}

void Node::requireEqual(const Size &a, const Size &b, const Twine &message) {
  require(!a.isStatic() || !b.isStatic() || a.staticValue() == b.staticValue(), message);
  assertAny(builder, {isEqual(builder, a, b)}, message);
}

int64_t Node::axis(int64_t given, int64_t rank) {
  require(given >= -rank && given < rank, "there is no axis ", given, " at rank ", rank);
  return given < 0 ? given + rank : given;
}

Shape Node::axes(ArrayRef<int64_t> given, int64_t rank) {
  Shape distinct;
  for (int64_t each : given) {
    require(!llvm::is_contained(distinct, axis(each, rank)), "axis ", each, " is listed twice");
    distinct.push_back(axis(each, rank));
  }
  return distinct;
}

Shape Node::axesOrAll(const std::optional<Shape> &given, int64_t rank) {
  return given ? axes(*given, rank) : llvm::to_vector(llvm::seq(rank));
}

RankedTensorType Node::unsized(Value like) {
  RankedTensorType type = tensorType(like);
  return type.clone(Shape(type.getRank(), ShapedType::kDynamic));
}

Value Node::buildFunction(Value input, ActivationKind kind, float alpha, float beta) {
  auto function = ActivationAttr::get(input.getContext(), kind, alpha, beta);
  return finish(createFunctionOp(builder, builder.getLoc(), function, input, unsized(input)));
}

Value Node::step(StringRef mnemonic, SmallVector<FormulaBuilder::Term, 3> terms, Type element) {
  int64_t rank = 0;
  for (const FormulaBuilder::Term &term : terms)
    if (const auto *tensor = std::get_if<Value>(&term))
      rank = std::max(rank, tensorType(*tensor).getRank());
  for (FormulaBuilder::Term &term : terms)
    if (auto *tensor = std::get_if<Value>(&term))
      *tensor = raiseRank(*tensor, rank);
  FormulaBuilder formula;
  formula.add(mnemonic, terms);
  return finish(formula.create(builder, builder.getLoc(),
                               RankedTensorType::get(Shape(rank, ShapedType::kDynamic),
                                                     element ? element : builder.getF32Type())));
}

Value Node::rounded(Value tensor, Type element) {
  const Value result = convertElements(builder, builder.getLoc(), tensor, element);
  return result == tensor ? tensor : finish(result.getDefiningOp());
}

Value Node::positions(const Size &count, int64_t axis, int64_t rank) {
  const Value vector =
      buildTyped<RangeOp>(RankedTensorType::get(count.staticValue(), builder.getF32Type()),
                          Size(0).materialize(builder), dynamicValues(count));
  SmallVector<Size> sizes(rank, 1);
  sizes[axis] = count;
  return reshape(vector, sizes);
}

Item Node::call(StringRef type, SmallVector<Item *> arguments,
                ArrayRef<std::pair<StringRef, int64_t>> attributes, bool handsOn) {
  onnx::NodeProto other;
  other.set_op_type(type.str());
  other.add_output("result");
  for (const AttributeProto &each : proto.attribute())
    if (handsOn && read.insert(each.name()).second)
      *other.add_attribute() = each;
  for (auto [name, value] : attributes) {
    AttributeProto &added = *other.add_attribute();
    added.set_name(name.str());
    added.set_type(AttributeProto::INT);
    added.set_i(value);
  }
  Node inner(other, model, std::move(arguments));
  Item result = findRule(type).apply(inner);
  inner.requireAllRead();
  return result;
}

Value Node::finish(Operation *op) {
  require(succeeded(op->getName().verifyInvariants(op)), "");
  Value result = op->getResult(0);
  SmallVector<Size> sizes = cast<ComputeOp>(op).inferSizes(model.sizes);
  result.setType(tensorType(result).clone(staticShape(sizes)));
  model.sizes.recordSizes(result, sizes);
  require(succeeded(op->getName().verifyRegionInvariants(op)), "");
  return result;
}

Value Node::materialize(HostTensor host) {
  Item item(std::move(host));
  return numbers(item);
}

Value Node::scalar(float value) {
  return materialize(
      fold(onnx::TensorProto::FLOAT, {}, [&](int64_t) { return Scalar{.real = value}; }));
}

Item Node::reshape(Item &item, ArrayRef<Size> sizes) {
  Shape shape = staticShape(sizes);
  if (item.host && ShapedType::isStaticShape(shape))
    return item.host->reshaped(shape);
  for (int64_t size : shape)
    require(ShapedType::isDynamic(size) || size >= 0, "the shape ", toText(shape),
            " has a negative size");
  const Value tensor = item.holdsCodes() ? scaledCodes(item) : exactNumbers(*this, item);
  return {buildTyped<ReshapeOp>(tensorType(tensor).clone(shape), tensor, dynamicValues(sizes)),
          item.type()};
}

Value Node::reshape(Value tensor, ArrayRef<Size> sizes) {
  Item item(tensor);
  return reshape(item, sizes).tensor;
}

Value Node::raiseRank(Value tensor, int64_t rank) {
  SmallVector<Size> sizes = model.sizes.sizesOf(tensor);
  if (std::ssize(sizes) >= rank)
    return tensor;
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  if (ElementsAttr data = constantOf(tensor))
    return arith::ConstantOp::create(
        builder, reshapeConstant(data, tensorType(tensor).clone(staticShape(sizes))));
  return reshape(tensor, sizes);
}

HostTensor Node::fold(DataType type, const Shape &shape, function_ref<Scalar(int64_t)> element) {
  model.countFolded(shape);
  return HostTensor::generate(type, shape, element);
}

} // namespace mlir::norm::importer
