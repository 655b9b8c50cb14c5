// RUN: %compare %s

// Every named op that is raised: normc runs it raised, and mlir-runner as it is. The inits are
// random. A type's name lists its axes: s, k and o are those of the input, the taps and the result.

#strides = dense<[2]> : tensor<1xi64>
#dilations = dense<[1]> : tensor<1xi64>
!p = tensor<6xf32>
!s = tensor<8xf32>
!k = tensor<3xf32>
!ncs = tensor<2x3x8xf32>
!fck = tensor<4x3x3xf32>
!nfo = tensor<2x4x3xf32>
!nsc = tensor<2x8x3xf32>
!kcf = tensor<3x3x4xf32>
!nof = tensor<2x3x4xf32>
!ck = tensor<3x3xf32>
!nco = tensor<2x3x3xf32>
!kc = tensor<3x3xf32>
!noc = tensor<2x3x3xf32>
!nocf = tensor<2x3x3x4xf32>
func.func @one_axis(%p: !p, %s: !s, %k: !k, %ncs: !ncs, %fck: !fck, %nfo: !nfo, %nsc: !nsc,
    %kcf: !kcf, %nof: !nof, %ck: !ck, %nco: !nco, %kc: !kc, %noc: !noc, %nocf: !nocf)
    -> (!p, !nfo, !nof, !nco, !noc, !nocf, !nco, !nco, !noc, !noc, !noc) {
  %0 = linalg.conv_1d ins(%s, %k : !s, !k) outs(%p : !p) -> !p
  %1 = linalg.conv_1d_ncw_fcw {strides = #strides, dilations = #dilations}
      ins(%ncs, %fck : !ncs, !fck) outs(%nfo : !nfo) -> !nfo
  %2 = linalg.conv_1d_nwc_wcf {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nof : !nof) -> !nof
  %3 = linalg.depthwise_conv_1d_ncw_cw {strides = #strides, dilations = #dilations}
      ins(%ncs, %ck : !ncs, !ck) outs(%nco : !nco) -> !nco
  %4 = linalg.depthwise_conv_1d_nwc_wc {strides = #strides, dilations = #dilations}
      ins(%nsc, %kc : !nsc, !kc) outs(%noc : !noc) -> !noc
  %5 = linalg.depthwise_conv_1d_nwc_wcm {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nocf : !nocf) -> !nocf
  %6 = linalg.pooling_ncw_max {strides = #strides, dilations = #dilations}
      ins(%ncs, %k : !ncs, !k) outs(%nco : !nco) -> !nco
  %7 = linalg.pooling_ncw_sum {strides = #strides, dilations = #dilations}
      ins(%ncs, %k : !ncs, !k) outs(%nco : !nco) -> !nco
  %8 = linalg.pooling_nwc_max {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %9 = linalg.pooling_nwc_min {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %10 = linalg.pooling_nwc_sum {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10
      : !p, !nfo, !nof, !nco, !noc, !nocf, !nco, !nco, !noc, !noc, !noc
}

// -----

#strides = dense<[2, 1]> : tensor<2xi64>
#dilations = dense<[1, 2]> : tensor<2xi64>
!p = tensor<6x6xf32>
!s = tensor<8x7xf32>
!k = tensor<3x2xf32>
!ncs = tensor<2x3x8x7xf32>
!fck = tensor<4x3x3x2xf32>
!nfo = tensor<2x4x3x5xf32>
!nsc = tensor<2x8x7x3xf32>
!kcf = tensor<3x2x3x4xf32>
!nof = tensor<2x3x5x4xf32>
!ck = tensor<3x3x2xf32>
!nco = tensor<2x3x3x5xf32>
!kc = tensor<3x2x3xf32>
!noc = tensor<2x3x5x3xf32>
!nocf = tensor<2x3x5x3x4xf32>
!fkc = tensor<4x3x2x3xf32>
!ngcs = tensor<2x2x3x8x7xf32>
!fgck = tensor<4x2x3x3x2xf32>
!ngfo = tensor<2x2x4x3x5xf32>
!gfck = tensor<2x4x3x3x2xf32>
!nsgc = tensor<2x8x7x2x3xf32>
!gfkc = tensor<2x4x3x2x3xf32>
!nogf = tensor<2x3x5x2x4xf32>
func.func @two_axes(%p: !p, %s: !s, %k: !k, %ncs: !ncs, %fck: !fck, %nfo: !nfo, %nsc: !nsc,
    %kcf: !kcf, %nof: !nof, %ck: !ck, %nco: !nco, %kc: !kc, %noc: !noc, %nocf: !nocf, %fkc: !fkc,
    %ngcs: !ngcs, %fgck: !fgck, %ngfo: !ngfo, %gfck: !gfck, %nsgc: !nsgc, %gfkc: !gfkc,
    %nogf: !nogf)
    -> (!p, !nfo, !nof, !nco, !noc, !nocf, !nof, !ngfo, !ngfo, !nogf, !nco, !nco, !noc, !noc, !noc)
        {
  %0 = linalg.conv_2d ins(%s, %k : !s, !k) outs(%p : !p) -> !p
  %1 = linalg.conv_2d_nchw_fchw {strides = #strides, dilations = #dilations}
      ins(%ncs, %fck : !ncs, !fck) outs(%nfo : !nfo) -> !nfo
  %2 = linalg.conv_2d_nhwc_hwcf {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nof : !nof) -> !nof
  %3 = linalg.depthwise_conv_2d_nchw_chw {strides = #strides, dilations = #dilations}
      ins(%ncs, %ck : !ncs, !ck) outs(%nco : !nco) -> !nco
  %4 = linalg.depthwise_conv_2d_nhwc_hwc {strides = #strides, dilations = #dilations}
      ins(%nsc, %kc : !nsc, !kc) outs(%noc : !noc) -> !noc
  %5 = linalg.depthwise_conv_2d_nhwc_hwcm {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nocf : !nocf) -> !nocf
  %6 = linalg.conv_2d_nhwc_fhwc {strides = #strides, dilations = #dilations}
      ins(%nsc, %fkc : !nsc, !fkc) outs(%nof : !nof) -> !nof
  %7 = linalg.conv_2d_ngchw_fgchw {strides = #strides, dilations = #dilations}
      ins(%ngcs, %fgck : !ngcs, !fgck) outs(%ngfo : !ngfo) -> !ngfo
  %8 = linalg.conv_2d_ngchw_gfchw {strides = #strides, dilations = #dilations}
      ins(%ngcs, %gfck : !ngcs, !gfck) outs(%ngfo : !ngfo) -> !ngfo
  %9 = linalg.conv_2d_nhwgc_gfhwc {strides = #strides, dilations = #dilations}
      ins(%nsgc, %gfkc : !nsgc, !gfkc) outs(%nogf : !nogf) -> !nogf
  %10 = linalg.pooling_nchw_max {strides = #strides, dilations = #dilations}
      ins(%ncs, %k : !ncs, !k) outs(%nco : !nco) -> !nco
  %11 = linalg.pooling_nchw_sum {strides = #strides, dilations = #dilations}
      ins(%ncs, %k : !ncs, !k) outs(%nco : !nco) -> !nco
  %12 = linalg.pooling_nhwc_max {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %13 = linalg.pooling_nhwc_min {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %14 = linalg.pooling_nhwc_sum {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14
      : !p, !nfo, !nof, !nco, !noc, !nocf, !nof, !ngfo, !ngfo, !nogf, !nco, !nco, !noc, !noc, !noc
}

// -----

#strides = dense<[2, 1, 3]> : tensor<3xi64>
#dilations = dense<[1, 2, 2]> : tensor<3xi64>
!p = tensor<6x6x8xf32>
!s = tensor<8x7x9xf32>
!k = tensor<3x2x2xf32>
!ncs = tensor<2x3x8x7x9xf32>
!fck = tensor<4x3x3x2x2xf32>
!nfo = tensor<2x4x3x5x3xf32>
!nsc = tensor<2x8x7x9x3xf32>
!kcf = tensor<3x2x2x3x4xf32>
!nof = tensor<2x3x5x3x4xf32>
!ck = tensor<3x3x2x2xf32>
!nco = tensor<2x3x3x5x3xf32>
!kc = tensor<3x2x2x3xf32>
!noc = tensor<2x3x5x3x3xf32>
!nocf = tensor<2x3x5x3x3x4xf32>
func.func @three_axes(%p: !p, %s: !s, %k: !k, %ncs: !ncs, %fck: !fck, %nfo: !nfo, %nsc: !nsc,
    %kcf: !kcf, %nof: !nof, %ck: !ck, %nco: !nco, %kc: !kc, %noc: !noc, %nocf: !nocf)
    -> (!p, !nfo, !nof, !nco, !noc, !nocf, !noc, !noc, !noc) {
  %0 = linalg.conv_3d ins(%s, %k : !s, !k) outs(%p : !p) -> !p
  %1 = linalg.conv_3d_ncdhw_fcdhw {strides = #strides, dilations = #dilations}
      ins(%ncs, %fck : !ncs, !fck) outs(%nfo : !nfo) -> !nfo
  %2 = linalg.conv_3d_ndhwc_dhwcf {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nof : !nof) -> !nof
  %3 = linalg.depthwise_conv_3d_ncdhw_cdhw {strides = #strides, dilations = #dilations}
      ins(%ncs, %ck : !ncs, !ck) outs(%nco : !nco) -> !nco
  %4 = linalg.depthwise_conv_3d_ndhwc_dhwc {strides = #strides, dilations = #dilations}
      ins(%nsc, %kc : !nsc, !kc) outs(%noc : !noc) -> !noc
  %5 = linalg.depthwise_conv_3d_ndhwc_dhwcm {strides = #strides, dilations = #dilations}
      ins(%nsc, %kcf : !nsc, !kcf) outs(%nocf : !nocf) -> !nocf
  %6 = linalg.pooling_ndhwc_max {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %7 = linalg.pooling_ndhwc_min {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  %8 = linalg.pooling_ndhwc_sum {strides = #strides, dilations = #dilations}
      ins(%nsc, %k : !nsc, !k) outs(%noc : !noc) -> !noc
  return %0, %1, %2, %3, %4, %5, %6, %7, %8
      : !p, !nfo, !nof, !nco, !noc, !nocf, !noc, !noc, !noc
}
