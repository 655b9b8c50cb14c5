// RUN: norm-opt %s --norm-plan-memory --norm-lower-to-runtime --norm-export-library \
// RUN:   | FileCheck %s --implicit-check-not=arith. --implicit-check-not=func.func --implicit-check-not="global external"
// RUN: not norm-opt %s --norm-export-library 2>&1 | FileCheck %s --check-prefix=UNLOWERED
// RUN: echo | not norm-opt --norm-export-library 2>&1 | FileCheck %s --check-prefix=UNLOWERED

// UNLOWERED: the module is not the output of --norm-lower-to-runtime

// Only the table is exported, with its fields in the order of NormLibrary.
// CHECK: llvm.func internal @norm_prepare
// CHECK: llvm.func internal @norm_run
// CHECK: llvm.mlir.global external constant @normLibrary
// CHECK-NEXT: llvm.mlir.constant(1 : i64)
// CHECK-NEXT: addressof @norm_prepare
// CHECK-NEXT: addressof @norm_run
// CHECK-NEXT: addressof @norm_inputs
// CHECK-NEXT: llvm.mlir.constant(8 : i64)
// CHECK: addressof @norm_outputs
// CHECK: addressof @norm_values
// CHECK: addressof @norm_buffers
// CHECK: addressof @norm_steps
// CHECK: addressof @norm_operands
// CHECK: addressof @norm_descriptors
// CHECK: addressof @norm_text
// CHECK: addressof @norm_weights
// CHECK-NEXT: llvm.mlir.constant(0 : i64)
func.func @model(%x: tensor<1x4x?xf32>) -> tensor<1x4x?xf32> {
  %two = arith.constant 2 : index
  %width = tensor.dim %x, %two : tensor<1x4x?xf32>
  %half = arith.ceildivsi %width, %two : index
  %y = norm.resize linear half_pixel %x sizes(%half) : tensor<1x4x?xf32>
  return %y : tensor<1x4x?xf32>
}
