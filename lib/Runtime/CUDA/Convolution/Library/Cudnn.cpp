#include "CUDA/Convolution/Library/Cudnn.h"

#include "CUDA/Dependencies.h"
#include "CUDA/DeviceScope.h"
#include "CUDA/LoadedLibrary.h"

#include <algorithm>
#include <array>

namespace normrt::cuda {
namespace {

struct Functions {
  LoadedLibrary library{{"libcudnn.so.9"}, "convolutions", "cuDNN 9"};
  NORM_LOAD(cudnnGetVersion);
  NORM_LOAD(cudnnGetCudartVersion);
  NORM_LOAD(cudnnGetErrorString);
  NORM_LOAD(cudnnGetLastErrorString);
  NORM_LOAD(cudnnCreate);
  NORM_LOAD(cudnnDestroy);
  NORM_LOAD(cudnnSetStream);
  NORM_LOAD(cudnnBackendCreateDescriptor);
  NORM_LOAD(cudnnBackendDestroyDescriptor);
  NORM_LOAD(cudnnBackendSetAttribute);
  NORM_LOAD(cudnnBackendGetAttribute);
  NORM_LOAD(cudnnBackendFinalize);
  NORM_LOAD(cudnnBackendExecute);
  /// Unless it is held open, cuDNN loads and unloads NVRTC whenever it lists engines, and each load
  /// leaks 73 KB. cuDNN also works without it.
  void *nvrtc =
      dlopen(join("libnvrtc.so.", cudnnGetCudartVersion() / 1000).c_str(), RTLD_NOW | RTLD_LOCAL);
};

const Functions &api() {
  static const Functions functions;
  return functions;
}

void check(cudnnStatus_t status, const char *action) {
  if (status == CUDNN_STATUS_SUCCESS)
    return;
  std::array<char, 512> detail{};
  api().cudnnGetLastErrorString(detail.data(), detail.size());
  const bool lacksMemory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail(lacksMemory ? NORM_OUT_OF_MEMORY : NORM_BACKEND_FAILURE, "cuDNN cannot ", action, ": ",
       api().cudnnGetErrorString(status), ' ', detail.data());
}

} // namespace

NormDependencyInfo findCudnn() {
  return {int32_t(api().cudnnGetVersion()), int32_t(api().cudnnGetCudartVersion()),
          api().library.path()};
}

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  check(api().cudnnBackendCreateDescriptor(type, &created), "create a descriptor");
  auto *destroy = api().cudnnBackendDestroyDescriptor;
  // Only a plan holds anything of a device.
  handle = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR
               ? ownOnDevice(created, destroy)
               : std::shared_ptr<void>(created, destroy);
}

CudnnDescriptor &CudnnDescriptor::set(cudnnBackendAttributeName_t name,
                                      const CudnnDescriptor &value) {
  parts.push_back(value);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.raw());
}

bool CudnnDescriptor::tryFinalize() const {
  return api().cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS;
}

CudnnDescriptor &CudnnDescriptor::finalize() {
  check(api().cudnnBackendFinalize(raw()), "accept the convolution");
  return *this;
}

std::vector<CudnnDescriptor> CudnnDescriptor::getDescriptors(cudnnBackendAttributeName_t name,
                                                             cudnnBackendDescriptorType_t type,
                                                             int64_t most) const {
  std::vector<CudnnDescriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t index = 0; index < most; ++index) {
    found.emplace_back(type).parts.push_back(*this);
    handles.push_back(found.back().raw());
  }
  int64_t count =
      getArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void *>(handles.data()));
  found.erase(found.begin() + count, found.end());
  return found;
}

void CudnnDescriptor::setArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                               int64_t count, const void *values) const {
  check(api().cudnnBackendSetAttribute(raw(), name, type, count, values), "set an attribute");
}

int64_t CudnnDescriptor::getArray(cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, int64_t most,
                                  void *values) const {
  int64_t count = 0;
  check(api().cudnnBackendGetAttribute(raw(), name, type, most, &count, values),
        "get an attribute");
  return std::min(count, most);
}

CudnnHandle::CudnnHandle() {
  cudnnHandle_t created = nullptr;
  check(api().cudnnCreate(&created), "start");
  handle = ownOnDevice(created, api().cudnnDestroy);
}

size_t CudnnHandle::version() { return api().cudnnGetVersion(); }

void CudnnHandle::execute(const CudnnDescriptor &plan, const CudnnDescriptor &pointers,
                          void *stream) const {
  check(api().cudnnSetStream(raw(), static_cast<cudaStream_t>(stream)), "use the stream");
  check(api().cudnnBackendExecute(raw(), plan.raw(), pointers.raw()), "run the convolution");
}

} // namespace normrt::cuda
