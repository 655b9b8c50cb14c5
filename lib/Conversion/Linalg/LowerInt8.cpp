// The ops that bring a float tensor into the range of int8.
#include "Conversion/Linalg/Lowering.h"
#include "Dialect/OpSupport.h"

#include <cmath>

namespace mlir::norm {

Value emitExtremes(Emitter &emit, const Tensor &input) {
  Type f32 = emit.getF32Type();
  const SmallVector<int64_t> pixels = axisRange(2, input.rank());
  Value lowest = emit.reduce({{input, {}}}, pixels, f32, INFINITY,
                             [](ArrayRef<Scalar> terms) { return min(terms[1], terms[0]); });
  Value highest = emit.reduce({{input, {}}}, pixels, f32, -INFINITY,
                              [](ArrayRef<Scalar> terms) { return max(terms[1], terms[0]); });
  const SmallVector<Size> sizes = emit.sizesOf(input.value);
  return emit.map({sizes[0], sizes[1], kExtremeCount}, f32,
                  {{lowest, emit.loops(2)}, {highest, emit.loops(2)}}, [&](ArrayRef<Scalar> ends) {
                    return choose(ends[0] > ends[1], 0,
                                  choose(equals(emit.position(2), 0), ends[0], ends[1]));
                  });
}

namespace {

Value lowerExtremes(ExtremesOp op, Lowering &emit) {
  return emitExtremes(emit, emit.operand(op.getInput()));
}

/// One source of a `fit_int8`, inside formulas whose first two loops are the sample and the
/// channel.
struct FittedSource {
  Scalar coefficient(int64_t which) const {
    if (!coefficients)
      return emit.number(which == 1 ? 1 : 0, emit.getF32Type());
    return emit.elementAt(coefficients, {emit.position(0), emit.position(1), emit.index(which)});
  }
  Scalar range() const {
    return emit.elementAt(ranges, {emit.position(1) + emit.index(firstChannel)});
  }

  Lowering &emit;
  Value extremes, coefficients, ranges;
  Size firstChannel;
};

SmallVector<Value> lowerFitInt8(FitInt8Op op, Lowering &emit) {
  constexpr double kHighestCode = 127, kNegligible = 1e-20;
  Type f32 = emit.getF32Type();
  std::vector<FittedSource> sources;
  Value largest = emit.filled({emit.resultSizes[0]}, f32, 0);
  Size channels = 0;
  for (auto [given, slope] : llvm::zip_equal(op.getSources(), op.getSlopes())) {
    const FittedSource &source =
        sources.emplace_back(emit, emit.operand(given.extremes).value,
                             given.coefficients ? emit.operand(given.coefficients).value : Value(),
                             emit.operand(op.getRanges()).value, channels);
    channels = channels + emit.sizesOf(source.extremes)[1];
    largest =
        emit.accumulate(3, {{source.extremes, {}}}, {largest, {}}, [&](ArrayRef<Scalar> terms) {
          const Scalar z =
              (terms[0] - source.coefficient(0)) * source.coefficient(1) + source.coefficient(2);
          const Scalar size = choose(z < 0, z * -std::abs(slope), z);
          return max(terms[1], size / source.range());
        });
  }
  SmallVector<Value> results{emit.mapResult(
      {{largest, {}}, {emit.operand(op.getSteps()), {emit.getAffineDimExpr(1)}}},
      [&](ArrayRef<Scalar> terms) {
        return choose(terms[0] < INFINITY, terms[1] * (terms[0] / kHighestCode), NAN);
      })};
  for (const FittedSource &source : sources) {
    SmallVector<Size> sizes = emit.sizesOf(source.extremes);
    sizes[2] = kCoefficientCount;
    results.push_back(emit.map(sizes, f32, {{largest, {}}}, [&](ArrayRef<Scalar> terms) {
      const Scalar factor =
          choose(terms[0] > kNegligible, kHighestCode / terms[0], 0) / source.range();
      const Scalar which = emit.position(2);
      return choose(equals(which, 0), source.coefficient(0),
                    choose(equals(which, 1), source.coefficient(1), source.coefficient(2)) *
                        factor);
    }));
  }
  return results;
}

} // namespace

void attachInt8Lowerings(MLIRContext &context) {
  attachLowerings<lowerExtremes, lowerFitInt8>(context);
}

} // namespace mlir::norm
