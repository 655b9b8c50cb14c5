// Convolutions and pooling, as named linalg ops wherever there is one.
#include "Conversion/Linalg/Lowering.h"
#include "Dialect/Window.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace mlir::norm {
namespace {

/// One entry for each axis of an image, from those of a window.
SmallVector<Size> perAxis(const Window &window, const int64_t *spatial, int64_t leading = 0) {
  SmallVector<Size> entries(2, leading);
  entries.append(spatial, spatial + window.taps.size());
  return entries;
}

template <class Op>
Value emitNamed(Emitter &emit, const Window &window, Value input, Value filter, Value init) {
  Attribute strides = emit.getI64TensorAttr(ArrayRef(window.strides, window.taps.size()));
  Attribute dilations = emit.getI64TensorAttr(ArrayRef(window.dilations, window.taps.size()));
  return Op::create(emit, TypeRange{init.getType()}, ValueRange{input, filter}, ValueRange{init},
                    strides, dilations)
      .getResult(0);
}

/// By the number of spatial axes, from 1.
constexpr std::array kDenseConvolutions{emitNamed<linalg::Conv1DNcwFcwOp>,
                                        emitNamed<linalg::Conv2DNchwFchwOp>,
                                        emitNamed<linalg::Conv3DNcdhwFcdhwOp>};
constexpr std::array kDepthwiseConvolutions{emitNamed<linalg::DepthwiseConv1DNcwCwOp>,
                                            emitNamed<linalg::DepthwiseConv2DNchwChwOp>,
                                            emitNamed<linalg::DepthwiseConv3DNcdhwCdhwOp>};
constexpr std::array kMaxPools{emitNamed<linalg::PoolingNcwMaxOp>,
                               emitNamed<linalg::PoolingNchwMaxOp>};
constexpr std::array kSumPools{emitNamed<linalg::PoolingNcwSumOp>,
                               emitNamed<linalg::PoolingNchwSumOp>};

/// Appends the spatial indices of a window's input and of its taps.
void appendWindowIndices(Emitter &emit, const Window &window, size_t firstPixelLoop,
                         size_t firstTapLoop, Access &input, Access &taps) {
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    AffineExpr tap = emit.getAffineDimExpr(firstTapLoop + axis);
    input.indices.push_back(emit.getAffineDimExpr(firstPixelLoop + axis) * window.strides[axis] +
                            tap * window.dilations[axis]);
    taps.indices.push_back(tap);
  }
}

/// The operands have an axis for the groups in front of their channels.
Value correlateGroups(Emitter &emit, const Window &window, Value input, Value filter, Value zeros) {
  int64_t spatial = std::ssize(window.taps);
  if (spatial == 2)
    return emitNamed<linalg::Conv2DNgchwGfchwOp>(emit, window, input, filter, zeros);
  // Sample, group, result's channel, pixel, input's channel, tap.
  SmallVector<AffineExpr> loops = emit.loops(4 + 2 * spatial);
  AffineExpr channel = loops[3 + spatial];
  Access image{input, {loops[0], loops[1], channel}},
      weights{filter, {loops[1], loops[2], channel}};
  appendWindowIndices(emit, window, 3, 4 + spatial, image, weights);
  return emit.accumulate(std::ssize(loops), {image, weights}, {zeros, {}},
                         [](ArrayRef<Scalar> terms) { return terms[2] + terms[0] * terms[1]; });
}

/// The f32 sums of a convolution whose input is padded already.
Value correlate(Lowering &emit, const Window &window, Value input, Value filter, int64_t groups) {
  size_t spatial = window.taps.size();
  ArrayRef<int64_t> shape = tensorType(filter).getShape();
  SmallVector<Size> sizes = emit.resultSizes;
  if (groups == 1 || (shape[0] == groups && shape[1] == 1)) {
    Value zeros = emit.filled(sizes, emit.getF32Type(), 0);
    if (groups == 1)
      return kDenseConvolutions[spatial - 1](emit, window, input, filter, zeros);
    return kDepthwiseConvolutions[spatial - 1](emit, window, input, emit.merge(filter, 0), zeros);
  }
  sizes[1] = shape[0] / groups;
  sizes.insert(sizes.begin() + 1, groups);
  Value image = emit.split(input, 1, groups), weights = emit.split(filter, 0, groups);
  Value zeros = emit.filled(sizes, emit.getF32Type(), 0);
  return emit.merge(correlateGroups(emit, window, image, weights, zeros), 1);
}

Value convolve(Lowering &emit, const Window &window, Value input, Value filter, int64_t groups,
               PadMode mode = PadMode::constant) {
  Value padded = emitPad(emit, input, mode, perAxis(window, window.padBefore),
                         perAxis(window, window.padAfter));
  return correlate(emit, window, padded, filter, groups);
}

/// From [C, K / groups, taps...] to [K, C / groups, taps...], with the taps reversed.
Value reverseFilter(Emitter &emit, Value filter, int64_t groups) {
  RankedTensorType type = tensorType(filter);
  auto inputs = double(type.getDimSize(0)) / double(groups), outputs = double(type.getDimSize(1));
  auto sizes = llvm::to_vector_of<Size>(type.getShape());
  sizes[0] = type.getDimSize(1) * groups;
  sizes[1] = type.getDimSize(0) / groups;
  return emit.map(sizes, type.getElementType(), {}, [&](ArrayRef<Scalar>) {
    SmallVector<Scalar> at = emit.positions(type.getRank());
    SmallVector<Scalar> indices{at[0] / outputs * inputs + at[1], at[0] % outputs};
    for (int64_t axis : axisRange(2, type.getRank()))
      indices.push_back(double(type.getDimSize(axis) - 1) - at[axis]);
    return emit.elementAt(filter, indices);
  });
}

/// Spreads the input out among zeros, and convolves that with a stride of 1.
Value convolveTransposed(Lowering &emit, Window window, Value input, Value filter, int64_t groups) {
  SmallVector<Size> sizes = emit.sizesOf(input), whole = sizes, read = sizes;
  SmallVector<Size> margins(sizes.size(), 0);
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    margins[2 + axis] = window.span(axis) - 1;
    read[2 + axis] = emit.resultSizes[2 + axis] + margins[2 + axis];
    whole[2 + axis] = read[2 + axis] + (window.padBefore[axis] + window.padAfter[axis]);
  }
  Value zeros = emit.filled(whole, tensorType(input).getElementType(), 0);
  Value spread =
      tensor::InsertSliceOp::create(emit, input, zeros, emit.mixed(margins), emit.mixed(sizes),
                                    emit.mixed(perAxis(window, window.strides, 1)));
  Value cropped = emit.slice(spread, perAxis(window, window.padBefore), read);
  llvm::fill(window.strides, 1);
  return correlate(emit, window, cropped, reverseFilter(emit, filter, groups), groups);
}

/// Rounds the sums, and applies the bias and the activation.
template <class Op>
Value finishConvolution(Op op, Lowering &emit, Value sums, Value residual = {},
                        ActivationAttr finalActivation = {}) {
  if (!op.getBias() && !op.getActivation() && !residual)
    return emit.convert(sums, emit.resultElement);
  Type element = op.getFilter().getType().getElementType();
  element = isInt8(element) ? emit.getF32Type() : element;
  SmallVector<Access> accesses{{sums, {}}};
  if (op.getBias())
    accesses.push_back({emit.operand(op.getBias()), {emit.getAffineDimExpr(1)}});
  if (residual)
    accesses.push_back({emit.operand(residual), {}});
  return emit.mapResult(accesses, [&](ArrayRef<Scalar> terms) {
    Scalar sum = emit.load(emit.store(terms[0], element), element);
    const Scalar y = activate(op.getBias() ? sum + terms[1] : sum, op.getActivationAttr());
    return residual ? activate(y + terms.back(), finalActivation) : y;
  });
}

/// Codes less their zero point, in f32.
Value wholeNumbers(Emitter &emit, Value codes, Type element) {
  const auto zeroPoint = double(cast<quant::UniformQuantizedType>(element).getZeroPoint());
  return emit.map(emit.sizesOf(codes), emit.getF32Type(), {{codes, {}}},
                  [&](ArrayRef<Scalar> code) { return code[0].to(emit.getF32Type()) - zeroPoint; });
}

/// `sum` gets the source's, if it has a residual.
Value prepareSource(Lowering &emit, const FusedConvolutionOp::Source &source, Type element,
                    Value &sum) {
  Tensor input = emit.operand(source.tensor);
  if (source.residual)
    input.value = sum =
        emitApply(emit, input, emit.operand(source.coefficients).value, source.activation,
                  input.element, emit.operand(source.residual), source.finalActivation);
  element = isInt8(input.element) ? input.element : element;
  Value value = source.coefficients && !source.residual
                    ? emitApply(emit, input, emit.operand(source.coefficients).value,
                                source.activation, element)
                    : emit.convert(input, element);
  if (isInt8(element))
    value = wholeNumbers(emit, value, element);
  if (!source.repeat)
    return value;
  SmallVector<Size> sizes = emit.sizesOf(value);
  for (auto [axis, count] : llvm::enumerate(source.repeat.asArrayRef()))
    sizes[2 + axis] = sizes[2 + axis] * count;
  return emit.gather(value, sizes, [&](int64_t axis, const Scalar &at) {
    return axis < 2 ? at : at / double(source.repeat[axis - 2]);
  });
}

/// The maximum or the sum of each window.
Value poolWindows(PoolOp op, Lowering &emit, const Window &window) {
  // Adding more terms than this one after the other loses too much in f32.
  constexpr int64_t kMostF32Terms = 1024;
  bool isMax = op.getKind() == PoolKind::max;
  size_t spatial = window.taps.size();
  double neutral = isMax ? -INFINITY : 0;
  SmallVector<Size> sizes = emit.resolver.sizesOf(op.getInput());
  SmallVector<Size> after = perAxis(window, window.padAfter);
  for (size_t axis = 0; op.getCeil() && axis < spatial; ++axis) {
    Size end = (emit.resultSizes[2 + axis] - 1) * window.strides[axis] +
               (window.span(axis) - window.padBefore[axis]);
    after[2 + axis] = max(end - sizes[2 + axis], 0);
  }
  Value input = emit.pad(emit.operand(op.getInput()).value, perAxis(window, window.padBefore),
                         after, neutral);
  Type element = isMax || countElements(window.taps) <= kMostF32Terms ? Type(emit.getF32Type())
                                                                      : emit.getF64Type();
  Value taps = emit.empty(llvm::to_vector_of<Size>(window.taps), element);
  Value init = emit.filled(emit.resultSizes, element, neutral);
  if (spatial <= kMaxPools.size())
    return (isMax ? kMaxPools : kSumPools)[spatial - 1](emit, window, input, taps, init);
  Access image{input, emit.loops(2)}, shape{taps, {}};
  appendWindowIndices(emit, window, 2, 2 + spatial, image, shape);
  return emit.accumulate(2 + 2 * spatial, {image, shape}, {init, {}}, [&](ArrayRef<Scalar> terms) {
    return isMax ? max(terms[2], terms[0]) : terms[2] + terms[0].to(element);
  });
}

/// What an average of the current window is divided by.
Scalar countTaps(PoolOp op, Lowering &emit, const Window &window) {
  SmallVector<Size> sizes = emit.resolver.sizesOf(op.getInput());
  bool countsPadding = op.getKind() == PoolKind::average_with_padding;
  Scalar count = emit.index(1);
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    int64_t before = window.padBefore[axis], after = window.padAfter[axis];
    if (!op.getCeil() && (countsPadding || before + after == 0)) {
      count = count * double(window.taps[axis]);
      continue;
    }
    Scalar start = emit.position(2 + axis) * double(window.strides[axis]) - double(before);
    auto tapsBefore = [&](const Size &limit) {
      auto dilation = double(window.dilations[axis]);
      Scalar distance = clamp(emit.index(limit) - start, 0, double(window.span(axis)));
      return (distance + (dilation - 1)) / dilation;
    };
    Scalar end = tapsBefore(sizes[2 + axis] + (countsPadding ? after : 0));
    count = count * (countsPadding ? end : end - tapsBefore(0));
  }
  return count;
}

/// Whether some window might meet nothing but padding.
bool mayMissInput(const Window &window) {
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    int64_t padding = std::max(window.padBefore[axis], window.padAfter[axis]);
    if (padding >= (window.dilations[axis] == 1 ? window.taps[axis] : 1))
      return true;
  }
  return false;
}

Value lowerConvolution(ConvolutionOp op, Lowering &emit) {
  return finishConvolution(op, emit,
                           convolve(emit, windowOf(op), emit.operand(op.getInput()).value,
                                    emit.operand(op.getFilter()).value, int64_t(op.getGroups())));
}

Value lowerConvolutionTranspose(ConvolutionTransposeOp op, Lowering &emit) {
  Value sums = convolveTransposed(emit, windowOf(op), emit.operand(op.getInput()).value,
                                  emit.operand(op.getFilter()).value, int64_t(op.getGroups()));
  return finishConvolution(op, emit, sums);
}

SmallVector<Value> lowerFusedConvolution(FusedConvolutionOp op, Lowering &emit) {
  Tensor filter = emit.operand(op.getFilter());
  SmallVector<Value> sources;
  Value sum;
  for (const FusedConvolutionOp::Source &source : op.getSources())
    sources.push_back(prepareSource(emit, source, filter.element, sum));
  if (op.hasInt8Filter())
    filter = wholeNumbers(emit, filter.value, filter.element);
  Value input = sources.size() == 1
                    ? sources[0]
                    : tensor::ConcatOp::create(emit, int64_t{1}, sources).getResult();
  Value sums = op.getTransposed() ? convolveTransposed(emit, windowOf(op), input, filter.value, 1)
                                  : convolve(emit, windowOf(op), input, filter.value, 1,
                                             op.getPadMode().value_or(PadMode::constant));
  if (op.getScale())
    sums = emit.map(emit.resultSizes, emit.getF32Type(),
                    {{sums, {}}, emit.broadcast(op.getScale(), 0, 2)},
                    [](ArrayRef<Scalar> terms) { return terms[0] * terms[1]; });
  SmallVector<Value> results{
      finishConvolution(op, emit, sums, op.getResidual(), op.getFinalActivationAttr())};
  if (op.getCoefficients())
    results.push_back(emitStatistics(emit, results[0], emit.operand(op.getNormScale()),
                                     emit.operand(op.getNormBias()),
                                     op.getEpsilon().convertToFloat(), op.getGroups()));
  if (op.getExtremes())
    results.push_back(emitExtremes(emit, results[0]));
  if (sum)
    results.push_back(sum);
  return results;
}

Value lowerPool(PoolOp op, Lowering &emit) {
  Window window(op, op.getTaps());
  bool isMax = op.getKind() == PoolKind::max;
  Value pooled = poolWindows(op, emit, window);
  if (isMax && !mayMissInput(window))
    return emit.convert(pooled, emit.resultElement);
  return emit.mapResult({{pooled, {}}}, [&](ArrayRef<Scalar> total) {
    Scalar count = countTaps(op, emit, window);
    return isMax ? choose(count > 0, total[0], 0)
                 : total[0] / max(count, 1).to(total[0].get().getType());
  });
}

} // namespace

void attachWindowLowerings(MLIRContext &context) {
  attachLowerings<lowerConvolution, lowerConvolutionTranspose, lowerFusedConvolution, lowerPool>(
      context);
}

} // namespace mlir::norm
