#include "Conversion/Host/BufferizationGuard.h"
#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::norm {
namespace {
#define GEN_PASS_REGISTRATION
#include "NormDialect/Passes.h.inc"

void addTarget(OpPassManager &manager, const PipelineOptions &options) {
  manager.addPass(createNormSetTarget({options.device, options.arch, options.precision}));
}

} // namespace

void buildModelPipeline(OpPassManager &manager, const PipelineOptions &options) {
  addTarget(manager, options);
  OpPassManager &function = manager.nest<func::FuncOp>();
  function.addPass(createNormResolveSizes());
  function.addPass(createCanonicalizerPass());
  function.addPass(createCSEPass());
  function.addPass(createNormRecognize());
  function.addPass(createNormFoldLinear());
  function.addPass(createNormResolveSizes());
  function.addPass(createNormKeepInt8());
  function.addPass(createNormSetPrecision());
  function.addPass(createNormStripLayouts());
  function.addPass(createCanonicalizerPass());
  function.addPass(createNormFuse());
  function.addPass(createNormFuseConvolutions({.int8Only = options.int8Only}));
  function.addPass(createNormFuseElementwise());
  function.addPass(createNormAssignLayouts());
  if (!options.lower)
    return;
  function.addPass(createNormPlanMemory());
  manager.addPass(createNormLowerToRuntime());
}

void buildHostPipeline(OpPassManager &manager, const PipelineOptions &options) {
  manager.addPass(createNormOutline());
  if (!options.lower)
    return buildModelPipeline(manager, options);
  addTarget(manager, options);
  manager.addPass(createNormLowerOutlined());
}

void buildPipeline(OpPassManager &manager, const PipelineOptions &options) {
  if (options.lower)
    manager.addPass(createNormCompile({options.device, options.arch, options.precision}));
  else
    buildModelPipeline(manager, options);
}

void registerDialect(DialectRegistry &registry) {
  registry.insert<NormDialect, arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
                  quant::QuantDialect, tensor::TensorDialect>();
  registerBufferizationGuard(registry);
}

void registerPasses() {
  registerNormPasses();
  PassPipelineRegistration<PipelineOptions>("norm-pipeline", "From norm ops to runtime calls",
                                            buildPipeline);
  PassPipelineRegistration<PipelineOptions>(
      "norm-host-pipeline", "The same, keeping the functions even of a model", buildHostPipeline);
  PassPipelineRegistration<PipelineOptions>("norm-model-pipeline",
                                            "The same, making a library even of a raised model",
                                            buildModelPipeline);
}

} // namespace mlir::norm
