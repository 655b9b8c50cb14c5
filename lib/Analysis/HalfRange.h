// Which f32 convolutions lose nothing by multiplying in f16, where TensorFloat-32 is allowed. The
// two have the same mantissa, so it is a question of range: a norm's result has a bound, whatever
// the network's input is.
#pragma once

#include "Analysis/Repetitions.h"

namespace mlir::norm {

/// For each such convolution, the most pixels that a sample of its input may have.
using HalfRanges = DenseMap<Operation *, int64_t>;

HalfRanges findHalfRanges(Operation *function, const Repetitions &repetitions);

} // namespace mlir::norm
