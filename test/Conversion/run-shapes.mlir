// RUN: %compare %s

// EXACT
// SIZES: 2x3x5
!x = tensor<?x3x?xf32>
!y = tensor<?x?x?xf32>
func.func @pad(%x: !x) -> (!y, !y, !y, !y, !y, !y) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !x
  %minus = arith.subi %c0, %n : index
  %a = norm.pad constant %x before [0, 1, -2] after [1, -1, 3] value(7.0) : !x -> !y
  %b = norm.pad reflect %x before [0, 2, 11] after [0, 1, -1] : !x -> !y
  %c = norm.pad edge %x before [1, 0, %minus] after [0, 0, %n] : !x -> !y
  %d = norm.pad wrap %x before [0, 4, %n] after [0, -1, 7] : !x -> !y
  %e = norm.pad constant %x before [0, 0, -7] after [0, 0, 4] value(1.0) : !x -> !y
  %f = norm.pad reflect %x before [0, -2, 0] after [0, 2, 0] : !x -> !y
  return %a, %b, %c, %d, %e, %f : !y, !y, !y, !y, !y, !y
}

// -----

// EXACT
// SIZES: 2x3x8
!x = tensor<?x3x?xf16>
!s = tensor<4x6xf16>
func.func @moves(%x: !x, %s: !s)
    -> (tensor<?x6x?xf16>, !x, tensor<?x?x3xf16>, tensor<?x2x?xf16>, tensor<2x2x6xf16>,
        tensor<24xf16>, tensor<3x8xf16>, tensor<?x2x3xf16>, tensor<?x6x4xf16>, tensor<2x2xf16>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : !x
  %w = tensor.dim %x, %c2 : !x
  %same = norm.copy %x : !x
  %r = norm.relu %same : !x
  %a = norm.concat %x, %r axis(1) : (!x, !x) -> tensor<?x6x?xf16>
  %b = norm.concat %x, %r, %x axis(2) : (!x, !x, !x) -> !x
  %c = norm.transpose %x axes [2, 0, 1] : !x -> tensor<?x?x3xf16>
  %rows = arith.muli %n, %c2 : index
  %half = arith.divui %w, %c2 : index
  %c3 = arith.constant 3 : index
  %long = arith.muli %n, %c3 : index
  %d = norm.reshape %x sizes(%long, %half) : !x -> tensor<?x2x?xf16>
  %e = norm.reshape %s : !s -> tensor<2x2x6xf16>
  %f = norm.reshape %s : !s -> tensor<24xf16>
  %g = norm.reshape %s : !s -> tensor<3x8xf16>
  %h = norm.strided_copy %x starts [0, 2, %n] steps [1, -2, 2] sizes(%n) : !x -> tensor<?x2x3xf16>
  %i = norm.strided_copy %x starts [0, 0, 1] steps [1, 1, 1] sizes(%rows) : !x -> tensor<?x6x4xf16>
  %j = norm.strided_copy %s starts [1, 0] steps [2, 5] : !s -> tensor<2x2xf16>
  return %a, %b, %c, %d, %e, %f, %g, %h, %i, %j
      : tensor<?x6x?xf16>, !x, tensor<?x?x3xf16>, tensor<?x2x?xf16>, tensor<2x2x6xf16>,
        tensor<24xf16>, tensor<3x8xf16>, tensor<?x2x3xf16>, tensor<?x6x4xf16>, tensor<2x2xf16>
}

// -----

// SIZES: 2x2x4x6
!x = tensor<?x2x?x?xf32>
!y = tensor<?x2x10x4xf32>
!row = tensor<?x2x1x?xf32>
!v = tensor<1x2x2x3x4xf16>
!w = tensor<1x2x5x3x7xf16>
func.func @resize(%x: !x, %v: !v) -> (!y, !y, !y, !y, !y, !y, !row, !row, !w) {
  %c3 = arith.constant 3 : index
  %width = tensor.dim %x, %c3 : !x
  %a = norm.resize nearest_floor asymmetric %x : !x -> !y
  %b = norm.resize nearest_ceil half_pixel %x : !x -> !y
  %c = norm.resize nearest_half_down asymmetric %x : !x -> !y
  %d = norm.resize nearest_half_up asymmetric %x : !x -> !y
  %e = norm.resize linear align_corners %x : !x -> !y
  %f = norm.resize linear half_pixel %x scales [2.6, 0.7] : !x -> !y
  %g = norm.resize linear pytorch_half_pixel %x sizes(%width) : !x -> !row
  %h = norm.resize nearest_half_up align_corners %x sizes(%width) : !x -> !row
  %i = norm.resize linear half_pixel %v : !v -> !w
  return %a, %b, %c, %d, %e, %f, %g, %h, %i : !y, !y, !y, !y, !y, !y, !row, !row, !w
}
