#include "Dialect/DeadOps.h"
#include "Dialect/Window.h"
#include "NormDialect/Passes.h"
#include "Target/ConvolutionShape.h"
#include "Transforms/Fusion/FusedParts.h"
#include "Transforms/Fusion/Int8Filter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMKEEPINT8
#include "NormDialect/Passes.h.inc"

namespace {

/// Walks back from a convolution's input, in the reverse of the loader's order.
class CodeFinder {
public:
  CodeFinder(const Convolution &convolution, const CostModel &costs, const Repetitions &repetitions)
      : form(plainForm(convolution)) {
    if (!passQuantization())
      return;
    if (auto pad = tensor().getDefiningOp<PadOp>();
        pad && !(absorbPad(form, pad, costs) && passQuantization()))
      return;
    if (auto resize = tensor().getDefiningOp<ResizeOp>();
        resize && absorbResize(form, 0, resize, repetitions))
      passQuantization();
  }

  /// The one that goes furthest back. Its source holds codes.
  std::optional<ConvolutionForm> found;

private:
  Value &tensor() { return form.sources[0].tensor; }

  /// Rounding changes nothing if the values turn out to be dequantised from the same type. Returns
  /// whether to look further.
  bool passQuantization() {
    auto dequantize = tensor().getDefiningOp<DequantizeOp>();
    if (!dequantize)
      return true;
    const Value codes = dequantize.getInput();
    // A narrower type would round the codes' values.
    if (!dequantize.getType().getElementType().isF32() ||
        (found && getElementTypeOrSelf(found->sources[0].tensor) != getElementTypeOrSelf(codes)))
      return false;
    tensor() = codes;
    found = form;
    auto quantize = codes.getDefiningOp<QuantizeOp>();
    tensor() = quantize ? quantize.getInput() : codes;
    return bool(quantize);
  }

  ConvolutionForm form;
};

void convolveCodes(const Convolution &convolution, const ConvolutionForm &form, Int8Filter filter) {
  OpBuilder builder(convolution.op);
  const Value codes = form.sources[0].tensor;
  for (float &step : filter.steps)
    step *= float(cast<quant::UniformQuantizedType>(getElementTypeOrSelf(codes)).getScale());
  FusedParts parts{.filter = filter.createCodes(builder),
                   .scale = createFloats(builder, convolution.op->getLoc(),
                                         {1, std::ssize(filter.steps)}, filter.steps),
                   .sources = {{.tensor = codes}}};
  convolution.op->replaceAllUsesWith(createFused(builder, convolution, form, parts));
}

struct KeepInt8 : impl::NormKeepInt8Base<KeepInt8> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.walk([](DequantizeOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return;
    const CostModel costs({}, function);
    const Repetitions repetitions = findRepetitions(function);
    function.walk([&](ConvolutionOp op) {
      const RankedTensorType filter = op.getFilter().getType();
      if (op.getGroups() != 1 || !filter.hasStaticShape() ||
          countElements(filter.getShape().drop_front()) > normtarget::kMostIntegerProducts)
        return;
      const Convolution convolution = Convolution::of(op);
      if (const auto form = CodeFinder(convolution, costs, repetitions).found)
        if (auto codes = Int8Filter::recover(op.getFilter()))
          convolveCodes(convolution, *form, *std::move(codes));
    });
    eraseDeadOps(function);
  }
};

} // namespace
} // namespace mlir::norm
