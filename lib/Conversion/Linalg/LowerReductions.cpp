// The ops that sum along an axis: reduce, softmax, layer norm, matmul and attention.
#include "Conversion/Linalg/Lowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numeric>

namespace mlir::norm {
namespace {

Value reduceMaxima(Emitter &emit, const Tensor &input, ArrayRef<int64_t> axes) {
  return emit.reduce({{input, {}}}, axes, emit.getF32Type(), -INFINITY,
                     [](ArrayRef<Scalar> terms) { return max(terms[1], terms[0]); });
}

/// In f32.
Value multiplyMatrices(MatmulOp op, Lowering &emit) {
  int64_t rank = std::ssize(emit.resultSizes);
  Value zeros = emit.filled(emit.resultSizes, emit.getF32Type(), 0);
  if (rank == 2) {
    auto matrix = [&](Value operand, bool isTransposed) {
      Value value = emit.operand(operand).value;
      return isTransposed ? emit.transpose(value, {1, 0}) : value;
    };
    SmallVector<Value> matrices{matrix(op.getLhs(), op.getTransposeLhs()),
                                matrix(op.getRhs(), op.getTransposeRhs())};
    return linalg::MatmulOp::create(emit, TypeRange{zeros.getType()}, matrices, ValueRange{zeros})
        .getResult(0);
  }
  auto matrices = [&](Value operand, int64_t rows, int64_t columns, bool isTransposed) {
    int64_t ownRank = tensorType(operand).getRank();
    Access access = emit.broadcast(operand, rank - ownRank, ownRank - 2);
    access.indices.push_back(emit.getAffineDimExpr(isTransposed ? columns : rows));
    access.indices.push_back(emit.getAffineDimExpr(isTransposed ? rows : columns));
    return access;
  };
  return emit.accumulate(rank + 1,
                         {matrices(op.getLhs(), rank - 2, rank, op.getTransposeLhs()),
                          matrices(op.getRhs(), rank, rank - 1, op.getTransposeRhs())},
                         {zeros, {}},
                         [](ArrayRef<Scalar> terms) { return terms[2] + terms[0] * terms[1]; });
}

Value lowerReduce(ReduceOp op, Lowering &emit) {
  Type f64 = emit.getF64Type();
  Tensor input = emit.operand(op.getInput());
  ReduceKind kind = op.getKind();
  auto addTerm = [&](ArrayRef<Scalar> terms) {
    Scalar x = terms[0].to(f64);
    return terms[1] + (kind == ReduceKind::l2 ? x * x : x);
  };
  Value totals = kind == ReduceKind::max
                     ? reduceMaxima(emit, input, op.getAxes())
                     : emit.reduce({{input, {}}}, op.getAxes(), f64, 0, addTerm);
  SmallVector<Size> sizes = emit.resolver.sizesOf(op.getInput());
  Size count = 1;
  for (int64_t axis : op.getAxes())
    count = count * sizes[axis];
  return emit.mapResult({{totals, dropAxes(emit.loops(input.rank()), op.getAxes())}},
                        [&](ArrayRef<Scalar> total) {
                          if (kind == ReduceKind::mean)
                            return total[0] / emit.index(max(count, 1)).to(f64);
                          return kind == ReduceKind::l2 ? total[0].apply<math::SqrtOp>() : total[0];
                        });
}

Value emitSoftmax(Emitter &emit, const Tensor &input, int64_t axis, Type element) {
  Type f32 = emit.getF32Type(), f64 = emit.getF64Type();
  const SmallVector<Size> sizes = emit.sizesOf(input.value);
  SmallVector<AffineExpr> others = dropAxes(emit.loops(input.rank()), axis);
  Value powers =
      emit.map(sizes, f32, {{input, {}}, {reduceMaxima(emit, input, axis), others}},
               [](ArrayRef<Scalar> pair) { return (pair[0] - pair[1]).apply<math::ExpOp>(); });
  Value sums = emit.reduce({{powers, {}}}, axis, f64, 0,
                           [&](ArrayRef<Scalar> terms) { return terms[1] + terms[0].to(f64); });
  return emit.map(sizes, element, {{powers, {}}, {sums, others}},
                  [&](ArrayRef<Scalar> pair) { return pair[0] / pair[1].to(f32); });
}

Value lowerSoftmax(SoftmaxOp op, Lowering &emit) {
  return emitSoftmax(emit, emit.operand(op.getInput()), int64_t(op.getAxis()), emit.resultElement);
}

Value lowerLayerNorm(LayerNormOp op, Lowering &emit) {
  const Type f64 = emit.getF64Type();
  const Access input{emit.operand(op.getInput()), {}};
  const SmallVector<AffineExpr> pixel = dropAxes(emit.loops(input.tensor.rank()), 1);
  const AffineExpr channel = emit.getAffineDimExpr(1);
  const Scalar count = emit.index(emit.resultSizes[1]).to(f64);
  const Access sums{
      emit.reduce({input}, 1, f64, 0,
                  [&](ArrayRef<Scalar> terms) { return terms[1] + terms[0].to(f64); }),
      pixel};
  auto centred = [&](ArrayRef<Scalar> terms) { return terms[0].to(f64) - terms[1] / count; };
  const Value squares = emit.reduce({input, sums}, 1, f64, 0, [&](ArrayRef<Scalar> terms) {
    const Scalar x = centred(terms);
    return terms[2] + x * x;
  });
  return emit.mapResult({input,
                         sums,
                         {squares, pixel},
                         {emit.operand(op.getScale()), {channel}},
                         {emit.operand(op.getBias()), {channel}}},
                        [&](ArrayRef<Scalar> terms) {
                          const Scalar spread = terms[2] / count + op.getEpsilon().convertToFloat();
                          const Scalar gain =
                              choose(equals(spread, 0), 0,
                                     terms[3].to(f64) / spread.apply<math::SqrtOp>());
                          return centred(terms) * gain + terms[4].to(f64);
                        });
}

/// Upstream has no fused form, so this keeps all the scores.
Value lowerAttention(AttentionOp op, Lowering &emit) {
  const Type f32 = emit.getF32Type();
  const int64_t rank = std::ssize(emit.resultSizes), row = rank - 2, column = rank - 1;
  auto matrices = [&](const Tensor &tensor, int64_t down, int64_t across) {
    Access access{tensor, emit.loops(row)};
    access.indices.append({emit.getAffineDimExpr(down), emit.getAffineDimExpr(across)});
    return access;
  };
  auto multiply = [&](const Tensor &lhs, const Access &rhs, ArrayRef<Size> sizes) {
    return emit.accumulate(rank + 1, {matrices(lhs, row, rank), rhs},
                           {emit.filled(sizes, f32, 0), {}},
                           [](ArrayRef<Scalar> terms) { return terms[2] + terms[0] * terms[1]; });
  };
  SmallVector<Size> sizes = emit.resultSizes;
  sizes.back() = emit.resolver.sizesOf(op.getKeys())[row];
  SmallVector<Access> terms{{multiply(emit.operand(op.getQueries()),
                                      matrices(emit.operand(op.getKeys()), column, rank), sizes),
                             {}}};
  for (Value bias : op.getBiases()) {
    terms.push_back(emit.broadcast(bias, 0, column));
    terms.back().indices.push_back(emit.getAffineDimExpr(column));
  }
  const Value scores = emit.map(sizes, f32, terms, [&](ArrayRef<Scalar> elements) {
    return std::accumulate(elements.begin() + 1, elements.end(),
                           elements[0] * op.getScale().convertToFloat());
  });
  return emit.convert(multiply(emitSoftmax(emit, scores, column, f32),
                               matrices(emit.operand(op.getValues()), rank, column),
                               emit.resultSizes),
                      emit.resultElement);
}

Value lowerMatmul(MatmulOp op, Lowering &emit) {
  Value products = multiplyMatrices(op, emit);
  if (!op.getBias() && !op.getActivation())
    return emit.convert(products, emit.resultElement);
  SmallVector<Access> accesses{{products, {}}};
  if (op.getBias())
    accesses.push_back(
        {emit.operand(op.getBias()), {emit.getAffineDimExpr(emit.resultSizes.size() - 1)}});
  return emit.mapResult(accesses, [&](ArrayRef<Scalar> terms) {
    return activate(op.getBias() ? terms[0] + terms[1] : terms[0], op.getActivationAttr());
  });
}

} // namespace

void attachReductionLowerings(MLIRContext &context) {
  attachLowerings<lowerReduce, lowerSoftmax, lowerLayerNorm, lowerMatmul, lowerAttention>(context);
}

} // namespace mlir::norm
