// RUN: %compare %s
// RUN: %compare %s --first="--norm-pipeline=device=cuda lower=false"

// A U-Net of two levels, as it is written, and with its ops fused and its layouts assigned.
// SIZES: 2x3x12x8
!image = tensor<?x3x?x?xf32>
!x = tensor<?x5x?x?xf32>
!both = tensor<?x10x?x?xf32>
!c = tensor<5xf32>
!stem = tensor<5x3x3x3xf32>
!w = tensor<5x5x3x3xf32>
!up = tensor<5x5x2x2xf32>
!head = tensor<3x10x1x1xf32>
func.func @unet(%image: !image, %stem: !stem, %w: !w, %up: !up, %head: !head, %g: !c, %b: !c)
    -> !image {
  %padded = norm.pad reflect %image before [0, 0, 1, 1] after [0, 0, 1, 1] : !image
  %0 = norm.convolution %padded, %stem, %b : (!image, !stem, !c) -> !x
  %1 = norm.instance_norm %0, %g, %b : (!x, !c, !c) -> !x
  %skip = norm.leaky_relu %1 alpha(0.01) : !x
  %low = norm.pool max %skip taps [2, 2] strides [2, 2] : (!x) -> !x
  %2 = norm.convolution %low, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  %3 = norm.instance_norm %2, %b, %g groups(1) : (!x, !c, !c) -> !x
  %4 = norm.add %3, %low : (!x, !x) -> !x
  %5 = norm.hardswish %4 : !x
  %mean = norm.reduce mean %5 axes [2, 3] : !x -> tensor<?x5x1x1xf32>
  %gate = norm.sigmoid %mean : tensor<?x5x1x1xf32>
  %6 = norm.mul %5, %gate : (!x, tensor<?x5x1x1xf32>) -> !x
  %7 = norm.convolution_transpose %6, %up strides [2, 2] : (!x, !up) -> !x
  %8 = norm.concat %7, %skip axis(1) : (!x, !x) -> !both
  %9 = norm.l2_normalize %8 eps(1.0e-10 in_root) : (!both) -> !both
  %logits = norm.convolution %9, %head : (!both, !head) -> !image
  %y = norm.softmax %logits axis(1) : !image
  return %y : !image
}
