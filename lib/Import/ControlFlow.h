#pragma once

#include "onnx.pb.h"

namespace mlir::norm::importer {

/// Makes what a branch or a loop's body reads from outside the last inputs of both it and its node.
/// Then no name reaches from one graph into another.
void closeSubgraphs(google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes);

} // namespace mlir::norm::importer
