// RUN: norm-opt %s --norm-fuse-convolutions | FileCheck %s

!half = tensor<1x32x512x512xf16>
!x = tensor<1x32x1024x1024xf16>
!c = tensor<32xf32>

// CHECK-LABEL: @fuses_a_transposed_convolution_whose_windows_overlap
// CHECK: norm.fused_convolution transposed {{.*}} statistics({{.*}} -> (tensor<1x32x1024x1024xf16>,
// CHECK-NOT: norm.convolution_transpose
func.func @fuses_a_transposed_convolution_whose_windows_overlap(%x: !half, %w: tensor<32x32x3x3xf16>, %c: !c) -> !x {
  %up = norm.convolution_transpose %x, %w strides [2, 2] pad_before [1, 1] pad_after [1, 1] output_padding [1, 1]
      : (!half, tensor<32x32x3x3xf16>) -> !x
  %y = norm.instance_norm %up, %c, %c act(relu) : (!x, !c, !c) -> !x
  return %y : !x
}
