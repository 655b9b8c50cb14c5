#pragma once

#include "Check.h"

namespace normc {

/// What `normc check` found.
struct CheckReport {
  struct Input {
    std::string name;
    /// Empty if it was random.
    std::string file;
    llvm::SmallVector<int64_t> shape;
  };

  /// Only the outputs count: a node's value may never exist in the plan that is checked.
  bool passed() const;

  void printJson(llvm::raw_ostream &out) const;
  void printText(llvm::raw_ostream &out, bool listsNodes) const;

  std::string device, plan, precision;
  unsigned seed = 0;
  double tolerance = 0;
  std::vector<Input> inputs;
  std::vector<Difference> outputs, int8Layers;
  NodeComparison inside;
};

} // namespace normc
