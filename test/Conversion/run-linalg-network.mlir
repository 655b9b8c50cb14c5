// RUN: %compare %s
// RUN: norm-opt %s --split-input-file --linalg-to-norm --norm-model-pipeline="precision=f32 lower=false" \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=norm.transpose \
// RUN:     --implicit-check-not=norm.pad --implicit-check-not=norm.relu

// As torch-mlir writes a network, with a dynamic batch and height.
// SIZES: 2x4x6x8
// CHECK-LABEL: @channels_first
// CHECK: norm.convolution {{.*}} pad_before [1, 1]
// CHECK: norm.instance_norm {{.*}} plus({{.*}}) then(relu)
// CHECK: norm.convolution %{{.*}}, %{{.*}}, %{{.*}} groups(2)
// CHECK: %[[MEANS:.*]] = norm.pool average_with_padding
// CHECK-NEXT: return %[[MEANS]]
#each = affine_map<(n, c, h, w) -> (n, c, h, w)>
#parallel = {indexing_maps = [#each, #each],
             iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
!x = tensor<?x4x?x8xf32>
!padded = tensor<?x4x?x10xf32>
!groups = tensor<?x2x2x?x8xf32>
!w = tensor<4x4x3x3xf32>
!g = tensor<2x2x2x1x1xf32>
!c = tensor<4xf32>
!y = tensor<?x4x?x4xf32>
func.func @channels_first(%x: !x, %w: !w, %g: !g, %b: !c) -> !y {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %two = arith.constant 2.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %h = tensor.dim %x, %c2 : !x
  %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : !x to !padded
  %empty = tensor.empty(%n, %h) : !x
  %bias = linalg.broadcast ins(%b : !c) outs(%empty : !x) dimensions = [0, 2, 3]
  %0 = linalg.conv_2d_nchw_fchw ins(%padded, %w : !padded, !w) outs(%bias : !x) -> !x
  %1 = norm.instance_norm %0, %b, %b : (!x, !c, !c) -> !x
  %2 = linalg.add ins(%1, %x : !x, !x) outs(%empty : !x) -> !x
  %3 = linalg.generic #parallel ins(%2 : !x) outs(%empty : !x) {
  ^bb0(%in: f32, %out: f32):
    %above = arith.cmpf ugt, %in, %zero : f32
    %relu = arith.select %above, %in, %zero : f32
    linalg.yield %relu : f32
  } -> !x
  %4 = tensor.expand_shape %3 [[0], [1, 2], [3], [4]] output_shape [%n, 2, 2, %h, 8] : !x into !groups
  %split = tensor.expand_shape %bias [[0], [1, 2], [3], [4]] output_shape [%n, 2, 2, %h, 8]
      : !x into !groups
  %5 = linalg.conv_2d_ngchw_gfchw ins(%4, %g : !groups, !g) outs(%split : !groups) -> !groups
  %6 = tensor.collapse_shape %5 [[0], [1, 2], [3], [4]] : !groups into !x
  %small = tensor.empty(%n, %h) : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%small : !y) -> !y
  %taps = tensor.empty() : tensor<1x2xf32>
  %7 = linalg.pooling_nchw_sum {strides = dense<[1, 2]> : tensor<2xi64>}
      ins(%6, %taps : !x, tensor<1x2xf32>) outs(%zeros : !y) -> !y
  %8 = linalg.generic #parallel ins(%7 : !y) outs(%small : !y) {
  ^bb0(%in: f32, %out: f32):
    %mean = arith.divf %in, %two : f32
    linalg.yield %mean : f32
  } -> !y
  return %8 : !y
}

// -----

// Only the input, the filter and the result are transposed.
// CHECK-LABEL: @channels_last
// CHECK-COUNT-2: norm.transpose
// CHECK: norm.convolution {{.*}} pad_before [1, 1]
// CHECK: norm.instance_norm {{.*}} act(relu)
// CHECK: norm.reshape {{.*}} tensor<1x8x1x1xf32>
// CHECK: norm.pool max {{.*}} pad_before [1, 1]
// CHECK: %[[Y:.*]] = norm.transpose
// CHECK-NEXT: return %[[Y]]
!x = tensor<1x16x16x8xf32>
!padded = tensor<1x18x18x8xf32>
!first = tensor<1x8x16x16xf32>
!w = tensor<3x3x8x8xf32>
!c = tensor<8xf32>
!y = tensor<1x5x5x2xf32>
func.func @channels_last(%x: !x, %w: !w, %b: !c) -> !y {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : !x to !padded
  %empty = tensor.empty() : !x
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !x) -> !x
  %0 = linalg.conv_2d_nhwc_hwcf ins(%padded, %w : !padded, !w) outs(%zeros : !x) -> !x
  %other = tensor.empty() : !first
  %1 = linalg.transpose ins(%0 : !x) outs(%other : !first) permutation = [0, 3, 1, 2]
  %2 = norm.instance_norm %1, %b, %b : (!first, !c, !c) -> !first
  %3 = linalg.transpose ins(%2 : !first) outs(%empty : !x) permutation = [0, 2, 3, 1]
  %4 = linalg.max ins(%3, %zeros : !x, !x) outs(%empty : !x) -> !x
  %bias = linalg.broadcast ins(%b : !c) outs(%empty : !x) dimensions = [0, 1, 2]
  %5 = linalg.add ins(%bias, %4 : !x, !x) outs(%empty : !x) -> !x
  %around = tensor.pad %5 low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %lowest : f32
  } : !x to !padded
  %floor = linalg.fill ins(%lowest : f32) outs(%empty : !x) -> !x
  %taps = tensor.empty() : tensor<3x3xf32>
  %6 = linalg.pooling_nhwc_max ins(%around, %taps : !padded, tensor<3x3xf32>) outs(%floor : !x) -> !x
  %head = arith.constant dense<[[[[1.0, 2.0], [3.0, -4.0], [5.0, 6.0], [-7.0, 8.0],
                                  [9.0, 0.5], [1.5, 2.5], [-3.5, 4.5], [5.5, 6.5]]]]>
      : tensor<1x1x8x2xf32>
  // This init is smaller than the input allows.
  %ones = arith.constant dense<1.0> : !y
  %7 = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
      ins(%6, %head : !x, tensor<1x1x8x2xf32>) outs(%ones : !y) -> !y
  return %7 : !y
}
