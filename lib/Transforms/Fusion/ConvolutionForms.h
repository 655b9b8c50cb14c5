// The ways to run one convolution, and their times.
#pragma once

#include "Analysis/ChannelRanges.h"
#include "Analysis/HalfRange.h"
#include "Analysis/KnownSizes.h"
#include "mlir/IR/Dominance.h"

namespace mlir::norm {

/// What is known of the function, before anything is fused.
struct FusionFacts {
  FusionFacts(Operation *function, const CostModel &costs, ChannelRanges int8Ranges)
      : costs(costs), repetitions(findRepetitions(function)),
        halfRanges(findHalfRanges(function, repetitions)), int8Ranges(std::move(int8Ranges)),
        sizes(function) {}

  const CostModel &costs;
  Repetitions repetitions;
  HalfRanges halfRanges;
  /// By the result of each convolution that may multiply in int8: the ranges of its input.
  ChannelRanges int8Ranges;
  KnownSizes sizes;
  DominanceInfo dominance;
};

/// A convolution or its transpose, with the defaults of its window filled in.
struct Convolution {
  /// Of a `convolution` or a `convolution_transpose`, by itself.
  static Convolution of(Operation *op);
  /// Empty unless the op is one that a fused convolution can stand for.
  static std::optional<Convolution> match(Operation *op, const FusionFacts &facts);

  Value result() const { return (add ? add : op)->getResult(0); }

  Operation *op;
  bool isTransposed;
  /// Whether it is transposed, and its taps overlap or are cut.
  bool spreads;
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

  Value result(const Convolution &convolution) const {
    return resultCast ? resultCast->getResult(0) : convolution.result();
  }

  /// If not, the convolution stays as it is.
  bool isFused = false;
  bool isInt8 = false;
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

ConvolutionForm plainForm(const Convolution &convolution);
/// Each takes over the op that gives a source. If it cannot, it fails and spoils the form.
bool absorbPad(ConvolutionForm &form, PadOp pad, const CostModel &costs);
bool absorbResize(ConvolutionForm &form, size_t source, ResizeOp resize,
                  const Repetitions &repetitions);

/// Whether all of the tensor's users take it out of the network, in linear layout.
bool leavesLinear(Value tensor);

/// The first is the convolution as it is. The fused kernel can run all the others.
SmallVector<ConvolutionForm, 0> listForms(const Convolution &convolution, const FusionFacts &facts);

} // namespace mlir::norm
