#include "NormDialect/Conversion/Passes.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/InlinerInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  using namespace mlir;
  registerCanonicalizerPass();
  registerCSEPass();
  registerInlinerPass();
  registerSymbolDCEPass();
  norm::registerPasses();
  norm::registerConversionPasses();
  DialectRegistry registry;
  norm::registerDialect(registry);
  norm::registerConversionDialects(registry);
  registry
      .insert<affine::AffineDialect, bufferization::BufferizationDialect, cf::ControlFlowDialect,
              LLVM::LLVMDialect, memref::MemRefDialect, vector::VectorDialect>();
  func::registerInlinerExtension(registry);
  LLVM::registerInlinerInterface(registry);
  return asMainReturnCode(MlirOptMain(argc, argv, "Runs passes on the norm dialect\n", registry));
}
