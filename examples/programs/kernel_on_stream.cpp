// One kernel of the runtime between the program's own copies, on the program's stream and memory.
#include "NormRuntime/NormRuntime.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime_api.h>
#include <memory>
#include <stdexcept>
#include <string>

namespace {

void check(NormStatus status) {
  if (status == NORM_UNAVAILABLE)
    throw std::runtime_error(std::string("this example needs a GPU: ") + normLastError());
  if (status != NORM_OK)
    throw std::runtime_error(normLastError());
}

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(status));
}

std::shared_ptr<void> allocate(size_t bytes) {
  void *memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

void run() {
  NormContext *context = nullptr;
  check(normCreateContext(NORM_CUDA, 0, &context));
  const std::shared_ptr<NormContext> contextOwner(context, normDestroyContext);

  // Creating an op chooses its kernel, and may take time. Do it once for each shape.
  constexpr int kChannels = 2, kPixels = 4;
  const NormTensor image{
      .type = NORM_F32, .layout = NORM_CHANNEL_LAST, .rank = 4, .sizes = {1, kChannels, 2, 2}};
  const NormOperands operands{sizeof operands, 1, &image, 1, &image, nullptr};
  const NormL2NormalizeDesc desc{.structSize = sizeof desc};
  NormOp *op = nullptr;
  check(normCreateL2Normalize(context, &desc, &operands, &op));
  const std::shared_ptr<NormOp> opOwner(op, normDestroyOp);

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::shared_ptr<CUstream_st> streamOwner(stream, cudaStreamDestroy);
  std::array<std::array<float, kChannels>, kPixels> values{{{3, 4}, {5, 12}, {-8, 6}, {0, 2}}};
  const auto memory = allocate(sizeof values), workspace = allocate(normOpWorkspace(op));

  // A run only enqueues, so the stream orders it between the copies.
  void *data = memory.get();
  const NormBuffers buffers{.structSize = sizeof buffers,
                            .inputCount = 1,
                            .inputs = &data,
                            .outputCount = 1,
                            .outputs = &data,
                            .workspace = workspace.get(),
                            .workspaceBytes = normOpWorkspace(op),
                            .stream = stream};
  check(cudaMemcpyAsync(data, values.data(), sizeof values, cudaMemcpyHostToDevice, stream));
  check(normOpRun(op, &buffers));
  check(cudaMemcpyAsync(values.data(), data, sizeof values, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));

  std::printf("%s on %s\n", normOpKernels(op), normDeviceName(context));
  for (auto [first, second] : values)
    std::printf("%9.6f %9.6f\n", first, second);
}

} // namespace

int main() {
  try {
    run();
    return EXIT_SUCCESS;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "kernel-on-stream: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
