#include "Comparison.h"

#include "Reference.h"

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
  double largest = std::abs(wanted);
  if (!expected.intermediates.empty())
    largest = std::max(largest, std::abs(expected.intermediates[index]));
  double step = std::max(ulp(format.type, largest), ulp(tolerance.workingType, largest));
  return std::abs(decode(format, bits) - wanted) <= tolerance.ulps * step + slack;
}

} // namespace

Tolerance fusedConvolutionTolerance(NormType filterType, bool hasNormalisedSource) {
  return {2, 1e-4 + (hasNormalisedSource ? 2 * ulp(filterType, 1) : 0), 0, filterType};
}

std::string findMismatches(const Bytes &bytes, const Format &format, const Expected &expected,
                           const Tolerance &tolerance) {
  constexpr int64_t kShown = 4;
  const Placement placement(expected.shape, format.layout);
  if (std::pair(std::ssize(bytes), std::ssize(expected.values)) !=
      std::pair(placement.storedElements() * elementBytes(format.type),
                countElements(expected.shape)))
    return "the sizes differ";

  struct Element {
    Shape place;
    uint32_t bits;
    /// Negative in a padding lane.
    int64_t index;
  };
  // The first few of each thread. Large tensors would otherwise keep a GPU waiting for seconds.
  std::vector<Element> shown;
  int64_t wrong = 0;
#pragma omp parallel for collapse(3) reduction(+ : wrong) if (placement.storedElements() > 1 << 18)
  for (int64_t sample = 0; sample < placement.batch; ++sample)
    for (int64_t channel = 0; channel < placement.paddedChannels; ++channel)
      for (int64_t pixel = 0; pixel < placement.plane; ++pixel) {
        uint32_t bits = loadBits(bytes, format.type, placement.offset(sample, channel, pixel));
        int64_t index = channel < placement.channels
                            ? (sample * placement.channels + channel) * placement.plane + pixel
                            : -1;
        bool isRight = index < 0 ? bits == 0 : isClose(bits, format, expected, index, tolerance);
        if (isRight || ++wrong > kShown)
          continue;
#pragma omp critical
        shown.push_back({{sample, channel, pixel}, bits, index});
      }
  if (wrong == 0)
    return "";

  std::ranges::sort(shown, {}, &Element::place);
  shown.resize(std::min(wrong, kShown));
  std::ostringstream report;
  report.precision(9);
  report << wrong << " wrong";
  for (const Element &element : shown) {
    report << "; (n,c,s)=" << toString(element.place) << " is " << decode(format, element.bits);
    if (element.index < 0)
      report << " in a padding lane";
    else
      report << ", not " << expected.values[element.index];
  }
  return report.str();
}

std::string findWrongCoefficients(const Bytes &bytes, const NormStatisticsDesc &desc,
                                  const Array &x, const Array &scale, const Array &bias) {
  const int64_t channels = x.shape[1];
  const Array coefficients = unpack(bytes, {x.shape[0], channels, 3}, {});
  const auto [means, deviations] = reference::statistics(desc, x);
  for (int64_t index = 0; index < std::ssize(means); ++index) {
    const double *found = &coefficients.values[3 * index];
    const double pivot = found[0], gain = found[1], offset = found[2];
    const double mean = means[index], deviation = deviations[index];
    const double gamma = scale.values[index % channels], beta = bias.values[index % channels];
    const double slack = kStatisticsTolerance * std::abs(gamma) + ulp(NORM_F32, offset);
    if (std::abs(pivot - mean) <= kFarthestPivot * deviation &&
        std::abs(gain * deviation - gamma) <= slack &&
        std::abs((mean - pivot) * gain + offset - beta) <= slack)
      continue;
    std::ostringstream report;
    report.precision(9);
    report << "the coefficients of (n,c)=" << toString({index / channels, index % channels})
           << " have the pivot " << pivot << " and stand for the mean "
           << pivot - (offset - beta) / gain << " and the deviation " << gamma / gain << ", not "
           << mean << " and " << deviation;
    return report.str();
  }
  return "";
}

} // namespace normtest
