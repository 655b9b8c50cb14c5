#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <map>

namespace mlir::norm {

/// Shapes that replace the declared ones, by input name. A size may be ShapedType::kDynamic.
using InputShapes = std::map<std::string, SmallVector<int64_t>>;

/// Reads an ONNX file as a module with one function. Null after an error has been emitted.
/// The buffer's identifier is its path, beside which external data is found.
OwningOpRef<ModuleOp> importOnnx(llvm::MemoryBufferRef file, const InputShapes &shapes,
                                 MLIRContext &context);

} // namespace mlir::norm
