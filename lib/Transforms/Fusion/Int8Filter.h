// A convolution's filter as int8 codes, with a step for each output channel.
#pragma once

#include "NormDialect/NormDialect.h"

namespace mlir::norm {

class Int8Filter {
public:
  /// For inputs that are divided by their ranges. The filter is constant and finite.
  static Int8Filter quantize(Value filter, ArrayRef<float> ranges);
  /// Absent unless the filter is a constant that was dequantised from such codes.
  static std::optional<Int8Filter> recover(Value filter);

  Value createCodes(OpBuilder &builder) const;

  std::vector<float> steps;

private:
  explicit Int8Filter(Value filter) : filter(filter) {}
  void appendChannel(ArrayRef<float> weights, float step);

  Value filter;
  std::vector<char> codes;
};

Value createFloats(OpBuilder &builder, Location location, ArrayRef<int64_t> shape,
                   ArrayRef<float> values);

} // namespace mlir::norm
