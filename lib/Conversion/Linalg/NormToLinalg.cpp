#include "Conversion/Linalg/Lowering.h"
#include "Conversion/Linalg/PhysicalTensors.h"
#include "Dialect/DeadOps.h"
#include "NormDialect/Constants.h"
#include "NormDialect/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::norm {
#define GEN_PASS_DEF_NORMTOLINALG
#include "NormDialect/Conversion/Passes.h.inc"

namespace {

/// Whether a layout or a quantised type is anywhere in a type or an attribute.
template <class TypeOrAttribute> bool mentionsStorage(TypeOrAttribute root) {
  return root
      .walk([](LayoutAttr) { return WalkResult::interrupt(); },
            [](quant::QuantizedType) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

bool isNormOp(Operation *op) { return isa_and_nonnull<NormDialect>(op->getDialect()); }

bool isNormAttribute(NamedAttribute attribute) {
  return isa_and_nonnull<NormDialect>(attribute.getNameDialect());
}

/// A size or a constant of a tensor whose type changes.
bool describesLogicalTensor(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return mentionsStorage(Type(dim.getSource().getType()));
  auto constant = dyn_cast<arith::ConstantOp>(op);
  return constant && mentionsStorage(constant.getType()) && constantOf(constant);
}

LogicalResult checkForeignOp(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, TypeRange(ValueRange(definedValues(op))));
  if (auto function = dyn_cast<FunctionOpInterface>(op)) {
    llvm::append_range(types, function.getArgumentTypes());
    llvm::append_range(types, function.getResultTypes());
  } else if (mentionsStorage(Attribute(op->getAttrDictionary()))) {
    return op->emitOpError(
        "has a layout or a quantised type in an attribute, which cannot be lowered");
  }
  for (Type type : llvm::make_filter_range(types, mentionsStorage<Type>)) {
    if (!isRuntimeTensor(type))
      return op->emitOpError() << "has the type " << type
                               << ", which is no tensor of the norm dialect and cannot be lowered";
    if (!passesTensorsOn(op) && !describesLogicalTensor(op) && !isa<quant::StorageCastOp>(op))
      return op->emitOpError() << "works on " << type
                               << ", which cannot be lowered; give it a linear float tensor, with "
                                  "norm.convert_layout or norm.dequantize";
  }
  return success();
}

void lowerSignature(FunctionOpInterface function) {
  giveSignatureStoredTypes(function);
  auto others = [](ArrayRef<NamedAttribute> attributes) {
    return llvm::filter_to_vector(attributes, std::not_fn(isNormAttribute));
  };
  for (unsigned index : llvm::seq(function.getNumArguments()))
    function.setArgAttrs(index, others(function.getArgAttrs(index)));
  for (unsigned index : llvm::seq(function.getNumResults()))
    function.setResultAttrs(index, others(function.getResultAttrs(index)));
}

/// Emits all upstream ops before it changes anything, so that each op sees its declared types.
/// Between two norm ops a tensor stays linear, whatever its layout was.
class ModuleLowering {
public:
  explicit ModuleLowering(ModuleOp module) : known(module) {}

  LogicalResult add(Operation *op) {
    if (isNormOp(op))
      return addNormOp(op);
    if (failed(checkForeignOp(op)))
      return failure();
    if (!describesLogicalTensor(op)) {
      kept.push_back(op);
      return success();
    }
    Emitter emit(op->getLoc(), op);
    Value result = op->getResult(0);
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      replacements.emplace_back(
          result, tensor::DimOp::create(emit, logical(emit, dim.getSource()), dim.getIndex()));
    } else {
      RankedTensorType type = tensorType(result);
      type = RankedTensorType::get(type.getShape(), storageType(type.getElementType()));
      define(emit, result,
             arith::ConstantOp::create(emit, reshapeConstant(constantOf(result), type)));
    }
    return success();
  }

  void finish() {
    for (auto [original, replacement] : replacements)
      original.replaceAllUsesWith(replacement);
    for (Operation *op : kept) {
      for (Value value : definedValues(op))
        value.setType(storedTypeOrSelf(value.getType()));
      if (auto function = dyn_cast<FunctionOpInterface>(op))
        lowerSignature(function);
      for (NamedAttribute attribute :
           llvm::filter_to_vector(op->getDiscardableAttrs(), isNormAttribute))
        op->removeDiscardableAttr(attribute.getName());
    }
    llvm::copy_if(kept, std::back_inserter(bridges), llvm::IsaPred<quant::StorageCastOp>);
    for (Operation *bridge : bridges) {
      bridge->replaceAllUsesWith(bridge->getOperands());
      bridge->erase();
    }
  }

private:
  LogicalResult addNormOp(Operation *op) {
    auto lowering = dyn_cast<LoweringToLinalg>(op);
    if (!lowering)
      return op->emitOpError("has no lowering to upstream dialects");
    auto compute = cast<ComputeOp>(op);
    Lowering emit(compute, known, [&](Emitter &at, Value value) { return logical(at, value); });
    assertSizesFit(compute, emit);
    for (auto [original, result] : llvm::zip_equal(op->getResults(), lowering.lowerToLinalg(emit)))
      define(emit, original, result);
    return success();
  }

  Value logical(Emitter &emit, Value original) {
    if (Value lowered = logicalValues.lookup(original))
      return lowered;
    RankedTensorType declared = tensorType(original), physical = storedType(declared);
    if (declared == physical)
      return original;
    bridges.push_back(UnrealizedConversionCastOp::create(emit, TypeRange{physical}, original));
    return toLogical(emit, bridges.back()->getResult(0), declared);
  }

  void define(Emitter &emit, Value original, Value lowered) {
    RankedTensorType declared = tensorType(original);
    Value value = logicalValues[original] = emit.withShape(lowered, declared.getShape());
    replacements.emplace_back(original, toPhysical(emit, value, declared));
  }

  KnownSizes known;
  DenseMap<Value, Value> logicalValues;
  SmallVector<std::pair<Value, Value>> replacements;
  SmallVector<Operation *> kept;
  /// Each stands for the physical tensor that its operand will become.
  SmallVector<Operation *> bridges;
};

void attachAllLowerings(MLIRContext *context, NormDialect * /*dialect*/) {
  for (auto *attach : {attachElementwiseLowerings, attachIndexingLowerings, attachInt8Lowerings,
                       attachNormalizationLowerings, attachReductionLowerings,
                       attachSamplingLowerings, attachShapeLowerings, attachWindowLowerings})
    attach(*context);
}

struct NormToLinalg : impl::NormToLinalgBase<NormToLinalg> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.addExtension(attachAllLowerings);
  }

  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    ModuleLowering lowering(getOperation());
    for (Operation *op : ops)
      if (failed(lowering.add(op)))
        return signalPassFailure();
    lowering.finish();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::norm
