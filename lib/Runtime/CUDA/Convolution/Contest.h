// Estimates are fitted to one card, so on the card at hand a fused convolution is timed against the
// composed one. The times are kept on disk, and later processes take the same choice from them.
#pragma once

#include "CUDA/Convolution/Families.h"
#include "CUDA/Convolution/Standings.h"
#include "CUDA/CudaBackend.h"

namespace normrt::cuda {

/// One line that tells apart any two convolutions which might want different kernels.
std::string describe(const Convolution &convolution);

/// With no more samples than a timing needs. Large batches of one shape then share a record.
Convolution sampleToTime(Convolution convolution);

/// Times the entrants, or recalls their times. Empty if one of them cannot be timed, as for want of
/// memory or of cuDNN.
Standings holdContest(CudaBackend &backend, const Convolution &convolution,
                      const Standings &entrants);

} // namespace normrt::cuda
