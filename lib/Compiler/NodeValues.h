// Finds the value of each node of the source in an imported module, by the locations of its ops.
#pragma once

#include "Compiler/Program.h"
#include "mlir/IR/BuiltinOps.h"

namespace normc {

NodeGraph describeNodes(mlir::ModuleOp module);

/// Appends the values of these nodes to the results of the public function.
void returnNodeValues(mlir::ModuleOp module, size_t first, size_t count);

} // namespace normc
