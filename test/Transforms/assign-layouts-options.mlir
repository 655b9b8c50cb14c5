// RUN: norm-opt %s --norm-assign-layouts=max-table-size=1 --verify-diagnostics | FileCheck %s --check-prefix=CAPPED
// RUN: norm-opt %s --norm-assign-layouts=max-table-size=1 --norm-assign-layouts | FileCheck %s --check-prefix=EXACT
// RUN: norm-opt %s --norm-assign-layouts=arch=sm_75 | FileCheck %s --check-prefix=TURING
// RUN: not norm-opt %s --norm-assign-layouts=device=tpu 2>&1 | FileCheck %s --check-prefix=DEVICE
// RUN: not norm-opt %s --norm-assign-layouts=arch=sm_70 2>&1 | FileCheck %s --check-prefix=ARCH

// CAPPED: norm.heuristic_layouts
// EXACT-NOT: norm.heuristic_layouts
// EXACT: norm.convolution {{.*}}<hwc8>

// Turing has no tensor cores for bf16.
// TURING: @model
// TURING-NOT: norm.convert_layout

// DEVICE: the device must be cpu or cuda, not 'tpu'
// ARCH: the architecture must be sm_75 or newer, not 'sm_70'
!x = tensor<1x32x256x256xbf16>
!w = tensor<32x32x1x1xbf16>
// expected-remark @+1 {{the graph is too tangled for an exact search}}
func.func @model(%x: !x, %w: !w) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.convolution %a, %w : (!x, !w) -> !x
  return %y : !x
}
