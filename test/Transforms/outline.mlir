// RUN: norm-opt %s --norm-outline --split-input-file | FileCheck %s
// RUN: norm-opt %s --norm-outline --norm-outline --split-input-file | FileCheck %s

!x = tensor<1x5x8xf32>

// CHECK-LABEL: func.func private @split_norm(
// CHECK-SAME: attributes {norm.outlined}
// CHECK-NEXT: norm.relu
// CHECK-NEXT: norm.tanh
// CHECK-NEXT: return
// CHECK-LABEL: func.func private @split_norm_0(
// CHECK-NEXT: norm.add
// CHECK-LABEL: func.func @split(
// CHECK-NEXT: %[[CALL:[a-z0-9_]+]]:2 = call @split_norm(
// CHECK-NEXT: %[[E:[a-z0-9_]+]] = math.exp %[[CALL]]#1
// CHECK-NEXT: call @split_norm_0(%[[CALL]]#0, %[[E]])
func.func @split(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %e = math.exp %b : !x
  %y = norm.add %a, %e : (!x, !x) -> !x
  return %y : !x
}

// -----

!x = tensor<1x5x8xf32>

// CHECK-LABEL: func.func @unrelated_op_does_not_split(
// CHECK-SAME: %[[X:[a-z0-9_]+]]:
// CHECK-NEXT: %[[E:[a-z0-9_]+]] = math.exp
// CHECK-NEXT: %[[Y:[a-z0-9_]+]] = call @{{[a-z_]+}}(%[[X]], %[[E]])
// CHECK-NEXT: return %[[Y]]
func.func @unrelated_op_does_not_split(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %e = math.exp %x : !x
  %y = norm.add %a, %e : (!x, !x) -> !x
  return %y : !x
}

// -----

!x = tensor<1x5x8xf32>

// CHECK-LABEL: func.func @use_in_a_region_splits(
// CHECK-NEXT: %[[A:[a-z0-9_]+]] = call
// CHECK-NEXT: %[[B:[a-z0-9_]+]] = scf.if
// CHECK-NEXT: func.call @{{[a-z_0-9]+}}(%[[A]])
// CHECK: call @{{[a-z_0-9]+}}(%[[B]])
func.func @use_in_a_region_splits(%x: !x, %flag: i1) -> !x {
  %a = norm.relu %x : !x
  %b = scf.if %flag -> !x {
    %t = norm.tanh %a : !x
    scf.yield %t : !x
  } else {
    scf.yield %x : !x
  }
  %y = norm.silu %b : !x
  return %y : !x
}

// -----

!x = tensor<1x5x8xf32>

// CHECK-LABEL: func.func private @weights_norm(
// CHECK-DAG: arith.constant dense<2.0
// CHECK-DAG: arith.constant dense<3.0
// CHECK-LABEL: func.func @weights(
// CHECK-SAME: %[[X:[a-z0-9_]+]]:
// CHECK-NEXT: arith.constant dense<3.0
// CHECK-NEXT: call @weights_norm(%[[X]])
func.func @weights(%x: !x) -> (!x, tensor<5xf32>) {
  %only_ours = arith.constant dense<2.0> : tensor<5xf32>
  %shared = arith.constant dense<3.0> : tensor<5xf32>
  %y = norm.instance_norm %x, %only_ours, %shared : (!x, tensor<5xf32>, tensor<5xf32>) -> !x
  return %y, %shared : !x, tensor<5xf32>
}

// -----

!x = tensor<1x5x?xf32>

// CHECK-LABEL: func.func private @sizes_norm(
// CHECK-SAME: %[[X:[a-z0-9_]+]]: tensor<1x5x?xf32>, %[[N:[a-z0-9_]+]]: index) -> tensor<1x5x?xf32>
// CHECK: %[[WIDTH:[a-z0-9_]+]] = tensor.dim
// CHECK: %[[SIZE:[a-z0-9_]+]] = arith.addi %[[WIDTH]], %[[N]]
// CHECK: norm.resize {{.*}} sizes(%[[SIZE]])
// CHECK-LABEL: func.func @sizes(
// CHECK-NEXT: %[[ODD:[a-z0-9_]+]] = arith.remsi
// CHECK-NEXT: arith.constant
// CHECK-NEXT: call @sizes_norm(%{{[a-z0-9_]+}}, %[[ODD]])
// CHECK-NEXT: return
func.func @sizes(%x: !x, %n: index, %m: index) -> (!x, index) {
  %odd = arith.remsi %n, %m : index
  %two = arith.constant 2 : index
  %a = norm.relu %x : !x
  %width = tensor.dim %a, %two : !x
  %size = arith.addi %width, %odd : index
  %y = norm.resize linear half_pixel %a sizes(%size) : !x
  return %y, %two : !x, index
}

// -----

!x = tensor<1x5x?xf32>

// CHECK-LABEL: func.func @size_that_the_host_needs(
// CHECK: %[[CALL:[a-z0-9_]+]]:2 = call
// CHECK-NEXT: %[[WIDTH:[a-z0-9_]+]] = tensor.dim %[[CALL]]#0
// CHECK-NEXT: return %[[CALL]]#1, %[[WIDTH]]
func.func @size_that_the_host_needs(%x: !x) -> (!x, index) {
  %two = arith.constant 2 : index
  %a = norm.relu %x : !x
  %width = tensor.dim %a, %two : !x
  %y = norm.resize linear half_pixel %a sizes(%width) : !x
  return %y, %width : !x, index
}

// -----

// CHECK-NOT: norm.
// CHECK-LABEL: func.func @unused_run(
// CHECK-NEXT: return
func.func @unused_run(%x: tensor<4xf32>) {
  %a = norm.relu %x : tensor<4xf32>
  return
}

// -----

!x = tensor<4xf32>

func.func private @overwrite(memref<4xf32>)

// A read does not end a run. A store, a call with the buffer and freeing it do.
// CHECK-LABEL: func.func @buffer_changes(
// CHECK: memref.load
// CHECK-NEXT: call @buffer_changes_norm(
// CHECK-NEXT: memref.store
// CHECK-NEXT: call @buffer_changes_norm_
// CHECK-NEXT: call @overwrite
// CHECK-NEXT: call @buffer_changes_norm_
// CHECK-NEXT: memref.dealloc
// CHECK-NEXT: call @buffer_changes_norm_
func.func @buffer_changes(%buffer: memref<4xf32>, %i: index) -> !x {
  %x = bufferization.to_tensor %buffer restrict : memref<4xf32> to !x
  %a = norm.relu %x : !x
  %value = memref.load %buffer[%i] : memref<4xf32>
  %b = norm.tanh %a : !x
  memref.store %value, %buffer[%i] : memref<4xf32>
  %c = norm.tanh %b : !x
  call @overwrite(%buffer) : (memref<4xf32>) -> ()
  %d = norm.tanh %c : !x
  memref.dealloc %buffer : memref<4xf32>
  %y = norm.tanh %d : !x
  return %y : !x
}

// CHECK-LABEL: func.func @tensor_is_overwritten(
// CHECK-NEXT: call @tensor_is_overwritten_norm(
// CHECK-NEXT: materialize_in_destination
func.func @tensor_is_overwritten(%x: !x, %other: !x) -> !x {
  %a = norm.relu %x : !x
  %b = bufferization.materialize_in_destination %other in %x : (!x, !x) -> !x
  %y = norm.sub %a, %b : (!x, !x) -> !x
  return %y : !x
}
