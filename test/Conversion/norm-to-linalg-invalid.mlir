// RUN: norm-opt %s --norm-to-linalg --split-input-file --verify-diagnostics

!x = tensor<1x5x2x2xf32, #norm.layout<hwc8>>
func.func @foreign_op_on_a_layout(%x: !x) -> !x {
  // expected-error @+1 {{'arith.addf' op works on 'tensor<1x5x2x2xf32, #norm.layout<hwc8>>', which cannot be lowered; give it a linear float tensor}}
  %y = arith.addf %x, %x : !x
  return %y : !x
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @foreign_op_on_int8(%q: !q) -> tensor<4xf32> {
  // expected-error @+1 {{'quant.dcast' op works on}}
  %y = quant.dcast %q : !q to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{which is no tensor of the norm dialect and cannot be lowered}}
func.func private @per_axis(tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>)

// -----

func.func @layout_in_an_attribute() {
  // expected-error @+1 {{has a layout or a quantised type in an attribute}}
  return {host.type = tensor<1x5x2xf32, #norm.layout<wc>>}
}
