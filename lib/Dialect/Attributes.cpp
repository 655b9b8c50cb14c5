#include "Dialect/OpSupport.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

#include "NormDialect/NormEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "NormDialect/NormAttributes.cpp.inc"

namespace mlir::norm {

static_assert(int(ActivationKind::tanh) == NORM_TANH && int(PadMode::wrap) == NORM_PAD_WRAP &&
              int(Sampling::linear) == NORM_INTERPOLATE_LINEAR &&
              int(Coordinates::align_corners) == NORM_ALIGN_CORNERS &&
              int(PoolKind::average_with_padding) == NORM_POOL_AVERAGE_WITH_PADDING &&
              int(EpsilonPlace::as_floor) == NORM_EPSILON_AS_FLOOR &&
              int(ReduceKind::max) == NORM_REDUCE_MAX && int(Storage::weights) == NORM_IN_WEIGHTS);

void NormDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "NormDialect/NormAttributes.cpp.inc"
      >();
}

ParseResult parseActivation(AsmParser &parser, ActivationAttr &activation) {
  SMLoc start = parser.getCurrentLocation();
  FailureOr<ActivationKind> kind = FieldParser<ActivationKind>::parse(parser);
  double alpha = 0;
  if (failed(kind) || (kind == ActivationKind::leaky_relu && parser.parseFloat(alpha)))
    return failure();
  if (!std::isfinite(float(alpha)))
    return parser.emitError(start, "the slope of a leaky relu must be finite");
  activation = ActivationAttr::get(parser.getContext(), *kind, float(alpha));
  return success();
}

void printActivation(AsmPrinter &printer, Operation * /*op*/, ActivationAttr activation) {
  printer << stringifyActivationKind(activation.getKind());
  if (activation.getKind() == ActivationKind::leaky_relu) {
    printer << ' ';
    printer.printAttributeWithoutType(activation.getSlope());
  }
}

Attribute ActivationAttr::parse(AsmParser &parser, Type /*type*/) {
  ActivationAttr activation;
  if (parser.parseLess() || parseActivation(parser, activation) || parser.parseGreater())
    return {};
  return activation;
}

void ActivationAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printActivation(printer, nullptr, *this);
  printer << '>';
}

} // namespace mlir::norm
