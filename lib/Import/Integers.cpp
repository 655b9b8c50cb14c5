#include "Import/Integers.h"

#include "Import/HostArithmetic.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::norm::importer {
namespace {

using onnx::TensorProto;

/// Repeats arithmetic on sizes with tensors of one element.
class SizeTensors {
public:
  explicit SizeTensors(Node &node) : node(node), builder(node.builder) {}

  Value of(Value scalar, int depth = 0) {
    constexpr int kDeepest = 256;
    require(depth < kDeepest, "a value lies more than ", kDeepest,
            " steps from a dynamic size; fix the size with --shape");
    if (!made.contains(scalar)) {
      const Value tensor = make(scalar, depth + 1);
      made[scalar] = tensor;
    }
    return made[scalar];
  }

private:
  Value make(Value scalar, int depth) {
    if (APFloat number(0.F); matchPattern(scalar, m_ConstantFloat(&number)))
      return node.raiseRank(node.scalar(number.convertToFloat()), 1);
    if (scalar.getType().isIndex())
      return node.buildTyped<RangeOp>(RankedTensorType::get(1, builder.getF32Type()), scalar,
                                      ValueRange());
    if (scalar.getType().isInteger(1))
      return of(arith::IndexCastUIOp::create(builder, builder.getIndexType(), scalar), depth);
    if (const Value integer = castSource(scalar))
      return of(integer, depth);
    Operation *op = scalar.getDefiningOp();
    const StringRef mnemonic = TypeSwitch<Operation *, StringRef>(op)
                                   .Case([](arith::AddFOp) { return "add"; })
                                   .Case([](arith::SubFOp) { return "sub"; })
                                   .Case([](arith::MulFOp) { return "mul"; })
                                   .Case([](arith::DivFOp) { return "div"; })
                                   .Case([](arith::MinimumFOp) { return "min"; })
                                   .Case([](arith::MaximumFOp) { return "max"; })
                                   .Default(StringRef("select"));
    return node.step(mnemonic, llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
                       return FormulaBuilder::Term(of(operand, depth));
                     }));
  }

  Node &node;
  ImplicitLocOpBuilder &builder;
  DenseMap<Value, Value> made;
};

} // namespace

Type toPortType(int32_t type, Builder &builder) {
  switch (type) {
  case TensorProto::BOOL:
    return builder.getI1Type();
  case TensorProto::UINT8:
  case TensorProto::UINT16:
    return builder.getIntegerType(8 * widthOf(type), /*isSigned=*/false);
  case TensorProto::INT8:
  case TensorProto::INT16:
  case TensorProto::INT32:
  case TensorProto::INT64:
    return builder.getIntegerType(8 * widthOf(type));
  default:
    return toFloatType(type, builder);
  }
}

std::optional<std::pair<float, float>> narrowRange(DataType type) {
  if (isReal(type) || widthOf(type) > 2)
    return std::nullopt;
  const float count = type == TensorProto::BOOL ? 2 : widthOf(type) == 1 ? 1 << 8 : 1 << 16;
  const float lowest = type == TensorProto::INT8 || type == TensorProto::INT16 ? -count / 2 : 0;
  return std::pair(lowest, lowest + count - 1);
}

Item asInteger(Node &node, Value whole, DataType type) {
  toPortType(type, node.builder);
  const Value exact = node.step("whole", {whole});
  const std::optional<std::pair<float, float>> range = narrowRange(type);
  if (!range)
    return {exact, type};
  const auto [lowest, highest] = *range;
  const Value wrapped = node.step(
      "mod", {lowest == 0 ? exact : node.step("sub", {exact, lowest}), highest - lowest + 1});
  return {lowest == 0 ? wrapped : node.step("add", {wrapped, lowest}), type};
}

Value exactOperand(Node &node, unsigned index) {
  const Value numbers = node.numbers(index);
  const DataType type = node.input(index).type();
  return isReal(type) || narrowRange(type) ? numbers : node.step("whole", {numbers});
}

Value exactNumbers(Node &node, Item &item) {
  const Value numbers = node.numbers(item);
  return item.host && !isReal(item.type()) ? node.step("whole", {numbers}) : numbers;
}

Type plainInt8(MLIRContext *context) {
  return quant::UniformQuantizedType::get(quant::QuantizationFlags::Signed,
                                          IntegerType::get(context, 8), Float32Type::get(context),
                                          1, 0, INT8_MIN, INT8_MAX);
}

Value scaledCodes(const Item &codes) {
  Value tensor = codes.tensor;
  if (!isInt8(tensorType(tensor).getElementType()))
    tensor.setType(tensorType(tensor).clone(plainInt8(tensor.getContext())));
  return tensor;
}

Value codesAsNumbers(Node &node, const Item &codes) {
  const Value values = node.rounded(scaledCodes(codes), node.builder.getF32Type());
  const NormTensor encoding = toRuntimeTensor(tensorType(codes.tensor));
  const Value steps = node.step("round", {node.step("div", {values, encoding.scale})});
  return node.step(
      "add", {steps, float(encoding.zeroPoint + (codes.type() == TensorProto::UINT8 ? 128 : 0))});
}

Value sizesAsTensor(Node &node, const HostTensor &host) {
  SizeTensors tensors(node);
  const auto elements = llvm::map_to_vector(llvm::seq(host.count()), [&](int64_t index) {
    const Value dynamic = host[index].dynamic;
    return dynamic
               ? tensors.of(dynamic)
               : node.step("mul", {node.raiseRank(node.scalar(float(host.number(index))), 1), 1.F});
  });
  const Value joined =
      elements.size() == 1 ? elements[0] : node.build<ConcatOp>(elements[0], elements, 0);
  const Value shaped = node.reshape(joined, llvm::to_vector_of<Size>(host.shape));
  return isReal(host.type) && host.type != TensorProto::DOUBLE
             ? node.rounded(shaped, toFloatType(host.type, node.builder))
             : shaped;
}

Item moveElements(Node &node, Item (*build)(Node &), unsigned count) {
  const Item first = node.input(0);
  if (isReal(first.type()))
    return build(node);
  // Codes that keep their scale can stay in int8.
  Type codes = first.holdsCodes() && node.type() != "Pad"
                   ? tensorType(scaledCodes(first)).getElementType()
                   : Type();
  for (unsigned index = 0; index < count; ++index) {
    const Item &each = node.input(index);
    node.sharedType(0, index);
    if (!each.holdsCodes() || tensorType(each.tensor).getElementType() != codes)
      codes = nullptr;
  }
  Items floats(count);
  for (auto [index, item] : llvm::enumerate(floats)) {
    Item &given = node.input(index);
    item =
        codes ? node.rounded(given.tensor, node.builder.getF32Type()) : exactNumbers(node, given);
    node.replaceInput(index, item);
  }
  auto restore = [&](const Item &item) {
    return isReal(item.type())
               ? Item(codes ? node.rounded(item.tensor, codes) : item.tensor, first.type())
               : item;
  };
  Item result = restore(build(node));
  llvm::transform(node.furtherOutputs, node.furtherOutputs.begin(), restore);
  return result;
}

} // namespace mlir::norm::importer
