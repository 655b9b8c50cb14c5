// RUN: norm-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{the layout hwc8 is for rank 4, not 3}}
func.func private @layout_of_another_rank(tensor<1x8x4xf32, #norm.layout<hwc8>>)

// -----

// expected-error @+1 {{needs a static, positive number of channels}}
func.func private @layout_with_dynamic_channels(tensor<1x?x4x4xf32, #norm.layout<hwc>>)

// -----

// expected-error @+1 {{needs a static, positive number of channels}}
func.func private @layout_without_channels(tensor<1x0x4x4xf32, #norm.layout<chw4>>)

// -----

func.func @instance_norm_c1_low(%x: tensor<1x4xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{input has rank 2 but must have rank 3 to 5}}
  norm.instance_norm %x, %s, %b : (tensor<1x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4xf32>
  return
}

// -----

func.func @instance_norm_c1_high(%x: tensor<1x4x1x1x1x1xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{input has rank 6 but must have rank 3 to 5}}
  norm.instance_norm %x, %s, %b : (tensor<1x4x1x1x1x1xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x1x1x1x1xf32>
  return
}

// -----

func.func @instance_norm_c2_scale(%x: tensor<1x4x8xf32>, %s: tensor<3xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{scale has 3 elements but there are 4 channels}}
  norm.instance_norm %x, %s, %b : (tensor<1x4x8xf32>, tensor<3xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c2_bias(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<5xf32>) {
  // expected-error @+1 {{bias has 5 elements but there are 4 channels}}
  norm.instance_norm %x, %s, %b : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<5xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c3_negative(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{epsilon must be finite and not negative}}
  norm.instance_norm %x, %s, %b eps(-1.0) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c3_nan(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{epsilon must be finite and not negative}}
  norm.instance_norm %x, %s, %b eps(0x7FC00000) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c4(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{3 groups do not divide the channels}}
  norm.instance_norm %x, %s, %b groups(3) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c4_zero(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{0 groups do not divide the channels}}
  norm.instance_norm %x, %s, %b groups(0) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c5_type(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>, %r: tensor<1x4x8xf16>) {
  // expected-error @+1 {{residual is 'tensor<1x4x8xf16>' but the result is 'tensor<1x4x8xf32>'}}
  norm.instance_norm %x, %s, %b plus(%r) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>, tensor<1x4x8xf16>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_c5_final_activation(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{has a final activation but no residual}}
  norm.instance_norm %x, %s, %b then(relu) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @instance_norm_changes_shape(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{but its operands give the sizes 1x4x8}}
  norm.instance_norm %x, %s, %b : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x9xf32>
  return
}

// -----

func.func @instance_norm_changes_layout(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{operand 0 is linear but the result is wc; only norm.convert_layout changes a layout}}
  norm.instance_norm %x, %s, %b : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32, #norm.layout<wc>>
  return
}

// -----

func.func @slope_beyond_f32(%x: tensor<1x4x8xf32>, %s: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{in leaky_relu, alpha must be finite}}
  norm.instance_norm %x, %s, %b act(leaky_relu 1.0e39) : (tensor<1x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @leaky_relu_infinite_alpha(%x: tensor<4xf32>) {
  // expected-error @+1 {{alpha must be finite}}
  norm.leaky_relu %x alpha(0x7F800000) : tensor<4xf32>
  return
}

// -----

func.func @element_f64(%x: tensor<4xf64>) {
  // expected-error @+1 {{operand #0 must be ranked tensor of f32, f16 or bf16 or per-tensor quantised int8}}
  norm.relu %x : tensor<4xf64>
  return
}

// -----

func.func @element_unsigned(%x: tensor<4x!quant.uniform<u8:f32,0.5>>) {
  // expected-error @+1 {{per-tensor quantised int8}}
  norm.relu %x : tensor<4x!quant.uniform<u8:f32,0.5>>
  return
}

// -----

func.func @element_per_axis(%x: tensor<2x!quant.uniform<i8:f32:0,{0.5,0.25}>>) {
  // expected-error @+1 {{per-tensor quantised int8}}
  norm.relu %x : tensor<2x!quant.uniform<i8:f32:0,{0.5,0.25}>>
  return
}

// -----

func.func @rank_above_limit(%x: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{has a tensor of rank 9, above the limit of 8}}
  norm.relu %x : tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @element_count_overflows(%x: tensor<4294967296x4294967296xf32>) {
  // expected-error @+1 {{has a tensor of more than 2^44 elements}}
  norm.relu %x : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @foreign_encoding(%x: tensor<4xf32,"sparse">) {
  // expected-error @+1 {{has a tensor whose encoding is no layout}}
  norm.relu %x : tensor<4xf32,"sparse">
  return
}

// -----

func.func @convert_layout_changes_shape(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{but its operands give the sizes 1x4x8}}
  norm.convert_layout %x : tensor<1x4x8xf32> to tensor<1x8x4xf32, #norm.layout<wc>>
  return
}

// -----

func.func @cast_changes_layout(%x: tensor<1x4x8xf32, #norm.layout<wc>>) {
  // expected-error @+1 {{operand 0 is wc but the result is linear}}
  norm.cast %x : tensor<1x4x8xf32, #norm.layout<wc>> to tensor<1x4x8xf16>
  return
}

// -----

func.func @quantize_to_float(%x: tensor<4xf32>) {
  // expected-error @+1 {{result #0 must be ranked tensor of per-tensor quantised int8}}
  norm.quantize %x : tensor<4xf32> to tensor<4xf16>
  return
}

// -----

func.func @add_ranks_differ(%a: tensor<1x4x8xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{operands have ranks 3 and 1}}
  norm.add %a, %b : (tensor<1x4x8xf32>, tensor<8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @add_sizes_conflict(%a: tensor<1x4x8xf32>, %b: tensor<1x2x8xf32>) {
  // expected-error @+1 {{cannot broadcast}}
  norm.add %a, %b : (tensor<1x4x8xf32>, tensor<1x2x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @add_layouts_differ(%a: tensor<1x4x8xf32, #norm.layout<wc>>, %b: tensor<1x4x8xf32, #norm.layout<wc8>>) {
  // expected-error @+1 {{operand 1 is wc8 but the result is wc}}
  norm.add %a, %b : (tensor<1x4x8xf32, #norm.layout<wc>>, tensor<1x4x8xf32, #norm.layout<wc8>>) -> tensor<1x4x8xf32, #norm.layout<wc>>
  return
}

// -----

func.func @add_broadcast_not_linear(%a: tensor<1x4x8xf32, #norm.layout<wc>>, %b: tensor<1x4x1xf32, #norm.layout<wc>>) {
  // expected-error @+1 {{operand 1 must be linear, but is wc}}
  norm.add %a, %b : (tensor<1x4x8xf32, #norm.layout<wc>>, tensor<1x4x1xf32, #norm.layout<wc>>) -> tensor<1x4x8xf32, #norm.layout<wc>>
  return
}

// -----

func.func @convolution_c1_rank(%x: tensor<1x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error @+1 {{input has rank 2 but must have rank 3 to 5}}
  norm.convolution %x, %w : (tensor<1x4xf32>, tensor<2x4xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @convolution_c1_filter_rank(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{must be static, not empty, and of rank 3}}
  norm.convolution %x, %w : (tensor<1x4x8xf32>, tensor<2x4x3x3xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_c1_dynamic_filter(%x: tensor<1x4x8xf32>, %w: tensor<2x4x?xf32>) {
  // expected-error @+1 {{must be static, not empty, and of rank 3}}
  norm.convolution %x, %w : (tensor<1x4x8xf32>, tensor<2x4x?xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_c2_count(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @+1 {{strides has 2 entries but there are 1 spatial axes}}
  norm.convolution %x, %w strides [1, 1] : (tensor<1x4x8xf32>, tensor<2x4x3xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_c2_zero_stride(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @+1 {{strides has the entry 0, which is not in 1 to 2^18}}
  norm.convolution %x, %w strides [0] : (tensor<1x4x8xf32>, tensor<2x4x3xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_c2_negative_padding(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @+1 {{pad_after has the entry -1, which is not in 0 to 2^18}}
  norm.convolution %x, %w pad_after [-1] : (tensor<1x4x8xf32>, tensor<2x4x3xf32>) -> tensor<1x2x5xf32>
  return
}

// -----

func.func @convolution_c3_groups(%x: tensor<1x4x8xf32>, %w: tensor<3x2x3xf32>) {
  // expected-error @+1 {{2 groups do not divide the filter}}
  norm.convolution %x, %w groups(2) : (tensor<1x4x8xf32>, tensor<3x2x3xf32>) -> tensor<1x3x6xf32>
  return
}

// -----

func.func @convolution_c3_channels(%x: tensor<1x4x8xf32>, %w: tensor<2x3x3xf32>) {
  // expected-error @+1 {{input has 4 channels but the filter takes 3}}
  norm.convolution %x, %w : (tensor<1x4x8xf32>, tensor<2x3x3xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_c4(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{bias has 4 elements but there are 2 channels}}
  norm.convolution %x, %w, %b : (tensor<1x4x8xf32>, tensor<2x4x3xf32>, tensor<4xf32>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_window_too_large(%x: tensor<1x4x8xf32>, %w: tensor<2x4x9xf32>) {
  // expected-error @+1 {{is too small for the window}}
  norm.convolution %x, %w strides [2] : (tensor<1x4x8xf32>, tensor<2x4x9xf32>) -> tensor<1x2x?xf32>
  return
}

// -----

func.func @convolution_wrong_result(%x: tensor<?x4x8xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @+1 {{but its operands give the sizes ?x2x6}}
  norm.convolution %x, %w : (tensor<?x4x8xf32>, tensor<2x4x3xf32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @convolution_filter_not_linear(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32, #norm.layout<wc>>) {
  // expected-error @+1 {{operand 1 must be linear, but is wc}}
  norm.convolution %x, %w : (tensor<1x4x8xf32>, tensor<2x4x3xf32, #norm.layout<wc>>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_filter_of_another_type(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf16>) {
  // expected-error @+1 {{have same element type}}
  norm.convolution %x, %w : (tensor<1x4x8xf32>, tensor<2x4x3xf16>) -> tensor<1x2x6xf32>
  return
}

// -----

func.func @convolution_transpose_c3(%x: tensor<1x4x8xf32>, %w: tensor<2x4x3xf32>) {
  // expected-error @+1 {{input has 4 channels but the filter takes 2}}
  norm.convolution_transpose %x, %w : (tensor<1x4x8xf32>, tensor<2x4x3xf32>) -> tensor<1x4x10xf32>
  return
}

// -----

func.func @convolution_transpose_c5(%x: tensor<1x4x8xf32>, %w: tensor<4x2x2xf32>) {
  // expected-error @+1 {{output padding 2 must be less than the stride or the dilation}}
  norm.convolution_transpose %x, %w strides [2] output_padding [2] : (tensor<1x4x8xf32>, tensor<4x2x2xf32>) -> tensor<1x2x18xf32>
  return
}

// -----

func.func @pool_tap_count(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{the window has 2 entries but there are 1 spatial axes}}
  norm.pool max %x taps [2, 2] : (tensor<1x4x8xf32>) -> tensor<1x4x7xf32>
  return
}

// -----

func.func @pool_window_too_large(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{is too small for the window}}
  norm.pool max %x taps [9] : (tensor<1x4x8xf32>) -> tensor<1x4x?xf32>
  return
}

// -----

func.func @concat_axis(%a: tensor<1x4x8xf32>, %b: tensor<1x4x8xf32>) {
  // expected-error @+1 {{axis 3 is not one of}}
  norm.concat %a, %b axis(3) : (tensor<1x4x8xf32>, tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @concat_sizes_conflict(%a: tensor<1x4x8xf32>, %b: tensor<1x4x7xf32>) {
  // expected-error @+1 {{cannot join}}
  norm.concat %a, %b axis(1) : (tensor<1x4x8xf32>, tensor<1x4x7xf32>) -> tensor<1x8x8xf32>
  return
}

// -----

func.func @concat_of_nothing() {
  // expected-error @+1 {{expected 1 or more operands}}
  norm.concat axis(0) : () -> tensor<0xf32>
  return
}

// -----

func.func @pad_amount_count(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{needs amounts before and after each axis}}
  norm.pad edge %x before [1] after [1] : tensor<1x4x8xf32> -> tensor<1x4x10xf32>
  return
}

// -----

func.func @pad_crops_too_much(%x: tensor<8xf32>) {
  // expected-error @+1 {{crops more than there is}}
  norm.pad edge %x before [-5] after [-4] : tensor<8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @reshape_element_count(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{cannot reshape}}
  norm.reshape %x : tensor<1x4x8xf32> -> tensor<33xf32>
  return
}

// -----

func.func @reshape_not_linear(%x: tensor<1x4x8xf32, #norm.layout<wc>>) {
  // expected-error @+1 {{needs linear tensors}}
  norm.reshape %x : tensor<1x4x8xf32, #norm.layout<wc>> -> tensor<32xf32>
  return
}

// -----

func.func @reshape_missing_size(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{sizes has 0 values for 1 dynamic entries}}
  norm.reshape %x : tensor<1x4x8xf32> -> tensor<?xf32>
  return
}

// -----

func.func @resize_changes_rank(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{cannot change the rank}}
  norm.resize linear half_pixel %x : tensor<1x4x8xf32> -> tensor<1x4x8x2xf32>
  return
}

// -----

func.func @resize_changes_channels(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{but its operands give the sizes 1x4x16}}
  norm.resize linear half_pixel %x : tensor<1x4x8xf32> -> tensor<1x8x16xf32>
  return
}

// -----

func.func @resize_zero_scale(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{needs one positive scale for each spatial axis}}
  norm.resize linear half_pixel %x scales [0.0] : tensor<1x4x8xf32> -> tensor<1x4x16xf32>
  return
}

// -----

func.func @resize_missing_size(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{sizes has 0 values for 1 dynamic entries}}
  norm.resize linear half_pixel %x : tensor<1x4x8xf32> -> tensor<1x4x?xf32>
  return
}

// -----

func.func @l2_normalize_c1(%x: tensor<4xf32>) {
  // expected-error @+1 {{input has rank 1 but must have rank 2 or more}}
  norm.l2_normalize %x eps(0.0 in_root) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @l2_normalize_c2(%x: tensor<1x4x8xf32>, %w: tensor<3xf32>) {
  // expected-error @+1 {{weight has 3 elements but there are 4 channels}}
  norm.l2_normalize %x, %w eps(0.0 in_root) : (tensor<1x4x8xf32>, tensor<3xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @l2_normalize_c3_negative(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{epsilon must be finite and not negative}}
  norm.l2_normalize %x eps(-1.0 in_root) : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @l2_normalize_c3_nan(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{epsilon must be finite and not negative}}
  norm.l2_normalize %x eps(0x7FC00000 in_root) : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @l2_normalize_of_codes(%x: tensor<1x4x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @+1 {{operand #0 must be ranked tensor of f32, f16 or bf16}}
  norm.l2_normalize %x eps(0.0 in_root) : (tensor<1x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @l2_normalize_to_another_type(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{all of {input, result} have same element type}}
  norm.l2_normalize %x eps(0.0 in_root) : (tensor<1x4x8xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @l2_normalize_to_another_layout(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{only norm.convert_layout changes a layout}}
  norm.l2_normalize %x eps(0.0 in_root) : (tensor<1x4x8xf32>) -> tensor<1x4x8xf32, #norm.layout<wc>>
  return
}

// -----

func.func @roi_pool_c1(%x: tensor<1x4x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{input has rank 3 but must have rank 4}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8xf32>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c2_no_index(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x4xf32>) {
  // expected-error @+1 {{must be [R, 5], or [N, R, 4]}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x4xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c2_other_batch(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x1x4xf32>) {
  // expected-error @+1 {{for the N images of}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x1x4xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c2_scalar(%x: tensor<1x4x8x8xf32>, %boxes: tensor<f32>) {
  // expected-error @+1 {{must be [R, 5], or [N, R, 4]}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<f32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c3_no_bins(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{needs two positive numbers of bins}}
  norm.roi_pool %x, %boxes bins [] : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c3_zero_bins(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{needs two positive numbers of bins}}
  norm.roi_pool %x, %boxes bins [2, 0] : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c3_zero_scale(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{scale must be finite and positive}}
  norm.roi_pool %x, %boxes bins [2, 2] scale(0.0) : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c3_nan_scale(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{scale must be finite and positive}}
  norm.roi_pool %x, %boxes bins [2, 2] scale(0x7FC00000) : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_c4_result(%x: tensor<1x4x8x8xf32, #norm.layout<chw4>>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{result must be linear or chw4}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32, #norm.layout<chw4>>, tensor<3x5xf32>) -> tensor<3x4x2x2xf32, #norm.layout<hwc>>
  return
}

// -----

func.func @roi_pool_c4_argmax(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{argmax must be linear}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> (tensor<3x4x2x2xf32>, tensor<3x4x2x2xi32, #norm.layout<hwc>>)
  return
}

// -----

func.func @roi_pool_with_half_boxes(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf16>) {
  // expected-error @+1 {{operand #1 must be ranked tensor of 32-bit float}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x5xf16>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_with_boxes_in_a_layout(%x: tensor<1x4x8x8xf32>, %boxes: tensor<1x3x4xf32, #norm.layout<wc>>) {
  // expected-error @+1 {{operand 1 must be linear, but is wc}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<1x3x4xf32, #norm.layout<wc>>) -> tensor<3x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_of_another_shape(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{but its operands give the sizes 3x4x2x2}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> tensor<1x4x2x2xf32>
  return
}

// -----

func.func @roi_pool_with_argmax_of_another_shape(%x: tensor<1x4x8x8xf32>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{but its operands give the sizes 3x4x2x2}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8xf32>, tensor<3x5xf32>) -> (tensor<3x4x2x2xf32>, tensor<3x4x2x1xi32>)
  return
}

// -----

func.func @roi_pool_to_another_scale(%x: tensor<1x4x8x8x!quant.uniform<i8:f32, 0.5>>, %boxes: tensor<3x5xf32>) {
  // expected-error @+1 {{all of {input, result} have same element type}}
  norm.roi_pool %x, %boxes bins [2, 2] : (tensor<1x4x8x8x!quant.uniform<i8:f32, 0.5>>, tensor<3x5xf32>) -> tensor<3x4x2x2x!quant.uniform<i8:f32, 0.25>>
  return
}

// -----

func.func @statistics_c1(%x: tensor<1x4xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{input has rank 2}}
  norm.statistics %x, %s, %s : (tensor<1x4xf16>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x3xf32>
  return
}

// -----

func.func @statistics_c4(%x: tensor<1x4x8xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{3 groups do not divide}}
  norm.statistics %x, %s, %s groups(3) : (tensor<1x4x8xf16>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x3xf32>
  return
}

// -----

func.func @statistics_of_another_shape(%x: tensor<1x4x8xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{its operands give the sizes 1x4x3}}
  norm.statistics %x, %s, %s : (tensor<1x4x8xf16>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @statistics_with_a_layout(%x: tensor<1x4x8xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{result 0 must be linear, but is wc}}
  norm.statistics %x, %s, %s : (tensor<1x4x8xf16>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x3xf32, #norm.layout<wc>>
  return
}

// -----

func.func @apply_c1(%x: tensor<1x4xf16>, %c: tensor<1x4x3xf32>) {
  // expected-error @+1 {{input has rank 2}}
  norm.apply %x, %c : (tensor<1x4xf16>, tensor<1x4x3xf32>) -> tensor<1x4xf16>
  return
}

// -----

func.func @apply_c2(%x: tensor<1x4x8xf16>, %c: tensor<2x4x3xf32>) {
  // expected-error @+1 {{but must be 'tensor<1x4x3xf32>'}}
  norm.apply %x, %c : (tensor<1x4x8xf16>, tensor<2x4x3xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @apply_c3(%x: tensor<1x4x8xf16>, %c: tensor<1x4x3xf32>) {
  // expected-error @+1 {{has a final activation but no residual}}
  norm.apply %x, %c then(relu) : (tensor<1x4x8xf16>, tensor<1x4x3xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c1_filter(%w: tensor<4x?x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{must be static, not empty, and of rank 3 to 5}}
  norm.fused_convolution %w source(%x) : (tensor<4x?x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c1_source(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8x8xf16>) {
  // expected-error @+1 {{but a filter of rank 3}}
  norm.fused_convolution %w source(%x) : (tensor<4x4x1xf16>, tensor<1x4x8x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c2_window(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{strides has 2 entries}}
  norm.fused_convolution %w source(%x) strides [1, 1] : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c2_repeat(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{repeat has the entry 0}}
  norm.fused_convolution %w source(%x repeat [0]) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c3_coefficients(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %c: tensor<1x5x3xf32>) {
  // expected-error @+1 {{but must be 'tensor<1x4x3xf32>'}}
  norm.fused_convolution %w source(%x apply(%c)) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<1x5x3xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c3_activation(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{activates a source that has no coefficients}}
  norm.fused_convolution %w source(%x act(relu)) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c4_sizes(%w: tensor<4x8x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{cannot join sources of sizes 8 and 16 along axis 2}}
  norm.fused_convolution %w source(%x) source(%x repeat [2]) : (tensor<4x8x1xf16>, tensor<1x4x8xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c4_channels(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{sources have 8 channels but the filter takes 4}}
  norm.fused_convolution %w source(%x) source(%x) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c5(%w: tensor<4x4x1xf16>, %s: tensor<3xf32>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{bias has 3 elements}}
  norm.fused_convolution %w, %s source(%x) : (tensor<4x4x1xf16>, tensor<3xf32>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c6_mode(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{cannot pad in the mode edge}}
  norm.fused_convolution %w source(%x) pad edge : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c6_transposed(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{cannot pad in the mode reflect}}
  norm.fused_convolution transposed %w source(%x) pad reflect : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c6_amount(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{cannot reflect 8 elements of 8}}
  norm.fused_convolution %w source(%x) pad_after [8] pad reflect : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x16xf16>
  return
}

// -----

func.func @fused_convolution_c7_no_result(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{needs a scale, a bias and a second result}}
  norm.fused_convolution %w source(%x) statistics(%s, %s) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c7_no_scale(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{needs a scale, a bias and a second result}}
  norm.fused_convolution %w source(%x) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> (tensor<1x4x8xf16>, tensor<1x4x3xf32>)
  return
}

// -----

func.func @fused_convolution_c7_scale(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %s: tensor<3xf32>) {
  // expected-error @+1 {{scale has 3 elements}}
  norm.fused_convolution %w source(%x) statistics(%s, %s) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<3xf32>, tensor<3xf32>) -> (tensor<1x4x8xf16>, tensor<1x4x3xf32>)
  return
}

// -----

func.func @fused_convolution_c7_shape(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %s: tensor<4xf32>) {
  // expected-error @+1 {{its operands give the sizes 1x4x3}}
  norm.fused_convolution %w source(%x) statistics(%s, %s) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<4xf32>, tensor<4xf32>) -> (tensor<1x4x8xf16>, tensor<1x4x8xf32>)
  return
}

// -----

func.func @fused_convolution_too_small(%w: tensor<4x4x9xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{is too small for the window}}
  norm.fused_convolution %w source(%x) : (tensor<4x4x9xf16>, tensor<1x4x8xf16>) -> tensor<1x4x?xf16>
  return
}

// -----

func.func @clip_to_nan(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{a bound is NaN}}
  norm.clip %x to(0x7FC00000, 1.0) : tensor<2x4xf32>
  return
}

// -----

func.func @hard_sigmoid_with_infinite_slope(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{alpha and beta must be finite}}
  norm.hard_sigmoid %x alpha(0x7F800000) beta(0.5) : tensor<2x4xf32>
  return
}

// -----

func.func @reduce_c1(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{needs ascending axes}}
  norm.reduce sum %x axes [1, 0] : tensor<2x4xf32> -> tensor<1x1xf32>
  return
}

// -----

func.func @reduce_that_drops_its_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{its operands give the sizes 2x1}}
  norm.reduce sum %x axes [1] : tensor<2x4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @softmax_along_no_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{axis -1 is not one of}}
  norm.softmax %x axis(-1) : tensor<2x4xf32>
  return
}

// -----

func.func @matmul_c1(%x: tensor<2x4xf32>, %v: tensor<4xf32>) {
  // expected-error @+1 {{must have rank 2 or more}}
  norm.matmul %x, %v : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @matmul_c2(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot multiply}}
  norm.matmul %x, %x : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_c2_leading_axes(%x: tensor<2x4x4xf32>, %y: tensor<3x4x4xf32>) {
  // expected-error @+1 {{cannot multiply}}
  norm.matmul %x, %y : (tensor<2x4x4xf32>, tensor<3x4x4xf32>) -> tensor<3x4x4xf32>
  return
}

// -----

func.func @matmul_c3(%x: tensor<2x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{bias has 4 elements but there are 2 channels}}
  norm.matmul %x, %x, %b transpose_rhs : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @matmul_with_a_layout(%x: tensor<2x4x4xf32>) {
  // expected-error @+1 {{result 0 must be linear}}
  norm.matmul %x, %x : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32, #norm.layout<wc>>
  return
}

// -----

func.func @transpose_repeating_an_axis(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{needs an order of the axes}}
  norm.transpose %x axes [1, 1] : tensor<2x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @strided_copy_c1(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{a step other than zero}}
  norm.strided_copy %x starts [0, 0] steps [1, 0] : tensor<2x4xf32>
  return
}

// -----

func.func @strided_copy_c2(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{reads outside axis 1}}
  norm.strided_copy %x starts [0, 2] steps [1, -1] : tensor<2x4xf32>
  return
}

// -----

func.func @strided_copy_c2_part_of_a_repeat(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{reads outside axis 0}}
  norm.strided_copy %x starts [0, 0] steps [1, 1] : tensor<2x4xf32> -> tensor<3x4xf32>
  return
}

// -----

func.func @strided_copy_without_its_size(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{sizes has 0 values for 1 dynamic entries}}
  norm.strided_copy %x starts [0, 0] steps [1, 1] : tensor<2x4xf32> -> tensor<?x4xf32>
  return
}

// -----

// expected-error @+1 {{the precision must be f32, tf32, f16, bf16 or int8, not 'f8'}}
module attributes {norm.target = #norm.target<cuda sm_90 f8>} {}

// -----

// expected-error @+1 {{has a norm.target that is no #norm.target}}
module attributes {norm.target = "cuda"} {}

// -----

func.func @activation_with_a_bound_of_nan(%x: tensor<4xf32>) {
  // expected-error @+1 {{in clip, a bound is NaN}}
  norm.add %x, %x act(clip 0.0, 0x7FC00000) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @fused_convolution_c8_type(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %r: tensor<1x4x8xf32>, %c: tensor<1x4x3xf32>) {
  // expected-error @+1 {{needs the source's type}}
  norm.fused_convolution %w source(%x apply(%c) plus(%r)) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<1x4x8xf32>, tensor<1x4x3xf32>) -> (tensor<1x4x8xf16>, tensor<1x4x8xf16>)
  return
}

// -----

func.func @fused_convolution_c8_result(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %c: tensor<1x4x3xf32>) {
  // expected-error @+1 {{needs a last result for its source's sum}}
  norm.fused_convolution %w source(%x apply(%c) plus(%x)) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>, tensor<1x4x8xf16>, tensor<1x4x3xf32>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c8_then(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>) {
  // expected-error @+1 {{has a final activation but no residual}}
  norm.fused_convolution %w source(%x) then(relu) : (tensor<4x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_c9(%w: tensor<4x4x1xf16>, %x: tensor<1x4x8xf16>, %r: tensor<1x4x1xf16>) {
  // expected-error @+1 {{cannot add 'tensor<1x4x1xf16>' to}}
  norm.fused_convolution %w source(%x) plus(%r) : (tensor<4x4x1xf16>, tensor<1x4x1xf16>, tensor<1x4x8xf16>) -> tensor<1x4x8xf16>
  return
}

// -----

func.func @fused_convolution_without_a_source(%w: tensor<4x4x1xf16>) {
  // expected-error @+1 {{needs a first source}}
  "norm.fused_convolution"(%w) <{operandSegmentSizes = array<i32: 1, 0, 0, 0, 0, 0, 0, 0>}> : (tensor<4x4x1xf16>) -> tensor<1x4x8xf16>
  return
}
