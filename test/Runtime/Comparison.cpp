#include "Comparison.h"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace normtest {
namespace {

bool isClose(uint32_t bits, const Format &format, const Expected &expected, int64_t index,
             const Tolerance &tolerance) {
  double wanted = expected.values[index];
  if (std::isnan(wanted))
    return std::isnan(decode(format, bits));
  if (bits == encode(format, wanted))
    return true;
  if (tolerance.ulps == 0 || std::isinf(wanted))
    return false;

  double magnitude = expected.magnitudes.empty() ? std::abs(wanted) : expected.magnitudes[index];
  double slack = tolerance.relative * magnitude;
  if (format.type == NORM_I8) {
    auto code = int8_t(bits);
    return code >= std::max(int8_t(encode(format, wanted - slack)) - tolerance.codes,
                            format.lowestCode) &&
           code <= std::min(int8_t(encode(format, wanted + slack)) + tolerance.codes,
                            format.highestCode);
  }
  double step = ulp(format.type, wanted);
  if (!expected.intermediates.empty())
    step = std::max(step, ulp(format.type, expected.intermediates[index]));
  return std::abs(decode(format, bits) - wanted) <= tolerance.ulps * step + slack;
}

} // namespace

std::string findMismatches(const Bytes &bytes, const Format &format, const Expected &expected,
                           const Tolerance &tolerance) {
  constexpr int64_t kShown = 4;
  const Placement placement(expected.shape, format.layout);
  if (std::ssize(bytes) != placement.storedElements() * elementBytes(format.type) ||
      std::ssize(expected.values) != countElements(expected.shape))
    return "the sizes differ";

  std::ostringstream report;
  report.precision(9);
  int64_t wrong = 0, index = 0;
  for (int64_t sample = 0; sample < placement.batch; ++sample)
    for (int64_t channel = 0; channel < placement.paddedChannels; ++channel)
      for (int64_t pixel = 0; pixel < placement.plane; ++pixel) {
        uint32_t bits = loadBits(bytes, format.type, placement.offset(sample, channel, pixel));
        bool isPadding = channel >= placement.channels;
        bool isRight = isPadding ? bits == 0 : isClose(bits, format, expected, index++, tolerance);
        if (isRight || ++wrong > kShown)
          continue;
        report << "; (n,c,s)=" << toString({sample, channel, pixel}) << " is "
               << decode(format, bits);
        if (isPadding)
          report << " in a padding lane";
        else
          report << ", not " << expected.values[index - 1];
      }
  return wrong == 0 ? "" : std::to_string(wrong) + " wrong" + report.str();
}

} // namespace normtest
