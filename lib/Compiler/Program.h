// From a model's file to a shared library. Every failure is a std::runtime_error that names the
// file, and a ModelError if the fault is the model's.
#pragma once

#include "NormTarget/Target.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/raw_ostream.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace normc {

class TemporaryFile;

using InputShapes = std::map<std::string, llvm::SmallVector<int64_t>>;

struct CompileOptions {
  normtarget::Target target;
  /// Otherwise each op runs alone and linear, as it was imported.
  bool optimizes = true;
  /// If it is not empty, the one node that the precision int8 is for.
  std::string int8Only;
};

/// A node of the source that computes a tensor when the model runs.
struct NodeInfo {
  std::string name;
  /// The last of the ops that it became.
  std::string op;
  /// Of its value, with each dynamic size taken as 1.
  int64_t elements = 0;
  /// The indices of the nodes that it reads.
  std::vector<size_t> sources;
};

struct NodeGraph {
  /// In the order in which they run.
  std::vector<NodeInfo> nodes;
  /// For each output, the node that gives it, if one does.
  std::vector<std::vector<size_t>> outputSources;
};

/// A model in the norm dialect.
class Program {
public:
  /// Reads an .onnx, .mlir or .mlirbc file. `shapes` replace those that it declares. With the
  /// `precision` that it will be compiled for, weights that cannot fit are refused at once.
  Program(const std::string &path, const InputShapes &shapes,
          std::optional<normtarget::Precision> precision = std::nullopt);
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;
  ~Program();

  NodeGraph nodes() const;
  /// Returns the values of these nodes too, after the outputs. They are then not fused away.
  void exposeNodes(size_t first, size_t count);

  void writeText(llvm::raw_ostream &out) const;
  void writeBytecode(llvm::raw_ostream &out) const;
  /// Uses the program up.
  void writeLibrary(const CompileOptions &options, TemporaryFile &library);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace normc
