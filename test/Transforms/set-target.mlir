// RUN: norm-opt %s --norm-set-target | FileCheck %s --check-prefix=KEPT
// RUN: norm-opt %s --norm-set-target="arch=sm_90a" | FileCheck %s --check-prefix=ARCH
// RUN: norm-opt %s --norm-set-target="device=cpu precision=tf32" | FileCheck %s --check-prefix=CPU
// RUN: not norm-opt %s --norm-set-target="arch=turing" 2>&1 | FileCheck %s --check-prefix=WRONG

// KEPT: norm.target = #norm.target<cuda sm_86 f16>
// ARCH: norm.target = #norm.target<cuda sm_90 f16>
// CPU: norm.target = #norm.target<cpu tf32>
// WRONG: the architecture must be sm_75 or newer, not 'turing'

// The other passes read it, and a pass's own option wins.
// RUN: norm-opt %s --norm-set-precision | FileCheck %s --check-prefix=HALF
// RUN: norm-opt %s --norm-set-precision="precision=bf16" | FileCheck %s --check-prefix=BRAIN
// RUN: norm-opt %s --norm-pipeline="lower=false precision=bf16" | FileCheck %s --check-prefix=AMPERE
// RUN: norm-opt %s --norm-pipeline="lower=false precision=bf16 arch=sm_75" | FileCheck %s --check-prefix=TURING

// HALF: norm.convolution {{.*}}xf16>
// BRAIN: norm.convolution {{.*}}xbf16>
// AMPERE: norm.fused_convolution
// TURING: norm.convolution {{.*}}xbf16

// Nothing of the dialect is left for other tools.
// RUN: norm-opt %s --norm-pipeline | FileCheck %s --check-prefix=GONE
// RUN: norm-opt %s --norm-host-pipeline | FileCheck %s --check-prefix=GONE
// RUN: norm-opt %s --norm-to-linalg | FileCheck %s --check-prefix=GONE

// GONE-NOT: norm.target

!x = tensor<1x32x256x256xf32>

module attributes {norm.target = #norm.target<cuda sm_86 f16>} {
  func.func @block(%x: !x, %w: tensor<32x32x3x3xf32>, %c: tensor<32xf32>) -> !x {
    %n = norm.instance_norm %x, %c, %c : (!x, tensor<32xf32>, tensor<32xf32>) -> !x
    %y = norm.convolution %n, %w pad_before [1, 1] pad_after [1, 1] : (!x, tensor<32x32x3x3xf32>) -> !x
    return %y : !x
  }
}
