// Builds linalg and tensor ops on linear tensors whose sizes may be dynamic.
#pragma once

#include "Conversion/Host/PhysicalTypes.h"
#include "Conversion/Linalg/Scalar.h"
#include "NormDialect/NormDialect.h"

namespace mlir::norm {

/// A linear tensor of an upstream type, and the type that its elements stand for.
struct Tensor {
  Tensor(Value value, Type element) : value(value), element(element) {}
  Tensor(Value value) : Tensor(value, tensorType(value).getElementType()) {} // NOLINT(*-explicit-*)

  int64_t rank() const { return tensorType(value).getRank(); }

  Value value;
  Type element;
};

/// An operand of a loop nest. Without indices, axis i follows loop i.
struct Access {
  Tensor tensor;
  SmallVector<AffineExpr> indices;
};

/// Formulas see int8, f16 and bf16 elements as f32, and their results are rounded once.
class Emitter : public ImplicitLocOpBuilder {
public:
  using Formula = function_ref<Scalar(ArrayRef<Scalar>)>;
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  SmallVector<Size> sizesOf(Value tensor) { return SizeResolver(this).sizesOf(tensor); }
  SmallVector<OpFoldResult> mixed(ArrayRef<Size> sizes);
  SmallVector<AffineExpr> loops(int64_t count);

  Scalar wrap(Value value) { return {value, *this}; }
  Scalar index(const Size &size) { return wrap(size.materialize(*this)); }
  Scalar number(double literal, Type type) {
    return wrap(Scalar(literal).materialize(type, *this));
  }
  /// Inside a formula: the current index of a loop, or of the first few.
  Scalar position(int64_t loop);
  SmallVector<Scalar> positions(int64_t count);
  Scalar load(const Scalar &stored, Type element);
  Scalar store(const Scalar &real, Type element);
  /// As it is stored.
  Scalar elementAt(Value tensor, ArrayRef<Scalar> indices);

  /// An `scf.for`. `body` gets the index and the carried values, and gives the next ones.
  ValueRange loop(const Scalar &begin, const Scalar &end, ValueRange carried,
                  function_ref<SmallVector<Value>(const Scalar &, ValueRange)> body);

  Value empty(ArrayRef<Size> sizes, Type element);
  Value filled(ArrayRef<Size> sizes, Type element, double value);

  /// A `linalg.generic`. `body` gets the operands' elements, and then those of `inits`.
  ValueRange nest(int64_t loopCount, ArrayRef<Access> operands, ValueRange inits,
                  ArrayRef<AffineExpr> resultIndices,
                  function_ref<SmallVector<Value>(ArrayRef<Scalar>)> body);
  Value map(ArrayRef<Size> sizes, Type element, ArrayRef<Access> operands, Formula formula);
  /// `formula` gets the running result last.
  Value accumulate(int64_t loopCount, ArrayRef<Access> operands, const Access &init,
                   Formula formula);
  /// Over `axes` of the first operand, which the result lacks.
  Value reduce(ArrayRef<Access> operands, ArrayRef<int64_t> axes, Type element, double start,
               Formula formula);
  /// `source(axis, position)` is the index that a position of the result reads along that axis.
  Value gather(Value tensor, ArrayRef<Size> sizes,
               function_ref<Scalar(int64_t, const Scalar &)> source);

  Value convert(const Tensor &tensor, Type element);
  /// Changes only which sizes are static.
  Value withShape(Value tensor, ArrayRef<int64_t> shape);
  Value transpose(Value tensor, ArrayRef<int64_t> axes);
  Value pad(Value tensor, ArrayRef<Size> before, ArrayRef<Size> after, double value);
  Value slice(Value tensor, ArrayRef<Size> starts, ArrayRef<Size> sizes, ArrayRef<Size> steps = {});
  /// Makes two axes of one, of which the first has the size `outer`.
  Value split(Value tensor, int64_t axis, const Size &outer);
  /// Makes one axis of `axis` and the next.
  Value merge(Value tensor, int64_t axis);
};

/// `items` without those at `axes`.
template <class T> SmallVector<T> dropAxes(SmallVector<T> items, ArrayRef<int64_t> axes) {
  for (int64_t axis : llvm::reverse(axes))
    items.erase(items.begin() + axis);
  return items;
}

inline SmallVector<int64_t> axisRange(int64_t begin, int64_t end) {
  return llvm::to_vector(llvm::seq(begin, end));
}

} // namespace mlir::norm
