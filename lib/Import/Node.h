// What an import rule sees of its node, and builds its result with.
#pragma once

#include "Dialect/FormulaBuilder.h"
#include "Import/HostTensor.h"
#include "Import/Refusal.h"
#include "NormDialect/NormDialect.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::norm::importer {

/// One of the graph's values.
struct Item {
  Item() = default;
  Item(Value tensor) : tensor(tensor) {}           // NOLINT(*-explicit-*)
  Item(HostTensor host) : host(std::move(host)) {} // NOLINT(*-explicit-*)

  /// Whole numbers in f32, or int8 codes, that stand for integers or truths of this type.
  Item(Value tensor, DataType type) : tensor(tensor), integers(isReal(type) ? DataType() : type) {}

  /// ONNX's.
  DataType type() const;
  bool holdsCodes() const { return !host && !tensorType(tensor).getElementType().isFloat(); }

  /// Of a host tensor too, once an op has needed it. The codes of uint8 are less 128.
  Value tensor;
  std::optional<HostTensor> host;

private:
  DataType integers = onnx::TensorProto::UNDEFINED;
};

using Items = SmallVector<Item, 0>;

/// What the nodes of one model share.
struct ModelScope {
  explicit ModelScope(MLIRContext &context)
      : builder(UnknownLoc::get(&context), &context), sizes(&builder) {}

  /// Refuses a constant that takes the model past its limit on folding.
  void countFolded(const Shape &shape);

  ImplicitLocOpBuilder builder;
  SizeResolver sizes;
  std::string path;
  int64_t opset = 0;
  int64_t foldedElements = 0, dynamicElements = 0, unrolledNodes = 0;
};

class Node {
public:
  /// An input that the node leaves out is null.
  Node(const onnx::NodeProto &proto, ModelScope &model, SmallVector<Item *> inputs);

  StringRef type() const { return proto.op_type(); }
  int64_t opset() const { return model.opset; }

  unsigned inputCount() const { return inputs.size(); }
  bool has(unsigned index) const { return index < inputs.size() && inputs[index]; }
  bool hasOnlyHostInputs() const;
  /// Those that have a name.
  unsigned outputCount() const;
  /// With those that are left out.
  unsigned outputSlots() const { return proto.output_size(); }
  bool needsOutput(unsigned index) const {
    return index < neededOutputs.size() && neededOutputs[index];
  }
  Item &input(unsigned index);
  /// Refuses two inputs whose types differ.
  DataType sharedType(unsigned first, unsigned second);
  /// Null if it is left out.
  Item *optionalInput(unsigned index) { return has(index) ? &input(index) : nullptr; }
  /// The item must outlive the rule.
  void replaceInput(unsigned index, Item &item) { inputs[index] = &item; }
  SmallVector<Size> sizesOf(unsigned index) { return sizesOf(input(index)); }
  SmallVector<Size> sizesOf(const Item &item) const;
  /// Whether the input is known now, whatever the dynamic sizes are.
  bool isConstant(unsigned index);
  /// Of floats.
  Value tensor(unsigned index);
  /// The same, but integers and truths come as whole numbers in f32.
  Value numbers(unsigned index) { return numbers(input(index)); }
  Value numbers(Item &item);
  /// These refuse an input that is only known when the model runs, and call it `role`.
  const HostTensor &host(unsigned index, StringRef role = "input");
  const HostTensor &constant(unsigned index, StringRef role);
  SmallVector<Size> sizeList(unsigned index, StringRef role);
  Shape integerList(unsigned index, StringRef role);

  bool hasAttribute(StringRef name) const;
  /// Null if it is absent. Refuses one of another type.
  const onnx::AttributeProto *attribute(StringRef name, onnx::AttributeProto::AttributeType type);
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  float real(StringRef name, std::optional<float> fallback = {});
  StringRef text(StringRef name, StringRef fallback);
  std::optional<Shape> integers(StringRef name);
  /// A list of floats, or a tensor.
  HostTensor reals(StringRef name);
  /// From the attribute of older opsets, or else the input that replaced it.
  std::optional<Shape> integersOrInput(StringRef name, unsigned index);
  /// The index of a text attribute's value among `options`.
  unsigned choice(StringRef name, ArrayRef<StringRef> options, unsigned fallback = 0);
  /// Refuses any value but the one that is implemented.
  void expect(StringRef name, int64_t implemented);
  void ignore(ArrayRef<StringRef> names) { read.insert_range(names); }
  /// Refuses attributes and inputs that the rule has not looked at.
  void requireAllRead() const;

  /// Refuses sizes that differ: now if both are static, and else when the model is prepared.
  void requireEqual(const Size &a, const Size &b, const Twine &message);

  /// Counts from the end if it is negative.
  static int64_t axis(int64_t given, int64_t rank);
  /// Counted from the front, in the order given. Refuses an axis that is listed twice.
  static Shape axes(ArrayRef<int64_t> given, int64_t rank);
  static Shape axesOrAll(const std::optional<Shape> &given, int64_t rank);

  /// Builds and verifies an op whose result has the sizes that the op infers. `like` gives its
  /// rank and element type.
  template <class Op, class... Arguments> Value build(Value like, Arguments &&...arguments) {
    return buildTyped<Op>(unsized(like), std::forward<Arguments>(arguments)...);
  }
  template <class Op, class... Arguments>
  Value buildTyped(RankedTensorType type, Arguments &&...arguments) {
    return finish(Op::create(builder, type, std::forward<Arguments>(arguments)...));
  }
  /// Broadcasts as ONNX does. The result has the element type of `lhs`.
  template <class Op> Value buildBinary(Value lhs, Value rhs) {
    lhs = raiseRank(lhs, tensorType(rhs).getRank());
    return build<Op>(lhs, lhs, raiseRank(rhs, tensorType(lhs).getRank()), ActivationAttr());
  }
  Value buildFunction(Value input, ActivationKind kind, float alpha = 0, float beta = 0);
  /// A formula of one step, which broadcasts as ONNX does. Its result is f32 unless `element` says.
  Value step(StringRef mnemonic, SmallVector<FormulaBuilder::Term, 3> terms, Type element = {});
  /// A cast, if the tensor has another float type.
  Value rounded(Value tensor, Type element);
  /// 0, 1, 2 and so on, along one axis of this rank.
  Value positions(const Size &count, int64_t axis = 0, int64_t rank = 1);
  /// Imports another op in this one's place. With `handsOn` it gets the attributes not yet read.
  Item call(StringRef type, SmallVector<Item *> arguments,
            ArrayRef<std::pair<StringRef, int64_t>> attributes = {}, bool handsOn = false);
  /// Verifies a new op, and gives its result the sizes that it infers.
  Value finish(Operation *op);
  static RankedTensorType unsized(Value like);

  Value materialize(HostTensor host);
  /// An f32 constant of rank 0.
  Value scalar(float value);
  Item reshape(Item &item, ArrayRef<Size> sizes);
  Value reshape(Value tensor, ArrayRef<Size> sizes);
  /// Adds leading sizes of one, if the tensor's rank is lower.
  Value raiseRank(Value tensor, int64_t rank);
  /// HostTensor::generate, within the model's limit on folding.
  HostTensor fold(DataType type, const Shape &shape, function_ref<Scalar(int64_t)> element);

  ModelScope &model;
  ImplicitLocOpBuilder &builder;
  /// A rule returns its first output, and puts any others here.
  Items furtherOutputs;
  SmallVector<bool> neededOutputs;

private:
  const onnx::NodeProto &proto;
  SmallVector<Item *> inputs;
  llvm::StringSet<> read;
  unsigned inputsRead = 0;
};

} // namespace mlir::norm::importer
