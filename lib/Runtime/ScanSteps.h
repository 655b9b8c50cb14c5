// What each step of a scan does at one index of its grid. Both back ends run this code.
#pragma once

#include "NormRuntime/NormScan.h"
#include "Sampling.h"

#include <cfloat>
#include <cmath>

#ifdef __CUDACC__
#define NORM_UNROLL _Pragma("unroll")
#else
#define NORM_UNROLL _Pragma("GCC unroll 8")
#endif

namespace normrt {

/// Of one launch. Eight are all the mirrorings of a volume.
inline constexpr int kMostScanWindows = 8;
inline constexpr int kScanVector = NORM_SCAN_ROW_MULTIPLE;

struct ScanIndex {
  int64_t outer, z, y, x;
};

struct ScanBox {
  int64_t begin[3], end[3];

  NORM_HOST_DEVICE int64_t size(int axis) const { return end[axis] - begin[axis]; }
  bool empty() const { return size(0) <= 0 || size(1) <= 0 || size(2) <= 0; }
  ScanIndex grid(int64_t outer) const { return {outer, size(0), size(1), size(2)}; }
};

struct ScanCell {
  float *sums;
  int64_t classes;
  ScanBox box;

  NORM_HOST_DEVICE int64_t row() const { return roundUp(box.size(2), kScanVector); }
  NORM_HOST_DEVICE int64_t plane() const { return box.size(0) * box.size(1) * row(); }
  int64_t elements() const { return (classes + 1) * plane(); }
  /// Within a plane.
  NORM_HOST_DEVICE int64_t offset(int64_t z, int64_t y, int64_t x) const {
    return ((z - box.begin[0]) * box.size(1) + y - box.begin[1]) * row() + x - box.begin[2];
  }
};

/// Where the `count` indices from `index` on start, once the axis is mirrored or not.
NORM_HOST_DEVICE int64_t mirror(uint32_t mirrored, int axis, int64_t size, int64_t index,
                                int64_t count = 1) {
  return (mirrored >> axis & 1) != 0 ? size - count - index : index;
}

struct ScanCut {
  NormScanCutDesc desc;
  NormScanWindow windows[kMostScanWindows];
  int count;

  ScanIndex grid() const { return {count, desc.patch[0], desc.patch[1], desc.patch[2]}; }

  /// `Elements` loads and stores single numbers of a type that is known only now.
  template <class Elements> NORM_HOST_DEVICE void run(const ScanIndex &at) const {
    const NormScanWindow &window = windows[at.outer];
    const int64_t *patch = desc.patch, indices[3]{at.z, at.y, at.x};
    int64_t from = 0;
    bool isOutside = false;
    NORM_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      int64_t size = desc.sizes[axis + 1];
      int64_t index = PadAxis{size, size, 0}.source(
          desc.padMode,
          window.origin[axis] + mirror(window.mirrored, axis, patch[axis], indices[axis]));
      isOutside = isOutside || index < 0;
      from += index * desc.strides[axis + 1];
    }
    for (int64_t channel = 0; channel < desc.sizes[0]; ++channel)
      Elements::store(desc.windowType, window.data,
                      ((channel * patch[0] + at.z) * patch[1] + at.y) * patch[2] + at.x,
                      isOutside ? desc.padValue
                                : Elements::load(desc.volumeType, desc.volume,
                                                 from + channel * desc.strides[0]));
  }
};

/// A thread takes a vector of the patch, where the predictions are aligned, which are most of the
/// bytes. The sums are aligned only if the window's origin happens to suit.
struct ScanAdd {
  NormScanAddDesc desc;
  NormScanWindow predictions[kMostScanWindows];
  int count;
  ScanCell cell;
  /// The part of the patch that lies in the cell, from the patch's origin.
  ScanBox part;
  /// kScanVector if every row of the weights and predictions is aligned to that, else 1.
  int vectorSize;

  ScanIndex grid() const {
    return {cell.classes + 1, part.size(0), part.size(1),
            ceilDiv(part.end[2], vectorSize) - part.begin[2] / vectorSize};
  }

  /// `Vector<Type, Size>` has the `load` and `number` of cuda::Pack.
  template <template <NormType, int> class Vector, NormType Type, int Size>
  NORM_HOST_DEVICE void run(const ScanIndex &at) const {
    const int64_t *patch = desc.patch, *origin = predictions[0].origin;
    const int64_t z = part.begin[0] + at.z, y = part.begin[1] + at.y;
    const int64_t x = (part.begin[2] / Size + at.x) * Size;
    const bool sumsWeights = at.outer == cell.classes;

    // Every load is issued before the first is used.
    Vector<Type, Size> logits[kMostScanWindows]{};
    NORM_UNROLL
    for (int index = 0; index < kMostScanWindows; ++index)
      if (index < count && !sumsWeights)
        logits[index] = Vector<Type, Size>::load(
            predictions[index].data,
            mirroredOffset(predictions[index].mirrored, {at.outer, z, y, x}, Size));
    const auto weights =
        Vector<NORM_F32, Size>::load(desc.weights, (z * patch[1] + y) * patch[2] + x);

    const int64_t first =
        at.outer * cell.plane() + cell.offset(origin[0] + z, origin[1] + y, origin[2] + x);
    const auto isInside = [&](int lane) {
      return x + lane >= part.begin[2] && x + lane < part.end[2];
    };
    const bool isWhole = first % Size == 0 && isInside(0) && isInside(Size - 1);
    Sums<Size> sums{};
    if (isWhole) {
      sums = *reinterpret_cast<const Sums<Size> *>(cell.sums + first);
    } else {
      NORM_UNROLL
      for (int lane = 0; lane < Size; ++lane)
        if (isInside(lane))
          sums.lanes[lane] = cell.sums[first + lane];
    }

    NORM_UNROLL
    for (int index = 0; index < kMostScanWindows; ++index)
      if (index < count)
        addLanes(sums, weights, logits[index], predictions[index].mirrored, sumsWeights);

    if (isWhole)
      *reinterpret_cast<Sums<Size> *>(cell.sums + first) = sums;
    NORM_UNROLL
    for (int lane = 0; lane < Size; ++lane) {
      if (!isWhole && isInside(lane))
        cell.sums[first + lane] = sums.lanes[lane];
      if (isInside(lane) && !(fabsf(sums.lanes[lane]) <= FLT_MAX))
        *desc.notFinite = 1;
    }
  }

private:
  template <int Size> struct alignas(4 * Size) Sums {
    float lanes[Size];
  };

  NORM_HOST_DEVICE int64_t mirroredOffset(uint32_t mirrored, const ScanIndex &at, int size) const {
    const int64_t *patch = desc.patch;
    int64_t slice = at.outer * patch[0] + mirror(mirrored, 0, patch[0], at.z);
    int64_t row = slice * patch[1] + mirror(mirrored, 1, patch[1], at.y);
    return row * patch[2] + mirror(mirrored, 2, patch[2], at.x, size);
  }

  template <int Size, class Weights, class Logits>
  NORM_HOST_DEVICE static void addLanes(Sums<Size> &sums, const Weights &weights,
                                        const Logits &logits, uint32_t mirrored, bool sumsWeights) {
    NORM_UNROLL
    for (int lane = 0; lane < Size; ++lane) {
      float logit = (mirrored & 4) != 0 ? logits.number(Size - 1 - lane) : logits.number(lane);
      sums.lanes[lane] = fmaf(weights.number(lane), sumsWeights ? 1.F : logit, sums.lanes[lane]);
    }
  }
};

struct ScanCopy {
  ScanCell from, to;
  ScanBox shared;

  ScanIndex grid() const { return shared.grid(from.classes + 1); }

  NORM_HOST_DEVICE void run(const ScanIndex &at) const {
    int64_t z = shared.begin[0] + at.z, y = shared.begin[1] + at.y, x = shared.begin[2] + at.x;
    to.sums[at.outer * to.plane() + to.offset(z, y, x)] =
        from.sums[at.outer * from.plane() + from.offset(z, y, x)];
  }
};

struct ScanFinish {
  NormScanFinishDesc desc;
  ScanCell cell;
  /// What is written of the result.
  ScanBox box;

  ScanIndex grid() const { return box.grid(1); }
  bool resamples() const { return desc.taps[0] != nullptr; }

  /// A result has 8 corners if it is resampled, and otherwise 1.
  template <int Corners> NORM_HOST_DEVICE void run(const ScanIndex &at) const {
    const int64_t result[3]{box.begin[0] + at.z, box.begin[1] + at.y, box.begin[2] + at.x};
    const int64_t plane = cell.plane();
    int64_t offsets[Corners];
    float factors[Corners];
    NORM_UNROLL
    for (int corner = 0; corner < Corners; ++corner) {
      int64_t voxel[3];
      float share = 1;
      NORM_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        const NormScanTap tap =
            Corners == 1 ? NormScanTap{int32_t(result[axis]), 0} : desc.taps[axis][result[axis]];
        const int side = corner >> axis & 1;
        voxel[axis] =
            clampIndex(int64_t(tap.low) + side, cell.box.begin[axis], cell.box.end[axis] - 1);
        share *= side == 1 ? tap.share : 1 - tap.share;
      }
      offsets[corner] = cell.offset(voxel[0], voxel[1], voxel[2]);
      factors[corner] = share / cell.sums[cell.classes * plane + offsets[corner]];
    }

    const int64_t *sizes = desc.sizes, voxels = sizes[0] * sizes[1] * sizes[2];
    const int64_t target = (result[0] * sizes[1] + result[1]) * sizes[2] + result[2];
    int64_t label = 0;
    float largest = -FLT_MAX;
    for (int64_t index = 0; index < cell.classes; ++index) {
      float logit = 0;
      NORM_UNROLL
      for (int corner = 0; corner < Corners; ++corner)
        logit = fmaf(factors[corner], cell.sums[index * plane + offsets[corner]], logit);
      if (desc.logits)
        desc.logits[index * voxels + target] = logit;
      if (desc.regionLabels) {
        label = logit > 0 ? desc.regionLabels[index] : label;
      } else if (logit > largest) {
        largest = logit;
        label = index;
      }
    }
    if (desc.labelBytes == 1)
      static_cast<uint8_t *>(desc.labels)[target] = uint8_t(label);
    else
      static_cast<uint16_t *>(desc.labels)[target] = uint16_t(label);
  }
};

} // namespace normrt
