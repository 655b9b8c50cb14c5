#include "Workspace.h"

#include "Recipe.h"

#include <algorithm>
#include <numeric>

namespace normrt {

// The largest buffers go first, each into the lowest gap that it fits.
WorkspaceLayout layOutWorkspace(const std::vector<Lifetime> &buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t id) { return buffers[id].bytes; });

  using Range = std::pair<size_t, size_t>;
  struct Step {
    std::vector<Range> live, starting;
  };
  std::vector<Step> steps;
  WorkspaceLayout layout{std::vector<size_t>(buffers.size())};
  for (size_t id : order) {
    const Lifetime &buffer = buffers[id];
    if (buffer.bytes == 0)
      break;
    steps.resize(std::max<size_t>(steps.size(), buffer.lastStep + 1));
    std::vector<Range> taken = steps[buffer.firstStep].live;
    for (size_t step = buffer.firstStep + 1; step <= buffer.lastStep; ++step)
      taken.insert(taken.end(), steps[step].starting.begin(), steps[step].starting.end());
    std::ranges::sort(taken);

    size_t bytes = roundUp(int64_t(buffer.bytes), kBufferAlignment), offset = 0;
    for (auto [begin, end] : taken) {
      if (offset + bytes <= begin)
        break;
      offset = std::max(offset, end);
    }
    steps[buffer.firstStep].starting.emplace_back(offset, offset + bytes);
    for (size_t step = buffer.firstStep; step <= buffer.lastStep; ++step)
      steps[step].live.emplace_back(offset, offset + bytes);
    layout.offsets[id] = offset;
    layout.bytes = std::max(layout.bytes, offset + bytes);
  }
  return layout;
}

} // namespace normrt
