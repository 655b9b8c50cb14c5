// A convolution with the work around it: the back end's one kernel, or else a sequence of ops.
#include "FusedConvolution.h"

#include "Ops/Ops.h"

#include <algorithm>

namespace normrt {
namespace {

Tensor upsampledTensor(const FusedSource &source) {
  const Tensor &x = source.tensor.tensor;
  std::vector<int64_t> shape = x.shape();
  for (int axis = 2; axis < x.rank; ++axis)
    shape[axis] *= source.upsampling[NORM_MAX_SPATIAL_RANK - x.rank + axis];
  return x.withShape(shape);
}

Tensor joinedTensor(const std::vector<FusedSource> &sources) {
  Tensor first = upsampledTensor(sources[0]);
  int64_t channels = 0;
  for (const FusedSource &source : sources) {
    Tensor next = upsampledTensor(source);
    require(next.withSize(1, 1).sameShape(first.withSize(1, 1)),
            "after upsampling the sources are ", first, " and ", next,
            ", but they may differ only in their channels");
    channels += next.channels();
  }
  return first.withSize(1, channels);
}

void checkCounts(const NormFusedConvolutionDesc &desc, const OpOperands &operands) {
  require(desc.sourceCount >= 1 && desc.sourceCount <= NORM_MAX_SOURCES, "the op takes 1 to ",
          int{NORM_MAX_SOURCES}, " sources, not ", desc.sourceCount);
  operands.requireCounts(0, SIZE_MAX, 2);
  size_t inputs = (desc.hasBias ? 2 : 1) + (operands.outputs.size() == 2 ? 2 : 0);
  for (uint32_t index = 0; index < desc.sourceCount; ++index)
    inputs += desc.sources[index].hasCoefficients ? 2 : 1;
  require(operands.inputs.size() == inputs, "the descriptor and the outputs call for ", inputs,
          " inputs, not ", operands.inputs.size());
}

/// Takes the source's operands from `next` on.
FusedSource readSource(const NormSource &desc, const Operand *&next) {
  FusedSource source{*next++, std::nullopt, desc.activation, {1, 1, 1}};
  const Tensor &x = source.tensor.tensor;
  requireSpatial(x, "a source");
  requireFloat(x, "a source");
  requireActivation(desc.activation);
  if (desc.hasCoefficients) {
    source.coefficients = *next++;
    requireCoefficients(source.coefficients->tensor, x);
  } else {
    require(desc.activation.kind == NORM_IDENTITY, "a source's activation needs coefficients");
  }
  for (int axis = 0; axis < x.spatialRank(); ++axis) {
    constexpr int32_t kHighest = 1 << 18;
    int32_t factor = desc.upsampling[axis];
    require(factor >= 0 && factor <= kHighest, "the upsampling of spatial axis ", axis, " is ",
            factor, ", not in 0 to 2^18");
    source.upsampling[NORM_MAX_SPATIAL_RANK - x.spatialRank() + axis] = std::max(factor, 1);
  }
  return source;
}

void checkPadding(int32_t mode, const ConvolutionProblem &problem) {
  if (mode == NORM_PAD_CONSTANT)
    return;
  require(mode == NORM_PAD_REFLECT, "the padding must be zeros or a reflection, not mode ", mode);
  require(!problem.transposed, "a transposed convolution cannot pad by reflection");
  for (const WindowAxis &axis : problem.axes) {
    int64_t amount = std::max(axis.before, axis.after);
    require(amount < axis.inputSize, "the input is too small: a size of ", axis.inputSize,
            " cannot be reflected by ", amount);
  }
}

FusedConvolution readCall(const NormFusedConvolutionDesc &desc, const OpOperands &operands) {
  checkCounts(desc, operands);
  const Operand *next = operands.inputs.data();
  FusedConvolution call{.padMode = desc.padMode,
                        .activation = desc.activation,
                        .filter = *next++,
                        .output = operands.outputs[0]};
  if (desc.hasBias)
    call.bias = *next++;
  for (uint32_t index = 0; index < desc.sourceCount; ++index)
    call.sources.push_back(readSource(desc.sources[index], next));

  call.problem = readConvolution(
      {.transposed = desc.transposed, .window = desc.window, .activation = desc.activation},
      joinedTensor(call.sources), call.filter.tensor, call.output.tensor);
  checkPadding(call.padMode, call.problem);
  if (call.bias)
    requirePerChannel(call.bias->tensor, call.output.tensor.channels(), "the bias");
  if (operands.outputs.size() == 2) {
    const Operand &scale = next[0], &bias = next[1], &coefficients = operands.outputs[1];
    call.statistics = {readStatistics({.epsilon = desc.epsilon, .groups = desc.groups},
                                      {{call.output, scale, bias}, {coefficients}}),
                       scale, bias, coefficients};
  }
  std::erase_if(call.sources,
                [](const FusedSource &source) { return source.tensor.tensor.empty(); });
  return call;
}

/// A call that fuses only a bias and an activation may suit a simpler kernel.
bool addIfPlain(Recipe &recipe, const FusedConvolution &call) {
  if (call.sources.size() != 1 || call.statistics || call.padMode != NORM_PAD_CONSTANT)
    return false;
  const FusedSource &source = call.sources[0];
  const Tensor &x = source.tensor.tensor, &y = call.output.tensor;
  return !source.coefficients && source.upsampling == Extent{1, 1, 1} &&
         call.filter.tensor.type == y.type && x.type == y.type &&
         recipe.backend.addDirectConvolution(recipe, {call.problem, call.activation, source.tensor,
                                                      call.filter, call.bias, call.output});
}

/// The call as separate ops, in the filter's type.
class Composition {
public:
  Composition(Recipe &recipe, const FusedConvolution &call)
      : recipe(recipe), call(call), problem(call.problem), type(call.filter.tensor.type),
        layout(workingLayout(call)) {}

  void add() {
    Operand input = rounded(reflected(joined()));
    if (call.output.tensor.type != type ||
        !recipe.backend.addDirectConvolution(
            recipe, {problem, call.activation, input, call.filter, call.bias, call.output})) {
      Operand target = staging(recipe, call.output, form(call.output.tensor.shape()));
      finishConvolution(recipe, convolved(recipe, problem, input, call.filter, target), call.bias,
                        call.activation, call.output);
    }
    if (const auto &statistics = call.statistics)
      recipe.add(recipe.backend.statistics(statistics->problem),
                 {gathered(recipe, call.output), statistics->scale, statistics->bias},
                 {statistics->coefficients});
  }

private:
  /// The libraries are fastest channel-last, so one such operand settles it.
  static NormLayout workingLayout(const FusedConvolution &call) {
    std::vector<NormLayout> layouts{call.output.tensor.layout};
    for (const FusedSource &source : call.sources)
      layouts.push_back(source.tensor.tensor.layout);
    for (NormLayout layout : layouts)
      if (layout == NORM_CHANNEL_LAST || layout == NORM_CHANNEL_LAST_8)
        return layout;
    return layouts[0] == NORM_LINEAR ? NORM_LINEAR : NORM_CHANNEL_LAST_8;
  }

  Tensor form(const std::vector<int64_t> &shape) const { return {type, shape, layout}; }

  template <class Desc>
  Operand computed(void (*add)(Recipe &, const Desc &, const OpOperands &), const Desc &desc,
                   std::vector<Operand> inputs, const Tensor &result) {
    for (Operand &input : inputs)
      input = gathered(recipe, input);
    Operand output = recipe.temporary(result);
    add(recipe, desc, {inputs, {output}});
    return output;
  }

  Operand loaded(const FusedSource &source) {
    Operand x = source.tensor;
    if (source.coefficients)
      x = computed(addApply, {.activation = source.activation}, {x, *source.coefficients},
                   x.tensor.withType(type));
    if (source.upsampling == Extent{1, 1, 1})
      return x;
    return computed(addResize, {.sampling = NORM_NEAREST_FLOOR, .coordinates = NORM_ASYMMETRIC},
                    {x}, form(upsampledTensor(source).shape()));
  }

  Operand joined() {
    std::vector<Operand> parts;
    parts.reserve(call.sources.size());
    for (const FusedSource &source : call.sources)
      parts.push_back(loaded(source));
    if (parts.size() == 1)
      return parts[0];
    return computed(addConcat, {.axis = 1}, parts, form(joinedTensor(call.sources).shape()));
  }

  Operand reflected(const Operand &x) {
    if (call.padMode != NORM_PAD_REFLECT)
      return x;
    auto [before, shape] = takePadding(problem, x.tensor, false);
    if (shape == x.tensor.shape())
      return x;
    NormPadDesc desc{.mode = NORM_PAD_REFLECT};
    std::ranges::copy(before, desc.before);
    return computed(addPad, desc, {x}, form(shape));
  }

  /// A change of layout alone is left to the back end, which knows what its library takes.
  Operand rounded(const Operand &x) {
    return x.tensor.type == type ? x : converted(recipe, x, form(x.tensor.shape()));
  }

  Recipe &recipe;
  const FusedConvolution &call;
  ConvolutionProblem problem;
  NormType type;
  NormLayout layout;
};

} // namespace

void addFusedConvolution(Recipe &recipe, const NormFusedConvolutionDesc &desc,
                         const OpOperands &operands) {
  FusedConvolution call = readCall(desc, operands);
  if (!call.output.tensor.empty() && !addIfPlain(recipe, call) &&
      !recipe.backend.addFusedConvolution(recipe, call))
    Composition(recipe, call).add();
}

} // namespace normrt
