#include "Dialect/DeadOps.h"
#include "Dialect/FormulaBuilder.h"
#include "Functions/Table.h"
#include "NormDialect/Constants.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMFUSEELEMENTWISE
#include "NormDialect/Passes.h.inc"

namespace {

Type resultElement(Operation *op) { return tensorType(op->getResult(0)).getElementType(); }

/// Of linear floats.
bool canBeSteps(Operation *op) {
  auto isPlain = [](Value tensor) {
    return tensorType(tensor).getElementType().isFloat() && !tensorType(tensor).getEncoding();
  };
  return isa_and_nonnull<ComputeOp>(op) &&
         (isa<FormulaOp>(op) || normfunctions::findStep(op->getName().stripDialect())) &&
         llvm::all_of(op->getOperands(), isPlain) && isPlain(op->getResult(0));
}

/// The ops that end in one of them, and that nothing else needs.
class Chain {
public:
  explicit Chain(Operation *last) : last(last) {
    members.insert(last);
    // An op may be met again, once its other users have joined.
    for (size_t next = 0; next < members.size(); ++next)
      for (Value operand : members[next]->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            canJoin(producer) && members.insert(producer) && !spell().fits())
          members.pop_back();
  }

  /// One other op runs faster in its own kernel, and a cast may yet join a change of layout.
  bool pays() const {
    return llvm::count_if(members, std::not_fn(llvm::IsaPred<CastOp>)) > 1 ||
           llvm::any_of(members, llvm::IsaPred<FormulaOp>);
  }

  /// Leaves the members without users.
  void replace() const {
    OpBuilder builder(last);
    const SmallVector<Operation *> ordered = inOrder();
    const auto locations = llvm::map_to_vector(ordered, [](Operation *op) { return op->getLoc(); });
    last->replaceAllUsesWith(
        spell().create(builder, builder.getFusedLoc(locations), last->getResult(0).getType()));
  }

  SmallVector<Operation *> inOrder() const {
    SmallVector<Operation *> ordered(members.getArrayRef());
    llvm::sort(ordered, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return ordered;
  }

  FormulaBuilder spell() const {
    FormulaBuilder formula;
    DenseMap<Value, FormulaBuilder::Term> computed;
    for (Operation *op : inOrder()) {
      auto terms =
          llvm::map_to_vector(op->getOperands(), [&](Value operand) -> FormulaBuilder::Term {
            if (computed.contains(operand))
              return computed.at(operand);
            const std::optional<float> number = uniformValue(operand);
            const bool isOne = llvm::all_of(tensorType(operand).getShape(),
                                            [](int64_t size) { return size == 1; });
            return number && isOne ? FormulaBuilder::Term(*number) : operand;
          });
      computed[op->getResult(0)] = addSteps(formula, op, terms);
    }
    return formula;
  }

private:
  /// Rounding to a narrower type than the user's is part of what the model computes.
  bool canJoin(Operation *op) const {
    auto takesIt = [&](Operation *user) {
      return members.contains(user) &&
             (resultElement(op).isF32() ||
              (resultElement(op) == resultElement(user) && !isa<CastOp>(user)));
    };
    return canBeSteps(op) && op->getBlock() == last->getBlock() &&
           tensorType(op->getResult(0)).getShape() == tensorType(last->getResult(0)).getShape() &&
           llvm::all_of(op->getUsers(), takesIt);
  }

  static FormulaBuilder::Term activated(FormulaBuilder &formula, FormulaBuilder::Term x,
                                        ActivationAttr function) {
    const normfunctions::StepRow *row =
        function ? normfunctions::findStep(stringifyActivationKind(function.getKind())) : nullptr;
    if (!row)
      return x;
    const FormulaBuilder::Term operands[]{x, function.getAlpha(), function.getBeta()};
    return formula.add(row->mnemonic, ArrayRef(operands).take_front(row->operands));
  }

  static FormulaBuilder::Term addSteps(FormulaBuilder &formula, Operation *op,
                                       SmallVector<FormulaBuilder::Term> terms) {
    if (isa<CastOp>(op))
      return terms[0];
    if (auto function = dyn_cast<ActivationOp>(op))
      return activated(formula, terms[0], function.asActivation());
    auto inner = dyn_cast<FormulaOp>(op);
    if (!inner)
      return activated(formula, formula.add(op->getName().stripDialect(), terms),
                       op->getAttrOfType<ActivationAttr>("activation"));
    for (const NormStep &step : inner.readSteps()) {
      const normfunctions::StepRow &row = *normfunctions::findStep(step);
      const auto operands = llvm::map_to_vector(llvm::seq(row.operands), [&](int index) {
        return step.operands[index] == NORM_NUMBER ? step.numbers[index]
                                                   : terms[step.operands[index]];
      });
      terms.push_back(formula.add(row.mnemonic, operands));
    }
    return terms.back();
  }

  Operation *last;
  SetVector<Operation *> members;
};

/// An input that no step reads may still give the result its shape.
bool readsEveryInput(Operation *op) {
  auto formula = dyn_cast<FormulaOp>(op);
  return !formula || llvm::all_of(llvm::seq(int(op->getNumOperands())),
                                  [steps = formula.readSteps()](int input) {
                                    return llvm::any_of(steps, [&](const NormStep &step) {
                                      return llvm::is_contained(step.operands, input);
                                    });
                                  });
}

/// Brings a cast to the formula that it can join.
void castBeforeReshape(ReshapeOp view) {
  auto cast = view->hasOneUse() ? dyn_cast<CastOp>(*view->user_begin()) : nullptr;
  if (!cast || !view.getInput().hasOneUse() || !view.getInput().getDefiningOp<FormulaOp>() ||
      cast.getType().getShape() != view.getType().getShape())
    return;
  OpBuilder builder(view);
  view.getInputMutable().assign(
      convertElements(builder, cast.getLoc(), view.getInput(), cast.getType().getElementType()));
  view.getResult().setType(cast.getType());
  cast.replaceAllUsesWith(view.getResult());
  cast.erase();
}

struct FuseElementwise : impl::NormFuseElementwiseBase<FuseElementwise> {
  void runOnOperation() override {
    SmallVector<ReshapeOp> views;
    getOperation().walk([&](ReshapeOp op) { views.push_back(op); });
    llvm::for_each(views, castBeforeReshape);
    SmallVector<Operation *> ops;
    getOperation().walk([&](ComputeOp op) {
      if (canBeSteps(op) || (isa<CastOp>(*op) && !tensorType(op->getResult(0)).getEncoding()))
        ops.push_back(op);
    });
    SetVector<Operation *> replaced;
    for (Operation *op : llvm::reverse(ops)) {
      if (replaced.contains(op))
        continue;
      if (const Chain chain(op);
          chain.pays() && chain.spell().fits() && llvm::all_of(chain.inOrder(), readsEveryInput)) {
        chain.replace();
        for (Operation *member : chain.inOrder()) {
          member->dropAllReferences();
          replaced.insert(member);
        }
      }
    }
    for (Operation *op : replaced)
      op->erase();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::norm
