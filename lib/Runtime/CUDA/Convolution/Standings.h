// The ways to run one convolution, in order of preference, as they are compared and stored.
#pragma once

#include <string>
#include <vector>

namespace normrt::cuda {

/// As the option cuda.convolution names the composed call.
inline constexpr const char *kComposed = "library";

struct Standing {
  std::string name;
  double microseconds;
};
using Standings = std::vector<Standing>;

/// Sorts timed entrants, of which the first was expected to win. It keeps its place unless another
/// is clearly faster, so that noise seldom changes how a result is rounded.
void rank(Standings &timed);

/// Such as "fused,3,32,patch 318.2 library 702.0", in any locale.
std::string toText(const Standings &standings);
/// Empty unless the text is of that form, and its winner is one of the entrants.
Standings fromText(const std::string &text, const Standings &entrants);

} // namespace normrt::cuda
