// An op with its inputs and the reference's answer.
#pragma once

#include "Comparison.h"

#include <functional>
#include <optional>

namespace normtest {

using Creator = std::function<NormStatus(NormContext *, const NormOperands *, NormOp **)>;

template <class Desc>
Creator creator(NormStatus (*create)(NormContext *, const Desc *, const NormOperands *, NormOp **),
                Desc desc) {
  desc.structSize = sizeof desc;
  return [=](NormContext *context, const NormOperands *operands, NormOp **op) {
    return create(context, &desc, operands, op);
  };
}

struct Case {
  /// The op and its attributes, for failure messages.
  std::string label;
  Creator create;
  Expected expected;
  Tolerance tolerance;
  std::vector<Tensor> inputs;
  Format output;
  /// The inputs from this one on are given when the op is created.
  size_t firstConstant = SIZE_MAX;
  /// The input whose buffer is also the output.
  std::optional<size_t> overwrittenInput;
  /// A second output, in linear int32.
  std::optional<Expected> argmax;

  /// This many inputs at the start are also given when the op is created.
  size_t leadingConstants = 0;

  /// A last output of coefficients, for the scale and the bias that are the last inputs. They have
  /// no one right value, because the pivot is free.
  struct Coefficients {
    NormStatisticsDesc desc;
    /// Otherwise they are those of the first input, and the only output.
    bool areOfOutput;
  };
  std::optional<Coefficients> coefficients;

  /// Whether an output after those has the first one's extremes.
  bool findsExtremes = false;
  /// Further outputs, in linear f32.
  std::vector<Expected> tables;

  /// A last output, in the format of this input.
  struct Sum {
    Expected expected;
    size_t like;
  };
  std::optional<Sum> sum;

  bool isConstant(size_t input) const { return input < leadingConstants || input >= firstConstant; }
};

std::string toString(const Case &test);

/// Replaces the reference's answer with one worked by hand. `pattern` repeats.
Case expecting(Case test, const Values &pattern);

Case normCase(const NormInstanceNormDesc &desc, std::vector<Tensor> inputs, const Format &output);
Case statisticsCase(const NormStatisticsDesc &desc, std::vector<Tensor> inputs);
Case extremesCase(const Tensor &x);
Case applyCase(const NormApplyDesc &desc, std::vector<Tensor> inputs, const Format &output);
Case l2NormalizeCase(const NormL2NormalizeDesc &desc, std::vector<Tensor> inputs);
/// With an argmax.
Case roiPoolCase(const NormRoiPoolDesc &desc, const Tensor &x, const Tensor &boxes,
                 int64_t pooledHeight, int64_t pooledWidth, NormLayout outputLayout);
Case elementwiseCase(const NormElementwiseDesc &desc, std::vector<Tensor> inputs,
                     const Shape &shape, const Format &output);
Case convertCase(const Tensor &x, const Format &output);
Case concatCase(int axis, std::vector<Tensor> inputs, const Format &output);
Case padCase(const NormPadDesc &desc, const Tensor &x, const Shape &shape, const Format &output);
Case resizeCase(const NormResizeDesc &desc, const Tensor &x, const Shape &shape,
                const Format &output);
Case poolCase(const NormPoolDesc &desc, const Tensor &x, const Format &output);
Case stridedCopyCase(const NormStridedCopyDesc &desc, const Tensor &x, const Shape &shape,
                     const Format &output);
Case reduceCase(const NormReduceDesc &desc, const Tensor &x, const Format &output);
Case softmaxCase(int axis, const Tensor &x, const Format &output);
Case matmulCase(const NormMatmulDesc &desc, std::vector<Tensor> inputs, const Format &output);
Case convolutionCase(const NormConvolutionDesc &desc, std::vector<Tensor> inputs,
                     const Format &output);
/// With coefficients, if the inputs end in a scale and a bias.
Case fusedConvolutionCase(const NormFusedConvolutionDesc &desc, std::vector<Tensor> inputs,
                          const Format &output);

} // namespace normtest
