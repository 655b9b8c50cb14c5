// RUN: mlir-opt %s --load-dialect-plugin=%plugin | FileCheck %s --check-prefix=PARSED
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline="builtin.module(func.func(norm-fuse))" | FileCheck %s --check-prefix=FUSED

// The pipeline gives what it does in norm-opt.
// RUN: norm-opt %s --norm-pipeline=precision=f16 -o %t.expected
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline="builtin.module(norm-pipeline{precision=f16})" -o %t.actual
// RUN: diff %t.expected %t.actual

// So do the conversions, there and back.
// RUN: norm-opt %examples/linalg.mlir --linalg-to-norm --norm-to-linalg -o %t.expected
// RUN: mlir-opt %examples/linalg.mlir --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline="builtin.module(linalg-to-norm, norm-to-linalg)" -o %t.actual
// RUN: diff %t.expected %t.actual

// It brings no MLIR of its own.
// RUN: llvm-nm --demangle %plugin | FileCheck %s --check-prefix=SYMBOLS
// SYMBOLS: U mlir::MLIRContext::getOrLoadDialect(

!x = tensor<1x5x8xf32, #norm.layout<wc8>>

// PARSED: norm.instance_norm {{.*}}#norm.layout<wc8>
// PARSED-NEXT: norm.relu
// FUSED: norm.instance_norm {{.*}} act(relu)
// FUSED-NEXT: return
func.func @model(%x: !x, %c: tensor<5xf32>) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, tensor<5xf32>, tensor<5xf32>) -> !x
  %y = norm.relu %n : !x
  return %y : !x
}
