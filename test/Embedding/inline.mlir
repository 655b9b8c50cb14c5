// RUN: norm-opt %s --inline --symbol-dce --norm-fuse | FileCheck %s

!x = tensor<1x5x4x4xf32>
!c = tensor<5xf32>

// CHECK-NOT: @activate
func.func private @activate(%x: !x) -> !x {
  %y = norm.relu %x : !x
  return %y : !x
}

// CHECK-LABEL: @fuses_across_a_call
// CHECK-NEXT: norm.instance_norm {{.*}} act(relu)
// CHECK-NEXT: return
func.func @fuses_across_a_call(%x: !x, %c: !c) -> !x {
  %a = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = call @activate(%a) : (!x) -> !x
  return %y : !x
}
