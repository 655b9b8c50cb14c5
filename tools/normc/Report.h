#pragma once

#include "Compiler/ModelError.h"
#include "Device.h"
#include "llvm/Support/JSON.h"

namespace normc {

/// With control characters spelled out, so that a name in a model cannot command the terminal.
std::string printable(llvm::StringRef text, bool keepsLines = false);

/// What the compiler decided for a model.
class Description {
public:
  explicit Description(const Model &model);

  llvm::SmallVector<int64_t> nominalShape(size_t input) const;
  bool computesIn(llvm::StringRef type) const;
  /// The names of the float convolutions that it quantises.
  std::vector<std::string> layersFittedToInt8() const;
  /// What `--precision` was, or empty.
  llvm::StringRef askedPrecision() const { return plan.getString("precision").value_or(""); }
  /// Whether it computes as `--precision` asks. Exact f32 will do for tf32.
  bool hasPrecision(llvm::StringRef precision) const;
  /// Records the inputs that the workspace is for.
  void setWorkspace(size_t bytes, llvm::ArrayRef<NormTensor> inputs);

  void printJson(llvm::raw_ostream &out) const;
  void printTable(llvm::raw_ostream &out) const;

private:
  llvm::json::Object plan;
};

/// On one line.
void printJsonError(llvm::raw_ostream &out, llvm::StringRef message, llvm::ArrayRef<Fault> faults);

} // namespace normc
