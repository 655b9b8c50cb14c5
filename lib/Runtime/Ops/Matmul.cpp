#include "Ops/Ops.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace normrt {
namespace {

using Shape = std::vector<int64_t>;

/// The axes before the matrices, with ones in front to make `count`.
Shape leadingSizes(const Tensor &tensor, int count) {
  Shape sizes(count, 1);
  std::copy_backward(tensor.sizes, tensor.sizes + tensor.rank - 2, sizes.end());
  return sizes;
}

int64_t product(const Shape &sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// The rows and columns of the matrices that a tensor stands for.
std::pair<int64_t, int64_t> matrixSizes(const Tensor &tensor, bool isTransposed) {
  const int64_t *sizes = tensor.sizes + tensor.rank - 2;
  return isTransposed ? std::pair(sizes[1], sizes[0]) : std::pair(sizes[0], sizes[1]);
}

/// All but the types and the strides.
MatmulProblem readProblem(const NormMatmulDesc &desc, const Tensor &a, const Tensor &b,
                          const Tensor &y) {
  requireFloat(a, "the first operand");
  requireFloat(b, "the second operand");
  requireFloat(y, "the output");
  require(a.rank >= 2 && b.rank >= 2, "the operands must have rank 2 or more, but are ", a, " and ",
          b);
  const auto [rows, depth] = matrixSizes(a, desc.transposeA != 0);
  const auto [depthOfB, columns] = matrixSizes(b, desc.transposeB != 0);
  require(depth == depthOfB, "cannot multiply ", a, " by ", b, ": the inner sizes are ", depth,
          " and ", depthOfB);
  const int leading = std::max(a.rank, b.rank) - 2;
  Shape shape = leadingSizes(a, leading);
  const Shape ofB = leadingSizes(b, leading);
  for (int axis = 0; axis < leading; ++axis) {
    require(shape[axis] == ofB[axis] || shape[axis] == 1 || ofB[axis] == 1,
            "cannot broadcast the leading axes of ", a, " and ", b);
    shape[axis] = shape[axis] == 1 ? ofB[axis] : shape[axis];
  }
  shape.insert(shape.end(), {rows, columns});
  requireShape(y, shape, "the output");
  return {.batch = product(leadingSizes(y, leading)),
          .rows = rows,
          .columns = columns,
          .depth = depth,
          .transposeA = desc.transposeA != 0,
          .transposeB = desc.transposeB != 0,
          .allowTf32 = readAllowTf32(desc.allowTf32)};
}

Operand linear(Recipe &recipe, const Operand &operand, NormType type) {
  return converted(recipe, operand, {type, operand.tensor.shape()});
}

Operand reshaped(const Operand &operand, const Shape &shape) {
  return operand.as(operand.tensor.withShape(shape));
}

/// Leaves a linear operand with one matrix, or one for each of y's. Returns the stride between
/// them.
int64_t broadcast(Recipe &recipe, Operand &operand, const Tensor &y) {
  const auto [rows, columns] = matrixSizes(operand.tensor, false);
  Shape mine = leadingSizes(operand.tensor, y.rank - 2), all = leadingSizes(y, y.rank - 2);
  if (product(mine) == 1)
    return 0;
  if (mine != all) {
    mine.insert(mine.end(), {rows, columns});
    all.insert(all.end(), {rows, columns});
    operand = expanded(recipe, reshaped(operand, mine), all);
  }
  return rows * columns;
}

/// One product with b transposed is a convolution of `rows` samples of one pixel.
bool addAsConvolution(Recipe &recipe, const MatmulProblem &problem, const Operand &a,
                      const Operand &b, Epilogue epilogue) {
  if (problem.batch != 1 || problem.transposeA || !problem.transposeB)
    return false;
  epilogue.output = reshaped(epilogue.output, {problem.rows, problem.columns, 1});
  return addIfOffered(recipe, {.sources = {{reshaped(a, {problem.rows, problem.depth, 1})}},
                               .filter = reshaped(b, {problem.columns, problem.depth, 1}),
                               .window = {.spatialRank = 1, .groups = 1},
                               .type = a.tensor.type,
                               .layout = NORM_LINEAR,
                               .epilogue = epilogue});
}

/// Into a linear `y`.
void multiply(Recipe &recipe, MatmulProblem problem, Activation activation,
              const OpOperands &operands, const Operand &y) {
  const Operand output = reshaped(y, {problem.batch * problem.rows, problem.columns});
  Epilogue epilogue{.activation = activation, .output = output};
  if (operands.inputs.size() == 3)
    epilogue.bias = operands.inputs[2];
  if (problem.depth == 0) {
    fill(recipe, output, 0);
    return addEpilogue(recipe, output, epilogue);
  }

  const NormType rounding = operands.inputs[0].tensor.type;
  problem.type = recipe.backend.productType(rounding);
  problem.outputType = y.tensor.type == problem.type ? problem.type : NORM_F32;
  Operand a = linear(recipe, operands.inputs[0], problem.type);
  Operand b = linear(recipe, linear(recipe, operands.inputs[1], rounding), problem.type);
  problem.strideA = broadcast(recipe, a, y.tensor);
  problem.strideB = broadcast(recipe, b, y.tensor);
  if (problem.strideB == 0 && !problem.transposeA) {
    problem.rows *= std::exchange(problem.batch, 1);
    problem.strideA = 0;
  }
  if (problem.strideB == 0 && b.constant && !problem.transposeB) {
    // Products are fastest along the rows of both operands.
    b = reshaped(b, {1, problem.depth, problem.columns});
    b = converted(recipe, b, b.tensor.withLayout(NORM_CHANNEL_LAST));
    b = b.as({problem.type, {problem.columns, problem.depth}});
    problem.transposeB = true;
  }
  if (addAsConvolution(recipe, problem, a, b, epilogue))
    return;
  const Operand result = staging(recipe, output, output.tensor.withType(problem.outputType));
  recipe.add(recipe.backend.matmul(problem), {a, b}, {result});
  addEpilogue(recipe, result, epilogue);
}

} // namespace

void addMatmul(Recipe &recipe, const NormMatmulDesc &desc, const OpOperands &operands) {
  operands.requireCounts(2, 3);
  const Operand &output = operands.outputs[0];
  const MatmulProblem problem =
      readProblem(desc, operands.inputs[0].tensor, operands.inputs[1].tensor, output.tensor);
  if (operands.inputs.size() == 3)
    requirePerChannel(operands.inputs[2].tensor, problem.columns, "the bias");
  const Activation activation = readActivation(desc.activation, desc.activationBeta);
  if (output.tensor.empty())
    return;
  const Operand y = staging(recipe, output, output.tensor.withLayout(NORM_LINEAR));
  multiply(recipe, problem, activation, operands, y);
  deliver(recipe, y, output);
}

} // namespace normrt
