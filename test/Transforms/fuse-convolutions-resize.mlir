// RUN: norm-opt %s --norm-fuse-convolutions | FileCheck %s

// A convolution absorbs a resize only if that is sure to be a repetition.
!x = tensor<1x32x512x512xf16>
!any = tensor<1x32x?x?xf16>
!w = tensor<32x32x3x3xf16>

// CHECK-LABEL: @floor
// CHECK-NEXT: norm.fused_convolution {{.*}} repeat [3, 1])
func.func @floor(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_floor asymmetric %x scales [3.0, 1.0] : !x -> tensor<1x32x1536x512xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1536x512xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @half_down_doubling
// CHECK-NEXT: norm.fused_convolution {{.*}} repeat [2, 2])
func.func @half_down_doubling(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_down asymmetric %x : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @nearest_to_the_centre
// CHECK-NEXT: norm.fused_convolution {{.*}} repeat [2, 3])
func.func @nearest_to_the_centre(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_up half_pixel %x : !x -> tensor<1x32x1024x1536xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1536xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @aligned_doubling
// CHECK-NEXT: norm.fused_convolution {{.*}} repeat [2, 2])
func.func @aligned_doubling(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_down align_corners %x : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_half_down_tripling
// CHECK: norm.resize
func.func @keeps_half_down_tripling(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_down asymmetric %x : !x -> tensor<1x32x1024x1536xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1536xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_half_up_doubling
// CHECK: norm.resize
func.func @keeps_half_up_doubling(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_up asymmetric %x : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_floor_of_the_centre
// CHECK: norm.resize
func.func @keeps_floor_of_the_centre(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_floor half_pixel %x : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_aligned_tripling
// CHECK: norm.resize
func.func @keeps_aligned_tripling(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_half_down align_corners %x : !x -> tensor<1x32x1536x1536xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1536x1536xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_interpolation
// CHECK: norm.resize
func.func @keeps_interpolation(%x: !x, %w: !w) -> !any {
  %r = norm.resize linear half_pixel %x : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_a_fraction
// CHECK: norm.resize
func.func @keeps_a_fraction(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_floor asymmetric %x : !x -> tensor<1x32x1024x768xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x768xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_a_scale_that_is_not_the_ratio
// CHECK: norm.resize
func.func @keeps_a_scale_that_is_not_the_ratio(%x: !x, %w: !w) -> !any {
  %r = norm.resize nearest_floor asymmetric %x scales [2.0, 2.001] : !x -> tensor<1x32x1024x1024xf16>
  %y = norm.convolution %r, %w : (tensor<1x32x1024x1024xf16>, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @dynamic_multiples
// CHECK: norm.fused_convolution {{.*}} repeat [2, 3])
func.func @dynamic_multiples(%x: !any, %w: !w) -> !any {
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %height = tensor.dim %x, %two : !any
  %width = tensor.dim %x, %three : !any
  %rows = arith.muli %two, %height : index
  %scale = arith.constant 3.0 : f32
  %integer = arith.index_cast %width : index to i64
  %real = arith.sitofp %integer : i64 to f32
  %product = arith.mulf %real, %scale : f32
  %rounded = arith.fptosi %product : f32 to i64
  %columns = arith.index_cast %rounded : i64 to index
  %r = norm.resize nearest_floor asymmetric %x sizes(%rows, %columns) : !any
  %y = norm.convolution %r, %w : (!any, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_a_multiple_of_the_other_axis
// CHECK: norm.resize
func.func @keeps_a_multiple_of_the_other_axis(%x: !any, %w: !w) -> !any {
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %height = tensor.dim %x, %two : !any
  %width = tensor.dim %x, %three : !any
  %rows = arith.muli %height, %two : index
  %columns = arith.muli %height, %two : index
  %r = norm.resize nearest_floor asymmetric %x sizes(%rows, %columns) : !any
  %y = norm.convolution %r, %w : (!any, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_a_multiple_with_a_remainder
// CHECK: norm.resize
func.func @keeps_a_multiple_with_a_remainder(%x: !any, %w: !w) -> !any {
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %height = tensor.dim %x, %two : !any
  %width = tensor.dim %x, %three : !any
  %rows = arith.muli %height, %two : index
  %even = arith.muli %width, %two : index
  %columns = arith.addi %even, %three : index
  %r = norm.resize nearest_floor asymmetric %x sizes(%rows, %columns) : !any
  %y = norm.convolution %r, %w : (!any, !w) -> !any
  return %y : !any
}

// CHECK-LABEL: @keeps_sizes_that_ignore_the_scales
// CHECK: norm.resize
func.func @keeps_sizes_that_ignore_the_scales(%x: !any, %w: !w, %rows: index, %columns: index) -> !any {
  %r = norm.resize nearest_floor asymmetric %x sizes(%rows, %columns) scales [2.0, 2.0] : !any
  %y = norm.convolution %r, %w : (!any, !w) -> !any
  return %y : !any
}
