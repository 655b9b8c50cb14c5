// RUN: norm-opt %s --norm-plan-memory -o %t.once.mlir
// RUN: FileCheck %s < %t.once.mlir
// RUN: norm-opt %t.once.mlir --norm-plan-memory | diff - %t.once.mlir

!x = tensor<1x4x4xf32>
!half = tensor<1x4x4xf16>
!flat = tensor<16xf32>
!c = tensor<4xf32>
!column = tensor<1x4x1xf32>

// CHECK-LABEL: @runs_in_place_but_never_over_an_argument
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @runs_in_place_but_never_over_an_argument(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %y = norm.silu %b : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_operand_that_is_read_later
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 1 live 1 to 2>
// CHECK-NEXT: norm.add {{.*}}<output 0>
// CHECK-NEXT: return
func.func @keeps_operand_that_is_read_later(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %y = norm.add %a, %b : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_operand_of_another_type
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 1 live 1 to 2>
// CHECK-NEXT: norm.cast {{.*}}<output 0>
// CHECK-NEXT: return
func.func @keeps_operand_of_another_type(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x -> !half
  %y = norm.cast %b : !half to !x
  return %y : !x
}

// CHECK-LABEL: @pool_never_runs_in_place
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.pool {{.*}}<workspace 1 live 1 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @pool_never_runs_in_place(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %b = norm.pool max %a taps [2] pad_after [1] : (!x) -> !x
  %y = norm.silu %b : !x
  return %y : !x
}

// CHECK-LABEL: @norm_overwrites_its_residual
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.instance_norm {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @norm_overwrites_its_residual(%x: !x, %c: !c) -> !x {
  %a = norm.relu %x : !x
  %b = norm.instance_norm %x, %c, %c plus(%a) : (!x, !c, !c, !x) -> !x
  %y = norm.silu %b : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_operand_that_is_an_output
// CHECK-NEXT: norm.relu {{.*}}<output 1>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 0 live 1 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @keeps_operand_that_is_an_output(%x: !x) -> (!x, !x) {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %y = norm.silu %b : !x
  return %y, %a : !x, !x
}

// CHECK-LABEL: @runs_in_place_through_a_view
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.reshape {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 0 live 0 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @runs_in_place_through_a_view(%x: !x) -> !flat {
  %a = norm.relu %x : !x
  %v = norm.reshape %a : !x -> !flat
  %b = norm.tanh %v : !flat
  %y = norm.silu %b : !flat
  return %y : !flat
}

// CHECK-LABEL: @later_view_keeps_its_source_alive
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 3>
// CHECK-NEXT: norm.tanh {{.*}}<workspace 1 live 1 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: norm.reshape {{.*}}<workspace 0 live 0 to 3>
// CHECK-NEXT: norm.silu {{.*}}<output 1>
// CHECK-NEXT: return
func.func @later_view_keeps_its_source_alive(%x: !x) -> (!x, !flat) {
  %a = norm.relu %x : !x
  %b = norm.tanh %a : !x
  %y = norm.silu %b : !x
  %v = norm.reshape %a : !x -> !flat
  %z = norm.silu %v : !flat
  return %y, %z : !x, !flat
}

// CHECK-LABEL: @keeps_operand_that_is_also_read_as_a_parameter
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.reshape {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.instance_norm {{.*}}<workspace 1 live 1 to 2>
// CHECK-NEXT: norm.silu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @keeps_operand_that_is_also_read_as_a_parameter(%x: !column) -> !column {
  %a = norm.relu %x : !column
  %v = norm.reshape %a : !column -> !c
  %b = norm.instance_norm %a, %v, %v : (!column, !c, !c) -> !column
  %y = norm.silu %b : !column
  return %y : !column
}

// CHECK-LABEL: @writes_output_through_a_view
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: norm.reshape {{.*}}<output 0>
// CHECK-NEXT: return
func.func @writes_output_through_a_view(%x: !x) -> !flat {
  %a = norm.relu %x : !x
  %v = norm.reshape %a : !x -> !flat
  return %v : !flat
}

// CHECK-LABEL: @copies_returned_argument
// CHECK-NEXT: norm.copy {{.*}}<output 0>
// CHECK-NEXT: return
func.func @copies_returned_argument(%x: !x) -> !x {
  return %x : !x
}

// CHECK-LABEL: @copies_returned_view_of_an_argument
// CHECK-NEXT: norm.reshape {{.*}}<input 0>
// CHECK-NEXT: norm.copy {{.*}}<output 0>
// CHECK-NEXT: return
func.func @copies_returned_view_of_an_argument(%x: !x) -> !flat {
  %v = norm.reshape %x : !x -> !flat
  return %v : !flat
}

// CHECK-LABEL: @copies_returned_constant
// CHECK-NEXT: arith.constant
// CHECK-NEXT: norm.copy {{.*}}<output 0>
// CHECK-NEXT: return
func.func @copies_returned_constant() -> !x {
  %y = arith.constant dense<1.0> : !x
  return %y : !x
}

// CHECK-LABEL: @copies_memory_that_is_returned_twice
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: norm.reshape {{.*}}<output 0>
// CHECK-NEXT: norm.copy {{.*}}<output 1>
// CHECK-NEXT: return
func.func @copies_memory_that_is_returned_twice(%x: !x) -> (!x, !flat) {
  %a = norm.relu %x : !x
  %v = norm.reshape %a : !x -> !flat
  return %a, %v : !x, !flat
}

// CHECK-LABEL: @unused_result_lives_for_one_step
// CHECK-NEXT: norm.relu {{.*}}<workspace 0 live 0 to 0>
// CHECK-NEXT: norm.tanh {{.*}}<output 0>
// CHECK-NEXT: return
func.func @unused_result_lives_for_one_step(%x: !x) -> !x {
  %a = norm.relu %x : !x
  %y = norm.tanh %x : !x
  return %y : !x
}

// CHECK-LABEL: @one_full_block_is_channel_last
// CHECK-NEXT: norm.convert_layout {{.*}}<input 0>
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @one_full_block_is_channel_last(%x: tensor<1x32x2x2x2xf16, #norm.layout<cdhw32>>) -> (tensor<1x32x2x2x2xf16, #norm.layout<dhwc8>>) {
  %a = norm.convert_layout %x : tensor<1x32x2x2x2xf16, #norm.layout<cdhw32>> to tensor<1x32x2x2x2xf16, #norm.layout<dhwc8>>
  %y = norm.relu %a : tensor<1x32x2x2x2xf16, #norm.layout<dhwc8>>
  return %y : tensor<1x32x2x2x2xf16, #norm.layout<dhwc8>>
}

// CHECK-LABEL: @two_blocks_are_not_channel_last
// CHECK-NEXT: norm.convert_layout {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @two_blocks_are_not_channel_last(%x: tensor<1x64x2x2x2xf16, #norm.layout<cdhw32>>) -> (tensor<1x64x2x2x2xf16, #norm.layout<dhwc8>>) {
  %a = norm.convert_layout %x : tensor<1x64x2x2x2xf16, #norm.layout<cdhw32>> to tensor<1x64x2x2x2xf16, #norm.layout<dhwc8>>
  %y = norm.relu %a : tensor<1x64x2x2x2xf16, #norm.layout<dhwc8>>
  return %y : tensor<1x64x2x2x2xf16, #norm.layout<dhwc8>>
}

// CHECK-LABEL: @one_pixel_is_linear
// CHECK-NEXT: norm.convert_layout {{.*}}<input 0>
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @one_pixel_is_linear(%x: tensor<2x8x1x1xf16, #norm.layout<chw4>>) -> tensor<2x8x1x1xf16> {
  %a = norm.convert_layout %x : tensor<2x8x1x1xf16, #norm.layout<chw4>> to tensor<2x8x1x1xf16>
  %y = norm.relu %a : tensor<2x8x1x1xf16>
  return %y : tensor<2x8x1x1xf16>
}

// CHECK-LABEL: @one_padded_pixel_is_not_linear
// CHECK-NEXT: norm.convert_layout {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @one_padded_pixel_is_not_linear(%x: tensor<2x3x1x1xf16, #norm.layout<chw4>>) -> tensor<2x3x1x1xf16> {
  %a = norm.convert_layout %x : tensor<2x3x1x1xf16, #norm.layout<chw4>> to tensor<2x3x1x1xf16>
  %y = norm.relu %a : tensor<2x3x1x1xf16>
  return %y : tensor<2x3x1x1xf16>
}

// CHECK-LABEL: @dynamic_channels_do_not_hide_padding
// CHECK-NEXT: norm.convert_layout {{.*}}<workspace 0 live 0 to 1>
// CHECK-NEXT: norm.relu {{.*}}<output 0>
// CHECK-NEXT: return
func.func @dynamic_channels_do_not_hide_padding(%x: tensor<2x3x1x1xf16, #norm.layout<chw4>>) -> tensor<2x?x1x1xf16> {
  %a = norm.convert_layout %x : tensor<2x3x1x1xf16, #norm.layout<chw4>> to tensor<2x?x1x1xf16>
  %y = norm.relu %a : tensor<2x?x1x1xf16>
  return %y : tensor<2x?x1x1xf16>
}

// CHECK-LABEL: @never_overwrites_what_may_be_broadcast
// CHECK-NEXT: norm.relu {{.*}}<workspace 0
// CHECK-NEXT: norm.add {{.*}}<workspace 1
// CHECK-NEXT: norm.mul {{.*}}<workspace 1
func.func @never_overwrites_what_may_be_broadcast(%x: tensor<?xf32>, %other: tensor<?xf32>) -> tensor<?xf32> {
  %r = norm.relu %x : tensor<?xf32>
  %sum = norm.add %r, %other : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %square = norm.mul %sum, %sum : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %y = norm.tanh %square : tensor<?xf32>
  return %y : tensor<?xf32>
}
