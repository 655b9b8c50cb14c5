// The estimates of kernels' times, in microseconds. They were fitted to an H100, and are scaled to
// another card by its description.
#pragma once

#include "NormRuntime/NormRuntime.h"
#include "NormTarget/Target.h"
#include "Target/ConvolutionTiling.h"

namespace normtarget {

/// What a kernel that only streams reaches.
double streamedBytesPerMicrosecond(const Gpu &gpu);
double streamingMicroseconds(const Gpu &gpu, double bytes);

/// Layouts without padding or blocks count as linear or channel-last.
double kernelMicroseconds(const Target &target, KernelClass kernel, int64_t elementBytes,
                          NormLayout layout, double bytesMoved);

/// Of reading a tensor once for its statistics.
double statisticsMicroseconds(const Gpu &gpu, double bytes);
/// Of merging the statistics that a fused convolution has summed.
inline constexpr double kMergeStatisticsMicroseconds = 3;

/// Of the small kernels that merge a source's extremes and fit it into int8.
inline constexpr double kFitInt8Microseconds = 4;

/// Of cuDNN's convolution, and a kernel for each thing that the shape does around it.
double composedMicroseconds(const Gpu &gpu, const ConvolutionShape &shape);

double fusedMicroseconds(const Gpu &gpu, const ConvolutionShape &shape,
                         const ConvolutionTiling &tiling);

/// Of the products alone, on two cores of a CPU.
double cpuMicroseconds(const ConvolutionShape &shape);

double depthwiseMicroseconds(const Gpu &gpu, const ConvolutionShape &shape);

/// The direct kernel for one tap computes squares of this many pixels and channels.
inline constexpr int kPointwiseTile = 32;
double pointwiseMicroseconds(const Gpu &gpu, const ConvolutionShape &shape);

} // namespace normtarget
