#include "Conversion/Linalg/Emitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::norm {
namespace {

/// Every axis of the smaller rank stands alone, but for `axis`, which is two.
SmallVector<ReassociationIndices> pairedAt(int64_t axis, int64_t smallerRank) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t index : llvm::seq(smallerRank))
    groups.push_back({index > axis ? index + 1 : index});
  groups[axis].push_back(axis + 1);
  return groups;
}

bool areAllZero(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes, [](const Size &size) { return size.staticValue() == 0; });
}

} // namespace

SmallVector<OpFoldResult> Emitter::mixed(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) {
    return size.isStatic() ? OpFoldResult(getIndexAttr(size.staticValue())) : size.dynamicValue();
  });
}

SmallVector<AffineExpr> Emitter::loops(int64_t count) {
  return SmallVector<AffineExpr>(getMultiDimIdentityMap(count).getResults());
}

Scalar Emitter::position(int64_t loop) { return wrap(linalg::IndexOp::create(*this, loop)); }

SmallVector<Scalar> Emitter::positions(int64_t count) {
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t loop) { return position(loop); });
}

Scalar Emitter::load(const Scalar &stored, Type element) {
  if (auto int8 = dyn_cast<quant::UniformQuantizedType>(element))
    return (stored.to(getF32Type()) - double(int8.getZeroPoint())) * int8.getScale();
  return element.isF16() || element.isBF16() ? stored.to(getF32Type()) : stored;
}

Scalar Emitter::store(const Scalar &real, Type element) {
  auto int8 = dyn_cast<quant::UniformQuantizedType>(element);
  if (!int8)
    return (element.isF16() || element.isBF16() ? real.to(getF32Type()) : real).to(element);
  Scalar code = (real / int8.getScale()).apply<math::RoundEvenOp>() + double(int8.getZeroPoint());
  auto lowest = double(int8.getStorageTypeMin());
  // The comparison gives NaN the lowest code.
  Scalar raised = choose(code > lowest, code, lowest);
  return min(raised, double(int8.getStorageTypeMax())).to(getI8Type());
}

Scalar Emitter::elementAt(Value tensor, ArrayRef<Scalar> indices) {
  auto values = llvm::map_to_vector(indices, [](const Scalar &index) { return index.get(); });
  return wrap(tensor::ExtractOp::create(*this, tensor, values));
}

ValueRange Emitter::loop(const Scalar &begin, const Scalar &end, ValueRange carried,
                         function_ref<SmallVector<Value>(const Scalar &, ValueRange)> body) {
  auto emitBody = [&](OpBuilder &, Location, Value at, ValueRange values) {
    scf::YieldOp::create(*this, body(wrap(at), values));
  };
  return scf::ForOp::create(*this, begin.get(), end.get(), index(1).get(), carried, emitBody)
      .getResults();
}

Value Emitter::empty(ArrayRef<Size> sizes, Type element) {
  return tensor::EmptyOp::create(*this, staticShape(sizes), storageType(element),
                                 dynamicValues(sizes));
}

Value Emitter::filled(ArrayRef<Size> sizes, Type element, double value) {
  Value init = empty(sizes, element);
  return linalg::FillOp::create(*this, ValueRange{number(value, element).get()}, ValueRange{init})
      .getResult(0);
}

ValueRange Emitter::nest(int64_t loopCount, ArrayRef<Access> operands, ValueRange inits,
                         ArrayRef<AffineExpr> resultIndices,
                         function_ref<SmallVector<Value>(ArrayRef<Scalar>)> body) {
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const auto &[tensor, indices] : operands) {
    inputs.push_back(tensor.value);
    maps.push_back(
        AffineMap::get(loopCount, 0, indices.empty() ? loops(tensor.rank()) : indices, context));
  }
  maps.append(inits.size(), AffineMap::get(loopCount, 0, resultIndices, context));
  auto iterators = llvm::map_to_vector(llvm::seq(loopCount), [&](int64_t loop) {
    return maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                             : utils::IteratorType::reduction;
  });
  // This builder is the one that the callback gets, moved into the body.
  auto emitBody = [&](OpBuilder &, Location, ValueRange arguments) {
    SmallVector<Scalar> elements;
    for (auto [index, argument] : llvm::enumerate(arguments))
      elements.push_back(index < operands.size()
                             ? load(wrap(argument), operands[index].tensor.element)
                             : wrap(argument));
    linalg::YieldOp::create(*this, body(elements));
  };
  return linalg::GenericOp::create(*this, TypeRange(inits), inputs, inits, maps, iterators,
                                   emitBody)
      .getResults();
}

Value Emitter::map(ArrayRef<Size> sizes, Type element, ArrayRef<Access> operands, Formula formula) {
  return nest(std::ssize(sizes), operands, empty(sizes, element), loops(std::ssize(sizes)),
              [&](ArrayRef<Scalar> elements) {
                return SmallVector<Value>{store(formula(elements.drop_back()), element).get()};
              })[0];
}

Value Emitter::accumulate(int64_t loopCount, ArrayRef<Access> operands, const Access &init,
                          Formula formula) {
  return nest(
      loopCount, operands, init.tensor.value,
      init.indices.empty() ? loops(init.tensor.rank()) : init.indices,
      [&](ArrayRef<Scalar> elements) { return SmallVector<Value>{formula(elements).get()}; })[0];
}

Value Emitter::reduce(ArrayRef<Access> operands, ArrayRef<int64_t> axes, Type element, double start,
                      Formula formula) {
  const Tensor &first = operands.front().tensor;
  Value init = filled(dropAxes(sizesOf(first.value), axes), element, start);
  return accumulate(first.rank(), operands, {init, dropAxes(loops(first.rank()), axes)}, formula);
}

Value Emitter::gather(Value tensor, ArrayRef<Size> sizes,
                      function_ref<Scalar(int64_t, const Scalar &)> source) {
  return map(sizes, tensorType(tensor).getElementType(), {}, [&](ArrayRef<Scalar>) {
    SmallVector<Scalar> indices;
    for (int64_t axis : llvm::seq(std::ssize(sizes)))
      indices.push_back(source(axis, position(axis)));
    return elementAt(tensor, indices);
  });
}

Value Emitter::convert(const Tensor &tensor, Type element) {
  if (tensor.element == element)
    return tensor.value;
  return map(sizesOf(tensor.value), element, {{tensor, {}}},
             [](ArrayRef<Scalar> elements) { return elements[0]; });
}

Value Emitter::withShape(Value tensor, ArrayRef<int64_t> shape) {
  if (tensorType(tensor).getShape() == shape)
    return tensor;
  return tensor::CastOp::create(*this, tensorType(tensor).clone(shape), tensor);
}

Value Emitter::transpose(Value tensor, ArrayRef<int64_t> axes) {
  if (llvm::is_sorted(axes))
    return tensor;
  SmallVector<Size> from = sizesOf(tensor);
  auto sizes = llvm::map_to_vector(axes, [&](int64_t axis) { return from[axis]; });
  Value init = empty(sizes, tensorType(tensor).getElementType());
  return linalg::TransposeOp::create(*this, tensor, init, axes)->getResult(0);
}

Value Emitter::pad(Value tensor, ArrayRef<Size> before, ArrayRef<Size> after, double value) {
  if (areAllZero(before) && areAllZero(after))
    return tensor;
  return tensor::PadOp::create(*this, Type(), tensor, mixed(before), mixed(after),
                               number(value, tensorType(tensor).getElementType()).get());
}

Value Emitter::slice(Value tensor, ArrayRef<Size> starts, ArrayRef<Size> sizes,
                     ArrayRef<Size> steps) {
  SmallVector<Size> ones(sizes.size(), 1);
  return createOrFold<tensor::ExtractSliceOp>(tensor, mixed(starts), mixed(sizes),
                                              mixed(steps.empty() ? ArrayRef(ones) : steps));
}

Value Emitter::split(Value tensor, int64_t axis, const Size &outer) {
  SmallVector<Size> sizes = sizesOf(tensor);
  sizes[axis] = sizes[axis] / outer;
  sizes.insert(sizes.begin() + axis, outer);
  return tensor::ExpandShapeOp::create(*this, tensorType(tensor).clone(staticShape(sizes)), tensor,
                                       pairedAt(axis, tensorType(tensor).getRank()), mixed(sizes));
}

Value Emitter::merge(Value tensor, int64_t axis) {
  return tensor::CollapseShapeOp::create(*this, tensor,
                                         pairedAt(axis, tensorType(tensor).getRank() - 1));
}

} // namespace mlir::norm
