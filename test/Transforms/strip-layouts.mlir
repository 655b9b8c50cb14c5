// RUN: norm-opt %s --norm-strip-layouts | FileCheck %s

!x = tensor<1x4x8x8xf32>
!hwc = tensor<1x4x8x8xf32, #norm.layout<hwc>>
!half = tensor<1x4x8x8xf16, #norm.layout<hwc8>>

// CHECK-LABEL: @converts_only_beside_the_signature
// CHECK-NEXT: norm.convert_layout {{.*}}<hwc>> to tensor<1x4x8x8xf32>{{$}}
// CHECK-NEXT: norm.relu %{{[a-z0-9_]+}} : tensor<1x4x8x8xf32>{{$}}
// CHECK-NEXT: norm.tanh %{{[a-z0-9_]+}} : tensor<1x4x8x8xf32>{{$}}
// CHECK-NEXT: norm.convert_layout {{.*}} to {{.*}}<hwc>>
// CHECK-NEXT: return
func.func @converts_only_beside_the_signature(%x: !hwc) -> !hwc {
  %a = norm.relu %x : !hwc
  %b = norm.convert_layout %a : !hwc to !x
  %c = norm.tanh %b : !x
  %y = norm.convert_layout %c : !x to !hwc
  return %y : !hwc
}

// CHECK-LABEL: @keeps_the_rounding_of_a_conversion
// CHECK-NEXT: norm.cast {{.*}} to tensor<1x4x8x8xf16>{{$}}
// CHECK-NEXT: norm.cast {{.*}} to tensor<1x4x8x8xf32>{{$}}
// CHECK-NEXT: return
func.func @keeps_the_rounding_of_a_conversion(%x: !x) -> !x {
  %a = norm.convert_layout %x : !x to !half
  %y = norm.convert_layout %a : !half to !x
  return %y : !x
}
