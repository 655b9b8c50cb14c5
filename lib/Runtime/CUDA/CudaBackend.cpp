#include "CUDA/CudaBackend.h"

#include "CUDA/Check.h"
#include "CUDA/CompiledArch.h"
#include "CUDA/DeviceScope.h"
#include "CUDA/Imitation.h"

#include <algorithm>
#include <cmath>

namespace normrt {
namespace cuda {
namespace {

template <auto Destroy> struct Destroyer {
  void operator()(auto handle) const { Destroy(handle); }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

Owned<cudaGraphExec_t, cudaGraphExecDestroy> capture(const std::function<void(void *)> &work,
                                                     cudaStream_t stream) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "capture a graph");
  cudaGraph_t graph = nullptr;
  try {
    work(stream);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess)
      cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capture a graph");
  Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph), "instantiate a graph");
  return Owned<cudaGraphExec_t, cudaGraphExecDestroy>(executable);
}

/// The driver does not tell the tensor cores' rate, so that is the architecture's, for each
/// multiprocessor.
Gpu describe(const cudaDeviceProp &properties, int ordinal) {
  Gpu gpu = normtarget::describeGpu(properties.major * 10 + properties.minor);
  gpu.productsPerMicrosecond *= double(properties.multiProcessorCount) / gpu.multiprocessors;
  gpu.multiprocessors = properties.multiProcessorCount;
  gpu.sharedPerBlock = int64_t(properties.sharedMemPerBlockOptin);
  gpu.sharedPerMultiprocessor = int64_t(properties.sharedMemPerMultiprocessor);
  gpu.l2Bytes = properties.l2CacheSize;
  gpu.features.cooperativeLaunch = properties.cooperativeLaunch != 0;
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ordinal),
        "describe the device");
  // The bus moves data twice in each cycle.
  if (const double rate = 2e-3 * kilohertz * properties.memoryBusWidth / 8; rate > 0)
    gpu.bytesPerMicrosecond = rate;
  return gpu;
}

} // namespace

CudaBackend::CudaBackend(int ordinal) : deviceOrdinal(ordinal) {
  int count = 0;
  if (cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess)
    fail(NORM_UNAVAILABLE, "no CUDA GPU can be used: ", explain(result));
  if (ordinal < 0 || ordinal >= count)
    fail(NORM_UNAVAILABLE, "there is no CUDA GPU ", ordinal, ": this machine has ", count);

  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
  name = properties.name;
  hardware = describe(properties, ordinal);
  deviceArch = hardware.arch;
  if (hardware.arch < normtarget::kOldestArch)
    fail(NORM_UNAVAILABLE, "no CUDA GPU can be used: ", name, " is older than sm_",
         normtarget::kOldestArch);

  DeviceScope scope(ordinal);
  check(findCompiledArch(compiledArch),
        join("load code for ", name, " (sm_", hardware.arch, ')').c_str());
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  ownStream = ownOnDevice(stream, cudaStreamDestroy);
  hardware.features = hardware.features & normtarget::describeGpu(compiledArch).features;
  hardware = imitateAsEnvironmentAsks(hardware);

  int driver = 0;
  check(cudaDriverGetVersion(&driver), "describe the driver");
  summaryLine = join(hardwareSummary(), ", ", hardware.l2Bytes >> 20, " MB of L2, ",
                     std::lround(hardware.bytesPerMicrosecond / 1e3), " GB/s, driver for CUDA ",
                     driver / 1000, '.', driver % 1000 / 10);
}

Gpu CudaBackend::gpu() const { return imitate(hardware, option(kArchOption), kArchOption); }

std::string CudaBackend::hardwareSummary() const {
  const Gpu limited = gpu();
  return join(name, ", sm_", deviceArch,
              limited.arch == deviceArch ? "" : join(" as sm_", limited.arch), ", code for sm_",
              compiledArch, ", ", limited.multiprocessors, " multiprocessors with ",
              limited.sharedPerBlock >> 10, " KB shared");
}

void CudaBackend::onDevice(const std::function<void()> &work) const {
  DeviceScope scope(deviceOrdinal);
  work();
}

Memory CudaBackend::allocate(size_t bytes) const {
  DeviceScope scope(deviceOrdinal);
  void *memory = nullptr;
  const std::string action = join("allocate ", bytes, " bytes");
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), action.c_str());
  return ownOnDevice(memory, cudaFree);
}

void CudaBackend::copyToDevice(void *device, const void *host, size_t bytes) const {
  DeviceScope scope(deviceOrdinal);
  check(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice), "copy to the device");
  // From pageable memory the call returns before the data has arrived.
  check(cudaStreamSynchronize(nullptr), "copy to the device");
}

void CudaBackend::copyToHost(void *host, const void *device, size_t bytes) const {
  DeviceScope scope(deviceOrdinal);
  check(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost), "copy from the device");
}

void CudaBackend::runNow(const std::function<void(void *)> &work) const {
  DeviceScope scope(deviceOrdinal);
  work(ownStream.get());
  check(cudaStreamSynchronize(ownStream.get()), "run a kernel");
}

std::vector<float> CudaBackend::timeLaunches(const std::function<void(void *)> &enqueue,
                                             size_t count) const {
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> ends(count + 1);
  runNow([&](void *stream) {
    for (auto &end : ends) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "create an event");
      end.reset(event);
    }
    for (auto &end : ends) {
      enqueue(stream);
      check(cudaEventRecord(end.get(), ownStream.get()), "record an event");
    }
  });
  std::vector<float> times(count);
  for (size_t index = 0; index < count; ++index)
    check(cudaEventElapsedTime(&times[index], ends[index].get(), ends[index + 1].get()),
          "read an event");
  return times;
}

std::vector<float> CudaBackend::time(const std::function<void(void *)> &work, size_t count) const {
  DeviceScope scope(deviceOrdinal);
  auto graph = capture(work, ownStream.get());
  return timeLaunches(
      [&](void *) { check(cudaGraphLaunch(graph.get(), ownStream.get()), "launch a graph"); },
      count);
}

bool CudaBackend::isCapturing(void *stream) const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "inspect the stream");
  return status != cudaStreamCaptureStatusNone;
}

Kernel CudaBackend::copy(size_t bytes) const {
  auto run = [bytes](const KernelArguments &arguments) {
    check(cudaMemcpyAsync(arguments.outputs[0], arguments.inputs[0], bytes,
                          cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(arguments.stream)),
          "copy on the device");
  };
  return {"copy", run};
}

} // namespace cuda

std::unique_ptr<Backend> createCudaBackend(int ordinal) {
  return std::make_unique<cuda::CudaBackend>(ordinal);
}

} // namespace normrt
