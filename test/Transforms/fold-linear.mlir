// RUN: norm-opt %s --norm-fold-linear | FileCheck %s

!x = tensor<1x2x2xf32>
!w = tensor<2x2x1xf32>
!c = tensor<1x2x1xf32>
!v = tensor<2xf32>
!image = tensor<1x2x3x3xf32>
!per_channel = tensor<1x2x1x1xf32>

// CHECK-LABEL: @folds_batch_norm
// CHECK: %[[W:[a-z0-9_]+]] = arith.constant dense<{{.+}}2.000000e+00], [4.000000e+00]], {{.+}}3.000000e+01], [4.000000e+01]]]>
// CHECK-NEXT: %[[B:[a-z0-9_]+]] = arith.constant dense<[5.000000e+00, 7.000000e+00]>
// CHECK-NEXT: norm.convolution %{{.*}}, %[[W]], %[[B]]
// CHECK-NEXT: return
func.func @folds_batch_norm(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @scales_the_second_axis_of_a_transposed_filter
// CHECK: dense<{{.+}}2.000000e+00], [2.000000e+01]], {{.+}}6.000000e+00], [4.000000e+01]]]>
// CHECK: norm.convolution_transpose
// CHECK-NEXT: return
func.func @scales_the_second_axis_of_a_transposed_filter(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.convolution_transpose %x, %w : (!x, !w) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_after_activation
// CHECK: norm.mul
func.func @keeps_scale_after_activation(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.convolution %x, %w act(relu) : (!x, !w) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_of_result_with_second_user
// CHECK: norm.mul
func.func @keeps_scale_of_result_with_second_user(%x: !x) -> (!x, !x) {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y, %c : !x, !x
}

// CHECK-LABEL: @keeps_scale_of_shared_filter
// CHECK: norm.mul
func.func @keeps_scale_of_shared_filter(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %first = norm.convolution %x, %w : (!x, !w) -> !x
  %c = norm.convolution %first, %w : (!x, !w) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_along_another_axis
// CHECK: norm.mul
func.func @keeps_scale_along_another_axis(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0, 10.0]]]> : tensor<1x1x2xf32>
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.mul %c, %gain : (!x, tensor<1x1x2xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_that_would_overflow_f16
// CHECK: norm.mul
func.func @keeps_scale_that_would_overflow_f16(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<1.0e5> : !c
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.mul %c, %gain : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_division_by_the_result
// CHECK: norm.div
func.func @keeps_division_by_the_result(%x: !x) -> !x {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %c = norm.convolution %x, %w : (!x, !w) -> !x
  %y = norm.div %gain, %c : (!c, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @folds_only_the_scale_into_l2_normalize
// CHECK: %[[W:[a-z0-9_]+]] = arith.constant dense<[2.000000e+00, 1.000000e+01]>
// CHECK-NEXT: norm.l2_normalize %{{.*}}, %[[W]]
// CHECK-NEXT: norm.add
func.func @folds_only_the_scale_into_l2_normalize(%x: !x) -> !x {
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.l2_normalize %x eps(0.0 in_root) : (!x) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @follows_the_columns_of_a_matmul_through_a_transpose
// CHECK: norm.matmul %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} :
// CHECK-NEXT: norm.transpose
// CHECK-NEXT: return
func.func @follows_the_columns_of_a_matmul_through_a_transpose(%x: !x) -> !x {
  %w = arith.constant dense<1.0> : !x
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %p = norm.matmul %x, %w : (!x, !x) -> !x
  %c = norm.transpose %p axes [0, 2, 1] : !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_scale_of_the_rows_of_a_matmul
// CHECK: norm.mul
func.func @keeps_scale_of_the_rows_of_a_matmul(%x: !x) -> !x {
  %w = arith.constant dense<1.0> : !x
  %gain = arith.constant dense<[[[2.0], [10.0]]]> : !c
  %offset = arith.constant dense<[[[5.0], [7.0]]]> : !c
  %c = norm.matmul %x, %w : (!x, !x) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @takes_an_input_as_the_scale_of_a_plain_norm
// CHECK: norm.instance_norm
// CHECK-NEXT: return
func.func @takes_an_input_as_the_scale_of_a_plain_norm(%x: !x, %gain: !c, %offset: !c) -> !x {
  %ones = arith.constant dense<1.0> : !v
  %zeros = arith.constant dense<0.0> : !v
  %c = norm.instance_norm %x, %ones, %zeros : (!x, !v, !v) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_an_input_that_also_scales_a_bias
// CHECK: norm.mul
func.func @keeps_an_input_that_also_scales_a_bias(%x: !x, %gain: !c, %offset: !c) -> !x {
  %ones = arith.constant dense<1.0> : !v
  %c = norm.instance_norm %x, %ones, %ones : (!x, !v, !v) -> !x
  %m = norm.mul %c, %gain : (!x, !c) -> !x
  %y = norm.add %m, %offset : (!x, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @merges_lone_batch_norm
// CHECK-NOT: norm.
// CHECK: norm.apply
// CHECK-NEXT: return
func.func @merges_lone_batch_norm(%x: !image) -> !image {
  %gain = arith.constant dense<[[[[2.0]], [[10.0]]]]> : !per_channel
  %m = norm.mul %x, %gain : (!image, !per_channel) -> !image
  %y = norm.add %m, %gain : (!image, !per_channel) -> !image
  return %y : !image
}

// CHECK-LABEL: @folds_zero_padding
// CHECK-NOT: norm.
// CHECK: norm.convolution {{.*}} pad_before [3] pad_after [0]
// CHECK-NEXT: return
func.func @folds_zero_padding(%x: !x) -> tensor<1x2x5xf32> {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %p = norm.pad constant %x before [0, 0, 2] after [0, 0, 0] : !x -> tensor<1x2x4xf32>
  %y = norm.convolution %p, %w pad_before [1] : (tensor<1x2x4xf32>, !w) -> tensor<1x2x5xf32>
  return %y : tensor<1x2x5xf32>
}

// CHECK-LABEL: @keeps_padding_with_ones
// CHECK: norm.pad
func.func @keeps_padding_with_ones(%x: !x) -> tensor<1x2x5xf32> {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %p = norm.pad constant %x before [0, 0, 2] after [0, 0, 0] value(1.0) : !x -> tensor<1x2x4xf32>
  %y = norm.convolution %p, %w pad_before [1] : (tensor<1x2x4xf32>, !w) -> tensor<1x2x5xf32>
  return %y : tensor<1x2x5xf32>
}

// CHECK-LABEL: @keeps_padding_that_crops
// CHECK: norm.pad
func.func @keeps_padding_that_crops(%x: !x) -> tensor<1x2x5xf32> {
  %w = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %p = norm.pad constant %x before [0, 0, 3] after [0, 0, -1] : !x -> tensor<1x2x4xf32>
  %y = norm.convolution %p, %w pad_before [1] : (tensor<1x2x4xf32>, !w) -> tensor<1x2x5xf32>
  return %y : tensor<1x2x5xf32>
}

// CHECK-LABEL: @folds_transposes_into_flags
// CHECK-NOT: norm.
// CHECK: norm.matmul {{.*}} transpose_lhs :
// CHECK-NEXT: return
func.func @folds_transposes_into_flags(%x: !x) -> !x {
  %t = norm.transpose %x axes [0, 2, 1] : !x
  %y = norm.matmul %t, %t transpose_rhs : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @keeps_transpose_of_the_batch
// CHECK: norm.transpose
func.func @keeps_transpose_of_the_batch(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %t = norm.transpose %x axes [1, 2, 0] : tensor<2x2x2xf32>
  %y = norm.matmul %t, %x : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  return %y : tensor<2x2x2xf32>
}

// CHECK-LABEL: @transposes_images_and_reshapes_rows
// CHECK-NEXT: norm.transpose {{.*}} axes [0, 2, 3, 1]
// CHECK-NEXT: norm.reshape
// CHECK-NEXT: norm.softmax
// CHECK-NEXT: norm.reshape
// CHECK-NEXT: norm.transpose {{.*}} axes [0, 3, 1, 2]
// CHECK-NEXT: return
func.func @transposes_images_and_reshapes_rows(%x: !image) -> !image {
  %flat = norm.reshape %x : !image -> tensor<1x2x9xf32>
  %rows = norm.transpose %flat axes [0, 2, 1] : tensor<1x2x9xf32> -> tensor<1x9x2xf32>
  %s = norm.softmax %rows axis(2) : tensor<1x9x2xf32>
  %back = norm.transpose %s axes [0, 2, 1] : tensor<1x9x2xf32> -> tensor<1x2x9xf32>
  %y = norm.reshape %back : tensor<1x2x9xf32> -> !image
  return %y : !image
}
