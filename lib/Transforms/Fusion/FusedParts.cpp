#include "Transforms/Fusion/FusedParts.h"

namespace mlir::norm {

FusedConvolutionOp createFused(OpBuilder &builder, const Convolution &convolution,
                               const ConvolutionForm &form, FusedParts parts) {
  auto listUnless = [&](int64_t fallback, ArrayRef<int64_t> entries) {
    const bool isDefault = llvm::all_of(entries, [&](int64_t entry) { return entry == fallback; });
    return isDefault ? nullptr : builder.getDenseI64ArrayAttr(entries);
  };
  auto present = [](std::initializer_list<Value> values) {
    return llvm::filter_to_vector<3>(values, [](Value value) { return bool(value); });
  };
  // The convolution comes first, so that the call keeps its name.
  SmallVector<Location> locations{convolution.op->getLoc()};
  for (Operation *op : form.absorbed)
    locations.push_back(op->getLoc());
  if (convolution.add)
    locations.push_back(convolution.add->getLoc());
  for (auto [source, described] : llvm::zip_equal(parts.sources, form.sources))
    source.repeat = listUnless(1, described.repeat);
  parts.sources.resize(NORM_MAX_SOURCES);
  const FusedConvolutionOp::Source &first = parts.sources[0], &second = parts.sources[1];
  InstanceNormOp norm = parts.nextNorm;
  const bool isF32 = convolution.mostPixelsInF16 > 0;
  return FusedConvolutionOp::create(
      builder, builder.getFusedLoc(locations), form.result(convolution).getType(), parts.others,
      parts.filter, present({parts.scale, convolution.bias, convolution.residual}),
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
}

} // namespace mlir::norm
