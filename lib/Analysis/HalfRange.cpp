#include "Analysis/HalfRange.h"

#include "Dialect/OpSupport.h"
#include "Dialect/Window.h"
#include "NormDialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::norm {
namespace {

/// Of one channel of a tensor with P pixels: |x| <= perRoot * sqrt(P) + fixed.
struct Bound {
  double perRoot = 0, fixed = 0;
  /// The mean square that its values are likely to have.
  double square = 0;

  void add(const Bound &other, double factor = 1) {
    perRoot += std::abs(factor) * other.perRoot;
    fixed += std::abs(factor) * other.fixed;
    square += factor * factor * other.square;
  }
};
/// Empty if there is none.
using Bounds = std::vector<Bound>;

/// With room for the rounding of the statistics.
constexpr double kLargestHalf = 60000;
/// What rounding to f16 costs a normal value, relatively, and a smaller one, absolutely.
constexpr double kRelativeError = 0x1p-12, kAbsoluteError = 0x1p-26, kLeastNormal = 0x1p-14;

Bounds activated(Bounds bounds, ActivationAttr activation) {
  const normfunctions::Function function = toFunction(activation);
  const bool shrinks =
      function.kind == NORM_SILU || (isLeaky(function) && std::abs(negativeSlope(function)) <= 1);
  return shrinks ? std::move(bounds) : Bounds();
}

/// For the result of a window, whose pixels are fewer than those that it reads.
Bounds shrunk(Bounds bounds, const Window &window) {
  double ratio = 1;
  for (size_t axis = 0; axis < window.taps.size(); ++axis)
    ratio *= double(std::max(window.strides[axis] + window.reach(axis) - 1, window.strides[axis]));
  for (Bound &bound : bounds)
    bound.perRoot *= std::sqrt(ratio);
  return bounds;
}

/// Whether a transposed convolution can have fewer results than inputs.
bool mayCrop(const Window &window) {
  bool crops = false;
  for (size_t axis = 0; axis < window.taps.size(); ++axis)
    crops |= window.reach(axis) < 1;
  return crops;
}

/// What a norm adds to the variance of this tensor, if nothing else reads it.
double epsilonAfter(Value tensor) {
  auto norm = tensor.hasOneUse() ? dyn_cast<InstanceNormOp>(*tensor.user_begin()) : nullptr;
  return norm && norm.getInput() == tensor ? norm.getEpsilon().convertToFloat() : 0;
}

int64_t countMostPixels(const Bounds &bounds) {
  double most = 0x1p62;
  for (const Bound &bound : bounds) {
    if (!(bound.fixed < kLargestHalf && std::isfinite(bound.perRoot)))
      return 0;
    most = std::min(most, std::pow((kLargestHalf - bound.fixed) / bound.perRoot, 2));
  }
  return int64_t(most);
}

class RangeFinder {
public:
  explicit RangeFinder(const Repetitions &repetitions) : repetitions(repetitions) {}

  void visit(Operation *op) {
    Bounds found =
        TypeSwitch<Operation *, Bounds>(op)
            .Case<AddOp, ConcatOp, InstanceNormOp, PadOp, PoolOp, ResizeOp, ActivationOp>(
                [&](auto typed) { return boundsOf(typed); })
            .Case<ConvolutionOp, ConvolutionTransposeOp>(
                [&](auto typed) { return convolve(typed); })
            .Default([](Operation *) { return Bounds(); });
    if (!found.empty() && std::ssize(found) == tensorType(op->getResult(0)).getDimSize(1))
      known[op->getResult(0)] = std::move(found);
  }

  HalfRanges ranges;

private:
  /// A term that is broadcast has fewer pixels than the sum.
  Bounds plus(Bounds bounds, Value term) const {
    const Bounds other = known.lookup(term);
    if (bounds.size() != other.size())
      return {};
    for (auto [bound, more] : llvm::zip_equal(bounds, other))
      bound.add(more);
    return bounds;
  }

  /// No element is further from its group's mean than the root of their number, in deviations.
  Bounds boundsOf(InstanceNormOp norm) const {
    const std::vector<float> scales = floatsOf(norm.getScale()), biases = floatsOf(norm.getBias());
    if (scales.size() != biases.size() || !tensorType(norm).getElementType().isF32())
      return {};
    const double perGroup =
        double(scales.size()) / double(norm.getGroups().value_or(scales.size()));
    Bounds bounds;
    for (auto [scale, bias] : llvm::zip_equal(scales, biases))
      bounds.push_back({std::abs(scale) * std::sqrt(perGroup), std::abs(bias),
                        double(scale) * scale + double(bias) * bias});
    bounds = activated(std::move(bounds), norm.getActivationAttr());
    return norm.getResidual() ? activated(plus(std::move(bounds), norm.getResidual()),
                                          norm.getFinalActivationAttr())
                              : bounds;
  }

  Bounds boundsOf(ActivationOp op) const {
    return activated(known.lookup(op->getOperand(0)), op.asActivation());
  }

  Bounds boundsOf(AddOp add) const {
    return activated(plus(known.lookup(add.getLhs()), add.getRhs()), add.getActivationAttr());
  }

  Bounds boundsOf(ConcatOp concat) const {
    Bounds joined;
    for (Value part : concat.getInputs())
      llvm::append_range(joined, known.lookup(part));
    return concat.getAxis() == 1 ? joined : Bounds();
  }

  Bounds boundsOf(PadOp pad) const {
    auto onlyAddsPixels = [](ArrayRef<int64_t> amounts) {
      return amounts.size() > 2 && amounts[1] == 0 && *llvm::min_element(amounts) >= 0;
    };
    const bool keepsBounds = onlyAddsPixels(pad.getBefore()) && onlyAddsPixels(pad.getAfter()) &&
                             (pad.getMode() != PadMode::constant || pad.getValue().isZero());
    return keepsBounds ? known.lookup(pad.getInput()) : Bounds();
  }

  Bounds boundsOf(PoolOp pool) const {
    return shrunk(known.lookup(pool.getInput()), Window(pool, pool.getTaps()));
  }

  Bounds boundsOf(ResizeOp resize) const {
    return repetitions.contains(resize) ? known.lookup(resize.getInput()) : Bounds();
  }

  template <class Op> Bounds convolve(Op op) {
    constexpr bool kTransposed = std::is_same_v<Op, ConvolutionTransposeOp>;
    const Bounds inputs = known.lookup(op.getInput());
    const Window window = windowOf(op);
    if (inputs.empty() || !op.getTf32() || op.getGroups() != 1 || (kTransposed && mayCrop(window)))
      return {};
    const std::vector<float> weights = floatsOf(op.getFilter()), biases = floatsOf(op.getBias());
    if (weights.empty() || (op.getBias() && biases.empty()))
      return {};
    const auto taps = size_t(llvm::product_of(window.taps));
    Bounds outputs(weights.size() / taps / inputs.size());
    // The squares of the errors that come from being too small for f16.
    std::vector<double> lost(outputs.size());
    bool fits = true;
    for (size_t pair = 0; pair < weights.size() / taps; ++pair) {
      const size_t output = kTransposed ? pair % outputs.size() : pair / inputs.size();
      const Bound &input = inputs[kTransposed ? pair / outputs.size() : pair % inputs.size()];
      for (const float weight : ArrayRef(weights).slice(pair * taps, taps)) {
        const double size = std::abs(weight);
        const double flushed = size < kLeastNormal ? std::min(size, kAbsoluteError) : 0;
        outputs[output].add(input, size);
        lost[output] += flushed * flushed * input.square +
                        size * size * std::min(input.square, kAbsoluteError * kAbsoluteError);
        fits &= size < kLargestHalf;
      }
    }
    const double epsilon = epsilonAfter(op.getResult());
    for (auto [output, error] : llvm::zip_equal(outputs, lost))
      fits &= error <= kRelativeError * kRelativeError * (output.square + epsilon);
    if (fits)
      ranges[op] = countMostPixels(inputs);
    for (auto [output, bias] : llvm::zip(outputs, biases))
      output.add({0, 1, 1}, bias);
    return activated(kTransposed ? outputs : shrunk(outputs, window), op.getActivationAttr());
  }

  const Repetitions &repetitions;
  DenseMap<Value, Bounds> known;
};

} // namespace

HalfRanges findHalfRanges(Operation *function, const Repetitions &repetitions) {
  RangeFinder finder(repetitions);
  function->walk([&](Operation *op) { finder.visit(op); });
  return std::move(finder.ranges);
}

} // namespace mlir::norm
