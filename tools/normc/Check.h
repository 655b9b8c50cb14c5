// Compares a plan with the reference: the unoptimised plan, in f32 on the CPU.
#pragma once

#include "Device.h"

namespace normc {

/// How a tensor differs from the reference's.
struct Difference {
  std::string name;
  /// Empty for an output.
  std::string op;
  /// The norm of the difference over that of the reference. Values that are not finite make it
  /// infinite, unless the reference has the same ones.
  double error = 0;
  /// The reference's largest finite magnitude.
  double largest = 0;
  int64_t nonFinite = 0, nonFiniteInReference = 0;
};

struct NodeComparison {
  /// In the order in which they run.
  std::vector<Difference> nodes;
  /// The first node whose error stays above the tolerance all the way to an output that fails.
  std::optional<Difference> firstParting;
};

/// "int8", "bf16", "f16", "tf32" or "f32": the first of them that the model rounds to.
std::string coarsestType(const Model &model, const CompileOptions &options);
double defaultTolerance(llvm::StringRef type);

class Checker {
public:
  /// `model` was compiled from `path`, `shapes` and `options`. It and `inputs` must outlive this.
  Checker(std::string path, InputShapes shapes, Device device, CompileOptions options,
          const Model &model, llvm::ArrayRef<Array> inputs)
      : path(std::move(path)), shapes(std::move(shapes)), device(std::move(device)),
        options(std::move(options)), model(model), inputs(inputs) {}

  std::vector<Difference> compareOutputs();
  /// For each layer that the model runs in int8, the worst output's difference with that layer
  /// alone in int8. The largest comes first.
  std::vector<Difference> compareInt8Layers();
  /// `outputs` are what compareOutputs() gave. The values come from other plans than the model's,
  /// since one that is returned cannot be fused into its users.
  NodeComparison compareNodes(llvm::ArrayRef<Difference> outputs, double tolerance) const;

private:
  std::vector<Difference> compareWithReference(const Model &compiled);
  std::vector<Array> run(const Device &on, const Model &compiled) const;
  /// The shapes of the inputs at hand, with which the size of each node is known.
  InputShapes fixedShapes() const;
  std::vector<Array> nodeValues(const Device &on, const CompileOptions &how, size_t first,
                                size_t count) const;

  std::string path;
  InputShapes shapes;
  Device device;
  CompileOptions options;
  const Model &model;
  llvm::ArrayRef<Array> inputs;
  /// The reference's outputs, once they are known.
  std::vector<Array> wanted;
};

} // namespace normc
