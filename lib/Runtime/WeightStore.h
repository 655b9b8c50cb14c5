#pragma once

#include "Backend.h"

#include <mutex>
#include <tuple>

namespace normrt {

/// An input known at creation, or something computed from such inputs. It is made only if a kernel
/// needs it, and only if no other plan of the model has made it already.
struct Constant {
  /// Names the host data and everything done to it.
  std::string key;
  std::function<Memory()> make;
};

/// The packed weights of a model, on every device that has run it.
class WeightStore {
public:
  Memory get(const Backend &backend, const Constant &constant) {
    std::scoped_lock lock(mutex);
    Memory &memory = packed[{backend.device(), backend.ordinal(), constant.key}];
    if (!memory)
      memory = constant.make();
    return memory;
  }

private:
  std::mutex mutex;
  std::map<std::tuple<NormDevice, int, std::string>, Memory> packed;
};

} // namespace normrt
