#pragma once

#include "Import/Import.h"

namespace mlir::norm {

/// Gives the inputs of the public function these shapes, and infers the sizes that follow.
LogicalResult specializeInputs(ModuleOp module, const InputShapes &shapes);

} // namespace mlir::norm
