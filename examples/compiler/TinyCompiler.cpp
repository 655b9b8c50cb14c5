// Compiles a module of norm ops and upstream dialects to the LLVM dialect:
//
//   tiny-compiler ../mixed.mlir cpu
#include "NormDialect/Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

#include <cstdlib>

using namespace mlir;

constexpr StringLiteral kUpstreamPasses = R"(
    convert-elementwise-to-linalg,
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
                       function-boundary-type-conversion=identity-layout-map},
    buffer-deallocation-pipeline, convert-bufferization-to-memref, convert-linalg-to-loops,
    memref-expand, expand-strided-metadata, lower-affine, convert-scf-to-cf, convert-to-llvm,
    reconcile-unrealized-casts)";

int main(int argc, char **argv) {
  if (argc != 3) {
    llvm::errs() << "usage: tiny-compiler FILE cpu|cuda\n";
    return EXIT_FAILURE;
  }
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  norm::registerDialect(registry);
  MLIRContext context(registry);

  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(argv[1], sources, &context);

  norm::PipelineOptions options;
  options.device = argv[2];
  auto passes = PassManager::on<ModuleOp>(&context);
  norm::buildHostPipeline(passes, options);
  if (!module || failed(parsePassPipeline(kUpstreamPasses, passes)) || failed(passes.run(*module)))
    return EXIT_FAILURE;
  module->print(llvm::outs());
  return EXIT_SUCCESS;
}
