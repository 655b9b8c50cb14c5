#pragma once

#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// The f32 ops whose results could overflow a 16-bit float, and so stay f32: exponentials, powers
/// and sums, with what is computed from them until it rejoins the network's data. Where they lead
/// only to outputs, as in decoding boxes, that is all the arithmetic around them.
DenseSet<Operation *> findWideOps(ArrayRef<ComputeOp> ops);

} // namespace mlir::norm
