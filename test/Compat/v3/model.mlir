// A step of each kind that version 3 adds.
!x = tensor<1x8x6x6xf32>
!c = tensor<8xf32>
!w = tensor<8x8x1x1x!quant.uniform<i8:f32, 1.0>>
func.func @model(%picture: tensor<1x8x?x6xui8>, %grid: tensor<1x6x6x2xf32>, %filter: !w, %boxes: tensor<2x5xf32>)
    -> (!x, tensor<2x8x2x2xf32>, tensor<?xi64>) {
  %ones = arith.constant dense<1.0> : !c
  %pixels = norm.cast_integers %picture : tensor<1x8x?x6xui8> to tensor<1x8x?x6xf32>
  %waves = norm.formula %pixels steps [["sin", 0], ["less", 0, 99.0 : f32], ["select", 2, 1, 0.5 : f32], ["leaky_relu", 3, 0.25 : f32]]
      : (tensor<1x8x?x6xf32>) -> tensor<1x8x?x6xf32>
  %warped = norm.grid_sample %waves, %grid taps(2) pad reflect align_corners : (tensor<1x8x?x6xf32>, tensor<1x6x6x2xf32>) -> !x
  %normalised = norm.layer_norm %warped, %ones, %ones eps(1.0e-3) : (!x, !c, !c) -> !x
  %attended = norm.attention %normalised, %warped, %normalised scale(0.5) plus(%warped) : (!x, !x, !x, !x) -> !x
  %regions = norm.roi_align %attended, %boxes bins [2, 2] scale(0.5) samples(2) half_pixel : (!x, tensor<2x5xf32>) -> tensor<2x8x2x2xf32>

  %two = arith.constant 2 : index
  %rows = tensor.dim %picture, %two : tensor<1x8x?x6xui8>
  %counted = norm.range %two sizes(%rows) : tensor<?xf32>
  %table = arith.constant dense<[0.0, 1.0, 4.0, 9.0, 16.0, 25.0, 36.0, 49.0]> : !c
  %squares = norm.gather %table, %counted axis(0) : (!c, tensor<?xf32>) -> tensor<?xf32>
  %labels = norm.cast_integers %squares : tensor<?xf32> to tensor<?xi64>

  // Each of its values is near a whole code, so that no device rounds one otherwise.
  %signs = norm.formula %warped steps [["less", 0, 0.3 : f32]] : (!x) -> !x
  %extremes = norm.extremes %signs : (!x) -> tensor<1x8x2xf32>
  %scale, %fitted = norm.fit_int8 %ones, %ones of(%extremes) slopes [1.0]
      : (!c, !c, tensor<1x8x2xf32>) -> (tensor<1x8xf32>, tensor<1x8x3xf32>)
  %sums = norm.fused_convolution %filter scale(%scale) source(%signs apply(%fitted))
      : (!w, tensor<1x8xf32>, !x, tensor<1x8x3xf32>) -> !x
  return %sums, %regions, %labels : !x, tensor<2x8x2x2xf32>, tensor<?xi64>
}
