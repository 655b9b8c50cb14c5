// RUN: norm-opt %s --norm-pipeline="precision=f16 lower=false" -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: norm-opt %t.mlir --norm-pipeline="precision=bf16 lower=false" | FileCheck %s --check-prefix=AGAIN
// RUN: norm-opt %t.mlir --norm-plan-memory | FileCheck %s --check-prefix=MEMORY
// RUN: env NORM_CACHE_DIR=%t.cache normc explain %s --device cuda --arch sm_90 --precision f16 \
// RUN:   | FileCheck %s --check-prefix=EXPLAIN
// RUN: env NORM_CACHE_DIR=%t.cache normc explain %t.mlir --device cpu --shape input0=2x3x8x8 \
// RUN:   | FileCheck %s --check-prefix=SHAPE

// The kernels read and write the signature's tensors, and the coefficients stay linear f32.
// CHECK-NOT: = norm.
// CHECK: norm.fused_convolution {{.*}} tensor<?x3x?x?xf32>, {{.*}} -> (tensor<?x32x?x?xf16, #norm.layout<hwc8>>, tensor<?x32x3xf32>)
// CHECK-NEXT: norm.apply {{.*}} act(silu) {{.*}} -> tensor<?x32x?x?xf16, #norm.layout<hwc8>>
// CHECK-NEXT: norm.statistics {{.*}}<hwc8>>, tensor<32xf32>, tensor<32xf32>) -> tensor<?x32x3xf32>
// CHECK-NEXT: norm.fused_convolution {{.*}} (tensor<3x32x3x3xf16>, {{.*}} -> tensor<?x3x?x?xf32>
// CHECK-NEXT: return

// AGAIN: norm.fused_convolution {{.*}} -> (tensor<?x32x?x?xbf16, #norm.layout<hwc8>>, tensor<?x32x3xf32>)
// AGAIN-NEXT: norm.apply
// AGAIN-NEXT: norm.statistics {{.*}} (tensor<?x32x?x?xbf16, {{.*}} -> tensor<?x32x3xf32>

// MEMORY: norm.fused_convolution {{.*}}[#norm.buffer<workspace 0 live 0 to 3>, #norm.buffer<workspace 1 live 0 to 1>]
// MEMORY-NEXT: norm.apply {{.*}}[#norm.buffer<workspace 0 live 0 to 3>]
// MEMORY-NEXT: norm.statistics {{.*}}[#norm.buffer<workspace 2 live 2 to 3>]
// MEMORY-NEXT: norm.fused_convolution {{.*}}[#norm.buffer<output 0>]

// EXPLAIN: 0 fused_convolution + cast + pad + statistics hwc8 f16 ?x32x?x? first
// EXPLAIN-NEXT: 1 apply + silu hwc8 f16
// EXPLAIN-NEXT: 2 statistics linear f32 ?x32x3
// EXPLAIN-NEXT: 3 fused_convolution + instance_norm + relu + bias + tanh + cast linear f32 ?x3x?x? last

// SHAPE: 2 statistics linear f32 2x32x3
!rgb = tensor<?x3x?x?xf32>
!x = tensor<?x32x?x?xf32>
!c = tensor<32xf32>

func.func @model(%x: !rgb) -> !rgb {
  %c = arith.constant dense<0.5> : !c
  %in = arith.constant dense<0.25> : tensor<32x3x3x3xf32>
  %out = arith.constant dense<0.25> : tensor<3x32x3x3xf32>
  %b = arith.constant dense<0.5> : tensor<3xf32>
  %p = norm.pad reflect %x before [0, 0, 1, 1] after [0, 0, 1, 1] : !rgb
  %v = norm.convolution %p, %in, %c : (!rgb, tensor<32x3x3x3xf32>, !c) -> !x loc("first")
  %n = norm.instance_norm %v, %c, %c act(silu) : (!x, !c, !c) -> !x
  %m = norm.instance_norm %n, %c, %c act(relu) : (!x, !c, !c) -> !x
  %y = norm.convolution %m, %out, %b act(tanh) : (!x, tensor<3x32x3x3xf32>, tensor<3xf32>) -> !rgb loc("last")
  return %y : !rgb
}
