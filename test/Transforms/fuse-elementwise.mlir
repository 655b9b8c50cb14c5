// RUN: norm-opt %s --norm-fuse-elementwise | FileCheck %s

!x = tensor<?x8xf32>
!h = tensor<?x8xf16>
!row = tensor<1x8xf32>

// CHECK-LABEL: @joins_a_diamond_with_its_numbers_and_its_cast
// CHECK-NEXT: %[[Y:.*]] = norm.formula %arg0, %arg1 steps {{\[}}["mul", 0, 1], ["relu", 2], ["sin", 3], ["add", 3, 2.000000e+00 : f32], ["div", 4, 5]]
// CHECK-SAME: -> tensor<?x8xf16>
// CHECK-NEXT: return %[[Y]]
func.func @joins_a_diamond_with_its_numbers_and_its_cast(%x: !x, %w: !row) -> !h {
  %two = arith.constant dense<2.0> : tensor<1x1xf32>
  %a = norm.mul %x, %w act(relu) : (!x, !row) -> !x
  %b = norm.formula %a steps [["sin", 0]] : (!x) -> !x
  %c = norm.add %a, %two : (!x, tensor<1x1xf32>) -> !x
  %d = norm.div %b, %c : (!x, !x) -> !x
  %y = norm.cast %d : !x to !h
  return %y : !h
}

// CHECK-LABEL: @keeps_what_is_shared_smaller_or_rounded
// CHECK-NOT: formula
// CHECK: return
func.func @keeps_what_is_shared_smaller_or_rounded(%x: !x, %w: !row) -> (!x, !x, !x) {
  %shared = norm.tanh %x : !x
  %small = norm.exp %w : !row
  %a = norm.mul %shared, %small : (!x, !row) -> !x
  %rounded = norm.sigmoid %x : !x -> !h
  %b = norm.add %rounded, %x : (!h, !x) -> !x
  return %shared, %a, %b : !x, !x, !x
}
