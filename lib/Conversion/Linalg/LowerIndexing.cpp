// The ops that read where another tensor says, and the one that counts.
#include "Conversion/Linalg/Lowering.h"
#include "Conversion/Linalg/Steps.h"

namespace mlir::norm {
namespace {

/// Reads an op's input at positions that are floats, and that may lie outside it.
class PositionReader {
public:
  PositionReader(Lowering &emit, Value original)
      : emit(emit), input(emit.operand(original)), sizes(emit.resolver.sizesOf(original)) {}

  Scalar size(int64_t axis) const { return emit.index(sizes[axis]).to(emit.getF32Type()); }
  Scalar contains(int64_t axis, const Scalar &position) const {
    return (position >= 0) & (position < size(axis));
  }
  /// Zero if it is outside.
  Scalar index(int64_t axis, const Scalar &position) const {
    return choose(contains(axis, position), position, 0).to(emit.getIndexType());
  }
  Scalar at(ArrayRef<Scalar> indices) const {
    return emit.load(emit.elementAt(input.value, indices), input.element);
  }

  Lowering &emit;
  Tensor input;
  SmallVector<Size> sizes;
};

Value lowerGather(GatherOp op, Lowering &emit) {
  const PositionReader input(emit, op.getInput());
  const auto rank = std::ssize(emit.resultSizes), axis = int64_t(op.getAxis());
  return emit.mapResult({emit.broadcast(op.getIndices(), 0, rank)}, [&](ArrayRef<Scalar> given) {
    const Scalar whole = lanes::computeTrunc(given[0]),
                 pick = choose(whole < 0, whole + input.size(axis), whole);
    const auto indices = llvm::map_to_vector(llvm::seq(rank), [&](int64_t each) {
      return each == axis ? input.index(axis, pick)
                          : min(emit.position(each), emit.index(input.sizes[each] - 1));
    });
    return choose(input.contains(axis, pick), input.at(indices), NAN);
  });
}

using GridTaps = SmallVector<lanes::GridAxis<Scalar>::Tap, 4>;

/// Along the axes that `indices` does not have yet.
Scalar sumTaps(const PositionReader &input, SmallVector<Scalar> indices, ArrayRef<GridTaps> axes) {
  if (axes.empty())
    return input.at(indices);
  const auto axis = std::ssize(indices);
  Scalar sum = 0;
  for (const auto &[position, weight] : axes.front()) {
    indices.push_back(input.index(axis, position));
    const Scalar inner = sumTaps(input, indices, axes.drop_front());
    sum = sum + weight * choose(input.contains(axis, position), inner, 0);
    indices.pop_back();
  }
  return sum;
}

Value lowerGridSample(GridSampleOp op, Lowering &emit) {
  const PositionReader input(emit, op.getInput()), grid(emit, op.getGrid());
  const int64_t rank = std::ssize(emit.resultSizes);
  return emit.mapResult({}, [&](ArrayRef<Scalar>) {
    SmallVector<Scalar> place = dropAxes(emit.positions(rank), 1);
    SmallVector<GridTaps, NORM_MAX_SPATIAL_RANK> axes;
    for (int64_t axis : axisRange(2, rank)) {
      place.push_back(emit.index(rank - 1 - axis));
      const Scalar coordinate = grid.at(place);
      place.pop_back();
      const lanes::GridAxis<Scalar> along{op.describe(), input.size(axis)};
      axes.push_back(llvm::map_to_vector<4>(llvm::seq(int(op.getTaps())),
                                            [&](int tap) { return along.tap(coordinate, tap); }));
    }
    return sumTaps(input, emit.positions(2), axes);
  });
}

Value lowerRoiAlign(RoiAlignOp op, Lowering &emit) {
  using Axis = lanes::BoxAxis<Scalar>;
  const PositionReader input(emit, op.getInput()), boxes(emit, op.getBoxes());
  const Type f32 = emit.getF32Type();
  return emit.mapResult({}, [&](ArrayRef<Scalar>) {
    const SmallVector<Scalar> place = emit.positions(4);
    const auto box = llvm::map_to_vector(
        llvm::seq(5), [&](int field) { return boxes.at({place[0], emit.index(field)}); });
    const Axis down(op.describe(), box[2], box[4], float(op.getBins()[0]), input.size(2));
    const Axis across(op.describe(), box[1], box[3], float(op.getBins()[1]), input.size(3));
    const Scalar isValid = input.contains(0, box[0]) & (down.samples <= Axis::kMostSamples) &
                           (across.samples <= Axis::kMostSamples);
    auto overSamples = [&](const Axis &axis, int64_t loop, Value start, auto body) {
      const Scalar count = choose(isValid, axis.samples, 0).to(emit.getIndexType());
      return emit.loop(emit.index(0), count, start, [&](const Scalar &sample, ValueRange soFar) {
        return SmallVector<Value>{body(axis.around(place[loop].to(f32), sample.to(f32)), soFar[0])};
      })[0];
    };
    const Value start = emit.number(op.getMaximum() ? -INFINITY : 0, f32).get();
    const Scalar total =
        emit.wrap(overSamples(down, 2, start, [&](const Axis::Pair &y, Value above) {
          return overSamples(across, 3, above, [&](const Axis::Pair &x, Value left) {
            Scalar result = emit.wrap(left);
            for (const auto &[row, rowWeight] :
                 {std::pair(y.low, y.lowWeight), std::pair(y.high, y.highWeight)})
              for (const auto &[column, weight] :
                   {std::pair(x.low, x.lowWeight), std::pair(x.high, x.highWeight)}) {
                const Scalar value = input.at({input.index(0, box[0]), place[1],
                                               input.index(2, row), input.index(3, column)});
                const Scalar term = rowWeight * weight * value;
                result = op.getMaximum() ? max(result, term) : result + term;
              }
            return result.get();
          });
        }));
    const Scalar count = down.samples * across.samples,
                 pooled = op.getMaximum() ? total : total / count;
    return choose(isValid, choose(equals(count, 0), 0, pooled), NAN);
  });
}

Value lowerRange(RangeOp op, Lowering &emit) {
  return emit.mapResult({}, [&](ArrayRef<Scalar>) {
    return (emit.wrap(op.getFirst()) + emit.position(0)).to(emit.getF32Type());
  });
}

} // namespace

void attachIndexingLowerings(MLIRContext &context) {
  attachLowerings<lowerGather, lowerGridSample, lowerRoiAlign, lowerRange>(context);
}

} // namespace mlir::norm
