// RUN: norm-opt %s --norm-to-linalg --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=norm. --implicit-check-not=quant \
// RUN:       --implicit-check-not=unrealized

// The run-*.mlir files check the numbers.

!hwc8 = tensor<?x5x?x7xf16, #norm.layout<hwc8>>
!chw4 = tensor<?x5x?x7x!quant.uniform<i8:f32, 0.5>, #norm.layout<chw4>>
!linear = tensor<?x5x?x7xf16>

// CHECK-LABEL: @signature_is_physical
// CHECK-SAME: (%{{.*}}: tensor<?x?x7x8xf16> {host.kept}) -> tensor<?x2x?x7x4xi8> {
func.func @signature_is_physical(%x: !hwc8 {host.kept, norm.name = "x"}) -> (!chw4 {norm.name = "y"}) {
  %y = norm.convert_layout %x {norm.reason = "declared"} : !hwc8 to !chw4
  return %y : !chw4
}

// CHECK-LABEL: @inner_layouts_move_nothing
// CHECK-NOT: {{linalg.transpose|tensor.pad}}
// CHECK: arith.maximumf
// CHECK-NOT: {{linalg.transpose|tensor.pad}}
// CHECK: return
func.func @inner_layouts_move_nothing(%x: !linear) -> !linear {
  %a = norm.convert_layout %x : !linear to !hwc8
  %b = norm.relu %a : !hwc8
  %y = norm.convert_layout %b : !hwc8 to !linear
  return %y : !linear
}

// CHECK-LABEL: func.func private @external(tensor<?x?x7x8xf16>) -> tensor<?x?x7x8xf16>
func.func private @external(!hwc8) -> !hwc8

// CHECK-LABEL: @control_flow_carries_physical_tensors
// CHECK: %[[LOGICAL:.*]] = tensor.extract_slice {{.*}} to tensor<?x5x?x7xf16>
// CHECK: %[[HEIGHT:.*]] = tensor.dim %[[LOGICAL]], %c2
// CHECK: scf.for {{.*}} to %[[HEIGHT]] {{.*}} -> (tensor<?x?x7x8xf16>)
// CHECK: math.tanh
// CHECK: tensor.pad {{.*}} high[0, 3, 0, 0]
// CHECK: call @external({{.*}}) : (tensor<?x?x7x8xf16>)
func.func @control_flow_carries_physical_tensors(%x: !hwc8, %step: index) -> !hwc8 {
  %c2 = arith.constant 2 : index
  %height = tensor.dim %x, %c2 : !hwc8
  %y = scf.for %i = %c2 to %height step %step iter_args(%a = %x) -> !hwc8 {
    %b = norm.tanh %a : !hwc8
    %c = func.call @external(%b) : (!hwc8) -> !hwc8
    scf.yield %c : !hwc8
  }
  return %y : !hwc8
}

// CHECK-LABEL: @constant_with_a_layout
// CHECK: %[[C:.*]] = arith.constant dense<{{.*}}> : tensor<1x2x1xf32>
// CHECK: tensor.pad %[[C]] low[0, 0, 0] high[0, 6, 0]
// CHECK: return {{.*}} : tensor<1x1x8xf32>
func.func @constant_with_a_layout() -> tensor<1x2x1xf32, #norm.layout<wc8>> {
  %y = arith.constant dense<[[[1.0], [2.0]]]> : tensor<1x2x1xf32, #norm.layout<wc8>>
  return %y : tensor<1x2x1xf32, #norm.layout<wc8>>
}

// CHECK-LABEL: @variance_is_about_the_mean
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}}"reduction"{{.*}} outs(%{{.*}} : tensor<?x5xf64>)
// CHECK: %[[MEAN:.*]] = linalg.generic {{.*}} ins(%[[SUM]] :
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%{{.*}}, %[[MEAN]] :
// CHECK: %[[DEVIATION:.*]] = arith.subf {{.*}} : f64
// CHECK-NEXT: arith.mulf %[[DEVIATION]], %[[DEVIATION]]
func.func @variance_is_about_the_mean(%x: !linear, %c: tensor<5xf16>) -> !linear {
  %y = norm.instance_norm %x, %c, %c : (!linear, tensor<5xf16>, tensor<5xf16>) -> !linear
  return %y : !linear
}

// CHECK-LABEL: @windows_are_named_ops
// CHECK: linalg.conv_2d_nchw_fchw {{.*}} -> tensor<?x5x?x7xf32>
// CHECK: linalg.depthwise_conv_2d_nchw_chw
// CHECK: linalg.pooling_nchw_max
func.func @windows_are_named_ops(%x: !linear, %w: tensor<5x5x1x1xf16>, %d: tensor<5x1x3x1xf16>)
    -> !linear {
  %a = norm.convolution %x, %w : (!linear, tensor<5x5x1x1xf16>) -> !linear
  %b = norm.convolution %a, %d groups(5) : (!linear, tensor<5x1x3x1xf16>) -> !linear
  %y = norm.pool max %b taps [2, 1] : (!linear) -> !linear
  return %y : !linear
}

// CHECK-LABEL: @equal_sizes_need_no_gather
// CHECK-NOT: tensor.extract
// CHECK: return
func.func @equal_sizes_need_no_gather(%x: !linear) -> !linear {
  %a = norm.relu %x : !linear
  %y = norm.add %a, %x : (!linear, !linear) -> !linear
  return %y : !linear
}

// CHECK-LABEL: @unrelated_sizes_may_broadcast
// CHECK: tensor.extract
func.func @unrelated_sizes_may_broadcast(%x: !linear, %z: !linear) -> !linear {
  %y = norm.add %x, %z : (!linear, !linear) -> !linear
  return %y : !linear
}

// CHECK-LABEL: llvm.func @exit(i32){{$}}
llvm.func @exit(i32)

// CHECK-LABEL: @select_passes_a_layout_on
// CHECK-NEXT: arith.select {{.*}} : tensor<?x?x7x8xf16>
func.func @select_passes_a_layout_on(%flag: i1, %a: !hwc8, %b: !hwc8) -> !hwc8 {
  %y = arith.select %flag, %a, %b : !hwc8
  return %y : !hwc8
}

!codes = tensor<4x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @storage_casts_go
// CHECK: %[[CODES:.*]] = linalg.generic
// CHECK: %[[SUM:.*]] = arith.addi %[[CODES]], %[[CODES]]
// CHECK: linalg.generic {{.*}} ins(%[[SUM]] : tensor<4xi8>)
func.func @storage_casts_go(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = norm.quantize %x : tensor<4xf32> to !codes
  %bytes = quant.scast %q : !codes to tensor<4xi8>
  %sum = arith.addi %bytes, %bytes : tensor<4xi8>
  %r = quant.scast %sum : tensor<4xi8> to !codes
  %y = norm.dequantize %r : !codes to tensor<4xf32>
  return %y : tensor<4xf32>
}
