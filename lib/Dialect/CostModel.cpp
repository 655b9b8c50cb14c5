#include "NormDialect/NormDialect.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::norm {
namespace {

struct KernelCost {
  KernelClass kernel;
  int64_t elementBytes;
  /// Layouts without padding or blocks count as linear or channel-last.
  Layout layout;
  double fixedMicroseconds, microsecondsPerMegabyte;
};

constexpr KernelCost kCudaCosts[] = {
#include "Dialect/CudaCosts.inc"
    // These have no benchmark of their own, and come from the profiles of the networks.
    {KernelClass::Concat, 2, Layout::Linear, 2, 0.38},
    {KernelClass::Gather, 2, Layout::Linear, 2.5, 1.4},
    {KernelClass::Gather, 2, Layout::ChannelLast8, 2.5, 0.4},
    // The linear row, less the transposition that it starts with.
    {KernelClass::RoiPool, 4, Layout::ChannelLast8, 7, 0.62},
};

/// A conversion in the open can be shared or merged, so it wins a tie with one inside an op.
constexpr double kHiddenConversionPenalty = 1.1;

/// For two cores. Only the ratios matter.
KernelCost cpuCost(KernelClass kernel, Layout layout) {
  double perMegabyte = kernel == KernelClass::Transpose                            ? 200
                       : kernel == KernelClass::Gather && layout == Layout::Linear ? 150
                       : kernel == KernelClass::Norm                               ? 90
                                                                                   : 60;
  return {kernel, 4, layout, 2, perMegabyte};
}

/// The row for these, or failing that for the nearest layout.
KernelCost cudaCost(KernelClass kernel, int64_t bytes, Layout layout) {
  auto mismatch = [&](const KernelCost &row) {
    return std::tuple(row.kernel != kernel,
                      (row.layout == Layout::Linear) != (layout == Layout::Linear),
                      std::abs(row.elementBytes - bytes), row.layout != layout);
  };
  return *std::ranges::min_element(kCudaCosts, {}, mismatch);
}

} // namespace

FailureOr<Target> Target::parse(StringRef device, StringRef arch, Location location) {
  if (device != "cpu" && device != "cuda")
    return emitError(location) << "the device must be cpu or cuda, not '" << device << "'";
  Target target{device == "cuda"};
  StringRef digits = arch;
  digits.consume_front("sm_");
  digits.consume_back("a");
  if (digits.getAsInteger(10, target.arch) || target.arch < 75)
    return emitError(location) << "the architecture must be sm_75 or newer, not '" << arch << "'";
  return target;
}

CostModel::CostModel(Target target, Operation *function) : target(target) {
  function->walk([&](Operation *op) { propagate(op); });
}

void CostModel::propagate(Operation *op) {
  if (auto compute = dyn_cast<ComputeOp>(op)) {
    for (OpOperand &operand : tensorOperands(op))
      nominal.recordSizes(operand.get(), llvm::to_vector_of<Size>(nominalShape(operand.get())));
    recordResultSizes(compute, nominal);
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    if (type && axis && *axis >= 0 && *axis < type.getRank())
      nominal.recordValue(dim, nominalShape(dim.getSource())[*axis]);
  } else if (op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndexOrFloat()) {
    auto nominalScalar = [&](Value scalar) {
      Size size = nominal.valueOf(scalar);
      return size.isStatic() ? IntegerAttr::get(scalar.getType(), size.staticValue())
                             : scalars.lookup(scalar);
    };
    SmallVector<Attribute> operands = llvm::map_to_vector(op->getOperands(), nominalScalar);
    // Folding may rewrite the op in place, so a copy does it.
    OwningOpRef<Operation *> copy = op->cloneWithoutRegions();
    SmallVector<OpFoldResult> folded;
    if (op->getNumRegions() > 0 || llvm::is_contained(operands, nullptr) ||
        failed(copy.get()->fold(operands, folded)) || folded.empty())
      return;
    auto same = dyn_cast<Value>(folded[0]);
    Attribute result = same ? nominalScalar(same) : cast<Attribute>(folded[0]);
    scalars[op->getResult(0)] = result;
    if (auto integer = dyn_cast_or_null<IntegerAttr>(result);
        integer && integer.getType().isIndex())
      nominal.recordValue(op->getResult(0), integer.getInt());
  }
}

int64_t CostModel::nominalSize(int64_t rank, int64_t axis) {
  if (axis < 2)
    return axis == 0 ? 1 : 32;
  return rank == 3 ? 4096 : rank == 4 ? 512 : 128;
}

SmallVector<int64_t> CostModel::nominalShape(Value tensor) const {
  SmallVector<int64_t> shape = staticShape(nominal.sizesOf(tensor));
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size < 0)
      size = nominalSize(std::ssize(shape), int64_t(axis));
  return shape;
}

double CostModel::bytes(Value tensor, Layout layout) const {
  auto total = double(elementBytes(tensorType(tensor).getElementType()));
  SmallVector<int64_t> shape = nominalShape(tensor);
  for (auto [axis, size] : llvm::enumerate(shape))
    total *= double(axis == 1 && size > 0 ? llvm::alignTo(size, laneCount(size, layout)) : size);
  return total;
}

SmallVector<Layout> CostModel::possibleLayouts(Operation *op) const {
  SmallVector<Value> tensors;
  for (OpResult result : op->getResults())
    if (cast<ComputeOp>(op).getResultRole(result.getResultNumber()) == OperandRole::Data)
      tensors.push_back(result);
  for (OpOperand &operand : tensorOperands(op))
    if (cast<ComputeOp>(op).getOperandRole(operand.getOperandNumber()) == OperandRole::Data)
      tensors.push_back(operand.get());
  SmallVector<Layout> layouts{Layout::Linear, Layout::ChannelLast, Layout::ChannelLast8,
                              Layout::Blocked32, Layout::Blocked4};
  if (target.isCuda && !tensorType(tensors[0]).getElementType().isF32())
    std::swap(layouts[1], layouts[2]);
  llvm::erase_if(layouts, [&](Layout layout) {
    return llvm::any_of(tensors,
                        [&](Value tensor) { return !canHaveLayout(tensorType(tensor), layout); });
  });
  return layouts;
}

SmallVector<LayoutChoice> CostModel::streamingChoices(Operation *op, KernelClass kernel) const {
  return llvm::map_to_vector(possibleLayouts(op), [&](Layout layout) {
    double moved = 0;
    for (OpOperand &operand : tensorOperands(op))
      if (cast<ComputeOp>(op).getOperandRole(operand.getOperandNumber()) == OperandRole::Data)
        moved += bytes(operand.get(), layout);
    for (Value result : op->getResults())
      moved += bytes(result, layout);
    return LayoutChoice{layout, layout, streamingTime(kernel, op->getResult(0), layout, moved)};
  });
}

double CostModel::streamingTime(KernelClass kernel, Value tensor, Layout layout,
                                double bytesMoved) const {
  // The runtime sees only offsets, so layouts with the same offsets take the same time.
  RankedTensorType type = tensorType(tensor);
  for (Layout simpler : {Layout::ChannelLast8, Layout::Linear})
    if (canHaveLayout(type, simpler) && haveSameOffsets(type.getShape(), layout, simpler))
      layout = simpler;
  KernelCost cost = target.isCuda ? cudaCost(kernel, elementBytes(type.getElementType()), layout)
                                  : cpuCost(kernel, layout);
  return cost.fixedMicroseconds + cost.microsecondsPerMegabyte * bytesMoved / 1e6;
}

double CostModel::conversionTime(Value tensor, Layout from, Layout to) const {
  if (haveSameOffsets(tensorType(tensor).getShape(), from, to))
    return 0;
  return streamingTime(KernelClass::Transpose, tensor, Layout::Linear,
                       bytes(tensor, from) + bytes(tensor, to));
}

double CostModel::hiddenConversionTime(Value tensor, Layout from, Layout to, bool isRetyped) const {
  double time = conversionTime(tensor, from, to);
  if (time == 0 && isRetyped)
    time = streamingTime(KernelClass::Elementwise, tensor, from, 2 * bytes(tensor, from));
  return time * kHiddenConversionPenalty;
}

double CostModel::statisticsTime(Value tensor, Layout layout) const {
  // Measured on an H100.
  constexpr double kFixedMicroseconds = 7, kMicrosecondsPerMegabyte = 0.35;
  if (!target.isCuda)
    return streamingTime(KernelClass::Norm, tensor, layout, bytes(tensor, layout));
  return kFixedMicroseconds + kMicrosecondsPerMegabyte * bytes(tensor, layout) / 1e6;
}

double CostModel::convolutionTime(Value input, Value result, Layout layout, double products,
                                  int64_t groups, bool tf32) const {
  // Products per microsecond that cuDNN reaches on an H100, and oneDNN on two cores.
  constexpr double kHalfRate = 2e8, kTf32Rate = 1e8, kFloatRate = 1.5e7, kCpuRate = 5e4;
  Type element = tensorType(input).getElementType();
  bool usesTensorCores =
      target.isCuda && (element.isF16() || (target.arch >= 80 && (element.isBF16() || tf32)));
  double rate = !target.isCuda     ? kCpuRate
                : !usesTensorCores ? kFloatRate
                : element.isF32()  ? kTf32Rate
                                   : kHalfRate;
  // What the library works in. It or the runtime converts from anything else.
  Layout native = !target.isCuda || (usesTensorCores && groups > 1) ? Layout::ChannelLast
                  : usesTensorCores                                 ? Layout::ChannelLast8
                                                                    : Layout::Linear;
  double time = products / rate;
  for (Value tensor : {input, result})
    if (canHaveLayout(tensorType(tensor), native))
      time += streamingTime(KernelClass::Elementwise, tensor, native, bytes(tensor, native)) +
              hiddenConversionTime(tensor, layout, native);
  return time;
}

} // namespace mlir::norm
