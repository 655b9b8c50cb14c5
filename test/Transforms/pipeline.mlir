// RUN: split-file %s %t
// RUN: norm-opt %t/plugin.mlir --norm-pipeline="lower=false" | FileCheck %t/plugin.mlir
// RUN: norm-opt %t/plugin.mlir --norm-pipeline | FileCheck %t/plugin.mlir --check-prefix=ONE-CALL
// RUN: norm-opt %t/unet.mlir --norm-pipeline="arch=sm_80 precision=f16 lower=false" | FileCheck %t/unet.mlir
// RUN: norm-opt %t/unet.mlir --norm-pipeline="arch=sm_80 precision=f16" | FileCheck %t/unet.mlir --check-prefix=LOWERED
// RUN: norm-opt %t/unet.mlir --norm-pipeline="device=cpu lower=false" | FileCheck %t/unet.mlir --check-prefix=CPU
// RUN: norm-opt %t/mixed.mlir --norm-pipeline="arch=sm_80 precision=tf32 lower=false" | FileCheck %t/mixed.mlir

// pipeline-fused.mlir has the norms that convolutions take over.

//--- plugin.mlir
// CHECK-LABEL: @int8_plugin
// CHECK-NEXT: norm.instance_norm {{.*}} act(leaky_relu 2.500000e-01) : (tensor<?x64x?x?x?x!quant.uniform<i8<-127:127>:f32, 5.000000e-01>, #norm.layout<cdhw32>>,
// CHECK-SAME: -> tensor<?x64x?x?x?x!quant.uniform<i8<-127:127>:f32, 1.250000e-01>, #norm.layout<cdhw32>>
// CHECK-NEXT: return
// ONE-CALL-LABEL: func.func @norm_run
// ONE-CALL: call @normPlanRunStep
// ONE-CALL-NEXT: return
!in = tensor<?x64x?x?x?x!quant.uniform<i8<-127:127>:f32, 0.5>, #norm.layout<cdhw32>>
!out = tensor<?x64x?x?x?x!quant.uniform<i8<-127:127>:f32, 0.125>, #norm.layout<cdhw32>>
!real = tensor<?x64x?x?x?xf32, #norm.layout<cdhw32>>
!c = tensor<64xf32>
func.func @int8_plugin(%q: !in, %scale: !c, %bias: !c) -> !out {
  %x = norm.dequantize %q : !in to !real
  %n = norm.instance_norm %x, %scale, %bias : (!real, !c, !c) -> !real
  %a = norm.leaky_relu %n alpha(0.25) : !real
  %y = norm.quantize %a : !real to !out
  return %y : !out
}

//--- unet.mlir
// Asking for the norm's size does not keep the activation out of it.
// CHECK-LABEL: @unet
// CHECK-SAME: (%{{[a-z0-9_]+}}: tensor<?x32x?x?xf32>) -> tensor<?x32x?x?xf32>
// CHECK: norm.convert_layout {{.*}} to tensor<?x32x?x?xf16, #norm.layout<hwc8>>
// CHECK: norm.fused_convolution %{{[a-z0-9_]+}} source({{.*}} statistics
// CHECK-NEXT: %[[SKIP:[a-z0-9_]+]] = norm.apply {{.*}} act(relu)
// CHECK-NEXT: norm.pool {{.*}}<hwc8>
// CHECK-NEXT: %[[UP:[a-z0-9_]+]] = norm.resize {{.*}}<hwc8>
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[UP]]) source(%[[SKIP]]) {{.*}} -> tensor<?x32x?x?xf32>
// CHECK-NEXT: return
// LOWERED-LABEL: func.func @norm_run
// LOWERED-COUNT-6: call @normPlanRunStep
// LOWERED-NEXT: return
// CPU: norm.instance_norm {{.*}} -> tensor<?x32x?x?xf32, #norm.layout<hwc>>
!x = tensor<?x32x?x?xf32>
!both = tensor<?x64x?x?xf32>
!c = tensor<32xf32>
func.func @unet(%x: !x) -> !x {
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %c = arith.constant dense<0.5> : !c
  %w = arith.constant dense<0.25> : tensor<32x32x3x3xf32>
  %head = arith.constant dense<0.25> : tensor<32x64x1x1xf32>
  %v = norm.convolution %x, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, tensor<32x32x3x3xf32>, !c) -> !x
  %n = norm.instance_norm %v, %c, %c : (!x, !c, !c) -> !x
  %skip = norm.relu %n : !x
  %height = tensor.dim %n, %two : !x
  %width = tensor.dim %n, %three : !x
  %down = norm.pool max %skip taps [2, 2] strides [2, 2] : (!x) -> !x
  %up = norm.resize linear half_pixel %down sizes(%height, %width) : !x
  %both = norm.concat %up, %skip axis(1) : (!x, !x) -> !both
  %y = norm.convolution %both, %head, %c : (!both, tensor<32x64x1x1xf32>, !c) -> !x
  return %y : !x
}

//--- mixed.mlir
// CHECK-LABEL: @mixed
// CHECK: norm.convolution {{.*}} act(relu) {{.*}} -> tensor<1x32x64x64xf32, #norm.layout<hwc>>
// CHECK-NEXT: %[[LINEAR:[a-z0-9_]+]] = norm.convert_layout
// CHECK-NEXT: %[[E:[a-z0-9_]+]] = linalg.exp ins(%[[LINEAR]] : tensor<1x32x64x64xf32>) outs(%{{[a-z0-9_]+}} : tensor<1x32x64x64xf32>)
// CHECK-NEXT: return %[[E]]
!x = tensor<1x32x64x64xf32>
func.func @mixed(%x: !x, %w: tensor<32x32x1x1xf32>) -> !x {
  %v = norm.convolution %x, %w : (!x, tensor<32x32x1x1xf32>) -> !x
  %a = norm.relu %v : !x
  %y = linalg.exp ins(%a : !x) outs(%x : !x) -> !x
  return %y : !x
}
