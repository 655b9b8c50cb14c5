// RUN: norm-opt %s --norm-recognize | FileCheck %s

!x = tensor<?x4x8xf32>
!q = tensor<?x4x8x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @recognizes_silu
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: norm.silu %[[X]]
// CHECK-NEXT: return
func.func @recognizes_silu(%x: !x) -> !x {
  %gate = norm.sigmoid %x : !x
  %y = norm.mul %x, %gate : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_silu_with_the_gate_first
// CHECK-NEXT: norm.silu
// CHECK-NEXT: return
func.func @recognizes_silu_with_the_gate_first(%x: !x) -> !x {
  %gate = norm.sigmoid %x : !x
  %y = norm.mul %gate, %x : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_sigmoid_for_its_second_user
// CHECK-NEXT: %[[GATE:[a-z0-9_]+]] = norm.sigmoid
// CHECK-NEXT: %[[Y:[a-z0-9_]+]] = norm.silu
// CHECK-NEXT: return %[[Y]], %[[GATE]]
func.func @keeps_sigmoid_for_its_second_user(%x: !x) -> (!x, !x) {
  %gate = norm.sigmoid %x : !x
  %y = norm.mul %x, %gate : (!x, !x) -> !x
  return %y, %gate : !x, !x
}

// CHECK-LABEL: @keeps_gate_of_another_tensor
// CHECK-NEXT: norm.sigmoid
// CHECK-NEXT: norm.mul
func.func @keeps_gate_of_another_tensor(%x: !x, %other: !x) -> !x {
  %gate = norm.sigmoid %other : !x
  %y = norm.mul %x, %gate : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_gate_that_is_no_sigmoid
// CHECK-NEXT: norm.tanh
// CHECK-NEXT: norm.mul
func.func @keeps_gate_that_is_no_sigmoid(%x: !x) -> !x {
  %gate = norm.tanh %x : !x
  %y = norm.mul %x, %gate : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_gate_rounded_to_codes
// CHECK-NEXT: norm.sigmoid
// CHECK-NEXT: norm.mul
func.func @keeps_gate_rounded_to_codes(%x: !q) -> !q {
  %gate = norm.sigmoid %x : !q
  %y = norm.mul %x, %gate : (!q, !q) -> !q
  return %y : !q
}

// CHECK-LABEL: @keeps_product_with_an_activation
// CHECK-NEXT: norm.sigmoid
// CHECK-NEXT: norm.mul {{.*}} act(relu)
func.func @keeps_product_with_an_activation(%x: !x) -> !x {
  %gate = norm.sigmoid %x : !x
  %y = norm.mul %x, %gate act(relu) : (!x, !x) -> !x
  return %y : !x
}
