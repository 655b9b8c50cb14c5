#include "Analysis/ChannelRanges.h"

#include "Dialect/OpSupport.h"
#include "Dialect/Window.h"
#include "NormDialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

namespace mlir::norm {
namespace {

/// A channel's values, taken as normally distributed before the leaky relu of this slope.
struct Spread {
  double mean = 0, deviation = 0, slope = 1;

  double range() const {
    constexpr double kDeviations = 6;
    const double reach = kDeviations * deviation;
    // A channel that is nearly always off must leave room for the rare value that is not.
    return std::max({mean + reach, slope * (reach - mean), deviation});
  }

  /// With the mean and the deviation that it has after the leaky relu.
  Spread flattened() const {
    const double ratio = deviation > 0 ? mean / deviation : std::copysign(INFINITY, mean);
    const double above = std::erfc(-ratio / std::numbers::sqrt2) / 2;
    const double density = std::exp(-ratio * ratio / 2) / std::sqrt(2 * std::numbers::pi);
    const double square = mean * mean + deviation * deviation;
    const double upperMean = mean * above + deviation * density;
    const double upperSquare = square * above + mean * deviation * density;
    const double first = upperMean + slope * (mean - upperMean);
    const double second = upperSquare + slope * slope * (square - upperSquare);
    return {first, std::sqrt(std::max(second - first * first, 0.))};
  }
};
/// Empty if they are not known.
using Spreads = std::vector<Spread>;

Spreads afterActivation(Spreads spreads, ActivationAttr activation) {
  const normfunctions::Function function = toFunction(activation);
  const bool isSmoothRelu = llvm::is_contained<int32_t>(
      {NORM_SILU, NORM_HARDSWISH, NORM_GELU, NORM_GELU_TANH}, function.kind);
  if (!isLeaky(function) && !isSmoothRelu)
    return {};
  for (Spread &spread : spreads)
    spread.slope *= isSmoothRelu ? 0 : std::abs(negativeSlope(function));
  return spreads;
}

class SpreadFinder {
public:
  void visit(Operation *op) {
    Spreads found =
        TypeSwitch<Operation *, Spreads>(op)
            .Case<AddOp, ConcatOp, ConvolutionOp, ConvolutionTransposeOp, InstanceNormOp,
                  ActivationOp>([&](auto typed) { return spreadsOf(typed); })
            .Case<PadOp, PoolOp, ResizeOp>(
                [&](Operation *same) { return known.lookup(same->getOperand(0)); })
            .Default([](Operation *) { return Spreads(); });
    if (!found.empty() && tensorType(op->getResult(0)).getRank() > 2 &&
        std::ssize(found) == tensorType(op->getResult(0)).getDimSize(1))
      known[op->getResult(0)] = std::move(found);
  }

  DenseMap<Value, Spreads> known;

private:
  Spreads plus(Spreads spreads, Value term) const {
    const Spreads other = known.lookup(term);
    if (spreads.size() != other.size())
      return {};
    for (auto [spread, more] : llvm::zip_equal(spreads, other)) {
      const Spread a = spread.flattened(), b = more.flattened();
      spread = {a.mean + b.mean, std::hypot(a.deviation, b.deviation)};
    }
    return spreads;
  }

  Spreads spreadsOf(InstanceNormOp norm) const {
    Spreads spreads;
    for (auto [scale, bias] : llvm::zip(floatsOf(norm.getScale()), floatsOf(norm.getBias())))
      spreads.push_back({bias, std::abs(scale)});
    spreads = afterActivation(std::move(spreads), norm.getActivationAttr());
    return norm.getResidual() ? afterActivation(plus(std::move(spreads), norm.getResidual()),
                                                norm.getFinalActivationAttr())
                              : spreads;
  }

  Spreads spreadsOf(ActivationOp op) const {
    return afterActivation(known.lookup(op->getOperand(0)), op.asActivation());
  }

  Spreads spreadsOf(AddOp add) const {
    return afterActivation(plus(known.lookup(add.getLhs()), add.getRhs()), add.getActivationAttr());
  }

  Spreads spreadsOf(ConcatOp concat) const {
    Spreads joined;
    for (Value part : concat.getInputs())
      llvm::append_range(joined, known.lookup(part));
    return concat.getAxis() == 1 ? joined : Spreads();
  }

  /// As if its inputs were independent. Only one step from a norm is that a fair guess.
  template <class Op> Spreads convolve(Op op, bool isTransposed) {
    Spreads inputs = known.lookup(op.getInput());
    if (inputs.empty() || op.getGroups() != 1 ||
        isa<ConvolutionOp, ConvolutionTransposeOp>(op.getInput().getDefiningOp()))
      return {};
    const std::vector<float> weights = floatsOf(op.getFilter()), biases = floatsOf(op.getBias());
    if (op.getBias() && biases.empty())
      return {};
    for (Spread &input : inputs)
      input = input.flattened();
    const Window window = windowOf(op);
    const auto taps = size_t(llvm::product_of(window.taps));
    // Each output of a transposed convolution meets only some of the taps.
    const double share =
        isTransposed ? 1 / double(llvm::product_of(ArrayRef(window.strides, window.taps.size())))
                     : 1;
    Spreads outputs(weights.size() / taps / inputs.size());
    for (size_t pair = 0; pair < weights.size() / taps; ++pair) {
      Spread &output = outputs[isTransposed ? pair % outputs.size() : pair / inputs.size()];
      const Spread &input = inputs[isTransposed ? pair / outputs.size() : pair % inputs.size()];
      for (const float weight : ArrayRef(weights).slice(pair * taps, taps)) {
        output.mean += share * weight * input.mean;
        output.deviation += share * weight * weight * input.deviation * input.deviation;
      }
    }
    for (auto [index, output] : llvm::enumerate(outputs))
      output = {output.mean + (biases.empty() ? 0 : biases[index]), std::sqrt(output.deviation)};
    return afterActivation(std::move(outputs), op.getActivationAttr());
  }
  Spreads spreadsOf(ConvolutionOp op) { return convolve(op, false); }
  Spreads spreadsOf(ConvolutionTransposeOp op) { return convolve(op, true); }
};

} // namespace

ChannelRanges findChannelRanges(Operation *function) {
  SpreadFinder finder;
  function->walk([&](Operation *op) { finder.visit(op); });
  ChannelRanges found;
  for (const auto &[tensor, spreads] : finder.known) {
    std::vector<float> ranges;
    ranges.reserve(spreads.size());
    for (const Spread &spread : spreads)
      ranges.push_back(float(spread.range()));
    const float widest = *llvm::max_element(ranges);
    // Also for a channel that is constant, apart from its rounding.
    const float narrowest = widest / 1e6F;
    if (!std::isnormal(narrowest) ||
        llvm::any_of(ranges, [](float range) { return std::isnan(range); }))
      continue;
    for (float &range : ranges)
      range = std::max(range, narrowest);
    found[tensor] = std::move(ranges);
  }
  return found;
}

} // namespace mlir::norm
