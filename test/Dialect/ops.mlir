// RUN: norm-opt %s | norm-opt | FileCheck %s
// RUN: norm-opt %s --mlir-print-op-generic | norm-opt | FileCheck %s
// RUN: norm-opt %s --emit-bytecode | norm-opt | FileCheck %s

!x = tensor<2x4x8xf32>
!c = tensor<4xf32>
!q = tensor<2x4x8x!quant.uniform<i8<-127:127>:f32, 0.5:3>>

// CHECK-LABEL: @instance_norm_hides_defaults
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{.*}}, %[[S:[a-z0-9_]+]]: {{.*}}, %[[B:[a-z0-9_]+]]:
// CHECK: norm.instance_norm %[[X]], %[[S]], %[[B]] : (tensor<2x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4x8xf32>
func.func @instance_norm_hides_defaults(%x: !x, %s: !c, %b: !c) -> !x {
  %y = norm.instance_norm %x, %s, %b eps(1.0e-5) : (!x, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: @instance_norm_with_every_clause
// CHECK-SAME: (%[[R:[a-z0-9_]+]]:
// CHECK: norm.instance_norm {{.*}} eps(0.000000e+00) groups(2) act(leaky_relu -2.500000e-01) plus(%[[R]]) then(hardswish) :
func.func @instance_norm_with_every_clause(%r: !x, %x: !x, %c: !c) -> !x {
  %y = norm.instance_norm %x, %c, %c eps(0.0) groups(2) act(leaky_relu -0.25) plus(%r) then(hardswish)
      : (!x, !c, !c, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @instance_norm_keeps_every_bit_of_a_slope
// CHECK: act(leaky_relu 0.123456791)
func.func @instance_norm_keeps_every_bit_of_a_slope(%x: !x, %c: !c) -> !q {
  %y = norm.instance_norm %x, %c, %c act(leaky_relu 0.123456791) : (!x, !c, !c) -> !q
  return %y : !q
}

// CHECK-LABEL: @instance_norm_with_dynamic_sizes
// CHECK: norm.instance_norm {{.*}} groups(3) : (tensor<?x?x?xbf16>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x?x?xbf16>
func.func @instance_norm_with_dynamic_sizes(%x: tensor<?x?x?xbf16>, %c: tensor<?xf16>) {
  norm.instance_norm %x, %c, %c groups(3) : (tensor<?x?x?xbf16>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x?x?xbf16>
  return
}

// CHECK-LABEL: @conversions
// CHECK: norm.convert_layout %{{[a-z0-9_]+}} : tensor<2x4x8xf32> to tensor<2x4x8xf16, #norm.layout<wc8>>
// CHECK: norm.cast %{{[a-z0-9_]+}} : tensor<2x4x8xf32> to tensor<2x4x8xbf16>
// CHECK: %[[Q:[a-z0-9_]+]] = norm.quantize %{{[a-z0-9_]+}} : tensor<2x4x8xf32> to tensor<2x4x8x!quant.uniform<i8<-127:127>:f32, 5.000000e-01:3>>
// CHECK: norm.dequantize %[[Q]] : {{.*}} to tensor<2x4x8xf32>
// CHECK: norm.copy %{{[a-z0-9_]+}} : tensor<2x4x8xf32>{{$}}
func.func @conversions(%x: !x) {
  norm.convert_layout %x : !x to tensor<2x4x8xf16, #norm.layout<wc8>>
  norm.cast %x : !x to tensor<2x4x8xbf16>
  %q = norm.quantize %x : !x to !q
  norm.dequantize %q : !q to !x
  norm.copy %x : !x
  return
}

// CHECK-LABEL: @activations
// CHECK: norm.relu %{{[a-z0-9_]+}} : tensor<2x4x8xf32>{{$}}
// CHECK: norm.leaky_relu %{{[a-z0-9_]+}} alpha(2.500000e-01) : tensor<2x4x8xf32>
// CHECK: norm.hardswish %{{[a-z0-9_]+}} : tensor<2x4x8xf32> -> tensor<2x4x8xf16>
// CHECK: norm.silu
// CHECK: norm.sigmoid
// CHECK: norm.tanh %{{[a-z0-9_]+}} : tensor<f32>
func.func @activations(%x: !x, %scalar: tensor<f32>) {
  norm.relu %x : !x -> !x
  norm.leaky_relu %x alpha(0.25) : !x
  norm.hardswish %x : !x -> tensor<2x4x8xf16>
  norm.silu %x : !x
  norm.sigmoid %x : !x
  norm.tanh %scalar : tensor<f32>
  return
}

// CHECK-LABEL: @binary_ops
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{.*}}, %[[B:[a-z0-9_]+]]:
// CHECK: norm.add %[[X]], %[[B]] act(relu) : (tensor<2x4x8xf32>, tensor<1x4x1xf16>) -> tensor<2x4x8xf32>
// CHECK: norm.sub %[[B]], %[[X]] act(silu) :
// CHECK: norm.mul %[[X]], %[[X]] act(sigmoid) :
// CHECK: norm.div %[[X]], %[[X]] act(tanh) :
// CHECK: norm.prelu %[[X]], %[[B]] :
func.func @binary_ops(%x: !x, %b: tensor<1x4x1xf16>) {
  norm.add %x, %b act(relu) : (!x, tensor<1x4x1xf16>) -> !x
  norm.sub %b, %x act(silu) : (tensor<1x4x1xf16>, !x) -> !x
  norm.mul %x, %x act(sigmoid) : (!x, !x) -> !x
  norm.div %x, %x act(tanh) : (!x, !x) -> !x
  norm.prelu %x, %b : (!x, tensor<1x4x1xf16>) -> !x
  return
}

// CHECK-LABEL: @convolution
// CHECK: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} : ({{.*}}) -> tensor<2x4x6xf32>
// CHECK: norm.convolution %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} strides [2] dilations [3] pad_before [1] pad_after [2] groups(2) tf32 act(relu) : ({{.*}}) -> tensor<2x4x3xf32>
func.func @convolution(%x: !x, %w: tensor<4x4x3xf32>, %grouped: tensor<4x2x3xf32>, %b: !c) {
  norm.convolution %x, %w groups(1) : (!x, tensor<4x4x3xf32>) -> tensor<2x4x6xf32>
  norm.convolution %x, %grouped, %b strides [2] dilations [3] pad_before [1] pad_after [2] groups(2) tf32 act(relu)
      : (!x, tensor<4x2x3xf32>, !c) -> tensor<2x4x3xf32>
  return
}

// CHECK-LABEL: @convolution_transpose
// CHECK: norm.convolution_transpose {{.*}} strides [2] pad_before [1] pad_after [1] output_padding [1] groups(2) : ({{.*}}) -> tensor<2x6x16xf32>
func.func @convolution_transpose(%x: !x, %w: tensor<4x3x3xf32>) {
  norm.convolution_transpose %x, %w strides [2] pad_before [1] pad_after [1] output_padding [1] groups(2)
      : (!x, tensor<4x3x3xf32>) -> tensor<2x6x16xf32>
  return
}

// The last one's fourth window would start in the padding.
// CHECK-LABEL: @pool
// CHECK: norm.pool max %{{[a-z0-9_]+}} taps [3] strides [2] : ({{.*}}) -> tensor<2x4x3xf32>
// CHECK: norm.pool average %{{[a-z0-9_]+}} taps [3] strides [2] ceil : ({{.*}}) -> tensor<2x4x4xf32>
// CHECK: norm.pool average_with_padding %{{[a-z0-9_]+}} taps [3] strides [3] pad_before [1] pad_after [1] ceil : ({{.*}}) -> tensor<2x4x3xf32>
func.func @pool(%x: !x) {
  norm.pool max %x taps [3] strides [2] : (!x) -> tensor<2x4x3xf32>
  norm.pool average %x taps [3] strides [2] ceil : (!x) -> tensor<2x4x4xf32>
  norm.pool average_with_padding %x taps [3] strides [3] pad_before [1] pad_after [1] ceil : (!x) -> tensor<2x4x3xf32>
  return
}

// CHECK-LABEL: @concat
// CHECK: norm.concat %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} axis(1) : (tensor<2x4x8xf32>, tensor<?x3x?xf32>) -> tensor<2x7x8xf32>
func.func @concat(%x: !x, %other: tensor<?x3x?xf32>) {
  norm.concat %x, %other axis(1) : (!x, tensor<?x3x?xf32>) -> tensor<2x7x8xf32>
  return
}

// CHECK-LABEL: @pad
// CHECK-SAME: %[[M:[a-z0-9_]+]]: index, %[[N:[a-z0-9_]+]]: index
// CHECK: norm.pad constant %{{[a-z0-9_]+}} before [0, 0, -1] after [0, 0, 1] value(2.000000e+00) : tensor<2x4x8xf32>{{$}}
// CHECK: norm.pad reflect %{{[a-z0-9_]+}} before [0, 0, %[[M]]] after [0, 0, %[[N]]] : tensor<2x4x8xf32> -> tensor<2x4x?xf32>
func.func @pad(%x: !x, %m: index, %n: index) {
  norm.pad constant %x before [0, 0, -1] after [0, 0, 1] value(2.0) : !x
  norm.pad reflect %x before [0, 0, %m] after [0, 0, %n] : !x -> tensor<2x4x?xf32>
  return
}

// CHECK-LABEL: @pad_with_negative_zero
// CHECK: value(-0.000000e+00)
func.func @pad_with_negative_zero(%x: !x) {
  norm.pad constant %x before [0, 0, -1] after [0, 0, 1] value(-0.0) : !x
  return
}

// CHECK-LABEL: @reshape
// CHECK: norm.reshape %{{[a-z0-9_]+}} : tensor<2x4x8xf32> -> tensor<64xf32>
// CHECK: norm.reshape %{{[a-z0-9_]+}} sizes(%{{[a-z0-9_]+}}) : tensor<2x4x8xf32> -> tensor<?x8xf32>
func.func @reshape(%x: !x, %n: index) {
  norm.reshape %x : !x -> tensor<64xf32>
  norm.reshape %x sizes(%n) : !x -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @resize
// CHECK: norm.resize nearest_floor asymmetric %{{[a-z0-9_]+}} : tensor<2x4x8xf32> -> tensor<2x4x16xf32>
// CHECK: norm.resize linear align_corners %{{[a-z0-9_]+}} sizes(%{{[a-z0-9_]+}}) scales [1.500000e+00] : tensor<2x4x8xf32> -> tensor<2x4x?xf32>
func.func @resize(%x: !x, %n: index) {
  norm.resize nearest_floor asymmetric %x : !x -> tensor<2x4x16xf32>
  norm.resize linear align_corners %x sizes(%n) scales [1.5] : !x -> tensor<2x4x?xf32>
  return
}

// CHECK-LABEL: @quantize_of_codes
// CHECK: norm.quantize %{{[a-z0-9_]+}} : {{.*}}5.000000e-01:3>> to tensor<2x4x8x!quant.uniform<i8:f32, 2.000000e+00>>
func.func @quantize_of_codes(%q: !q) {
  norm.quantize %q : !q to tensor<2x4x8x!quant.uniform<i8:f32, 2.0>>
  return
}

// CHECK-LABEL: @l2_normalize
// CHECK-SAME: (%[[X:[a-z0-9_]+]]: {{[^%]*}}, %[[W:[a-z0-9_]+]]: {{[^%]*}}, %[[ONE:[a-z0-9_]+]]:
// CHECK-NEXT: norm.l2_normalize %[[X]] eps(0.000000e+00 in_root) : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
// CHECK-NEXT: norm.l2_normalize %[[X]], %[[W]] eps(2.500000e-01 after_root) :
// CHECK-NEXT: norm.l2_normalize %[[X]], %[[ONE]] eps(5.000000e-01 as_floor) across_spatial :
func.func @l2_normalize(%x: !x, %w: !c, %one: tensor<1xf16>) {
  norm.l2_normalize %x eps(0.0 in_root) : (!x) -> !x
  norm.l2_normalize %x, %w eps(0.25 after_root) : (!x, !c) -> !x
  norm.l2_normalize %x, %one eps(0.5 as_floor) across_spatial : (!x, tensor<1xf16>) -> !x
  return
}

// CHECK-LABEL: @l2_normalize_with_dynamic_channels
// CHECK-NEXT: norm.l2_normalize {{.*}} : (tensor<?x?xbf16>, tensor<4xf32>) -> tensor<?x?xbf16>
func.func @l2_normalize_with_dynamic_channels(%x: tensor<?x?xbf16>, %w: !c) {
  norm.l2_normalize %x, %w eps(0.0 in_root) : (tensor<?x?xbf16>, !c) -> tensor<?x?xbf16>
  return
}

// CHECK-LABEL: @roi_pool
// CHECK-NEXT: norm.roi_pool %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} bins [7, 3] : ({{.*}}, tensor<?x5xf32>) -> tensor<?x4x7x3xf16>{{$}}
// CHECK-NEXT: norm.roi_pool {{.*}} bins [1, 1] scale(6.250000e-02) : ({{.*}}, tensor<2x3x4xf32>) -> (tensor<6x4x1x1xf16>, tensor<6x4x1x1xi32>)
!map = tensor<2x4x?x?xf16>
func.func @roi_pool(%x: !map, %indexed: tensor<?x5xf32>, %per_image: tensor<2x3x4xf32>) {
  norm.roi_pool %x, %indexed bins [7, 3] scale(1.0) : (!map, tensor<?x5xf32>) -> tensor<?x4x7x3xf16>
  norm.roi_pool %x, %per_image bins [1, 1] scale(0.0625)
      : (!map, tensor<2x3x4xf32>) -> (tensor<6x4x1x1xf16>, tensor<6x4x1x1xi32>)
  return
}

// CHECK-LABEL: @roi_pool_keeps_a_layout_or_drops_it
// CHECK-NEXT: norm.roi_pool {{.*}} -> tensor<3x5x2x2x!quant.uniform<i8:f32, 5.000000e-01>, #norm.layout<chw4>>
// CHECK-NEXT: norm.roi_pool {{.*}} -> tensor<3x5x2x2x!quant.uniform<i8:f32, 5.000000e-01>>
!code = !quant.uniform<i8:f32, 0.5>
!chw4 = tensor<1x5x8x8x!code, #norm.layout<chw4>>
func.func @roi_pool_keeps_a_layout_or_drops_it(%x: !chw4, %boxes: tensor<3x5xf32>) {
  norm.roi_pool %x, %boxes bins [2, 2] : (!chw4, tensor<3x5xf32>) -> tensor<3x5x2x2x!code, #norm.layout<chw4>>
  norm.roi_pool %x, %boxes bins [2, 2] : (!chw4, tensor<3x5xf32>) -> tensor<3x5x2x2x!code>
  return
}

!coefficients = tensor<2x4x3xf32>

// CHECK-LABEL: @halves_of_a_norm
// CHECK: %[[C:[a-z0-9_]+]] = norm.statistics {{.*}} eps(2.500000e-01) groups(2) : {{.*}} -> tensor<2x4x3xf32>
// CHECK: norm.apply %{{[a-z0-9_]+}}, %[[C]] act(relu) plus(%{{[a-z0-9_]+}}) then(tanh) :
func.func @halves_of_a_norm(%x: !x, %s: !c) -> !x {
  %c = norm.statistics %x, %s, %s eps(0.25) groups(2) : (!x, !c, !c) -> !coefficients
  %y = norm.apply %x, %c act(relu) plus(%x) then(tanh) : (!x, !coefficients, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @fused_convolution_hides_defaults
// CHECK: norm.fused_convolution transposed %{{[a-z0-9_]+}} source(%{{[a-z0-9_]+}}) : (
func.func @fused_convolution_hides_defaults(%x: !x, %w: tensor<4x6x2xf16>) -> tensor<2x6x9xbf16> {
  %y = norm.fused_convolution transposed %w source(%x) eps(1.0e-5) : (tensor<4x6x2xf16>, !x) -> tensor<2x6x9xbf16>
  return %y : tensor<2x6x9xbf16>
}

// CHECK-LABEL: @fused_convolution_with_every_clause
// CHECK-SAME: (%[[W:[a-z0-9_]+]]: {{[^,]*}}, %[[B:[a-z0-9_]+]]: {{[^,]*}}, %[[X:[a-z0-9_]+]]: {{[^,]*}}, %[[C:[a-z0-9_]+]]: {{[^,]*}}, %[[S:[a-z0-9_]+]]:
// CHECK: norm.fused_convolution %[[W]], %[[B]] source(%[[X]] apply(%[[C]]) act(relu) repeat [2]) source(%[[X]] apply(%[[C]]) act(leaky_relu 5.000000e-01) repeat [2])
// CHECK-SAME: strides [2] dilations [2] pad_before [1] pad_after [2] pad reflect act(silu) statistics(%[[S]], %[[B]]) eps(2.500000e-01) groups(2) :
func.func @fused_convolution_with_every_clause(%w: tensor<4x8x3xf16>, %b: !c, %x: !x, %c: !coefficients, %s: !c) {
  %y, %next = norm.fused_convolution %w, %b
      source(%x apply(%c) act(relu) repeat [2]) source(%x apply(%c) act(leaky_relu 0.5) repeat [2])
      strides [2] dilations [2] pad_before [1] pad_after [2] pad reflect act(silu)
      statistics(%s, %b) eps(0.25) groups(2)
      : (tensor<4x8x3xf16>, !c, !x, !coefficients, !x, !coefficients, !c, !c)
      -> (tensor<2x4x8xf16, #norm.layout<wc8>>, !coefficients)
  return
}

// CHECK-LABEL: @functions
// CHECK-NEXT: norm.exp %{{.*}} : tensor<2x4x8xf32>
// CHECK-NEXT: norm.sqrt
// CHECK-NEXT: norm.clip %{{.*}} to(0xFF800000, 6.000000e+00) :
// CHECK-NEXT: norm.min
// CHECK-NEXT: norm.max
// CHECK-NEXT: norm.pow
// CHECK-NEXT: norm.hard_sigmoid %{{.*}} alpha(2.500000e-01) beta(5.000000e-01) : tensor<2x4x8xf32> -> tensor<2x4x8xf16>
func.func @functions(%x: !x) -> tensor<2x4x8xf16> {
  %a = norm.exp %x : !x
  %b = norm.sqrt %a : !x
  %c = norm.clip %b to(0xFF800000, 6.0) : !x
  %d = norm.min %c, %x : (!x, !x) -> !x
  %e = norm.max %d, %x : (!x, !x) -> !x
  %f = norm.pow %e, %x : (!x, !x) -> !x
  %y = norm.hard_sigmoid %f alpha(0.25) beta(0.5) : !x -> tensor<2x4x8xf16>
  return %y : tensor<2x4x8xf16>
}

// CHECK-LABEL: @reduce_and_softmax
// CHECK-NEXT: norm.softmax %{{.*}} axis(1) : tensor<2x4x8xf32>
// CHECK-NEXT: norm.reduce l2 %{{.*}} axes [0, 2] : tensor<2x4x8xf32> -> tensor<1x4x1xf32>
func.func @reduce_and_softmax(%x: !x) -> tensor<1x4x1xf32> {
  %s = norm.softmax %x axis(1) : !x
  %y = norm.reduce l2 %s axes [0, 2] : !x -> tensor<1x4x1xf32>
  return %y : tensor<1x4x1xf32>
}

// CHECK-LABEL: @matmul
// CHECK-NEXT: norm.matmul %{{.*}}, %{{.*}}, %{{.*}} transpose_lhs transpose_rhs tf32 act(relu) :
func.func @matmul(%x: !x, %w: tensor<4x4xf32>, %b: !c) -> tensor<2x8x4xf32> {
  %y = norm.matmul %x, %w, %b transpose_lhs transpose_rhs tf32 act(relu)
      : (!x, tensor<4x4xf32>, !c) -> tensor<2x8x4xf32>
  return %y : tensor<2x8x4xf32>
}

// CHECK-LABEL: @transpose_and_strided_copy
// CHECK-NEXT: norm.transpose %{{.*}} axes [2, 0, 1] : tensor<2x4x8xf32> -> tensor<8x2x4xf32>
// CHECK-NEXT: norm.strided_copy %{{.*}} starts [%{{.*}}, 0, 3] steps [2, 1, -1] sizes(%{{.*}}) : tensor<8x2x4xf32> -> tensor<?x6x4xf32>
func.func @transpose_and_strided_copy(%x: !x, %n: index) -> tensor<?x6x4xf32> {
  %t = norm.transpose %x axes [2, 0, 1] : !x -> tensor<8x2x4xf32>
  %y = norm.strided_copy %t starts [%n, 0, 3] steps [2, 1, -1] sizes(%n)
      : tensor<8x2x4xf32> -> tensor<?x6x4xf32>
  return %y : tensor<?x6x4xf32>
}
