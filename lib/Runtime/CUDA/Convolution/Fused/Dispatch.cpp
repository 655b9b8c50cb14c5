// What the fused kernel can run, and how the operands come to the forms that it takes.
#include "CUDA/Convolution/Families.h"
#include "CUDA/Convolution/Fused/Kernels.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace normrt::cuda {
namespace {

using normtarget::ConvolutionShape;
using normtarget::ConvolutionTiling;

template <bool Int8> ProductLoop loopOf(const ConvolutionTiling &tiling) {
  auto *withWarpgroups = tiling.isGeneral ? warpgroupLoop<true, Int8> : warpgroupLoop<false, Int8>;
  auto *withWarps = tiling.isGeneral ? warpLoop<true, Int8> : warpLoop<false, Int8>;
  return (tiling.usesWarpgroups ? withWarpgroups : withWarps)(tiling.variant);
}

int32_t zeroPointOf(const ConvolutionSource &source) {
  return source.tensor.tensor.type == NORM_I8 ? source.tensor.tensor.zeroPoint : 0;
}

bool isBlocked(const Tensor &tensor) {
  return tensor.layout == NORM_BLOCKED_32 && !tensor.isSlice() &&
         tensor.withSize(0, 1).bytes() <= INT32_MAX;
}

class FusedCall {
public:
  FusedCall(Recipe &recipe, const Convolution &call, const ConvolutionShape &shape,
            const ConvolutionTiling &tiling)
      : recipe(recipe), call(call), epilogue(call.epilogue), shape(shape), tiling(tiling),
        loop(call.isInt8() ? loopOf<true>(tiling) : loopOf<false>(tiling)),
        type(call.productType()), halfType(halfTypeOf(type)),
        isFlattened(tiling.isLine() && shape.isPointwise()) {}

  void add() {
    describeTiling();
    read(packedFilter(), offsetof(FusedParameters, weights));
    for (size_t index = 0; index < call.sources.size(); ++index)
      addSource(index);
    const Tensor form = outputForm();
    const Operand &y = epilogue.output;
    // A residual is found at the output's offsets.
    const Operand result =
        isSliceLike(y.tensor, form) && !epilogue.residual ? y : staging(recipe, y, form);
    const bool canMeasure = shape.sumsStatistics && y.tensor.type == form.type;
    if (tiling.parts > 1)
      addSplit(result, canMeasure);
    else
      addWhole(result, form, canMeasure);
    deliver(recipe, result, y);
    measureOutput(recipe, unmeasured);
  }

private:
  void addWhole(const Operand &result, const Tensor &form, bool canMeasure) {
    FusedParameters::Output &output = describeOutput(form, result.tensor.pitch());
    output.activation = epilogue.activation;
    output.slope = negativeSlope(epilogue.activation);
    output.finalSlope = negativeSlope(epilogue.finalActivation);
    output.statisticsPitch = statisticsPitch(tiling, loop, shape.batch);
    write(result, offsetof(FusedParameters, output.data));
    if (epilogue.bias) {
      output.biasType = epilogue.bias->tensor.type;
      read(*epilogue.bias, offsetof(FusedParameters, output.bias));
    }
    if (epilogue.residual)
      read(converted(recipe, *epilogue.residual, form), offsetof(FusedParameters, output.residual));
    auto addPartials = [&](bool areWanted, int64_t rows, size_t bytes, size_t field) {
      std::optional<Operand> partials;
      if (areWanted) {
        const Tensor entries(NORM_F32,
                             {rows, output.statisticsPitch, int64_t(bytes / sizeof(float))});
        write(partials.emplace(recipe.temporary(entries)), field);
      }
      return partials;
    };
    const auto statistics =
        addPartials(canMeasure && (!output.isLinear || tiling.isGeneral), shape.output.channels,
                    sizeof(PartialStatistics), offsetof(FusedParameters, output.statistics));
    const auto extremes = addPartials(findsExtremes(), columns(), sizeof(Extremes),
                                      offsetof(FusedParameters, output.extremes));
    addKernel();
    std::vector<Operand> from, to;
    if (statistics) {
      const Epilogue::Statistics next = *std::exchange(unmeasured.statistics, {});
      from = {*statistics, next.scale, next.bias};
      to = {next.coefficients};
    }
    if (extremes) {
      from.push_back(*extremes);
      to.push_back(*std::exchange(unmeasured.extremes, {}));
    }
    if (statistics)
      recipe.add(mergeStatistics(tiling, loop, epilogue.statistics->problem,
                                 extremes ? std::optional(pieces()) : std::nullopt),
                 from, to);
    else if (extremes)
      recipe.add({"merge_extremes",
                  [pieces = pieces()](const KernelArguments &arguments) {
                    mergeExtremes(pieces, arguments.inputs[0], arguments.outputs[0],
                                  arguments.stream);
                  }},
                 from, to);
  }

  int columns() const { return tiling.slices * tiling.variant.width; }

  bool findsExtremes() const {
    return epilogue.extremes && halfType == NORM_F16 && epilogue.output.tensor.type == NORM_F16 &&
           normtarget::canFindExtremes(tiling.variant.width) &&
           (tiling.isGeneral || epilogue.activation.kind == NORM_IDENTITY);
  }

  ExtremesPieces pieces() const {
    return {shape.batch,
            int(shape.output.channels),
            parameters.output.paddedChannels.value,
            shape.transposed ? int(call.filter.tensor.geometry().plane) : 1,
            int(tiling.units / shape.batch),
            int(tiling.unitsPerBlock),
            loop.warps,
            parameters.output.statisticsPitch};
  }

  void addSplit(const Operand &result, bool canMeasure) {
    const Tensor form(NORM_F32, result.tensor.shape(), NORM_CHANNEL_LAST_8);
    const Geometry geometry = form.geometry();
    const Operand parts = recipe.temporary({NORM_F32, {tiling.parts, form.elements()}});
    constexpr int64_t kBlock = 4;
    FusedParameters::Output &output = describeOutput(form, kBlock);
    output.channelBytes *= geometry.plane;
    output.sampleBytes *= geometry.lanes / kBlock;
    output.partBytes = int64_t(form.bytes());
    write(parts, offsetof(FusedParameters, output.data));
    addKernel();

    SplitProblem problem{.parts = tiling.parts,
                         .channels = int(geometry.channels),
                         .paddedChannels = int(geometry.lanes),
                         .plane = int(geometry.plane),
                         .batch = geometry.batch,
                         .outputPitch = result.tensor.pitch(),
                         .type = result.tensor.type,
                         .biasType = epilogue.bias ? epilogue.bias->tensor.type : NORM_F32,
                         .hasBias = epilogue.bias.has_value(),
                         .hasResidual = epilogue.residual.has_value(),
                         .slope = negativeSlope(epilogue.activation),
                         .finalSlope = negativeSlope(epilogue.finalActivation)};
    std::vector<Operand> from{parts}, to{result};
    if (epilogue.bias)
      from.push_back(*epilogue.bias);
    if (epilogue.residual)
      from.push_back(converted(recipe, *epilogue.residual, result.tensor));
    if (const auto &next = epilogue.statistics;
        next && canMeasure && next->problem.channelsPerGroup == 1) {
      problem.hasStatistics = true;
      problem.normScaleType = next->problem.scaleType;
      problem.normBiasType = next->problem.biasType;
      problem.epsilon = next->problem.epsilon;
      from.insert(from.end(), {next->scale, next->bias});
      to.push_back(next->coefficients);
      unmeasured.statistics.reset();
    }
    problem.findsExtremes = epilogue.extremes && result.tensor.type == epilogue.output.tensor.type;
    if (problem.findsExtremes)
      to.push_back(*std::exchange(unmeasured.extremes, {}));
    recipe.add(addParts(problem), from, to);
  }

  /// `field` is the offset of the parameter that will point to it.
  void read(const Operand &operand, size_t field) {
    inputs.push_back(operand);
    inputFields.push_back(field);
  }
  void write(const Operand &operand, size_t field) {
    outputs.push_back(operand);
    outputFields.push_back(field);
  }

  /// From depth, height and width to march, row and column.
  template <class Value>
  std::array<Value, 3> alongTiling(const std::array<Value, 3> &values) const {
    return tiling.isLine() && !isFlattened ? std::array{values[1], values[0], values[2]} : values;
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
      const WindowAxis &window = windows[axis];
      parameters.axes[axis] = {positions, inputSize, int(tiling.axes[axis].stride),
                               int(window.before)};
      if (shape.spreads)
        parameters.axes[axis] = {positions, int((window.outputSize - 1) * window.stride + 1), 1,
                                 int(window.span() - 1 - window.before)};
    }
    parameters.spreads = shape.spreads;
    parameters.zeroCodes = uint8_t(zeroPointOf(call.sources[0])) * 0x01010101U;
    parameters.reflects = call.padMode == NORM_PAD_REFLECT;
    parameters.hasConstantWeights =
        call.filter.constant && (!epilogue.bias || epilogue.bias->constant);
    parameters.isNarrow = shape.isNarrow();
    parameters.tile = tiling.tile;
    parameters.parts = SmallDivisor(tiling.parts);
    parameters.stacks = SmallDivisor(tiling.stacks);
    parameters.stackedRows =
        SmallDivisor(std::max(tiling.slots / tiling.rowPitch / normtarget::kStackPlanes, 1));
    parameters.marchTaps = tiling.variant.marchTaps;
    parameters.rounds = tiling.rounds;
    parameters.roundProducts = int(tiling.products.size());
    parameters.slices = SmallDivisor(tiling.slices);
    parameters.depth = SmallDivisor(tiling.marchPlanes());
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
    parameters.stageCount = SmallDivisor(std::ssize(tiling.stages));
    std::ranges::copy(tiling.stages, parameters.stages);
    parameters.tablesOffset = tiling.tablesOffset();
    parameters.tableBytes = tiling.tableBytes;
    // With more stages to a step, what is fetched that early only gets in the way.
    const int stages = parameters.stageCount.value * tiling.rounds;
    const bool prefetches =
        stages <= 2 && tiling.slices * tiling.parts == 1 && tiling.tile != normtarget::Tile::Stack;
    parameters.planesAhead = prefetches ? parameters.axes[0].stride * 2 / stages : 0;
  }

  FilterForm filterForm() const {
    const Extent sizes = taps(), strides = stridesOf(sizes, 1);
    return {type,
            shape.transposed,
            shape.spreads,
            shape.isNarrow(),
            shape.inputChannels(),
            shape.output.channels,
            sizes[0] * sizes[1] * sizes[2],
            {strides[0], strides[1], strides[2]}};
  }

  Operand packedFilter() {
    std::string order =
        join(loop.name, ' ', tiling.variant.marchTaps, ',', tiling.variant.width, ' ',
             tiling.isLine(), ' ', tiling.parts * tiling.rounds, ' ', shape.transposed,
             shape.spreads, ' ', shape.isNarrow(), ' ', shape.sources[0].channels);
    for (const ConvolutionShape::Axis &axis : shape.axes)
      order += join(' ', axis.stride, '/', axis.dilation);
    const int64_t bytes =
        int64_t{tiling.slices} * tiling.parts * tiling.weightBytes + kFilterSlackBytes;
    return recipe.derive(packFilter(tiling, loop, filterForm()),
                         call.isInt8()
                             ? call.filter
                             : converted(recipe, call.filter, call.filter.tensor.withType(type)),
                         {type, {bytes / elementBytes(type)}}, order);
  }

  /// What turns integer sums into values, with an entry for every column.
  void addScales() {
    const int64_t rows = epilogue.scale->tensor.sizes[0];
    read(zeroExtended(recipe, *epilogue.scale, {0, 0}, {rows, columns()}),
         offsetof(FusedParameters, output.scales));
    parameters.output.scalesPitch = rows > 1 ? columns() : 0;
    if (const int32_t zeroPoint = zeroPointOf(call.sources[0]); zeroPoint != 0)
      read(recipe.derive(sumWeights(filterForm(), -zeroPoint, columns()), call.filter,
                         {NORM_I32, {columns()}}, join(zeroPoint)),
           offsetof(FusedParameters, output.offsets));
  }

  /// In a form that the loader reads.
  Operand sourceTensor(const ConvolutionSource &source, bool normalizes) {
    if (call.isInt8() && !normalizes) {
      // Its padding lanes meet weights of zero.
      const Operand codes = codesOf(recipe, source);
      const Tensor channelLast = codes.tensor.withLayout(NORM_CHANNEL_LAST_8);
      return isBlocked(codes.tensor) || codes.tensor.sameOffsets(channelLast)
                 ? codes
                 : converted(recipe, codes, channelLast);
    }
    const Operand x = normalizes ? source.tensor : normalized(recipe, source, call.type);
    const Tensor channelLast(halfTypeOf(call.type), x.tensor.shape(), NORM_CHANNEL_LAST_8);
    if (!shape.isNarrow())
      return isSliceLike(x.tensor, channelLast) && x.tensor.pitch() <= INT32_MAX / 2
                 ? x
                 : converted(recipe, x, channelLast);
    if (x.tensor.type != NORM_F32 && x.tensor.type != type)
      return converted(recipe, x, x.tensor.withType(type));
    return gathered(recipe, x);
  }

  void addSource(size_t index) {
    using Source = FusedParameters::Source;
    const ConvolutionSource &source = call.sources[index];
    const bool normalizes = shape.sources[index].isNormalized;
    const Operand x = sourceTensor(source, normalizes);
    const size_t fields = offsetof(FusedParameters, sources) + index * sizeof(Source);
    read(x, fields + offsetof(Source, data));
    if (normalizes && source.coefficients)
      read(*source.coefficients, fields + offsetof(Source, coefficients));
    if (normalizes && source.sum) {
      read(source.sum->residual, fields + offsetof(Source, residual));
      write(source.sum->output, fields + offsetof(Source, sum));
    }

    const Geometry geometry = x.tensor.geometry();
    const int64_t bytes = elementBytes(x.tensor.type), pixelBytes = x.tensor.pitch() * bytes;
    const auto &[depth, height, width] = call.window.axes;
    const Extent upsampling = alongTiling(
        shape.spreads ? Extent{depth.stride, height.stride, width.stride} : source.upsampling);
    // A stage of blocked codes is one block.
    const bool isInBlocks = x.tensor.type == NORM_I8 && geometry.blocks > 1;
    parameters.sources[index] = {
        .sampleBytes = geometry.blocks * geometry.plane * pixelBytes,
        .planeBytes = stridesOf(x.tensor.extent(), pixelBytes)[0],
        .channelBytes = (geometry.lanes == 1 ? geometry.plane : 1) * bytes,
        .pixelBytes = int(pixelBytes),
        .chunkBytes = int(shape.chunkChannels() * bytes * (isInBlocks ? geometry.plane : 1)),
        .depth = int(alongTiling(x.tensor.extent())[0]),
        .height = int(x.tensor.extent()[1]),
        .width = int(x.tensor.extent()[2]),
        .channels = int(geometry.channels),
        .chunks = int(ceilDiv(geometry.channels, shape.chunkChannels())),
        .roundChunks = tiling.roundChunks.at(index),
        .type = x.tensor.type,
        .hasSilu = shape.sources[index].hasSilu,
        .slope = normalizes ? negativeSlope(source.lastActivation()) : 1,
        .upsampling{SmallDivisor(upsampling[0]), SmallDivisor(upsampling[1]),
                    SmallDivisor(upsampling[2])}};
  }

  Tensor outputForm() const {
    const Tensor &y = epilogue.output.tensor;
    if (y.type == NORM_I8 && !epilogue.residual && tiling.parts == 1)
      return y.withLayout(isBlocked(y) && !y.geometry().isPadded() ? NORM_BLOCKED_32
                                                                   : NORM_CHANNEL_LAST_8);
    // Any other type comes from f32, so that it is rounded once.
    const NormType stored = y.type == halfType ? halfType : NORM_F32;
    const Tensor channelLast(stored, y.shape(), NORM_CHANNEL_LAST_8), linear(stored, y.shape());
    const bool prefersLinear = y.sameOffsets(linear) && !y.sameOffsets(channelLast);
    const bool isLinear = tiling.isGeneral
                              ? prefersLinear && !epilogue.residual && tiling.parts == 1
                              : prefersLinear || y.type != halfType;
    return isLinear ? linear : channelLast;
  }

  /// With nothing between the sums and the store.
  FusedParameters::Output &describeOutput(const Tensor &form, int64_t pitch) {
    const Geometry geometry = form.geometry();
    const bool isLinear = form.layout == NORM_LINEAR;
    const int64_t bytes = elementBytes(form.type), pixelBytes = pitch * bytes;
    FusedParameters::Output &output = parameters.output;
    output = {.type = form.type,
              .isLinear = isLinear,
              .channels = int(geometry.channels),
              .fillsSlices = geometry.channels *
                                 (shape.transposed ? call.filter.tensor.geometry().plane : 1) ==
                             int64_t{tiling.slices} * tiling.variant.width,
              .hasTaps = shape.transposed,
              .sampleBytes = geometry.blocks * geometry.plane * pixelBytes,
              .channelBytes = (isLinear ? geometry.plane : 1) * bytes,
              .paddedChannels = SmallDivisor(roundUp(geometry.channels, normtarget::kOutputLanes)),
              .slope = 1,
              .finalSlope = 1,
              .encoding = form.encoding(),
              .blockGapBytes =
                  form.layout == NORM_BLOCKED_32 ? (geometry.plane - 1) * pixelBytes : 0};
    const Extent strides = stridesOf(form.extent(), pixelBytes), sizes = alongTiling(taps());
    for (int axis = 0; axis < 3; ++axis) {
      output.taps[axis] = SmallDivisor(shape.transposed ? sizes[axis] : 1);
      output.tapBytes[axis] = strides[axis];
      output.stepBytes[axis] = strides[axis] * output.taps[axis].value;
    }
    return output;
  }

  void addKernel() {
    if (call.isInt8())
      addScales();
    const ProductLoop::Launcher launch = loop.prepare(tiling, type, parameters);
    auto run = [launch, fixed = parameters, inputs = inputFields,
                outputs = outputFields](const KernelArguments &arguments) {
      FusedParameters bound = fixed;
      auto bind = [&](const std::vector<size_t> &fields, const void *const *pointers) {
        for (size_t field : fields)
          std::memcpy(reinterpret_cast<char *>(&bound) + field,
                      static_cast<const void *>(pointers++), sizeof(void *));
      };
      bind(inputs, arguments.inputs);
      bind(outputs, arguments.outputs);
      launch(bound, arguments.stream);
    };
    recipe.add({join("fused_convolution(", tiling.name(), shape.isNarrow() ? ",narrow)" : ")",
                     call.isInt8() ? "_int8" : "", tiling.usesWarpgroups ? "" : "_mma",
                     tiling.isGeneral ? "_general" : "", tiling.streamsFilter() ? "_streamed" : ""),
                run},
               inputs, outputs);
  }

  Recipe &recipe;
  const Convolution &call;
  const Epilogue &epilogue;
  const ConvolutionShape &shape;
  const ConvolutionTiling &tiling;
  const ProductLoop loop;
  const NormType type, halfType;
  const bool isFlattened;
  /// Without the measures that its kernels have taken.
  Epilogue unmeasured = epilogue;
  FusedParameters parameters{};
  std::vector<Operand> inputs, outputs;
  std::vector<size_t> inputFields, outputFields;
};

} // namespace

Offers offerFused(const ConvolutionRequest &request) {
  const Convolution &call = request.convolution;
  // A stage has one code for zero.
  const bool hasSteps =
      call.isInt8()
          ? isLeaky(call.epilogue.finalActivation) && !call.window.transposed &&
                (call.sources.size() == 1 || std::ranges::none_of(call.sources, zeroPointOf))
          : call.epilogue.suitsKernels();
  if (!call.mayFuse || !hasSteps ||
      std::ranges::any_of(call.window.axes, [](const WindowAxis &axis) {
        return axis.inputSize + axis.before + axis.after > INT32_MAX / 2;
      }))
    return {};
  Offers offers;
  for (const ConvolutionTiling &tiling : normtarget::tileConvolution(request.gpu, request.shape))
    offers.push_back({"fused," + tiling.name(), tiling.microseconds,
                      [&call, shape = request.shape, tiling](Recipe &recipe) {
                        FusedCall(recipe, call, shape, tiling).add();
                      }});
  return offers;
}

} // namespace normrt::cuda
