// RUN: norm-opt %s --split-input-file --norm-pipeline=precision=f16 | FileCheck %s
// RUN: norm-opt %s --split-input-file --norm-host-pipeline="precision=f16 lower=false" \
// RUN:   | FileCheck %s --check-prefix=PLANNED

!x = tensor<1x5x64x64xf32>
!wide = tensor<1x32x64x64xf32>

// The run is fused and has layouts inside, and none on its signature.
// PLANNED-LABEL: func.func private @loop_norm(
// PLANNED-NOT: norm.layout
// PLANNED-SAME: attributes {norm.outlined}
// PLANNED: act(relu){{.*}}#norm.layout<hwc
// PLANNED-NOT: norm.relu
// PLANNED-LABEL: func.func @loop(
// PLANNED-NOT: norm.layout
// PLANNED: scf.yield

// The host's ops are not even folded.
// CHECK-LABEL: func.func @loop(
// CHECK-NEXT: arith.constant 1 : index
// CHECK-NEXT: arith.muli
// CHECK-NEXT: scf.for {{.*}} -> (tensor<1x5x64x64xf32>)
// CHECK-NEXT: bufferization.to_buffer
// CHECK: func.call @loop_norm
// CHECK-NEXT: bufferization.to_tensor
// CHECK-NEXT: math.exp %{{[a-z0-9_]+}} : tensor<1x5x64x64xf32>
func.func @loop(%x: !x, %n: index, %up: tensor<32x5x3x3xf32>, %down: tensor<5x32x3x3xf32>) -> !x {
  %one = arith.constant 1 : index
  %step = arith.muli %one, %one : index
  %y = scf.for %i = %one to %n step %step iter_args(%current = %x) -> !x {
    %a = norm.convolution %current, %up pad_before [1, 1] pad_after [1, 1]
        : (!x, tensor<32x5x3x3xf32>) -> !wide
    %b = norm.relu %a : !wide
    %c = norm.convolution %b, %down pad_before [1, 1] pad_after [1, 1]
        : (!wide, tensor<5x32x3x3xf32>) -> !x
    %next = math.exp %c : !x
    scf.yield %next : !x
  }
  return %y : !x
}

// -----

// A model becomes a library, unless the host's pipeline is asked for.
// CHECK-LABEL: func.func @norm_prepare
// CHECK-NOT: @model
// PLANNED-LABEL: func.func @model(
// PLANNED-NEXT: call @model_norm
func.func @model(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
