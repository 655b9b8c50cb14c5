// RUN: norm-opt %s --norm-set-precision --norm-fuse-convolutions | FileCheck %s
// RUN: norm-opt %s --norm-set-precision=precision=f32 --norm-fuse-convolutions | FileCheck %s --check-prefix=EXACT

// EXACT-NOT: {{tf32|fused_convolution}}

!x = tensor<1x32x1024x1024xf32>
!c = tensor<32xf32>
!w = tensor<32x32x3x3xf32>

// The norm's result is at most 2 * sqrt(pixels) + 2, which reaches 60000 at that many pixels.
// CHECK-LABEL: @a_norm_bounds_the_operands
// CHECK: norm.convolution {{.*}} tf32
// CHECK: norm.fused_convolution {{.*}} act(relu)) {{.*}} tf32 f16_up_to(899940001)
func.func @a_norm_bounds_the_operands(%x: !x) -> !x {
  %w = arith.constant dense<0.05> : !w
  %c = arith.constant dense<2.0> : !c
  %v = norm.convolution %x, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  %n = norm.instance_norm %v, %c, %c act(relu) : (!x, !c, !c) -> !x
  %y = norm.convolution %n, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @a_bound_passes_through_a_convolution
// CHECK-COUNT-2: f16_up_to
func.func @a_bound_passes_through_a_convolution(%x: !x) -> !x {
  %w = arith.constant dense<0.05> : !w
  %c = arith.constant dense<1.0> : !c
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %v = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %y = norm.convolution %v, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_operands_that_may_leave_the_range
// CHECK-NOT: f16_up_to
// CHECK: return
func.func @keeps_operands_that_may_leave_the_range(%x: !x, %given: !c) -> (!x, !x, !x, !x, !x, !x) {
  %w = arith.constant dense<0.05> : !w
  %huge = arith.constant dense<1.0e5> : !w
  %tiny = arith.constant dense<1.0e-6> : !w
  %one = arith.constant dense<1.0> : !c
  %large = arith.constant dense<100.0> : !c
  %small = arith.constant dense<1.0e-6> : !c
  %usual = norm.instance_norm %x, %one, %one : (!x, !c, !c) -> !x
  %loud = norm.instance_norm %x, %large, %one : (!x, !c, !c) -> !x
  %faint = norm.instance_norm %x, %small, %small : (!x, !c, !c) -> !x
  %unknown = norm.instance_norm %x, %given, %one : (!x, !c, !c) -> !x
  %grown = norm.instance_norm %x, %one, %one act(exp) : (!x, !c, !c) -> !x
  %a = norm.convolution %usual, %huge, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %b = norm.convolution %usual, %tiny, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %c = norm.convolution %loud, %w, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %d = norm.convolution %faint, %w, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %e = norm.convolution %unknown, %w, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %f = norm.convolution %grown, %w, %one pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %a, %b, %c, %d, %e, %f : !x, !x, !x, !x, !x, !x
}
