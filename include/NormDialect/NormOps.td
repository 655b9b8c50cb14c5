#ifndef NORM_OPS_TD
#define NORM_OPS_TD

include "NormDialect/NormDialect.td"
include "NormDialect/NormInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Norm_Float : AnyTypeOf<[F32, F16, BF16], "f32, f16 or bf16">;
def Norm_Int8 : Type<CPred<"::mlir::norm::isInt8($_self)">, "per-tensor quantised int8">;
def Norm_FloatTensor : RankedTensorOf<[Norm_Float]>;
def Norm_Int8Tensor : RankedTensorOf<[Norm_Int8]>;
def Norm_Tensor : RankedTensorOf<[Norm_Float, Norm_Int8]>;
def Norm_IntegerTensor : RankedTensorOf<[UI8, I16, UI16, I32, I64, I1]>;
def Norm_AnyTensor : AnyTypeOf<[Norm_Tensor, Norm_IntegerTensor]>;
def Norm_Vector : 1DTensorOf<[Norm_Float]>;
def Norm_Coefficients : 3DTensorOf<[F32]>;

// `compute` and `fusing` list the interface methods whose defaults the op replaces.
class Norm_Op<string mnemonic, list<string> compute = [], list<Trait> traits = []>
    : Op<Norm_Dialect, mnemonic,
         traits # [Pure, DeclareOpInterfaceMethods<Norm_ComputeOp, compute>]>;
class Fusing<list<string> methods> : DeclareOpInterfaceMethods<Norm_FusingOp, methods>;

// Pieces of syntax that several ops share.
class Syntax {
  string activation = " (`act` `(` custom<Activation>($activation)^ `)`)? ";
  string window = [{
    (`strides` $strides^)? (`dilations` $dilations^)? (`pad_before` $pad_before^)?
    (`pad_after` $pad_after^)?
  }];
  string sameOrNewType = " attr-dict `:` custom<Retyped>(type($input), type($result))";
  string allTypes = " attr-dict `:` functional-type(operands, results)";
}

//===--- Normalisation ---------------------------------------------------------------------------===

def Norm_InstanceNormOp : Norm_Op<"instance_norm",
    ["inferSizes", "getOperandRole", "getRangeRole", "canRunInPlace", "canWriteSlice"],
    [Fusing<["absorbActivation", "absorbResidual", "canReadInt8", "canWriteInt8",
             "ignoresChannelOffsets", "getChannelParameters", "getFused"]>]> {
  let summary = "Instance norm or group norm, with what follows it";
  let description = [{
    Over the spatial positions of each channel of each sample, or with `groups` over all the
    channels of each group:

        z = (x − mean) · scale[c] / sqrt(variance + epsilon) + bias[c]
        y = final_activation(activation(z) + residual)

    The variance is the biased one. A constant group gives z = bias exactly, even with an epsilon of
    zero. A NaN stays in its own group. The result's element type may differ from the input's; an
    int8 result may be one code off.

    - C1: the input has rank 3 to 5.
    - C2: there is one scale and one bias per channel.
    - C3: epsilon is finite and not negative.
    - C4: `groups` divides the channels.
    - C5: the residual has the result's type, and a final activation needs one. The sum broadcasts
      a dynamic size that turns out to be 1.

    ```mlir
    %y = norm.instance_norm %x, %scale, %bias eps(1.0e-5) act(leaky_relu 0.01)
        : (tensor<?x32x64x64xf16>, tensor<32xf32>, tensor<32xf32>) -> tensor<?x32x64x64xf16>
    ```
  }];
  let arguments = (ins Norm_Tensor:$input, Norm_Vector:$scale, Norm_Vector:$bias,
                       Optional<Norm_Tensor>:$residual,
                       DefaultValuedAttr<F32Attr, "1e-5f">:$epsilon, OptionalAttr<I64Attr>:$groups,
                       OptionalAttr<Norm_ActivationAttr>:$activation,
                       OptionalAttr<Norm_ActivationAttr>:$final_activation);
  let results = (outs Norm_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $scale `,` $bias (`eps` `(` $epsilon^ `)`)? (`groups` `(` $groups^ `)`)?
  }] # Syntax<>.activation # [{
    (`plus` `(` $residual^ `)`)? (`then` `(` custom<Activation>($final_activation)^ `)`)?
  }] # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_StatisticsOp : Norm_Op<"statistics",
    ["inferSizes", "getOperandRole", "getResultRole", "canChangeLayout"]> {
  let summary = "The first half of an instance norm";
  let description = [{
    Gives linear f32 coefficients [N, C, 3]: a pivot, a gain and an offset for each channel of each
    sample, such that `instance_norm`'s

        z = (x − pivot) · gain + offset

    The pivot is any value near the mean. The constraints are C1 to C4 of `instance_norm`.

    ```mlir
    %c = norm.statistics %x, %scale, %bias eps(1.0e-5)
        : (tensor<?x32x64x64xf16>, tensor<32xf32>, tensor<32xf32>) -> tensor<?x32x3xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Norm_Vector:$scale, Norm_Vector:$bias,
                       DefaultValuedAttr<F32Attr, "1e-5f">:$epsilon, OptionalAttr<I64Attr>:$groups);
  let results = (outs Norm_Coefficients:$result);
  let assemblyFormat = [{
    $input `,` $scale `,` $bias (`eps` `(` $epsilon^ `)`)? (`groups` `(` $groups^ `)`)?
  }] # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_ApplyOp : Norm_Op<"apply",
    ["inferSizes", "getOperandRole", "getRangeRole", "canRunInPlace", "canWriteSlice"],
    [Fusing<["absorbActivation", "absorbResidual", "getFused"]>]> {
  let summary = "The second half of an instance norm, with what follows it";
  let description = [{
    With the coefficients that `statistics` or `fused_convolution` gives:

        y = final_activation(activation((x − pivot) · gain + offset) + residual)

    - C1: the input has rank 3 to 5.
    - C2: the coefficients are [N, C, 3].
    - C3: the residual has the result's type, and a final activation needs one. The sum broadcasts
      a dynamic size that turns out to be 1.

    ```mlir
    %y = norm.apply %x, %c act(relu)
        : (tensor<?x32x64x64xf16>, tensor<?x32x3xf32>) -> tensor<?x32x64x64xf16>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Norm_Coefficients:$coefficients,
                       Optional<Norm_Tensor>:$residual,
                       OptionalAttr<Norm_ActivationAttr>:$activation,
                       OptionalAttr<Norm_ActivationAttr>:$final_activation);
  let results = (outs Norm_Tensor:$result);
  let assemblyFormat = "$input `,` $coefficients" # Syntax<>.activation # [{
    (`plus` `(` $residual^ `)`)? (`then` `(` custom<Activation>($final_activation)^ `)`)?
  }] # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_ExtremesOp : Norm_Op<"extremes", ["inferSizes", "getResultRole", "canChangeLayout"]> {
  let summary = "The lowest and the highest value of each channel";
  let description = [{
    Gives linear f32 [N, C, 2]. A NaN gives NaN, and a channel without pixels gives zeros.

    - C1: the input has rank 3 to 5.

    ```mlir
    %e = norm.extremes %x : (tensor<?x32x64x64xf16>) -> tensor<?x32x2xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input);
  let results = (outs Norm_Coefficients:$result);
  let assemblyFormat = "$input" # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_FitInt8Op : Norm_Op<"fit_int8",
    ["inferSizes", "inferResultSizes", "getOperandRole", "getResultRole"]> {
  let summary = "Scales the sources of an int8 convolution so that each sample just fits";
  let description = [{
    Each source has its extremes, then its coefficients if it has any, and the slope of its leaky
    relu. Let m be a sample's largest magnitude after those two, in units of each channel's range.
    The first result is the convolution's scale [N, K], which is steps · m / 127, or NaN if m is not
    finite. The others are coefficients for each source, whose results are 127 / (m · range) times
    as large as before.

    - C1: there are one or two sources, each with a finite slope and a result.
    - C2: extremes are [N, C, 2] and coefficients [N, C, 3].
    - C3: there is one range for each channel of the sources together.

    ```mlir
    %scale, %fitted = norm.fit_int8 %ranges, %steps of(%e, %c) slopes [1.0e-2]
        : (tensor<32xf32>, tensor<64xf32>, tensor<?x32x2xf32>, tensor<?x32x3xf32>)
        -> (tensor<?x64xf32>, tensor<?x32x3xf32>)
    ```
  }];
  let arguments = (ins 1DTensorOf<[F32]>:$ranges, 1DTensorOf<[F32]>:$steps,
                       Variadic<Norm_Coefficients>:$measures, DenseF32ArrayAttr:$slopes);
  let results = (outs 2DTensorOf<[F32]>:$scale, Variadic<Norm_Coefficients>:$coefficients);
  let assemblyFormat = "$ranges `,` $steps `of` `(` $measures `)` `slopes` $slopes" # Syntax<>.allTypes;
  let extraClassDeclaration = [{
    /// The coefficients may be null.
    struct Source {
      Value extremes, coefficients;
    };
    SmallVector<Source, NORM_MAX_SOURCES> getSources();
  }];
  let hasVerifier = 1;
}

def Norm_L2NormalizeOp : Norm_Op<"l2_normalize", ["getOperandRole", "getRangeRole", "canRunInPlace"],
    [AllElementTypesMatch<["input", "result"]>, Fusing<["getChannelParameters"]>]> {
  let summary = "Scales vectors to unit length";
  let description = [{
    Q is the sum of squares over the channels of a pixel, or with `across_spatial` over a whole sample.
    The weight w is one number or one per channel, and 1 if it is absent.

    | Place of epsilon | Result | As in |
    |---|---|---|
    | `in_root` | w · x / sqrt(Q + epsilon) | TensorRT, Caffe |
    | `after_root` | w · x / (sqrt(Q) + epsilon) | ssd.pytorch, mmdet |
    | `as_floor` | w · x / max(sqrt(Q), epsilon) | torchvision, `F.normalize` |

    A zero vector gives zeros, even with an epsilon of zero.

    - C1: the input has rank 2 or more.
    - C2: there is one weight, or one per channel.
    - C3: epsilon is finite and not negative.

    ```mlir
    %y = norm.l2_normalize %x, %w eps(1.0e-10 in_root)
        : (tensor<1x512x38x38xf32>, tensor<512xf32>) -> tensor<1x512x38x38xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Optional<Norm_Vector>:$weight, F32Attr:$epsilon,
                       Norm_EpsilonPlaceAttr:$epsilon_place, UnitAttr:$across_spatial);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $input (`,` $weight^)? `eps` `(` $epsilon $epsilon_place `)` (`across_spatial` $across_spatial^)?
  }] # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_LayerNormOp : Norm_Op<"layer_norm", ["getOperandRole", "getRangeRole", "canRunInPlace"],
    [Fusing<["getChannelParameters"]>]> {
  let summary = "Normalises the channels of each pixel";
  let description = [{
    y = (x − mean) · scale[c] / sqrt(variance + epsilon) + bias[c], over axis 1. A norm over the last
    axes is this op on rows [R, C]. Equal channels give the bias exactly, even with an epsilon of zero.
    The result's float type may differ from the input's.

    - C1: the input has rank 2 or more.
    - C2: there is one scale and one bias per channel.
    - C3: epsilon is finite and not negative.

    ```mlir
    %y = norm.layer_norm %x, %scale, %bias eps(1.0e-5)
        : (tensor<?x96xf16>, tensor<96xf32>, tensor<96xf32>) -> tensor<?x96xf16>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Norm_Vector:$scale, Norm_Vector:$bias, F32Attr:$epsilon);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$input `,` $scale `,` $bias `eps` `(` $epsilon `)`" # Syntax<>.allTypes;
  let hasVerifier = 1;
}

//===--- Indexing --------------------------------------------------------------------------------===

// Reads its input where a second tensor says. That one keeps its type, and all are linear.
class Norm_Indexing<string mnemonic, dag others>
    : Norm_Op<mnemonic, ["inferSizes", "getOperandRole", "getRangeRole"],
              [AllElementTypesMatch<["input", "result"]>]> {
  let arguments = !con((ins Norm_FloatTensor:$input), others);
  let results = (outs Norm_FloatTensor:$result);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    OperandRole $cppClass::getOperandRole(unsigned index) {
      return index == 0 ? OperandRole::Data : OperandRole::Parameter;
    }
    RangeRole $cppClass::getRangeRole() { return RangeRole::Moves; }
    ::llvm::SmallVector<LayoutChoice> $cppClass::getLayoutChoices(const CostModel &) {
      return {{Layout::Linear, Layout::Linear, 0}};
    }
  }];
}

def Norm_GatherOp : Norm_Indexing<"gather", (ins Norm_FloatTensor:$indices, I64Attr:$axis)> {
  let summary = "Picks elements along an axis";
  let description = [{
    The indices are whole numbers. A negative one counts from the end, and one outside the axis gives
    NaN. Along the other axes a size of 1 is broadcast, so one list of indices can pick whole rows.

    - C1: the indices have the input's rank, and the other axes can be broadcast.

    ```mlir
    %y = norm.gather %table, %labels axis(0) : (tensor<10x64xf32>, tensor<?x1xf32>) -> tensor<?x64xf32>
    ```
  }];
  let assemblyFormat = "$input `,` $indices `axis` `(` $axis `)`" # Syntax<>.allTypes;
}

def Norm_GridSampleOp : Norm_Indexing<"grid_sample",
    (ins Norm_FloatTensor:$grid, I64Attr:$taps, Norm_PadModeAttr:$pad_mode, UnitAttr:$align_corners)> {
  let summary = "Samples the input at a grid of coordinates";
  let description = [{
    As ONNX's GridSample. There is 1 tap along each axis for the nearest pixel, 2 for linear and 4 for
    cubic interpolation. `constant` pads with zeros. A coordinate that is NaN gives NaN.

    - C1: the input has rank 3 to 5, and the grid is [N, positions..., spatial rank].
    - C2: there are 1, 2 or 4 taps, and the padding does not wrap.

    ```mlir
    %y = norm.grid_sample %x, %grid taps(2) pad edge align_corners
        : (tensor<1x8x32x32xf32>, tensor<1x16x16x2xf32>) -> tensor<1x8x16x16xf32>
    ```
  }];
  let assemblyFormat = "$input `,` $grid `taps` `(` $taps `)` `pad` $pad_mode (`align_corners` $align_corners^)?"
                       # Syntax<>.allTypes;
  let extraClassDeclaration = "NormGridSampleDesc describe();";
}

def Norm_RoiAlignOp : Norm_Indexing<"roi_align",
    (ins Norm_FloatTensor:$boxes, DenseI64ArrayAttr:$bins, F32Attr:$spatial_scale, I64Attr:$samples,
         UnitAttr:$maximum, UnitAttr:$half_pixel)> {
  let summary = "The mean of bilinear samples in each bin of each box";
  let description = [{
    As ONNX's RoiAlign, with boxes [R, 5] as those of `roi_pool`. Zero `samples` stands for a bin's
    length, rounded up. A box gives NaN if its image does not exist, or if it is not finite or needs more
    than 1024 samples along an axis of a bin.

    - C1: the input has rank 4, and the boxes are [R, 5].
    - C2: there are two positive numbers of bins, a finite and positive scale, and 0 to 1024 samples.

    ```mlir
    %y = norm.roi_align %x, %boxes bins [7, 7] scale(0.25) samples(2) half_pixel
        : (tensor<1x256x64x64xf32>, tensor<?x5xf32>) -> tensor<?x256x7x7xf32>
    ```
  }];
  let assemblyFormat = [{
    $input `,` $boxes `bins` $bins `scale` `(` $spatial_scale `)` `samples` `(` $samples `)`
    (`maximum` $maximum^)? (`half_pixel` $half_pixel^)?
  }] # Syntax<>.allTypes;
  let extraClassDeclaration = "NormRoiAlignDesc describe();";
}

def Norm_RangeOp : Norm_Op<"range", ["inferSizes", "getRangeRole"]> {
  let summary = "Counts up from an index";
  let description = [{
    This is how a size becomes a tensor's value. `sizes` has the result's size, if that is dynamic.

    ```mlir
    %y = norm.range %first sizes(%n) : tensor<?xf32>
    ```
  }];
  let arguments = (ins Index:$first, Variadic<Index>:$sizes);
  let results = (outs Norm_Vector:$result);
  let assemblyFormat = "$first (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

//===--- Regions ---------------------------------------------------------------------------------===

def Norm_RoiPoolOp : Norm_Op<"roi_pool", ["inferSizes", "getOperandRole", "canChangeLayout"],
    [AllElementTypesMatch<["input", "result"]>, Fusing<["passesCodesOn"]>]> {
  let summary = "The maximum of each bin of each box";
  let description = [{
    Boxes are (x1, y1, x2, y2) in image pixels: [N, R, 4] for R boxes in each image, or [R, 5] with the
    image's index in front. The result is [boxes, C, bins...]. Per axis, with P bins and a map of size
    M, and every step rounded to f32:

        a = round(low · scale)   b = round(high · scale)   t = max(b − a + 1, 1) / P
        bin p = [clamp(a + floor(p · t), 0, M), clamp(a + ceil((p + 1) · t), 0, M))

    `round` takes halves away from zero. NaNs are skipped, and a bin with nothing else gives 0. So do
    all bins of a box whose image does not exist, or with a scaled coordinate beyond ±2²⁴ or NaN.
    int8 codes are copied. The optional second result is the first maximum's h · W + w, or −1.

    - C1: the input has rank 4.
    - C2: the boxes are [N, R, 4] or [R, 5].
    - C3: there are two positive numbers of bins, and the scale is finite and positive.
    - C4: the result is linear or has the input's layout, and the argmax is linear.

    ```mlir
    %y = norm.roi_pool %x, %boxes bins [7, 7] scale(0.0625)
        : (tensor<1x512x38x64xf32>, tensor<?x5xf32>) -> tensor<?x512x7x7xf32>
    ```
  }];
  let arguments = (ins Norm_Tensor:$input, RankedTensorOf<[F32]>:$boxes, DenseI64ArrayAttr:$bins,
                       DefaultValuedAttr<F32Attr, "1.0f">:$spatial_scale);
  let results = (outs Norm_Tensor:$result, Optional<RankedTensorOf<[I32]>>:$argmax);
  let assemblyFormat = "$input `,` $boxes `bins` $bins (`scale` `(` $spatial_scale^ `)`)?" #
                       Syntax<>.allTypes;
  let hasVerifier = 1;
}

//===--- Conversions -----------------------------------------------------------------------------===

class Norm_Conversion<string mnemonic, Type from, Type to, list<string> compute = [],
                      list<Trait> traits = []>
    : Norm_Op<mnemonic, compute, traits # [Norm_ConversionOp]> {
  let arguments = (ins from:$input);
  let results = (outs to:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let extraClassDefinition = [{
    RuntimeCall $cppClass::getRuntimeCall() { return {NORM_OP_CONVERT, NormConvertDesc{}}; }
    ::llvm::SmallVector<LayoutChoice> $cppClass::getLayoutChoices(const CostModel &costs) {
      return costs.streamingChoices(*this, KernelClass::Elementwise);
    }
  }];
}

def Norm_ConvertLayoutOp : Norm_Conversion<"convert_layout", Norm_Tensor, Norm_Tensor,
    ["canChangeLayout", "isView"], [Fusing<["getFused"]>]> {
  let summary = "The same values in another layout";
  let description = [{
    The only op whose purpose is to change a layout. Every bit of every element is kept. Where no
    element moves, as from `cdhw32` to `dhwc8` with 32 channels, nothing runs.

    The element type may change too, which is a `cast`, `quantize` or `dequantize` in the same kernel.

    ```mlir
    %y = norm.convert_layout %x : tensor<1x3x8x8xf16> to tensor<1x3x8x8xf16, #norm.layout<hwc8>>
    ```
  }];
  let hasFolder = 1;
}

def Norm_CastOp : Norm_Conversion<"cast", Norm_FloatTensor, Norm_FloatTensor> {
  let summary = "Rounds to another float type";
  let hasFolder = 1;
}

def Norm_QuantizeOp : Norm_Conversion<"quantize", Norm_Tensor, Norm_Int8Tensor> {
  let summary = "Rounds to int8 codes";
  let description = [{
    x / scale in f32, rounded half to even, plus the zero point, saturated to the range of the
    result's type. NaN gives the lowest code. Unlike `quant.qcast`, it never cancels with a
    `dequantize` that follows it, because the rounding is the point. An int8 input is dequantised
    first, in the same kernel.

    ```mlir
    %q = norm.quantize %x : tensor<8xf32> to tensor<8x!quant.uniform<i8<-127:127>:f32, 0.05>>
    ```
  }];
  let hasFolder = 1;
}

def Norm_DequantizeOp : Norm_Conversion<"dequantize", Norm_Int8Tensor, Norm_FloatTensor> {
  let summary = "The values of int8 codes";
  let description = [{
    (code − zero point) · scale, in f32.

    ```mlir
    %x = norm.dequantize %q : tensor<8x!quant.uniform<i8:f32, 0.05:3>> to tensor<8xf16>
    ```
  }];
}

def Norm_CastIntegersOp : Norm_Op<"cast_integers", ["getRangeRole"]> {
  let summary = "Converts a linear tensor between integers and floats";
  let description = [{
    Integers are a model's inputs and outputs only. Inside it they are whole numbers in f32. A float is
    rounded towards zero and saturated. NaN, and a magnitude of 2²⁴ or more, where f32 no longer has
    every integer, give the type's lowest value.

    - C1: one of the two types is a float, and the other is not.

    ```mlir
    %x = norm.cast_integers %picture : tensor<1x3x8x8xui8> to tensor<1x3x8x8xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Norm_FloatTensor, Norm_IntegerTensor]>:$input);
  let results = (outs AnyTypeOf<[Norm_FloatTensor, Norm_IntegerTensor]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Norm_CopyOp : Norm_Conversion<"copy", Norm_AnyTensor, Norm_AnyTensor, [], [SameOperandsAndResultType]> {
  let summary = "A copy in memory of its own";
  let description = [{
    Memory planning adds one where a function returns an argument, a constant, or one value twice.
  }];
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

//===--- Elementwise -----------------------------------------------------------------------------===

// The parameters of a function, and how it is written with them.
class FunctionParameters<dag attributesOf, string syntaxOf, string valuesOf> {
  dag attributes = attributesOf;
  string syntax = syntaxOf;
  string values = valuesOf;
}
def NoneParameters : FunctionParameters<(ins), "", "">;
def SlopeParameters : FunctionParameters<(ins F32Attr:$alpha), "`alpha` `(` $alpha `)`",
    ", getAlpha().convertToFloat()">;
def LineParameters : FunctionParameters<(ins F32Attr:$alpha, F32Attr:$beta),
    "`alpha` `(` $alpha `)` `beta` `(` $beta `)`",
    ", getAlpha().convertToFloat(), getBeta().convertToFloat()">;
def BoundsParameters : FunctionParameters<(ins F32Attr:$low, F32Attr:$high),
    "`to` `(` $low `,` $high `)`", ", getLow().convertToFloat(), getHigh().convertToFloat()">;

class Norm_Function<Norm_FunctionRow row,
                    FunctionParameters parameters = !cast<FunctionParameters>(row.parameters # "Parameters")>
    : Norm_Op<row.mnemonic, ["canRunInPlace", "canWriteSlice", "getRangeRole"],
              [DeclareOpInterfaceMethods<Norm_ActivationOp>, Fusing<["canReadInt8", "canWriteInt8"]>]> {
  let summary = "Elementwise: " # row.summary;
  let description = "A NaN stays. The input and the result may each be a float type or int8.";
  let arguments = !con((ins Norm_Tensor:$input), parameters.attributes);
  let results = (outs Norm_Tensor:$result);
  let assemblyFormat = "$input " # parameters.syntax # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ActivationAttr $cppClass::asActivation() {
      return ActivationAttr::get(getContext(), ActivationKind::}] # row.mnemonic # parameters.values # [{);
    }
    ::llvm::LogicalResult $cppClass::verify() { return detail::verifyFunction(*this); }
    OpFoldResult $cppClass::fold(FoldAdaptor) { return detail::foldFunction(*this); }
    RuntimeCall $cppClass::getRuntimeCall() { return elementwiseCall(NORM_UNARY, asActivation()); }
    ::llvm::SmallVector<LayoutChoice> $cppClass::getLayoutChoices(const CostModel &costs) {
      return costs.streamingChoices(*this, KernelClass::Elementwise);
    }
    RangeRole $cppClass::getRangeRole() { return detail::getFunctionRange(*this); }
    bool $cppClass::canWriteSlice() { return true; }
    bool $cppClass::canRunInPlace() { return true; }
    bool $cppClass::canReadInt8(unsigned) { return true; }
    bool $cppClass::canWriteInt8() { return true; }
  }];
}

foreach row = Norm_FunctionRows in
  def Norm_ # row.name # Op : Norm_Function<row>;

class Norm_Binary<Norm_FunctionRow row>
    : Norm_Op<row.mnemonic, ["inferSizes", "getOperandRole", "canRunInPlace", "canWriteSlice", "getRangeRole"],
              [Fusing<["absorbActivation", "canReadInt8", "canWriteInt8", "getFused"]>]> {
  let summary = "Elementwise: " # row.summary;
  let description = [{
    The operands have the result's rank. A size of 1 is broadcast. An operand that is constant, or
    broadcast along a static size, is linear. Element types may differ. A NaN wins a minimum or a
    maximum.
  }];
  let arguments = (ins Norm_Tensor:$lhs, Norm_Tensor:$rhs, OptionalAttr<Norm_ActivationAttr>:$activation);
  let results = (outs Norm_Tensor:$result);
  let assemblyFormat = "$lhs `,` $rhs " # Syntax<>.activation # Syntax<>.allTypes;
  let hasFolder = 1;
  let hasVerifier = 1;
  let extraClassDefinition = !subst("$kind", !cast<string>(row.value), [{
    ::llvm::LogicalResult $cppClass::verify() { return detail::verifyBroadcast(*this); }
    OpFoldResult $cppClass::fold(FoldAdaptor) {
      return getActivation() ? OpFoldResult() : detail::foldNeutral(*this, $kind);
    }
    ::llvm::SmallVector<Size> $cppClass::inferSizes(const SizeResolver &resolver) {
      return broadcastSizes(getOperands(), resolver);
    }
    OperandRole $cppClass::getOperandRole(unsigned index) {
      return detail::getBroadcastRole(*this, index);
    }
    RuntimeCall $cppClass::getRuntimeCall() {
      return elementwiseCall($kind, getActivationAttr());
    }
    ::llvm::SmallVector<LayoutChoice> $cppClass::getLayoutChoices(const CostModel &costs) {
      return costs.streamingChoices(*this, KernelClass::Elementwise);
    }
    RangeRole $cppClass::getRangeRole() { return detail::getBinaryRange(*this, $kind); }
    bool $cppClass::canWriteSlice() { return true; }
    bool $cppClass::canRunInPlace() { return true; }
    bool $cppClass::absorbActivation(ActivationAttr activation) {
      return detail::setActivationOnce(*this, activation);
    }
    bool $cppClass::canReadInt8(unsigned) { return true; }
    bool $cppClass::canWriteInt8() { return true; }
    ::llvm::SmallVector<::llvm::StringRef> $cppClass::getFused() {
      return detail::namesOf(getActivationAttr());
    }
  }]);
}

foreach row = Norm_BinaryRows in
  def Norm_ # row.name # Op : Norm_Binary<row>;

def Norm_FormulaOp : Norm_Op<"formula",
    ["inferSizes", "getOperandRole", "canRunInPlace", "canWriteSlice", "getRangeRole"], [Fusing<["getFused"]>]> {
  let summary = "Several elementwise functions in one pass";
  let description = [{
    Each step is a function's name and its operands. An integer counts the inputs and then the steps, and
    a float is itself. The last step is the result, and only it is rounded. The inputs are broadcast
    and laid out as those of `add`.

    The functions are the elementwise ops of this page, with their parameters as further operands, and:

    | Step | Result |
    |---|---|
    | `abs`, `floor`, `ceil`, `trunc`, `log`, `log1p`, `expm1`, `erf`, `fmod` | As in C |
    | `sin`, `cos`, `tan`, `asin`, `acos`, `atan`, `sinh`, `cosh`, `asinh`, `acosh`, `atanh` | As in C |
    | `round`, `sign`, `softplus`, `softsign`, `mish`, `elu` with its alpha | As in ONNX |
    | `mod` | The remainder with the divisor's sign |
    | `equal`, `less`, `less_or_equal` | 1 or 0 |
    | `select` | The third operand if the first is 0, NaN if it is NaN, and otherwise the second |
    | `whole` | x for a magnitude below 2²⁴, and otherwise NaN |

    - C1: there are 1 to 6 inputs of one rank, which can be broadcast, and 1 to 16 steps.
    - C2: a step has its function's operands, which come before it. Parameters are floats.

    ```mlir
    %y = norm.formula %x, %w steps [["sin", 0], ["mul", 2, 1], ["add", 3, 0.5 : f32]]
        : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Norm_FloatTensor>:$inputs, ArrayAttr:$steps);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$inputs `steps` $steps" # Syntax<>.allTypes;
  let extraClassDeclaration = "SmallVector<NormStep> readSteps();";
  let hasVerifier = 1;
}

//===--- Reductions and products -----------------------------------------------------------------===

def Norm_ReduceOp : Norm_Op<"reduce", ["inferSizes", "canChangeLayout", "getRangeRole"]> {
  let summary = "The sum, mean, L2 norm or maximum along some axes";
  let description = [{
    The reduced axes stay, with a size of 1. A NaN gives NaN. Of no elements the maximum is
    −infinity, and the others are 0. The result may have any float type and layout.

    - C1: the axes are the input's, in ascending order.

    ```mlir
    %y = norm.reduce mean %x axes [2, 3] : tensor<?x16x7x7xf16> -> tensor<?x16x1x1xf16>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Norm_ReduceKindAttr:$kind, DenseI64ArrayAttr:$axes);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$kind $input `axes` $axes " # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_SoftmaxOp : Norm_Op<"softmax", ["canRunInPlace", "getRangeRole"]> {
  let summary = "exp(x − max) / sum(exp(x − max)) along an axis";
  let description = [{
    The result's float type may differ from the input's.

    ```mlir
    %y = norm.softmax %x axis(1) : tensor<?x21x64x64xf16>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, I64Attr:$axis);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$input `axis` `(` $axis `)` " # Syntax<>.sameOrNewType;
  let hasVerifier = 1;
}

def Norm_MatmulOp : Norm_Op<"matmul", ["inferSizes", "getOperandRole", "getResultRole", "allowTf32"],
    [AllElementTypesMatch<["lhs", "rhs", "result"]>,
     Fusing<["absorbActivation", "getChannelParameters", "getFused"]>]> {
  let summary = "Matrix product, with a bias and an activation";
  let description = [{
    Multiplies [..., M, K] by [..., K, N], and adds a bias [N]. `transpose_lhs` and `transpose_rhs`
    say that an operand has its last two axes the other way round. The leading axes are broadcast as
    in NumPy. All tensors are linear. `tf32` lets the products of f32 operands use TensorFloat-32.

    - C1: both operands have rank 2 or more.
    - C2: they agree in K, and their leading axes can be broadcast.
    - C3: there is one bias per column.

    ```mlir
    %y = norm.matmul %x, %w, %bias transpose_rhs act(relu)
        : (tensor<?x64xf32>, tensor<10x64xf32>, tensor<10xf32>) -> tensor<?x10xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$lhs, Norm_FloatTensor:$rhs, Optional<Norm_Vector>:$bias,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs, UnitAttr:$tf32,
                       OptionalAttr<Norm_ActivationAttr>:$activation);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`,` $bias^)? (`transpose_lhs` $transpose_lhs^)? (`transpose_rhs` $transpose_rhs^)?
    (`tf32` $tf32^)?
  }] # Syntax<>.activation # Syntax<>.allTypes;
  let hasVerifier = 1;
}

def Norm_AttentionOp : Norm_Op<"attention", ["inferSizes", "getOperandRole", "getResultRole", "allowTf32"],
    [AllElementTypesMatch<["queries", "keys", "values", "result"]>]> {
  let summary = "softmax(scale · q kᵀ + biases) v, in memory that is linear in the tokens";
  let description = [{
    Takes queries [..., L, D], keys [..., S, D] and values [..., S, E], and gives [..., L, E]. A bias is
    [..., L, S], where any size but S may be 1, and is rounded to the queries' type. So are the weights
    that the softmax gives. All tensors are linear.

    - C1: all have one rank of 2 or more, and those sizes.
    - C2: there are two biases at most, and the scale is finite.

    ```mlir
    %y = norm.attention %q, %k, %v scale(0.25) plus(%bias)
        : (tensor<?x3x49x16xf16>, tensor<?x3x49x16xf16>, tensor<?x3x49x16xf16>, tensor<1x3x49x49xf16>)
        -> tensor<?x3x49x16xf16>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$queries, Norm_FloatTensor:$keys, Norm_FloatTensor:$values,
                       Variadic<Norm_FloatTensor>:$biases, F32Attr:$scale, UnitAttr:$tf32);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values `scale` `(` $scale `)` (`plus` `(` $biases^ `)`)? (`tf32` $tf32^)?
  }] # Syntax<>.allTypes;
  let hasVerifier = 1;
}

//===--- Windows ---------------------------------------------------------------------------------===

defvar windowAttributes = (ins OptionalAttr<DenseI64ArrayAttr>:$strides,
                               OptionalAttr<DenseI64ArrayAttr>:$dilations,
                               OptionalAttr<DenseI64ArrayAttr>:$pad_before,
                               OptionalAttr<DenseI64ArrayAttr>:$pad_after);

class Norm_Convolution<string mnemonic, dag extraAttributes = (ins), string extraClauses = "">
    : Norm_Op<mnemonic, ["inferSizes", "getOperandRole", "allowTf32", "canWriteSlice", "canReadSlice"],
              [AllElementTypesMatch<["input", "filter", "result"]>,
               Fusing<["absorbActivation", "dropChannelOffsets", "getChannelParameters", "getFused"]>]> {
  let arguments = !con((ins Norm_FloatTensor:$input, Norm_FloatTensor:$filter, Optional<Norm_Vector>:$bias),
                       windowAttributes, extraAttributes,
                       (ins DefaultValuedAttr<I64Attr, "1">:$groups, UnitAttr:$tf32,
                            OptionalAttr<Norm_ActivationAttr>:$activation));
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$input `,` $filter (`,` $bias^)? " # Syntax<>.window # extraClauses #
                       "(`groups` `(` $groups^ `)`)? (`tf32` $tf32^)? " # Syntax<>.activation # Syntax<>.allTypes;
  let hasVerifier = 1;
  let extraClassDefinition = [{
    OperandRole $cppClass::getOperandRole(unsigned index) {
      return index == 0 ? OperandRole::Data : index == 1 ? OperandRole::Linear : OperandRole::Parameter;
    }
    void $cppClass::allowTf32() { setTf32(true); }
    bool $cppClass::canWriteSlice() { return true; }
    bool $cppClass::canReadSlice(unsigned index) { return index == 0; }
    bool $cppClass::absorbActivation(ActivationAttr activation) {
      return detail::setActivationOnce(*this, activation);
    }
    bool $cppClass::dropChannelOffsets() {
      if (!getBias() || getActivation())
        return false;
      getBiasMutable().clear();
      return true;
    }
    ::llvm::SmallVector<::llvm::StringRef> $cppClass::getFused() {
      return detail::namesOf(getBias(), getActivationAttr());
    }
  }];
}

def Norm_ConvolutionOp : Norm_Convolution<"convolution"> {
  let summary = "Convolution over one to three spatial axes";
  let description = [{
    Cross-correlates the zero-padded input with a filter [K, C / groups, taps...], as ONNX's Conv does.
    Strides and dilations default to 1, and padding to 0. A kernel may round the sum to the result's
    type before it applies the bias and the activation. `tf32` lets the products of f32 operands use TensorFloat-32.

    - C1: the input has rank 3 to 5, and the filter has that rank and a static shape.
    - C2: each window attribute has one entry per spatial axis, in range.
    - C3: the filter and `groups` fit the input's channels.
    - C4: there is one bias per channel of the result.

    ```mlir
    %y = norm.convolution %x, %w strides [2, 2] pad_before [1, 1] pad_after [1, 1]
        : (tensor<1x3x64x64xf32>, tensor<8x3x3x3xf32>) -> tensor<1x8x32x32xf32>
    ```
  }];
}

def Norm_ConvolutionTransposeOp : Norm_Convolution<"convolution_transpose",
    (ins OptionalAttr<DenseI64ArrayAttr>:$output_padding), "(`output_padding` $output_padding^)?"> {
  let summary = "Transposed convolution";
  let description = [{
    As ONNX's ConvTranspose, with a filter [C, K / groups, taps...]. The padding is cut from the
    result, and `output_padding` extends the end of each axis. The constraints are those of
    `convolution`, and:

    - C5: the output padding is less than the stride or the dilation.
  }];
}

def Norm_FusedConvolutionOp : Norm_Op<"fused_convolution",
    ["inferSizes", "inferResultSizes", "getOperandRole", "getResultRole", "canChangeLayout",
     "canWriteSlice", "canReadSlice", "allowTf32"],
    [AttrSizedOperandSegments, Fusing<["absorbActivation", "canWriteInt8", "getFused"]>]> {
  let summary = "A convolution of one group, with the work around it";
  let description = [{
    Takes these steps in order. All but the convolution are optional.

    | Clause | Step |
    |---|---|
    | `apply(%c)` and `act`, in a source | Normalises and activates it, as `norm.apply` does |
    | `plus(%r)` and `then`, in a lone source | Adds and activates, as `norm.apply` does. That sum is also the last result. |
    | `repeat`, in a source | Repeats each element this often along each spatial axis |
    | a second `source` | Joins the two along the channels |
    | | Rounds to the filter's type |
    | `pad_before`, `pad_after`, `pad` | Pads with zeros, or with `pad reflect` by reflection |
    | the filter | Convolves as `convolution` does, or with `transposed` as `convolution_transpose` |
    | `scale(%s)`, and the bias | Multiplies the sums of an int8 filter, and adds |
    | `act` | Activates |
    | `plus(%r)` and `then` | Adds a residual, and activates again |
    | | Rounds to the result's type |
    | `statistics(%scale, %bias)` | Gives `norm.statistics` of the stored result as a second result |
    | one more result, [N, K, 2] | Gives `norm.extremes` of the stored result, before any sum |

    `pad constant` also means zeros, and records that they were an op of their own. The sources and
    the result may each have any float type and layout. `tf32` lets the products of f32 operands use
    TensorFloat-32. `f16_up_to` adds that they are within the range of f16, which has the same
    mantissa, as long as no source has more pixels in a sample than that.

    With an int8 filter the products are summed as integers. The sources and the result may then be
    int8 too, and such a source counts as its codes less their zero point. A float source must come
    to between −127 and 127, which `fit_int8` sees to.

    - C1: the filter has rank 3 to 5 and a static shape, and the sources have its rank.
    - C2: each window attribute and `repeat` has one entry per spatial axis, in range.
    - C3: a source's coefficients are [N, C, 3], and its activation needs them.
    - C4: the repeated sources differ only in their channels, which add up to the filter's.
    - C5: there is one bias per channel of the result.
    - C6: padding is constant, or reflects less than the size in a convolution that is not transposed.
    - C7: the second result comes with a scale and a bias, under the constraints of `statistics`.
    - C8: a source's residual and sum have its type, and need its coefficients. `then` needs `plus`.
    - C9: the other residual has the result's shape.
    - C10: an int8 filter has the scale 1 and the zero point 0, and it alone has a `scale`, in f32 and
      [N or 1, K]. Only tensors in a float type are normalised, added or measured.

    ```mlir
    %y, %next = norm.fused_convolution %w
        source(%low apply(%c) act(relu) repeat [2, 2]) source(%skip)
        pad_before [1, 1] pad_after [1, 1] pad reflect statistics(%scale, %bias)
        : (tensor<8x24x3x3xf16>, tensor<1x16x4x4xf16>, tensor<1x16x3xf32>, tensor<1x8x8x8xf16>,
           tensor<8xf32>, tensor<8xf32>) -> (tensor<1x8x8x8xf16>, tensor<1x8x3xf32>)
    ```
  }];
  // The operands are in the order of the runtime's. The number of their groups is part of stored
  // files, so each residual shares a group: `addends` has the scale, the bias and the residual, as far as
  // there are any, and `firsts` the first source and its residual.
  let arguments = !con(
      (ins Norm_Tensor:$filter, Variadic<Norm_FloatTensor>:$addends,
           Variadic<Norm_Tensor>:$firsts, Optional<Norm_Coefficients>:$first_coefficients,
           Optional<Norm_Tensor>:$second, Optional<Norm_Coefficients>:$second_coefficients,
           Optional<Norm_Vector>:$norm_scale, Optional<Norm_Vector>:$norm_bias,
           OptionalAttr<Norm_ActivationAttr>:$first_activation,
           OptionalAttr<DenseI64ArrayAttr>:$first_repeat,
           OptionalAttr<Norm_ActivationAttr>:$second_activation,
           OptionalAttr<DenseI64ArrayAttr>:$second_repeat, UnitAttr:$transposed),
      windowAttributes,
      (ins OptionalAttr<Norm_PadModeAttr>:$pad_mode, OptionalAttr<Norm_ActivationAttr>:$activation,
           DefaultValuedAttr<F32Attr, "1e-5f">:$epsilon, OptionalAttr<I64Attr>:$groups,
           OptionalAttr<Norm_ActivationAttr>:$first_final_activation,
           OptionalAttr<Norm_ActivationAttr>:$final_activation, UnitAttr:$tf32,
           OptionalAttr<I64Attr>:$f16_up_to));
  let results = (outs Norm_Tensor:$result, Variadic<Norm_FloatTensor>:$others);
  let useCustomPropertiesEncoding = 1;
  let assemblyFormat = [{
    (`transposed` $transposed^)? $filter `` custom<Bias>($addends)
    `source` `(` custom<FirstSource>($firsts, $first_coefficients, $first_activation,
                                     $first_final_activation, $first_repeat) `)`
    (`source` `(` custom<Source>($second, $second_coefficients, $second_activation, $second_repeat)^ `)`)?
  }] # Syntax<>.window # "(`pad` $pad_mode^)? (`tf32` $tf32^)? (`f16_up_to` `(` $f16_up_to^ `)`)?"
     # Syntax<>.activation # [{
    `` custom<Residual>(ref($addends)) (`then` `(` custom<Activation>($final_activation)^ `)`)?
    (`statistics` `(` $norm_scale^ `,` $norm_bias `)`)? (`eps` `(` $epsilon^ `)`)?
    (`groups` `(` $groups^ `)`)?
  }] # Syntax<>.allTypes;
  let extraClassDeclaration = [{
    /// All but the tensor may be null.
    struct Source {
      Value tensor, coefficients;
      ActivationAttr activation;
      DenseI64ArrayAttr repeat;
      Value residual;
      ActivationAttr finalActivation;
    };
    bool hasInt8Filter() { return isInt8(getFilter().getType().getElementType()); }
    /// Whether it is transposed, and its taps overlap or are cut.
    bool spreads();
    Value getFirst() { return getFirsts().front(); }
    /// Each of these may be null.
    Value getScale();
    Value getBias();
    Value getResidual();
    Value getExtremes();
    Value getCoefficients() { return getNormScale() ? getOthers().front() : Value(); }
    Value getSum() { return getFirsts().size() > 1 ? getOthers().back() : Value(); }
    SmallVector<Source, NORM_MAX_SOURCES> getSources();
  }];
  let hasVerifier = 1;
}

def Norm_PoolOp : Norm_Op<"pool", ["inferSizes", "getRangeRole", "canWriteSlice", "canReadSlice"],
    [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "The maximum or the mean of each window";
  let description = [{
    `average` divides by the taps inside the input, and `average_with_padding` by those inside the
    padded input. `ceil` keeps a last window that overhangs the padding, if it starts inside the
    input or before it. A NaN wins a maximum.

    ```mlir
    %y = norm.pool max %x taps [2, 2] strides [2, 2] : (tensor<1x8x6x6xf32>) -> tensor<1x8x3x3xf32>
    ```
  }];
  let arguments = !con((ins Norm_FloatTensor:$input, Norm_PoolKindAttr:$kind, DenseI64ArrayAttr:$taps),
                       windowAttributes, (ins UnitAttr:$ceil));
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$kind $input `taps` $taps " # Syntax<>.window # "(`ceil` $ceil^)? " # Syntax<>.allTypes;
  let hasVerifier = 1;
}

//===--- Shapes ----------------------------------------------------------------------------------===

def Norm_ConcatOp : Norm_Op<"concat", ["inferSizes", "getRangeRole"], [SameOperandsAndResultElementType]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    ```mlir
    %y = norm.concat %a, %b axis(1) : (tensor<1x2x8xf32>, tensor<1x3x8xf32>) -> tensor<1x5x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Norm_FloatTensor>:$inputs, I64Attr:$axis);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$inputs `axis` `(` $axis `)` " # Syntax<>.allTypes;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_PadOp : Norm_Op<"pad", ["inferSizes", "getRangeRole"],
    [AttrSizedOperandSegments, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Pads or crops each axis";
  let description = [{
    Negative amounts crop, before anything is padded. `reflect` does not repeat the edge.

    ```mlir
    %y = norm.pad reflect %x before [0, 0, 1] after [0, 0, %n] : tensor<1x2x8xf32> -> tensor<1x2x?xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Variadic<Index>:$dynamic_before,
                       Variadic<Index>:$dynamic_after, Norm_PadModeAttr:$mode,
                       DenseI64ArrayAttr:$before, DenseI64ArrayAttr:$after,
                       DefaultValuedAttr<F32Attr, "0.0f">:$value);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $mode $input `before` custom<DynamicIndexList>($dynamic_before, $before)
    `after` custom<DynamicIndexList>($dynamic_after, $after) (`value` `(` $value^ `)`)?
  }] # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_ReshapeOp : Norm_Op<"reshape", ["inferSizes", "isView", "getRangeRole"],
    [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "The same linear memory in another shape";
  let description = [{
    `sizes` has an entry for each dynamic size of the result.

    ```mlir
    %y = norm.reshape %x sizes(%n) : tensor<?x4x6xf32> -> tensor<?x2x12xf32>
    ```
  }];
  let arguments = (ins Norm_Tensor:$input, Variadic<Index>:$sizes);
  let results = (outs Norm_Tensor:$result);
  let assemblyFormat = "$input (`sizes` `(` $sizes^ `)`)? " # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_TransposeOp : Norm_Op<"transpose", ["inferSizes", "canChangeLayout", "isView", "getRangeRole"],
    [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Reorders the axes";
  let description = [{
    Axis a of the result is axis `axes[a]` of the input. Where no element moves, as from `hwc` to
    linear [N, H, W, C], nothing runs.

    ```mlir
    %y = norm.transpose %x axes [0, 2, 3, 1] : tensor<?x8x4x6xf32> -> tensor<?x4x6x8xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = "$input `axes` $axes " # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_StridedCopyOp : Norm_Op<"strided_copy", ["inferSizes", "getRangeRole"],
    [AttrSizedOperandSegments, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Slices, reverses, expands or tiles each axis";
  let description = [{
    Index i of an axis of the result is index start + i · step of the input's. `sizes` has an entry
    for each dynamic size of the result.

    - C1: each axis has a start and a step, which is not zero.
    - C2: every index lies in the input; except that an axis with a start of 0 and a step of 1 may be
      a whole multiple of the input's, and then repeats it.

    ```mlir
    %y = norm.strided_copy %x starts [0, 7] steps [1, -2] sizes(%n) : tensor<1x8xf32> -> tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Variadic<Index>:$dynamic_starts, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $input `starts` custom<DynamicIndexList>($dynamic_starts, $starts) `steps` $steps
    (`sizes` `(` $sizes^ `)`)?
  }] # Syntax<>.sameOrNewType;
  let extraClassDeclaration = [{
    /// Whether every start is 0 and every step is 1.
    bool readsInOrder();
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Norm_ResizeOp : Norm_Op<"resize", ["inferSizes", "getRangeRole", "canWriteSlice", "canReadSlice"],
    [AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Resamples the spatial axes";
  let description = [{
    As ONNX's Resize, with coordinates computed in f32. `sizes` has an entry for each dynamic spatial
    size of the result. `scales` maps coordinates; without it the ratio of the sizes does.

    ```mlir
    %y = norm.resize nearest_floor asymmetric %x : tensor<1x8x4x4xf32> -> tensor<1x8x8x8xf32>
    ```
  }];
  let arguments = (ins Norm_FloatTensor:$input, Variadic<Index>:$sizes, Norm_SamplingAttr:$sampling,
                       Norm_CoordinatesAttr:$coordinates, OptionalAttr<DenseF32ArrayAttr>:$scales);
  let results = (outs Norm_FloatTensor:$result);
  let assemblyFormat = [{
    $sampling $coordinates $input (`sizes` `(` $sizes^ `)`)? (`scales` $scales^)?
  }] # Syntax<>.sameOrNewType;
  let hasFolder = 1;
  let hasVerifier = 1;
}

#endif
