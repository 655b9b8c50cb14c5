// The ways to run one convolution, and their times.
#pragma once

#include "Analysis/HalfRange.h"
#include "Analysis/KnownSizes.h"
#include "mlir/IR/Dominance.h"

namespace mlir::norm {

/// What is known of the function, before anything is fused.
struct FusionFacts {
  FusionFacts(Operation *function, const CostModel &costs)
      : costs(costs), repetitions(findRepetitions(function)),
        halfRanges(findHalfRanges(function, repetitions)), sizes(function) {}

  const CostModel &costs;
  Repetitions repetitions;
  HalfRanges halfRanges;
  KnownSizes sizes;
  DominanceInfo dominance;
};

/// A convolution or its transpose, with the defaults of its window filled in.
struct Convolution {
  /// Empty unless the op is one that a fused convolution can stand for.
  static std::optional<Convolution> match(Operation *op, const FusionFacts &facts);

  Value result() const { return (add ? add : op)->getResult(0); }

  Operation *op;
  bool isTransposed;
  Value input, filter, bias;
  ActivationAttr activation;
  SmallVector<int64_t> strides, dilations, padBefore, padAfter;
  /// In f32: the most pixels with which it may multiply in f16.
  int64_t mostPixelsInF16 = 0;
  /// Null, or the add that alone reads it, and that add's other operand and activation.
  Operation *add = nullptr;
  Value residual;
  ActivationAttr finalActivation;
};

struct ConvolutionForm {
  struct Source {
    /// What is read from memory.
    Value tensor;
    /// Applied to it, unless it is null. If the norm has a residual, its result is also stored.
    InstanceNormOp norm;
    SmallVector<int64_t> repeat;
  };

  /// If not, the convolution stays as it is.
  bool isFused = false;
  SmallVector<Source, NORM_MAX_SOURCES> sources;
  /// Those of the convolution and of an absorbed pad together.
  SmallVector<int64_t> padBefore, padAfter;
  std::optional<PadMode> padMode;
  /// The ops in front of the convolution whose work it does.
  SmallVector<Operation *> absorbed;
  /// The cast after it whose work it does, or null.
  CastOp resultCast;
  /// Without statistics, and with the conversions at the edge of the network.
  double microseconds = 0;
};

/// The first is the convolution as it is. The fused kernel can run all the others.
SmallVector<ConvolutionForm, 0> listForms(const Convolution &convolution, const FusionFacts &facts);

} // namespace mlir::norm
