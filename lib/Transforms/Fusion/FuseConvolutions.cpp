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
    applied[norm] = apply;
    replacements.emplace_back(norm, apply);
    erasable.insert(apply);
  }

  /// Null if the entries are all the default.
  DenseI64ArrayAttr listUnless(int64_t fallback, ArrayRef<int64_t> entries) {
    bool isDefault = llvm::all_of(entries, [&](int64_t entry) { return entry == fallback; });
    return isDefault ? nullptr : builder.getDenseI64ArrayAttr(entries);
  }

  FusedConvolutionOp::Source load(const ConvolutionForm::Source &source) {
    InstanceNormOp norm = source.norm;
    if (!norm)
      return {.tensor = source.tensor, .repeat = listUnless(1, source.repeat)};
    return {source.tensor,
            coefficients.lookup(norm),
            norm.getActivationAttr(),
            listUnless(1, source.repeat),
            norm.getResidual(),
            norm.getFinalActivationAttr()};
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

    if (convolution.add)
      locations.push_back(convolution.add->getLoc());
    auto present = [](std::initializer_list<Value> values) {
      return llvm::filter_to_vector<2>(values, [](Value value) { return bool(value); });
    };
    const SmallVector<Value, 2> others =
        present({coefficients.lookup(norm),
                 first.residual ? applied.lookup(form.sources[0].norm) : nullptr});
    const bool isF32 = convolution.mostPixelsInF16 > 0;

    builder.setInsertionPoint(convolution.op);
    auto fused = FusedConvolutionOp::create(
        builder, builder.getFusedLoc(locations), result.getType(), ValueRange(others).getTypes(),
        convolution.filter, present({convolution.bias, convolution.residual}),
        present({first.tensor, first.residual}), first.coefficients, second.tensor,
        second.coefficients, norm ? norm.getScale() : nullptr, norm ? norm.getBias() : nullptr,
        first.activation, first.repeat, second.activation, second.repeat,
        convolution.isTransposed ? builder.getUnitAttr() : nullptr,
        listUnless(1, convolution.strides), listUnless(1, convolution.dilations),
        listUnless(0, form.padBefore), listUnless(0, form.padAfter),
        form.padMode ? PadModeAttr::get(builder.getContext(), *form.padMode) : nullptr,
        convolution.activation, norm ? norm.getEpsilonAttr() : nullptr,
        norm ? norm.getGroupsAttr() : nullptr, first.finalActivation, convolution.finalActivation,
        isF32 ? builder.getUnitAttr() : nullptr,
        isF32 ? builder.getI64IntegerAttr(convolution.mostPixelsInF16) : nullptr);

    replacements.emplace_back(result, fused.getResult());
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
  OpBuilder builder;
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
