#include "NormDialect/Passes.h"
#include "Transforms/Fusion/FusionProblem.h"
#include "Transforms/Fusion/Int8Layers.h"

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
  FusionRewriter(func::FuncOp function, const FusionFacts &facts)
      : function(function), facts(facts), builder(function) {}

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
    applied[norm] = apply;
    replacements.emplace_back(norm, apply);
    erasable.insert(apply);
  }

  FusedConvolutionOp::Source load(const ConvolutionForm::Source &source) {
    InstanceNormOp norm = source.norm;
    if (!norm)
      return {source.tensor};
    return {source.tensor, coefficients.lookup(norm), norm.getActivationAttr(),
            nullptr,       norm.getResidual(),        norm.getFinalActivationAttr()};
  }

  void fuse(const FusionPlan::Fusion &fusion) {
    const auto &[convolution, form, norm] = fusion;
    FusedParts parts{.filter = convolution.filter, .nextNorm = norm};
    for (const ConvolutionForm::Source &source : form.sources)
      parts.sources.push_back(load(source));
    SmallVector<Value> others{coefficients.lookup(norm), parts.sources[0].residual
                                                             ? applied.lookup(form.sources[0].norm)
                                                             : nullptr};
    llvm::erase(others, Value());
    llvm::append_range(parts.others, ValueRange(others).getTypes());

    builder.setInsertionPoint(convolution.op);
    if (form.isInt8) {
      quantizeParts(builder, convolution.op->getLoc(), parts,
                    facts.int8Ranges.at(convolution.op->getResult(0)), extremes);
      erasable.insert(convolution.filter.getDefiningOp());
    }
    FusedConvolutionOp fused = createFused(builder, convolution, form, parts);
    if (Attribute reason = convolution.op->getDiscardableAttr(NormDialect::kReasonAttribute);
        reason && !form.isInt8)
      fused->setDiscardableAttr(NormDialect::kReasonAttribute, reason);

    replacements.emplace_back(form.result(convolution), fused.getResult());
    for (auto [original, replacement] : llvm::zip_equal(others, fused.getOthers()))
      replacements.emplace_back(original, replacement);
    erasable.insert(convolution.op);
    erasable.insert(convolution.add);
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
  const FusionFacts &facts;
  OpBuilder builder;
  DenseMap<Value, Value> extremes;
  /// Of each split norm.
  DenseMap<Operation *, Value> coefficients, applied;
  SmallVector<std::pair<Value, Value>> replacements;
  /// Ops that go if nothing uses them any more.
  DenseSet<Operation *> erasable;
};

struct FuseConvolutions : impl::NormFuseConvolutionsBase<FuseConvolutions> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    const std::optional<Target> target = findTarget(function, device, arch, precision);
    if (!target)
      return signalPassFailure();
    const bool isInt8 = target->precision == Precision::Int8;
    if (!target->isCuda && !isInt8)
      return;
    const CostModel costs(*target, function);
    const FusionFacts facts(function, costs,
                            isInt8 ? findInt8Layers(function, int8Only) : ChannelRanges());
    FusionRewriter(function, facts).rewrite(planFusions(function, facts));
    absorbExtremes(function);
  }
};

} // namespace
} // namespace mlir::norm
