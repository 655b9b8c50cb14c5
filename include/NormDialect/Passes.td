#ifndef NORM_PASSES_TD
#define NORM_PASSES_TD

include "mlir/Pass/PassBase.td"

// Each replaces that part of the module's #norm.target, unless it is empty.
defvar deviceOption = Option<"device", "device", "std::string", "", "cpu or cuda">;
defvar archOption = Option<"arch", "arch", "std::string", "", "The GPU to plan for, such as sm_90">;
defvar precisionOption = Option<"precision", "precision", "std::string", "", "f32, tf32, f16, bf16 or int8">;

def NormSetTarget : Pass<"norm-set-target", "::mlir::ModuleOp"> {
  let summary = "Record on the module what the other passes plan for";
  let options = [deviceOption, archOption, precisionOption];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormResolveSizes : Pass<"norm-resolve-sizes", "::mlir::func::FuncOp"> {
  let summary = "Compute sizes from the function's arguments";
  let description = [{
    Replaces each `tensor.dim` of a norm op's result with arithmetic on the sizes of tensors from
    outside the dialect. Asking for a size then no longer counts as a use, which would stop fusion.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormRecognize : Pass<"norm-recognize", "::mlir::func::FuncOp"> {
  let summary = "Turn exporters' spellings into the ops that they stand for";
  let description = [{
    Finds group norm, instance norm, L2 normalisation, softmax and activations among their pieces,
    and drops reshapes and expansions that change nothing, whatever the dynamic sizes are.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormFoldLinear : Pass<"norm-fold-linear", "::mlir::func::FuncOp"> {
  let summary = "Fold scales, shifts, zero padding and transposes into ops that do them for free";
  let description = [{
    Arithmetic with one constant per channel, such as a batch norm, goes into the weights of the
    convolution, matmul or norm before it. Zero padding goes into the convolution after it, and a
    transpose into a matmul's flags. Nothing is folded that would lose digits if the network were
    then set to f16.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormSetPrecision : Pass<"norm-set-precision", "::mlir::func::FuncOp"> {
  let summary = "Set the float type inside the network";
  let description = [{
    Gives the results and filters of norm ops the new type, and casts where values enter and leave.
    Scales, biases, boxes, and the ops that only compute them, keep their own type. So do
    exponentials, powers, sums and what is computed from them, which would overflow f16, an op with
    a constant that the new type would flush or overflow, and arithmetic on the inputs. A norm reads
    all those unrounded. With no precision the types stay, and on a GPU the f32 convolutions are
    allowed TensorFloat-32.
  }];
  let options = [precisionOption];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormKeepInt8 : Pass<"norm-keep-int8", "::mlir::func::FuncOp"> {
  let summary = "Convolve in int8 where a model is quantised already";
  let description = [{
    A convolution of one group whose input is dequantised, and whose weights are int8 codes times a
    step for each output channel, becomes a `fused_convolution` of those codes. It takes over padding
    and nearest upsampling that leave the codes as they are.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormStripLayouts : Pass<"norm-strip-layouts", "::mlir::func::FuncOp"> {
  let summary = "Make every norm op linear";
  let description = [{
    Conversions remain only beside the signature and the ops of other dialects, so that none stands
    between two ops that could fold or fuse. Layout assignment then starts afresh.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormFuse : Pass<"norm-fuse", "::mlir::func::FuncOp"> {
  let summary = "Move activations, residual adds and quantisation into the ops next to them";
  let description = [{
    An op takes over its only user's work if it can. A convolution's bias is dropped in front of an
    instance norm, which would subtract it again. Users of a `dequantize` read its codes if they can.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormFuseElementwise : Pass<"norm-fuse-elementwise", "::mlir::func::FuncOp"> {
  let summary = "Make one pass over memory of each chain of elementwise ops";
  let description = [{
    Joins elementwise ops of one shape into a `formula`, where nothing else needs their results. It runs
    after the other fusions, which cost less for what they can take.
  }];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormFuseConvolutions : Pass<"norm-fuse-convolutions", "::mlir::func::FuncOp"> {
  let summary = "Move norms, residuals, padding, upsampling and concats into convolutions, where that pays";
  let description = [{
    Chooses which convolutions become a `fused_convolution`, what each absorbs, and which norms are
    split into `statistics` and `apply`, for the lowest estimated time of the whole function. It
    pays only where the target has a fused kernel: in f16 or bf16, and in TensorFloat-32 where a norm
    keeps the operands within the range of f16. With the precision int8 it also chooses, on any
    device, which of them multiply in int8, and gives each of the others its reason.
  }];
  let options = [deviceOption, archOption, precisionOption,
                 Option<"int8Only", "int8-only", "std::string", "", "The one node that int8 is for">];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormAssignLayouts : Pass<"norm-assign-layouts", "::mlir::func::FuncOp"> {
  let summary = "Choose the layouts with the lowest estimated time for the whole function";
  let description = [{
    Minimises the time of kernels plus conversions, with a shared conversion charged once, by
    variable elimination. That is exact unless a table would exceed `max-table-size`; then some
    choices are made greedily, with a remark. Existing conversions are discarded first. The function's
    signature and the ops of other dialects keep their types.
  }];
  let options = [deviceOption, archOption,
                 Option<"maxTableSize", "max-table-size", "uint64_t", "1 << 18",
                        "The most entries in one table of the search">];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormPlanMemory : Pass<"norm-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Work out lifetimes, views, in-place ops and slices";
  let description = [{
    Marks each op with the `#norm.buffer` of its results. Results that the function returns are
    written straight to the caller's memory, and arguments are never overwritten. For `cuda`, the
    operands of a concat become slices of its result where they can, so that it moves nothing.
  }];
  let options = [deviceOption, archOption];
  let dependentDialects = ["::mlir::norm::NormDialect"];
}

def NormLowerToRuntime : Pass<"norm-lower-to-runtime", "::mlir::ModuleOp"> {
  let summary = "Replace the planned function with tables and calls into the runtime";
  let description = [{
    Emits `@norm_prepare`, which computes the dynamic sizes and prepares each step, `@norm_run`, and
    the tables of NormLibrary.h as globals. The module must have one public function.
  }];
  let options = [deviceOption, archOption];
  let dependentDialects = ["::mlir::norm::NormDialect", "::mlir::LLVM::LLVMDialect"];
}

def NormExportLibrary : Pass<"norm-export-library", "::mlir::ModuleOp"> {
  let summary = "Convert a lowered module to the LLVM dialect, and export its table";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def NormOutline : Pass<"norm-outline", "::mlir::ModuleOp"> {
  let summary = "Move each maximal run of norm ops into a function of its own";
  let description = [{
    A run lies in one block, and ends where an op of another dialect needs one of its tensors, or
    may change or free a memref. Its function is private and marked `norm.outlined`. Constants, and
    arithmetic on the sizes of the run's tensors, go with it. Any other `index` becomes an argument.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect"];
}

def NormLowerOutlined : Pass<"norm-lower-outlined", "::mlir::ModuleOp"> {
  let summary = "Compile each outlined function as a model, and call it through the runtime";
  let description = [{
    The function then takes and returns memrefs in host memory, and calls NormHost.h. A tensor with
    a layout becomes the linear tensor of its buffer, and int8 becomes `i8`, so that nothing of the
    dialect is left for the upstream passes that lower the rest.
  }];
  let options = [deviceOption, archOption, precisionOption];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect",
                           "::mlir::memref::MemRefDialect"];
}

def NormCompile : Pass<"norm-compile", "::mlir::ModuleOp"> {
  let summary = "Lower the module as a model if it is one, and otherwise as a host's";
  let description = [{
    A model is a module of nothing but one public function on tensors, with norm ops, constants
    and arithmetic on sizes. One that --linalg-to-norm has marked `norm.host` counts as a host's.
  }];
  let options = [deviceOption, archOption, precisionOption];
}

#endif
