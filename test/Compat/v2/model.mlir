// What version 2 adds to the fused convolution: two residuals, and TensorFloat-32.
!map = tensor<?x8x?x?xf32>
!filter = tensor<8x8x3x3xf32>
!channel = tensor<8xf32>
!coefficients = tensor<?x8x3xf32>

func.func @model(%x: !map, %skip: !map, %filter: !filter) -> (!map, !map) {
  %scale = arith.constant dense<[0.5, 1.0, 0.75, 1.25, 0.5, 1.125, 0.5, 1.0]> : !channel
  %bias = arith.constant dense<[0.25, 0.375, -0.375, -0.25, 0.0, -0.5, 0.5, -0.125]> : !channel
  %first = norm.statistics %x, %scale, %bias : (!map, !channel, !channel) -> !coefficients
  %y, %second, %sum = norm.fused_convolution %filter, %bias
      source(%x apply(%first) plus(%skip) then(leaky_relu 0.25))
      pad_before [1, 1] pad_after [1, 1] tf32 f16_up_to(4096) act(relu) plus(%x) then(leaky_relu 0.5)
      statistics(%scale, %bias)
      : (!filter, !channel, !map, !map, !map, !coefficients, !channel, !channel) -> (!map, !coefficients, !map)
  %z = norm.apply %y, %second : (!map, !coefficients) -> !map
  return %z, %sum : !map, !map
}
