#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace mlir::norm {

/// A number for each variable.
using Choices = std::vector<unsigned>;

/// The standard's distributions differ between libraries, and a seed must name one case.
class Dice {
public:
  explicit Dice(unsigned seed) : engine(seed) {}
  unsigned below(size_t limit) { return engine() % limit; }
  template <class Range> auto pick(const Range &range) { return range[below(std::size(range))]; }

private:
  std::mt19937 engine;
};

template <class Visit> void forEachCombination(const Choices &domains, Visit visit) {
  Choices values(domains.size());
  while (true) {
    visit(values);
    size_t digit = 0;
    for (; digit < values.size() && ++values[digit] == domains[digit]; ++digit)
      values[digit] = 0;
    if (digit == values.size())
      return;
  }
}

template <class Cost> double minimumOver(const Choices &domains, Cost cost) {
  double lowest = INFINITY;
  forEachCombination(domains,
                     [&](const Choices &values) { lowest = std::min(lowest, cost(values)); });
  return lowest;
}

} // namespace mlir::norm
