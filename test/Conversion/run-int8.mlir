// RUN: %compare %s

!x = tensor<?x3x?x?xf32>
!e = tensor<?x3x2xf32>
!c = tensor<?x3x3xf32>
// SIZES: 2x3x5x7 2x3x5x7
func.func @fit(%x: !x, %skip: !x, %g: tensor<3xf32>, %steps: tensor<4xf32>)
    -> (!e, tensor<?x4xf32>, !x, !x) {
  %ranges = arith.constant dense<[1.0, 2.0, 0.5, 3.0, 1.0, 0.25]> : tensor<6xf32>
  %c = norm.statistics %x, %g, %g : (!x, tensor<3xf32>, tensor<3xf32>) -> !c
  %e = norm.extremes %x : (!x) -> !e
  %f = norm.extremes %skip : (!x) -> !e
  %scale, %a, %b = norm.fit_int8 %ranges, %steps of(%e, %c, %f) slopes [0.25, 1.0]
      : (tensor<6xf32>, tensor<4xf32>, !e, !c, !e) -> (tensor<?x4xf32>, !c, !c)
  %first = norm.apply %x, %a : (!x, !c) -> !x
  %second = norm.apply %skip, %b : (!x, !c) -> !x
  return %e, %scale, %first, %second : !e, tensor<?x4xf32>, !x, !x
}

// -----

!w = tensor<4x3x3x3x!quant.uniform<i8:f32, 1.0>>
!q = tensor<2x3x5x7x!quant.uniform<i8:f32, 0.5:-9>>
!y = tensor<2x4x5x7xf32>
func.func @codes(%w: !w, %scale: tensor<2x4xf32>, %b: tensor<4xf32>, %q: !q) -> (!y, tensor<2x4x2xf32>) {
  %y, %e = norm.fused_convolution %w scale(%scale), %b source(%q) pad_before [1, 1] pad_after [1, 1] act(relu)
      : (!w, tensor<2x4xf32>, tensor<4xf32>, !q) -> (!y, tensor<2x4x2xf32>)
  return %y, %e : !y, tensor<2x4x2xf32>
}
