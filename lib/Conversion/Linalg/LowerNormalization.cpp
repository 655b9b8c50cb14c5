// Instance norm, its two halves, and L2 normalisation. Sums are f64, because a host may well add
// the millions of elements of a volume one after the other.
#include "Conversion/Linalg/Lowering.h"
#include "Dialect/OpSupport.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::norm {
namespace {

/// The input, and then the pivot, the gain and the offset of its channel.
SmallVector<Access> withCoefficients(Emitter &emit, const Access &input, const Access &channel) {
  SmallVector<Access> accesses{input};
  for (int64_t index : llvm::seq(kCoefficientCount)) {
    accesses.push_back(channel);
    accesses.back().indices.push_back(emit.getAffineConstantExpr(index));
  }
  return accesses;
}

Scalar normalize(ArrayRef<Scalar> elements) {
  return (elements[0] - elements[1]) * elements[2] + elements[3];
}

template <class Op> Value lowerApplyStep(Op op, Lowering &emit, Value coefficients) {
  const int64_t rank = std::ssize(emit.resultSizes);
  SmallVector<Access> accesses =
      withCoefficients(emit, emit.broadcast(op.getInput(), 0, rank),
                       emit.broadcast(op.getInput(), 0, 2, coefficients));
  if (op.getResidual())
    accesses.push_back(emit.broadcast(op.getResidual(), 0, rank));
  return emit.mapResult(accesses, [&](ArrayRef<Scalar> elements) {
    Scalar y = activate(normalize(elements), op.getActivationAttr());
    return op.getResidual() ? activate(y + elements.back(), op.getFinalActivationAttr()) : y;
  });
}

template <class Op> Value lowerStatisticsStep(Op op, Lowering &emit) {
  return emitStatistics(emit, emit.operand(op.getInput()), emit.operand(op.getScale()),
                        emit.operand(op.getBias()), op.getEpsilon().convertToFloat(),
                        op.getGroups());
}

Scalar l2Length(L2NormalizeOp op, const Scalar &squares) {
  double epsilon = op.getEpsilon().convertToFloat();
  if (op.getEpsilonPlace() == EpsilonPlace::in_root)
    return (squares + epsilon).apply<math::SqrtOp>();
  Scalar root = squares.apply<math::SqrtOp>();
  return op.getEpsilonPlace() == EpsilonPlace::after_root ? root + epsilon : max(root, epsilon);
}

} // namespace

Value emitStatistics(Emitter &emit, const Tensor &input, const Tensor &scale, const Tensor &bias,
                     float epsilon, std::optional<uint64_t> groups) {
  Type f32 = emit.getF32Type(), f64 = emit.getF64Type();
  SmallVector<Size> sizes = emit.sizesOf(input.value);
  Tensor grouped = input;
  if (groups)
    grouped.value = emit.split(input.value, 1, int64_t(*groups));
  SmallVector<Size> groupedSizes = emit.sizesOf(grouped.value);
  Scalar count = emit.index(product(ArrayRef(groupedSizes).drop_front(2))).to(f64);
  SmallVector<int64_t> axes = axisRange(2, grouped.rank());

  Value sums = emit.reduce({{grouped, {}}}, axes, f64, 0,
                           [&](ArrayRef<Scalar> terms) { return terms[1] + terms[0].to(f64); });
  Value means = emit.map(ArrayRef(groupedSizes).take_front(2), f64, {{sums, {}}},
                         [&](ArrayRef<Scalar> sum) { return sum[0] / count; });
  Value squares =
      emit.reduce({{grouped, {}}, {means, {}}}, axes, f64, 0, [&](ArrayRef<Scalar> terms) {
        Scalar deviation = terms[0].to(f64) - terms[1];
        return terms[2] + deviation * deviation;
      });

  SmallVector<AffineExpr> channel{emit.getAffineDimExpr(1)};
  return emit.map({sizes[0], sizes[1], kCoefficientCount}, f32, {{scale, channel}, {bias, channel}},
                  [&](ArrayRef<Scalar> parameters) {
                    SmallVector<Scalar> group = emit.positions(2);
                    if (groups)
                      group[1] = group[1] / emit.index(groupedSizes[2]);
                    Scalar mean = emit.elementAt(means, group), pivot = mean.to(f32).to(f64);
                    Scalar spread = emit.elementAt(squares, group) / count + epsilon;
                    Scalar quotient = parameters[0].to(f64) / spread.apply<math::SqrtOp>();
                    Scalar gain = choose(equals(spread, 0), 0, quotient);
                    // The offset makes up for what the pivot lost in rounding.
                    Scalar offset = parameters[1].to(f64) - (mean - pivot) * gain;
                    Scalar which = emit.position(2), later = choose(equals(which, 1), gain, offset);
                    return choose(equals(which, 0), pivot, later);
                  });
}

Value emitApply(Emitter &emit, const Tensor &input, Value coefficients, ActivationAttr activation,
                Type element, const std::optional<Tensor> &residual,
                ActivationAttr finalActivation) {
  SmallVector<Access> accesses = withCoefficients(emit, {input, {}}, {coefficients, emit.loops(2)});
  if (residual)
    accesses.push_back({*residual, {}});
  return emit.map(emit.sizesOf(input.value), element, accesses, [&](ArrayRef<Scalar> elements) {
    const Scalar y = activate(normalize(elements), activation);
    return residual ? activate(y + elements.back(), finalActivation) : y;
  });
}

namespace {

Value lowerInstanceNorm(InstanceNormOp op, Lowering &emit) {
  return lowerApplyStep(op, emit, lowerStatisticsStep(op, emit));
}

Value lowerStatistics(StatisticsOp op, Lowering &emit) { return lowerStatisticsStep(op, emit); }

Value lowerApply(ApplyOp op, Lowering &emit) {
  return lowerApplyStep(op, emit, emit.operand(op.getCoefficients()).value);
}

Value lowerL2Normalize(L2NormalizeOp op, Lowering &emit) {
  Type f64 = emit.getF64Type();
  Tensor input = emit.operand(op.getInput());
  SmallVector<int64_t> axes = axisRange(1, op.getAcrossSpatial() ? input.rank() : 2);
  Value squares = emit.reduce({{input, {}}}, axes, f64, 0, [&](ArrayRef<Scalar> terms) {
    Scalar x = terms[0].to(f64);
    return terms[1] + x * x;
  });
  Value factors = emit.map(emit.sizesOf(squares), emit.getF32Type(), {{squares, {}}},
                           [&](ArrayRef<Scalar> sum) {
                             Scalar length = l2Length(op, sum[0]), factor = 1 / length;
                             return choose(length < std::numeric_limits<float>::min(), 0, factor);
                           });
  SmallVector<Access> accesses{{input, {}}, {factors, dropAxes(emit.loops(input.rank()), axes)}};
  if (op.getWeight())
    accesses.push_back(emit.broadcast(op.getWeight(), 1, 1));
  return emit.mapResult(accesses, [&](ArrayRef<Scalar> elements) {
    // In this order, because factor * weight can overflow.
    Scalar unit = elements[0] * elements[1];
    return op.getWeight() ? unit * elements[2] : unit;
  });
}

} // namespace

void attachNormalizationLowerings(MLIRContext &context) {
  attachLowerings<lowerInstanceNorm, lowerStatistics, lowerApply, lowerL2Normalize>(context);
}

} // namespace mlir::norm
