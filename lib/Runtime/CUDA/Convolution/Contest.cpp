#include "CUDA/Convolution/Contest.h"

#include "CUDA/Convolution/Library/EngineTrial.h"
#include "CUDA/TuningCache.h"
#include "Core/Error.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <cmath>

namespace normrt::cuda {
namespace {

constexpr const char *kFolder = "fused-v2";

/// A convolution like the given one, on memory of its own.
class Trial {
public:
  Trial(CudaBackend &backend, Convolution original)
      : backend(backend), convolution(std::move(original)) {
    Epilogue &epilogue = convolution.epilogue;
    for (ConvolutionSource &source : convolution.sources) {
      addInput(source.tensor);
      if (source.coefficients)
        addInput(*source.coefficients);
      if (source.sum) {
        addInput(source.sum->residual);
        addOutput(source.sum->output);
      }
    }
    addInput(convolution.filter);
    if (epilogue.scale)
      addInput(*epilogue.scale);
    if (epilogue.bias)
      addInput(*epilogue.bias);
    if (epilogue.residual)
      addInput(*epilogue.residual);
    addOutput(epilogue.output);
    if (epilogue.extremes)
      addOutput(*epilogue.extremes);
    if (auto &statistics = epilogue.statistics) {
      addInput(statistics->scale);
      addInput(statistics->bias);
      addOutput(statistics->coefficients);
    }
  }

  Standings time(Standings timed) {
    std::vector<Op> ops;
    size_t workspaceBytes = 0;
    for (Standing &entrant : timed) {
      ops.push_back(create(entrant.name));
      workspaceBytes = std::max(workspaceBytes, ops.back().workspaceBytes());
      entrant.microseconds = INFINITY;
    }
    // Only now, since the search for cuDNN's engine has wanted memory of its own.
    std::vector<Memory> memory{backend.allocate(workspaceBytes)};
    std::vector<const void *> from;
    std::vector<void *> to;
    from.reserve(inputs.size());
    to.reserve(outputs.size());
    // Tensor cores draw less power on zeros, and then run faster than they will.
    for (const Tensor &input : inputs)
      from.push_back(
          memory.emplace_back(repeating(backend, ConvolutionProbe::inputPattern(), input)).get());
    for (const Tensor &output : outputs)
      to.push_back(memory.emplace_back(backend.allocate(output.spanBytes())).get());
    // In turns, since an idle GPU's clock takes a while to rise.
    constexpr int kRounds = 3, kRuns = 2;
    for (int round = 0; round < kRounds; ++round)
      for (size_t index = 0; index < ops.size(); ++index) {
        auto run = [&](void *stream) {
          ops[index].run({from.data(), to.data(), memory[0].get(), stream});
        };
        double &least = timed[index].microseconds;
        least = std::min(least, 1e3 * std::ranges::min(backend.time(run, kRuns)));
      }
    return timed;
  }

private:
  void addInput(Operand &operand) {
    if (operand.constant)
      return;
    operand = {operand.tensor, Operand::Place::Input, inputs.size(), nullptr};
    inputs.push_back(operand.tensor);
  }

  void addOutput(Operand &operand) {
    operand = {operand.tensor, Operand::Place::Output, outputs.size(), nullptr};
    outputs.push_back(operand.tensor);
  }

  Op create(const std::string &name) {
    Recipe recipe(backend, weights);
    if (const auto offer = ConvolutionOffers(convolution, backend.gpu()).choose(name))
      offer->add(recipe);
    else
      addComposedConvolution(recipe, convolution);
    return recipe.finish();
  }

  CudaBackend &backend;
  Convolution convolution;
  WeightStore weights;
  std::vector<Tensor> inputs, outputs;
};

} // namespace

std::string describe(const Convolution &convolution) {
  const Epilogue &epilogue = convolution.epilogue;
  auto remark = [](bool holds, const auto &...words) { return holds ? join(words...) : ""; };
  std::string text;
  for (const ConvolutionSource &source : convolution.sources) {
    const auto [depth, height, width] = source.upsampling;
    text +=
        join(text.empty() ? "" : " + ", source.tensor.tensor,
             remark(source.coefficients.has_value(), " norm", int(source.lastActivation().kind)),
             remark(source.sum.has_value(), " sum"),
             remark(source.coefficients && !isNormalizedOnLoad(source, convolution.type), " apart"),
             remark(source.isUpsampled(), " up", depth, 'x', height, 'x', width));
  }
  text += join(" * ", convolution.filter.tensor, remark(!convolution.filter.constant, " variable"),
               remark(convolution.window.transposed, " transposed"),
               remark(convolution.padMode == NORM_PAD_REFLECT, " reflected"));
  for (const WindowAxis &axis : convolution.window.axes)
    text += join(' ', axis.stride, '/', axis.dilation, '/', axis.before);
  return join(
      text, " -> ", epilogue.output.tensor, remark(epilogue.bias.has_value(), " bias"),
      remark(epilogue.activation.kind != NORM_IDENTITY, " act", int(epilogue.activation.kind)),
      epilogue.residual ? join(" + ", epilogue.residual->tensor) : "",
      epilogue.statistics ? join(" statistics", epilogue.statistics->problem.channelsPerGroup) : "",
      remark(epilogue.extremes.has_value(), " extremes"));
}

Convolution sampleToTime(Convolution convolution) {
  Epilogue &epilogue = convolution.epilogue;
  std::vector<Operand *> batched{&epilogue.output};
  for (ConvolutionSource &source : convolution.sources) {
    batched.push_back(&source.tensor);
    if (source.coefficients)
      batched.push_back(&*source.coefficients);
    if (source.sum)
      batched.insert(batched.end(), {&source.sum->residual, &source.sum->output});
  }
  if (epilogue.residual)
    batched.push_back(&*epilogue.residual);
  if (epilogue.statistics)
    batched.push_back(&epilogue.statistics->coefficients);
  if (epilogue.extremes)
    batched.push_back(&*epilogue.extremes);
  if (epilogue.scale && epilogue.scale->tensor.sizes[0] > 1)
    batched.push_back(&*epilogue.scale);
  int64_t sampleBytes = 0;
  for (const Operand *operand : batched)
    sampleBytes += int64_t(operand->tensor.withSize(0, 1).bytes());
  constexpr int64_t kEnoughBytes = 256 << 20;
  const int64_t batch =
      std::clamp<int64_t>(kEnoughBytes / sampleBytes, 1, epilogue.output.tensor.sizes[0]);
  for (Operand *operand : batched)
    operand->tensor.sizes[0] = batch, operand->constant = nullptr;
  if (epilogue.statistics)
    epilogue.statistics->problem.geometry.batch = batch;
  return convolution;
}

Standings holdContest(CudaBackend &backend, const Convolution &convolution,
                      const Standings &entrants) {
  const std::string key =
      join(backend.hardwareSummary(), ", normc " NORM_VERSION ": ", describe(convolution));
  auto recall = [&] { return fromText(recallRecord(kFolder, key).value_or(""), entrants); };
  if (Standings known = recall(); !known.empty())
    return known;
  Standings timed;
  try {
    timed = Trial(backend, convolution).time(entrants);
  } catch (const Error &) {
    // Waiting reports a fault that has left the device unusable.
    backend.runNow([](void *) {});
    return {};
  }
  // Processes that start together should agree with the one that finished first.
  if (Standings known = recall(); !known.empty())
    return known;
  rank(timed);
  keepRecord(kFolder, key, toText(timed));
  return timed;
}

} // namespace normrt::cuda
