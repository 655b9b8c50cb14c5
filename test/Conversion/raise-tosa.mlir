// RUN: norm-opt %s --tosa-to-norm --norm-model-pipeline=lower=false \
// RUN:   | FileCheck %s --implicit-check-not=tosa. --implicit-check-not=linalg.
// RUN: normc explain %s --device cpu | FileCheck %s --check-prefix=PLAN

// CHECK: norm.convolution {{.*}} pad_before [1, 1] pad_after [1, 1] tf32 act(relu)
// PLAN: convolution + {{.*}}relu
!x = tensor<1x8x8x4xf32>
!w = tensor<4x3x3x4xf32>
!zero = tensor<1xf32>
func.func @main(%x: !x, %bias: tensor<4xf32>) -> !x {
  %w = "tosa.const"() {values = dense<0.5> : !w} : () -> !w
  %zero = "tosa.const"() {values = dense<0.0> : !zero} : () -> !zero
  %0 = tosa.conv2d %x, %w, %bias, %zero, %zero
      {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (!x, !w, tensor<4xf32>, !zero, !zero) -> !x
  %1 = tosa.clamp %0 {min_val = 0.0 : f32, max_val = 0x7F800000 : f32} : (!x) -> !x
  return %1 : !x
}
