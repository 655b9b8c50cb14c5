// RUN: norm-opt %s --norm-keep-int8 --norm-fuse | FileCheck %s

!codes = !quant.uniform<i8:f32, 0.5:-3>
!other = !quant.uniform<i8:f32, 0.25>
!q = tensor<1x2x8x!codes>
!x = tensor<1x2x8xf32>
!padded = tensor<1x2x10xf32>
!w = tensor<2x2x3xf32>

// The steps are 0.25 and 3, times the input's.
// CHECK-LABEL: @takes_the_codes_through_padding
// CHECK: %[[SCALE:.*]] = arith.constant dense<{{\[\[}}1.250000e-01, 1.500000e+00]]>
// CHECK: %[[Y:.*]] = norm.fused_convolution %{{.*}} scale(%[[SCALE]]) source(%arg0) pad_before [1] pad_after [1] pad reflect act(relu)
// CHECK-NEXT: return %[[Y]]
func.func @takes_the_codes_through_padding(%q: !q) -> !q {
  %w = arith.constant dense<[[[0.25, -32.0, 1.0], [0.0, 0.5, 31.75]], [[3.0, 6.0, -9.0], [0.0, 0.0, 3.0]]]> : !w
  %0 = norm.dequantize %q : !q to !x
  %1 = norm.pad reflect %0 before [0, 0, 1] after [0, 0, 1] : !x -> !padded
  %2 = norm.quantize %1 : !padded to tensor<1x2x10x!codes>
  %3 = norm.dequantize %2 : tensor<1x2x10x!codes> to !padded
  %4 = norm.convolution %3, %w : (!padded, !w) -> !x
  %5 = norm.relu %4 : !x
  %6 = norm.quantize %5 : !x to !q
  return %6 : !q
}

// CHECK-LABEL: @padding_that_is_rounded_anew_stays
// CHECK: norm.pad
// CHECK: %[[CODES:.*]] = norm.quantize
// CHECK: norm.fused_convolution {{.*}} source(%[[CODES]]) :
func.func @padding_that_is_rounded_anew_stays(%q: !q) -> !x {
  %w = arith.constant dense<2.0> : !w
  %0 = norm.dequantize %q : !q to !x
  %1 = norm.pad reflect %0 before [0, 0, 1] after [0, 0, 1] : !x -> !padded
  %2 = norm.quantize %1 : !padded to tensor<1x2x10x!other>
  %3 = norm.dequantize %2 : tensor<1x2x10x!other> to !padded
  %4 = norm.convolution %3, %w : (!padded, !w) -> !x
  return %4 : !x
}

// The first filter would need a code of 128, and the second one of 1000.
// CHECK-LABEL: @weights_that_are_no_codes
// CHECK-NOT: fused_convolution
func.func @weights_that_are_no_codes(%q: !q) -> (!x, !x) {
  %a = arith.constant dense<[[[1.0], [128.0]], [[1.0], [1.0]]]> : tensor<2x2x1xf32>
  %b = arith.constant dense<[[[1.0], [1.0]], [[1.0], [0.001]]]> : tensor<2x2x1xf32>
  %0 = norm.dequantize %q : !q to !x
  %1 = norm.convolution %0, %a : (!x, tensor<2x2x1xf32>) -> !x
  %2 = norm.convolution %0, %b : (!x, tensor<2x2x1xf32>) -> !x
  return %1, %2 : !x, !x
}
