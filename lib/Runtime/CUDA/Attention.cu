// Attention whose scores stay in registers. A warp has 16 queries, and meets the keys a tile at a
// time, rescaling its sums whenever a row's maximum rises.
#include "CUDA/CudaBackend.h"
#include "CUDA/Vectors.cuh"
#include "CUDA/WarpProduct.cuh"
#include "CUDA/WarpSum.cuh"
#include "Core/Attention.h"

namespace normrt::cuda {
namespace {

constexpr int kWarps = 4, kQueries = 16 * kWarps, kKeys = 64, kThreads = kWarps * kWarpSize;
/// The elements of 16 bytes, which is also the side of the squares that products are made of.
constexpr int kChunk = 8, kKeyChunks = kKeys / kChunk;

struct AttentionBuffers {
  const void *q, *k, *v, *biases[NORM_MAX_ATTENTION_BIASES];
  void *y;
};

/// A product gives a thread two neighbouring keys of each eight. Keys are staged in an order that
/// makes these 16 neighbours, so that it reads a bias in whole vectors.
__device__ __forceinline__ int keyInRow(int row) {
  return row % kChunk / 2 * 16 + row / kChunk * 2 + row % 2;
}

/// Keys or values in shared memory. The spare chunk spreads the rows over the banks.
template <NormType Type, int Depth> struct KeyTile {
  using Vector = Pack<Type, kChunk>;
  static constexpr int kChunks = Depth / kChunk, kPerThread = kKeys * kChunks / kThreads;

  /// On its way from global memory. What lies past the tensor is zero.
  struct Share {
    __device__ __forceinline__ Share(const void *tensor, int64_t firstKey, int64_t keys,
                                     int64_t depth) {
#pragma unroll
      for (int slot = 0; slot < kPerThread; ++slot) {
        const int index = slot * kThreads + threadIdx.x, key = keyInRow(index / kChunks);
        const int column = index % kChunks * kChunk;
        vectors[slot] = key < keys && column < depth
                            ? Vector::load(tensor, (firstKey + key) * depth + column)
                            : Vector{};
      }
    }
    Vector vectors[kPerThread];
  };

  __device__ __forceinline__ void store(const Share &share) {
#pragma unroll
    for (int slot = 0; slot < kPerThread; ++slot) {
      const int index = slot * kThreads + threadIdx.x;
      rows[index / kChunks][index % kChunks] = share.vectors[slot];
    }
  }

  __device__ __forceinline__ uint32_t address(int row, int chunk) const {
    return uint32_t(__cvta_generic_to_shared(&rows[row][chunk]));
  }

  Vector rows[kKeys][kChunks + 1];
};

/// Adds a product that is two chunks deep. `left` has the upper and the lower rows of each in turn.
template <NormType Type>
__device__ __forceinline__ void addProduct(float (&sums)[4], const uint32_t *left,
                                           const uint32_t *right) {
#pragma unroll
  for (int chunk = 0; chunk < 2; chunk += kInstructionChunks) {
    PixelOperand rows;
#pragma unroll
    for (int word = 0; word < 2 * kInstructionChunks; ++word)
      rows.words[word] = left[2 * chunk + word];
    addWarpProduct<Type>(sums, rows, right + chunk);
  }
}

__device__ __forceinline__ Squares<4> loadTransposed(uint32_t address) {
  Squares<4> squares;
  uint32_t *w = squares.words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "r"(address));
  return squares;
}

/// A thread's two queries, which are eight apart.
template <NormType Type, int Depth> class Queries {
public:
  using Tile = KeyTile<Type, Depth>;
  using Pair = Pack<Type, 2>;

  __device__ __forceinline__ Queries(const AttentionProblem &p, const AttentionBuffers &buffers,
                                     int64_t matrix, int64_t first)
      : p(p), buffers(buffers), matrix(matrix),
        upper(first + threadIdx.x / kWarpSize * 16 + lane() / 4) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int64_t query = min(upper + 8 * half, p.queries - 1);
#pragma unroll
      for (int chunk = 0; chunk < Tile::kChunks; ++chunk)
        words[2 * chunk + half] =
            chunk * kChunk < p.depth
                ? Pair::load(buffers.q, (matrix * p.queries + query) * p.depth + column(chunk))
                      .words[0]
                : 0;
#pragma unroll
      for (int bias = 0; bias < NORM_MAX_ATTENTION_BIASES; ++bias)
        biasRows[bias][half] = bias < p.biasCount ? p.biasRow(bias, matrix, query) : 0;
    }
  }

  __device__ __forceinline__ void meet(const Tile &keys, const Tile &values, int64_t firstKey) {
    float scores[kKeyChunks][4]{};
#pragma unroll
    for (int depth = 0; depth < Tile::kChunks; depth += 2)
#pragma unroll
      for (int chunk = 0; chunk < kKeyChunks; chunk += 2) {
        const auto squares = Squares<4>::load(
            keys.address((chunk + lane() / 16) * kChunk + lane() % 8, depth + lane() / 8 % 2));
        addProduct<Type>(scores[chunk], words + 2 * depth, squares.words);
        addProduct<Type>(scores[chunk + 1], words + 2 * depth, squares.words + 2);
      }
    uint32_t weights[2 * kKeyChunks];
#pragma unroll
    for (int half = 0; half < 2; ++half)
      weigh(scores, half, firstKey + lane() % 4 * 16, weights);
#pragma unroll
    for (int chunk = 0; chunk < kKeyChunks; chunk += 2)
#pragma unroll
      for (int depth = 0; depth < Tile::kChunks; depth += 2) {
        const auto squares =
            loadTransposed(values.address(chunk * kChunk + lane() % 16, depth + lane() / 16));
        addProduct<Type>(sums[depth], weights + 2 * chunk, squares.words);
        addProduct<Type>(sums[depth + 1], weights + 2 * chunk, squares.words + 2);
      }
  }

  __device__ __forceinline__ void store() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float share = 1 / sumAcross(totals[half], 4);
      const int64_t query = upper + 8 * half;
#pragma unroll
      for (int chunk = 0; chunk < Tile::kChunks; ++chunk)
        if (query < p.queries && chunk * kChunk < p.valueDepth)
          Pair::round({}, {sums[chunk][2 * half] * share, sums[chunk][2 * half + 1] * share})
              .store(buffers.y, (matrix * p.queries + query) * p.valueDepth + column(chunk));
    }
  }

private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ __forceinline__ static int column(int chunk) {
    return chunk * kChunk + lane() % 4 * 2;
  }

  /// Turns one query's scores for the 16 keys from `first` on into weights.
  __device__ __forceinline__ void weigh(const float (&products)[kKeyChunks][4], int half,
                                        int64_t first, uint32_t *weights) {
    const int count = int(clampIndex(p.keys - first, 0, 16));
    float scores[16];
#pragma unroll
    for (int key = 0; key < 16; ++key)
      scores[key] = products[key / 2][2 * half + key % 2] * p.scale;
#pragma unroll
    for (int bias = 0; bias < NORM_MAX_ATTENTION_BIASES; ++bias)
#pragma unroll
      for (int key = 0; key < 16; key += kChunk)
        if (bias < p.biasCount && key < count) {
          const auto vector =
              Tile::Vector::load(buffers.biases[bias], biasRows[bias][half] + first + key);
#pragma unroll
          for (int index = 0; index < kChunk; ++index)
            scores[key + index] += vector.number(index);
        }
    float peak = peaks[half];
#pragma unroll
    for (int key = 0; key < 16; ++key) {
      scores[key] = key < count ? scores[key] : -INFINITY;
      peak = fmaxf(peak, scores[key]);
    }
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
    // Every key so far may be masked.
    const float shift = peak == -INFINITY ? 0 : peak, decay = __expf(peaks[half] - shift);
    peaks[half] = peak;
    totals[half] *= decay;
#pragma unroll
    for (int chunk = 0; chunk < Tile::kChunks; ++chunk) {
      sums[chunk][2 * half] *= decay;
      sums[chunk][2 * half + 1] *= decay;
    }
#pragma unroll
    for (int chunk = 0; chunk < kKeyChunks; ++chunk) {
      const float pair[]{__expf(scores[2 * chunk] - shift), __expf(scores[2 * chunk + 1] - shift)};
      totals[half] += pair[0] + pair[1];
      weights[2 * chunk + half] = Pair::round({}, pair).words[0];
    }
  }

  const AttentionProblem &p;
  const AttentionBuffers &buffers;
  int64_t matrix, upper, biasRows[NORM_MAX_ATTENTION_BIASES][2];
  uint32_t words[2 * Tile::kChunks];
  float sums[Tile::kChunks][4]{}, peaks[2]{-INFINITY, -INFINITY}, totals[2]{};
};

template <NormType Type, int Depth>
__global__
__launch_bounds__(kThreads) void attentionKernel(const __grid_constant__ AttentionProblem p,
                                                 const __grid_constant__ AttentionBuffers buffers,
                                                 unsigned blocksPerMatrix) {
  if constexpr (kHasWarpProduct<Type>) {
    using Tile = KeyTile<Type, Depth>;
    __shared__ Tile keys, values;
    const int64_t matrix = blockIdx.x / blocksPerMatrix;
    Queries<Type, Depth> queries(p, buffers, matrix,
                                 int64_t(blockIdx.x % blocksPerMatrix) * kQueries);
    for (int64_t key = 0; key < p.keys; key += kKeys) {
      const typename Tile::Share nextKeys(buffers.k, matrix * p.keys + key, p.keys - key, p.depth);
      const typename Tile::Share nextValues(buffers.v, matrix * p.keys + key, p.keys - key,
                                            p.valueDepth);
      __syncthreads();
      keys.store(nextKeys);
      values.store(nextValues);
      __syncthreads();
      queries.meet(keys, values, key);
    }
    queries.store();
  }
}

} // namespace

std::optional<Kernel> CudaBackend::attention(const AttentionProblem &problem) const {
  constexpr int64_t kShallowest = 16, kDeepest = 128;
  const int64_t depth = nextPowerOfTwo(std::max({problem.depth, problem.valueDepth, kShallowest}));
  if (problem.type == NORM_F32 || depth > kDeepest)
    return std::nullopt;
  auto *kernel = withConstant<16, 32, 64, 128>(depth, [&](auto known) {
    constexpr int kDepth = decltype(known)::value;
    return problem.type == NORM_F16 ? attentionKernel<NORM_F16, kDepth>
                                    : attentionKernel<NORM_BF16, kDepth>;
  });
  const int64_t blocksPerMatrix = ceilDiv(problem.queries, kQueries);
  auto run = [=](const KernelArguments &arguments) {
    AttentionBuffers buffers{
        arguments.inputs[0], arguments.inputs[1], arguments.inputs[2], {}, arguments.outputs[0]};
    std::copy_n(arguments.inputs + 3, problem.biasCount, buffers.biases);
    launch(kernel, {problem.batch * blocksPerMatrix, kThreads}, arguments.stream, problem, buffers,
           unsigned(blocksPerMatrix));
  };
  return Kernel{join("attention_", depth), run};
}

} // namespace normrt::cuda
