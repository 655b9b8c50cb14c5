#include "NormDialect/Passes.h"
#include "Transforms/LayoutProblem.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMASSIGNLAYOUTS
#include "NormDialect/Passes.h.inc"

namespace {

/// Leaves types that do not match, until the new conversions are in.
LayoutProblem::FixedUses removeConversions(func::FuncOp function) {
  LayoutProblem::FixedUses fixedUses;
  function.walk([&](Operation *op) {
    for (OpOperand &operand : tensorOperands(op))
      if (!isa<ComputeOp>(op) && operand.get().getDefiningOp<ComputeOp>())
        fixedUses[&operand] = layoutOf(tensorType(operand.get()));
  });
  function.walk([](ConvertLayoutOp op) {
    OpBuilder builder(op);
    RankedTensorType type = op.getType();
    Value plain = convertElements(builder, op.getLoc(), op.getInput(), type.getElementType());
    // The result's type may know more sizes than the input's, or fewer.
    if (tensorType(plain).getShape() != type.getShape())
      return;
    op.replaceAllUsesWith(plain);
    op.erase();
  });
  return fixedUses;
}

std::string describeOp(Operation *op) {
  return llvm::formatv("{0} '{1}'", op->getName().stripDialect(), nodeName(op->getLoc()));
}

std::string explainConversion(Value tensor, Operation *user, RankedTensorType wanted) {
  Operation *producer = tensor.getDefiningOp();
  StringRef from = layoutName(tensorType(tensor)), to = layoutName(wanted);
  std::string source = isa_and_nonnull<ComputeOp>(producer)
                           ? llvm::formatv("{0} is best in {1}", describeOp(producer), from).str()
                           : llvm::formatv("the input is {0}", from).str();
  if (isa<func::ReturnOp>(user))
    return llvm::formatv("{0}, and the output is {1}", source, to);
  return llvm::formatv("{0}, and {1} {2} {3}", source, describeOp(user),
                       isa<ComputeOp>(user) ? "is best in" : "takes", to);
}

void applyLayouts(const LayoutProblem &problem, const LayoutProblem::Assignment &assignment) {
  for (Value tensor : problem.tensors) {
    SmallVector<std::pair<OpOperand *, Layout>> uses;
    for (OpOperand &use : tensor.getUses())
      uses.emplace_back(&use, problem.neededLayout(use, assignment));
    Layout produced = problem.producedLayout(tensor, assignment);
    tensor.setType(withLayout(tensorType(tensor), produced));

    std::array<Value, kLayoutCount> versions;
    versions[size_t(produced)] = tensor;
    OpBuilder builder(tensor.getContext());
    builder.setInsertionPointAfterValue(tensor);
    for (auto [use, layout] : uses) {
      Value &version = versions[size_t(layout)];
      if (!version) {
        RankedTensorType type = withLayout(tensorType(tensor), layout);
        auto conversion = ConvertLayoutOp::create(builder, tensor.getLoc(), type, tensor);
        conversion->setDiscardableAttr(NormDialect::kReasonAttribute,
                                       builder.getStringAttr(explainConversion(tensor, use->getOwner(), type)));
        version = conversion;
      }
      use->set(version);
    }
  }
}

bool changesOnlyElements(Operation *op) {
  return isa_and_nonnull<ConversionOp>(op) && !isa<ConvertLayoutOp>(op);
}

/// A conversion that moves elements can change their type on the way, for nothing.
void absorbElementConversion(ConvertLayoutOp op) {
  if (op.isView())
    return;
  Operation *before = op.getInput().getDefiningOp();
  Operation *after = op->hasOneUse() ? *op->user_begin() : nullptr;
  if (changesOnlyElements(before) && before->hasOneUse()) {
    op.getInputMutable().assign(before->getOperand(0));
    before->erase();
  } else if (changesOnlyElements(after)) {
    op.getResult().setType(cast<RankedTensorType>(after->getResult(0).getType()));
    after->replaceAllUsesWith(op);
    after->erase();
  }
}

struct AssignLayouts : impl::NormAssignLayoutsBase<AssignLayouts> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    FailureOr<Target> target = Target::parse(device, arch, function.getLoc());
    if (failed(target))
      return signalPassFailure();

    LayoutProblem::FixedUses fixedUses = removeConversions(function);
    CostModel costs(*target, function);
    LayoutProblem problem(function, costs, std::move(fixedUses));
    FactorGraph::Solution solution = problem.solve(maxTableSize);
    applyLayouts(problem, solution.values);

    SmallVector<ConvertLayoutOp> conversions;
    function.walk([&](ConvertLayoutOp op) { conversions.push_back(op); });
    llvm::for_each(conversions, absorbElementConversion);

    if (!solution.isExact) {
      emitRemark(function.getLoc(), "the graph is too tangled for an exact search; some layouts are a guess");
      function->setDiscardableAttr(NormDialect::kHeuristicAttribute, UnitAttr::get(&getContext()));
    }
  }
};

} // namespace
} // namespace mlir::norm
