#include "CPU/CpuBackend.h"

#include "CPU/ExactTeam.h"
#include "CPU/Parallel.h"
#include "Core/Digest.h"
#include "Core/Error.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>

namespace normrt {
namespace cpu {
namespace {

/// A forked child has none of OpenMP's threads, and would wait for them for ever. So they end
/// before a fork, and each process starts its own when it next needs them.
[[gnu::constructor]] void releaseThreadsAtFork() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

} // namespace

CpuBackend::CpuBackend() : name(join("CPU, ", ExactTeam::threadsGranted(), " threads")) {}

Memory CpuBackend::allocate(size_t bytes) const {
  constexpr size_t kHugePage = 2 << 20;
  const bool isLarge = bytes >= kHugePage;
  void *memory = nullptr;
  if (posix_memalign(&memory, isLarge ? kHugePage : kBufferAlignment, std::max<size_t>(bytes, 1)) !=
      0)
    fail(NORM_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes of host memory");
  // It is only advice, which a system may refuse.
  if (isLarge)
    madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

void CpuBackend::copyToDevice(void *device, const void *host, size_t bytes) const {
  std::copy_n(static_cast<const char *>(host), bytes, static_cast<char *>(device));
}

void CpuBackend::copyToHost(void *host, const void *device, size_t bytes) const {
  std::copy_n(static_cast<const char *>(device), bytes, static_cast<char *>(host));
}

void CpuBackend::digest(const NormSpan *spans, uint32_t count, uint64_t *result, void *) const {
  constexpr int64_t kTypicalWords = 2048;
  std::atomic<uint64_t> sum = 0;
  parallelFor(count, kTypicalWords,
              [&](int64_t index) { sum += digestWords(spans[index], index, 0, 1); });
  *result = sum;
}

std::vector<float> CpuBackend::time(const std::function<void(void *)> &work, size_t count) const {
  using Clock = std::chrono::steady_clock;
  work(nullptr);
  std::vector<float> times(count);
  for (float &milliseconds : times) {
    Clock::time_point start = Clock::now();
    work(nullptr);
    milliseconds = std::chrono::duration<float, std::milli>(Clock::now() - start).count();
  }
  return times;
}

#ifndef NORM_WITH_ONEDNN
Operand CpuBackend::addLibraryConvolution(Recipe &, const ConvolutionWindow &, const Operand &,
                                          const Operand &, const Operand &) {
  fail(NORM_UNSUPPORTED, "convolutions on the CPU need oneDNN, and this runtime was built without");
}

Kernel CpuBackend::matmul(const MatmulProblem &) {
  fail(NORM_UNSUPPORTED, "matmuls on the CPU need oneDNN, and this runtime was built without");
}
#endif

} // namespace cpu

std::unique_ptr<Backend> createCpuBackend() { return std::make_unique<cpu::CpuBackend>(); }

} // namespace normrt
