#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  using namespace mlir;
  registerCanonicalizerPass();
  registerCSEPass();
  norm::registerPasses();
  DialectRegistry registry;
  registry.insert<norm::NormDialect, arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  LLVM::LLVMDialect, quant::QuantDialect, scf::SCFDialect, tensor::TensorDialect>();
  return asMainReturnCode(MlirOptMain(argc, argv, "Runs passes on the norm dialect\n", registry));
}
