#pragma once

#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// How far each channel of a tensor is likely to reach from zero, whatever the input is. That
/// follows from the parameters of the norms before it. Each range is positive. They only share out
/// the codes of int8 between the channels, so a wrong one costs accuracy and clips nothing.
using ChannelRanges = DenseMap<Value, std::vector<float>>;

ChannelRanges findChannelRanges(Operation *function);

} // namespace mlir::norm
