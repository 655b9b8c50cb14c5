// RUN: norm-opt %s --norm-fuse-convolutions -o %t.once.mlir
// RUN: FileCheck %s < %t.once.mlir
// RUN: norm-opt %t.once.mlir --norm-fuse-convolutions | diff - %t.once.mlir
// RUN: norm-opt %s -o %t.same.mlir
// RUN: norm-opt %s --norm-fuse-convolutions=arch=sm_86 | FileCheck %s
// RUN: norm-opt %s --norm-fuse-convolutions=device=cpu | diff - %t.same.mlir

// The layers are large and narrow, so that no refit of the estimates changes a decision.
!x = tensor<1x32x1024x1024xf16>
!padded = tensor<1x32x1026x1026xf16>
!half = tensor<1x32x512x512xf16>
!both = tensor<1x64x1024x1024xf16>
!c = tensor<32xf32>
!w = tensor<32x32x3x3xf16>
!join = tensor<32x64x3x3xf16>
!up = tensor<32x32x2x2xf16>

//===--- Norms -----------------------------------------------------------------------------------===

// CHECK-LABEL: @norm_between_convolutions_is_never_stored
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^,]*}}, %[[W:[a-z0-9_]+]]: {{[^,]*}}, %[[S:[a-z0-9_]+]]: {{[^,]*}}, %[[B:[a-z0-9_]+]]:
// CHECK-NEXT: %[[V:[a-z0-9_]+]], %[[C:[a-z0-9_]+]] = norm.fused_convolution %[[W]] source(%[[X]]) statistics(%[[S]], %[[B]]) eps(2.500000e-01) groups(4) :
// CHECK-NEXT: %[[Y:[a-z0-9_]+]] = norm.fused_convolution %[[W]], %[[B]] source(%[[V]] apply(%[[C]]) act(leaky_relu 5.000000e-01)) pad_before [1, 1] pad_after [1, 1] act(tanh) :
// CHECK-NEXT: return %[[Y]]
func.func @norm_between_convolutions_is_never_stored(%x: !padded, %w: !w, %s: !c, %b: !c) -> !x {
  %v = norm.convolution %x, %w : (!padded, !w) -> !x
  %n = norm.instance_norm %v, %s, %b eps(0.25) groups(4) act(leaky_relu 0.5) : (!x, !c, !c) -> !x
  %y = norm.convolution %n, %w, %b pad_before [1, 1] pad_after [1, 1] act(tanh) : (!x, !w, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @norm_without_a_fused_producer_sums_its_own_statistics
// CHECK-NEXT: %[[C:[a-z0-9_]+]] = norm.statistics %[[X:[a-z0-9_]+]],
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[X]] apply(%[[C]]))
// CHECK-NEXT: return
func.func @norm_without_a_fused_producer_sums_its_own_statistics(%x: !padded, %w: !w, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!padded, !c, !c) -> !padded
  %y = norm.convolution %n, %w, %c : (!padded, !w, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @both_users_of_a_skip_apply_the_norm
// CHECK-NEXT: %[[V:[a-z0-9_]+]], %[[C:[a-z0-9_]+]] = norm.fused_convolution
// CHECK-NEXT: %[[DOWN:[a-z0-9_]+]] = norm.fused_convolution {{.*}} source(%[[V]] apply(%[[C]]) act(relu)) strides [2, 2]
// CHECK-NEXT: %[[UP:[a-z0-9_]+]] = norm.fused_convolution transposed {{.*}} source(%[[DOWN]]) strides [2, 2]
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[UP]]) source(%[[V]] apply(%[[C]]) act(relu))
// CHECK-NEXT: return
func.func @both_users_of_a_skip_apply_the_norm(%x: !padded, %w: !w, %up: !up, %join: !join, %c: !c) -> !x {
  %v = norm.convolution %x, %w : (!padded, !w) -> !x
  %skip = norm.instance_norm %v, %c, %c act(relu) : (!x, !c, !c) -> !x
  %down = norm.convolution %skip, %w, %c strides [2, 2] pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !half
  %u = norm.convolution_transpose %down, %up, %c strides [2, 2] : (!half, !up, !c) -> !x
  %both = norm.concat %u, %skip axis(1) : (!x, !x) -> !both
  %y = norm.convolution %both, %join pad_before [1, 1] pad_after [1, 1] : (!both, !join) -> !x
  return %y : !x
}

// CHECK-LABEL: @stores_a_norm_that_another_user_needs
// CHECK-NEXT: %[[V:[a-z0-9_]+]], %[[C:[a-z0-9_]+]] = norm.fused_convolution
// CHECK-NEXT: %[[N:[a-z0-9_]+]] = norm.apply %[[V]], %[[C]] act(relu)
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[N]])
// CHECK-NEXT: return %{{.*}}, %[[N]]
func.func @stores_a_norm_that_another_user_needs(%x: !padded, %w: !w, %c: !c) -> (!x, !x) {
  %v = norm.convolution %x, %w, %c act(relu) : (!padded, !w, !c) -> !x
  %n = norm.instance_norm %v, %c, %c act(relu) : (!x, !c, !c) -> !x
  %y = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %y, %n : !x, !x
}

// CHECK-LABEL: @stores_a_norm_with_a_residual
// CHECK-NEXT: %[[V:[a-z0-9_]+]], %[[C:[a-z0-9_]+]] = norm.fused_convolution
// CHECK-NEXT: %[[N:[a-z0-9_]+]] = norm.apply %[[V]], %[[C]] plus(%{{[a-z0-9_]+}}) then(relu)
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%[[N]])
func.func @stores_a_norm_with_a_residual(%x: !padded, %r: !x, %w: !w, %c: !c) -> !x {
  %v = norm.convolution %x, %w, %c act(relu) : (!padded, !w, !c) -> !x
  %n = norm.instance_norm %v, %c, %c plus(%r) then(relu) : (!x, !c, !c, !x) -> !x
  %y = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_norms_that_the_loader_cannot_apply
// CHECK-NOT: apply
// CHECK-COUNT-5: norm.instance_norm
// CHECK-NOT: apply
// CHECK: return
func.func @keeps_norms_that_the_loader_cannot_apply(
    %x: !padded, %w: !w, %c: !c, %real: tensor<1x32x1026x1026xf32>, %odd: tensor<1x12x1026x1026xf16>,
    %oddW: tensor<32x12x3x3xf16>, %oddC: tensor<12xf32>) -> (!x, !x, !x, !x, !x) {
  %gelu = norm.instance_norm %x, %c, %c act(gelu) : (!padded, !c, !c) -> !padded
  %steep = norm.instance_norm %x, %c, %c act(leaky_relu 1.5) : (!padded, !c, !c) -> !padded
  %negative = norm.instance_norm %x, %c, %c act(leaky_relu -0.5) : (!padded, !c, !c) -> !padded
  %retyped = norm.instance_norm %real, %c, %c : (tensor<1x32x1026x1026xf32>, !c, !c) -> !padded
  %ragged = norm.instance_norm %odd, %oddC, %oddC
      : (tensor<1x12x1026x1026xf16>, tensor<12xf32>, tensor<12xf32>) -> tensor<1x12x1026x1026xf16>
  %a = norm.convolution %gelu, %w : (!padded, !w) -> !x
  %b = norm.convolution %steep, %w : (!padded, !w) -> !x
  %d = norm.convolution %negative, %w : (!padded, !w) -> !x
  %e = norm.convolution %retyped, %w : (!padded, !w) -> !x
  %f = norm.convolution %ragged, %oddW : (tensor<1x12x1026x1026xf16>, tensor<32x12x3x3xf16>) -> !x
  return %a, %b, %d, %e, %f : !x, !x, !x, !x, !x
}

// CHECK-LABEL: @no_statistics_from_a_transposed_convolution
// CHECK-NEXT: %[[V:[a-z0-9_]+]] = norm.fused_convolution transposed
// CHECK-NEXT: norm.statistics %[[V]]
// CHECK-NEXT: norm.fused_convolution
func.func @no_statistics_from_a_transposed_convolution(%x: !half, %up: !up, %w: !w, %c: !c) -> !x {
  %v = norm.convolution_transpose %x, %up, %c strides [2, 2] act(relu) : (!half, !up, !c) -> !x
  %n = norm.instance_norm %v, %c, %c : (!x, !c, !c) -> !x
  %y = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @no_statistics_before_their_scale_exists
// CHECK-NEXT: %[[V:[a-z0-9_]+]] = norm.fused_convolution
// CHECK-NEXT: %[[S:[a-z0-9_]+]] = norm.sigmoid
// CHECK-NEXT: norm.statistics %[[V]], %[[S]]
func.func @no_statistics_before_their_scale_exists(%x: !padded, %w: !w, %c: !c) -> !x {
  %v = norm.convolution %x, %w, %c act(relu) : (!padded, !w, !c) -> !x
  %s = norm.sigmoid %c : !c
  %n = norm.instance_norm %v, %s, %c : (!x, !c, !c) -> !x
  %y = norm.convolution %n, %w, %c pad_before [1, 1] pad_after [1, 1] : (!x, !w, !c) -> !x
  return %y : !x
}

//===--- Pads and concats ------------------------------------------------------------------------===

// CHECK-LABEL: @absorbs_reflection_for_every_user
// CHECK-NEXT: norm.fused_convolution {{.*}} pad_before [2, 0] pad_after [0, 2] pad reflect :
// CHECK-NEXT: norm.fused_convolution {{.*}} pad reflect act(relu) :
// CHECK-NEXT: return
func.func @absorbs_reflection_for_every_user(%x: !x, %w: !w) -> (!x, !x) {
  %p = norm.pad reflect %x before [0, 0, 2, 0] after [0, 0, 0, 2] : !x -> !padded
  %y = norm.convolution %p, %w : (!padded, !w) -> !x
  %z = norm.convolution %p, %w act(relu) : (!padded, !w) -> !x
  return %y, %z : !x, !x
}

// CHECK-LABEL: @adds_zeros_to_its_own_padding
// CHECK-NEXT: norm.fused_convolution {{.*}} pad_before [3, 1] pad_after [1, 3] pad constant :
// CHECK-NEXT: return
func.func @adds_zeros_to_its_own_padding(%x: !x, %w: !w) -> !padded {
  %p = norm.pad constant %x before [0, 0, 2, 0] after [0, 0, 0, 2] : !x -> !padded
  %y = norm.convolution %p, %w pad_before [1, 1] pad_after [1, 1] : (!padded, !w) -> !padded
  return %y : !padded
}

// CHECK-LABEL: @keeps_other_pads
// CHECK-COUNT-7: norm.pad
// CHECK-NOT: pad {{reflect|constant}}
// CHECK: return
func.func @keeps_other_pads(%x: !x, %w: !w, %n: index, %thin: tensor<1x16x1026x1026xf16>, %row: tensor<1x32x1x1026xf16>)
    -> (!x, !x, !x, !x, !x, !padded, !x) {
  %edge = norm.pad edge %x before [0, 0, 1, 1] after [0, 0, 1, 1] : !x -> !padded
  %ones = norm.pad constant %x before [0, 0, 1, 1] after [0, 0, 1, 1] value(1.0) : !x -> !padded
  %crops = norm.pad constant %x before [0, 0, -1, 1] after [0, 0, 3, 1] : !x -> !padded
  %dynamic = norm.pad constant %x before [0, 0, %n, 1] after [0, 0, 1, 1] : !x -> !padded
  %channels = norm.pad constant %thin before [0, 0, 0, 0] after [0, 16, 0, 0] : tensor<1x16x1026x1026xf16> -> !padded
  %mixed = norm.pad reflect %x before [0, 0, 1, 1] after [0, 0, 1, 1] : !x -> !padded
  %far = norm.pad reflect %row before [0, 0, 1025, 0] after [0, 0, 0, 0] : tensor<1x32x1x1026xf16> -> !padded
  %a = norm.convolution %edge, %w : (!padded, !w) -> !x
  %b = norm.convolution %ones, %w : (!padded, !w) -> !x
  %c = norm.convolution %crops, %w : (!padded, !w) -> !x
  %d = norm.convolution %dynamic, %w : (!padded, !w) -> !x
  %e = norm.convolution %channels, %w : (!padded, !w) -> !x
  %f = norm.convolution %mixed, %w pad_before [1, 1] pad_after [1, 1] : (!padded, !w) -> !padded
  %g = norm.convolution %far, %w : (!padded, !w) -> !x
  return %a, %b, %c, %d, %e, %f, %g : !x, !x, !x, !x, !x, !padded, !x
}

// CHECK-LABEL: @repeats_both_sides_of_a_concat
// CHECK-NEXT: norm.fused_convolution {{.*}} source(%{{[a-z0-9_]+}} repeat [4, 2]) source(%{{[a-z0-9_]+}} repeat [2, 2])
// CHECK-NEXT: return
func.func @repeats_both_sides_of_a_concat(%low: tensor<1x32x256x512xf16>, %x: !half, %w: !join) -> !x {
  %a = norm.resize nearest_floor asymmetric %low : tensor<1x32x256x512xf16> -> !half
  %b = norm.concat %a, %x axis(1) : (!half, !half) -> tensor<1x64x512x512xf16>
  %c = norm.resize nearest_floor asymmetric %b : tensor<1x64x512x512xf16> -> !both
  %y = norm.convolution %c, %w pad_before [1, 1] pad_after [1, 1] : (!both, !join) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_other_concats
// CHECK-COUNT-2: norm.concat
func.func @keeps_other_concats(%x: !x, %thin: tensor<1x16x1024x1024xf16>, %top: tensor<1x32x513x1026xf16>, %w: !w, %join: !join) -> (!x, !x) {
  %three = norm.concat %x, %thin, %thin axis(1) : (!x, tensor<1x16x1024x1024xf16>, tensor<1x16x1024x1024xf16>) -> !both
  %rows = norm.concat %top, %top axis(2) : (tensor<1x32x513x1026xf16>, tensor<1x32x513x1026xf16>) -> !padded
  %y = norm.convolution %three, %join pad_before [1, 1] pad_after [1, 1] : (!both, !join) -> !x
  %z = norm.convolution %rows, %w : (!padded, !w) -> !x
  return %y, %z : !x, !x
}

//===--- Casts -----------------------------------------------------------------------------------===

!rgb = tensor<1x3x1024x1024xf32>
!rgb16 = tensor<1x3x1024x1024xf16>

// CHECK-LABEL: @absorbs_the_casts_of_a_picture
// CHECK-NEXT: norm.fused_convolution {{.*}} : (tensor<32x3x3x3xf16>, tensor<1x3x1024x1024xf32>)
// CHECK-NEXT: norm.fused_convolution {{.*}} -> tensor<1x3x1024x1024xf32>
// CHECK-NEXT: return
func.func @absorbs_the_casts_of_a_picture(%x: !rgb, %in: tensor<32x3x3x3xf16>, %out: tensor<3x32x3x3xf16>) -> !rgb {
  %h = norm.cast %x : !rgb to !rgb16
  %v = norm.convolution %h, %in pad_before [1, 1] pad_after [1, 1] act(relu) : (!rgb16, tensor<32x3x3x3xf16>) -> !x
  %w = norm.convolution %v, %out pad_before [1, 1] pad_after [1, 1] : (!x, tensor<3x32x3x3xf16>) -> !rgb16
  %y = norm.cast %w : !rgb16 to !rgb
  return %y : !rgb
}

// CHECK-LABEL: @absorbs_the_cast_before_a_channel_last_port
// CHECK-NEXT: norm.fused_convolution {{.*}} -> tensor<1x3x1024x1024xf32>
// CHECK-NEXT: norm.transpose
func.func @absorbs_the_cast_before_a_channel_last_port(%x: !x, %out: tensor<3x32x3x3xf16>) -> tensor<1x1024x1024x3xf32> {
  %w = norm.convolution %x, %out pad_before [1, 1] pad_after [1, 1] : (!x, tensor<3x32x3x3xf16>) -> !rgb16
  %y = norm.cast %w : !rgb16 to !rgb
  %t = norm.transpose %y axes [0, 2, 3, 1] : !rgb -> tensor<1x1024x1024x3xf32>
  return %t : tensor<1x1024x1024x3xf32>
}

// The first merges with a layout conversion instead, and the second is not on the way out.
// CHECK-LABEL: @keeps_other_casts
// CHECK-NEXT: norm.cast
// CHECK-NEXT: norm.fused_convolution
// CHECK-NEXT: norm.cast
// CHECK-NEXT: norm.silu
func.func @keeps_other_casts(%x: tensor<1x32x1026x1026xf32>, %w: !w, %c: !c) -> tensor<1x32x1024x1024xf32> {
  %h = norm.cast %x : tensor<1x32x1026x1026xf32> to !padded
  %v = norm.convolution %h, %w, %c : (!padded, !w, !c) -> !x
  %f = norm.cast %v : !x to tensor<1x32x1024x1024xf32>
  %y = norm.silu %f : tensor<1x32x1024x1024xf32>
  return %y : tensor<1x32x1024x1024xf32>
}

//===--- Convolutions that stay ------------------------------------------------------------------===

// CHECK-LABEL: @keeps_convolutions_without_a_fused_kernel
// CHECK-NOT: fused
// CHECK: return
func.func @keeps_convolutions_without_a_fused_kernel(
    %x: !padded, %real: tensor<1x32x1026x1026xf32>, %realW: tensor<32x32x3x3xf32>,
    %grouped: tensor<32x16x3x3xf16>, %c: !c) {
  %a = norm.convolution %real, %realW, %c : (tensor<1x32x1026x1026xf32>, tensor<32x32x3x3xf32>, !c) -> tensor<1x32x1024x1024xf32>
  %b = norm.convolution %x, %grouped, %c groups(2) : (!padded, tensor<32x16x3x3xf16>, !c) -> !x
  return
}

!coarse = tensor<1x320x8x8x8xf16>
!fine = tensor<1x320x32x32x32xf16>

// Each product would wait for a stage of its own.
// CHECK-LABEL: @keeps_a_wide_layer_with_long_strides
// CHECK-NEXT: norm.convolution
func.func @keeps_a_wide_layer_with_long_strides(%x: !fine, %w: tensor<320x320x4x4x4xf16>) -> !coarse {
  %y = norm.convolution %x, %w strides [4, 4, 4] : (!fine, tensor<320x320x4x4x4xf16>) -> !coarse
  return %y : !coarse
}
