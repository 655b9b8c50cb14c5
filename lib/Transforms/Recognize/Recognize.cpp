#include "NormDialect/Passes.h"
#include "Transforms/Recognize/Spellings.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMRECOGNIZE
#include "NormDialect/Passes.h.inc"

namespace {

struct Recognize : impl::NormRecognizeBase<Recognize> {
  void runOnOperation() override {
    KnownSizes sizes(getOperation());
    auto config = GreedyRewriteConfig().setUseTopDownTraversal().setListener(&sizes);
    // A norm looks ahead from its root, so all that follows must be in its one form first.
    for (bool findsNorms : {false, true}) {
      RewritePatternSet patterns(&getContext());
      addActivationSpellings(patterns);
      addArithmeticSpellings(patterns);
      addShapeSpellings(patterns, sizes);
      if (findsNorms) {
        addAttentionSpellings(patterns, sizes);
        addNormSpellings(patterns, sizes);
      }
      if (failed(applyPatternsGreedily(getOperation(), std::move(patterns),
                                       config.setMaxIterations(GreedyRewriteConfig::kNoLimit))))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace mlir::norm
