#include "CPU/CpuBackend.h"
#include "CPU/Parallel.h"
#include "CPU/Simd.h"

#include <algorithm>

namespace normrt::cpu {
namespace {

/// Calls `body` with an unsigned integer as wide as the type.
template <class Body> void withBitsOf(NormType type, Body body) {
  if (elementBytes(type) == 1)
    body(uint8_t{});
  else if (elementBytes(type) == 2)
    body(uint16_t{});
  else
    body(uint32_t{});
}

/// Copies `count` elements that are evenly spaced on each side.
void copyStrided(NormType type, const void *from, int64_t fromOffset, int64_t fromStride, void *to,
                 int64_t toOffset, int64_t toStride, int64_t count) {
  withBitsOf(type, [&]<class Bits>(Bits) {
    const Bits *source = static_cast<const Bits *>(from) + fromOffset;
    Bits *target = static_cast<Bits *>(to) + toOffset;
    for (int64_t index = 0; index < count; ++index)
      target[index * toStride] = source[index * fromStride];
  });
}

} // namespace

// A task moves every channel of a few pixels, so its strided side stays in the cache.
Kernel CpuBackend::transpose(const TransposeProblem &problem) const {
  auto run = [problem](const KernelArguments &arguments) {
    constexpr int64_t kPixels = 64;
    const Geometry &from = problem.from, &to = problem.to;
    int64_t tiles = ceilDiv(to.plane, kPixels);
    parallelFor(to.batch * tiles, kPixels * to.channels, [&](int64_t task) {
      int64_t sample = task / tiles, pixel = task % tiles * kPixels;
      int64_t count = std::min(kPixels, to.plane - pixel);
      for (int64_t channel = 0; channel < to.paddedChannels(); ++channel) {
        alignas(float) std::array<std::byte, kPixels * sizeof(float)> stored{}, encoded;
        std::array<float, kPixels> decoded;
        const void *result = stored.data();
        if (channel < to.channels) {
          copyStrided(problem.input.type, arguments.inputs[0], from.offset(sample, channel, pixel),
                      from.lanes, stored.data(), 0, 1, count);
          if (!problem.keepsBits) {
            writeRun(problem.output, encoded.data(), 0, count,
                     readRun(problem.input, stored.data(), 0, count, decoded.data()));
            result = encoded.data();
          }
        }
        copyStrided(problem.output.type, result, 0, 1, arguments.outputs[0],
                    to.offset(sample, channel, pixel), to.lanes, count);
      }
    });
  };
  return {"transpose", run};
}

} // namespace normrt::cpu
