// RUN: norm-opt %s --norm-fuse | FileCheck %s

!x = tensor<?x4x?xf32>
!c = tensor<4xf32>
!w = tensor<4x4x1xf32>
!q = tensor<?x4x?x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @fuses_hardswish
// CHECK-NEXT: norm.instance_norm {{.*}} act(hardswish) :
// CHECK-NEXT: return
func.func @fuses_hardswish(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.hardswish %n : !x
  return %y : !x
}

// CHECK-LABEL: @fuses_leaky_relu_with_its_slope
// CHECK-NEXT: norm.instance_norm {{.*}} act(leaky_relu 2.500000e-01) :
// CHECK-NEXT: return
func.func @fuses_leaky_relu_with_its_slope(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.leaky_relu %n alpha(0.25) : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_hardswish_when_norm_has_second_user
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.hardswish
func.func @keeps_hardswish_when_norm_has_second_user(%x: !x, %c: !c) -> (!x, !x) {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.hardswish %n : !x
  return %y, %n : !x, !x
}

// CHECK-LABEL: @keeps_second_activation
// CHECK-NEXT: norm.instance_norm {{.*}} act(relu) :
// CHECK-NEXT: norm.tanh
func.func @keeps_second_activation(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %a = norm.relu %n : !x
  %y = norm.tanh %a : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_activation_of_rounded_codes
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.tanh
func.func @keeps_activation_of_rounded_codes(%x: !x, %c: !c) -> !q {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !q
  %y = norm.tanh %n : !q
  return %y : !q
}

// CHECK-LABEL: @fuses_activation_into_convolution
// CHECK-NEXT: norm.convolution {{.*}} act(silu) :
// CHECK-NEXT: return
func.func @fuses_activation_into_convolution(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.silu %v : !x
  return %y : !x
}

// CHECK-LABEL: @fuses_activation_into_binary_op
// CHECK-NEXT: norm.sub {{.*}} act(sigmoid) :
// CHECK-NEXT: return
func.func @fuses_activation_into_binary_op(%x: !x, %r: !x) -> !x {
  %n = norm.sub %x, %r : (!x, !x) -> !x
  %y = norm.sigmoid %n : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_activation_after_pool
// CHECK-NEXT: norm.pool
// CHECK-NEXT: norm.relu
func.func @keeps_activation_after_pool(%x: !x) -> !x {
  %n = norm.pool average %x taps [2] : (!x) -> !x
  %y = norm.relu %n : !x
  return %y : !x
}

// CHECK-LABEL: @fuses_residual
// CHECK-SAME: (%{{[^%]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm {{.*}} plus(%[[R]]) :
// CHECK-NEXT: return
func.func @fuses_residual(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.add %r, %n : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @activation_before_residual_stays_before
// CHECK-SAME: (%{{[^%]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm {{.*}} act(relu) plus(%[[R]]) :
// CHECK-NEXT: return
func.func @activation_before_residual_stays_before(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %a = norm.relu %n : !x
  %y = norm.add %a, %r : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @activation_after_residual_stays_after
// CHECK-SAME: (%{{[^%]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm {{[^(]*}} plus(%[[R]]) then(relu) :
// CHECK-NEXT: return
func.func @activation_after_residual_stays_after(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %a = norm.add %n, %r : (!x, !x) -> !x
  %y = norm.relu %a : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_activation_of_the_add_apart_from_that_of_the_norm
// CHECK-SAME: (%{{[^%]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm {{.*}} act(tanh) plus(%[[R]]) then(relu) :
// CHECK-NEXT: return
func.func @keeps_activation_of_the_add_apart_from_that_of_the_norm(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c act(tanh) : (!x, !c, !c) -> !x
  %y = norm.add %n, %r act(relu) : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_activation_after_final_activation
// CHECK-NEXT: norm.instance_norm {{.*}} then(relu) :
// CHECK-NEXT: norm.tanh
func.func @keeps_activation_after_final_activation(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c plus(%r) then(relu) : (!x, !c, !c, !x) -> !x
  %y = norm.tanh %n : !x
  return %y : !x
}

// CHECK-LABEL: @waits_for_a_later_residual
// CHECK-NEXT: %[[LATE:[a-z0-9_]+]] = norm.tanh
// CHECK-NEXT: norm.instance_norm {{.*}} plus(%[[LATE]]) :
// CHECK-NEXT: return
func.func @waits_for_a_later_residual(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %late = norm.tanh %r : !x
  %y = norm.add %n, %late : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_second_residual
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]*}}, %[[R:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm {{.*}} plus(%[[R]]) :
// CHECK-NEXT: norm.add %{{[a-z0-9_]+}}, %[[X]]
func.func @keeps_second_residual(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %a = norm.add %n, %r : (!x, !x) -> !x
  %y = norm.add %a, %x : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_add_of_norm_to_itself
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.add
func.func @keeps_add_of_norm_to_itself(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.add %n, %n : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_add_that_broadcasts
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.add
func.func @keeps_add_that_broadcasts(%x: !x, %c: !c, %b: tensor<1x4x1xf32>) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.add %n, %b : (!x, tensor<1x4x1xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_subtraction
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.sub
func.func @keeps_subtraction(%x: !x, %r: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.sub %n, %r : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @drops_bias_before_instance_norm
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
func.func @drops_bias_before_instance_norm(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.instance_norm %v, %c, %c : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @drops_bias_before_groups_of_one_channel
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
func.func @drops_bias_before_groups_of_one_channel(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.instance_norm %v, %c, %c groups(4) : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_bias_before_group_norm
// CHECK-SAME: (%{{[^%]*}}, %[[C:[a-z0-9_]+]]:
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[C]]
func.func @keeps_bias_before_group_norm(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.instance_norm %v, %c, %c groups(2) : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_bias_under_an_activation
// CHECK-SAME: (%{{[^%]*}}, %[[C:[a-z0-9_]+]]:
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[C]]
func.func @keeps_bias_under_an_activation(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c act(relu) : (!x, !w, !c) -> !x
  %y = norm.instance_norm %v, %c, %c : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_bias_with_second_user
// CHECK-SAME: (%{{[^%]*}}, %[[C:[a-z0-9_]+]]:
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[C]]
func.func @keeps_bias_with_second_user(%x: !x, %c: !c, %w: !w) -> (!x, !x) {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.instance_norm %v, %c, %c : (!x, !c, !c) -> !x
  return %y, %v : !x, !x
}

// CHECK-LABEL: @keeps_bias_of_a_residual
// CHECK-SAME: (%{{[^%]*}}, %[[C:[a-z0-9_]+]]:
// CHECK-NEXT: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[C]]
func.func @keeps_bias_of_a_residual(%x: !x, %c: !c, %w: !w) -> !x {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.add %n, %v : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @fuses_int8_on_both_sides
// CHECK-SAME: (%[[Q:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm %[[Q]], {{.*}} act(relu) : {{.*}} -> tensor<?x4x?x!quant.uniform
// CHECK-NEXT: return
func.func @fuses_int8_on_both_sides(%q: !q, %c: !c) -> !q {
  %d = norm.dequantize %q : !q to !x
  %n = norm.instance_norm %d, %c, %c : (!x, !c, !c) -> !x
  %a = norm.relu %n : !x
  %y = norm.quantize %a : !x to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_dequantize_for_the_user_that_needs_it
// CHECK-SAME: (%[[Q:[a-z0-9_]+]]:
// CHECK-NEXT: %[[D:[a-z0-9_]+]] = norm.dequantize
// CHECK-NEXT: norm.instance_norm %[[Q]]
// CHECK-NEXT: norm.convolution %[[D]]
func.func @keeps_dequantize_for_the_user_that_needs_it(%q: !q, %c: !c, %w: !w) -> (!x, !x) {
  %d = norm.dequantize %q : !q to !x
  %y = norm.instance_norm %d, %c, %c : (!x, !c, !c) -> !x
  %v = norm.convolution %d, %w : (!x, !w) -> !x
  return %y, %v : !x, !x
}

// CHECK-LABEL: @keeps_dequantize_of_a_residual
// CHECK-NEXT: %[[D:[a-z0-9_]+]] = norm.dequantize
// CHECK-NEXT: norm.instance_norm {{.*}} plus(%[[D]])
func.func @keeps_dequantize_of_a_residual(%x: !x, %q: !q, %c: !c) -> !x {
  %d = norm.dequantize %q : !q to !x
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = norm.add %n, %d : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_quantize_after_a_residual
// CHECK-NEXT: norm.instance_norm
// CHECK-NEXT: norm.quantize
func.func @keeps_quantize_after_a_residual(%x: !x, %r: !x, %c: !c) -> !q {
  %n = norm.instance_norm %x, %c, %c plus(%r) : (!x, !c, !c, !x) -> !x
  %y = norm.quantize %n : !x to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_quantize_after_convolution
// CHECK-NEXT: norm.convolution
// CHECK-NEXT: norm.quantize
func.func @keeps_quantize_after_convolution(%x: !x, %c: !c, %w: !w) -> !q {
  %v = norm.convolution %x, %w, %c : (!x, !w, !c) -> !x
  %y = norm.quantize %v : !x to !q
  return %y : !q
}

// CHECK-LABEL: @keeps_rounding_between_norm_and_activation
// CHECK-NEXT: %[[CODES:[a-z0-9_]+]] = norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} : {{.*}} -> tensor<?x4x?x!quant.uniform
// CHECK-NEXT: norm.tanh %[[CODES]]
// CHECK-NEXT: return
func.func @keeps_rounding_between_norm_and_activation(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %codes = norm.quantize %n : !x to !q
  %d = norm.dequantize %codes : !q to !x
  %y = norm.tanh %d : !x
  return %y : !x
}

// CHECK-LABEL: @keeps_norm_outside_a_region
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: scf.if
// CHECK-NEXT: norm.relu
func.func @keeps_norm_outside_a_region(%x: !x, %c: !c, %flag: i1) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %y = scf.if %flag -> !x {
    %a = norm.relu %n : !x
    scf.yield %a : !x
  } else {
    scf.yield %x : !x
  }
  return %y : !x
}

// CHECK-LABEL: @leaves_linalg_alone
// CHECK-NEXT: norm.instance_norm %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: linalg.exp
// CHECK-NEXT: norm.relu
func.func @leaves_linalg_alone(%x: !x, %c: !c) -> !x {
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %e = linalg.exp ins(%n : !x) outs(%x : !x) -> !x
  %y = norm.relu %e : !x
  return %y : !x
}
