// Activations that are written as clips, as sums of those, and as x times a gate of x.
#include "Transforms/Recognize/Spellings.h"

#include <cmath>

namespace mlir::norm {
namespace {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

LogicalResult recognizeSilu(MulOp product, PatternRewriter &rewriter) {
  for (unsigned index : {0, 1}) {
    Value x = product->getOperand(index);
    auto gate = product->getOperand(1 - index).getDefiningOp<SigmoidOp>();
    if (gate && gate.getInput() == x && gate.getType() == x.getType() &&
        !isInt8(gate.getType().getElementType()) && !product.getActivation()) {
      rewriter.replaceOpWithNewOp<SiluOp>(product, product.getType(), x);
      return success();
    }
  }
  return rewriter.notifyMatchFailure(product,
                                     "neither factor is the unrounded sigmoid of the other");
}

template <class Op> LogicalResult recognizeClip(Op op, PatternRewriter &rewriter) {
  auto [x, bound] = matchNumber<Op>(op);
  if (!x || std::isnan(bound))
    return rewriter.notifyMatchFailure(op, "the bound is not one number");
  constexpr bool kIsMin = std::is_same_v<Op, MinOp>;
  rewriter.replaceOpWithNewOp<ClipOp>(op, op.getType(), x, APFloat(kIsMin ? -kUnbounded : bound),
                                      APFloat(kIsMin ? bound : kUnbounded));
  return success();
}

LogicalResult simplifyClip(ClipOp op, PatternRewriter &rewriter) {
  float low = op.getLow().convertToFloat(), high = op.getHigh().convertToFloat();
  auto mergeWith = [&](Value x, float innerLow, float innerHigh) {
    auto clipped = [&](float bound) { return APFloat(std::min(std::max(bound, low), high)); };
    rewriter.replaceOpWithNewOp<ClipOp>(op, op.getType(), x, clipped(innerLow), clipped(innerHigh));
  };
  if (auto inner = plainOp<ClipOp>(op.getInput()))
    mergeWith(inner.getInput(), inner.getLow().convertToFloat(), inner.getHigh().convertToFloat());
  else if (auto relu = plainOp<ReluOp>(op.getInput()))
    mergeWith(relu.getInput(), 0, kUnbounded);
  else if (low == 0 && high == kUnbounded)
    rewriter.replaceOpWithNewOp<ReluOp>(op, op.getType(), op.getInput());
  else
    return rewriter.notifyMatchFailure(op, "it is no relu, and follows no relu or clip");
  return success();
}

LogicalResult mergeRelu(ReluOp op, PatternRewriter &rewriter) {
  if (!plainOp<ClipOp>(op.getInput()))
    return rewriter.notifyMatchFailure(op, "it follows no clip");
  return simplifyClip(rewriter.replaceOpWithNewOp<ClipOp>(op, op.getType(), op.getInput(),
                                                          APFloat(0.F), APFloat(kUnbounded)),
                      rewriter);
}

/// Exporters write as few as six digits.
bool isAbout(double number, double wanted) { return std::abs(number / wanted - 1) < 1e-5; }

LogicalResult recognizeSigmoid(DivOp op, PatternRewriter &rewriter) {
  auto decay = plainOp<ExpOp>(matchNumber<AddOp>(op.getRhs()).ifNumberIs(1));
  const Value x = decay && plainOp<DivOp>(op) ? negatedTensor(decay.getInput()) : nullptr;
  if (x && x.getType() == op.getType() && uniformValue(op.getLhs()) == 1)
    rewriter.replaceOpWithNewOp<SigmoidOp>(op, op.getType(), x);
  else if (x == op.getLhs())
    rewriter.replaceOpWithNewOp<SiluOp>(op, op.getType(), x);
  else
    return rewriter.notifyMatchFailure(op, "it does not divide 1 or x by 1 + exp(-x)");
  return success();
}

/// clip(x + 3, 0, 6) / 6, or clip(alpha * x + beta, 0, 1).
template <class Op> LogicalResult recognizeHardSigmoid(Op op, PatternRewriter &rewriter) {
  const auto [ramp, factor] = asMultiple(op);
  auto clip = plainOp<ClipOp>(ramp);
  const auto [shifted, offset] = matchNumber<AddOp>(clip ? clip.getInput() : nullptr);
  if (!shifted || !clip.getLow().isZero() || !isAbout(clip.getHigh().convertToFloat() * factor, 1))
    return rewriter.notifyMatchFailure(op, "it does not clip a sum to the range from 0 to 1");
  const double top = clip.getHigh().convertToFloat();
  const auto [x, slope] = top == 1 ? asMultiple(shifted) : std::pair(shifted, 1.);
  const auto alpha = float(slope / top), beta = float(offset / top);
  if (!std::isfinite(alpha) || !std::isfinite(beta))
    return rewriter.notifyMatchFailure(op, "its line is not finite");
  rewriter.replaceOpWithNewOp<HardSigmoidOp>(op, op.getType(), x, APFloat(alpha), APFloat(beta));
  return success();
}

/// A number times some tensors.
struct Factors {
  /// It does not take `whole` apart.
  void multiply(Value value, Value whole, int depth = 0) {
    constexpr int kDeepest = 4;
    const auto [x, factor] = asMultiple(value);
    auto product = plainOp<MulOp>(value);
    if (value == whole || depth == kDeepest || (x == value && !product)) {
      tensors.push_back(value);
    } else if (x != value) {
      number *= factor;
      multiply(x, whole, depth + 1);
    } else {
      multiply(product.getLhs(), whole, depth + 1);
      multiply(product.getRhs(), whole, depth + 1);
    }
  }

  double number = 1;
  SmallVector<Value> tensors;
};

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> asCubic(Value value, Value x, int depth = 0) {
  constexpr int kDeepest = 8;
  if (value == x)
    return Cubic{0, 1};
  if (const std::optional<float> number = uniformValue(value))
    return Cubic{*number};
  if (matchNumber<PowOp>(value).ifNumberIs(3) == x)
    return Cubic{0, 0, 0, 1};
  if (depth == kDeepest || (!plainOp<AddOp>(value) && !plainOp<MulOp>(value)))
    return std::nullopt;
  Operation *op = value.getDefiningOp();
  const std::optional<Cubic> a = asCubic(op->getOperand(0), x, depth + 1);
  const std::optional<Cubic> b = a ? asCubic(op->getOperand(1), x, depth + 1) : std::nullopt;
  if (!b)
    return std::nullopt;
  std::array<double, 7> result{};
  for (size_t i = 0; i < 4; ++i)
    for (size_t j = 0; j < 4; ++j)
      result[i + j] +=
          isa<MulOp>(op) ? (*a)[i] * (*b)[j] : (j == 0 ? (*a)[i] : 0) + (i == 0 ? (*b)[j] : 0);
  if (result[4] != 0 || result[5] != 0 || result[6] != 0)
    return std::nullopt;
  return Cubic{result[0], result[1], result[2], result[3]};
}

/// torch-mlir has a slip in the fourth digit of sqrt(2 / pi).
bool isGeluSlope(double slope) {
  return isAbout(slope, M_2_SQRTPI * M_SQRT1_2) || isAbout(slope, 0.797724);
}

/// A tensor that is `top` times the gate of a function of x.
struct Gate {
  ActivationKind function;
  Value x;
  double top;
};

/// Only the tanh needs to be told what x may be.
std::optional<Gate> asGate(Value value, ArrayRef<Value> candidates) {
  if (auto hard = plainOp<HardSigmoidOp>(value); hard && hard.getBeta().isExactlyValue(0.5) &&
                                                 isAbout(hard.getAlpha().convertToFloat(), 1. / 6))
    return Gate{ActivationKind::hardswish, hard.getInput(), 1};
  if (auto clip = plainOp<ClipOp>(value);
      clip && clip.getLow().isZero() && clip.getHigh().isExactlyValue(6))
    if (const Value x = matchNumber<AddOp>(clip.getInput()).ifNumberIs(3))
      return Gate{ActivationKind::hardswish, x, 6};
  const Value curve = matchNumber<AddOp>(value).ifNumberIs(1);
  if (const Value argument = argumentOfStep(curve, NORM_ERF))
    if (const auto [x, factor] = asMultiple(argument); isAbout(factor, M_SQRT1_2))
      return Gate{ActivationKind::gelu, x, 2};
  auto tanh = plainOp<TanhOp>(curve);
  for (Value x : tanh ? candidates : ArrayRef<Value>())
    if (const std::optional<Cubic> cubic = asCubic(tanh.getInput(), x);
        cubic && (*cubic)[0] == 0 && (*cubic)[2] == 0 && isGeluSlope((*cubic)[1]) &&
        isAbout((*cubic)[3] / (*cubic)[1], 0.044715))
      return Gate{ActivationKind::gelu_tanh, x, 2};
  return std::nullopt;
}

/// The factors may come in any order.
template <class Op> LogicalResult recognizeGated(Op op, PatternRewriter &rewriter) {
  Factors all;
  all.multiply(op, nullptr);
  for (Value factor : all.tensors) {
    const std::optional<Gate> gate = asGate(factor, all.tensors);
    if (!gate)
      continue;
    Factors own;
    own.multiply(op, gate->x);
    if (std::ranges::is_permutation(own.tensors, std::array{gate->x, factor}) &&
        gate->x.getType() == op.getType() && isAbout(own.number * gate->top, 1)) {
      rewriter.replaceOp(op, createFunctionOp(rewriter, op.getLoc(),
                                              ActivationAttr::get(op.getContext(), gate->function),
                                              gate->x, op.getType()));
      return success();
    }
  }
  return rewriter.notifyMatchFailure(op, "it is not x times a gate of x");
}

/// max(x, 0) + slope * min(x, 0)
LogicalResult recognizeLeakySum(AddOp op, PatternRewriter &rewriter) {
  for (unsigned index = 0; plainOp<AddOp>(op) && index < 4; ++index) {
    auto positive = plainOp<ReluOp>(op->getOperand(index / 2));
    auto product = plainOp<MulOp>(op->getOperand(1 - index / 2));
    auto negative = product ? plainOp<ClipOp>(product->getOperand(index % 2)) : nullptr;
    if (!positive || !negative || negative.getInput() != positive.getInput() ||
        positive.getType() != op.getType() || !negative.getLow().isNegInfinity() ||
        !negative.getHigh().isZero())
      continue;
    const Value x = positive.getInput(), slope = product->getOperand(1 - index % 2);
    if (const std::optional<float> number = uniformValue(slope); number && std::isfinite(*number))
      rewriter.replaceOpWithNewOp<LeakyReluOp>(op, op.getType(), x, APFloat(*number));
    else
      rewriter.replaceOpWithNewOp<PReluOp>(op, op.getType(), x, slope, ActivationAttr());
    return success();
  }
  return rewriter.notifyMatchFailure(op, "it does not add a tensor's two halves");
}

LogicalResult recognizeLeakyMaximum(MaxOp op, PatternRewriter &rewriter) {
  for (unsigned index = 0; plainOp<MaxOp>(op) && index < 2; ++index)
    if (auto [x, slope] = matchNumber<MulOp>(op->getOperand(index));
        x == op->getOperand(1 - index) && slope > 0 && slope < 1) {
      rewriter.replaceOpWithNewOp<LeakyReluOp>(op, op.getType(), x, APFloat(slope));
      return success();
    }
  return rewriter.notifyMatchFailure(op, "it is not the maximum of x and a fraction of x");
}

} // namespace

void addActivationSpellings(RewritePatternSet &patterns) {
  patterns.add(recognizeSilu).add(simplifyClip).add(mergeRelu);
  patterns.add(recognizeClip<MinOp>).add(recognizeClip<MaxOp>);
  patterns.add(recognizeSigmoid).add(recognizeLeakySum).add(recognizeLeakyMaximum);
  patterns.add(recognizeGated<MulOp>).add(recognizeGated<DivOp>);
  patterns.add(recognizeHardSigmoid<MulOp>)
      .add(recognizeHardSigmoid<DivOp>)
      .add(recognizeHardSigmoid<ClipOp>);
}

} // namespace mlir::norm
