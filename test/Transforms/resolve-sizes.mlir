// RUN: norm-opt %s --norm-resolve-sizes | FileCheck %s

!x = tensor<?x4x?xf32>

// CHECK-LABEL: @asks_the_argument
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK: %[[N:[a-z0-9_]+]] = tensor.dim %[[X]]
// CHECK-NOT: tensor.dim
// CHECK: return %[[N]]
func.func @asks_the_argument(%x: !x) -> index {
  %c0 = arith.constant 0 : index
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %n = tensor.dim %b, %c0 : !x
  return %n : index
}

// CHECK-LABEL: @static_size_becomes_a_constant
// CHECK: %[[FOUR:[a-z0-9_]+]] = arith.constant 4 : index
// CHECK: return %[[FOUR]]
func.func @static_size_becomes_a_constant(%x: !x) -> index {
  %c1 = arith.constant 1 : index
  %a = norm.relu %x : !x
  %n = tensor.dim %a, %c1 : !x
  return %n : index
}

// (w - 5) / 3 + 1 is (w - 2) / 3.
// CHECK-LABEL: @counts_windows
// CHECK: %[[W:[a-z0-9_]+]] = tensor.dim
// CHECK: %[[REACH:[-_a-z0-9]+]] = arith.constant -2 : index
// CHECK: %[[SUM:[a-z0-9_]+]] = arith.addi %[[W]], %[[REACH]]
// CHECK: %[[STRIDE:[a-z0-9_]+]] = arith.constant 3 : index
// CHECK: %[[COUNT:[a-z0-9_]+]] = arith.divsi %[[SUM]], %[[STRIDE]]
// CHECK: return %[[COUNT]]
func.func @counts_windows(%x: !x) -> index {
  %c2 = arith.constant 2 : index
  %a = norm.pool max %x taps [5] strides [3] : (!x) -> !x
  %n = tensor.dim %a, %c2 : !x
  return %n : index
}

// CHECK-LABEL: @takes_a_size_operand
// CHECK-SAME: %[[SIZE:[a-z0-9_]+]]: index
// CHECK: return %[[SIZE]]
func.func @takes_a_size_operand(%x: !x, %size: index) -> index {
  %c2 = arith.constant 2 : index
  %a = norm.resize linear half_pixel %x sizes(%size) : !x
  %n = tensor.dim %a, %c2 : !x
  return %n : index
}

// CHECK-LABEL: @adds_nothing_unasked
// CHECK-NEXT: norm.pool
// CHECK-NEXT: return
func.func @adds_nothing_unasked(%x: !x) -> !x {
  %a = norm.pool max %x taps [5] strides [3] : (!x) -> !x
  return %a : !x
}

// CHECK-LABEL: @keeps_dim_of_unknown_axis
// CHECK: %[[A:[a-z0-9_]+]] = norm.relu
// CHECK: tensor.dim %[[A]]
func.func @keeps_dim_of_unknown_axis(%x: !x, %axis: index) -> index {
  %a = norm.relu %x : !x
  %n = tensor.dim %a, %axis : !x
  return %n : index
}

// CHECK-LABEL: @stops_at_another_dialect
// CHECK: %[[E:[a-z0-9_]+]] = linalg.exp
// CHECK: %[[N:[a-z0-9_]+]] = tensor.dim %[[E]]
// CHECK: return %[[N]]
func.func @stops_at_another_dialect(%x: !x) -> index {
  %c0 = arith.constant 0 : index
  %e = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %a = norm.relu %e : !x
  %n = tensor.dim %a, %c0 : !x
  return %n : index
}
