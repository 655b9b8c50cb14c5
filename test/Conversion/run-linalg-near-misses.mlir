// RUN: %compare %s

// What looks like a plain window, add or relu and is not. normc runs it raised, and mlir-runner as
// it is.

// EXACT
!x = tensor<1x6x2xf32>
!padded = tensor<1x10x2xf32>
!y = tensor<1x8x2xf32>
!far = tensor<1x2x2xf32>
!wide = tensor<1x9x2xf32>
!two = tensor<2xf32>
!three = tensor<3xf32>
func.func @maxima(%x: !x, %two: !two, %three: !three) -> (!y, !y, !y, !wide, !far, !y, !y, !x) {
  %lowest = arith.constant 0xFF800000 : f32
  %half = arith.constant 0.5 : f32
  %floored = tensor.pad %x low[0, 2, 0] high[0, 2, 0] {
  ^bb0(%n: index, %i: index, %c: index):
    tensor.yield %lowest : f32
  } : !x to !padded
  %halved = tensor.pad %x low[0, 2, 0] high[0, 2, 0] {
  ^bb0(%n: index, %i: index, %c: index):
    tensor.yield %half : f32
  } : !x to !padded
  %floors = arith.constant dense<0xFF800000> : !y
  %halves = arith.constant dense<0.5> : !y
  %ceilings = arith.constant dense<0x7F800000> : !y
  %padding_wins = linalg.pooling_nwc_max ins(%halved, %three : !padded, !three) outs(%floors : !y) -> !y
  %init_wins = linalg.pooling_nwc_max ins(%floored, %three : !padded, !three) outs(%halves : !y) -> !y
  %both = linalg.pooling_nwc_max ins(%halved, %three : !padded, !three) outs(%halves : !y) -> !y
  %wide = arith.constant dense<0xFF800000> : !wide
  %only_padding = linalg.pooling_nwc_max ins(%floored, %two : !padded, !two) outs(%wide : !wide) -> !wide
  %far = arith.constant dense<0xFF800000> : !far
  %straddles = linalg.pooling_nwc_max {dilations = dense<8> : tensor<1xi64>}
      ins(%floored, %two : !padded, !two) outs(%far : !far) -> !far
  %special = arith.constant dense<[[[1.0, 0x7FC00000], [2.0, -1.0], [0xFF800000, 3.0], [4.0, 0.0],
      [0x7F800000, -2.0], [5.0, 6.0], [7.0, 8.0], [0x7FC00000, 9.0], [1.0, 2.0], [3.0, 4.0]]]> : !padded
  %max = linalg.pooling_nwc_max ins(%special, %three : !padded, !three) outs(%halves : !y) -> !y
  %min = linalg.pooling_nwc_min ins(%special, %three : !padded, !three) outs(%ceilings : !y) -> !y
  %zeros = arith.constant dense<0.0> : !x
  %nan = arith.constant dense<[[[0x7FC00000, 0.0], [0.0, 0xFF800000], [0.0, 0.0], [0.0, 0.0],
                                [0.0, 0.0], [0x7F800000, 0.0]]]> : !x
  %holes = linalg.add ins(%nan, %x : !x, !x) outs(%zeros : !x) -> !x
  %relu = linalg.max ins(%zeros, %holes : !x, !x) outs(%zeros : !x) -> !x
  return %padding_wins, %init_wins, %both, %only_padding, %straddles, %max, %min, %relu
      : !y, !y, !y, !wide, !far, !y, !y, !x
}

// -----

// The result has as many channels as pixels and samples, so that only the maps tell them apart.
!x = tensor<3x2x3xf32>
!padded = tensor<3x2x5xf32>
!deep = tensor<3x4x5xf32>
!w = tensor<3x2x3xf32>
!y = tensor<3x3x3xf32>
!b = tensor<3xf32>
func.func @inits_and_padding(%x: !x, %w: !w, %v: tensor<3x4x3xf32>, %b: !b)
    -> (!y, !y, !y, !y, !x) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %zeroed = tensor.pad %x low[0, 0, 2] high[0, 0, 0] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : !x to !padded
  %raised = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %one : f32
  } : !x to !padded
  %deep = tensor.pad %x low[0, 1, 1] high[0, 1, 1] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : !x to !deep
  %empty = tensor.empty() : !y
  %by_sample = linalg.broadcast ins(%b : !b) outs(%empty : !y) dimensions = [1, 2]
  %by_channel = linalg.broadcast ins(%b : !b) outs(%empty : !y) dimensions = [0, 2]
  %by_pixel = linalg.transpose ins(%by_channel : !y) outs(%empty : !y) permutation = [0, 2, 1]
  %0 = linalg.conv_1d_ncw_fcw ins(%zeroed, %w : !padded, !w) outs(%by_sample : !y) -> !y
  %1 = linalg.conv_1d_ncw_fcw ins(%raised, %w : !padded, !w) outs(%by_pixel : !y) -> !y
  %2 = linalg.conv_1d_ncw_fcw ins(%deep, %v : !deep, tensor<3x4x3xf32>) outs(%by_channel : !y) -> !y
  %3 = linalg.conv_1d_ncw_fcw ins(%zeroed, %w : !padded, !w) outs(%0 : !y) -> !y
  %ones = arith.constant dense<1.0> : !x
  %4 = linalg.pooling_ncw_sum ins(%raised, %b : !padded, !b) outs(%ones : !x) -> !x
  return %0, %1, %2, %3, %4 : !y, !y, !y, !y, !x
}

// -----

// SIZES: 3x3 3x3
!m = tensor<?x?xf32>
!cube = tensor<2x2x2xf32>
!half = tensor<2x2x2xf16>
#each = affine_map<(i, j, k) -> (i, j, k)>
func.func @maps_and_casts(%a: !m, %b: !m, %cube: !cube, %half: !half, %row: tensor<2x1xf32>,
                          %number: tensor<f32>) -> (!m, !cube, !cube, !cube, tensor<f32>) {
  %0 = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
        affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>]}
      ins(%a : !m) outs(%b : !m) {
  ^bb0(%in: f32, %out: f32):
    %sum = arith.addf %in, %out : f32
    linalg.yield %sum : f32
  } -> !m
  %1 = linalg.generic {iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [
        affine_map<(i, j, k) -> (j, i, k)>, affine_map<(i, j, k) -> (k, 0)>,
        affine_map<(i, j, k) -> (k, i, j)>]}
      ins(%half, %row : !half, tensor<2x1xf32>) outs(%cube : !cube) {
  ^bb0(%narrow: f16, %in: f32, %out: f32):
    %wide = arith.extf %narrow : f16 to f32
    %sum = arith.addf %wide, %in : f32
    linalg.yield %sum : f32
  } -> !cube
  // It is smaller than the result, and its rounding counts.
  %2 = linalg.generic {iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [
        affine_map<(i, j, k) -> (j, 0)>, #each]}
      ins(%row : tensor<2x1xf32>) outs(%cube : !cube) {
  ^bb0(%in: f32, %out: f32):
    %narrow = arith.truncf %in : f32 to f16
    %wide = arith.extf %narrow : f16 to f32
    %sum = arith.addf %wide, %wide : f32
    linalg.yield %sum : f32
  } -> !cube
  %turned = linalg.transpose ins(%1 : !cube) outs(%cube : !cube) permutation = [1, 2, 0]
  %3 = linalg.add ins(%turned, %cube : !cube, !cube) outs(%cube : !cube) -> !cube
  %4 = linalg.add ins(%number, %number : tensor<f32>, tensor<f32>) outs(%number : tensor<f32>) -> tensor<f32>
  return %0, %1, %2, %3, %4 : !m, !cube, !cube, !cube, tensor<f32>
}

// -----

// SIZES: 2x7x3 2x3x3
!x = tensor<?x?x3xf16>
!k = tensor<2xf16>
func.func @narrow_and_dynamic(%x: !x, %init: !x, %k: !k, %w: tensor<2x3xf16>) -> (!x, !x, !x) {
  %0 = linalg.pooling_nwc_min {strides = dense<2> : tensor<1xi64>} ins(%x, %k : !x, !k) outs(%init : !x) -> !x
  %1 = linalg.pooling_nwc_sum ins(%x, %k : !x, !k) outs(%init : !x) -> !x
  %2 = linalg.depthwise_conv_1d_nwc_wc {dilations = dense<3> : tensor<1xi64>}
      ins(%x, %w : !x, tensor<2x3xf16>) outs(%init : !x) -> !x
  return %0, %1, %2 : !x, !x, !x
}
