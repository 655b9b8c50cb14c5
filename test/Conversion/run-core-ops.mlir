// RUN: %compare %s

!x = tensor<?x6x?x?xf32>
!c = tensor<6xf32>
// SIZES: 2x6x5x7 2x6x5x7 2x6x3 6 6
func.func @instance_norm(%x: !x, %r: !x, %g: !c, %b: !c,
                         %any: tensor<?x?x?xf32>, %h: tensor<?xf32>, %d: tensor<?xf32>)
    -> (!x, !x, !x, !x, tensor<?x?x?xf32>) {
  %plain = norm.instance_norm %x, %g, %b : (!x, !c, !c) -> !x
  %groups = norm.instance_norm %x, %g, %b eps(0.25) groups(2) act(hardswish) : (!x, !c, !c) -> !x
  %residual = norm.instance_norm %x, %g, %b act(leaky_relu 0.1) plus(%r) then(tanh)
      : (!x, !c, !c, !x) -> !x
  %c = norm.statistics %x, %b, %g groups(3) : (!x, !c, !c) -> tensor<?x6x3xf32>
  %halves = norm.apply %x, %c act(silu) plus(%r) then(relu) : (!x, tensor<?x6x3xf32>, !x) -> !x
  %dynamic = norm.instance_norm %any, %h, %d groups(3)
      : (tensor<?x?x?xf32>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x?x?xf32>
  return %plain, %groups, %residual, %halves, %dynamic : !x, !x, !x, !x, tensor<?x?x?xf32>
}

// -----

// E[x²] − E[x]² would lose this variance, and so would one f32 sum.
!x = tensor<1x2x24x24x24xf32>
!c = tensor<2xf32>
func.func @large_mean(%x: !x, %g: !c, %b: !c) -> !x {
  %mean = arith.constant dense<1.0e5> : tensor<1x1x1x1x1xf32>
  %far = norm.add %x, %mean : (!x, tensor<1x1x1x1x1xf32>) -> !x
  %y = norm.instance_norm %far, %g, %b : (!x, !c, !c) -> !x
  return %y : !x
}

// -----

// EXACT
!c = tensor<3xf32>
!x = tensor<2x3x1001xf32>
func.func @constant_and_nan_groups(%pixel: tensor<2x3x1xf32>, %g: !c, %b: !c)
    -> (!x, tensor<1x3x2xf32>) {
  %flat = norm.strided_copy %pixel starts [0, 0, 0] steps [1, 1, 1] : tensor<2x3x1xf32> -> !x
  %bias = norm.instance_norm %flat, %g, %b eps(0.0) : (!x, !c, !c) -> !x
  %nan = arith.constant dense<[[[1.0, 1.0], [0x7FC00000, 2.0], [3.0, 3.0]]]> : tensor<1x3x2xf32>
  %kept = norm.instance_norm %nan, %g, %b : (tensor<1x3x2xf32>, !c, !c) -> tensor<1x3x2xf32>
  return %bias, %kept : !x, tensor<1x3x2xf32>
}

// -----

!codes = tensor<?x5x3x4x?x!quant.uniform<i8:f32, 0.05:3>, #norm.layout<cdhw32>>
!narrow = tensor<?x5x3x4x?x!quant.uniform<i8<-127:127>:f32, 0.02>, #norm.layout<cdhw32>>
!half = tensor<2x5x3x4xf16, #norm.layout<hwc8>>
!brain = tensor<2x5x3x4xbf16, #norm.layout<hwc8>>
!c = tensor<5xf16>
// SIZES: 2x5x3x4x2
func.func @narrow_types(%q: !codes, %x: !half, %g: !c, %b: !c) -> (!narrow, !half, !brain) {
  %int8 = norm.instance_norm %q, %g, %b act(leaky_relu 0.1) : (!codes, !c, !c) -> !narrow
  %half = norm.instance_norm %x, %g, %b plus(%x) : (!half, !c, !c, !half) -> !half
  %brain = norm.instance_norm %x, %g, %b act(sigmoid) : (!half, !c, !c) -> !brain
  return %int8, %half, %brain : !narrow, !half, !brain
}

// -----

!x = tensor<?x5x?x4xf32>
!rows = tensor<2x2xf32>
// SIZES: 2x5x3x4 1
func.func @l2_normalize(%x: !x, %w: tensor<5xf32>, %one: tensor<1xf32>, %shared: tensor<?xf32>)
    -> (!x, !x, !x, !x, !x, !x, !rows) {
  %a = norm.l2_normalize %x, %w eps(0.5 in_root) : (!x, tensor<5xf32>) -> !x
  %b = norm.l2_normalize %x, %one eps(0.5 after_root) : (!x, tensor<1xf32>) -> !x
  %c = norm.l2_normalize %x eps(2.5 as_floor) : (!x) -> !x
  %d = norm.l2_normalize %x, %shared eps(0.5 in_root) across_spatial : (!x, tensor<?xf32>) -> !x
  %e = norm.l2_normalize %x eps(0.5 after_root) across_spatial : (!x) -> !x
  %f = norm.l2_normalize %x, %w eps(9.0 as_floor) across_spatial : (!x, tensor<5xf32>) -> !x
  %vectors = arith.constant dense<[[0.0, 0.0], [3.0e-7, 4.0e-7]]> : !rows
  %zero = norm.l2_normalize %vectors eps(0.0 in_root) : (!rows) -> !rows
  return %a, %b, %c, %d, %e, %f, %zero : !x, !x, !x, !x, !x, !x, !rows
}

// -----

// EXACT
// SIZES: 2x3x9x60 2x6x4
!x = tensor<?x3x?x?xf32>
!q = tensor<2x5x9x11x!quant.uniform<i8<-127:127>:f32, 0.5:7>, #norm.layout<chw4>>
!pooled = tensor<8x5x2x3x!quant.uniform<i8<-127:127>:f32, 0.5:7>, #norm.layout<chw4>>
!y = tensor<8x3x3x7xf32>
func.func @roi_pool(%x: !x, %q: !q, %random: tensor<?x?x4xf32>)
    -> (!y, tensor<8x3x3x7xi32>, !pooled, tensor<?x3x2x2xf32>, !y) {
  // Halves to round, a length of 57, boxes that overhang, are inside out, or are not valid.
  %boxes = arith.constant dense<[
      [0.0, 1.0, 3.0, 13.0, 11.0], [1.0, 0.0, 0.0, 112.0, 16.0], [1.0, -9.0, -5.0, 200.0, 7.0],
      [0.0, 12.0, 9.0, 3.0, 2.0], [2.0, 0.0, 0.0, 8.0, 8.0], [-1.0, 0.0, 0.0, 8.0, 8.0],
      [0.0, 0x7FC00000, 0.0, 8.0, 8.0], [0.0, 0.0, 0.0, 1.0e9, 8.0]]> : tensor<8x5xf32>
  %y, %argmax = norm.roi_pool %x, %boxes bins [3, 7] scale(0.5)
      : (!x, tensor<8x5xf32>) -> (!y, tensor<8x3x3x7xi32>)
  %codes = norm.roi_pool %q, %boxes bins [2, 3] scale(0.5) : (!q, tensor<8x5xf32>) -> !pooled
  %each = norm.roi_pool %x, %random bins [2, 2] scale(4.0)
      : (!x, tensor<?x?x4xf32>) -> tensor<?x3x2x2xf32>
  %holes = norm.sqrt %x : !x
  %skipped = norm.roi_pool %holes, %boxes bins [3, 7] scale(0.5) : (!x, tensor<8x5xf32>) -> !y
  return %y, %argmax, %codes, %each, %skipped
      : !y, tensor<8x3x3x7xi32>, !pooled, tensor<?x3x2x2xf32>, !y
}

// -----

// EXACT
// SIZES: 2x5x3x2 2x33x2x1x3
!x = tensor<?x5x?x?xf16, #norm.layout<chw4>>
!linear = tensor<?x5x?x?xf16>
!hwc = tensor<?x5x?x?xf16, #norm.layout<hwc>>
!hwc8 = tensor<?x5x?x?xf32, #norm.layout<hwc8>>
!chw32 = tensor<?x5x?x?xf16, #norm.layout<chw32>>
!dhwc8 = tensor<?x33x?x1x3xbf16, #norm.layout<dhwc8>>
!cdhw32 = tensor<?x33x?x1x3xbf16, #norm.layout<cdhw32>>
!wc = tensor<2x8x3xf32, #norm.layout<wc>>
!wc8 = tensor<2x8x3xf32, #norm.layout<wc8>>
func.func @convert_layout(%x: !x, %v: !dhwc8, %row: !wc)
    -> (!linear, !hwc, !hwc8, !chw32, !cdhw32, !wc8) {
  %a = norm.convert_layout %x : !x to !linear
  %b = norm.convert_layout %a : !linear to !hwc
  %c = norm.convert_layout %x : !x to !hwc8
  %d = norm.convert_layout %b : !hwc to !chw32
  %e = norm.convert_layout %v : !dhwc8 to !cdhw32
  %f = norm.convert_layout %row : !wc to !wc8
  return %a, %b, %c, %d, %e, %f : !linear, !hwc, !hwc8, !chw32, !cdhw32, !wc8
}

// -----

// EXACT
!x = tensor<200xf32>
!q = tensor<200x!quant.uniform<i8<-127:127>:f32, 0.013:-5>>
!coarse = tensor<200x!quant.uniform<i8:f32, 0.026:9>>
!edges = tensor<8x!quant.uniform<i8:f32, 0.5:1>>
func.func @quantize(%x: !x) -> (!q, !x, tensor<200xf16>, !coarse, !edges, tensor<8xf32>) {
  %q = norm.quantize %x : !x to !q
  %back = norm.dequantize %q : !q to !x
  %half = norm.dequantize %q : !q to tensor<200xf16>
  %again = norm.quantize %q : !q to !coarse
  %special = arith.constant dense<[0.25, 0.75, -1.25, -3.0, 3.0, 0x7F800000, 0xFF800000, 0x7FC00000]>
      : tensor<8xf32>
  %edges = norm.quantize %special : tensor<8xf32> to !edges
  %swish = norm.hardswish %special : tensor<8xf32>
  return %q, %back, %half, %again, %edges, %swish
      : !q, !x, tensor<200xf16>, !coarse, !edges, tensor<8xf32>
}
