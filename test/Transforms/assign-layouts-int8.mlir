// RUN: norm-opt %s --norm-assign-layouts -o %t.once.mlir
// RUN: FileCheck %s < %t.once.mlir
// RUN: norm-opt %s --norm-assign-layouts --norm-assign-layouts | diff - %t.once.mlir

// Each winner moves far fewer bytes than the rest, so that refitting the costs changes no answer.

!code = !quant.uniform<i8<-127:127>:f32, 0.5>

!floats64 = tensor<2x64x96x96x96xf32, #norm.layout<cdhw32>>
!linear64 = tensor<2x64x96x96x96x!code>
!linear_floats64 = tensor<2x64x96x96x96xf32>

// Converting the codes afterwards moves a quarter of the bytes.
// CHECK-LABEL: @cdhw32_wins
// CHECK-NEXT: norm.instance_norm {{.*}} -> {{.*}}<cdhw32>>
// CHECK-NEXT: norm.convert_layout {{.*}} is best in cdhw32, and the output is linear
// CHECK-NEXT: return
func.func @cdhw32_wins(%x: !floats64, %c: tensor<64xf32>) -> !linear64 {
  %a = norm.convert_layout %x : !floats64 to !linear_floats64
  %y = norm.instance_norm %a, %c, %c : (!linear_floats64, tensor<64xf32>, tensor<64xf32>) -> !linear64
  return %y : !linear64
}

!blocked8 = tensor<2x8x96x96x96x!code, #norm.layout<cdhw32>>
!last8 = tensor<2x8x96x96x96x!code, #norm.layout<dhwc8>>

// Three quarters of cdhw32 are padding.
// CHECK-LABEL: @dhwc8_wins
// CHECK-NEXT: norm.convert_layout {{.*}}"the input is cdhw32, and instance_norm {{.*}} is best in dhwc8
// CHECK-NEXT: norm.instance_norm {{.*}} -> {{.*}}<dhwc8>>
// CHECK-NEXT: return
func.func @dhwc8_wins(%x: !blocked8, %c: tensor<8xf32>) -> !last8 {
  %n = norm.instance_norm %x, %c, %c : (!blocked8, tensor<8xf32>, tensor<8xf32>) -> !blocked8
  %y = norm.convert_layout %n : !blocked8 to !last8
  return %y : !last8
}

!blocked1 = tensor<2x1x96x96x96x!code, #norm.layout<cdhw32>>

// With one lane in 32 used, two norms repay converting there and back.
// CHECK-LABEL: @linear_wins
// CHECK-NEXT: norm.convert_layout {{.*}} is best in linear
// CHECK-NEXT: norm.instance_norm {{.*}} -> tensor<{{[^#]*$}}
// CHECK-NEXT: norm.instance_norm {{.*}} -> tensor<{{[^#]*$}}
// CHECK-NEXT: norm.convert_layout {{.*}} the output is cdhw32
// CHECK-NEXT: return
func.func @linear_wins(%x: !blocked1, %c: tensor<1xf32>) -> !blocked1 {
  %n = norm.instance_norm %x, %c, %c : (!blocked1, tensor<1xf32>, tensor<1xf32>) -> !blocked1
  %y = norm.instance_norm %n, %c, %c : (!blocked1, tensor<1xf32>, tensor<1xf32>) -> !blocked1
  return %y : !blocked1
}

!blocked56 = tensor<2x56x96x96x96x!code, #norm.layout<cdhw32>>
!last56 = tensor<2x56x96x96x96x!code, #norm.layout<dhwc8>>

// dhwc8 would save an eighth of the bytes, for two more passes over them.
// CHECK-LABEL: @converting_is_not_worth_it
// CHECK-NEXT: norm.instance_norm {{.*}} -> {{.*}}<cdhw32>>
// CHECK-NEXT: return
func.func @converting_is_not_worth_it(%x: !blocked56, %c: tensor<56xf32>) -> !blocked56 {
  %a = norm.convert_layout %x : !blocked56 to !last56
  %n = norm.instance_norm %a, %c, %c : (!last56, tensor<56xf32>, tensor<56xf32>) -> !last56
  %y = norm.convert_layout %n : !last56 to !blocked56
  return %y : !blocked56
}
