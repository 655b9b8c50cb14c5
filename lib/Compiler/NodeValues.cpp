#include "Compiler/NodeValues.h"

#include "NormDialect/NormDialect.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace normc {
namespace {

/// All the ops of an ONNX node have its name. Only what leaves them is the node's value.
bool givesNodeValue(norm::ComputeOp op) {
  return op.getResultRole(0) != norm::OperandRole::Parameter &&
         llvm::any_of(op->getResult(0).getUsers(), [&](Operation *user) {
           return isa<func::ReturnOp>(user) ||
                  (isa<norm::ComputeOp>(user) &&
                   (!isa<NameLoc>(op.getLoc()) || user->getLoc() != op.getLoc()));
         });
}

func::FuncOp findModel(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      return function;
  throw std::runtime_error("the model has no public function");
}

} // namespace

NodeGraph describeNodes(ModuleOp module) {
  func::FuncOp function = findModel(module);
  NodeGraph graph;
  // The nearest nodes that each op's results come from.
  DenseMap<Operation *, std::vector<size_t>> origins;
  auto sourcesOf = [&](ValueRange values) {
    llvm::SetVector<size_t, std::vector<size_t>> sources;
    for (Value value : values)
      sources.insert_range(origins.lookup(value.getDefiningOp()));
    return sources.takeVector();
  };
  for (norm::ComputeOp op : function.getOps<norm::ComputeOp>()) {
    std::vector<size_t> sources = sourcesOf(op->getOperands());
    if (!givesNodeValue(op)) {
      origins[op] = std::move(sources);
      continue;
    }
    origins[op].assign(1, graph.nodes.size());
    auto shape =
        llvm::filter_to_vector(norm::tensorType(op->getResult(0)).getShape(), ShapedType::isStatic);
    graph.nodes.push_back({norm::nodeName(op.getLoc()), op->getName().stripDialect().str(),
                           norm::countElements(shape), std::move(sources)});
  }
  for (Value output : function.front().getTerminator()->getOperands())
    graph.outputSources.push_back(sourcesOf(output));
  return graph;
}

void returnNodeValues(ModuleOp module, size_t first, size_t count) {
  func::FuncOp function = findModel(module);
  Operation *terminator = function.front().getTerminator();
  auto ops = llvm::filter_to_vector(function.getOps<norm::ComputeOp>(), givesNodeValue);
  OpBuilder builder(terminator);
  SmallVector<Value> values;
  for (norm::ComputeOp op : ArrayRef(ops).slice(first, count)) {
    Value value = op->getResult(0);
    // In an f16 model's own type, the reference would overflow on its way out.
    values.push_back(getElementTypeOrSelf(value).isFloat()
                         ? norm::convertElements(builder, op.getLoc(), value, builder.getF32Type())
                         : value);
  }
  terminator->insertOperands(terminator->getNumOperands(), values);
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), terminator->getOperandTypes()));
}

} // namespace normc
