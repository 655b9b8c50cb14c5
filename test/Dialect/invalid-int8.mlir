// RUN: norm-opt %s --split-input-file --verify-diagnostics

!w = tensor<4x3x1x!quant.uniform<i8:f32, 1.0>>
func.func @no_scale(%w: !w, %x: tensor<2x3x5xf16>) {
  // expected-error @+1 {{needs a scale if its filter is int8, and only then}}
  %y = norm.fused_convolution %w source(%x) : (!w, tensor<2x3x5xf16>) -> tensor<2x4x5xf16>
  return
}

// -----

!w = tensor<4x3x1x!quant.uniform<i8:f32, 0.5>>
func.func @scaled_filter(%w: !w, %s: tensor<1x4xf32>, %x: tensor<2x3x5xf16>) {
  // expected-error @+1 {{needs an int8 filter with the scale 1 and the zero point 0}}
  %y = norm.fused_convolution %w scale(%s) source(%x) : (!w, tensor<1x4xf32>, tensor<2x3x5xf16>) -> tensor<2x4x5xf16>
  return
}

// -----

!w = tensor<4x3x1x!quant.uniform<i8:f32, 1.0>>
func.func @scale_of_another_batch(%w: !w, %s: tensor<3x4xf32>, %x: tensor<2x3x5xf16>) {
  // expected-error @+1 {{but must be [N or 1, K] in f32}}
  %y = norm.fused_convolution %w scale(%s) source(%x) : (!w, tensor<3x4xf32>, tensor<2x3x5xf16>) -> tensor<2x4x5xf16>
  return
}

// -----

!q = tensor<2x3x5x!quant.uniform<i8:f32, 0.5>>
func.func @codes_with_a_float_filter(%w: tensor<4x3x1xf16>, %q: !q) {
  // expected-error @+1 {{can read codes only as they are, and with an int8 filter}}
  %y = norm.fused_convolution %w source(%q) : (tensor<4x3x1xf16>, !q) -> tensor<2x4x5xf16>
  return
}

// -----

func.func @too_few_ranges(%r: tensor<2xf32>, %s: tensor<4xf32>, %e: tensor<1x3x2xf32>) {
  // expected-error @+1 {{ranges has 2 elements but there are 3 channels}}
  %scale, %c = norm.fit_int8 %r, %s of(%e) slopes [1.0] : (tensor<2xf32>, tensor<4xf32>, tensor<1x3x2xf32>) -> (tensor<1x4xf32>, tensor<1x3x3xf32>)
  return
}

// -----

func.func @too_few_slopes(%r: tensor<6xf32>, %s: tensor<4xf32>, %e: tensor<1x3x2xf32>) {
  // expected-error @+1 {{needs one or two sources, each with a finite slope and a result}}
  %scale, %c = norm.fit_int8 %r, %s of(%e, %e) slopes [1.0] : (tensor<6xf32>, tensor<4xf32>, tensor<1x3x2xf32>, tensor<1x3x2xf32>) -> (tensor<1x4xf32>, tensor<1x3x3xf32>)
  return
}
