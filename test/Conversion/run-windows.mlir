// RUN: %compare %s

// SIZES: 2x4x11
!x = tensor<?x4x?xf32>
!y = tensor<?x?x?xf32>
!dense = tensor<3x4x3xf32>
!depthwise = tensor<4x1x2xf32>
!grouped = tensor<6x2x3xf32>
!up = tensor<4x3x3xf32>
func.func @one_axis(%x: !x, %d: !dense, %e: !depthwise, %g: !grouped, %u: !up, %bias: tensor<3xf32>)
    -> (!y, !y, !y, !y, !y, !y, !y, !y, !y) {
  %0 = norm.convolution %x, %d, %bias strides [2] dilations [2] pad_before [3] act(relu)
      : (!x, !dense, tensor<3xf32>) -> !y
  %1 = norm.convolution %x, %e strides [3] groups(4) : (!x, !depthwise) -> !y
  %2 = norm.convolution %x, %g dilations [2] pad_after [1] groups(2) : (!x, !grouped) -> !y
  %3 = norm.convolution_transpose %x, %u, %bias strides [3] dilations [2] pad_before [6]
      pad_after [1] output_padding [2] : (!x, !up, tensor<3xf32>) -> !y
  %4 = norm.convolution_transpose %x, %u strides [2] groups(2) : (!x, !up) -> !y
  %5 = norm.pool max %x taps [2] strides [2] ceil : (!x) -> !y
  %6 = norm.pool max %x taps [2] pad_before [3] pad_after [2] : (!x) -> !y
  %7 = norm.pool average %x taps [3] strides [2] dilations [2] pad_before [6] pad_after [1] ceil
      : (!x) -> !y
  %8 = norm.pool average_with_padding %x taps [4] strides [3] pad_before [1] pad_after [2] ceil
      : (!x) -> !y
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : !y, !y, !y, !y, !y, !y, !y, !y, !y
}

// -----

!x = tensor<2x4x7x6xf16>
!y = tensor<2x?x?x?xf16>
!dense = tensor<3x4x3x2xf16>
!depthwise = tensor<4x1x2x3xf16>
!doubling = tensor<8x1x3x3xf16>
!plane = tensor<1x2x40x40xf16>
func.func @two_axes(%x: !x, %d: !dense, %e: !depthwise, %g: !doubling, %bias: tensor<3xf32>,
                    %plane: !plane) -> (!y, !y, !y, !y, !y, !y, tensor<1x2x1x2xf16>) {
  %0 = norm.convolution %x, %d, %bias strides [2, 1] dilations [1, 2] pad_before [1, 0]
      pad_after [0, 2] act(hardswish) : (!x, !dense, tensor<3xf32>) -> !y
  %1 = norm.convolution %x, %e strides [1, 2] groups(4) : (!x, !depthwise) -> !y
  %2 = norm.convolution %x, %g pad_before [1, 1] groups(4) : (!x, !doubling) -> !y
  %3 = norm.convolution_transpose %x, %e strides [2, 3] pad_after [1, 0] groups(4)
      : (!x, !depthwise) -> !y
  %4 = norm.pool max %x taps [3, 2] strides [2, 2] pad_before [1, 1] : (!x) -> !y
  %5 = norm.pool average %x taps [3, 2] pad_before [1, 0] pad_after [1, 0] : (!x) -> !y
  %6 = norm.pool average %plane taps [40, 39] : (!plane) -> tensor<1x2x1x2xf16>
  return %0, %1, %2, %3, %4, %5, %6 : !y, !y, !y, !y, !y, !y, tensor<1x2x1x2xf16>
}

// -----

// SIZES: 1x4x4x5x6
!x = tensor<?x4x?x?x?xf32>
!y = tensor<?x?x?x?x?xf32>
!dense = tensor<4x4x1x2x3xf32>
!depthwise = tensor<4x1x3x2x1xf32>
!grouped = tensor<6x2x2x1x3xf32>
func.func @three_axes(%x: !x, %d: !dense, %e: !depthwise, %g: !grouped) -> (!y, !y, !y, !y, !y, !y) {
  %0 = norm.convolution %x, %d strides [1, 2, 3] pad_before [0, 1, 2] : (!x, !dense) -> !y
  %1 = norm.convolution %x, %e dilations [1, 2, 1] groups(4) : (!x, !depthwise) -> !y
  %2 = norm.convolution %x, %g strides [2, 1, 1] groups(2) : (!x, !grouped) -> !y
  %3 = norm.convolution_transpose %x, %d strides [1, 2, 2] : (!x, !dense) -> !y
  %4 = norm.pool max %x taps [2, 2, 3] strides [2, 2, 2] ceil : (!x) -> !y
  %5 = norm.pool average_with_padding %x taps [3, 1, 2] dilations [1, 1, 2] pad_after [1, 0, 1]
      : (!x) -> !y
  return %0, %1, %2, %3, %4, %5 : !y, !y, !y, !y, !y, !y
}

// -----

// SIZES: 2x3x2x3 2x2x4x6
!low = tensor<?x3x?x?xf32>
!skip = tensor<?x2x?x?xf16>
!y = tensor<?x4x?x?xf16>
!w = tensor<4x5x3x3xf16>
!c3 = tensor<3xf32>
!c4 = tensor<4xf32>
func.func @fused_convolution(%low: !low, %skip: !skip, %w: !w, %up: tensor<4x4x2x2xf16>, %g: !c3,
                             %h: !c4, %b: !c4) -> (!y, !y) {
  %c = norm.statistics %low, %g, %g : (!low, !c3, !c3) -> tensor<?x3x3xf32>
  %y, %next = norm.fused_convolution %w, %b
      source(%low apply(%c) act(relu) repeat [2, 2]) source(%skip)
      pad_before [1, 1] pad_after [1, 1] pad reflect act(leaky_relu 0.5) statistics(%h, %b) groups(2)
      : (!w, !c4, !low, tensor<?x3x3xf32>, !skip, !c4, !c4) -> (!y, tensor<?x4x3xf32>)
  %z = norm.fused_convolution transposed %up source(%y apply(%next)) strides [2, 2]
      : (tensor<4x4x2x2xf16>, !y, tensor<?x4x3xf32>) -> !y
  return %y, %z : !y, !y
}

// -----

// SIZES: 2x4x5x6 2x4x5x6
!x = tensor<?x4x?x?xf32>
!w = tensor<4x4x3x3xf32>
!c = tensor<4xf32>
!k = tensor<?x4x3xf32>
func.func @fused_convolution_with_residuals(%x: !x, %r: !x, %w: !w, %g: !c, %b: !c) -> (!x, !x, !x) {
  %k = norm.statistics %x, %g, %b : (!x, !c, !c) -> !k
  %y, %next, %sum = norm.fused_convolution %w, %b source(%x apply(%k) act(tanh) plus(%r) then(relu))
      pad_before [1, 1] pad_after [1, 1] act(silu) plus(%x) then(leaky_relu 0.5) statistics(%g, %b)
      : (!w, !c, !x, !x, !x, !k, !c, !c) -> (!x, !k, !x)
  %z = norm.fused_convolution %w source(%y apply(%next)) pad_before [1, 1] pad_after [1, 1] plus(%sum)
      : (!w, !x, !x, !k) -> !x
  return %y, %z, %sum : !x, !x, !x
}
