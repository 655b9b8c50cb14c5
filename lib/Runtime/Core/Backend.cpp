#include "Core/Backend.h"

#include "Core/Convolution.h"
#include "Core/Error.h"

namespace normrt {

std::optional<ConvolutionOffer> Backend::chooseKernel(Recipe & /*recipe*/,
                                                      const Convolution & /*convolution*/) {
  return std::nullopt;
}

void Backend::setOption(const std::string &name, const std::string &value) {
  require(name == kArchOption || name == kConvolutionOption || name == kInstanceNormOption,
          "unknown option '", name, "'");
  options[name] = value;
}

std::string Backend::option(const std::string &name) const {
  auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

} // namespace normrt
