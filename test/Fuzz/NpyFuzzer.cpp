// Any bytes are refused, or fill exactly the values that their shape has.
#include "normc/NpyReader.h"

#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) try {
  normc::NpyReader reader({reinterpret_cast<const char *>(data), size});
  std::vector<float> values(reader.count());
  reader.decodeInto(values);
  if (values.size() !=
      std::accumulate(reader.shape.begin(), reader.shape.end(), size_t{1}, std::multiplies<>()))
    std::abort();
  return 0;
} catch (const std::runtime_error &) {
  return 0;
}
