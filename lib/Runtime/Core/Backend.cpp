#include "Core/Backend.h"

#include "Core/Error.h"

namespace normrt {

void Backend::setOption(const std::string &name, const std::string &value) {
  require(name == kArchOption || name == kConvolutionOption || name == kInstanceNormOption ||
              name == kCpuConvolutionOption,
          "unknown option '", name, "'");
  options[name] = value;
}

std::string Backend::option(const std::string &name) const {
  auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

} // namespace normrt
