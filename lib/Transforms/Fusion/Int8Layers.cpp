#include "Transforms/Fusion/Int8Layers.h"

#include "Dialect/OpSupport.h"
#include "NormDialect/Constants.h"
#include "Target/ConvolutionShape.h"
#include "Transforms/Fusion/Int8Filter.h"

#include <cmath>

namespace mlir::norm {
namespace {

constexpr StringLiteral kNoGain = "it would be no faster";

bool givesOutput(Value result) {
  return llvm::all_of(result.getUsers(), [](Operation *user) {
    return !isa<ComputeOp>(user) ||
           (isa<CastOp, SoftmaxOp, TransposeOp, ReshapeOp, ActivationOp>(user) &&
            givesOutput(user->getResult(0)));
  });
}

/// Empty if nothing stands in the way.
StringRef findObstacle(Operation *op, const ChannelRanges &ranges) {
  auto convolution = dyn_cast<ConvolutionOp>(op);
  if (!convolution)
    return "it is transposed";
  if (convolution.getGroups() != 1)
    return "it has groups";
  if (!ranges.contains(convolution.getInput()))
    return "no norm gives the ranges of its input";
  if (givesOutput(convolution))
    return "it gives an output";
  const std::vector<float> weights = floatsOf(convolution.getFilter());
  if (weights.empty() || !llvm::all_of(weights, [](float weight) { return std::isfinite(weight); }))
    return "its filter is not a finite constant";
  // Fewer channels leave lanes idle, and fewer products for each value wait for memory.
  constexpr int64_t kLeastChannels = 16, kLeastProductsPerValue = 64;
  const ArrayRef<int64_t> shape = convolution.getFilter().getType().getShape();
  if (std::min(shape[0], shape[1]) < kLeastChannels ||
      std::ssize(weights) < kLeastProductsPerValue * (shape[0] + shape[1]))
    return kNoGain;
  return std::ssize(weights) / shape[0] > normtarget::kMostIntegerProducts
             ? "its sums could overflow"
             : "";
}

} // namespace

ChannelRanges findInt8Layers(Operation *function, StringRef only) {
  const ChannelRanges ranges = findChannelRanges(function);
  ChannelRanges layers;
  function->walk([&](Operation *op) {
    if (!isa<ConvolutionOp, ConvolutionTransposeOp>(op))
      return;
    const StringRef obstacle = !only.empty() && nodeName(op->getLoc()) != only
                                   ? "another node was asked for"
                                   : findObstacle(op, ranges);
    if (obstacle.empty())
      layers[op->getResult(0)] = ranges.at(op->getOperand(0));
    op->setDiscardableAttr(
        NormDialect::kReasonAttribute,
        StringAttr::get(op->getContext(),
                        "stays in " + elementName(tensorType(op->getResult(0)).getElementType()) +
                            " because " + (obstacle.empty() ? StringRef(kNoGain) : obstacle)));
  });
  return layers;
}

void quantizeParts(OpBuilder &builder, Location location, FusedParts &parts, ArrayRef<float> ranges,
                   DenseMap<Value, Value> &extremes) {
  const Int8Filter filter = Int8Filter::quantize(parts.filter, ranges);
  SmallVector<Value> measures;
  SmallVector<float> slopes;
  SmallVector<Type> fitted;
  for (const FusedConvolutionOp::Source &source : parts.sources) {
    Value &own = extremes[source.tensor];
    if (!own) {
      const OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointAfterValue(source.tensor);
      own = ExtremesOp::create(builder, source.tensor.getLoc(),
                               extremesType(tensorType(source.tensor)), source.tensor);
    }
    measures.push_back(own);
    if (source.coefficients)
      measures.push_back(source.coefficients);
    slopes.push_back(negativeSlope(toFunction(source.activation)));
    fitted.push_back(coefficientsType(tensorType(source.tensor)));
  }
  const int64_t outputs = std::ssize(filter.steps), batch = tensorType(measures[0]).getDimSize(0);
  const Value rangeTable = createFloats(builder, location, {std::ssize(ranges)}, ranges);
  auto fit = FitInt8Op::create(
      builder, location, RankedTensorType::get({batch, outputs}, builder.getF32Type()), fitted,
      rangeTable, createFloats(builder, location, {outputs}, filter.steps), measures, slopes);
  parts.filter = filter.createCodes(builder);
  parts.scale = fit.getScale();
  for (auto [source, coefficients] : llvm::zip_equal(parts.sources, fit.getCoefficients()))
    source.coefficients = coefficients;
}

void absorbExtremes(Operation *function) {
  SmallVector<ExtremesOp> ops;
  function->walk([&](ExtremesOp op) { ops.push_back(op); });
  for (ExtremesOp op : ops) {
    auto producer = op.getInput().getDefiningOp<FusedConvolutionOp>();
    if (!producer || producer.getResult() != op.getInput() || producer.getExtremes())
      continue;
    const unsigned index = producer.getCoefficients() ? 2 : 1;
    SmallVector<Type> types(producer->getResultTypes());
    types.insert(types.begin() + index, op.getType());
    SmallVector<Value> replaced(producer->getResults());
    replaced.insert(replaced.begin() + index, op);
    OpBuilder builder(producer);
    auto wider = FusedConvolutionOp::create(builder, producer.getLoc(), types,
                                            producer->getOperands(), producer.getProperties(),
                                            producer->getDiscardableAttrDictionary().getValue());
    for (auto [original, replacement] : llvm::zip_equal(replaced, wider->getResults()))
      original.replaceAllUsesWith(replacement);
    op.erase();
    producer.erase();
  }
}

} // namespace mlir::norm
