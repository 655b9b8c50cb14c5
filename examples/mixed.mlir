// Norm ops in a loop, between ops of other dialects. docs/embedding.md lowers and runs this.

!image = tensor<1x5x1x?xf32>
!channels = tensor<5xf32>
!filter = tensor<5x5x1x1xf32>

// A convolution, a norm and a relu become one model, with the norm and the relu fused.
func.func private @block(%x: !image) -> !image {
  %filter = arith.constant dense<[
      [[[1.0]], [[2.0]], [[0.0]], [[0.0]], [[0.0]]],
      [[[0.0]], [[1.0]], [[-2.0]], [[0.0]], [[0.0]]],
      [[[0.0]], [[0.0]], [[1.0]], [[3.0]], [[0.0]]],
      [[[0.0]], [[0.0]], [[0.0]], [[1.0]], [[-3.0]]],
      [[[4.0]], [[0.0]], [[0.0]], [[0.0]], [[1.0]]]]> : !filter
  %scale = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : !channels
  %bias = arith.constant dense<0.5> : !channels
  %mixed = norm.convolution %x, %filter : (!image, !filter) -> !image
  %normalised = norm.instance_norm %mixed, %scale, %bias : (!image, !channels, !channels) -> !image
  %y = norm.relu %normalised : !image
  return %y : !image
}

func.func private @refine(%x: !image, %rounds: index) -> !image {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %round = %zero to %rounds step %one iter_args(%current = %x) -> !image {
    %update = func.call @block(%current) : (!image) -> !image
    %difference = linalg.sub ins(%update, %current : !image, !image) outs(%update : !image) -> !image
    %next = norm.leaky_relu %difference alpha(0.25) : !image
    scf.yield %next : !image
  }
  return %y : !image
}

func.func private @printMemrefF32(tensor<*xf32>)

func.func @main() -> i32 {
  %data = arith.constant dense<[[
      [[1.0, 2.0, 4.0, 8.0]], [[3.0, -1.0, 0.0, 2.0]], [[-2.0, 5.0, 1.0, 0.0]],
      [[0.0, 1.0, -3.0, 6.0]], [[7.0, 2.0, 2.0, -4.0]]]]> : tensor<1x5x1x4xf32>
  %x = tensor.cast %data : tensor<1x5x1x4xf32> to !image
  %rounds = arith.constant 3 : index
  %y = call @refine(%x, %rounds) : (!image, index) -> !image
  %unranked = tensor.cast %y : !image to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  %status = arith.constant 0 : i32
  return %status : i32
}
