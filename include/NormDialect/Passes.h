#pragma once

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::norm {

#define GEN_PASS_DECL
#include "NormDialect/Passes.h.inc"

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> device{*this, "device", llvm::cl::desc("cpu or cuda"),
                             llvm::cl::init("cuda")};
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The GPU to plan for"),
                           llvm::cl::init("sm_90")};
  Option<std::string> precision{*this, "precision", llvm::cl::desc("f32, tf32, f16 or bf16")};
  Option<bool> lower{*this, "lower", llvm::cl::desc("Plan memory and lower to runtime calls"),
                     llvm::cl::init(true)};
};

/// From a module of norm ops to calls into the runtime.
void buildPipeline(OpPassManager &manager, const PipelineOptions &options);

/// Registers each pass, and the pipeline as --norm-pipeline.
void registerPasses();

} // namespace mlir::norm
