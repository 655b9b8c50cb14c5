#ifndef NORM_DIALECT_TD
#define NORM_DIALECT_TD

include "NormDialect/NormFunctions.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"

def Norm_Dialect : Dialect {
  let name = "norm";
  let cppNamespace = "::mlir::norm";
  let summary = "Normalisation, and the fewest other ops that run real networks";
  let description = [{
    Shapes are always in logical order: batch, channels, then the spatial axes. How a tensor lies in
    memory is its encoding, `#norm.layout<...>`, which is absent for the linear layout.

    Any size may be dynamic, except the channels of a tensor that is not linear. Sizes are computed
    and checked when a model is prepared for its input shapes, and never depend on data.

    Elements are `f32`, `f16`, `bf16`, or int8 as a per-tensor `!quant.uniform<i8:f32, ...>`. Every op
    computes in f32 or better and rounds its result to nearest even. That is its only rounding,
    unless the op names another. A model's inputs and outputs may also be integers, which
    `cast_integers` converts.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::quant::QuantDialect", "::mlir::tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    /// On a function's arguments and results: the name that users know them by.
    static constexpr ::llvm::StringLiteral kNameAttribute = "norm.name";
    /// On a module: its `#norm.target`.
    static constexpr ::llvm::StringLiteral kTargetAttribute = "norm.target";
    /// On a conversion: why layout assignment kept it. On a convolution: why it is not in int8.
    static constexpr ::llvm::StringLiteral kReasonAttribute = "norm.reason";
    /// On an op: a `#norm.buffer` for each result.
    static constexpr ::llvm::StringLiteral kBuffersAttribute = "norm.buffers";
    /// On a function: its layouts come from a heuristic, because the exact search was too large.
    static constexpr ::llvm::StringLiteral kHeuristicAttribute = "norm.heuristic_layouts";

    static constexpr uint64_t kBytecodeVersion = 3;

  private:
    void registerAttributes();
  }];
}

class Norm_Enum<string name, string summary, list<string> keywords>
    : I32EnumAttr<name, summary, !foreach(index, !range(keywords),
                                          I32EnumAttrCase<keywords[index], index>)> {
  let cppNamespace = "::mlir::norm";
  let genSpecializedAttr = 0;
}

def Norm_ActivationKind : I32EnumAttr<"ActivationKind", "an activation function",
    [I32EnumAttrCase<"identity", 0>] #
    !foreach(row, Norm_FunctionRows, I32EnumAttrCase<row.mnemonic, row.value>)> {
  let cppNamespace = "::mlir::norm";
  let genSpecializedAttr = 0;
}

// The values of these enums are those of the runtime's C header.
def Norm_PadMode : Norm_Enum<"PadMode", "what padding holds", ["constant", "reflect", "edge", "wrap"]>;
def Norm_Sampling : Norm_Enum<"Sampling", "how resize reads between pixels",
    ["nearest_floor", "nearest_ceil", "nearest_half_down", "nearest_half_up", "linear"]>;
def Norm_Coordinates : Norm_Enum<"Coordinates", "where resize places output pixels",
    ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]>;
def Norm_PoolKind : Norm_Enum<"PoolKind", "what a pool computes",
    ["max", "average", "average_with_padding"]>;
def Norm_EpsilonPlace : Norm_Enum<"EpsilonPlace", "where epsilon enters an L2 norm",
    ["in_root", "after_root", "as_floor"]>;
def Norm_ReduceKind : Norm_Enum<"ReduceKind", "what a reduction computes", ["sum", "mean", "l2", "max"]>;
def Norm_Storage : Norm_Enum<"Storage", "who owns a buffer", ["workspace", "input", "output", "weights"]>;

def Norm_LayoutName : Norm_Enum<"LayoutName", "a layout other than linear",
    ["wc", "wc8", "hwc", "hwc8", "chw4", "chw32", "dhwc", "dhwc8", "cdhw32"]>;

def Norm_PadModeAttr : EnumAttr<Norm_Dialect, Norm_PadMode, "pad_mode">;
def Norm_SamplingAttr : EnumAttr<Norm_Dialect, Norm_Sampling, "sampling">;
def Norm_CoordinatesAttr : EnumAttr<Norm_Dialect, Norm_Coordinates, "coordinates">;
def Norm_PoolKindAttr : EnumAttr<Norm_Dialect, Norm_PoolKind, "pool_kind">;
def Norm_EpsilonPlaceAttr : EnumAttr<Norm_Dialect, Norm_EpsilonPlace, "epsilon_place">;
def Norm_ReduceKindAttr : EnumAttr<Norm_Dialect, Norm_ReduceKind, "reduce_kind">;

def Norm_LayoutAttr : AttrDef<Norm_Dialect, "Layout",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "How a tensor lies in memory";
  let description = [{
    For a tensor [N, C, spatial...], let S be the product of the spatial sizes and s the row-major
    spatial index. With a vector width V, B = ceil(C / V). Offsets count elements.

    | Family | Offset of (n, c, s) | Names |
    |---|---|---|
    | linear (no encoding) | (n·C + c)·S + s | |
    | channel-last | (n·S + s)·B·V + c | `wc`, `wc8`, `hwc`, `hwc8`, `dhwc`, `dhwc8` |
    | blocked | ((n·B + c / V)·S + s)·V + c % V | `chw4`, `chw32`, `cdhw32` |

    A name's digits are V, which is 1 without them, and its letters fix the rank. Any C is allowed.
    Padding lanes are written as zero, and what a caller leaves in them never reaches a result.

    ```mlir
    tensor<?x32x128x128x128xf16, #norm.layout<dhwc8>>
    ```
  }];
  let parameters = (ins EnumParameter<Norm_LayoutName>:$value);
  let assemblyFormat = "`<` $value `>`";
}

def Norm_ActivationAttr : AttrDef<Norm_Dialect, "Activation"> {
  let mnemonic = "activation";
  let summary = "An activation that an op applies before it rounds its result";
  let description = [{
    The name of any elementwise op of one operand, followed by its parameters: `act(relu)`,
    `act(leaky_relu 0.01)` or `act(clip 0.0, 6.0)`.
  }];
  let parameters = (ins "ActivationKind":$kind, "::mlir::FloatAttr":$alphaAttr, "::mlir::FloatAttr":$betaAttr);
  let skipDefaultBuilders = 1;
  let builders = [AttrBuilder<(ins "ActivationKind":$kind, CArg<"float", "0">:$alpha, CArg<"float", "0">:$beta), [{
    Type f32 = Float32Type::get($_ctxt);
    return $_get($_ctxt, kind, FloatAttr::get(f32, alpha), FloatAttr::get(f32, beta));
  }]>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    float getAlpha() const { return getAlphaAttr().getValue().convertToFloat(); }
    float getBeta() const { return getBetaAttr().getValue().convertToFloat(); }
  }];
}

def Norm_TargetAttr : AttrDef<Norm_Dialect, "Target"> {
  let mnemonic = "target";
  let summary = "What the passes plan for";
  let description = [{
    A device, for `cuda` the GPU's architecture, and optionally the precision inside the network. It
    stands on a module as `norm.target`. A module without one is planned for `cuda sm_90`, in its own
    types.

    ```mlir
    module attributes {norm.target = #norm.target<cuda sm_86 f16>} {}
    module attributes {norm.target = #norm.target<cpu>} {}
    ```
  }];
  let parameters = (ins "bool":$isCuda, "int":$arch, "::normtarget::Precision":$precision);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    Target getValue() const { return {getIsCuda(), getArch(), getPrecision()}; }
  }];
}

def Norm_BufferAttr : AttrDef<Norm_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "The memory that holds a result";
  let description = [{
    Written by memory planning. Results with the same attribute share memory. A workspace buffer is
    live from its first step to its last, where steps number the ops that are not views. With
    `channel`, the result is a slice of a wider tensor in that buffer, and starts at that channel.

    ```mlir
    #norm.buffer<workspace 0 live 2 to 5>
    #norm.buffer<workspace 0 live 2 to 5 channel 32 of 96>
    #norm.buffer<output 0>
    ```
  }];
  let parameters = (ins EnumParameter<Norm_Storage>:$storage, "unsigned":$index,
                        OptionalParameter<"std::optional<unsigned>">:$firstStep,
                        OptionalParameter<"std::optional<unsigned>">:$lastStep,
                        OptionalParameter<"std::optional<int64_t>">:$firstChannel,
                        OptionalParameter<"std::optional<int64_t>">:$allChannels);
  let assemblyFormat = [{
    `<` $storage $index (`live` $firstStep^ `to` $lastStep)?
    (`channel` $firstChannel^ `of` $allChannels)? `>`
  }];
  let extraClassDeclaration = [{
    bool isSlice() const { return getAllChannels().has_value(); }
    BufferAttr getWhole() const {
      return get(getContext(), getStorage(), getIndex(), getFirstStep(), getLastStep(), {}, {});
    }
  }];
}

#endif
