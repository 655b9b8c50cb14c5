#include "NormDialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::norm {
namespace {
#define GEN_PASS_REGISTRATION
#include "NormDialect/Passes.h.inc"
} // namespace

void buildPipeline(OpPassManager &manager, const PipelineOptions &options) {
  OpPassManager &function = manager.nest<func::FuncOp>();
  function.addPass(createNormResolveSizes());
  function.addPass(createCanonicalizerPass());
  function.addPass(createCSEPass());
  function.addPass(createNormRecognize());
  function.addPass(createNormFoldLinear());
  function.addPass(createNormResolveSizes());
  function.addPass(createNormSetPrecision({options.precision}));
  function.addPass(createNormStripLayouts());
  function.addPass(createCanonicalizerPass());
  function.addPass(createNormFuse());
  function.addPass(createNormFuseConvolutions({options.device, options.arch}));
  function.addPass(createNormAssignLayouts({options.device, options.arch}));
  if (!options.lower)
    return;
  function.addPass(createNormPlanMemory({options.device, options.arch}));
  manager.addPass(createNormLowerToRuntime({options.device, options.arch}));
}

void registerPasses() {
  registerNormPasses();
  PassPipelineRegistration<PipelineOptions>("norm-pipeline", "From norm ops to runtime calls",
                                            buildPipeline);
}

} // namespace mlir::norm
