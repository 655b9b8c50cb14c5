// Where the pixels of a stage lie. Padding, upsampling and a concat are only this index arithmetic.
#pragma once

#include "CUDA/Convolution/Fused/Pipeline.cuh"
#include "CUDA/Vectors.cuh"

namespace normrt::cuda {

/// A loader is bound by its instructions, so where each slot's pixel lies is worked out once for a
/// march, and kept in a table in shared memory. No entry is read outside the warp that wrote it.
template <bool General> class StageWindow {
protected:
  static constexpr int kChunks = normtarget::kStageChunks;
  /// Four neighbouring threads take the chunks of one pixel.
  static constexpr int kStep = kGroupThreads / kChunks;
  static constexpr int kLoads = normtarget::mostSlots(General) / kStep;
  static constexpr int kEntries = normtarget::bytesOfTable(General) / sizeof(int) / kStep;
  /// In an entry, if the source's sum is stored: the pixel is this tile's to store.
  static constexpr int kOwned = 1 << 30;

public:
  /// `step` counts along the march, and `round` from the first of the first part.
  __device__ StageWindow(const FusedParameters &p, const March<General> &march,
                         const normtarget::Stage &stage, int step, int round, int *table,
                         int thread)
      : p(p), march(march), stage(stage), source(p.sources[stage.source]), table(table),
        thread(thread), firstChunk(stage.firstChunk + (General ? round * source.roundChunks : 0)),
        paddedPlane((march.firstPlane + step) * p.axes[0].stride + stage.plane),
        plane(isStack() ? 0 : storedPosition(0, paddedPlane)),
        data(source.data + march.sample * source.sampleBytes + plane * source.planeBytes +
             firstChunk * chunkBytes()) {}

  __device__ bool isStack() const { return General && p.tile == normtarget::Tile::Stack; }

  __device__ __forceinline__ void fillTable() const {
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kEntries; first += kChunks) {
      const int load = first + thread % kChunks;
      table[thread / kChunks * kEntries + load] =
          findPixel(thread / kChunks + load * kStep, stage.columnPhase);
    }
    __syncwarp();
  }

  __device__ __forceinline__ void fillNarrowTable() const {
#pragma unroll 1
    for (int slot = thread; slot < p.slots; slot += kGroupThreads)
      reinterpret_cast<int2 *>(table)[slot] = {findPixel(slot, 0), findPixel(slot, 1)};
  }

protected:
  /// In the source.
  __device__ int chunkBytes() const {
    return General ? source.chunkBytes : normtarget::kChunkBytes;
  }

  /// Whether the thread's chunk holds anything but zeros.
  __device__ bool hasChunk() const {
    const int chunk = thread % kChunks;
    return plane >= 0 && (General ? firstChunk + chunk < source.chunks : chunk < stage.chunks);
  }

  /// Of the thread's slots.
  __device__ __forceinline__ int entry(int load) const {
    return Pack<NORM_I32, 4>::load(table, thread / kChunks * kEntries + load / 4 * 4)
        .words[load % 4];
  }
  __device__ __forceinline__ bool isPastSlots(int load) const {
    return load * kStep >= normtarget::kTilePixels && thread / kChunks + load * kStep >= p.slots;
  }

  /// Whether the sum of this plane and these channels is the block's to store. Slices take turns.
  __device__ bool ownsStage(int slice) const {
    const int unpadded = paddedPlane - p.axes[0].before;
    const bool isOwnPlane = p.marchTaps == 1
                                ? stage.plane == p.axes[0].before
                                : unsigned(unpadded - march.firstPlane) < unsigned(march.planes);
    return isOwnPlane && p.slices.remainder(firstChunk / kChunks) == slice;
  }

  /// Starts the same pixels of a later plane on their way to L2.
  __device__ __forceinline__ void prefetchStage() const {
    if (plane + p.planesAhead < source.depth && p.planesAhead > 0) {
#pragma unroll
      for (int load = 0; load < kEntries; load += kChunks)
        prefetch(table[thread / kChunks * kEntries + load + thread % kChunks]);
    }
  }

  __device__ __forceinline__ void prefetch(int pixel) const {
    const char *later =
        data + p.planesAhead * source.planeBytes + int64_t{pixel} * source.pixelBytes;
    if (pixel >= 0)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(later));
  }

  const FusedParameters &p;
  const March<General> &march;
  const normtarget::Stage &stage;
  const FusedParameters::Source &source;
  int *const table;
  const int thread, firstChunk, paddedPlane;
  /// Of the source, or -1 for zeros. A stack's entries include their planes.
  const int plane;
  const char *const data;

private:
  /// From a position in the padded input to one in the source, or -1 for a zero.
  __device__ __forceinline__ int storedPosition(int axis, int padded) const {
    const int size = p.axes[axis].inputSize;
    int position = padded - p.axes[axis].before;
    if (p.reflects)
      position = size - 1 - abs(size - 1 - abs(position));
    const int stored = source.upsampling[axis].quotient(position);
    const bool isGap = General && p.spreads && stored * source.upsampling[axis].value != position;
    return unsigned(position) < unsigned(size) && !isGap ? stored : -1;
  }

  /// Whether a position of the window is one of `count` from the tile's `first`, and no padding.
  __device__ bool isInTile(int axis, int position, int first, int count) const {
    return unsigned(position - p.axes[axis].before) <
           unsigned(min(count, p.axes[axis].positions - first));
  }

  /// The slot's pixel in the source's plane, or -1 for a zero.
  __device__ __forceinline__ int findPixel(int slot, int columnPhase) const {
    int down = slot, deep = 0, plane = 0;
    const int across = p.rowPitch.peel(down);
    if (isStack()) {
      deep = down;
      down = p.stackedRows.peel(deep);
      plane = storedPosition(0, paddedPlane + deep * p.axes[0].stride);
    }
    const int row = storedPosition(1, (march.row + down) * p.axes[1].stride + stage.rowPhase);
    const int column = storedPosition(2, (march.column + across) * p.axes[2].stride + columnPhase);
    int pixel = (plane * source.height + row) * source.width + column;
    if (General && source.sum && march.firstPlane + deep < p.axes[0].positions &&
        isInTile(1, down, march.row, p.tileRows) &&
        isInTile(2, across, march.column, p.tileColumns))
      pixel |= kOwned;
    return slot < p.slots && (plane | row | column) >= 0 ? pixel : -1;
  }
};

} // namespace normrt::cuda
