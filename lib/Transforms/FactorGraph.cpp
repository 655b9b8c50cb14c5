#include "Transforms/FactorGraph.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <map>
#include <set>

namespace mlir::norm {
namespace {

using Assignment = FactorGraph::Assignment;
using Factor = FactorGraph::Factor;

/// Makes a table by calling `cost` with `values` set to each combination of the variables.
template <class Cost>
Factor tabulate(std::vector<unsigned> variables, const std::vector<unsigned> &domains,
                Assignment &values, Cost cost) {
  Factor factor{std::move(variables), {}};
  for (unsigned variable : factor.variables)
    values[variable] = 0;
  for (bool isDone = false; !isDone;) {
    factor.costs.push_back(cost());
    isDone = llvm::none_of(llvm::reverse(factor.variables), [&](unsigned variable) {
      values[variable] = (values[variable] + 1) % domains[variable];
      return values[variable] != 0;
    });
  }
  return factor;
}

class Eliminator {
public:
  Eliminator(const std::vector<unsigned> &domains, const std::vector<Factor> &initial)
      : domains(domains), values(domains.size()), touching(domains.size()),
        neighbours(domains.size()), tableBits(domains.size()) {
    for (unsigned variable = 0; variable < domains.size(); ++variable)
      queue.emplace(0, variable);
    for (const Factor &factor : initial)
      insert(factor);
  }

  FactorGraph::Solution solve(uint64_t maxTableSize) {
    bool isExact = true;
    while (!queue.empty()) {
      auto [bits, variable] = *queue.begin();
      if (double(bits) <= std::log2(double(maxTableSize)) * kBitFractions) {
        eliminate(variable);
      } else {
        fix(llvm::max_element(neighbours[variable], [&](auto a, auto b) {
              return tableBits[a.first] < tableBits[b.first];
            })->first);
        isExact = false;
      }
    }
    for (const auto &[variable, bucket] : llvm::reverse(eliminated))
      values[variable] = bestValue(variable, bucket).second;
    return {values, isExact};
  }

private:
  /// Logarithms are integers, so that adding and removing a neighbour leaves no residue.
  static constexpr double kBitFractions = 1024;

  double lookUp(const Factor &factor) const {
    size_t index = 0;
    for (unsigned variable : factor.variables)
      index = index * domains[variable] + values[variable];
    return factor.costs[index];
  }

  std::pair<double, unsigned> bestValue(unsigned variable, const std::vector<Factor> &bucket) {
    // Sums in different orders differ in their last bits, which must not decide a tie.
    constexpr double kTie = 1e-12;
    std::pair<double, unsigned> best{INFINITY, 0};
    for (unsigned value = 0; value < domains[variable]; ++value) {
      values[variable] = value;
      double cost = 0;
      for (const Factor &factor : bucket)
        cost += lookUp(factor);
      if (cost + std::abs(cost) * kTie < best.first)
        best = {cost, value};
    }
    return best;
  }

  void link(const Factor &factor, int change) {
    for (unsigned variable : factor.variables) {
      bool isQueued = queue.erase({tableBits[variable], variable}) > 0;
      for (unsigned other : factor.variables) {
        if (other == variable)
          continue;
        int shared = neighbours[variable][other] += change;
        if (shared == (change > 0 ? 1 : 0))
          tableBits[variable] += change * int64_t(std::log2(domains[other]) * kBitFractions);
        if (shared == 0)
          neighbours[variable].erase(other);
      }
      if (isQueued)
        queue.emplace(tableBits[variable], variable);
    }
  }

  void insert(Factor factor) {
    for (unsigned variable : factor.variables)
      touching[variable].insert(factors.size());
    link(factor, 1);
    factors.push_back(std::move(factor));
  }

  /// Takes the variable and its factors out of the graph.
  std::vector<Factor> extract(unsigned variable) {
    queue.erase({tableBits[variable], variable});
    std::vector<Factor> bucket;
    for (size_t id : std::set(touching[variable])) {
      for (unsigned member : factors[id].variables)
        touching[member].erase(id);
      link(factors[id], -1);
      bucket.push_back(std::move(factors[id]));
    }
    return bucket;
  }

  void eliminate(unsigned variable) {
    auto others = llvm::to_vector(llvm::make_first_range(neighbours[variable]));
    std::vector<Factor> bucket = extract(variable);
    insert(tabulate({others.begin(), others.end()}, domains, values,
                    [&] { return bestValue(variable, bucket).first; }));
    eliminated.emplace_back(variable, std::move(bucket));
  }

  /// Gives the variable the value that is best if each factor's other variables all oblige.
  void fix(unsigned variable) {
    std::vector<Factor> bucket = extract(variable);
    auto restrict = [&](const Factor &factor, unsigned value) {
      std::vector<unsigned> others = factor.variables;
      std::erase(others, variable);
      values[variable] = value;
      return tabulate(others, domains, values, [&] { return lookUp(factor); });
    };
    Factor hopes{{variable}, std::vector<double>(domains[variable])};
    for (unsigned value = 0; value < domains[variable]; ++value)
      for (const Factor &factor : bucket)
        hopes.costs[value] += std::ranges::min(restrict(factor, value).costs);
    unsigned chosen = bestValue(variable, {hopes}).second;
    for (const Factor &factor : bucket)
      insert(restrict(factor, chosen));
    values[variable] = chosen;
  }

  const std::vector<unsigned> &domains;
  Assignment values;
  std::vector<Factor> factors;
  /// For each variable: its factors, how many it shares with each neighbour, and the logarithm of
  /// the table that eliminating it would make.
  std::vector<std::set<size_t>> touching;
  std::vector<std::map<unsigned, int>> neighbours;
  std::vector<int64_t> tableBits;
  std::set<std::pair<int64_t, unsigned>> queue;
  std::vector<std::pair<unsigned, std::vector<Factor>>> eliminated;
};

} // namespace

unsigned FactorGraph::addVariable(unsigned choices) {
  domains.push_back(choices);
  return domains.size() - 1;
}

void FactorGraph::addFactor(llvm::ArrayRef<unsigned> variables,
                            llvm::function_ref<double(const Assignment &)> cost) {
  std::vector<unsigned> positions, sizes;
  for (unsigned variable : variables) {
    positions.push_back(positions.size());
    sizes.push_back(domains[variable]);
  }
  Assignment values(variables.size());
  Factor factor = tabulate(positions, sizes, values, [&] { return cost(values); });
  // A variable without a choice would only tie unrelated parts of the graph together.
  factor.variables = variables.vec();
  std::erase_if(factor.variables, [&](unsigned variable) { return domains[variable] == 1; });
  factors.push_back(std::move(factor));
}

FactorGraph::Solution FactorGraph::minimize(uint64_t maxTableSize) const {
  return Eliminator(domains, factors).solve(std::max<uint64_t>(maxTableSize, 1));
}

} // namespace mlir::norm
