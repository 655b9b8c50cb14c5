// RUN: norm-opt %s --norm-pipeline="lower=false" | FileCheck %s
// RUN: norm-opt %s --norm-pipeline="lower=false device=cpu" | FileCheck %s

!code = !quant.uniform<i8:f32, 0.5>
!finer = !quant.uniform<i8:f32, 0.125:-3>
!x = tensor<1x40x64x64xf32>
!x_chw32 = tensor<1x40x64x64xf32, #norm.layout<chw32>>
!x_hwc8 = tensor<1x40x64x64xf32, #norm.layout<hwc8>>
!half_hwc8 = tensor<1x40x64x64xf16, #norm.layout<hwc8>>
!q = tensor<1x40x64x64x!code>
!q_chw32 = tensor<1x40x64x64x!code, #norm.layout<chw32>>
!q_hwc8 = tensor<1x40x64x64x!code, #norm.layout<hwc8>>
!finer_hwc8 = tensor<1x40x64x64x!finer, #norm.layout<hwc8>>
!c = tensor<40xf32>

// CHECK-LABEL: @norm_is_one_call_across_conversions
// CHECK-SAME: (%[[Q:[a-z0-9_]+]]:
// CHECK-NEXT: norm.instance_norm %[[Q]], {{.*}} act(hardswish) : {{.*}} -> {{.*}}!quant.uniform{{.*}}<chw32>>
// CHECK-NEXT: return
func.func @norm_is_one_call_across_conversions(%q: !q_chw32, %c: !c) -> !q_chw32 {
  %d = norm.dequantize %q : !q_chw32 to !x_chw32
  %x = norm.convert_layout %d : !x_chw32 to !x
  %n = norm.instance_norm %x, %c, %c : (!x, !c, !c) -> !x
  %back = norm.convert_layout %n : !x to !x_chw32
  %a = norm.hardswish %back : !x_chw32
  %y = norm.quantize %a : !x_chw32 to !q_chw32
  return %y : !q_chw32
}

// CHECK-LABEL: @group_norm_with_exported_silu_is_one_call
// CHECK-NEXT: norm.instance_norm {{.*}} groups(5) act(silu) :
// CHECK-NEXT: return
func.func @group_norm_with_exported_silu_is_one_call(%q: !q, %c: !c) -> !q {
  %x = norm.dequantize %q : !q to !x
  %n = norm.instance_norm %x, %c, %c groups(5) : (!x, !c, !c) -> !x
  %gate = norm.sigmoid %n : !x
  %a = norm.mul %n, %gate : (!x, !x) -> !x
  %y = norm.quantize %a : !x to !q
  return %y : !q
}

// CHECK-LABEL: @hardswish_is_one_call
// CHECK-NEXT: norm.hardswish %{{[a-z0-9_]+}} : {{.*}}!quant.uniform{{.*}}<chw32>>{{$}}
// CHECK-NEXT: return
func.func @hardswish_is_one_call(%q: !q_chw32) -> !q_chw32 {
  %x = norm.dequantize %q : !q_chw32 to !x_chw32
  %a = norm.hardswish %x : !x_chw32
  %y = norm.quantize %a : !x_chw32 to !q_chw32
  return %y : !q_chw32
}

// CHECK-LABEL: @quantize_then_convert
// CHECK-NEXT: norm.convert_layout {{.*}} : tensor<1x40x64x64xf32> to {{.*}}!quant.uniform{{.*}}<chw32>>
// CHECK-NEXT: return
func.func @quantize_then_convert(%x: !x) -> !q_chw32 {
  %q = norm.quantize %x : !x to !q
  %y = norm.convert_layout %q : !q to !q_chw32
  return %y : !q_chw32
}

// CHECK-LABEL: @convert_then_dequantize_then_cast
// CHECK-NEXT: norm.convert_layout {{.*}}<chw32>> to tensor<1x40x64x64xf16, #norm.layout<hwc8>>
// CHECK-NEXT: return
func.func @convert_then_dequantize_then_cast(%q: !q_chw32) -> !half_hwc8 {
  %moved = norm.convert_layout %q : !q_chw32 to !q_hwc8
  %x = norm.dequantize %moved : !q_hwc8 to !x_hwc8
  %y = norm.cast %x : !x_hwc8 to !half_hwc8
  return %y : !half_hwc8
}

// CHECK-LABEL: @widen_then_quantize
// CHECK-NEXT: norm.convert_layout {{.*}}xf16, #norm.layout<hwc8>> to {{.*}}!quant.uniform{{.*}}<chw32>>
// CHECK-NEXT: return
func.func @widen_then_quantize(%x: !half_hwc8) -> !q_chw32 {
  %wide = norm.convert_layout %x : !half_hwc8 to !x_chw32
  %y = norm.quantize %wide : !x_chw32 to !q_chw32
  return %y : !q_chw32
}

// CHECK-LABEL: @dequantize_then_convert_then_quantize
// CHECK-NEXT: norm.convert_layout {{.*}}5.000000e-01>, #norm.layout<chw32>> to {{.*}}1.250000e-01:-3>, #norm.layout<hwc8>>
// CHECK-NEXT: return
func.func @dequantize_then_convert_then_quantize(%q: !q_chw32) -> !finer_hwc8 {
  %x = norm.dequantize %q : !q_chw32 to !x_chw32
  %moved = norm.convert_layout %x : !x_chw32 to !x_hwc8
  %y = norm.quantize %moved : !x_hwc8 to !finer_hwc8
  return %y : !finer_hwc8
}

// CHECK-LABEL: @conversion_to_another_scale_stays_whole
// CHECK-NEXT: norm.convert_layout
// CHECK-NEXT: return
func.func @conversion_to_another_scale_stays_whole(%q: !q_chw32) -> !finer_hwc8 {
  %y = norm.convert_layout %q : !q_chw32 to !finer_hwc8
  return %y : !finer_hwc8
}

// CHECK-LABEL: @keeps_rounding_to_codes
// CHECK-NEXT: %[[CODES:[a-z0-9_]+]] = norm.{{.*}} to {{.*}}!quant.uniform
// CHECK-NEXT: norm.{{.*}} %[[CODES]] {{.*}} to tensor<1x40x64x64xf32, #norm.layout<chw32>>
// CHECK-NEXT: return
func.func @keeps_rounding_to_codes(%x: !x) -> !x_chw32 {
  %q = norm.quantize %x : !x to !q
  %moved = norm.convert_layout %q : !q to !q_chw32
  %y = norm.dequantize %moved : !q_chw32 to !x_chw32
  return %y : !x_chw32
}
