// What the fused kernel can run, and how the operands come to the forms that it takes.
#include "CUDA/Convolution/Families.h"
#include "CUDA/Convolution/Fused/Kernels.h"
#include "Ops/Ops.h"

#include <algorithm>

namespace normrt::cuda {
namespace {

using normtarget::ConvolutionShape;
using normtarget::ConvolutionTiling;

std::string tilingName(const ConvolutionTiling &tiling) {
  return join(tiling.variant.marchTaps, ',', tiling.variant.width,
              tiling.isLine ? ",line" : ",patch");
}

class FusedCall {
public:
  FusedCall(Recipe &recipe, const Convolution &call, const ConvolutionShape &shape,
            const ConvolutionTiling &tiling)
      : recipe(recipe), call(call), epilogue(call.epilogue), shape(shape), tiling(tiling),
        loop((tiling.usesWarpgroups ? warpgroupLoop : warpLoop)(tiling.variant)), type(call.type),
        isFlattened(tiling.isLine && shape.isPointwise()) {}

  void add() {
    describeTiling();
    inputs.push_back(packedFilter());
    if (epilogue.bias)
      inputs.push_back(*epilogue.bias);
    for (size_t index = 0; index < call.sources.size(); ++index)
      addSource(call.sources[index], shape.sources[index].isNormalized, parameters.sources[index]);
    std::vector<Operand> outputs{describeOutput()};
    const bool sumsStatistics =
        shape.sumsStatistics && !parameters.output.isLinear && epilogue.output.tensor.type == type;
    if (sumsStatistics) {
      constexpr int64_t kFloats = sizeof(PartialStatistics) / sizeof(float);
      parameters.output.statisticsPitch = statisticsPitch(tiling, loop, shape.batch);
      outputs.push_back(recipe.temporary(
          {NORM_F32, {shape.output.channels, parameters.output.statisticsPitch, kFloats}}));
    }
    recipe.add(kernel(sumsStatistics), inputs, outputs);
    deliver(recipe, outputs[0], epilogue.output);
    if (const auto &next = epilogue.statistics; next && sumsStatistics)
      recipe.add(mergeStatistics(tiling, loop, next->problem),
                 {outputs[1], next->scale, next->bias}, {next->coefficients});
    else
      addStatisticsOfOutput(recipe, epilogue);
  }

private:
  /// From depth, height and width to march, row and column.
  template <class Value>
  std::array<Value, 3> alongTiling(const std::array<Value, 3> &values) const {
    return tiling.isLine && !isFlattened ? std::array{values[1], values[0], values[2]} : values;
  }

  /// The distance between neighbours along each axis of a dense array.
  Extent stridesOf(const Extent &sizes, int64_t innermost) const {
    return alongTiling(Extent{sizes[1] * sizes[2] * innermost, sizes[2] * innermost, innermost});
  }

  Extent taps() const { return {shape.axes[0].taps, shape.axes[1].taps, shape.axes[2].taps}; }

  void describeTiling() {
    const auto windows = alongTiling(std::to_array(call.window.axes));
    for (int axis = 0; axis < 3; ++axis) {
      const auto positions = int(tiling.axes[axis].positions);
      const int inputSize =
          isFlattened || shape.transposed ? positions : int(windows[axis].inputSize);
      parameters.axes[axis] = {positions, inputSize, int(tiling.axes[axis].stride),
                               int(windows[axis].before)};
    }
    parameters.reflects = call.padMode == NORM_PAD_REFLECT;
    parameters.hasConstantWeights =
        call.filter.constant && (!epilogue.bias || epilogue.bias->constant);
    parameters.isNarrow = shape.isNarrow();
    parameters.isLine = tiling.isLine;
    parameters.slices = SmallDivisor(tiling.slices);
    parameters.depth = SmallDivisor(tiling.axes[0].positions);
    parameters.tilesAcross = SmallDivisor(tiling.tilesAcross);
    parameters.tilesDown = SmallDivisor(tiling.tilesDown);
    parameters.rowPitch = SmallDivisor(tiling.rowPitch);
    parameters.units = int(tiling.units);
    parameters.unitsPerBlock = int(tiling.unitsPerBlock);
    parameters.tileRows = tiling.tileRows;
    parameters.tileColumns = tiling.tileColumns;
    parameters.slots = tiling.slots;
    parameters.chunkPitch = tiling.chunkPitch;
    parameters.ring = tiling.ring;
    parameters.stageBytes = tiling.stageBytes;
    parameters.weightBytes = tiling.weightBytes;
    parameters.pageBytes = tiling.pageBytes;
    parameters.stagesOffset = tiling.stagesOffset();
    parameters.stageCount = int(tiling.stages.size());
    std::ranges::copy(tiling.stages, parameters.stages);
    parameters.tablesOffset = tiling.tablesOffset();
    parameters.tableBytes = tiling.tableBytes;
    // With more stages to a step, what is fetched that early only gets in the way.
    const bool prefetches = parameters.stageCount <= 2 && tiling.slices == 1;
    parameters.planesAhead = prefetches ? parameters.axes[0].stride * 2 / parameters.stageCount : 0;
  }

  Operand packedFilter() {
    const Extent sizes = taps(), strides = stridesOf(sizes, 1);
    const FilterForm form{shape.transposed,
                          shape.isNarrow(),
                          shape.elementBytes,
                          shape.inputChannels(),
                          shape.output.channels,
                          sizes[0] * sizes[1] * sizes[2],
                          {strides[0], strides[1], strides[2]}};
    std::string order = join(loop.name, ' ', tilingName(tiling), ' ', shape.transposed, ' ',
                             shape.sources[0].channels);
    for (const ConvolutionShape::Axis &axis : shape.axes)
      order += join(' ', axis.stride, '/', axis.dilation);
    const int64_t bytes = int64_t{tiling.slices} * tiling.weightBytes + kFilterSlackBytes;
    return recipe.derive(packFilter(tiling, loop, form), call.filter,
                         {type, {bytes / shape.elementBytes}}, order);
  }

  void addSource(const ConvolutionSource &source, bool normalizes,
                 FusedParameters::Source &described) {
    Operand x = normalizes ? source.tensor : normalized(recipe, source, type);
    const Tensor channelLast(type, x.tensor.shape(), NORM_CHANNEL_LAST_8);
    if (!shape.isNarrow())
      x = isSliceLike(x.tensor, channelLast) && x.tensor.pitch() <= INT32_MAX / 2
              ? x
              : converted(recipe, x, channelLast);
    else if (x.tensor.type != NORM_F32 && x.tensor.type != type)
      x = converted(recipe, x, x.tensor.withType(type));
    else
      x = gathered(recipe, x);
    inputs.push_back(x);
    if (normalizes && source.coefficients)
      inputs.push_back(*source.coefficients);

    const Geometry geometry = x.tensor.geometry();
    const int64_t bytes = elementBytes(x.tensor.type), pixelBytes = x.tensor.pitch() * bytes;
    const Extent upsampling = alongTiling(source.upsampling);
    described = {.sampleBytes = geometry.blocks * geometry.plane * pixelBytes,
                 .planeBytes = stridesOf(x.tensor.extent(), pixelBytes)[0],
                 .channelBytes = (geometry.lanes == 1 ? geometry.plane : 1) * bytes,
                 .pixelBytes = int(pixelBytes),
                 .depth = int(alongTiling(x.tensor.extent())[0]),
                 .width = int(x.tensor.extent()[2]),
                 .channels = int(geometry.channels),
                 .type = x.tensor.type,
                 .slope = negativeSlope(source.activation),
                 .upsampling{SmallDivisor(upsampling[0]), SmallDivisor(upsampling[1]),
                             SmallDivisor(upsampling[2])}};
  }

  Operand describeOutput() {
    const Tensor &y = epilogue.output.tensor;
    const Tensor channelLast(type, y.shape(), NORM_CHANNEL_LAST_8);
    // Any other type comes from f32, so that it is rounded once.
    const Tensor linear(y.type == type ? type : NORM_F32, y.shape());
    const bool isLinear = y.type != type || (y.sameOffsets(linear) && !y.sameOffsets(channelLast));
    const Tensor &form = isLinear ? linear : channelLast;
    const Operand result =
        isSliceLike(y, form) ? epilogue.output : staging(recipe, epilogue.output, form);
    const Geometry geometry = form.geometry();

    const int64_t bytes = elementBytes(linear.type), pixelBytes = result.tensor.pitch() * bytes;
    FusedParameters::Output &output = parameters.output;
    output = {.type = linear.type,
              .isLinear = isLinear,
              .channels = int(geometry.channels),
              .fillsSlices = geometry.channels *
                                 (shape.transposed ? call.filter.tensor.geometry().plane : 1) ==
                             int64_t{tiling.slices} * tiling.variant.width,
              .hasTaps = shape.transposed,
              .sampleBytes = geometry.blocks * geometry.plane * pixelBytes,
              .channelBytes = (isLinear ? geometry.plane : 1) * bytes,
              .paddedChannels = SmallDivisor(channelLast.geometry().lanes),
              .activation = epilogue.activation,
              .biasType = epilogue.bias ? epilogue.bias->tensor.type : NORM_F32};
    const Extent strides = stridesOf(y.extent(), pixelBytes), sizes = alongTiling(taps());
    for (int axis = 0; axis < 3; ++axis) {
      output.taps[axis] = SmallDivisor(shape.transposed ? sizes[axis] : 1);
      output.tapBytes[axis] = strides[axis];
      output.stepBytes[axis] = strides[axis] * output.taps[axis].value;
    }
    return result;
  }

  Kernel kernel(bool sumsStatistics) {
    const ProductLoop::Launcher launch = loop.prepare(tiling, type, parameters);
    auto run = [launch, fixed = parameters, hasBias = epilogue.bias.has_value(),
                sources = shape.sources, sumsStatistics](const KernelArguments &arguments) {
      FusedParameters bound = fixed;
      const void *const *input = arguments.inputs;
      bound.weights = static_cast<const char *>(*input++);
      bound.output.bias = hasBias ? *input++ : nullptr;
      for (size_t index = 0; index < sources.size(); ++index) {
        bound.sources[index].data = static_cast<const char *>(*input++);
        if (sources[index].isNormalized)
          bound.sources[index].coefficients = static_cast<const float *>(*input++);
      }
      bound.output.data = static_cast<char *>(arguments.outputs[0]);
      if (sumsStatistics)
        bound.output.statistics = static_cast<PartialStatistics *>(arguments.outputs[1]);
      launch(bound, arguments.stream);
    };
    return {join("fused_convolution(", tilingName(tiling), shape.isNarrow() ? ",narrow)" : ")",
                 tiling.usesWarpgroups ? "" : "_mma", tiling.streamsFilter() ? "_streamed" : ""),
            run};
  }

  Recipe &recipe;
  const Convolution &call;
  const Epilogue &epilogue;
  const ConvolutionShape &shape;
  const ConvolutionTiling &tiling;
  const ProductLoop loop;
  const NormType type;
  const bool isFlattened;
  FusedParameters parameters{};
  std::vector<Operand> inputs;
};

} // namespace

Offers offerFused(const ConvolutionRequest &request) {
  const Convolution &call = request.convolution;
  if (!call.mayFuse || !call.epilogue.isBiasAndActivation() ||
      std::ranges::any_of(call.window.axes, [](const WindowAxis &axis) {
        return axis.inputSize + axis.before + axis.after > INT32_MAX / 2;
      }))
    return {};
  Offers offers;
  for (const ConvolutionTiling &tiling : normtarget::tileConvolution(request.gpu, request.shape))
    offers.push_back({"fused," + tilingName(tiling), tiling.microseconds,
                      [&call, shape = request.shape, tiling](Recipe &recipe) {
                        FusedCall(recipe, call, shape, tiling).add();
                      }});
  return offers;
}

} // namespace normrt::cuda
