// RUN: norm-opt %s --norm-outline --norm-lower-outlined=device=cpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=norm.layout --implicit-check-not="global external"

// Both statuses are checked, and the result is allocated once the plan knows its size.
// CHECK-LABEL: func.func private @dynamic_norm(
// CHECK-SAME: memref<1x5x?xf32>) -> memref<1x5x?xf32>
// CHECK: %[[PREPARED:[a-z0-9_]+]] = llvm.call @normHostPrepare
// CHECK-NEXT: llvm.call @norm_check(%[[PREPARED]])
// CHECK: memref.alloc
// CHECK: %[[RAN:[a-z0-9_]+]] = llvm.call @normHostRun
// CHECK-NEXT: llvm.call @norm_check(%[[RAN]])
// CHECK-LABEL: func.func @dynamic(
// CHECK-NEXT: %[[IN:[a-z0-9_]+]] = bufferization.to_buffer %{{[a-z0-9_]+}} read_only
// CHECK-NEXT: %[[OUT:[a-z0-9_]+]] = call @dynamic_norm(%[[IN]])
// CHECK-NEXT: bufferization.to_tensor %[[OUT]] restrict writable
func.func @dynamic(%x: tensor<1x5x?xf32>) -> tensor<1x5x?xf32> {
  %y = norm.relu %x : tensor<1x5x?xf32>
  return %y : tensor<1x5x?xf32>
}

// -----

!last = tensor<?x5x?x7xf16, #norm.layout<hwc8>>
!blocked = tensor<?x5x?x7xf16, #norm.layout<chw4>>

// CHECK-LABEL: func.func @declared_layouts(
// CHECK-SAME: %[[X:[a-z0-9_]+]]: tensor<?x?x7x8xf16>) -> (tensor<?x2x?x7x4xf16>, index, index)
// CHECK: %[[CHANNELS:[a-z0-9_]+]] = arith.constant 5 : index
// CHECK: %[[HEIGHT:[a-z0-9_]+]] = tensor.dim %[[X]], %c1
// CHECK: return %{{[a-z0-9_]+}}, %[[CHANNELS]], %[[HEIGHT]]
func.func @declared_layouts(%x: !last) -> (!blocked, index, index) {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %channels = tensor.dim %x, %one : !last
  %height = tensor.dim %x, %two : !last
  %y = norm.convert_layout %x : !last to !blocked
  return %y, %channels, %height : !blocked, index, index
}

// -----

// The host's own symbols keep their names and their meaning.
// CHECK-LABEL: func.func private @exit(i32)
func.func private @exit(i32)
// CHECK: func.func private @norm_check(f32)
func.func private @norm_check(f32)
// CHECK: func.func private @clash_norm.normLibrary()
func.func private @clash_norm.normLibrary()
// CHECK: llvm.mlir.addressof @clash_norm.normLibrary_
// CHECK: llvm.call @norm_check_0
// CHECK: func.call @exit
func.func @clash(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>

// An op that reads int8 keeps its type, and the signature does not.
// CHECK-LABEL: func.func @codes(
// CHECK-SAME: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xf32>)
// CHECK-NOT: quant.scast
// CHECK: %[[CODES:.*]] = bufferization.to_tensor
// CHECK-NEXT: %[[CAST:.*]] = quant.scast %[[CODES]]
// CHECK-NEXT: %[[REAL:.*]] = quant.dcast %[[CAST]]
// CHECK-NEXT: return %[[CODES]], %[[REAL]]
func.func @codes(%q: !q) -> (!q, tensor<4xf32>) {
  %r = norm.hardswish %q : !q
  %y = quant.dcast %r : !q to tensor<4xf32>
  return %r, %y : !q, tensor<4xf32>
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: func.func @codes_of_the_host_alone(
// CHECK-SAME: quant.uniform
// CHECK-NEXT: quant.dcast
func.func @codes_of_the_host_alone(%q: !q) -> tensor<4xf32> {
  %x = quant.dcast %q : !q to tensor<4xf32>
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
