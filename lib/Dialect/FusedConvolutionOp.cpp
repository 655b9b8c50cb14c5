#include "Dialect/FusedConvolutionSyntax.h"
#include "Dialect/Window.h"
#include "Target/Times.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace mlir::norm {
namespace {

using Source = FusedConvolutionOp::Source;

ArrayRef<int64_t> tapsOf(FusedConvolutionOp op) {
  return op.getFilter().getType().getShape().drop_front(2);
}

OptionalList repeatOf(const Source &source) {
  return source.repeat ? OptionalList(source.repeat.asArrayRef()) : std::nullopt;
}

SmallVector<Size> repeatedSizes(const Source &source, const SizeResolver &resolver) {
  SmallVector<Size> sizes = resolver.sizesOf(source.tensor);
  for (auto [axis, count] : llvm::enumerate(repeatOf(source).value_or(ArrayRef<int64_t>())))
    sizes[2 + axis] = sizes[2 + axis] * count;
  return sizes;
}

/// Of what is padded and convolved.
SmallVector<Size> joinedSizes(FusedConvolutionOp op, const SizeResolver &resolver) {
  auto sources = op.getSources();
  SmallVector<Size> sizes = repeatedSizes(sources[0], resolver);
  for (const Source &source : llvm::drop_begin(sources))
    for (auto [axis, other] : llvm::enumerate(repeatedSizes(source, resolver)))
      if (axis == 1)
        sizes[axis] = sizes[axis] + other;
      else if (other.isStatic())
        sizes[axis] = other;
  return sizes;
}

LogicalResult verifySource(FusedConvolutionOp op, const Source &source) {
  int64_t rank = op.getFilter().getType().getRank();
  if (tensorType(source.tensor).getRank() != rank) // C1
    return op.emitOpError() << "has the source " << source.tensor.getType()
                            << " but a filter of rank " << rank;
  if (failed(verifyList(op, "repeat", repeatOf(source), 1))) // C2
    return failure();
  if (source.coefficients) // C3
    return verifyCoefficients(op, source.tensor, source.coefficients);
  if (source.activation)
    return op.emitOpError("activates a source that has no coefficients");
  return success();
}

LogicalResult verifyJoin(FusedConvolutionOp op) {
  auto sources = op.getSources();
  SmallVector<int64_t> first = staticShape(repeatedSizes(sources.front(), SizeResolver()));
  SmallVector<int64_t> last = staticShape(repeatedSizes(sources.back(), SizeResolver()));
  for (size_t axis = 0; axis < first.size(); ++axis)
    if (axis != 1 && conflict(first[axis], last[axis]))
      return op.emitOpError() << "cannot join sources of sizes " << first[axis] << " and "
                              << last[axis] << " along axis " << axis;
  int64_t given = joinedSizes(op, SizeResolver())[1].staticValue();
  int64_t taken = op.getFilter().getType().getDimSize(op.getTransposed() ? 0 : 1);
  if (conflict(given, taken))
    return op.emitOpError() << "sources have " << given << " channels but the filter takes "
                            << taken;
  return success();
}

LogicalResult verifyPadding(FusedConvolutionOp op) {
  PadMode mode = op.getPadMode().value_or(PadMode::constant);
  if (mode == PadMode::constant)
    return success();
  if (mode != PadMode::reflect || op.getTransposed())
    return op.emitOpError() << "cannot pad in the mode " << stringifyPadMode(mode);
  Window window(op, tapsOf(op));
  SmallVector<int64_t> shape = staticShape(joinedSizes(op, SizeResolver()));
  for (auto [axis, size] : llvm::enumerate(llvm::drop_begin(shape, 2))) {
    int64_t amount = std::max(window.padBefore[axis], window.padAfter[axis]);
    if (ShapedType::isStatic(size) && amount >= size)
      return op.emitOpError() << "cannot reflect " << amount << " elements of " << size;
  }
  return success();
}

/// Before anything asks for them by name.
LogicalResult verifyGroups(FusedConvolutionOp op) {
  if (op.getFirsts().empty() || op.getFirsts().size() > 2)
    return op.emitOpError("needs a first source, which may have one residual");
  SmallVector<Value> addends{op.getScale(), op.getBias(), op.getResidual()};
  llvm::erase(addends, Value());
  if (!llvm::equal(addends, op.getAddends()))
    return op.emitOpError("can have only a scale, a bias, and then a residual");
  const bool hasSum = op.getFirsts().size() > 1;
  if (hasSum && op.getOthers().empty())
    return op.emitOpError("needs a last result for its source's sum");
  const size_t statistics = op.getOthers().size() - (hasSum ? 1 : 0) - (op.getExtremes() ? 1 : 0);
  if (size_t(bool(op.getNormScale())) != statistics || size_t(bool(op.getNormBias())) != statistics)
    return op.emitOpError("needs a scale, a bias and a second result for statistics, or none");
  return success();
}

LogicalResult verifyResiduals(FusedConvolutionOp op) {
  const Source source = op.getSources().front();
  if ((source.finalActivation && !source.residual) ||
      (op.getFinalActivation() && !op.getResidual()))
    return op.emitOpError("has a final activation but no residual");
  if (source.residual && (op.getSecond() || !source.coefficients))
    return op.emitOpError("can add a residual only to a lone source with coefficients");
  for (Value each : {source.residual, op.getSum()})
    if (each && each.getType() != source.tensor.getType())
      return op.emitOpError() << "needs the source's type " << source.tensor.getType()
                              << " for its residual and its sum, not " << each.getType();
  if (Value residual = op.getResidual();
      residual && tensorType(residual).getShape() != op.getResult().getType().getShape())
    return op.emitOpError() << "cannot add " << residual.getType() << " to "
                            << op.getResult().getType();
  return success();
}

LogicalResult verifyStatistics(FusedConvolutionOp op) {
  if (!op.getCoefficients())
    return success();
  if (!tensorType(op.getCoefficients()).getElementType().isF32())
    return op.emitOpError("needs coefficients in f32");
  RankedTensorType result = op.getResult().getType();
  if (failed(verifySpatialRank(op, result)))
    return failure();
  return verifyNormParameters(op, result, op.getNormScale(), op.getNormBias(), op.getEpsilon(),
                              op.getGroups());
}

LogicalResult verifyInt8(FusedConvolutionOp op) {
  auto holdsCodes = [](Value tensor) {
    return tensor && isInt8(tensorType(tensor).getElementType());
  };
  if (Value extremes = op.getExtremes(); extremes && !tensorType(extremes).getElementType().isF32())
    return op.emitOpError("needs extremes in f32");
  for (const Source &source : op.getSources())
    if (holdsCodes(source.tensor) && (!op.hasInt8Filter() || source.coefficients))
      return op.emitOpError("can read codes only as they are, and with an int8 filter");
  if (holdsCodes(op.getResult()) &&
      (!op.hasInt8Filter() || op.getCoefficients() || op.getExtremes()))
    return op.emitOpError("can give codes only with an int8 filter, and cannot measure them");
  if (op.hasInt8Filter() != bool(op.getScale()))
    return op.emitOpError("needs a scale if its filter is int8, and only then");
  if (!op.hasInt8Filter())
    return success();
  auto codes = cast<quant::UniformQuantizedType>(op.getFilter().getType().getElementType());
  if (codes.getScale() != 1 || codes.getZeroPoint() != 0)
    return op.emitOpError("needs an int8 filter with the scale 1 and the zero point 0");
  const RankedTensorType scale = tensorType(op.getScale());
  const SmallVector<int64_t> shape = staticShape(op.inferSizes(SizeResolver()));
  if (!scale.getElementType().isF32() || conflict(scale.getDimSize(1), shape[1]) ||
      (scale.getDimSize(0) != 1 && conflict(scale.getDimSize(0), shape[0])))
    return op.emitOpError() << "scale is " << scale << " but must be [N or 1, K] in f32";
  return success();
}

bool hasNarrowSource(FusedConvolutionOp op, const CostModel &costs) {
  normtarget::ConvolutionShape shape;
  for (const Source &source : op.getSources())
    shape.sources.push_back({{costs.nominalShape(source.tensor)[1]}, bool(source.coefficients)});
  shape.storesF32 = op.getFilter().getType().getElementType().isF32();
  shape.hasResidual = bool(op.getResidual());
  shape.isInt8 = op.hasInt8Filter();
  shape.spreads = op.spreads();
  return shape.isNarrow();
}

/// Coefficients that only fit a source into int8 are no norm.
bool normalizes(const Source &source) {
  auto fit = source.coefficients ? source.coefficients.getDefiningOp<FitInt8Op>() : nullptr;
  return bool(
      fit ? fit.getSources()[cast<OpResult>(source.coefficients).getResultNumber() - 1].coefficients
          : source.coefficients);
}

bool differsFromFilter(FusedConvolutionOp op, Value tensor) {
  Type element = tensorType(tensor).getElementType();
  return op.hasInt8Filter() ? !isInt8(element) && !element.isF16()
                            : element != op.getFilter().getType().getElementType();
}

/// Of moving a source or the result, which the kernel converts if it is not what it works on.
double transferTime(FusedConvolutionOp op, Value tensor, Layout layout, Layout native,
                    const CostModel &costs) {
  if (!costs.getTarget().isCuda && op.hasInt8Filter())
    return costs.hiddenConversionTime(tensor, layout, Layout::ChannelLast);
  if (layout == Layout::Blocked32 && isInt8(tensorType(tensor).getElementType()) &&
      tensorType(tensor).getDimSize(1) % 32 == 0)
    native = layout;
  if (!canHaveLayout(tensorType(tensor), native))
    native = Layout::Linear;
  bool isRetyped = native != Layout::Linear && differsFromFilter(op, tensor);
  const normtarget::Gpu gpu = normtarget::describeGpu(costs.getTarget().arch);
  return normtarget::streamingMicroseconds(gpu, costs.bytes(tensor, native)) +
         costs.hiddenConversionTime(tensor, layout, native, isRetyped);
}

} // namespace

Value FusedConvolutionOp::getScale() { return findAddend(getAddends(), Addend::Scale); }

Value FusedConvolutionOp::getBias() { return findAddend(getAddends(), Addend::Bias); }

Value FusedConvolutionOp::getResidual() { return findAddend(getAddends(), Addend::Residual); }

Value FusedConvolutionOp::getExtremes() {
  const size_t index = getNormScale() ? 1 : 0;
  if (index + (getFirsts().size() > 1 ? 1 : 0) >= getOthers().size())
    return {};
  const RankedTensorType type = tensorType(getOthers()[index]);
  return type.getRank() == 3 && type.getDimSize(2) == kExtremeCount ? getOthers()[index] : Value();
}

bool FusedConvolutionOp::spreads() {
  return getTransposed() && !Window(*this, tapsOf(*this)).hasSeparateTaps();
}

SmallVector<Source, NORM_MAX_SOURCES> FusedConvolutionOp::getSources() {
  SmallVector<Source, NORM_MAX_SOURCES> sources{
      {getFirst(), getFirstCoefficients(), getFirstActivationAttr(), getFirstRepeatAttr(),
       getFirsts().size() > 1 ? getFirsts().back() : Value(), getFirstFinalActivationAttr()}};
  if (getSecond())
    sources.push_back(
        {getSecond(), getSecondCoefficients(), getSecondActivationAttr(), getSecondRepeatAttr()});
  return sources;
}

LogicalResult FusedConvolutionOp::verify() {
  RankedTensorType filter = getFilter().getType();
  if (filter.getRank() < 3 || filter.getRank() > 5 || !filter.hasStaticShape() || // C1
      llvm::is_contained(filter.getShape(), 0))
    return emitOpError() << "filter is " << filter
                         << " but must be static, not empty, and of rank 3 to 5";
  if (failed(verifyGroups(*this)) || failed(verifyResiduals(*this))) // C7 to C9
    return failure();
  if (failed(verifyWindow(*this, tapsOf(*this)))) // C2
    return failure();
  if (!getSecond() && (getSecondCoefficients() || getSecondActivation() || getSecondRepeat()))
    return emitOpError("describes a second source but has none");
  for (const Source &source : getSources())
    if (failed(verifySource(*this, source)))
      return failure();
  if (failed(verifyJoin(*this))) // C4
    return failure();
  SmallVector<int64_t> shape = staticShape(inferSizes(SizeResolver()));
  if (getBias() && failed(verifyPerChannel(*this, "bias", getBias(), shape[1]))) // C5
    return failure();
  if (failed(verifyPadding(*this))) // C6
    return failure();
  for (int64_t size : llvm::drop_begin(shape, 2))
    if (ShapedType::isStatic(size) && size < 1)
      return emitOpError() << "source " << getFirst().getType() << " is too small for the window";
  return success(succeeded(verifyStatistics(*this)) && succeeded(verifyInt8(*this))); // C7, C10
}

SmallVector<Size> FusedConvolutionOp::inferSizes(const SizeResolver &resolver) {
  SmallVector<Size> sizes = joinedSizes(*this, resolver);
  sizes[1] = getFilter().getType().getDimSize(getTransposed() ? 1 : 0);
  Window window(*this, tapsOf(*this));
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    Size &size = sizes[2 + axis];
    int64_t stride = window.strides[axis];
    size = getTransposed() ? size * stride + (window.reach(axis) - stride)
                           : window.count(axis, size, false);
  }
  return sizes;
}

SmallVector<Size> FusedConvolutionOp::inferResultSizes(unsigned index,
                                                       const SizeResolver &resolver) {
  if (getOperation()->getResult(index) == getSum())
    return resolver.sizesOf(getFirst());
  SmallVector<Size> sizes = inferSizes(resolver);
  const bool areExtremes = getOperation()->getResult(index) == getExtremes();
  return index == 0 ? sizes
                    : SmallVector<Size>{sizes[0], sizes[1],
                                        areExtremes ? kExtremeCount : kCoefficientCount};
}

OperandRole FusedConvolutionOp::getOperandRole(unsigned index) {
  auto isIn = [&](unsigned group) {
    const auto [start, count] = getODSOperandIndexAndLength(group);
    return index - start < count;
  };
  constexpr unsigned kAddends = 1, kFirsts = 2, kSecond = 4;
  if (isIn(kFirsts) || isIn(kSecond) || (isIn(kAddends) && getOperand(index) == getResidual()))
    return OperandRole::Data;
  return index == 0 ? OperandRole::Linear : OperandRole::Parameter;
}

OperandRole FusedConvolutionOp::getResultRole(unsigned index) {
  return index == 0 || getOperation()->getResult(index) == getSum() ? OperandRole::Data
                                                                    : OperandRole::Parameter;
}

void FusedConvolutionOp::allowTf32() { setTf32(true); }

bool FusedConvolutionOp::absorbActivation(ActivationAttr activation) {
  return canWriteInt8() && !getResidual() && isLeaky(toFunction(activation)) &&
         detail::setActivationOnce(*this, activation);
}

bool FusedConvolutionOp::canWriteInt8() { return hasInt8Filter() && getOthers().empty(); }

bool FusedConvolutionOp::canChangeLayout() { return true; }

bool FusedConvolutionOp::canWriteSlice() {
  return !differsFromFilter(*this, getResult()) && !getResidual();
}

bool FusedConvolutionOp::canReadSlice(unsigned index) {
  return getOperandRole(index) == OperandRole::Data &&
         !differsFromFilter(*this, getOperand(index)) && !getSum() &&
         getOperand(index) != getResidual();
}

// The products take the same time in every choice, so they are left out.
SmallVector<LayoutChoice> FusedConvolutionOp::getLayoutChoices(const CostModel &costs) {
  SmallVector<Layout> layouts = costs.possibleLayouts(*this);
  llvm::erase_if(layouts, [&](Layout layout) {
    const Layout forInt8 = costs.getTarget().isCuda ? Layout::Blocked32 : Layout::ChannelLast;
    return layout != Layout::Linear && layout != Layout::ChannelLast8 &&
           (layout != forInt8 || !hasInt8Filter());
  });
  Layout read = hasNarrowSource(*this, costs) ? Layout::Linear : Layout::ChannelLast8;
  SmallVector<LayoutChoice> choices;
  for (Layout sources : layouts)
    for (Layout result : layouts) {
      if (getSum() && sources != result)
        continue;
      Layout written = result == Layout::Linear && !getCoefficients() && !getResidual() &&
                               !isInt8(getResult().getType().getElementType())
                           ? result
                           : Layout::ChannelLast8;
      double time = transferTime(*this, getResult(), result, written, costs);
      if (getResidual())
        time += transferTime(*this, getResidual(), sources, written, costs);
      for (const Source &source : getSources())
        time += transferTime(*this, source.tensor, sources, read, costs);
      choices.push_back({sources, result, time});
    }
  return choices;
}

RuntimeCall FusedConvolutionOp::getRuntimeCall() {
  static_assert(offsetof(NormFusedConvolutionDesc, groups) ==
                offsetof(NormFusedConvolutionDesc, epsilon) + sizeof(float));
  NormFusedConvolutionDesc desc{.transposed = getTransposed(),
                                .window = Window(*this, tapsOf(*this)),
                                .padMode = int32_t(getPadMode().value_or(PadMode::constant)),
                                .hasBias = bool(getBias()),
                                .activation = toRuntime(getActivationAttr()),
                                .epsilon = getEpsilon().convertToFloat(),
                                .groups = int64_t(getGroups().value_or(0)),
                                .activationBeta = toFunction(getActivationAttr()).beta,
                                .hasResidual = bool(getResidual()),
                                .finalActivation = toRuntime(getFinalActivationAttr()),
                                .finalActivationBeta = toFunction(getFinalActivationAttr()).beta,
                                .sourceHasResidual = bool(getSum()),
                                .sourceFinalActivation = toRuntime(getFirstFinalActivationAttr()),
                                .sourceFinalActivationBeta =
                                    toFunction(getFirstFinalActivationAttr()).beta,
                                .allowTf32 = getTf32(),
                                .mostPixelsInF16 = int64_t(getF16UpTo().value_or(0)),
                                .hasExtremes = bool(getExtremes())};
  for (const Source &source : getSources()) {
    desc.sourceActivationBetas[desc.sourceCount] = toFunction(source.activation).beta;
    NormSource &entry = desc.sources[desc.sourceCount++];
    entry = {.hasCoefficients = bool(source.coefficients),
             .activation = toRuntime(source.activation)};
    llvm::copy(repeatOf(source).value_or(ArrayRef<int64_t>()), entry.upsampling);
  }
  return {NORM_OP_FUSED_CONVOLUTION, desc};
}

SmallVector<StringRef> FusedConvolutionOp::getFused() {
  SmallVector<StringRef> names;
  auto addIf = [&](auto isPresent, StringRef name) {
    if (isPresent)
      names.push_back(name);
  };
  for (const Source &source : getSources()) {
    addIf(!hasInt8Filter() && differsFromFilter(*this, source.tensor), "cast");
    const bool isFloat = tensorType(source.tensor).getElementType().isFloat();
    addIf(normalizes(source), "instance_norm");
    names.append(detail::namesOf(source.activation));
    addIf(source.residual, "add");
    names.append(detail::namesOf(source.finalActivation));
    addIf(hasInt8Filter() && isFloat, "quantize");
    addIf(source.repeat, "resize");
  }
  addIf(getSecond(), "concat");
  addIf(getPadMode(), "pad");
  addIf(hasInt8Filter(), "int8");
  addIf(getBias(), "bias");
  names.append(detail::namesOf(getActivationAttr()));
  addIf(getResidual(), "add");
  names.append(detail::namesOf(getFinalActivationAttr()));
  addIf(getCoefficients(), "statistics");
  addIf(getExtremes(), "extremes");
  addIf(!hasInt8Filter() && differsFromFilter(*this, getResult()), "cast");
  return names;
}

} // namespace mlir::norm
