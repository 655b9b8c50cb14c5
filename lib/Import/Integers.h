// Integers and truths that are known only when the model runs. They are whole numbers in f32, and
// NaN from where that no longer has every integer.
#pragma once

#include "Import/Node.h"

namespace mlir::norm::importer {

/// Of a model's input or output. Refuses the types that normc does not have.
Type toPortType(int32_t type, Builder &builder);
/// The lowest and the highest value of a type of up to 16 bits.
std::optional<std::pair<float, float>> narrowRange(DataType type);
/// A result as that type holds it: a narrow one wraps around.
Item asInteger(Node &node, Value whole, DataType type);
/// As an operand of arithmetic, which must not have been rounded.
Value exactOperand(Node &node, unsigned index);
/// As the data of an op that only moves it, which must not be set to a narrower precision.
Value exactNumbers(Node &node, Item &item);

/// With the scale 1 and the zero point 0.
Type plainInt8(MLIRContext *context);
/// An int8 input of the model that no node has given a scale gets the scale 1.
Value scaledCodes(const Item &codes);
Value codesAsNumbers(Node &node, const Item &codes);
/// Of a host tensor that depends on dynamic sizes.
Value sizesAsTensor(Node &node, const HostTensor &host);

/// Applies a rule that moves the elements of its first `count` inputs, whatever their type is.
Item moveElements(Node &node, Item (*build)(Node &), unsigned count);

} // namespace mlir::norm::importer
