// RUN: norm-opt %s --norm-recognize | FileCheck %s

// An exporter derives a size in its own way, and ahead of the ops that give a tensor that size.
// The reshape to it goes only if the two are equal for every input.

// CHECK-LABEL: @equates_nested_divisions
// CHECK-NOT: norm.reshape
func.func @equates_nested_divisions(%x: tensor<1x4x?xf32>) -> tensor<1x4x?xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %size = tensor.dim %x, %c2 : tensor<1x4x?xf32>
  %quarter = arith.divsi %size, %c4 : index
  %last = arith.subi %quarter, %c1 : index
  %steps = arith.divsi %last, %c2 : index
  %count = arith.addi %steps, %c1 : index
  %a = norm.pool max %x taps [2] strides [2] : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %b = norm.pool max %a taps [2] strides [2] : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %c = norm.pool max %b taps [2] strides [2] ceil : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %y = norm.reshape %c sizes(%count) : tensor<1x4x?xf32> -> tensor<1x4x?xf32>
  return %y : tensor<1x4x?xf32>
}

// CHECK-LABEL: @keeps_division_that_rounds_otherwise
// CHECK: norm.reshape
func.func @keeps_division_that_rounds_otherwise(%x: tensor<1x4x?xf32>) -> tensor<1x4x?xf32> {
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %size = tensor.dim %x, %c2 : tensor<1x4x?xf32>
  %count = arith.divsi %size, %c4 : index
  %a = norm.pool max %x taps [2] strides [2] : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %b = norm.pool max %a taps [2] strides [2] ceil : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %y = norm.reshape %b sizes(%count) : tensor<1x4x?xf32> -> tensor<1x4x?xf32>
  return %y : tensor<1x4x?xf32>
}

// For a size of 3, (3 - 4) / 2 + 2 is 2, but there is one window.
// CHECK-LABEL: @keeps_division_of_what_may_be_negative
// CHECK: norm.reshape
func.func @keeps_division_of_what_may_be_negative(%x: tensor<1x4x?xf32>) -> tensor<1x4x?xf32> {
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %size = tensor.dim %x, %c2 : tensor<1x4x?xf32>
  %room = arith.subi %size, %c4 : index
  %steps = arith.divsi %room, %c2 : index
  %count = arith.addi %steps, %c2 : index
  %a = norm.pool max %x taps [2] strides [2] : (tensor<1x4x?xf32>) -> tensor<1x4x?xf32>
  %y = norm.reshape %a sizes(%count) : tensor<1x4x?xf32> -> tensor<1x4x?xf32>
  return %y : tensor<1x4x?xf32>
}
