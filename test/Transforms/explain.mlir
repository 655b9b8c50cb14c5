// RUN: env NORM_CACHE_DIR=%t normc explain %s --device cuda --arch sm_90 --precision f16 \
// RUN:   | FileCheck %s -DTYPE=f16 --implicit-check-not="int8 kernel"
// RUN: env NORM_CACHE_DIR=%t normc explain %s --device cpu \
// RUN:   | FileCheck %s -DTYPE=f32 --implicit-check-not="int8 kernel"

// Only the convolution that is given codes says that it computes in floats.
// CHECK: convolution {{.*}} of_codes
// CHECK-NEXT: has no int8 kernel, so it computes in [[TYPE]]
// CHECK: convolution {{.*}} of_floats
// CHECK: instance_norm + relu + quantize {{.*}} int8

// ROI pooling copies codes, so it neither dequantises nor quantises.
// CHECK: roi_pool {{[^+]*}} int8

!x = tensor<1x32x64x64xf32>
!q = tensor<1x32x64x64x!quant.uniform<i8:f32, 0.5>>
!w = tensor<32x32x1x1xf32>
!c = tensor<32xf32>
!boxes = tensor<4x5xf32>
!bins = tensor<4x32x2x2x!quant.uniform<i8:f32, 0.5>>

func.func @model(%q: !q, %c: !c, %boxes: !boxes) -> !bins {
  %w = arith.constant dense<0.25> : !w
  %halves = arith.constant dense<0.25> : tensor<32x16x1x1xf32>
  %x = norm.dequantize %q : !q to !x
  %a = norm.convolution %x, %halves groups(2) : (!x, tensor<32x16x1x1xf32>) -> !x loc("of_codes")
  %b = norm.convolution %a, %w : (!x, !w) -> !x loc("of_floats")
  %n = norm.instance_norm %b, %c, %c act(relu) : (!x, !c, !c) -> !x
  %codes = norm.quantize %n : !x to !q
  %y = norm.roi_pool %codes, %boxes bins [2, 2] : (!q, !boxes) -> !bins
  return %y : !bins
}
