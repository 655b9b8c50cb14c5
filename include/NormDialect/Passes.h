#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::norm {

#define GEN_PASS_DECL
#include "NormDialect/Passes.h.inc"

/// The first three replace those parts of the module's `#norm.target`, unless they are empty.
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> device{*this, "device", llvm::cl::desc("cpu or cuda")};
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The GPU to plan for, such as sm_90")};
  Option<std::string> precision{*this, "precision", llvm::cl::desc("f32, tf32, f16, bf16 or int8")};
  Option<std::string> int8Only{
      *this, "int8-only", llvm::cl::desc("The one node that int8 is for, to measure its error")};
  Option<bool> lower{*this, "lower", llvm::cl::desc("Plan memory and lower to runtime calls"),
                     llvm::cl::init(true)};
};

/// On a function: it holds one run of norm ops, which --norm-lower-outlined will compile.
inline constexpr StringLiteral kOutlinedAttribute = "norm.outlined";

/// On a function that was raised. It keeps its name and signature, however much of it was.
inline constexpr StringLiteral kHostAttribute = "norm.host";

/// On a function without a body: the function of norm ops that it runs on the caller's buffers.
inline constexpr StringLiteral kRunsAttribute = "norm.runs";

/// Whether the module is nothing but one public function on tensors, with norm ops, constants and
/// arithmetic on sizes.
bool isModel(ModuleOp module);

/// Replaces a model with the tables and code of its library.
void buildModelPipeline(OpPassManager &manager, const PipelineOptions &options);

/// Replaces the norm ops in any functions with calls into the runtime, and leaves the rest.
void buildHostPipeline(OpPassManager &manager, const PipelineOptions &options);

/// The first for a model that was not raised, and the second for any other module.
void buildPipeline(OpPassManager &manager, const PipelineOptions &options);

void registerDialect(DialectRegistry &registry);

/// Registers each pass, and those three pipelines.
void registerPasses();

} // namespace mlir::norm
