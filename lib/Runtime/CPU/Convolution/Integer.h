// The CPU's convolution in int8. Its input is staged with the padding in place, then multiplied,
// and the sums are finished in one more pass.
#pragma once

#include "Core/Convolution.h"

namespace normrt::cpu {

/// How a code is staged.
enum class Staging : uint8_t {
  /// As an int16, less its zero point, for a kernel of our own.
  Wide,
  /// Plus 128, as a byte, for oneDNN.
  Unsigned,
  /// The same as two bytes that add up to it. Without VNNI, oneDNN adds two products in 16 bits,
  /// which halves cannot overflow.
  Halves,
};

/// Absent if no integer kernel takes it. `forced` is the value of the option cpu.convolution.
std::optional<ConvolutionOffer> offerIntegerConvolution(const Convolution &convolution,
                                                        const std::string &forced);

// In these, the window has no padding, and the input and the sums are channel-last.

/// The tensors are described as f32, each element two int16 or one int32.
void addPairProducts(Recipe &recipe, const ConvolutionWindow &window, const Operand &input,
                     const Operand &filter, const Operand &sums);
/// The input's bytes are unsigned.
void addLibraryProducts(Recipe &recipe, const ConvolutionWindow &window, const Operand &input,
                        const Operand &filter, const Operand &sums);
/// Whether oneDNN has instructions here that sum bytes' products in 32 bits.
bool hasByteProducts();

} // namespace normrt::cpu
