// RUN: norm-opt %s --norm-fuse-convolutions -o %t.once.mlir
// RUN: FileCheck %s < %t.once.mlir
// RUN: norm-opt %t.once.mlir --norm-fuse-convolutions | diff - %t.once.mlir
// RUN: norm-opt %s --norm-fuse-convolutions=arch=sm_86 | FileCheck %s

!x = tensor<1x128x512x512xf16>
!c = tensor<128xf32>
!w = tensor<128x128x3x3xf16>

// CHECK-LABEL: @the_first_reader_adds_a_norms_residual_and_stores_the_sum
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^,]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: %[[C:[a-z0-9_]+]] = norm.statistics %[[X]]
// CHECK-NEXT: %[[Y:[a-z0-9_]+]], %[[SUM:[a-z0-9_]+]] = norm.fused_convolution {{.*}} source(%[[X]] apply(%[[C]]) plus(%[[R]]) then(relu))
// CHECK-NEXT: norm.mul %[[Y]], %[[SUM]]
func.func @the_first_reader_adds_a_norms_residual_and_stores_the_sum(%x: !x, %r: !x, %w: !w, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c plus(%r) then(relu) : (!x, !c, !c, !x) -> !x
  %y = norm.convolution %n, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  %z = norm.mul %y, %n : (!x, !x) -> !x
  return %z : !x
}

// CHECK-LABEL: @a_sum_that_is_needed_earlier_is_stored_first
// CHECK: %[[N:[a-z0-9_]+]] = norm.instance_norm
// CHECK: source(%[[N]])
func.func @a_sum_that_is_needed_earlier_is_stored_first(%x: !x, %r: !x, %w: !w, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c plus(%r) then(relu) : (!x, !c, !c, !x) -> !x
  %t = norm.tanh %n : !x
  %y = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %z = norm.mul %y, %t : (!x, !x) -> !x
  return %z : !x
}

// A stride's windows are not one for each pixel.
// CHECK-LABEL: @a_strided_convolution_stores_no_sum
// CHECK-NEXT: norm.instance_norm
func.func @a_strided_convolution_stores_no_sum(%x: !x, %r: !x, %w: !w, %c: !c) -> tensor<1x128x256x256xf16> {
  %n = norm.instance_norm %x, %c, %c plus(%r) : (!x, !c, !c, !x) -> !x
  %y = norm.convolution %n, %w strides [2, 2] pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> tensor<1x128x256x256xf16>
  %z = norm.tanh %y : tensor<1x128x256x256xf16>
  return %z : tensor<1x128x256x256xf16>
}

// CHECK-LABEL: @a_block_that_activates_first_stores_no_norm
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: norm.statistics
// CHECK-NEXT: %[[Y:[a-z0-9_]+]], %[[C:[a-z0-9_]+]] = norm.fused_convolution {{.*}} act(silu)) {{.*}} plus(%[[X]]) statistics
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[Y]] apply(%[[C]]) act(silu)) {{.*}} plus(%[[Y]]) then(relu) :
// CHECK-NEXT: return
func.func @a_block_that_activates_first_stores_no_norm(%x: !x, %w: !w, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c groups(32) act(silu) : (!x, !c, !c) -> !x
  %v = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %y = norm.add %x, %v : (!x, !x) -> !x
  %m = norm.instance_norm %y, %c, %c groups(32) act(silu) : (!x, !c, !c) -> !x
  %u = norm.convolution %m, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %z = norm.add %u, %y act(relu) : (!x, !x) -> !x
  return %z : !x
}

// CHECK-LABEL: @keeps_adds_that_broadcast_or_wait_for_a_later_tensor
// CHECK-COUNT-2: norm.add
func.func @keeps_adds_that_broadcast_or_wait_for_a_later_tensor(
    %x: !x, %row: tensor<1x128x1x512xf16>, %w: !w, %c: !c) -> (!x, !x) {
  %v = norm.convolution %x, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %y = norm.add %v, %row : (!x, tensor<1x128x1x512xf16>) -> !x
  %u = norm.convolution %y, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  %later = norm.tanh %x : !x
  %z = norm.add %u, %later : (!x, !x) -> !x
  return %y, %z : !x, !x
}

// The add joins the earlier convolution, which then needs the sum.
// CHECK-LABEL: @a_sum_that_an_earlier_epilogue_adds_is_stored_first
// CHECK: %[[N:[a-z0-9_]+]] = norm.instance_norm
// CHECK-NEXT: norm.fused_convolution {{.*}} plus(%[[N]]) :
func.func @a_sum_that_an_earlier_epilogue_adds_is_stored_first(%x: !x, %w: !w, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c plus(%x) : (!x, !c, !c, !x) -> !x
  %p = norm.convolution %x, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  %q = norm.convolution %n, %w pad_before [1, 1] pad_after [1, 1] : (!x, !w) -> !x
  %y = norm.add %p, %n : (!x, !x) -> !x
  %z = norm.mul %y, %q : (!x, !x) -> !x
  return %z : !x
}

!padded = tensor<1x128x514x514xf16>

// CHECK-LABEL: @a_sum_behind_a_shared_pad_is_stored_first
// CHECK-NEXT: norm.instance_norm
func.func @a_sum_behind_a_shared_pad_is_stored_first(%x: !x, %w: !w, %c: !c) -> (!padded, !x) {
  %n = norm.instance_norm %x, %c, %c plus(%x) : (!x, !c, !c, !x) -> !x
  %u = norm.resize nearest_floor asymmetric %n : !x
  %p = norm.pad reflect %u before [0, 0, 1, 1] after [0, 0, 1, 1] : !x -> !padded
  %t = norm.tanh %p : !padded
  %y = norm.convolution %p, %w : (!padded, !w) -> !x
  %z = norm.tanh %y : !x
  return %t, %z : !padded, !x
}

// CHECK-LABEL: @a_sum_that_is_the_filter_is_stored_first
// CHECK-NEXT: norm.instance_norm
func.func @a_sum_that_is_the_filter_is_stored_first(%x: !w, %c: !c) -> !w {
  %n = norm.instance_norm %x, %c, %c plus(%x) : (!w, !c, !c, !w) -> !w
  %y = norm.convolution %n, %n pad_before [1, 1] pad_after [1, 1] : (!w, !w) -> !w
  %z = norm.tanh %y : !w
  return %z : !w
}
