#pragma once

#include "Import/HostTensor.h"

namespace mlir::norm::importer {

/// External data must lie in `folder`, the model's, or below it.
HostTensor readTensor(const onnx::TensorProto &proto, StringRef folder);

} // namespace mlir::norm::importer
