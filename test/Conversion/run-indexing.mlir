// RUN: %compare %s

!x = tensor<?x7xf32>
// SIZES: 9x7
func.func @steps(%x: !x, %w: tensor<1x7xf16>) -> (!x, !x, !x, tensor<?x7xf16>) {
  %a = norm.formula %x, %w steps [["sin", 0], ["cos", 1], ["less", 2, 3], ["mish", 0], ["elu", 1, 0.5 : f32],
      ["select", 4, 5, 6], ["mod", 7, -0.3 : f32], ["leaky_relu", 8, 0.25 : f32]] : (!x, tensor<1x7xf16>) -> !x
  %b = norm.formula %x steps [["abs", 0], ["log", 1], ["round", 2], ["sign", 0], ["softsign", 0], ["pow", 2.0 : f32, 3],
      ["mul", 4, 5], ["add", 6, 7]] : (!x) -> !x
  %c = norm.formula %x steps [["asin", 0]] : (!x) -> !x
  %d = norm.formula %x steps [["erf", 0], ["sinh", 1], ["atan", 2], ["whole", 3]] : (!x) -> tensor<?x7xf16>
  return %a, %b, %c, %d : !x, !x, !x, tensor<?x7xf16>
}

// -----

!x = tensor<40xf32>
// EXACT
func.func @integers(%in: !x) -> (!x, !x, tensor<40xi32>) {
  %x = norm.formula %in steps [["mul", 0, 200.0 : f32]] : (!x) -> !x
  %bytes = norm.cast_integers %x : !x to tensor<40xui8>
  %a = norm.cast_integers %bytes : tensor<40xui8> to !x
  %truths = norm.cast_integers %in : !x to tensor<40xi1>
  %b = norm.cast_integers %truths : tensor<40xi1> to !x
  %c = norm.cast_integers %x : !x to tensor<40xi32>
  return %a, %b, %c : !x, !x, tensor<40xi32>
}

// -----

// SIZES: 2x3x5
// EXACT
func.func @gather_and_range(%x: tensor<?x3x?xf16>, %at: tensor<1x6x1xf32>) -> (tensor<?x6x?xf16>, tensor<?xf32>) {
  %indices = norm.formula %at steps [["mul", 0, 2.0 : f32], ["floor", 1]] : (tensor<1x6x1xf32>) -> tensor<1x6x1xf32>
  %y = norm.gather %x, %indices axis(1) : (tensor<?x3x?xf16>, tensor<1x6x1xf32>) -> tensor<?x6x?xf16>
  %two = arith.constant 2 : index
  %n = tensor.dim %x, %two : tensor<?x3x?xf16>
  %counted = norm.range %n sizes(%n) : tensor<?xf32>
  return %y, %counted : tensor<?x6x?xf16>, tensor<?xf32>
}

// -----

!x = tensor<2x3x4x5xf32>
!grid = tensor<2x3x3x2xf32>
!y = tensor<2x3x3x3xf32>
func.func @sampling(%x: !x, %grid: !grid, %corners: tensor<2x5xf32>) -> (!y, !y, !y, !y, !y) {
  %a = norm.grid_sample %x, %grid taps(1) pad reflect : (!x, !grid) -> !y
  %b = norm.grid_sample %x, %grid taps(2) pad constant align_corners : (!x, !grid) -> !y
  %c = norm.grid_sample %x, %grid taps(4) pad edge : (!x, !grid) -> !y
  %spread = arith.constant dense<[[1.0, 1.0, 1.0, 9.0, 9.0]]> : tensor<1x5xf32>
  %boxes = norm.formula %corners, %spread steps [["abs", 0], ["mul", 2, 1]] : (tensor<2x5xf32>, tensor<1x5xf32>) -> tensor<2x5xf32>
  %d = norm.roi_align %x, %boxes bins [3, 3] scale(0.5) samples(0) half_pixel : (!x, tensor<2x5xf32>) -> !y
  %e = norm.roi_align %x, %boxes bins [3, 3] scale(0.5) samples(2) maximum : (!x, tensor<2x5xf32>) -> !y
  return %a, %b, %c, %d, %e : !y, !y, !y, !y, !y
}

// -----

!x = tensor<?x5x6xf32>
// SIZES: 2x5x6
func.func @transformer(%x: !x, %c: tensor<5xf32>, %bias: tensor<1x5x5xf32>) -> !x {
  %n = norm.layer_norm %x, %c, %c eps(1.0e-3) : (!x, tensor<5xf32>, tensor<5xf32>) -> !x
  %y = norm.attention %n, %x, %n scale(0.5) plus(%bias) : (!x, !x, !x, tensor<1x5x5xf32>) -> !x
  return %y : !x
}
