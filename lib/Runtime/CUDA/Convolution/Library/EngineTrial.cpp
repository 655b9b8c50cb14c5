#include "CUDA/Convolution/Library/EngineTrial.h"

#include "CPU/Simd.h"
#include "CUDA/Check.h"

#include <algorithm>

namespace normrt::cuda {

StridedShape stridedShapeOf(const Tensor &tensor) {
  const Geometry geometry = tensor.geometry();
  const auto [depth, height, width] = tensor.extent();
  const int64_t pitch = tensor.pitch();
  return {{tensor.sizes[0], geometry.paddedChannels(), depth, height, width},
          {geometry.blocks * geometry.plane * pitch,
           tensor.layout == NORM_LINEAR ? geometry.plane : 1, height * width * pitch, width * pitch,
           pitch}};
}

EngineTrial::EngineTrial(const CudaBackend &backend, const ConvolutionWindow &problem,
                         const Tensor &x, const Tensor &w, const Tensor &y)
    : backend(backend), y(y),
      probe(problem, stridedShapeOf(x), stridedShapeOf(w), stridedShapeOf(y)),
      input(repeating(backend, ConvolutionProbe::inputPattern(), x)),
      filter(repeating(backend, ConvolutionProbe::filterPattern(), w)),
      output(backend.allocate(y.spanBytes())) {}

Memory repeating(const CudaBackend &backend, std::span<const float> pattern, const Tensor &tensor) {
  const size_t bytes = tensor.spanBytes();
  std::vector<char> period(pattern.size() * elementBytes(tensor.type));
  cpu::writeRun(tensor.encoding(), period.data(), 0, std::ssize(pattern), pattern.data());
  Memory memory = backend.allocate(bytes);
  auto *start = static_cast<char *>(memory.get());
  backend.runNow([&](void *given) {
    auto *stream = static_cast<cudaStream_t>(given);
    auto copy = [&](size_t to, const void *from, size_t count) {
      check(
          cudaMemcpyAsync(start + to, from, std::min(count, bytes - to), cudaMemcpyDefault, stream),
          "fill a buffer");
    };
    copy(0, period.data(), period.size());
    for (size_t filled = period.size(); filled < bytes; filled *= 2)
      copy(filled, start, filled);
  });
  return memory;
}

void EngineTrial::enqueue(const Kernel &kernel, void *scratch, void *stream) const {
  const std::array<const void *, 2> inputs{input.get(), filter.get()};
  void *outputs = output.get();
  kernel.run({inputs.data(), &outputs, scratch, stream});
}

std::optional<float> EngineTrial::millisecondsBelow(float best, const Kernel &kernel,
                                                    void *scratch) const {
  auto once = [&](void *stream) { enqueue(kernel, scratch, stream); };
  float time = backend.timeLaunches(once, 1)[0];
  // A graph takes the host's launch time out of the comparison of short kernels.
  constexpr float kContender = 1.5F, kLaunchMilliseconds = 0.05F;
  if (time < best * kContender + kLaunchMilliseconds)
    time = std::ranges::min(backend.time(once, 4));
  return time < best ? std::optional(time) : std::nullopt;
}

bool EngineTrial::givesRightResult(const Kernel &kernel, void *scratch) const {
  const int64_t bytes = elementBytes(y.type);
  std::vector<char> stored(probe.count * bytes);
  backend.runNow([&](void *given) {
    auto *stream = static_cast<cudaStream_t>(given);
    // Otherwise an engine that writes nothing would pass on the last one's result.
    constexpr int kNaNInEveryType = 0xff;
    check(cudaMemsetAsync(output.get(), kNaNInEveryType, y.spanBytes(), stream), "fill a buffer");
    enqueue(kernel, scratch, stream);
    check(cudaMemcpy2DAsync(stored.data(), bytes,
                            static_cast<const char *>(output.get()) + probe.first * bytes,
                            probe.step * bytes, bytes, probe.count, cudaMemcpyDeviceToHost, stream),
          "copy from the device");
  });
  std::vector<float> staging(probe.count);
  return probe.accepts(
      {cpu::readRun(y.encoding(), stored.data(), 0, probe.count, staging.data()), staging.size()});
}

} // namespace normrt::cuda
