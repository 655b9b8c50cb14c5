// RUN: norm-opt %s --canonicalize | FileCheck %s

!f32 = tensor<1x3x4xf32>
!f16 = tensor<1x3x4xf16>
!bf16 = tensor<1x3x4xbf16>
!wc = tensor<1x3x4xf32, #norm.layout<wc>>
!wc8 = tensor<1x3x4xf32, #norm.layout<wc8>>
!half_wc = tensor<1x3x4xf16, #norm.layout<wc>>
!q = tensor<1x3x4x!quant.uniform<i8:f32, 0.5>>
!finer = tensor<1x3x4x!quant.uniform<i8:f32, 0.25>>

// CHECK-LABEL: @drops_layout_round_trip
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_layout_round_trip(%x: !f32) -> !f32 {
  %a = norm.convert_layout %x : !f32 to !wc8
  %y = norm.convert_layout %a : !wc8 to !f32
  return %y : !f32
}

// CHECK-LABEL: @merges_layout_conversions
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: norm.convert_layout %[[X]] : tensor<1x3x4xf32> to {{.*}}<wc>>
// CHECK-NEXT: return
func.func @merges_layout_conversions(%x: !f32) -> !wc {
  %a = norm.convert_layout %x : !f32 to !wc8
  %y = norm.convert_layout %a : !wc8 to !wc
  return %y : !wc
}

// CHECK-LABEL: @keeps_layout_round_trip_that_rounds
// CHECK-NEXT: norm.convert_layout
// CHECK-NEXT: norm.convert_layout
func.func @keeps_layout_round_trip_that_rounds(%x: !f32) -> !f32 {
  %a = norm.convert_layout %x : !f32 to !half_wc
  %y = norm.convert_layout %a : !half_wc to !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_widening_round_trip
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_widening_round_trip(%x: !f16) -> !f16 {
  %a = norm.cast %x : !f16 to !f32
  %y = norm.cast %a : !f32 to !f16
  return %y : !f16
}

// CHECK-LABEL: @merges_casts_through_f32
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: norm.cast %[[X]] : tensor<1x3x4xf16> to tensor<1x3x4xbf16>
// CHECK-NEXT: return
func.func @merges_casts_through_f32(%x: !f16) -> !bf16 {
  %a = norm.cast %x : !f16 to !f32
  %y = norm.cast %a : !f32 to !bf16
  return %y : !bf16
}

// CHECK-LABEL: @keeps_narrowing_round_trip
// CHECK-NEXT: norm.cast
// CHECK-NEXT: norm.cast
func.func @keeps_narrowing_round_trip(%x: !f32) -> !f32 {
  %a = norm.cast %x : !f32 to !f16
  %y = norm.cast %a : !f16 to !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_round_trip_between_half_types
// CHECK-NEXT: norm.cast
// CHECK-NEXT: norm.cast
func.func @keeps_round_trip_between_half_types(%x: !f16) -> !f16 {
  %a = norm.cast %x : !f16 to !bf16
  %y = norm.cast %a : !bf16 to !f16
  return %y : !f16
}

// CHECK-LABEL: @rounds_constant_to_even_f16
// CHECK-NEXT: dense<[2.048000e+03, 2.052000e+03]> : tensor<2xf16>
// CHECK-NEXT: return
func.func @rounds_constant_to_even_f16() -> tensor<2xf16> {
  %c = arith.constant dense<[2049.0, 2051.0]> : tensor<2xf32>
  %y = norm.cast %c : tensor<2xf32> to tensor<2xf16>
  return %y : tensor<2xf16>
}

// CHECK-LABEL: @rounds_constant_to_even_bf16
// CHECK-NEXT: dense<[2.560000e+02, 2.600000e+02]> : tensor<2xbf16>
// CHECK-NEXT: return
func.func @rounds_constant_to_even_bf16() -> tensor<2xbf16> {
  %c = arith.constant dense<[257.0, 259.0]> : tensor<2xf32>
  %y = norm.cast %c : tensor<2xf32> to tensor<2xbf16>
  return %y : tensor<2xbf16>
}

// CHECK-LABEL: @cast_splat_stays_a_splat
// CHECK-NEXT: dense<1.500000e+00> : tensor<100xf16>
// CHECK-NEXT: return
func.func @cast_splat_stays_a_splat() -> tensor<100xf16> {
  %c = arith.constant dense<1.5> : tensor<100xf32>
  %y = norm.cast %c : tensor<100xf32> to tensor<100xf16>
  return %y : tensor<100xf16>
}

// CHECK-LABEL: @keeps_cast_of_constant_that_overflows
// CHECK: norm.cast
func.func @keeps_cast_of_constant_that_overflows() -> tensor<2xf16> {
  %c = arith.constant dense<[1.0, 7.0e4]> : tensor<2xf32>
  %y = norm.cast %c : tensor<2xf32> to tensor<2xf16>
  return %y : tensor<2xf16>
}

// CHECK-LABEL: @drops_requantization
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_requantization(%x: !q) -> !q {
  %a = norm.dequantize %x : !q to !f32
  %y = norm.quantize %a : !f32 to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_requantization_to_another_scale
// CHECK-NEXT: norm.dequantize
// CHECK-NEXT: norm.quantize
func.func @keeps_requantization_to_another_scale(%x: !q) -> !finer {
  %a = norm.dequantize %x : !q to !f32
  %y = norm.quantize %a : !f32 to !finer
  return %y : !finer
}

// CHECK-LABEL: @keeps_requantization_through_bf16
// CHECK-NEXT: norm.dequantize
// CHECK-NEXT: norm.quantize
func.func @keeps_requantization_through_bf16(%x: !q) -> !q {
  %a = norm.dequantize %x : !q to !bf16
  %y = norm.quantize %a : !bf16 to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_rounding_to_int8
// CHECK-NEXT: norm.quantize
// CHECK-NEXT: norm.dequantize
func.func @keeps_rounding_to_int8(%x: !f32) -> !f32 {
  %a = norm.quantize %x : !f32 to !q
  %y = norm.dequantize %a : !q to !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_second_relu
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: norm.relu %[[X]]
// CHECK-NEXT: return
func.func @drops_second_relu(%x: !f32) -> !f32 {
  %a = norm.relu %x : !f32
  %y = norm.relu %a : !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_second_relu_that_rounds
// CHECK-NEXT: norm.relu
// CHECK-NEXT: norm.relu
func.func @keeps_second_relu_that_rounds(%x: !f32) -> !f16 {
  %a = norm.relu %x : !f32
  %y = norm.relu %a : !f32 -> !f16
  return %y : !f16
}

// CHECK-LABEL: @drops_leaky_relu_of_slope_one
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_leaky_relu_of_slope_one(%x: !f32) -> !f32 {
  %y = norm.leaky_relu %x alpha(1.0) : !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_leaky_relu_of_another_slope
// CHECK-NEXT: norm.leaky_relu
func.func @keeps_leaky_relu_of_another_slope(%x: !f32) -> !f32 {
  %y = norm.leaky_relu %x alpha(0.5) : !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_times_one
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_times_one(%x: !f32) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.mul %x, %c : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_one_times
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_one_times(%x: !f32) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.mul %c, %x : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_times_two
// CHECK: norm.mul
func.func @keeps_times_two(%x: !f32) -> !f32 {
  %c = arith.constant dense<2.0> : !f32
  %y = norm.mul %x, %c : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_times_one_with_activation
// CHECK: norm.mul
func.func @keeps_times_one_with_activation(%x: !f32) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.mul %x, %c act(relu) : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_times_one_that_broadcasts
// CHECK: norm.mul
func.func @keeps_times_one_that_broadcasts(%x: tensor<1x3x1xf32>) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.mul %x, %c : (tensor<1x3x1xf32>, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_division_by_one
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_division_by_one(%x: !f32) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.div %x, %c : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_reciprocal
// CHECK: norm.div
func.func @keeps_reciprocal(%x: !f32) -> !f32 {
  %c = arith.constant dense<1.0> : !f32
  %y = norm.div %c, %x : (!f32, !f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_concat_of_one
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_concat_of_one(%x: !f32) -> !f32 {
  %y = norm.concat %x axis(1) : (!f32) -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_concat_of_two
// CHECK-NEXT: norm.concat
func.func @keeps_concat_of_two(%x: !f32) -> tensor<1x?x4xf32> {
  %y = norm.concat %x, %x axis(1) : (!f32, !f32) -> tensor<1x?x4xf32>
  return %y : tensor<1x?x4xf32>
}

// CHECK-LABEL: @drops_empty_pad
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_empty_pad(%x: !f32) -> !f32 {
  %y = norm.pad edge %x before [0, 0, 0] after [0, 0, 0] : !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_pad_that_shifts
// CHECK-NEXT: norm.pad
func.func @keeps_pad_that_shifts(%x: !f32) -> !f32 {
  %y = norm.pad edge %x before [0, 0, 1] after [0, 0, -1] : !f32
  return %y : !f32
}

// CHECK-LABEL: @drops_reshape_round_trip
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_reshape_round_trip(%x: !f32) -> !f32 {
  %a = norm.reshape %x : !f32 -> tensor<12xf32>
  %y = norm.reshape %a : tensor<12xf32> -> !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_reshape_between_equal_dynamic_types
// CHECK-NEXT: norm.reshape
func.func @keeps_reshape_between_equal_dynamic_types(%x: tensor<?x?xf32>, %n: index) -> tensor<?x?xf32> {
  %y = norm.reshape %x sizes(%n, %n) : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @reshapes_constant
// CHECK-NEXT: dense<{{\[}}[1.000000e+00], [2.000000e+00]]> : tensor<2x1xf32>
// CHECK-NEXT: return
func.func @reshapes_constant() -> tensor<2x1xf32> {
  %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = norm.reshape %c : tensor<2xf32> -> tensor<2x1xf32>
  return %y : tensor<2x1xf32>
}

// CHECK-LABEL: @drops_resize_to_same_size
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: return %[[X]]
func.func @drops_resize_to_same_size(%x: !f32) -> !f32 {
  %y = norm.resize linear half_pixel %x : !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_resize_to_same_size_with_a_scale
// CHECK-NEXT: norm.resize
func.func @keeps_resize_to_same_size_with_a_scale(%x: !f32) -> !f32 {
  %y = norm.resize linear half_pixel %x scales [1.2] : !f32
  return %y : !f32
}

// CHECK-LABEL: @quantizes_without_widening_first
// CHECK-NEXT: norm.quantize %{{[a-z0-9_]+}} : tensor<{{.*}}xbf16> to
// CHECK-NEXT: return
func.func @quantizes_without_widening_first(%x: !bf16) -> !q {
  %a = norm.cast %x : !bf16 to !f32
  %y = norm.quantize %a : !f32 to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_rounding_before_quantize
// CHECK-NEXT: norm.cast
// CHECK-NEXT: norm.quantize
func.func @keeps_rounding_before_quantize(%x: !f32) -> !q {
  %a = norm.cast %x : !f32 to !bf16
  %y = norm.quantize %a : !bf16 to !q
  return %y : !q
}

// CHECK-LABEL: @drops_quantize_of_the_same_codes
// CHECK-NEXT: return
func.func @drops_quantize_of_the_same_codes(%x: !q) -> !q {
  %y = norm.quantize %x : !q to !q
  return %y : !q
}

// CHECK-LABEL: @drops_ops_that_change_nothing
// CHECK-NEXT: return
func.func @drops_ops_that_change_nothing(%x: !f32) -> !f32 {
  %zero = arith.constant dense<0.0> : tensor<1x1x1xf32>
  %one = arith.constant dense<1.0> : tensor<1x1x1xf32>
  %a = norm.add %zero, %x : (tensor<1x1x1xf32>, !f32) -> !f32
  %b = norm.sub %a, %zero : (!f32, tensor<1x1x1xf32>) -> !f32
  %c = norm.pow %b, %one : (!f32, tensor<1x1x1xf32>) -> !f32
  %d = norm.clip %c to(0xFF800000, 0x7F800000) : !f32
  %e = norm.reduce mean %d axes [0] : !f32
  %y = norm.strided_copy %e starts [0, 0, 0] steps [1, 1, 1] : !f32
  return %y : !f32
}

// CHECK-LABEL: @keeps_negation_magnitude_and_reversal
// CHECK: norm.sub
// CHECK-NEXT: norm.reduce
// CHECK-NEXT: norm.strided_copy
func.func @keeps_negation_magnitude_and_reversal(%x: !f32) -> !f32 {
  %zero = arith.constant dense<0.0> : tensor<1x1x1xf32>
  %a = norm.sub %zero, %x : (tensor<1x1x1xf32>, !f32) -> !f32
  %b = norm.reduce l2 %a axes [0] : !f32
  %y = norm.strided_copy %b starts [0, 0, 3] steps [1, 1, -1] : !f32
  return %y : !f32
}

// CHECK-LABEL: @composes_transposes
// CHECK-SAME: (%[[X:[a-z0-9_]+]]:
// CHECK-NEXT: %[[Y:[a-z0-9_]+]] = norm.transpose %[[X]] axes [1, 2, 0]
// CHECK-NEXT: return %[[Y]], %[[X]]
func.func @composes_transposes(%x: !f32) -> (tensor<3x4x1xf32>, !f32) {
  %a = norm.transpose %x axes [1, 0, 2] : !f32 -> tensor<3x1x4xf32>
  %y = norm.transpose %a axes [0, 2, 1] : tensor<3x1x4xf32> -> tensor<3x4x1xf32>
  %back = norm.transpose %y axes [2, 0, 1] : tensor<3x4x1xf32> -> !f32
  return %y, %back : tensor<3x4x1xf32>, !f32
}

// CHECK-LABEL: @slice_of_a_slice
// CHECK-NEXT: norm.strided_copy %arg0 starts [3, 6] steps [2, -2]
// CHECK-NEXT: return
func.func @slice_of_a_slice(%x: tensor<9x8xf32>) -> tensor<2x3xf32> {
  %a = norm.strided_copy %x starts [1, 7] steps [2, -1] : tensor<9x8xf32> -> tensor<4x8xf32>
  %b = norm.strided_copy %a starts [1, 1] steps [1, 2] : tensor<4x8xf32> -> tensor<2x3xf32>
  return %b : tensor<2x3xf32>
}
