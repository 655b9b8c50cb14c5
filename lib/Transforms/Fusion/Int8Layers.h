// Which convolutions of a float model may multiply in int8, and how one comes to.
#pragma once

#include "Transforms/Fusion/FusedParts.h"

namespace mlir::norm {

/// Returns FusionFacts' `int8Ranges`. Gives every convolution the reason that holds if it stays in
/// floats. `only` is empty, or the one node that is wanted.
ChannelRanges findInt8Layers(Operation *function, StringRef only);

/// Gives the parts an int8 filter, and sources that fit. `extremes` holds those that exist.
void quantizeParts(OpBuilder &builder, Location location, FusedParts &parts, ArrayRef<float> ranges,
                   DenseMap<Value, Value> &extremes);

/// Has each fused convolution find the extremes of its own result.
void absorbExtremes(Operation *function);

} // namespace mlir::norm
