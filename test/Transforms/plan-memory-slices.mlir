// RUN: norm-opt %s --norm-plan-memory -o %t.once.mlir
// RUN: FileCheck %s --implicit-check-not=" channel " < %t.once.mlir
// RUN: norm-opt %t.once.mlir --norm-plan-memory | diff - %t.once.mlir
// RUN: norm-opt %s --norm-plan-memory=device=cpu | not grep " channel "

!x = tensor<?x8x?xf16, #norm.layout<wc8>>
!xx = tensor<?x16x?xf16, #norm.layout<wc8>>
!xxx = tensor<?x24x?xf16, #norm.layout<wc8>>
!w = tensor<8x8x1xf16>
!c = tensor<8xf32>

// CHECK-LABEL: @places_a_skip_connection
// CHECK-NEXT: norm.convolution {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.instance_norm {{.*}}<workspace 1 live 1 to 6 channel 8 of 16>
// CHECK-NEXT: norm.pool {{.*}}<workspace 2 live 2 to 3>
// CHECK-NEXT: norm.convolution_transpose {{.*}}<workspace 1 live 1 to 6 channel 0 of 16>
// CHECK-NEXT: norm.concat {{.*}}<workspace 1 live 1 to 6>
// CHECK-NEXT: norm.relu {{.*}}<workspace 1 live 1 to 6>
func.func @places_a_skip_connection(%x: !x, %w: !w, %c: !c) -> !xx {
  %a = norm.convolution %x, %w : (!x, !w) -> !x
  %skip = norm.instance_norm %a, %c, %c : (!x, !c, !c) -> !x
  %low = norm.pool max %skip taps [1] : (!x) -> !x
  %up = norm.convolution_transpose %low, %w : (!x, !w) -> !x
  %j = norm.concat %up, %skip axis(1) : (!x, !x) -> !xx
  %r = norm.relu %j : !xx
  %y = norm.tanh %r : !xx
  return %y : !xx
}

// CHECK-LABEL: @keeps_the_result_while_a_slice_is_still_read
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 4 channel 0 of 16>
// CHECK-NEXT: norm.fused_convolution {{.*}}<workspace 0 live 0 to 4 channel 8 of 16>
// CHECK-NEXT: norm.concat {{.*}}<workspace 0 live 0 to 4>
// CHECK-NEXT: norm.relu {{.*}}<workspace 1 live 3 to 5>
func.func @keeps_the_result_while_a_slice_is_still_read(%x: !x, %w: !w) -> (!x, !xx) {
  %a = norm.relu %x : !x
  %b = norm.fused_convolution %w source(%a) : (!w, !x) -> !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %r = norm.relu %j : !xx
  %late = norm.convolution %a, %w : (!x, !w) -> !x
  %y = norm.tanh %r : !xx
  return %late, %y : !x, !xx
}

// CHECK-LABEL: @places_only_the_inner_of_nested_concats
// CHECK-NEXT: norm.relu {{.*}} channel 0 of 16>
// CHECK-NEXT: norm.tanh {{.*}} channel 8 of 16>
func.func @places_only_the_inner_of_nested_concats(%x: !x) -> !xxx {
  %a = norm.relu %x : !x
  %b = norm.tanh %x : !x
  %c = norm.silu %x : !x
  %inner = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %outer = norm.concat %inner, %c axis(1) : (!xx, !x) -> !xxx
  %y = norm.relu %outer : !xxx
  return %y : !xxx
}

// No function from here on has a slice.

// CHECK-LABEL: @keeps_concat_of_an_argument
func.func @keeps_concat_of_an_argument(%x: !x, %b: !x) -> !xx {
  %a = norm.relu %x : !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y : !xx
}

// CHECK-LABEL: @keeps_concat_of_a_returned_tensor
func.func @keeps_concat_of_a_returned_tensor(%x: !x) -> (!xx, !x) {
  %a = norm.relu %x : !x
  %b = norm.tanh %x : !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y, %a : !xx, !x
}

// CHECK-LABEL: @keeps_concat_of_one_tensor_twice
func.func @keeps_concat_of_one_tensor_twice(%x: !x) -> !xx {
  %a = norm.relu %x : !x
  %j = norm.concat %a, %a axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y : !xx
}

// CHECK-LABEL: @keeps_concats_that_share_a_tensor
func.func @keeps_concats_that_share_a_tensor(%x: !x) -> (!xx, !xx) {
  %a = norm.relu %x : !x
  %b = norm.tanh %x : !x
  %c = norm.silu %x : !x
  %other = norm.concat %a, %c axis(1) : (!x, !x) -> !xx
  %z = norm.relu %other : !xx
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y, %z : !xx, !xx
}

// CHECK-LABEL: @keeps_concat_whose_producer_would_copy
func.func @keeps_concat_whose_producer_would_copy(%x: !x) -> !xx {
  %a = norm.relu %x : !x
  %b = norm.pad edge %x before [0, 0, 1] after [0, 0, -1] : !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y : !xx
}

// CHECK-LABEL: @keeps_concat_whose_other_user_would_copy
func.func @keeps_concat_whose_other_user_would_copy(%x: !x) -> !xx {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  %y = norm.relu %j : !xx
  return %y : !xx
}

// CHECK-LABEL: @keeps_concat_along_another_axis
func.func @keeps_concat_along_another_axis(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.tanh %x : !x
  %j = norm.concat %a, %b axis(2) : (!x, !x) -> !x
  %y = norm.relu %j : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_concat_that_is_returned
func.func @keeps_concat_that_is_returned(%x: !x) -> !xx {
  %a = norm.relu %x : !x
  %b = norm.tanh %x : !x
  %j = norm.concat %a, %b axis(1) : (!x, !x) -> !xx
  return %j : !xx
}

!linear = tensor<1x8x5xf16>
!linear_joined = tensor<1x16x5xf16>

// CHECK-LABEL: @keeps_concat_that_is_linear
func.func @keeps_concat_that_is_linear(%x: !linear) -> !linear_joined {
  %a = norm.relu %x : !linear
  %b = norm.tanh %x : !linear
  %j = norm.concat %a, %b axis(1) : (!linear, !linear) -> !linear_joined
  %y = norm.relu %j : !linear_joined
  return %y : !linear_joined
}

!padded = tensor<1x4x5xf32, #norm.layout<wc8>>
!padded_joined = tensor<1x8x5xf32, #norm.layout<wc8>>

// CHECK-LABEL: @keeps_concat_with_padding
func.func @keeps_concat_with_padding(%x: !padded) -> !padded_joined {
  %a = norm.relu %x : !padded
  %b = norm.tanh %x : !padded
  %j = norm.concat %a, %b axis(1) : (!padded, !padded) -> !padded_joined
  %y = norm.relu %j : !padded_joined
  return %y : !padded_joined
}

!unaligned = tensor<1x4x5xf16, #norm.layout<wc>>
!unaligned_joined = tensor<1x8x5xf16, #norm.layout<wc>>

// CHECK-LABEL: @keeps_concat_of_unaligned_channels
func.func @keeps_concat_of_unaligned_channels(%x: !unaligned) -> !unaligned_joined {
  %a = norm.relu %x : !unaligned
  %b = norm.tanh %x : !unaligned
  %j = norm.concat %a, %b axis(1) : (!unaligned, !unaligned) -> !unaligned_joined
  %y = norm.relu %j : !unaligned_joined
  return %y : !unaligned_joined
}
