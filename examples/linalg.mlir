// A convolution with a bias, and a relu, in linalg. docs/linalg.md raises this.

!image = tensor<1x8x32x32xf32>
!padded = tensor<1x8x34x34xf32>
!filter = tensor<8x8x3x3xf32>

func.func @model(%x: !image, %filter: !filter, %bias: tensor<8xf32>) -> !image {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%n: index, %c: index, %h: index, %w: index):
    tensor.yield %zero : f32
  } : !image to !padded
  %empty = tensor.empty() : !image
  %init = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%empty : !image) dimensions = [0, 2, 3]
  %sums = linalg.conv_2d_nchw_fchw ins(%padded, %filter : !padded, !filter) outs(%init : !image) -> !image
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !image) -> !image
  %y = linalg.max ins(%sums, %zeros : !image, !image) outs(%empty : !image) -> !image
  return %y : !image
}
