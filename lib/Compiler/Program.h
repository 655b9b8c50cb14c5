// From a model's file to a shared library. Every failure is a std::runtime_error that names the
// file.
#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/raw_ostream.h"

#include <map>
#include <memory>
#include <string>

namespace normc {

using InputShapes = std::map<std::string, llvm::SmallVector<int64_t>>;

struct CompileOptions {
  std::string device = "cuda", arch = "sm_90";
  /// Empty keeps the model's own types.
  std::string precision;
};

/// A model in the norm dialect.
class Program {
public:
  /// Reads an .onnx, .mlir or .mlirbc file. `shapes` replace those that it declares.
  Program(const std::string &path, const InputShapes &shapes);
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;
  ~Program();

  void writeText(llvm::raw_ostream &out) const;
  void writeBytecode(llvm::raw_ostream &out) const;
  /// Uses the program up.
  void writeLibrary(const CompileOptions &options, llvm::raw_ostream &out);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace normc
