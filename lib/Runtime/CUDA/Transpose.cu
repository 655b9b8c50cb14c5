// Any layout and type to any other, through a tile of channels by pixels in shared memory. Each
// side walks the tile in the order of its own memory.
#include "CUDA/CudaBackend.h"
#include "CUDA/Divisor.h"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {
namespace {

constexpr int kTileBits = 13, kTileSize = 1 << kTileBits;

struct Side {
  Geometry geometry;
  Encoding encoding;
  int vectorSize;
  /// A channel's block is channel >> blockBits.
  int blockBits;
  /// 2^runBits channels of the tile are neighbours in memory.
  int runBits;
};

struct TransposeParameters {
  Side from, to;
  bool keepsBits;
  int pixelBits, pitch;
  Divisor channelTiles, pixelTiles;
};

struct Tile {
  int64_t sample, channel, pixel;
};

/// Where one vector lies in the tensor and in the tile.
struct Spot {
  bool isInside;
  int64_t element, channel;
  /// Its first word in the tile, and the distance between its words.
  int word, step;
};

template <int Size>
__device__ __forceinline__ Spot locate(const TransposeParameters &p, const Side &side,
                                       const Tile &tile, int vector) {
  const Geometry &geometry = side.geometry;
  int index = vector * Size, row = index >> side.runBits;
  int pixel = row & ((1 << p.pixelBits) - 1);
  int channel = (row >> p.pixelBits << side.runBits) + (index & ((1 << side.runBits) - 1));
  int64_t c = tile.channel + channel, s = tile.pixel + pixel, block = c >> side.blockBits;
  // The skew keeps vectors along the pixels out of each other's banks.
  return {c < geometry.paddedChannels() && s < geometry.plane,
          ((tile.sample * geometry.blocks + block) * geometry.plane + s) * geometry.lanes + c -
              (block << side.blockBits),
          c, channel * p.pitch + pixel + pixel / kWarpSize, geometry.lanes == 1 ? 1 : p.pitch};
}

template <NormType Type, int Size>
__device__ __forceinline__ void loadTile(const TransposeParameters &p, const Tile &tile,
                                         const void *input, uint32_t *words) {
  constexpr int kVectors = kTileSize / Size / kBlockSize, kBatch = kVectors < 8 ? kVectors : 8;
#pragma unroll 1
  for (int first = 0; first < kVectors; first += kBatch) {
    Pack<Type, Size> packs[kBatch]{};
    Spot spots[kBatch];
#pragma unroll
    for (int slot = 0; slot < kBatch; ++slot) {
      spots[slot] = locate<Size>(p, p.from, tile, (first + slot) * kBlockSize + threadIdx.x);
      if (spots[slot].isInside)
        packs[slot] = Pack<Type, Size>::load(input, spots[slot].element);
    }
#pragma unroll
    for (int slot = 0; slot < kBatch; ++slot)
#pragma unroll
      for (int index = 0; index < Size; ++index)
        words[spots[slot].word + index * spots[slot].step] =
            p.keepsBits ? packs[slot].bits(index)
                        : __float_as_uint(packs[slot].value(p.from.encoding, index));
  }
}

template <NormType Type, int Size>
__device__ __forceinline__ void storeTile(const TransposeParameters &p, const Tile &tile,
                                          const uint32_t *words, void *output) {
  using Stored = Pack<Type, Size>;
#pragma unroll 2
  for (int vector = threadIdx.x; vector < kTileSize / Size; vector += kBlockSize) {
    Spot spot = locate<Size>(p, p.to, tile, vector);
    if (!spot.isInside)
      continue;
    Stored pack{};
    float values[Size];
#pragma unroll
    for (int index = 0; index < Size; ++index) {
      uint32_t word = words[spot.word + index * spot.step];
      values[index] = __uint_as_float(word);
      pack.insertBits(index, word);
    }
    if (!p.keepsBits)
      pack = Stored::encode(p.to.encoding, values);
    if (p.to.geometry.isPadded())
      pack = pack & Stored::mask(paddingFrom(spot.channel, p.to.geometry.channels));
    pack.store(output, spot.element);
  }
}

template <class Body> __device__ __forceinline__ void withAccess(const Side &side, Body body) {
  withType(side.encoding.type, [&](auto type) {
    withConstant<vectorSize(decltype(type)::value), 4, 1>(side.vectorSize,
                                                          [&](auto size) { body(type, size); });
  });
}

__global__ __launch_bounds__(kBlockSize, 4) void transposeKernel(
    const __grid_constant__ TransposeParameters p, const void *input, void *output) {
  extern __shared__ uint32_t words[];
  Tile tile{blockIdx.x, 0, 0};
  tile.channel = p.channelTiles.peel(tile.sample) << (kTileBits - p.pixelBits);
  tile.pixel = p.pixelTiles.peel(tile.sample) << p.pixelBits;
  withAccess(p.from, [&](auto type, auto size) {
    loadTile<decltype(type)::value, decltype(size)::value>(p, tile, input, words);
  });
  __syncthreads();
  withAccess(p.to, [&](auto type, auto size) {
    storeTile<decltype(type)::value, decltype(size)::value>(p, tile, words, output);
  });
}

int bitsToHold(int64_t count) { return __builtin_ctzll(nextPowerOfTwo(count)); }

Side describeSide(const Geometry &geometry, const Encoding &encoding, int channelBits) {
  int64_t contiguous = geometry.lanes == 1 ? geometry.plane : geometry.lanes;
  int size = vectorSize(encoding.type);
  int laneBits = bitsToHold(geometry.lanes);
  return {geometry, encoding, contiguous % size == 0 ? size : contiguous % 4 == 0 ? 4 : 1,
          geometry.blocks == 1 ? 62 : laneBits, std::min(laneBits, channelBits)};
}

} // namespace

Kernel CudaBackend::transpose(const TransposeProblem &problem) const {
  const Geometry &to = problem.to;
  // The tile is 32 channels by 256 pixels, unless the tensor is narrower or shorter than that.
  int channelBits = std::min(bitsToHold(std::max(to.paddedChannels(), problem.from.lanes)), 5);
  int pixelBits = std::clamp(bitsToHold(to.plane), 3, kTileBits - channelBits);
  channelBits = kTileBits - pixelBits;

  TransposeParameters parameters{describeSide(problem.from, problem.input, channelBits),
                                 describeSide(to, problem.output, channelBits),
                                 problem.keepsBits,
                                 pixelBits,
                                 ((1 << pixelBits) + (1 << pixelBits) / kWarpSize) | 1,
                                 Divisor(ceilDiv(to.paddedChannels(), 1 << channelBits)),
                                 Divisor(ceilDiv(to.plane, 1 << pixelBits))};
  LaunchShape shape{to.batch * parameters.channelTiles.value * parameters.pixelTiles.value,
                    kBlockSize, sizeof(uint32_t) * parameters.pitch << channelBits};
  auto run = [=](const KernelArguments &arguments) {
    launch(transposeKernel, shape, arguments.stream, parameters, arguments.inputs[0],
           arguments.outputs[0]);
  };
  return {join("transpose_x", parameters.from.vectorSize, "_x", parameters.to.vectorSize), run};
}

} // namespace normrt::cuda
