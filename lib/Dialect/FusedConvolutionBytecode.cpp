// The fused convolution's properties in bytecode, where version 2 has more than version 1.
#include "Dialect/Versions.h"

#include "mlir/Bytecode/Encoding.h"

namespace mlir::norm {
namespace {

/// Visits them in the order in which they are stored, for as long as that succeeds.
template <class Attributes, class Sizes>
bool visitProperties(FusedConvolutionOp::Properties &p, uint64_t dialectVersion,
                     uint64_t bytecodeVersion, Attributes attributes, Sizes sizes) {
  const bool hasNativeSizes = bytecodeVersion >= bytecode::kNativePropertiesODSSegmentSize;
  return attributes(p.activation, p.dilations, p.epsilon, p.first_activation, p.first_repeat,
                    p.groups) &&
         (hasNativeSizes || sizes(false)) &&
         attributes(p.pad_after, p.pad_before, p.pad_mode, p.second_activation, p.second_repeat,
                    p.strides, p.transposed) &&
         (!hasNativeSizes || sizes(true)) &&
         (dialectVersion < 2 ||
          attributes(p.final_activation, p.first_final_activation, p.f16_up_to, p.tf32));
}

} // namespace

LogicalResult FusedConvolutionOp::readProperties(DialectBytecodeReader &reader,
                                                 OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  auto &sizes = properties.operandSegmentSizes;
  auto readAttributes = [&](auto &...each) {
    return (succeeded(reader.readOptionalAttribute(each)) && ...);
  };
  auto readSizes = [&](bool areNative) {
    if (areNative)
      return succeeded(reader.readSparseArray(MutableArrayRef(sizes)));
    DenseI32ArrayAttr given;
    return succeeded(reader.readAttribute(given)) &&
           succeeded(convertFromAttribute(MutableArrayRef(sizes), given,
                                          [&] { return reader.emitError(); }));
  };
  return success(visitProperties(properties, readVersion(reader), reader.getBytecodeVersion(),
                                 readAttributes, readSizes));
}

void FusedConvolutionOp::writeProperties(DialectBytecodeWriter &writer) {
  const ArrayRef<int32_t> sizes = getProperties().operandSegmentSizes;
  auto writeAttributes = [&](auto &...each) {
    (writer.writeOptionalAttribute(each), ...);
    return true;
  };
  auto writeSizes = [&](bool areNative) {
    if (areNative)
      writer.writeSparseArray(sizes);
    else
      writer.writeAttribute(DenseI32ArrayAttr::get(getContext(), sizes));
    return true;
  };
  visitProperties(getProperties(), NormDialect::kBytecodeVersion, writer.getBytecodeVersion(),
                  writeAttributes, writeSizes);
}

} // namespace mlir::norm
