// RUN: norm-opt %s --emit-bytecode -o %t.mlirbc
// RUN: norm-opt %t.mlirbc | FileCheck %s

// The version is section 7 of the dialect's entry. Its length, 1, and its value, 3, are stored as 2n + 1.
// RUN: env LC_ALL=C sed 's/\x07\x03\x07/\x07\x03\x09/' %t.mlirbc > %t.newer.mlirbc
// RUN: not norm-opt %t.newer.mlirbc 2>&1 | FileCheck %s --check-prefix=NEWER

// CHECK: norm.relu
// NEWER: the file holds version 4 of the norm dialect, but this release reads versions up to 3
func.func @model(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
