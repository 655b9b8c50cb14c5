#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMRECOGNIZE
#include "NormDialect/Passes.h.inc"

namespace {

LogicalResult recognizeSilu(MulOp product, PatternRewriter &rewriter) {
  for (unsigned index : {0, 1}) {
    Value x = product->getOperand(index);
    auto gate = product->getOperand(1 - index).getDefiningOp<SigmoidOp>();
    if (gate && gate.getInput() == x && gate.getType() == x.getType() &&
        !isInt8(gate.getType().getElementType()) && !product.getActivation()) {
      rewriter.replaceOpWithNewOp<SiluOp>(product, product.getType(), x);
      return success();
    }
  }
  return rewriter.notifyMatchFailure(product,
                                     "neither factor is the unrounded sigmoid of the other");
}

struct Recognize : impl::NormRecognizeBase<Recognize> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(recognizeSilu);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::norm
