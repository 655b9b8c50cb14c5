// RUN: norm-opt %s --split-input-file --verify-diagnostics

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{step 0, an operand is neither an input nor an earlier step}}
  %y = norm.formula %x steps [["sin", 1]] : (!x) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{a function's name must be followed by its operands}}
  %y = norm.formula %x steps [["less", 0]] : (!x) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{its parameters must be numbers}}
  %y = norm.formula %x steps [["leaky_relu", 0, 0]] : (!x) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{scale has 3 elements}}
  %y = norm.layer_norm %x, %c, %c eps(0.0) : (!x, !c, !c) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{do not fit each other}}
  %y = norm.attention %x, %x, %x scale(1.0) plus(%x) : (!x, !x, !x, !x) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{cannot index}}
  %y = norm.gather %x, %c axis(0) : (!x, !c) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{cannot sample}}
  %y = norm.grid_sample %x, %x taps(2) pad edge : (!x, !x) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{boxes [R, 5]}}
  %y = norm.roi_align %x, %c bins [2, 2] scale(1.0) samples(0) : (!x, !c) -> !x
  return
}

// -----

!x = tensor<2x4x6xf32>
!c = tensor<3xf32>
func.func @f(%x: !x, %c: !c) {
  // expected-error @+1 {{from integers to floats}}
  %y = norm.cast_integers %x : !x to !x
  return
}
