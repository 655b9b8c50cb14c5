#include "CUDA/Convolution/Contest.h"

#include "CUDA/Convolution/Library/EngineTrial.h"
#include "CUDA/TuningCache.h"
#include "Core/Error.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <cmath>

namespace normrt::cuda {
namespace {

constexpr const char *kFolder = "fused-v1";

/// A convolution like the given one, on memory of its own.
class Trial {
public:
  Trial(CudaBackend &backend, const Convolution &original)
      : backend(backend), convolution(original), batch(samplesToTime(original)) {
    Epilogue &epilogue = convolution.epilogue;
    for (ConvolutionSource &source : convolution.sources) {
      addInput(shortened(source.tensor));
      if (source.coefficients)
        addInput(shortened(*source.coefficients));
    }
    addInput(convolution.filter);
    if (epilogue.bias)
      addInput(*epilogue.bias);
    addOutput(shortened(epilogue.output));
    if (auto &statistics = epilogue.statistics) {
      statistics->problem.geometry.batch = batch;
      addInput(statistics->scale);
      addInput(statistics->bias);
      addOutput(shortened(statistics->coefficients));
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
    const Memory workspace = backend.allocate(workspaceBytes);
    // In turns, since an idle GPU's clock takes a while to rise.
    constexpr int kRounds = 3, kRuns = 2;
    for (int round = 0; round < kRounds; ++round)
      for (size_t index = 0; index < ops.size(); ++index) {
        auto run = [&](void *stream) {
          ops[index].run({inputs.data(), outputs.data(), workspace.get(), stream});
        };
        double &least = timed[index].microseconds;
        least = std::min(least, 1e3 * std::ranges::min(backend.time(run, kRuns)));
      }
    return timed;
  }

private:
  /// More samples than fill this much would cost memory, and tell nothing new.
  static int64_t samplesToTime(const Convolution &convolution) {
    constexpr size_t kEnoughBytes = size_t{256} << 20;
    size_t bytes = convolution.output().tensor.spanBytes();
    for (const ConvolutionSource &source : convolution.sources)
      bytes += source.tensor.tensor.spanBytes();
    const int64_t batch = convolution.output().tensor.sizes[0];
    return std::clamp<int64_t>(int64_t(double(batch) * kEnoughBytes / double(bytes)), 1, batch);
  }

  Operand &shortened(Operand &operand) const {
    operand.constant = nullptr;
    operand.tensor.sizes[0] = batch;
    return operand;
  }

  /// Tensor cores draw less power on zeros, and then run faster than they will.
  void addInput(Operand &operand) {
    if (operand.constant)
      return;
    memory.push_back(repeating(backend, ConvolutionProbe::inputPattern(), operand.tensor));
    operand = {operand.tensor, Operand::Place::Input, inputs.size(), nullptr};
    inputs.push_back(memory.back().get());
  }

  void addOutput(Operand &operand) {
    memory.push_back(backend.allocate(operand.tensor.spanBytes()));
    operand = {operand.tensor, Operand::Place::Output, outputs.size(), nullptr};
    outputs.push_back(memory.back().get());
  }

  Op create(const std::string &name) {
    Recipe recipe(backend, weights);
    if (const auto offer = chooseOffer(convolution, backend.gpu(), name))
      offer->add(recipe);
    else
      addComposedConvolution(recipe, convolution);
    return recipe.finish();
  }

  CudaBackend &backend;
  Convolution convolution;
  const int64_t batch;
  WeightStore weights;
  std::vector<Memory> memory;
  std::vector<const void *> inputs;
  std::vector<void *> outputs;
};

} // namespace

std::string describe(const Convolution &convolution) {
  const Epilogue &epilogue = convolution.epilogue;
  auto remark = [](bool holds, const auto &...words) { return holds ? join(words...) : ""; };
  std::string text;
  for (const ConvolutionSource &source : convolution.sources) {
    const auto [depth, height, width] = source.upsampling;
    text += join(text.empty() ? "" : " + ", source.tensor.tensor,
                 remark(source.coefficients.has_value(), " norm", int(source.activation.kind)),
                 remark(!isLeaky(source.activation), " apart"),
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
      epilogue.statistics ? join(" statistics", epilogue.statistics->problem.channelsPerGroup)
                          : "");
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
  } catch (const Error &error) {
    if (error.status == NORM_BACKEND_FAILURE)
      throw;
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
