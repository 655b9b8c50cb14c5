#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace normc {

/// Generates code for a module of the LLVM dialect and links it, all inside this process.
llvm::LogicalResult writeSharedLibrary(mlir::ModuleOp module, llvm::raw_ostream &out);

} // namespace normc
