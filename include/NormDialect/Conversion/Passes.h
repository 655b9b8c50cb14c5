// The passes between the norm dialect and linalg.
#pragma once

#include "mlir/Pass/Pass.h"

namespace mlir::norm {

#define GEN_PASS_DECL
#include "NormDialect/Conversion/Passes.h.inc"

/// Registers --norm-to-linalg and --linalg-to-norm.
void registerConversionPasses();

/// Adds linalg, math and scf, which those passes read or write.
void registerConversionDialects(DialectRegistry &registry);

} // namespace mlir::norm
