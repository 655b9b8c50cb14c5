// RUN: norm-opt %s --norm-recognize | FileCheck %s

!x = tensor<?x4x8xf32>
!n = tensor<1x1x1xf32>

// CHECK-LABEL: @recognizes_gate
// CHECK-NOT: norm.
// CHECK: norm.hardswish
// CHECK-NEXT: return
func.func @recognizes_gate(%x: !x) -> !x {
  %gate = norm.hard_sigmoid %x alpha(0.166667) beta(0.5) : !x
  %y = norm.mul %gate, %x : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_gate_of_another_slope
// CHECK-NOT: norm.hardswish
// CHECK: return
func.func @keeps_gate_of_another_slope(%x: !x) -> !x {
  %gate = norm.hard_sigmoid %x alpha(0.2) beta(0.5) : !x
  %y = norm.mul %gate, %x : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_clip
// CHECK-NOT: norm.
// CHECK: norm.hardswish
// CHECK-NEXT: return
func.func @recognizes_clip(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %p = norm.mul %x, %ramp : (!x, !x) -> !x
  %y = norm.div %p, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_relu_and_min
// CHECK-NOT: norm.
// CHECK: norm.hardswish
// CHECK-NEXT: return
func.func @recognizes_relu_and_min(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %r = norm.relu %s : !x
  %ramp = norm.min %r, %six : (!x, !n) -> !x
  %p = norm.mul %x, %ramp : (!x, !x) -> !x
  %y = norm.div %p, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_sixth_of_the_factor
// CHECK-NOT: norm.
// CHECK: norm.hardswish
// CHECK-NEXT: return
func.func @recognizes_sixth_of_the_factor(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %p = norm.div %x, %six : (!x, !n) -> !x
  %y = norm.mul %p, %ramp : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_another_shift
// CHECK-NOT: norm.hardswish
// CHECK: return
func.func @keeps_another_shift(%x: !x) -> !x {
  %shift = arith.constant dense<2.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %p = norm.mul %x, %ramp : (!x, !x) -> !x
  %y = norm.div %p, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_another_top
// CHECK-NOT: norm.hardswish
// CHECK: return
func.func @keeps_another_top(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 5.0) : !x
  %p = norm.mul %x, %ramp : (!x, !x) -> !x
  %y = norm.div %p, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_gate_of_another_tensor
// CHECK-NOT: norm.hardswish
// CHECK: return
func.func @keeps_gate_of_another_tensor(%x: !x, %other: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %p = norm.mul %other, %ramp : (!x, !x) -> !x
  %y = norm.div %p, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_six_over_the_product
// CHECK-NOT: norm.hardswish
// CHECK: return
func.func @keeps_six_over_the_product(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %p = norm.mul %x, %ramp : (!x, !x) -> !x
  %y = norm.div %six, %p : (!n, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_lone_gate
// CHECK-NOT: norm.
// CHECK: norm.hard_sigmoid {{.*}} beta(5.000000e-01)
// CHECK-NEXT: return
func.func @recognizes_lone_gate(%x: !x) -> !x {
  %shift = arith.constant dense<3.0> : !n
  %six = arith.constant dense<6.0> : !n
  %s = norm.add %x, %shift : (!x, !n) -> !x
  %ramp = norm.clip %s to(0.0, 6.0) : !x
  %y = norm.div %ramp, %six : (!x, !n) -> !x
  return %y : !x
}

// CHECK-LABEL: @recognizes_relu
// CHECK-NOT: norm.
// CHECK: norm.relu
// CHECK-NEXT: return
func.func @recognizes_relu(%x: !x) -> !x {
  %zero = arith.constant dense<0.0> : !n
  %y = norm.max %zero, %x : (!n, !x) -> !x
  return %y : !x
}
