// RUN: norm-opt %s --norm-plan-memory --split-input-file --verify-diagnostics

func.func @tensor_from_another_dialect(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'linalg.exp' op is not an op that normc can run}}
  %y = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @region(%flag: i1) {
  // expected-error @+1 {{'scf.if' op is not an op that normc can run}}
  scf.if %flag {
  }
  return
}

// -----

// expected-error @+1 {{has branches, so its memory cannot be planned}}
func.func @two_blocks() {
  return
^other:
  return
}
