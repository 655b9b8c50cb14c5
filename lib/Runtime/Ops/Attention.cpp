#include "Core/Visits.h"
#include "Ops/Ops.h"

namespace normrt {
namespace {

using Shape = std::vector<int64_t>;

Shape withLastTwo(const Tensor &tensor, int64_t rows, int64_t columns) {
  Shape shape(tensor.sizes, tensor.sizes + tensor.rank - 2);
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

void checkAttention(const NormAttentionDesc &desc, const OpOperands &operands) {
  operands.requireCounts(3, 3 + NORM_MAX_ATTENTION_BIASES);
  const Tensor &q = operands.inputs[0].tensor, &v = operands.inputs[2].tensor;
  require(std::isfinite(desc.scale), "the scale is ", desc.scale);
  requireFloat(operands.outputs[0].tensor, "the output");
  for (const Operand &input : operands.inputs) {
    requireFloat(input.tensor, "an input");
    require(q.rank >= 2 && input.tensor.rank == q.rank,
            "the inputs must have one rank of 2 or more, but there are ", q, " and ", input.tensor);
  }
  const int last = q.rank - 1;
  const int64_t queries = q.sizes[last - 1], keys = v.sizes[last - 1];
  requireShape(operands.inputs[1].tensor, withLastTwo(q, keys, q.sizes[last]), "the keys");
  requireShape(v, withLastTwo(q, keys, v.sizes[last]), "the values");
  requireShape(operands.outputs[0].tensor, withLastTwo(q, queries, v.sizes[last]), "the output");
  for (size_t index = 3; index < operands.inputs.size(); ++index) {
    const Tensor &bias = operands.inputs[index].tensor;
    Shape shape = withLastTwo(q, queries, keys);
    for (int axis = 0; axis < last; ++axis)
      shape[axis] = bias.sizes[axis] == 1 ? 1 : shape[axis];
    requireShape(bias, shape, "a bias");
  }
}

Operand withWholeRows(Recipe &recipe, const Operand &operand, NormType rounding, NormType type) {
  Shape shape = operand.tensor.shape();
  const Operand linear =
      converted(recipe, converted(recipe, operand, {rounding, shape}), {type, shape});
  shape.back() = roundUp(std::max<int64_t>(shape.back(), 1), AttentionProblem::kRowMultiple);
  return zeroExtended(recipe, linear, Shape(shape.size()), shape);
}

AttentionProblem describe(const std::vector<Operand> &inputs, float scale) {
  const Tensor &q = inputs[0].tensor, &v = inputs[2].tensor;
  const int leading = q.rank - 2;
  AttentionProblem problem{.type = q.type,
                           .batch = 1,
                           .queries = q.sizes[leading],
                           .keys = v.sizes[leading],
                           .depth = q.sizes[leading + 1],
                           .valueDepth = v.sizes[leading + 1],
                           .scale = scale,
                           .leadingAxes = leading,
                           .biasCount = int(inputs.size()) - 3};
  for (int axis = 0; axis < leading; ++axis)
    problem.batch *= problem.leadingSizes[axis] = q.sizes[axis];
  for (int index = 0; index < problem.biasCount; ++index) {
    const Tensor &bias = inputs[3 + index].tensor;
    AttentionProblem::Bias &strides = problem.biases[index];
    int64_t stride = bias.sizes[leading + 1];
    for (int axis = leading; axis >= 0; stride *= bias.sizes[axis--])
      (axis == leading ? strides.queryStride : strides.strides[axis]) =
          bias.sizes[axis] == 1 ? 0 : stride;
  }
  return problem;
}

/// The library's products and a softmax, over as many queries at a time as a fixed scratch holds.
class ChunkedAttention {
public:
  ChunkedAttention(Backend &backend, const AttentionProblem &problem, bool allowTf32)
      : backend(backend), p(problem), bytes(elementBytes(problem.type)) {
    constexpr int64_t kFewestRows = 64;
    const int64_t mostScores = backend.device() == NORM_CPU ? 1 << 20 : 1 << 24;
    const int64_t rows = std::min(std::max(mostScores / p.keys, kFewestRows), p.batch * p.queries);
    const int64_t matrices = std::max<int64_t>(rows / p.queries, 1),
                  queries = std::min(rows, p.queries);
    weightsStart = roundUp(rows * p.keys * int64_t(sizeof(float)), kBufferAlignment);
    restStart = weightsStart + roundUp(rows * p.keys * bytes, kBufferAlignment);
    for (int64_t matrix = 0; matrix < p.batch; matrix += matrices)
      for (int64_t query = 0; query < p.queries; query += queries) {
        const Size size{std::min(matrices, p.batch - matrix), std::min(queries, p.queries - query)};
        if (!kernels.contains(size))
          kernels[size] = makeKernels(size, allowTf32);
        chunks.push_back({matrix, matrix * p.queries + query, size});
      }
  }

  Kernel kernel() const {
    size_t ofParts = 0;
    for (const auto &[size, parts] : kernels)
      for (const Kernel &part : parts)
        ofParts = std::max(ofParts, part.scratchBytes);
    std::vector<Kernel> biasing;
    biasing.reserve(chunks.size());
    for (const Chunk &chunk : chunks)
      biasing.push_back(backend.biasScores(
          {{chunk.size.first * chunk.size.second, p.keys, p.biasCount}, p, chunk.firstRow}));
    auto runAll = [all = *this, biasing](const KernelArguments &arguments) {
      for (size_t index = 0; index < biasing.size(); ++index)
        all.run(all.chunks[index], biasing[index], arguments);
    };
    return {"attention_in_chunks", runAll, restStart + ofParts};
  }

private:
  /// Matrices, and the queries of each.
  using Size = std::pair<int64_t, int64_t>;
  struct Chunk {
    int64_t firstMatrix, firstRow;
    Size size;
  };

  std::array<Kernel, 3> makeKernels(Size size, bool allowTf32) {
    const auto [matrices, queries] = size;
    return {backend.matmul({p.type, NORM_F32, matrices, queries, p.keys, p.depth, queries * p.depth,
                            p.keys * p.depth, false, true, allowTf32}),
            backend.softmax({NORM_F32, p.type, matrices * queries, p.keys, 1}),
            backend.matmul({p.type, p.type, matrices, queries, p.valueDepth, p.keys,
                            queries * p.keys, p.keys * p.valueDepth, false, false, allowTf32})};
  }

  void run(const Chunk &chunk, const Kernel &biasing, const KernelArguments &all) const {
    auto *scratch = static_cast<char *>(all.scratch);
    auto call = [&](const Kernel &part, const void *const *inputs, void *output) {
      part.run({inputs, &output, scratch + restStart, all.stream});
    };
    auto at = [&](int input, int64_t element) -> const void * {
      return static_cast<const char *>(all.inputs[input]) + element * bytes;
    };
    const auto &[scoring, softmax, weighing] = kernels.at(chunk.size);
    const int64_t firstKey = chunk.firstMatrix * p.keys;
    const void *factors[]{at(0, chunk.firstRow * p.depth), at(1, firstKey * p.depth)};
    const void *scores[]{scratch},
        *weighed[]{scratch + weightsStart, at(2, firstKey * p.valueDepth)};
    call(scoring, factors, scratch);
    call(biasing, all.inputs + 3, scratch);
    call(softmax, scores, scratch + weightsStart);
    call(weighing, weighed,
         static_cast<char *>(all.outputs[0]) + chunk.firstRow * p.valueDepth * bytes);
  }

  Backend &backend;
  AttentionProblem p;
  int64_t bytes, weightsStart = 0, restStart = 0;
  std::map<Size, std::array<Kernel, 3>> kernels;
  std::vector<Chunk> chunks;
};

} // namespace

void addAttention(Recipe &recipe, const NormAttentionDesc &desc, const OpOperands &operands) {
  checkAttention(desc, operands);
  const Operand &y = operands.outputs[0];
  if (y.tensor.empty())
    return;
  if (operands.inputs[2].tensor.empty())
    return fill(recipe, y, 0);
  const NormType rounding = operands.inputs[0].tensor.type,
                 type = recipe.backend.productType(rounding);
  std::vector<Operand> inputs;
  inputs.reserve(operands.inputs.size());
  for (const Operand &input : operands.inputs)
    inputs.push_back(withWholeRows(recipe, input, rounding, type));
  const AttentionProblem problem = describe(inputs, desc.scale);
  const Tensor whole(type, withLastTwo(y.tensor, problem.queries, problem.valueDepth));
  const bool isPadded = !whole.sameShape(y.tensor);
  const Operand result = isPadded ? recipe.temporary(whole) : staging(recipe, y, whole);
  const std::optional<Kernel> fused = recipe.backend.attention(problem);
  recipe.add(
      fused ? *fused
            : ChunkedAttention(recipe.backend, problem, readAllowTf32(desc.allowTf32)).kernel(),
      inputs, {result});
  deliver(recipe,
          isPadded ? zeroExtended(recipe, result, Shape(whole.rank), y.tensor.shape()) : result, y);
}

} // namespace normrt
