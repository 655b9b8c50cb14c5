#include "FailingAllocator.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <new>
#include <string_view>

namespace normtest {
namespace {

constexpr int64_t kNever = INT64_MAX;

std::atomic<int64_t> allocations = 0, nextToFail = kNever, firstFailed = kNever;
std::atomic<Shortage> currentShortage;

bool isInSparedLibrary(void *code) {
  Dl_info place{};
  if (dladdr(code, &place) == 0)
    return false;
  std::string_view file = place.dli_fname;
  file.remove_prefix(file.rfind('/') + 1);
  return file.starts_with("libdnnl") || file.starts_with("libcu") || file.starts_with("libnv");
}

bool isSpared() {
  std::array<void *, 32> callers{};
  const int count = backtrace(callers.data(), callers.size());
  return std::any_of(callers.begin(), callers.begin() + count, isInSparedLibrary);
}

bool mustFail(size_t bytes) {
  if (bytes > size_t{1} << 30)
    return true;
  const int64_t index = allocations++;
  if (index < nextToFail || isSpared())
    return false;
  if (firstFailed == kNever)
    firstFailed = index;
  if (currentShortage == Shortage::Passing)
    nextToFail = kNever;
  return true;
}

void *tryAllocate(size_t bytes) { return mustFail(bytes) ? nullptr : std::malloc(bytes); }

void *allocate(size_t bytes) {
  if (void *memory = tryAllocate(bytes))
    return memory;
  throw std::bad_alloc();
}

} // namespace

StarvedCall starve(int64_t first, Shortage shortage, const std::function<NormStatus()> &call) {
  allocations = 0;
  firstFailed = kNever;
  currentShortage = shortage;
  nextToFail = first;
  const NormStatus status = call();
  nextToFail = kNever;
  return {status, firstFailed == kNever ? std::nullopt : std::optional<int64_t>(firstFailed)};
}

} // namespace normtest

// Every form, because a sanitizer has its own of each.
void *operator new(size_t bytes) { return normtest::allocate(bytes); }
void *operator new[](size_t bytes) { return normtest::allocate(bytes); }
void *operator new(size_t bytes, const std::nothrow_t &) noexcept {
  return normtest::tryAllocate(bytes);
}
void *operator new[](size_t bytes, const std::nothrow_t &) noexcept {
  return normtest::tryAllocate(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete[](void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
void operator delete[](void *memory, size_t) noexcept { std::free(memory); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int posix_memalign(void **memory, size_t alignment, size_t bytes) noexcept {
  *memory = normtest::mustFail(bytes) ? nullptr : memalign(alignment, bytes);
  return *memory ? 0 : ENOMEM;
}
