// Runs any convolution: by one of the back end's kernels, or else as a sequence of ops around its
// library.
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt {
namespace {

/// Whether padding `before` on both sides gives the same windows.
bool actsSymmetric(const WindowAxis &axis) {
  int64_t room = axis.inputSize + 2 * axis.before - axis.span();
  return room >= 0 && room / axis.stride + 1 == axis.outputSize;
}

struct ExplicitPadding {
  std::vector<int64_t> before, shape;
};

/// Takes the padding out of the window, and returns it as padding of `larger`: the input, or the
/// output if transposed.
ExplicitPadding takePadding(ConvolutionWindow &window, const Tensor &larger, bool onlyLopsided) {
  ExplicitPadding padding{std::vector<int64_t>(larger.rank), larger.shape()};
  for (int index = 0; index < window.spatialRank; ++index) {
    WindowAxis &axis = window.spatialAxis(index);
    if (onlyLopsided && actsSymmetric(axis))
      continue;
    padding.before[2 + index] = axis.before;
    padding.shape[2 + index] = axis.inputSize += axis.before + axis.after;
    axis.before = axis.after = 0;
  }
  return padding;
}

/// The library's convolution, for padding that may differ on the two sides of an axis.
Operand convolved(Recipe &recipe, ConvolutionWindow window, const Operand &input,
                  const Operand &filter, const Operand &output) {
  auto [before, shape] = takePadding(window, (window.transposed ? output : input).tensor, true);
  if (!window.transposed)
    return recipe.backend.addLibraryConvolution(
        recipe, window, zeroExtended(recipe, input, before, shape), filter, output);

  bool isUncut = shape == output.tensor.shape() && before == std::vector<int64_t>(shape.size());
  Operand whole = isUncut ? output : recipe.temporary(output.tensor.withShape(shape));
  whole = recipe.backend.addLibraryConvolution(recipe, window, input, filter, whole);
  for (int64_t &amount : before)
    amount = -amount;
  return zeroExtended(recipe, whole, before, output.tensor.shape());
}

class Composition {
public:
  Composition(Recipe &recipe, const Convolution &whole)
      : recipe(recipe), whole(whole), core(whole) {}

  void add() {
    core.sources = {{rounded(reflected(joined()))}};
    core.padMode = NORM_PAD_CONSTANT;
    core.mayFuse = core.mayUseF16 = false;
    core.epilogue.statistics.reset();
    core.epilogue.extremes.reset();
    // Without the work around it, it may suit a simpler kernel.
    if (!addIfOffered(recipe, core))
      addByLibrary();
    measureOutput(recipe, whole.epilogue);
  }

private:
  Tensor form(const std::vector<int64_t> &shape) const { return {whole.type, shape, whole.layout}; }

  void addByLibrary() {
    Epilogue first = core.epilogue;
    const Tensor dense = form(first.output.tensor.shape());
    // In place, before the residual: a tensor in f32 between the two would cost more than either.
    if (first.residual)
      first = {
          .bias = first.bias, .activation = first.activation, .output = recipe.temporary(dense)};
    // A pass of the epilogue writes a slice, but reads a dense tensor.
    const Operand target = !first.changesSums() && isSliceLike(first.output.tensor, dense)
                               ? first.output
                               : staging(recipe, first.output, dense);
    addEpilogue(recipe, convolved(recipe, core.window, core.sources[0].tensor, core.filter, target),
                first);
    if (const Epilogue &rest = core.epilogue; rest.residual)
      addEpilogue(recipe, first.output,
                  {.residual = rest.residual,
                   .finalActivation = rest.finalActivation,
                   .output = rest.output});
  }

  template <class Desc>
  Operand computed(void (*add)(Recipe &, const Desc &, const OpOperands &), const Desc &desc,
                   std::vector<Operand> inputs, const Tensor &result) {
    for (Operand &input : inputs)
      input = gathered(recipe, input);
    Operand output = recipe.temporary(result);
    add(recipe, desc, {inputs, {output}});
    return output;
  }

  Operand loaded(const ConvolutionSource &source) {
    Operand x = normalized(recipe, source, whole.type);
    if (!source.isUpsampled())
      return x;
    return computed(addResize, {.sampling = NORM_NEAREST_FLOOR, .coordinates = NORM_ASYMMETRIC},
                    {x}, form(upsampledTensor(source).shape()));
  }

  Operand joined() {
    std::vector<Operand> parts;
    parts.reserve(whole.sources.size());
    for (const ConvolutionSource &source : whole.sources)
      parts.push_back(loaded(source));
    if (parts.size() == 1)
      return parts[0];
    return computed(addConcat, {.axis = 1}, parts, form(joinedTensor(whole.sources).shape()));
  }

  Operand reflected(const Operand &x) {
    if (whole.padMode != NORM_PAD_REFLECT)
      return x;
    auto [before, shape] = takePadding(core.window, x.tensor, false);
    if (shape == x.tensor.shape())
      return x;
    NormPadDesc desc{.mode = NORM_PAD_REFLECT};
    std::ranges::copy(before, desc.before);
    return computed(addPad, desc, {x}, form(shape));
  }

  /// A change of layout alone is left to the back end, which knows what its library takes.
  Operand rounded(const Operand &x) {
    return x.tensor.type == whole.type ? x : converted(recipe, x, form(x.tensor.shape()));
  }

  Recipe &recipe;
  const Convolution &whole;
  Convolution core;
};

/// For what no integer kernel takes. f32 holds the codes and their products exactly.
void addInFloats(Recipe &recipe, const Convolution &whole) {
  auto numbersOf = [&](const Operand &codes) {
    Tensor unscaled = codes.tensor;
    unscaled.scale = 1;
    return converted(recipe, codes.as(unscaled), unscaled.withType(NORM_F32));
  };
  Convolution core = whole;
  for (ConvolutionSource &source : core.sources)
    source = {.tensor = numbersOf(codesOf(recipe, source)), .upsampling = source.upsampling};
  core.filter = numbersOf(whole.filter);
  core.type = NORM_F32;
  core.mayFuse = false;
  core.epilogue = {.output = recipe.temporary(whole.output().tensor.withType(NORM_F32))};
  addAnyConvolution(recipe, core);
  addEpilogue(recipe, core.output(), whole.epilogue);
}

} // namespace

Operand codesOf(Recipe &recipe, const ConvolutionSource &source) {
  const Operand x = normalized(recipe, source, NORM_I8);
  return x.tensor.type == NORM_I8 ? gathered(recipe, x)
                                  : converted(recipe, x, x.tensor.withType(NORM_I8));
}

Operand normalized(Recipe &recipe, const ConvolutionSource &source, NormType type) {
  if (!source.coefficients)
    return source.tensor;
  const auto [kind, alpha, beta] = source.activation;
  NormApplyDesc desc{.activation = {kind, alpha}, .activationBeta = beta};
  std::vector<Operand> inputs{gathered(recipe, source.tensor), *source.coefficients};
  if (source.sum) {
    const auto [finalKind, finalAlpha, finalBeta] = source.sum->activation;
    desc.finalActivation = {finalKind, finalAlpha};
    desc.finalActivationBeta = finalBeta;
    inputs.push_back(gathered(recipe, source.sum->residual));
  }
  Operand result = source.sum ? staging(recipe, source.sum->output, source.tensor.tensor.dense())
                              : recipe.temporary(source.tensor.tensor.withType(type));
  addApply(recipe, desc, {inputs, {result}});
  if (source.sum)
    deliver(recipe, result, source.sum->output);
  return result;
}

bool addIfOffered(Recipe &recipe, const Convolution &convolution) {
  const std::optional<ConvolutionOffer> offer = recipe.backend.chooseKernel(recipe, convolution);
  if (offer)
    offer->add(recipe);
  return offer.has_value();
}

void addComposedConvolution(Recipe &recipe, const Convolution &convolution) {
  if (convolution.isInt8())
    addInFloats(recipe, convolution);
  else
    Composition(recipe, convolution).add();
}

void addAnyConvolution(Recipe &recipe, const Convolution &convolution) {
  if (!convolution.output().tensor.empty() && !addIfOffered(recipe, convolution))
    addComposedConvolution(recipe, convolution);
}

} // namespace normrt
