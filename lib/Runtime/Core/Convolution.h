// The one form in which a convolution reaches a back end, once it is validated. No tensor here is
// empty.
#pragma once

#include "Core/Epilogue.h"

namespace normrt {

/// What is done to a tensor as it is loaded, in this order.
struct ConvolutionSource {
  Operand tensor;
  std::optional<Operand> coefficients;
  Activation activation{};
  /// What is added then, and where the result is stored. All have the tensor's form.
  struct Sum {
    Operand residual;
    Activation activation;
    Operand output;
  };
  std::optional<Sum> sum;
  Extent upsampling{1, 1, 1};

  const Activation &lastActivation() const { return sum ? sum->activation : activation; }
  bool isUpsampled() const { return upsampling != Extent{1, 1, 1}; }
};

struct Convolution {
  /// They are joined along the channels, and then padded.
  std::vector<ConvolutionSource> sources;
  Operand filter;
  /// Has the sizes after upsampling, and `before` and `after` may differ.
  ConvolutionWindow window;
  int32_t padMode = NORM_PAD_CONSTANT;
  /// The sources and the filter are rounded to it.
  NormType type;
  /// Of the tensors between its steps, if it is composed.
  NormLayout layout;
  /// Whether a fused kernel may run it. The compiler leaves a convolution plain where none pays.
  bool mayFuse = false;
  /// Whether that may multiply in f16, although the type is f32.
  bool mayUseF16 = false;
  Epilogue epilogue;

  NormType productType() const { return mayUseF16 ? NORM_F16 : type; }
  bool isInt8() const { return type == NORM_I8; }
  const Operand &output() const { return epilogue.output; }
  /// Whether its input is one tensor, as it is stored, with zeros around it.
  bool hasPlainInput() const {
    return sources.size() == 1 && !sources[0].coefficients && !sources[0].isUpsampled() &&
           padMode == NORM_PAD_CONSTANT;
  }
};

/// One way in which a kernel can run a whole convolution.
struct ConvolutionOffer {
  /// As the option cuda.convolution names it, such as "fused,3,32,patch".
  std::string name;
  double microseconds;
  /// Adds its steps. The convolution must still exist.
  std::function<void(Recipe &)> add;
};

} // namespace normrt
