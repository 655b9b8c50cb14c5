// RUN: norm-opt %s --norm-recognize | FileCheck %s

!x = tensor<4x3x9x16xf32>
!scores = tensor<4x3x9x9xf32>
!windows = tensor<2x2x3x9x9xf32>

// CHECK-LABEL: @shifted_windows
// CHECK-NOT: softmax
// CHECK: norm.attention {{.*}} scale(2.500000e-01) plus(
// CHECK-SAME: tensor<1x2x1x9x9xf32>, tensor<1x1x3x9x9xf32>) -> tensor<2x2x3x9x16xf32>
func.func @shifted_windows(%q: !x, %k: !x, %v: !x, %bias: tensor<1x3x9x9xf32>, %mask: tensor<1x2x1x9x9xf32>) -> !x {
  %four = arith.constant dense<4.0> : tensor<1x1x1x1xf32>
  %scaled = norm.div %q, %four : (!x, tensor<1x1x1x1xf32>) -> !x
  %columns = norm.transpose %k axes [0, 1, 3, 2] : !x -> tensor<4x3x16x9xf32>
  %a = norm.matmul %scaled, %columns : (!x, tensor<4x3x16x9xf32>) -> !scores
  %b = norm.add %a, %bias : (!scores, tensor<1x3x9x9xf32>) -> !scores
  %c = norm.reshape %b : !scores -> !windows
  %d = norm.add %mask, %c : (tensor<1x2x1x9x9xf32>, !windows) -> !windows
  %e = norm.reshape %d : !windows -> !scores
  %weights = norm.softmax %e axis(3) : !scores
  %y = norm.matmul %weights, %v : (!scores, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_near_misses
// CHECK-NOT: norm.attention
// CHECK: return
func.func @keeps_near_misses(%x: !x, %y: !x, %bias: !scores) -> (!x, !x, !x, !scores) {
  %a = norm.matmul %x, %y transpose_rhs : (!x, !x) -> !scores
  %columns = norm.softmax %a axis(2) : !scores
  %first = norm.matmul %columns, %x : (!scores, !x) -> !x

  %two = arith.constant dense<2.0> : tensor<1x1x1x1xf32>
  %b = norm.matmul %y, %x transpose_rhs : (!x, !x) -> !scores
  %biased = norm.add %b, %bias : (!scores, !scores) -> !scores
  %scaled = norm.mul %biased, %two : (!scores, tensor<1x1x1x1xf32>) -> !scores
  %rows = norm.softmax %scaled axis(3) : !scores
  %second = norm.matmul %rows, %x : (!scores, !x) -> !x

  %c = norm.matmul %x, %x transpose_rhs : (!x, !x) -> !scores
  %returned = norm.softmax %c axis(3) : !scores
  %third = norm.matmul %returned, %x : (!scores, !x) -> !x
  return %first, %second, %third, %returned : !x, !x, !x, !scores
}
