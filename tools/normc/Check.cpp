#include "Check.h"

#include "Compiler/ModelError.h"
#include "Report.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

namespace normc {
namespace {

CompileOptions referenceOptions() {
  return {.target = {.isCuda = false, .precision = normtarget::Precision::F32}, .optimizes = false};
}

Difference compare(std::string name, Array given, Array expected) {
  constexpr NormTensor kPlain{.type = NORM_F32};
  Array result = std::move(given).convertedTo(kPlain),
        reference = std::move(expected).convertedTo(kPlain);
  if (result.shape() != reference.shape())
    throw std::runtime_error("'" + name + "' has the shape " + shapeText(result.shape()) +
                             ", but " + shapeText(reference.shape()) + " in the reference");
  Difference difference{std::move(name)};
  double squaredError = 0, squaredReference = 0;
  for (auto [value, wanted] : llvm::zip_equal(result.floats(), reference.floats())) {
    difference.nonFinite += !std::isfinite(value);
    difference.nonFiniteInReference += !std::isfinite(wanted);
    if (std::isfinite(wanted)) {
      squaredReference += double(wanted) * wanted;
      difference.largest = std::max<double>(difference.largest, std::abs(wanted));
    }
    if (std::isfinite(value) && std::isfinite(wanted))
      squaredError += std::pow(double(value) - wanted, 2);
    else if (value != wanted && !(std::isnan(value) && std::isnan(wanted)))
      squaredError = INFINITY;
  }
  difference.error = std::sqrt(squaredError / (squaredReference > 0 ? squaredReference : 1));
  return difference;
}

/// How many of the nodes to return from one run. All of a 3D U-Net's would take tens of gigabytes.
size_t batchSize(llvm::ArrayRef<NodeInfo> nodes) {
  constexpr int64_t kMostElements = int64_t{1} << 28;
  size_t count = 1;
  for (int64_t total = nodes[0].elements; count < nodes.size(); ++count) {
    total += nodes[count].elements;
    if (total > kMostElements)
      break;
  }
  return count;
}

/// Walks back from the outputs that fail. An error that later nodes erase is not the cause: a
/// sigmoid may saturate, or a recognised norm may not read the squares that overflow.
std::optional<Difference> findFirstParting(const NodeGraph &graph, llvm::ArrayRef<Difference> nodes,
                                           llvm::ArrayRef<Difference> outputs, double tolerance) {
  std::vector<bool> isSuspect(nodes.size());
  auto suspect = [&](llvm::ArrayRef<size_t> sources) {
    for (size_t source : sources)
      isSuspect[source] = true;
  };
  for (auto [output, sources] : llvm::zip_equal(outputs, graph.outputSources))
    if (output.error > tolerance)
      suspect(sources);
  std::optional<Difference> first;
  for (size_t index : llvm::reverse(llvm::seq(nodes.size()))) {
    if (isSuspect[index] && nodes[index].error > tolerance) {
      first = nodes[index];
      suspect(graph.nodes[index].sources);
    }
  }
  return first;
}

} // namespace

std::string coarsestType(const Model &model, const CompileOptions &options) {
  Description description(model);
  for (const char *type : {"int8", "bf16", "f16", "tf32"})
    if (nameOf(options.target.precision) == type || description.computesIn(type))
      return type;
  return "f32";
}

double defaultTolerance(llvm::StringRef type) {
  return llvm::StringSwitch<double>(type)
      .Case("int8", 5e-2)
      .Case("bf16", 3e-2)
      .Cases({"f16", "tf32"}, 1e-2)
      .Default(1e-3);
}

std::vector<Array> Checker::run(const Device &on, const Model &compiled) const try {
  return Execution(on, compiled, inputs).run();
} catch (const std::runtime_error &error) {
  throw ModelError(path, error.what());
}

std::vector<Difference> Checker::compareWithReference(const Model &compiled) {
  std::vector<Array> results = run(device, compiled);
  if (wanted.empty()) {
    Program source(path, shapes);
    wanted = run(Device(NORM_CPU), Model(source, referenceOptions(), /*cacheFolder=*/""));
  }
  std::vector<Difference> differences;
  for (auto [port, result, reference] : llvm::zip_equal(model.outputs, results, wanted))
    differences.push_back(compare(port.name, std::move(result), reference));
  return differences;
}

std::vector<Difference> Checker::compareOutputs() { return compareWithReference(model); }

std::vector<Difference> Checker::compareInt8Layers() {
  std::vector<Difference> layers;
  CompileOptions alone = options;
  for (const std::string &node : Description(model).layersFittedToInt8()) {
    alone.int8Only = node;
    Program source(path, shapes);
    layers.push_back(std::ranges::max(
        compareWithReference(Model(source, alone, /*cacheFolder=*/"")), {}, &Difference::error));
    layers.back().name = node;
  }
  std::ranges::stable_sort(layers, std::greater(), &Difference::error);
  return layers;
}

InputShapes Checker::fixedShapes() const {
  InputShapes fixed = shapes;
  for (auto [port, input] : llvm::zip_equal(model.inputs, inputs))
    if (port.shape() != input.shape())
      fixed[port.name] = llvm::to_vector(input.shape());
  return fixed;
}

std::vector<Array> Checker::nodeValues(const Device &on, const CompileOptions &how, size_t first,
                                       size_t count) const {
  Program source(path, fixedShapes());
  source.exposeNodes(first, count);
  std::vector<Array> values = run(on, Model(source, how, /*cacheFolder=*/""));
  values.erase(values.begin(), values.begin() + std::ssize(model.outputs));
  return values;
}

NodeComparison Checker::compareNodes(llvm::ArrayRef<Difference> outputs, double tolerance) const {
  NodeGraph graph = Program(path, fixedShapes()).nodes();
  llvm::ArrayRef<NodeInfo> nodes = graph.nodes;
  std::vector<Difference> differences;
  while (differences.size() < nodes.size()) {
    size_t first = differences.size(), count = batchSize(nodes.drop_front(first));
    std::vector<Array> results = nodeValues(device, options, first, count);
    std::vector<Array> references = nodeValues(Device(NORM_CPU), referenceOptions(), first, count);
    for (auto [node, result, reference] :
         llvm::zip_equal(nodes.slice(first, count), results, references)) {
      differences.push_back(compare(node.name, std::move(result), std::move(reference)));
      differences.back().op = node.op;
    }
  }
  return {differences, findFirstParting(graph, differences, outputs, tolerance)};
}

} // namespace normc
