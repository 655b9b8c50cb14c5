// RUN: norm-opt %s --norm-set-precision=precision=f16 | FileCheck %s
// RUN: norm-opt %s --norm-set-precision=precision=bf16 | FileCheck %s --check-prefix=BF16
// RUN: norm-opt %s --norm-set-precision=precision=tf32 | FileCheck %s --check-prefix=TF32
// RUN: norm-opt %s --norm-set-precision=precision=f32 | FileCheck %s --check-prefix=F32
// RUN: not norm-opt %s --norm-set-precision=precision=f8 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: norm-opt %s -o %t.mlir
// RUN: norm-opt %s --norm-set-precision | sed 's/ tf32 / /' | diff - %t.mlir

// UNKNOWN: the precision must be f32, tf32, f16, bf16 or int8, not 'f8'

!x = tensor<?x2x8xf32>
!half = tensor<?x2x8xf16>
!c = tensor<2xf32>
!w = tensor<2x2x1xf32>
!q = tensor<?x2x8x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @casts_only_at_the_signature
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: tensor<?x2x8xf32>) -> tensor<?x2x8xf32>
// CHECK-NEXT: %[[IN:[a-z0-9_]+]] = norm.cast %[[X]] : {{.*}} to tensor<?x2x8xf16>
// CHECK: %[[C:[a-z0-9_]+]] = norm.convolution %[[IN]]
// CHECK-NEXT: %[[A:[a-z0-9_]+]] = norm.relu %[[C]] : tensor<?x2x8xf16>{{$}}
// CHECK-NEXT: %[[B:[a-z0-9_]+]] = norm.add %[[A]], %[[IN]]
// CHECK-NEXT: %[[OUT:[a-z0-9_]+]] = norm.cast %[[B]] : tensor<?x2x8xf16> to tensor<?x2x8xf32>
// CHECK-NEXT: return %[[OUT]]
func.func @casts_only_at_the_signature(%x: !x) -> !x {
  %w = arith.constant dense<0.5> : !w
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %a = norm.relu %c : !x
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
func.func @keeps_scale_and_bias(%x: !x, %w: !w, %c: !c) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.instance_norm %a, %c, %c plus(%x) : (!x, !c, !c, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @rounds_an_input_after_its_arithmetic
// CHECK: norm.mul {{.*}} : (tensor<?x2x8xf32>, tensor<1x1x1xf32>) -> tensor<?x2x8xf32>
// CHECK-NEXT: norm.sub {{.*}} : (tensor<?x2x8xf32>, tensor<1x1x1xf32>) -> tensor<?x2x8xf16>
// CHECK-NEXT: norm.convolution
func.func @rounds_an_input_after_its_arithmetic(%x: !x, %w: !w) -> !x {
  %k = arith.constant dense<3.0> : tensor<1x1x1xf32>
  %a = norm.mul %x, %k : (!x, tensor<1x1x1xf32>) -> !x
  %b = norm.sub %a, %k : (!x, tensor<1x1x1xf32>) -> !x
  %y = norm.convolution %b, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @rounds_an_input_after_its_norm
// CHECK: norm.relu %{{[a-z0-9_]+}} : tensor<?x2x8xf32>{{$}}
// CHECK-NEXT: norm.instance_norm {{.*}} : (tensor<?x2x8xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<?x2x8xf16>
// CHECK-NEXT: norm.relu %{{[a-z0-9_]+}} : tensor<?x2x8xf16>{{$}}
func.func @rounds_an_input_after_its_norm(%x: !x, %w: !w, %c: !c) -> !x {
  %a = norm.relu %x : !x
  %b = norm.instance_norm %a, %c, %c : (!x, !c, !c) -> !x
  %d = norm.relu %b : !x
  %y = norm.convolution %d, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_a_run_without_a_network
// CHECK-NOT: f16
// CHECK: return
func.func @keeps_a_run_without_a_network(%variance: !x) -> !x {
  %epsilon = arith.constant dense<1.0e-3> : tensor<1x1x1xf32>
  %y = norm.add %variance, %epsilon : (!x, tensor<1x1x1xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_ops_whose_constants_are_out_of_range
// CHECK: norm.convolution {{.*}} : (tensor<?x2x8xf32>, tensor<2x2x1xf32>) -> tensor<?x2x8xf32>
// CHECK: norm.convolution {{.*}} : (tensor<?x2x8xf16>, tensor<2x2x1xf16>, tensor<2xf32>) -> tensor<?x2x8xf16>
// CHECK-NEXT: norm.add {{.*}} -> tensor<?x2x8xf32>
// CHECK-NEXT: norm.div {{.*}} : (tensor<?x2x8xf16>, tensor<?x2x8xf32>) -> tensor<?x2x8xf16>
// BF16-LABEL: @keeps_ops_whose_constants_are_out_of_range
// BF16: arith.constant dense<6.553600e+04> : tensor<2x2x1xbf16>
func.func @keeps_ops_whose_constants_are_out_of_range(%x: !x, %w: !w) -> !x {
  %huge = arith.constant dense<65536.0> : !w
  %tiny = arith.constant dense<1.0e-8> : tensor<1x1x1xf32>
  %bias = arith.constant dense<1.0e-8> : !c
  %a = norm.convolution %x, %huge : (!x, !w) -> !x
  %b = norm.convolution %a, %w, %bias : (!x, !w, !c) -> !x
  %guarded = norm.add %b, %tiny : (!x, tensor<1x1x1xf32>) -> !x
  %d = norm.div %b, %guarded : (!x, !x) -> !x
  %y = norm.convolution %d, %w : (!x, !w) -> !x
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
func.func @keeps_declared_layout(%x: !wc8, %w: !w) -> !wc8 {
  %c = norm.convolution %x, %w : (!wc8, !w) -> !wc8
  %y = norm.relu %c : !wc8
  return %y : !wc8
}

// CHECK-LABEL: @leaves_linalg_alone
// CHECK: %[[WIDE:[a-z0-9_]+]] = norm.cast %{{[a-z0-9_]+}} : tensor<?x2x8xf16> to tensor<?x2x8xf32>
// CHECK: %[[E:[a-z0-9_]+]] = linalg.exp ins(%[[WIDE]] : tensor<?x2x8xf32>)
// CHECK: norm.cast %[[E]] : tensor<?x2x8xf32> to tensor<?x2x8xf16>
func.func @leaves_linalg_alone(%x: !x, %w: !w) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x
  %e = linalg.exp ins(%a : !x) outs(%x : !x) -> !x
  %y = norm.convolution %e, %w : (!x, !w) -> !x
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
func.func @keeps_weight_of_l2_normalize(%x: !x, %w: !w, %c: !c) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.l2_normalize %a, %c eps(1.0e-10 in_root) : (!x, !c) -> !x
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
func.func @rounds_a_scale_that_is_also_data(%x: !x, %c: !c, %h: tensor<2xf16>) -> (!x, !c) {
  %given = norm.cast %h : tensor<2xf16> to !c
  %scale = norm.relu %given : !c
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
