// RUN: norm-opt %s --norm-set-precision=precision=f16 | FileCheck %s
// RUN: norm-opt %s --norm-set-precision=precision=bf16 | FileCheck %s --check-prefix=BF16
// RUN: norm-opt %s --norm-set-precision=precision=tf32 | FileCheck %s --check-prefix=TF32
// RUN: norm-opt %s --norm-set-precision=precision=f32 | FileCheck %s --check-prefix=F32
// RUN: norm-opt %s -o %t.mlir
// RUN: norm-opt %s --norm-set-precision | diff - %t.mlir

!x = tensor<?x2x8xf32>
!half = tensor<?x2x8xf16>
!c = tensor<2xf32>
!w = tensor<2x2x1xf32>
!q = tensor<?x2x8x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @casts_only_at_the_signature
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: tensor<?x2x8xf32>) -> tensor<?x2x8xf32>
// CHECK-NEXT: %[[IN:[a-z0-9_]+]] = norm.cast %[[X]] : {{.*}} to tensor<?x2x8xf16>
// CHECK-NEXT: %[[A:[a-z0-9_]+]] = norm.relu %[[IN]] : tensor<?x2x8xf16>{{$}}
// CHECK-NEXT: %[[B:[a-z0-9_]+]] = norm.add %[[A]], %[[IN]]
// CHECK-NEXT: %[[OUT:[a-z0-9_]+]] = norm.cast %[[B]] : tensor<?x2x8xf16> to tensor<?x2x8xf32>
// CHECK-NEXT: return %[[OUT]]
func.func @casts_only_at_the_signature(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.add %a, %x : (!x, !x) -> !x
  return %b : !x
}

// CHECK-LABEL: @rounds_filter_but_not_bias
// CHECK: %[[W:[a-z0-9_]+]] = arith.constant dense<5.000000e-01> : tensor<2x2x1xf16>
// CHECK: norm.convolution %{{[a-z0-9_]+}}, %[[W]], %{{[a-z0-9_]+}} : (tensor<?x2x8xf16>, tensor<2x2x1xf16>, tensor<2xf32>)
// BF16-LABEL: @rounds_filter_but_not_bias
// BF16: norm.convolution {{.*}} : (tensor<?x2x8xbf16>, tensor<2x2x1xbf16>, tensor<2xf32>)
func.func @rounds_filter_but_not_bias(%x: !x, %b: !c) -> !x {
  %w = arith.constant dense<0.5> : !w
  %y = norm.convolution %x, %w, %b : (!x, !w, !c) -> !x
  return %y : !x
}

// TF32-LABEL: @only_tf32_marks_convolutions
// TF32-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} tf32 : (tensor<?x2x8xf32>
// F32-LABEL: @only_tf32_marks_convolutions
// F32-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} : (tensor<?x2x8xf32>
func.func @only_tf32_marks_convolutions(%x: !x, %w: !w) -> !x {
  %y = norm.convolution %x, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_and_bias
// CHECK: norm.instance_norm {{.*}} : (tensor<?x2x8xf16>, tensor<2xf32>, tensor<2xf32>, tensor<?x2x8xf16>) -> tensor<?x2x8xf16>
func.func @keeps_scale_and_bias(%x: !x, %c: !c) -> !x {
  %y = norm.instance_norm %x, %c, %c plus(%x) : (!x, !c, !c, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_constant_factor
// CHECK: norm.mul {{.*}} : (tensor<?x2x8xf32>, tensor<1x1x1xf32>) -> tensor<?x2x8xf16>
func.func @keeps_constant_factor(%x: !x) -> !x {
  %k = arith.constant dense<1.0e5> : tensor<1x1x1xf32>
  %y = norm.mul %x, %k : (!x, tensor<1x1x1xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_int8
// CHECK-NEXT: norm.dequantize {{.*}} to tensor<?x2x8xf16>
// CHECK-NEXT: norm.quantize %{{[a-z0-9_]+}} : tensor<?x2x8xf16> to tensor<?x2x8x!quant.uniform<i8:f32, 5.000000e-01>>
func.func @keeps_int8(%q: !q) -> !q {
  %x = norm.dequantize %q : !q to !x
  %y = norm.quantize %x : !x to !q
  return %y : !q
}

// CHECK-LABEL: @quantizes_an_input_without_rounding_it_first
// CHECK-NEXT: norm.quantize %{{[a-z0-9_]+}} : tensor<?x2x8xf32>
func.func @quantizes_an_input_without_rounding_it_first(%x: !x) -> !q {
  %y = norm.quantize %x : !x to !q
  return %y : !q
}

// CHECK-LABEL: @drops_casts_that_become_idle
// CHECK-NOT: norm.cast
// CHECK: return
func.func @drops_casts_that_become_idle(%x: !half) -> !half {
  %wide = norm.cast %x : !half to !x
  %a = norm.tanh %wide : !x
  %y = norm.cast %a : !x to !half
  return %y : !half
}

// CHECK-LABEL: @retypes_both_sides_of_a_copy
// CHECK-NEXT: norm.cast
// CHECK: norm.relu %{{[a-z0-9_]+}} : tensor<?x2x8xf16>{{$}}
func.func @retypes_both_sides_of_a_copy(%x: !x) -> !x {
  %a = norm.copy %x : !x
  %y = norm.relu %a : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_declared_layout
// CHECK: norm.relu %{{[a-z0-9_]+}} : tensor<1x2x8xf16, #norm.layout<wc8>>
// CHECK: return %{{[a-z0-9_]+}} : tensor<1x2x8xf32, #norm.layout<wc8>>
!wc8 = tensor<1x2x8xf32, #norm.layout<wc8>>
func.func @keeps_declared_layout(%x: !wc8) -> !wc8 {
  %y = norm.relu %x : !wc8
  return %y : !wc8
}

// CHECK-LABEL: @leaves_linalg_alone
// CHECK: %[[WIDE:[a-z0-9_]+]] = norm.cast %{{[a-z0-9_]+}} : tensor<?x2x8xf16> to tensor<?x2x8xf32>
// CHECK: %[[E:[a-z0-9_]+]] = linalg.exp ins(%[[WIDE]] : tensor<?x2x8xf32>)
// CHECK: norm.cast %[[E]] : tensor<?x2x8xf32> to tensor<?x2x8xf16>
func.func @leaves_linalg_alone(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %e = linalg.exp ins(%a : !x) outs(%x : !x) -> !x
  %y = norm.tanh %e : !x
  return %y : !x
}

// CHECK-LABEL: @dequantizes_an_output_without_rounding_it
// CHECK-NEXT: norm.dequantize {{.*}} to tensor<?x2x8xf32>
// CHECK-NEXT: return
func.func @dequantizes_an_output_without_rounding_it(%q: !q) -> !x {
  %y = norm.dequantize %q : !q to !x
  return %y : !x
}

// CHECK-LABEL: @keeps_weight_of_l2_normalize
// CHECK: norm.l2_normalize {{.*}} : (tensor<?x2x8xf16>, tensor<2xf32>) -> tensor<?x2x8xf16>
func.func @keeps_weight_of_l2_normalize(%x: !x, %c: !c) -> !x {
  %y = norm.l2_normalize %x, %c eps(1.0e-10 in_root) : (!x, !c) -> !x
  return %y : !x
}

!map = tensor<1x2x8x8xf32>
!boxes = tensor<?x5xf32>
!bins = tensor<?x2x2x2xf32>

// CHECK-LABEL: @keeps_boxes_and_argmax
// CHECK-SAME: (%[[BOXES:[a-z0-9_]+]]:
// CHECK: norm.roi_pool %{{[a-z0-9_]+}}, %[[BOXES]] {{.*}} -> (tensor<?x2x2x2xf16>, tensor<?x2x2x2xi32>)
func.func @keeps_boxes_and_argmax(%boxes: !boxes, %x: !map) -> !bins {
  %y, %at = norm.roi_pool %x, %boxes bins [2, 2] : (!map, !boxes) -> (!bins, tensor<?x2x2x2xi32>)
  return %y : !bins
}

// CHECK-LABEL: @keeps_ops_that_compute_boxes
// CHECK: %[[SCALED:[a-z0-9_]+]] = norm.mul {{.*}} -> tensor<?x5xf32>
// CHECK-NEXT: %[[BOXES:[a-z0-9_]+]] = norm.relu %[[SCALED]] : tensor<?x5xf32>{{$}}
// CHECK-NEXT: norm.roi_pool %{{[a-z0-9_]+}}, %[[BOXES]]
func.func @keeps_ops_that_compute_boxes(%x: !map, %given: !boxes) -> !bins {
  %scaled = norm.mul %given, %given : (!boxes, !boxes) -> !boxes
  %boxes = norm.relu %scaled : !boxes
  %y = norm.roi_pool %x, %boxes bins [2, 2] : (!map, !boxes) -> !bins
  return %y : !bins
}

// CHECK-LABEL: @keeps_boxes_that_are_also_returned
// CHECK: %[[BOXES:[a-z0-9_]+]] = norm.relu %{{[a-z0-9_]+}} : tensor<?x5xf32>{{$}}
// CHECK-NEXT: norm.roi_pool %{{[a-z0-9_]+}}, %[[BOXES]]
func.func @keeps_boxes_that_are_also_returned(%x: !map, %given: !boxes) -> (!bins, !boxes) {
  %boxes = norm.relu %given : !boxes
  %y = norm.roi_pool %x, %boxes bins [2, 2] : (!map, !boxes) -> !bins
  return %y, %boxes : !bins, !boxes
}

// CHECK-LABEL: @rounds_a_scale_that_is_also_data
// CHECK: %[[HALF:[a-z0-9_]+]] = norm.relu %{{[a-z0-9_]+}} : tensor<2xf16>
// CHECK-NEXT: %[[SCALE:[a-z0-9_]+]] = norm.cast %[[HALF]]
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %[[SCALE]]
func.func @rounds_a_scale_that_is_also_data(%x: !x, %c: !c) -> (!x, !c) {
  %scale = norm.relu %c : !c
  %y = norm.instance_norm %x, %scale, %c : (!x, !c, !c) -> !x
  %data = norm.tanh %scale : !c
  return %y, %data : !x, !c
}

// CHECK-LABEL: @keeps_sum_of_squares_wide
// CHECK: norm.convolution {{.*}} -> tensor<?x2x8xf16>
// CHECK-NEXT: norm.mul {{.*}} : (tensor<?x2x8xf16>, tensor<?x2x8xf16>) -> tensor<?x2x8xf32>
// CHECK-NEXT: norm.reduce {{.*}} -> tensor<?x2x1xf32>
// CHECK-NEXT: norm.div {{.*}} : (tensor<?x2x8xf16>, tensor<?x2x1xf32>) -> tensor<?x2x8xf16>
// CHECK-NEXT: norm.convolution
func.func @keeps_sum_of_squares_wide(%x: !x, %w: !w) -> !x {
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %square = norm.mul %c, %c : (!x, !x) -> !x
  %mean = norm.reduce mean %square axes [2] : !x -> tensor<?x2x1xf32>
  %d = norm.div %c, %mean : (!x, tensor<?x2x1xf32>) -> !x
  %y = norm.convolution %d, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @rounds_gates_and_means
// CHECK: norm.reduce {{.*}} -> tensor<?x2x1xf16>
// CHECK-NEXT: norm.mul {{.*}} -> tensor<?x2x8xf16>
func.func @rounds_gates_and_means(%x: !x, %w: !w) -> !x {
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %mean = norm.reduce mean %c axes [2] : !x -> tensor<?x2x1xf32>
  %y = norm.mul %c, %mean : (!x, tensor<?x2x1xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_decoding_wide
// CHECK: norm.add {{.*}} -> tensor<?x2x8xf32>
// CHECK-NEXT: norm.exp {{.*}} : tensor<?x2x8xf16> -> tensor<?x2x8xf32>
// CHECK-NEXT: norm.sub {{.*}} -> tensor<?x2x8xf32>
// CHECK-NEXT: return
func.func @keeps_decoding_wide(%x: !x, %w: !w) -> !x {
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %centre = norm.add %c, %x : (!x, !x) -> !x
  %size = norm.exp %c : !x
  %y = norm.sub %centre, %size : (!x, !x) -> !x
  return %y : !x
}
