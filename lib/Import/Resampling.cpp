#include "Import/Resampling.h"

#include "Functions/Positions.h"
#include "Import/Picking.h"

namespace mlir::norm::importer {
namespace {

/// In f32, as in ONNX Runtime, so that ties fall on the same side.
float coordinateOf(int64_t position, Placement placement, const ResampledAxis &along) {
  const normfunctions::ResizeAxis axis{along.from, along.to, along.scale};
  const auto from = float(along.from), low = float(along.crop.first),
             high = float(along.crop.second);
  switch (placement) {
  case Placement::Symmetric:
    return from / 2 * (1 - float(along.to) / (along.scale * from)) +
           axis.coordinate(NORM_HALF_PIXEL, position);
  case Placement::Centre:
    return (float(position) + 0.5F) / along.scale;
  case Placement::Crop:
    return along.to == 1 ? (low + high) / 2 * (from - 1)
                         : low * (from - 1) +
                               float(position) * (high - low) * (from - 1) / float(along.to - 1);
  default:
    return axis.coordinate(int32_t(placement), position);
  }
}

float nearestTo(float x, Sampling sampling) {
  return sampling == Sampling::nearest_floor     ? std::floor(x)
         : sampling == Sampling::nearest_ceil    ? std::ceil(x)
         : sampling == Sampling::nearest_half_up ? std::floor(x + 0.5F)
                                                 : std::ceil(x - 0.5F);
}

double weightAt(double distance, const Resampling &how) {
  const double d = std::abs(distance), a = how.cubicCoefficient;
  if (!how.isCubic)
    return std::max(1 - d, 0.);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/// Of `axis` and of the one after it.
Shape shapeAlong(int64_t rank, int64_t axis, ArrayRef<int64_t> sizes) {
  Shape shape(rank - axis, 1);
  llvm::copy(sizes, shape.begin());
  return shape;
}

Value interpolate(Node &node, Value input, const Resampling &how, const ResampledAxis &along,
                  ArrayRef<float> places) {
  const double squeeze = how.antialiases ? std::min(along.scale, 1.F) : 1;
  const auto reach = int64_t(std::min(std::ceil((how.isCubic ? 2 : 1) / squeeze), 0x1p31)),
             taps = 2 * reach;
  auto positionOf = [&](int64_t at) {
    return int64_t(std::floor(places[at / taps])) - reach + 1 + at % taps;
  };
  const Value indices = indexTable(node, {along.to, taps}, [&](int64_t at) {
    return std::clamp<int64_t>(positionOf(at), 0, along.from - 1);
  });
  auto weightOf = [&](int64_t at) {
    const int64_t position = positionOf(at);
    const bool isExcluded = how.excludesOutside && (position < 0 || position >= along.from);
    return isExcluded ? 0 : weightAt((double(position) - places[at / taps]) * squeeze, how);
  };
  double total = 0;
  const Shape shape = shapeAlong(tensorType(input).getRank() + 1, along.axis, {along.to, taps});
  const Value weights =
      node.materialize(node.fold(onnx::TensorProto::FLOAT, shape, [&](int64_t at) {
        if (at % taps == 0)
          total = llvm::sum_of(llvm::map_range(llvm::seq(at, at + taps), weightOf));
        return Scalar{.real = weightOf(at) / total};
      }));
  // An infinite neighbour must not count with a weight of zero.
  const Value products = node.step("mul", {pickAlong(node, input, along.axis, indices), weights});
  const Value terms = node.step("select", {weights, products, 0.F});
  SmallVector<Size> sizes = node.model.sizes.sizesOf(input);
  sizes[along.axis] = along.to;
  return node.reshape(node.build<ReduceOp>(terms, terms, ReduceKind::sum, Shape{along.axis + 1}),
                      sizes);
}

} // namespace

Value resample(Node &node, Value input, const Resampling &how, const ResampledAxis &along) {
  requireIndexable(node, std::max(along.from, along.to));
  const auto places = llvm::map_to_vector(llvm::seq(along.to), [&](int64_t position) {
    const float place = coordinateOf(position, how.placement, along);
    require(std::abs(place) < 0x1p40F, "its roi or its scale is out of range");
    return place;
  });
  const auto last = float(along.from - 1);
  Value result =
      how.sampling == Sampling::linear
          ? interpolate(node, input, how, along, places)
          : pickAlong(node, input, along.axis, indexTable(node, {along.to}, [&](int64_t position) {
                        return int64_t(
                            std::clamp(nearestTo(places[position], how.sampling), 0.F, last));
                      }));
  if (how.placement == Placement::Crop) {
    const Value isInside = indexTable(
        node, shapeAlong(tensorType(input).getRank(), along.axis, along.to),
        [&](int64_t position) { return places[position] >= 0 && places[position] <= last; });
    result = node.step("select", {isInside, result, how.beyondCrop});
  }
  return node.rounded(result, tensorType(input).getElementType());
}

} // namespace mlir::norm::importer
