// RUN: norm-opt %s --norm-assign-layouts -o %t.once.mlir
// RUN: FileCheck %s < %t.once.mlir
// RUN: norm-opt %s --norm-assign-layouts --norm-assign-layouts | diff - %t.once.mlir
// RUN: norm-opt %s --norm-assign-layouts=device=cpu | FileCheck %s --check-prefix=CPU

!x = tensor<1x32x256x256xf16>
!hwc8 = tensor<1x32x256x256xf16, #norm.layout<hwc8>>
!wide = tensor<1x32x256x256xf32>
!w = tensor<32x32x1x1xf16>
!c = tensor<32xf32>

// CHECK-LABEL: @lone_norm_stays_linear
// CHECK-NEXT: norm.instance_norm
// CHECK-NEXT: return
func.func @lone_norm_stays_linear(%x: !x, %c: !c) -> !x {
  %y = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @norm_follows_the_convolutions_around_it
// CHECK-NEXT: norm.convert_layout {{.*}}"the input is linear, and convolution 'first' is best in hwc8"
// CHECK-NEXT: norm.convolution {{.*}} tensor<32x32x1x1xf16>) -> {{.*}}<hwc8>
// CHECK-NEXT: norm.instance_norm {{.*}} tensor<32xf32>) -> {{.*}}<hwc8>
// CHECK-NEXT: norm.convolution
// CHECK-NEXT: norm.convert_layout {{.*}}"convolution 'last' is best in hwc8, and the output is linear"
// CHECK-NEXT: return
// CPU-LABEL: @norm_follows_the_convolutions_around_it
// CPU: norm.instance_norm {{.*}}<hwc>
// CPU: return
func.func @norm_follows_the_convolutions_around_it(%x: !x, %w: !w, %c: !c) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x loc("first")
  %b = norm.instance_norm %a, %c, %c : (!x, !c, !c) -> !x
  %y = norm.convolution %b, %w : (!x, !w) -> !x loc("last")
  return %y : !x
}

// CHECK-LABEL: @convolution_without_tensor_cores_stays_linear
// CHECK-NEXT: norm.convolution
// CHECK-NEXT: return
func.func @convolution_without_tensor_cores_stays_linear(%x: !wide, %w: tensor<32x32x1x1xf32>) -> !wide {
  %y = norm.convolution %x, %w : (!wide, tensor<32x32x1x1xf32>) -> !wide
  return %y : !wide
}

// CHECK-LABEL: @shared_conversion_is_made_once
// CHECK-NEXT: %[[SHARED:[a-z0-9_]+]] = norm.convert_layout {{.*}} convolution 'left'
// CHECK-NEXT: norm.convolution %[[SHARED]]
// CHECK-NEXT: norm.convolution %[[SHARED]]
// CHECK-NEXT: norm.add
func.func @shared_conversion_is_made_once(%x: !x, %w: !w) -> !x {
  %a = norm.convolution %x, %w : (!x, !w) -> !x loc("left")
  %b = norm.convolution %x, %w : (!x, !w) -> !x loc("right")
  %y = norm.add %a, %b : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @discards_a_detour
// CHECK-NEXT: norm.relu %{{[a-z0-9_]+}} : tensor<1x32x256x256xf16>{{$}}
// CHECK-NEXT: return
func.func @discards_a_detour(%x: !x) -> !x {
  %a = norm.convert_layout %x : !x to !hwc8
  %b = norm.relu %a : !hwc8
  %y = norm.convert_layout %b : !hwc8 to !x
  return %y : !x
}

// CHECK-LABEL: @keeps_the_rounding_of_a_detour
// CHECK-NEXT: norm.cast {{.*}} to tensor<1x32x256x256xf16>
// CHECK-NEXT: norm.cast {{.*}} to tensor<1x32x256x256xf32>
func.func @keeps_the_rounding_of_a_detour(%x: !wide) -> !wide {
  %a = norm.convert_layout %x : !wide to !hwc8
  %y = norm.convert_layout %a : !hwc8 to !wide
  return %y : !wide
}

// CHECK-LABEL: @keeps_declared_layout_and_int8
// CHECK-NEXT: norm.instance_norm {{.*}} -> tensor<1x40x8x8x8x!quant.uniform<i8<-127:127>:f32, 5.000000e-01>, #norm.layout<cdhw32>>
// CHECK-NEXT: return
!codes = tensor<1x40x8x8x8x!quant.uniform<i8<-127:127>:f32, 0.5>, #norm.layout<cdhw32>>
func.func @keeps_declared_layout_and_int8(%x: !codes, %c: tensor<40xf32>) -> !codes {
  %y = norm.instance_norm %x, %c, %c : (!codes, tensor<40xf32>, tensor<40xf32>) -> !codes
  return %y : !codes
}

// CHECK-LABEL: @keeps_conversion_that_the_signature_needs
// CHECK-NEXT: norm.convert_layout {{.*}}"the input is linear, and the output is hwc8"
// CHECK-NEXT: return
func.func @keeps_conversion_that_the_signature_needs(%x: !x) -> !hwc8 {
  %y = norm.convert_layout %x : !x to !hwc8
  return %y : !hwc8
}

// CHECK-LABEL: @converts_the_smaller_side
// CHECK-NEXT: norm.pool {{.*}} -> {{.*}}<hwc8>
// CHECK-NEXT: norm.convert_layout
func.func @converts_the_smaller_side(%x: !hwc8) -> tensor<1x32x64x64xf16> {
  %a = norm.convert_layout %x : !hwc8 to !x
  %y = norm.pool max %a taps [4, 4] strides [4, 4] : (!x) -> tensor<1x32x64x64xf16>
  return %y : tensor<1x32x64x64xf16>
}

// CHECK-LABEL: @casts_ride_on_conversions
// CHECK-NEXT: norm.convert_layout {{.*}}"the input is linear, and convolution 'middle' is best in hwc8"
// CHECK-SAME: tensor<1x32x256x256xf32> to tensor<1x32x256x256xf16, #norm.layout<hwc8>>
// CHECK-NEXT: norm.convolution
// CHECK-NEXT: norm.convert_layout {{.*}} : tensor<1x32x256x256xf16, #norm.layout<hwc8>> to tensor<1x32x256x256xf32>
// CHECK-NEXT: return
func.func @casts_ride_on_conversions(%x: !wide, %w: !w) -> !wide {
  %a = norm.cast %x : !wide to !x loc("in")
  %b = norm.convolution %a, %w : (!x, !w) -> !x loc("middle")
  %y = norm.cast %b : !x to !wide loc("out")
  return %y : !wide
}

// CHECK-LABEL: @keeps_cast_with_second_user
// CHECK-NEXT: %[[HALF:[a-z0-9_]+]] = norm.cast
// CHECK-NEXT: norm.convert_layout %[[HALF]]
func.func @keeps_cast_with_second_user(%x: !wide) -> (!x, !hwc8) {
  %a = norm.cast %x : !wide to !x
  %b = norm.convert_layout %a : !x to !hwc8
  return %a, %b : !x, !hwc8
}

// CHECK-LABEL: @broadcast_operand_stays_linear
// CHECK-NEXT: norm.tanh %{{[a-z0-9_]+}} : tensor<1x32x1x1xf16>{{$}}
// CHECK-NEXT: norm.mul {{.*}} -> {{.*}}<hwc8>
func.func @broadcast_operand_stays_linear(%x: !hwc8, %gate: tensor<1x32x1x1xf16>) -> !hwc8 {
  %g = norm.tanh %gate : tensor<1x32x1x1xf16>
  %y = norm.mul %x, %g : (!hwc8, tensor<1x32x1x1xf16>) -> !hwc8
  return %y : !hwc8
}

// CHECK-LABEL: @linalg_sees_linear_tensors
// CHECK-NEXT: norm.convolution
// CHECK-NEXT: %[[LINEAR:[a-z0-9_]+]] = norm.convert_layout {{.*}} exp 'foreign' is always linear
// CHECK-NEXT: %[[E:[a-z0-9_]+]] = linalg.exp ins(%[[LINEAR]] : tensor<1x32x256x256xf16>)
// CHECK-NEXT: norm.convert_layout %[[E]]
// CHECK-NEXT: norm.convolution
func.func @linalg_sees_linear_tensors(%x: !hwc8, %w: !w, %init: !x) -> !hwc8 {
  %in = norm.convert_layout %x : !hwc8 to !x
  %a = norm.convolution %in, %w : (!x, !w) -> !x
  %e = linalg.exp ins(%a : !x) outs(%init : !x) -> !x loc("foreign")
  %b = norm.convolution %e, %w : (!x, !w) -> !x
  %y = norm.convert_layout %b : !x to !hwc8
  return %y : !hwc8
}

// CHECK-LABEL: @loop_carries_linear_tensors
// CHECK-NEXT: scf.for {{.*}} iter_args(%[[CARRIED:[a-z0-9_]+]] = %{{[a-z0-9_]+}}) -> (tensor<1x32x256x256xf16>)
// CHECK-NEXT: norm.convert_layout %[[CARRIED]]
// CHECK-NEXT: norm.convolution {{.*}}<hwc8>
// CHECK-NEXT: %[[NEXT:[a-z0-9_]+]] = norm.convert_layout
// CHECK-NEXT: scf.yield %[[NEXT]] : tensor<1x32x256x256xf16>
func.func @loop_carries_linear_tensors(%x: !x, %w: !w, %from: index, %to: index, %step: index) -> !x {
  %y = scf.for %i = %from to %to step %step iter_args(%carried = %x) -> !x {
    %next = norm.convolution %carried, %w : (!x, !w) -> !x
    scf.yield %next : !x
  }
  return %y : !x
}

// CHECK-LABEL: @dynamic_batch_and_space_take_a_layout
// CHECK: norm.convolution {{.*}} -> tensor<?x32x?x?xf16, #norm.layout<hwc8>>
!dynamic = tensor<?x32x?x?xf16>
func.func @dynamic_batch_and_space_take_a_layout(%x: !dynamic, %w: !w) -> !dynamic {
  %y = norm.convolution %x, %w : (!dynamic, !w) -> !dynamic
  return %y : !dynamic
}

// CHECK-LABEL: @dynamic_channels_stay_linear
// CHECK-NEXT: norm.convolution {{.*}} -> tensor<1x32x256x256xf16>{{$}}
func.func @dynamic_channels_stay_linear(%x: tensor<1x?x256x256xf16>, %w: !w) -> !x {
  %y = norm.convolution %x, %w : (tensor<1x?x256x256xf16>, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: @conversion_that_states_sizes_leaves_a_view
// CHECK-NEXT: %[[HALF:[a-z0-9_]+]] = norm.cast
// CHECK-NEXT: norm.convert_layout %[[HALF]] : tensor<?x32x?x?xf16> to tensor<1x32x256x256xf16>{{$}}
// CHECK-NEXT: norm.relu %{{[a-z0-9_]+}} : tensor<1x32x256x256xf16>{{$}}
// CHECK-NEXT: return
func.func @conversion_that_states_sizes_leaves_a_view(%x: tensor<?x32x?x?xf32>) -> !x {
  %a = norm.convert_layout %x : tensor<?x32x?x?xf32> to !hwc8
  %b = norm.relu %a : !hwc8
  %y = norm.convert_layout %b : !hwc8 to !x
  return %y : !x
}

// Priced as a kernel, the view would be cheaper without its 29 lanes of padding.
// CHECK-LABEL: @view_costs_nothing_in_a_padded_layout
// CHECK-NEXT: norm.convert_layout %{{[a-z0-9_]+}} : {{.*}}<chw32>> to {{.*}}<chw32>>
// CHECK-NEXT: return
!any_batch = tensor<?x3x256x256xf16, #norm.layout<chw32>>
!one_batch = tensor<1x3x256x256xf16, #norm.layout<chw32>>
func.func @view_costs_nothing_in_a_padded_layout(%x: !any_batch) -> !one_batch {
  %y = norm.convert_layout %x : !any_batch to !one_batch
  return %y : !one_batch
}

// CHECK-LABEL: @conversions_of_one_tensor_have_a_fixed_order
// CHECK-NEXT: norm.convert_layout {{.*}} to tensor<1x3x256x256xbf16>
// CHECK-NEXT: norm.convert_layout {{.*}} to {{.*}}<hwc8>
!packed = tensor<1x3x256x256xf16, #norm.layout<hwc>>
!padded = tensor<1x3x256x256xf16, #norm.layout<hwc8>>
func.func @conversions_of_one_tensor_have_a_fixed_order(%x: !packed) -> (!padded, tensor<1x3x256x256xbf16>) {
  %a = norm.convert_layout %x : !packed to !padded
  %b = norm.convert_layout %x : !packed to tensor<1x3x256x256xbf16>
  return %a, %b : !padded, tensor<1x3x256x256xbf16>
}

// CHECK-LABEL: @gate_and_softmax_stay_channel_last
// CHECK-NOT: norm.convert_layout {{.*}}256x256
// CHECK: norm.mul {{.*}} -> tensor<1x32x256x256xf16, #norm.layout<hwc8>>
// CHECK-NEXT: norm.softmax {{.*}} #norm.layout<hwc8>>
// CHECK-NEXT: return
func.func @gate_and_softmax_stay_channel_last(%x: !hwc8) -> !hwc8 {
  %linear = norm.convert_layout %x : !hwc8 to !x
  %gate = norm.reduce mean %linear axes [2, 3] : !x -> tensor<1x32x1x1xf16>
  %m = norm.mul %linear, %gate : (!x, tensor<1x32x1x1xf16>) -> !x
  %s = norm.softmax %m axis(1) : !x
  %y = norm.convert_layout %s : !x to !hwc8
  return %y : !hwc8
}

// CHECK-LABEL: @transpose_reads_channel_last
// CHECK-NOT: to tensor<1x32x256x256xf16>
// CHECK: norm.transpose {{.*}} #norm.layout<hwc>> -> tensor<1x256x256x32xf16>
func.func @transpose_reads_channel_last(%x: !hwc8) -> tensor<1x256x256x32xf16> {
  %linear = norm.convert_layout %x : !hwc8 to !x
  %y = norm.transpose %linear axes [0, 2, 3, 1] : !x -> tensor<1x256x256x32xf16>
  return %y : tensor<1x256x256x32xf16>
}
