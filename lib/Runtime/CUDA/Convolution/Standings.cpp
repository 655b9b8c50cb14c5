#include "CUDA/Convolution/Standings.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace normrt::cuda {

void rank(Standings &timed) {
  constexpr double kNoise = 0.02;
  const std::string favourite = timed[0].name;
  std::ranges::stable_sort(timed, {}, [&](const Standing &each) {
    return each.microseconds * (each.name == favourite ? 1 - kNoise : 1);
  });
}

std::string toText(const Standings &standings) {
  std::ostringstream text;
  text.exceptions(std::ios::badbit);
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(1);
  for (const Standing &each : standings)
    text << (&each == standings.data() ? "" : " ") << each.name << ' ' << each.microseconds;
  return text.str();
}

Standings fromText(const std::string &text, const Standings &entrants) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  Standings standings;
  for (Standing each{}; words >> each.name; standings.push_back(each))
    if (!(words >> each.microseconds))
      return {};
  if (standings.empty() ||
      std::ranges::find(entrants, standings[0].name, &Standing::name) == entrants.end())
    return {};
  return standings;
}

} // namespace normrt::cuda
