// Extremes are found in pieces, by a kernel of their own or by a convolution, and then merged.
#pragma once

#include "CUDA/Divisor.h"
#include "Core/FitInt8.h"

namespace normrt::cuda {

/// Says where the partial extremes lie, as [tap][padded channel][rank + sample][warp]. The block of
/// each rank has taken a run of units.
struct ExtremesPieces {
  int64_t batch;
  int channels, paddedChannels, taps;
  int unitsPerSample, unitsPerBlock, warps;
  /// The entries of a channel.
  int pitch;
};

void mergeExtremes(const ExtremesPieces &pieces, const void *partials, void *extremes,
                   void *stream);

} // namespace normrt::cuda
