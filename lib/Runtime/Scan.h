#pragma once

#include "ScanSteps.h"

#include <functional>

namespace normrt {

/// What a scan needs of a device. Calls come with that device current.
class ScanBackend {
public:
  virtual ~ScanBackend() = default;

  virtual void cut(const ScanCut &step, void *stream) const = 0;
  virtual void clear(const ScanClear &step, void *stream) const = 0;
  virtual void add(const ScanAdd &step, void *stream) const = 0;
  virtual void finish(const ScanFinish &step, void *stream) const = 0;

  virtual size_t availableMemory() const = 0;
  /// Returns a function that waits for the work which the stream has now.
  virtual std::function<void()> mark(void *stream) const = 0;
};

const ScanBackend &cpuScanBackend();
const ScanBackend &cudaScanBackend();

} // namespace normrt
