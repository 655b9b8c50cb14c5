#include "Core/Visits.h"

#include "CUDA/CudaBackend.h"
#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {
namespace {

struct Reals {
  __device__ static float load(NormType type, const void *tensor, int64_t index) {
    return type == NORM_F32   ? Pack<NORM_F32, 1>::load(tensor, index).number(0)
           : type == NORM_F16 ? Pack<NORM_F16, 1>::load(tensor, index).number(0)
                              : Pack<NORM_BF16, 1>::load(tensor, index).number(0);
  }
  __device__ static void store(NormType type, void *tensor, int64_t index, float value) {
    const float values[]{value};
    if (type == NORM_F32)
      Pack<NORM_F32, 1>::round({}, values).store(tensor, index);
    else if (type == NORM_F16)
      Pack<NORM_F16, 1>::round({}, values).store(tensor, index);
    else
      Pack<NORM_BF16, 1>::round({}, values).store(tensor, index);
  }
};

/// A team of threads takes a tile of a row. Neighbouring teams take neighbouring rows, unless the
/// rows are dense.
struct Teams {
  Divisor threads, tiles, rows;
  int64_t tile;
};

template <class Problem>
__global__ __launch_bounds__(kBlockSize) void visitKernel(const __grid_constant__ Problem problem,
                                                          Teams teams, Visit at) {
  int64_t team = int64_t(blockIdx.x) * kBlockSize + threadIdx.x;
  const int64_t member = teams.threads.peel(team);
  if (team >= teams.rows.value * teams.tiles.value)
    return;
  const int64_t inner = (Problem::kIsDense ? teams.tiles : teams.rows).peel(team);
  const int64_t first = (Problem::kIsDense ? inner : team) * teams.tile;
  at.row = Problem::kIsDense ? team : inner;
  at.begin = first + member;
  at.end = min(first + teams.tile, problem.columns);
  at.step = teams.threads.value;
  problem.template visit<Reals>(at);
}

template <class Problem> Kernel visitAll(const Problem &problem) {
  constexpr int64_t kColumnsPerThread = 4, kSparseTile = 8;
  const int64_t tile = std::min(problem.columns, Problem::kIsDense ? Problem::kTile : kSparseTile);
  const Teams teams{Divisor(Problem::kIsDense ? ceilDiv(tile, kColumnsPerThread) : 1),
                    Divisor(ceilDiv(problem.columns, tile)), Divisor(problem.rows), tile};
  const LaunchShape shape{
      ceilDiv(problem.rows * teams.tiles.value * teams.threads.value, kBlockSize)};
  auto run = [=](const KernelArguments &arguments) {
    Visit at{.output = arguments.outputs[0]};
    std::copy_n(arguments.inputs, problem.inputCount, at.inputs);
    launch(visitKernel<Problem>, shape, arguments.stream, problem, teams, at);
  };
  return {Problem::kName, run};
}

} // namespace

#define NORM_DEFINE_VISIT(name, Problem)                                                           \
  Kernel CudaBackend::name(const Problem &problem) const { return visitAll(problem); }
NORM_VISITS(NORM_DEFINE_VISIT)

} // namespace normrt::cuda
