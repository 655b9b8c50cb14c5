#include "NormDialect/Passes.h"
#include "Transforms/Fusion/FusionProblem.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMFUSECONVOLUTIONS
#include "NormDialect/Passes.h.inc"

namespace {

/// The plan names the function's original ops and values, so the new ops are first built beside
/// them, and take over their uses only at the end.
class FusionRewriter {
public:
  explicit FusionRewriter(func::FuncOp function) : function(function), builder(function) {}

  void rewrite(const FusionPlan &plan) {
    for (InstanceNormOp norm : plan.splitNorms)
      split(norm);
    for (const FusionPlan::Fusion &fusion : plan.fusions)
      fuse(fusion);
    for (auto [original, replacement] : replacements) {
      Value(original).replaceAllUsesWith(replacement);
      erasable.insert(original.getDefiningOp());
    }
    function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op->use_empty() && erasable.contains(op))
        op->erase();
    });
  }

private:
  void split(InstanceNormOp norm) {
    builder.setInsertionPoint(norm);
    auto statistics = StatisticsOp::create(
        builder, norm.getLoc(), coefficientsType(norm.getInput().getType()), norm.getInput(),
        norm.getScale(), norm.getBias(), norm.getEpsilonAttr(), norm.getGroupsAttr());
    auto apply = ApplyOp::create(builder, norm.getLoc(), norm.getType(), norm.getInput(),
                                 statistics, norm.getResidual(), norm.getActivationAttr(),
                                 norm.getFinalActivationAttr());
    coefficients[norm] = statistics;
    replacements.emplace_back(norm, apply);
    erasable.insert(apply);
  }

  /// Null if the entries are all the default.
  DenseI64ArrayAttr listUnless(int64_t fallback, ArrayRef<int64_t> entries) {
    bool isDefault = llvm::all_of(entries, [&](int64_t entry) { return entry == fallback; });
    return isDefault ? nullptr : builder.getDenseI64ArrayAttr(entries);
  }

  FusedConvolutionOp::Source load(ConvolutionForm::Source source) {
    return {source.tensor, coefficients.lookup(source.norm),
            source.norm ? source.norm.getActivationAttr() : nullptr, listUnless(1, source.repeat)};
  }

  void fuse(FusionPlan::Fusion fusion) {
    auto &[convolution, form, norm] = fusion;
    Value result = form.resultCast ? form.resultCast.getResult() : convolution.result();
    // The convolution comes first, so that the call keeps its name.
    SmallVector<Location> locations{convolution.op->getLoc()};
    for (Operation *op : form.absorbed)
      locations.push_back(op->getLoc());
    FusedConvolutionOp::Source first = load(form.sources[0]), second;
    if (form.sources.size() > 1)
      second = load(form.sources[1]);

    builder.setInsertionPoint(convolution.op);
    auto fused = FusedConvolutionOp::create(
        builder, builder.getFusedLoc(locations), result.getType(),
        norm ? coefficients[norm].getType() : nullptr, convolution.filter, convolution.bias,
        first.tensor, first.coefficients, second.tensor, second.coefficients,
        norm ? norm.getScale() : nullptr, norm ? norm.getBias() : nullptr, first.activation,
        first.repeat, second.activation, second.repeat,
        convolution.isTransposed ? builder.getUnitAttr() : nullptr,
        listUnless(1, convolution.strides), listUnless(1, convolution.dilations),
        listUnless(0, form.padBefore), listUnless(0, form.padAfter),
        form.padMode ? PadModeAttr::get(builder.getContext(), *form.padMode) : nullptr,
        convolution.activation, norm ? norm.getEpsilonAttr() : nullptr,
        norm ? norm.getGroupsAttr() : nullptr);

    replacements.emplace_back(result, fused.getResult());
    if (norm)
      replacements.emplace_back(coefficients[norm], fused.getCoefficients());
    erasable.insert(convolution.op);
    erasable.insert_range(form.absorbed);
    for (Operation *op : form.absorbed)
      for (Value operand : op->getOperands())
        offerSizeArithmetic(operand);
  }

  /// What computed an absorbed resize's sizes may now be unused.
  void offerSizeArithmetic(Value root) {
    SmallVector<Value> pending{root};
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      Operation *op = value.getDefiningOp();
      if (op && !isa<ShapedType>(value.getType()) && isPure(op) && erasable.insert(op).second)
        llvm::append_range(pending, op->getOperands());
    }
  }

  func::FuncOp function;
  OpBuilder builder;
  /// Of each split norm.
  DenseMap<Operation *, Value> coefficients;
  SmallVector<std::pair<Value, Value>> replacements;
  /// Ops that go if nothing uses them any more.
  DenseSet<Operation *> erasable;
};

struct FuseConvolutions : impl::NormFuseConvolutionsBase<FuseConvolutions> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    const std::optional<Target> target = findTarget(function, device, arch);
    if (!target)
      return signalPassFailure();
    // On the CPU the runtime composes a fused call from the kernels that it would replace.
    if (target->isCuda)
      FusionRewriter(function).rewrite(planFusions(function, CostModel(*target, function)));
  }
};

} // namespace
} // namespace mlir::norm
