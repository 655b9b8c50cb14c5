// RUN: norm-opt %s --norm-set-precision=precision=f16 --verify-diagnostics
// RUN: norm-opt %s --norm-set-precision=precision=bf16 | FileCheck %s --check-prefix=BF16
// RUN: not norm-opt %s --norm-set-precision=precision=f8 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// BF16: arith.constant dense<6.553600e+04> : tensor<1x1x1xbf16>
// UNKNOWN: the precision must be f32, tf32, f16 or bf16, not 'f8'
!x = tensor<1x1x1xf32>
func.func @weight_beyond_f16(%x: !x) -> !x {
  %w = arith.constant dense<65536.0> : !x
  // expected-error @+1 {{has a weight too large for 'f16'; use bf16 or f32}}
  %y = norm.convolution %x, %w : (!x, !x) -> !x
  return %y : !x
}
