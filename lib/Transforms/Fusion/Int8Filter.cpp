#include "Transforms/Fusion/Int8Filter.h"

#include "NormDialect/Constants.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"

#include <cmath>

namespace mlir::norm {
namespace {

float largestOf(ArrayRef<float> weights) {
  float largest = 0;
  for (const float weight : weights)
    largest = std::max(largest, std::abs(weight));
  return largest;
}

bool areCodesOf(ArrayRef<float> weights, float step) {
  // A few roundings in f32.
  constexpr float kTolerance = 4e-7F;
  return llvm::all_of(weights, [&](float weight) {
    const float code = std::nearbyint(weight / step);
    return code <= INT8_MAX && std::abs(weight - code * step) <= kTolerance * std::abs(weight);
  });
}

/// The largest weight has one of 128 codes. A step that is shared with other channels may be a
/// fraction of the one that is found, which gives the same products.
std::optional<float> findStep(ArrayRef<float> weights) {
  const float largest = largestOf(weights);
  if (llvm::all_of(weights, [](float weight) { return weight == 0; }))
    return 0;
  for (int code = 1; code <= -INT8_MIN; ++code)
    if (areCodesOf(weights, largest / float(code)))
      return largest / float(code);
  return std::nullopt;
}

} // namespace

void Int8Filter::appendChannel(ArrayRef<float> weights, float step) {
  steps.push_back(step);
  for (const float weight : weights)
    codes.push_back(char(std::isnormal(step) ? int8_t(std::nearbyint(weight / step)) : 0));
}

Int8Filter Int8Filter::quantize(Value filter, ArrayRef<float> ranges) {
  Int8Filter result(filter);
  std::vector<float> weights = floatsOf(filter);
  const size_t perOutput = weights.size() / tensorType(filter).getDimSize(0);
  const size_t taps = perOutput / ranges.size();
  for (size_t pair = 0; pair < weights.size() / taps; ++pair)
    for (float &weight : MutableArrayRef(weights).slice(pair * taps, taps))
      weight *= ranges[pair % ranges.size()];
  for (ArrayRef<float> rest = weights; !rest.empty(); rest = rest.drop_front(perOutput))
    result.appendChannel(rest.take_front(perOutput),
                         largestOf(rest.take_front(perOutput)) / INT8_MAX);
  return result;
}

std::optional<Int8Filter> Int8Filter::recover(Value filter) {
  Int8Filter result(filter);
  const std::vector<float> weights = floatsOf(filter);
  if (weights.empty())
    return std::nullopt;
  const size_t perOutput = weights.size() / tensorType(filter).getDimSize(0);
  for (ArrayRef<float> rest = weights; !rest.empty(); rest = rest.drop_front(perOutput)) {
    const std::optional<float> step = findStep(rest.take_front(perOutput));
    if (!step)
      return std::nullopt;
    result.appendChannel(rest.take_front(perOutput), *step);
  }
  return result;
}

Value Int8Filter::createCodes(OpBuilder &builder) const {
  const auto element =
      quant::UniformQuantizedType::get(quant::QuantizationFlags::Signed, builder.getI8Type(),
                                       builder.getF32Type(), 1, 0, INT8_MIN, INT8_MAX);
  return arith::ConstantOp::create(
      builder, filter.getLoc(),
      makeConstant(tensorType(filter).clone(element),
                   [&](MutableArrayRef<char> bytes) { llvm::copy(codes, bytes.begin()); }));
}

Value createFloats(OpBuilder &builder, Location location, ArrayRef<int64_t> shape,
                   ArrayRef<float> values) {
  return arith::ConstantOp::create(
      builder, location, makeConstant(RankedTensorType::get(shape, builder.getF32Type()), values));
}

} // namespace mlir::norm
