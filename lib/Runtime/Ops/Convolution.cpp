#include "Ops/Ops.h"

namespace normrt {
namespace {

/// A convolution with padding that may differ on the two sides of an axis.
class Convolution {
public:
  Convolution(Recipe &recipe, const NormConvolutionDesc &desc, const OpOperands &operands)
      : recipe(recipe), desc(desc), input(operands.inputs[0]), filter(operands.inputs[1]),
        output(operands.outputs[0]) {
    const Tensor &x = input.tensor;
    requireSpatial(x, "the input");
    requireFloat(x, "the input");
    requireFloat(filter.tensor, "the filter");
    requireFloat(output.tensor, "the output");
    problem.transposed = desc.transposed != 0;
    problem.allowTf32 = desc.allowTf32 != 0;
    problem.spatialRank = x.spatialRank();
    problem.groups = desc.groups == 0 ? 1 : desc.groups;

    std::vector<int64_t> shape{x.sizes[0], outputChannels()};
    for (int index = 0; index < x.spatialRank(); ++index)
      shape.push_back(readAxis(index));
    requireShape(output.tensor, shape, "the output");
  }

  Operand add() { return problem.transposed ? addTransposed() : addForward(); }

private:
  WindowAxis &axis(int index) {
    return problem.axes[NORM_MAX_SPATIAL_RANK - problem.spatialRank + index];
  }

  int64_t outputChannels() const {
    const Tensor &w = filter.tensor;
    require(w.rank == input.tensor.rank && w.layout == NORM_LINEAR && !w.empty(), "the filter is ",
            w, " but must be linear, not empty, and of rank ", input.tensor.rank);
    require(problem.groups > 0 && w.sizes[0] % problem.groups == 0, problem.groups,
            " groups do not divide the filter ", w);
    int64_t grouped = w.sizes[1] * problem.groups;
    int64_t expected = problem.transposed ? w.sizes[0] : grouped;
    require(input.tensor.channels() == expected, "the input has ", input.tensor.channels(),
            " channels but the filter takes ", expected);
    return problem.transposed ? grouped : w.sizes[0];
  }

  /// Returns the output's size along it.
  int64_t readAxis(int index) {
    WindowAxis &window = axis(index);
    window = readWindowAxis(desc.window, index, filter.tensor.sizes[2 + index]);
    int64_t size = input.tensor.sizes[2 + index], extra = desc.outputPadding[index];
    if (!problem.transposed) {
      require(extra == 0, "only a transposed convolution has output padding");
      window.inputSize = size;
      return window.outputSize = countWindows(window, false);
    }
    require(extra >= 0 && extra < std::max(window.stride, window.dilation), "the output padding ",
            extra, " must be less than the stride or the dilation");
    window.outputSize = size;
    window.after -= extra;
    window.inputSize = (size - 1) * window.stride + window.span() - window.before - window.after;
    require(size > 0 && window.inputSize > 0, "the input is too small: a size of ", size,
            " leaves no output");
    return window.inputSize;
  }

  /// Whether padding `before` on both sides gives the same windows.
  static bool actsSymmetric(const WindowAxis &window) {
    int64_t room = window.inputSize + 2 * window.before - window.span();
    return room >= 0 && room / window.stride + 1 == window.outputSize;
  }

  /// Removes the padding of every axis on which it is lopsided. Returns the shape of the larger
  /// tensor with that padding made explicit, and in `before` how much of it comes first.
  std::vector<int64_t> makePaddingExplicit(const Tensor &larger, std::vector<int64_t> &before) {
    std::vector<int64_t> shape = larger.shape();
    before.assign(shape.size(), 0);
    for (int index = 0; index < problem.spatialRank; ++index) {
      WindowAxis &window = axis(index);
      if (actsSymmetric(window))
        continue;
      before[2 + index] = window.before;
      window.inputSize += window.before + window.after;
      window.before = window.after = 0;
      shape[2 + index] = window.inputSize;
    }
    return shape;
  }

  Operand addForward() {
    std::vector<int64_t> before;
    std::vector<int64_t> shape = makePaddingExplicit(input.tensor, before);
    Operand padded = zeroExtended(recipe, input, before, shape);
    return recipe.backend.addConvolution(recipe, problem, padded, filter, output);
  }

  Operand addTransposed() {
    std::vector<int64_t> before;
    std::vector<int64_t> shape = makePaddingExplicit(output.tensor, before);
    bool isUncut = shape == output.tensor.shape() && before == std::vector<int64_t>(shape.size());
    Operand whole = isUncut ? output : recipe.temporary(output.tensor.withShape(shape));
    whole = recipe.backend.addConvolution(recipe, problem, input, filter, whole);
    for (int64_t &amount : before)
      amount = -amount;
    return zeroExtended(recipe, whole, before, output.tensor.shape());
  }

  Recipe &recipe;
  const NormConvolutionDesc &desc;
  const Operand &input, &filter, &output;
  ConvolutionProblem problem{};
};

} // namespace

void addConvolution(Recipe &recipe, const NormConvolutionDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 3);
  requireActivation(desc.activation);
  Convolution convolution(recipe, desc, operands);
  const Operand &output = operands.outputs[0];
  bool hasBias = operands.inputs.size() == 3;
  if (hasBias)
    requirePerChannel(operands.inputs[2].tensor, output.tensor.channels(), "the bias");
  if (output.tensor.empty())
    return;

  Operand result = convolution.add();
  // A zero filter leaves NaN in the padding lanes where the input has NaN. That harms no later
  // step, which sees NaN in that pixel anyway, but a caller is promised zeros.
  if (!hasBias && desc.activation.kind == NORM_IDENTITY && !output.tensor.hasDirtyPadding())
    return deliver(recipe, result, output);

  Operand finished = result.tensor.sameOffsets(output.tensor) ? output : result;
  OpOperands epilogue{{result}, {finished}};
  if (hasBias) {
    std::vector<int64_t> shape(output.tensor.rank, 1);
    shape[1] = output.tensor.channels();
    epilogue.inputs.push_back(operands.inputs[2].as(operands.inputs[2].tensor.withShape(shape)));
  }
  addElementwise(recipe, {.kind = hasBias ? NORM_ADD : NORM_UNARY, .activation = desc.activation},
                 epilogue);
  deliver(recipe, finished, output);
}

} // namespace normrt
