#pragma once

#include "NormDialect/Layout.h"
#include "NormDialect/Size.h"

namespace mlir::norm {

/// What a model is planned for. It runs correctly on any device.
struct Target {
  /// From "cpu" or "cuda", and a name such as "sm_90".
  static FailureOr<Target> parse(StringRef device, StringRef arch, Location location);

  bool isCuda = true;
  int arch = 90;
};

/// Kernels whose time is a fixed part and a part for each byte moved.
enum class KernelClass : uint8_t {
  Norm,
  L2Normalize,
  RoiPool,
  Elementwise,
  Transpose,
  Concat,
  Gather
};

struct LayoutChoice {
  /// Of the data operands, and of the data results.
  Layout operands, results;
  double microseconds;
};

/// Estimates times in one function. Dynamic sizes of its inputs take nominal values.
class CostModel {
public:
  CostModel(Target target, Operation *function);

  static int64_t nominalSize(int64_t rank, int64_t axis);
  SmallVector<int64_t> nominalShape(Value tensor) const;
  /// Padding included.
  double bytes(Value tensor, Layout layout) const;

  /// Those that all of the op's data tensors can have. Of two equally fast ones the first wins.
  SmallVector<Layout> possibleLayouts(Operation *op) const;
  /// A choice for each possible layout of an op that reads its operands and writes its results
  /// once.
  SmallVector<LayoutChoice> streamingChoices(Operation *op, KernelClass kernel) const;

  double streamingTime(KernelClass kernel, Value tensor, Layout layout, double bytesMoved) const;
  /// Zero if no element moves.
  double conversionTime(Value tensor, Layout from, Layout to) const;
  /// Of a conversion that an op makes for itself, which also changes the type if `isRetyped`.
  double hiddenConversionTime(Value tensor, Layout from, Layout to, bool isRetyped = false) const;
  /// Of reading a tensor once for its statistics.
  double statisticsTime(Value tensor, Layout layout) const;
  /// `products` counts the multiplications without padding.
  double convolutionTime(Value input, Value result, Layout layout, double products, int64_t groups,
                         bool tf32) const;

private:
  void propagate(Operation *op);

  Target target;
  SizeResolver nominal;
  /// The nominal values of the other scalars from which sizes are computed.
  DenseMap<Value, Attribute> scalars;
};

} // namespace mlir::norm
