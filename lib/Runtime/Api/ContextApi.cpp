// The C entry points for tensors, contexts and memory.
#include "Api/Context.h"
#include "Core/Descriptor.h"

#include <climits>
#include <cstdio>
#include <cstdlib>

using namespace normrt;

NormStatus normTensorBytes(const NormTensor *tensor, size_t *bytes) {
  return guarded([&] { deref(bytes, "bytes") = Tensor(deref(tensor, "the tensor")).spanBytes(); });
}

NormStatus normCreateContext(NormDevice device, int32_t ordinal, NormContext **context) {
  return guarded([&] {
    deref(context, "the pointer for the context") = nullptr;
    *context = new NormContext(createBackend(device, ordinal));
  });
}

void normDestroyContext(NormContext *context) {
  if (isUsable(context))
    delete context;
}

const char *normDeviceName(const NormContext *context) {
  return isUsable(context) ? context->backend->deviceName().c_str() : "";
}

int32_t normDeviceArch(const NormContext *context) {
  return isUsable(context) ? context->backend->arch() : 0;
}

const char *normDeviceSummary(const NormContext *context) {
  return isUsable(context) ? context->backend->summary().c_str() : "";
}

NormStatus normSetOption(NormContext *context, const char *name, const char *value) {
  return guarded([&] {
    deref(context, "the context")
        .backend->setOption(&deref(name, "the name"), &deref(value, "the value"));
  });
}

const char *normCacheDirectory() {
  thread_local std::array<char, PATH_MAX> path{};
  path[0] = 0;
  for (auto [variable, suffix] :
       {std::pair("NORM_CACHE_DIR", ""), std::pair("XDG_CACHE_HOME", "/normc"),
        std::pair("HOME", "/.cache/normc")})
    if (const char *root = std::getenv(variable); root && *root != 0 && path[0] == 0)
      std::snprintf(path.data(), path.size(), "%s%s", root, suffix);
  return path.data();
}

NormStatus normAllocate(NormContext *context, size_t bytes, void **memory) {
  return guarded([&] {
    deref(memory, "the pointer for the memory") = nullptr;
    *memory = deref(context, "the context").allocate(bytes);
  });
}

void normFree(NormContext *context, void *memory) {
  if (isUsable(context))
    context->free(memory);
}

NormStatus normCopyToDevice(NormContext *context, void *device, const void *host, size_t bytes) {
  return guarded([&] {
    deref(context, "the context").checkCopy(device, host, bytes);
    context->backend->copyToDevice(device, host, bytes);
  });
}

NormStatus normCopyToHost(NormContext *context, void *host, const void *device, size_t bytes) {
  return guarded([&] {
    deref(context, "the context").checkCopy(device, host, bytes);
    context->backend->copyToHost(host, device, bytes);
  });
}

NormStatus normDigest(NormContext *context, const NormSpan *spans, uint32_t count, uint64_t *result,
                      void *stream) {
  return guarded([&] {
    const Backend &backend = *deref(context, "the context").backend;
    checkList(spans, count, "the list of spans");
    deref(result, "the result");
    backend.onDevice([&] { backend.digest(spans, count, result, stream); });
  });
}
