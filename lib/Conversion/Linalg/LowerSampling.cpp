// Resize and ROI pooling. Their coordinates take the runtime's steps in f32, so that ties fall on
// the same side.
#include "Conversion/Linalg/Lowering.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::norm {
namespace {

/// A position of a resize's result lies this `fraction` of the way from `low` to `high`.
struct Neighbours {
  Scalar low, high, fraction;
};

Scalar resizeCoordinate(Emitter &emit, Coordinates mode, const Scalar &position, const Scalar &from,
                        const Scalar &to, const Scalar &scale) {
  Type f32 = emit.getF32Type();
  Scalar at = position.to(f32);
  if (mode == Coordinates::asymmetric)
    return at / scale;
  Scalar x = (at + 0.5) / scale - 0.5;
  if (mode == Coordinates::align_corners)
    x = at * (from - 1).to(f32) / (to - 1).to(f32);
  return mode == Coordinates::half_pixel ? x : choose(equals(to, 1), 0, x);
}

Neighbours findNeighbours(ResizeOp op, Lowering &emit, int64_t axis, const Scalar &at) {
  Type f32 = emit.getF32Type();
  Scalar from = emit.index(emit.resolver.sizesOf(op.getInput())[axis]);
  Scalar to = emit.index(emit.resultSizes[axis]), last = from - 1;
  Scalar scale =
      op.getScales() ? emit.number((*op.getScales())[axis - 2], f32) : to.to(f32) / from.to(f32);
  Scalar x = resizeCoordinate(emit, op.getCoordinates(), at, from, to, scale);
  x = clamp(x, 0, last.to(f32));
  Scalar isUnchanged = equals(scale, 1) & equals(from, to);
  Scalar low = choose(isUnchanged, at, min(x.to(emit.getIndexType()), last));
  return {low, min(low + 1, last), choose(isUnchanged, 0, x - x.apply<math::FloorOp>())};
}

Scalar nearest(Sampling sampling, const Neighbours &around) {
  if (sampling == Sampling::nearest_floor)
    return around.low;
  Scalar roundsUp = sampling == Sampling::nearest_half_up
                        ? around.fraction >= 0.5
                        : around.fraction > (sampling == Sampling::nearest_ceil ? 0 : 0.5);
  return choose(roundsUp, around.high, around.low);
}

/// Along the axes that `indices` does not have yet.
Scalar interpolate(Emitter &emit, const Tensor &input, SmallVector<Scalar> indices,
                   ArrayRef<Neighbours> axes) {
  if (axes.empty())
    return emit.load(emit.elementAt(input.value, indices), input.element);
  const Neighbours &around = axes.front();
  indices.push_back(around.low);
  Scalar low = interpolate(emit, input, indices, axes.drop_front());
  indices.back() = around.high;
  Scalar high = interpolate(emit, input, indices, axes.drop_front());
  Scalar blend = low * (1 - around.fraction) + high * around.fraction;
  // An infinite neighbour must not count with a weight of zero.
  return choose(equals(around.fraction, 0), low, blend);
}

/// Rows or columns [begin, end) of the map.
struct Bin {
  Scalar begin, end;
};

/// `low` and `high` are scaled already.
Bin findBin(Emitter &emit, const Scalar &low, const Scalar &high, int64_t bins, const Scalar &bin,
            const Size &mapSize) {
  Type f32 = emit.getF32Type(), index = emit.getIndexType();
  Scalar first = low.apply<math::RoundOp>().to(index), last = high.apply<math::RoundOp>().to(index);
  Scalar length = max(last - first + 1, 1).to(f32) / double(bins), limit = emit.index(mapSize);
  return {clamp(first + (bin.to(f32) * length).apply<math::FloorOp>().to(index), 0, limit),
          clamp(first + ((bin + 1).to(f32) * length).apply<math::CeilOp>().to(index), 0, limit)};
}

struct PooledRegion {
  Scalar image;
  Bin rows, columns;
};

/// Of the result's element at `position`. A box that is not valid has no rows.
PooledRegion findRegion(RoiPoolOp op, Lowering &emit, ArrayRef<Scalar> position) {
  constexpr double kLargestCoordinate = 1 << 24;
  Value boxes = emit.operand(op.getBoxes()).value;
  SmallVector<Size> map = emit.resolver.sizesOf(op.getInput());
  bool namesImage = tensorType(boxes).getRank() == 2;
  SmallVector<Scalar> box{position[0]};
  if (!namesImage) {
    Scalar perImage = emit.index(emit.resolver.sizesOf(op.getBoxes())[1]);
    box = {position[0] / perImage, position[0] % perImage};
  }
  auto field = [&](int64_t index) {
    SmallVector<Scalar> indices = box;
    indices.push_back(emit.index(index));
    return emit.elementAt(boxes, indices);
  };
  Scalar isValid = emit.wrap(arith::ConstantOp::create(emit, emit.getBoolAttr(true)));
  Scalar image = box[0];
  if (namesImage) {
    Scalar named = field(0);
    isValid = (named >= 0) & (named < emit.index(map[0]).to(emit.getF32Type()));
    image = choose(isValid, named, 0).to(emit.getIndexType());
  }
  SmallVector<Scalar> corners;
  for (int64_t index : llvm::seq<int64_t>(4)) {
    Scalar scaled = field(namesImage ? index + 1 : index) * op.getSpatialScale().convertToFloat();
    Scalar isInRange = scaled.apply<math::AbsFOp>() <= kLargestCoordinate;
    isValid = isValid & isInRange;
    corners.push_back(choose(isInRange, scaled, 0));
  }
  Bin rows = findBin(emit, corners[1], corners[3], op.getBins()[0], position[2], map[2]);
  rows.end = choose(isValid, rows.end, rows.begin);
  return {image, rows, findBin(emit, corners[0], corners[2], op.getBins()[1], position[3], map[3])};
}

Value lowerResize(ResizeOp op, Lowering &emit) {
  Tensor input = emit.operand(op.getInput());
  if (op.getSampling() != Sampling::linear)
    return emit.gather(input.value, emit.resultSizes, [&](int64_t axis, const Scalar &at) {
      return axis < 2 ? at : nearest(op.getSampling(), findNeighbours(op, emit, axis, at));
    });
  return emit.mapResult({}, [&](ArrayRef<Scalar>) {
    SmallVector<Neighbours> axes;
    for (int64_t axis : axisRange(2, input.rank()))
      axes.push_back(findNeighbours(op, emit, axis, emit.position(axis)));
    return interpolate(emit, input, emit.positions(2), axes);
  });
}

SmallVector<Value> lowerRoiPool(RoiPoolOp op, Lowering &emit) {
  Type f32 = emit.getF32Type();
  Tensor input = emit.operand(op.getInput());
  Size width = emit.resolver.sizesOf(op.getInput())[3];
  SmallVector<Value> inits{emit.empty(emit.resultSizes, input.element)};
  if (op.getArgmax())
    inits.push_back(emit.empty(emit.resultSizes, emit.getI32Type()));
  return emit.nest(4, {}, inits, emit.loops(4), [&](ArrayRef<Scalar>) {
    SmallVector<Scalar> position = emit.positions(4);
    PooledRegion region = findRegion(op, emit, position);
    // The best element so far as it is stored, which for int8 is its code, and its pixel.
    SmallVector<Value> none{
        emit.number(toRuntimeTensor(op.getInput().getType()).zeroPoint, storageType(input.element))
            .get(),
        emit.index(-1).get()};
    ValueRange found =
        emit.loop(region.rows.begin, region.rows.end, none, [&](const Scalar &y, ValueRange above) {
          return emit.loop(
              region.columns.begin, region.columns.end, above,
              [&](const Scalar &x, ValueRange left) {
                Scalar best = emit.wrap(left[0]), pixel = emit.wrap(left[1]);
                Scalar stored = emit.elementAt(input.value, {region.image, position[1], y, x});
                Scalar value = stored.to(f32), isFirst = (pixel < 0) & equals(value, value);
                Scalar wins = isFirst | (value > best.to(f32));
                return SmallVector<Value>{choose(wins, stored, best).get(),
                                          choose(wins, y * emit.index(width) + x, pixel).get()};
              });
        });
    SmallVector<Value> results{found[0]};
    if (op.getArgmax())
      results.push_back(emit.wrap(found[1]).to(emit.getI32Type()).get());
    return results;
  });
}

} // namespace

void attachSamplingLowerings(MLIRContext &context) {
  attachLowerings<lowerResize, lowerRoiPool>(context);
}

} // namespace mlir::norm
