// RUN: norm-opt %s --norm-pipeline="device=cuda precision=int8 lower=false" | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: norm-opt %s --norm-pipeline="device=cpu precision=int8 lower=false" | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: norm-opt %s --norm-pipeline="device=cuda precision=f16 lower=false" | FileCheck %s --check-prefix=FLOATS

// FLOATS-NOT: {{int8|quant|extremes|norm.reason = "stays}}

!x = tensor<1x32x64x64x64xf32>
!c = tensor<32xf32>
!w = tensor<32x32x3x3x3xf32>

// CHECK-LABEL: @between_norms
// CHECK: because no norm gives the ranges of its input
// GPU-SAME: tensor<1x32x3xf32>, tensor<1x32x2xf32>)
// CPU: norm.extremes
// CHECK: %[[SCALE:.*]], %[[FITTED:.*]] = norm.fit_int8 {{.*}} slopes [2.500000e-01]
// CHECK: norm.fused_convolution %{{.*}} scale(%[[SCALE]]) source(%{{.*}} apply(%[[FITTED]]) act(leaky_relu 2.500000e-01))
// CHECK-SAME: tensor<32x32x3x3x3x!quant.uniform<i8:f32, 1.000000e+00>>
// GPU: stays in f16 because it gives an output
// CPU: stays in f32 because it gives an output
func.func @between_norms(%x: !x) -> !x {
  %w = arith.constant dense<0.5> : !w
  %g = arith.constant dense<2.0> : !c
  %b = arith.constant dense<1.0> : !c
  %0 = norm.convolution %x, %w pad_before [1, 1, 1] pad_after [1, 1, 1] : (!x, !w) -> !x
  %1 = norm.instance_norm %0, %g, %b act(leaky_relu 0.25) : (!x, !c, !c) -> !x
  %2 = norm.convolution %1, %w pad_before [1, 1, 1] pad_after [1, 1, 1] : (!x, !w) -> !x
  %3 = norm.instance_norm %2, %g, %b act(relu) : (!x, !c, !c) -> !x
  %4 = norm.convolution %3, %w pad_before [1, 1, 1] pad_after [1, 1, 1] : (!x, !w) -> !x
  return %4 : !x
}

// CHECK-LABEL: @each_obstacle_is_named
// CHECK-NOT: fit_int8
// CHECK-DAG: because its filter is not a finite constant
// CHECK-DAG: because it has groups
// CHECK-DAG: because it would be no faster
// CHECK-DAG: because it is transposed
func.func @each_obstacle_is_named(%x: !x, %w: !w) -> !x {
  %c = arith.constant dense<1.5> : !c
  %grouped = arith.constant dense<0.5> : tensor<32x16x1x1x1xf32>
  %tap = arith.constant dense<0.5> : tensor<32x32x1x1x1xf32>
  %0 = norm.instance_norm %x, %c, %c act(relu) : (!x, !c, !c) -> !x
  %1 = norm.convolution %0, %w pad_before [1, 1, 1] pad_after [1, 1, 1] : (!x, !w) -> !x
  %2 = norm.instance_norm %1, %c, %c act(relu) : (!x, !c, !c) -> !x
  %3 = norm.convolution %2, %grouped groups(2) : (!x, tensor<32x16x1x1x1xf32>) -> !x
  %4 = norm.instance_norm %3, %c, %c act(relu) : (!x, !c, !c) -> !x
  %5 = norm.convolution %4, %tap : (!x, tensor<32x32x1x1x1xf32>) -> !x
  %6 = norm.instance_norm %5, %c, %c act(relu) : (!x, !c, !c) -> !x
  %7 = norm.convolution_transpose %6, %tap : (!x, tensor<32x32x1x1x1xf32>) -> !x
  %8 = norm.instance_norm %7, %c, %c : (!x, !c, !c) -> !x
  return %8 : !x
}
