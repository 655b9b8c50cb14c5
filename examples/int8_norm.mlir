// The job of TensorRT's int8 instance-norm plugin. Its four ops become one call:
//
//   normc explain examples/int8_norm.mlir --device cuda

!codes = tensor<?x32x16x16x16x!quant.uniform<i8<-127:127>:f32, 0.03125>, #norm.layout<cdhw32>>
!values = tensor<?x32x16x16x16xf32, #norm.layout<cdhw32>>
!channels = tensor<32xf32>

func.func @main(%x: !codes, %scale: !channels, %bias: !channels) -> !codes {
  %real = norm.dequantize %x : !codes to !values
  %normalised = norm.instance_norm %real, %scale, %bias eps(1.0e-5)
      : (!values, !channels, !channels) -> !values
  %activated = norm.leaky_relu %normalised alpha(0.01) : !values
  %y = norm.quantize %activated : !values to !codes
  return %y : !codes
}
