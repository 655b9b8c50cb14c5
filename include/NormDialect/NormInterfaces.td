#ifndef NORM_INTERFACES_TD
#define NORM_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Norm_Interface<string name> : OpInterface<name> { let cppNamespace = "::mlir::norm"; }

def Norm_ComputeOp : Norm_Interface<"ComputeOp"> {
  let description = "What the passes need to know of any op of the dialect.";
  let methods = [
    InterfaceMethod<"The sizes of the first result.",
      "::llvm::SmallVector<::mlir::norm::Size>", "inferSizes", (ins "const SizeResolver &":$resolver), "",
      "return resolver.sizesOf($_op->getOperand(0));">,
    InterfaceMethod<"The sizes of any result.",
      "::llvm::SmallVector<::mlir::norm::Size>", "inferResultSizes",
      (ins "unsigned":$index, "const SizeResolver &":$resolver), "", "return $_op.inferSizes(resolver);">,
    InterfaceMethod<"How a tensor operand follows the op's layout and precision.",
      "::mlir::norm::OperandRole", "getOperandRole", (ins "unsigned":$index), "", "return OperandRole::Data;">,
    InterfaceMethod<"The same for a result.",
      "::mlir::norm::OperandRole", "getResultRole", (ins "unsigned":$index), "", "return OperandRole::Data;">,
    InterfaceMethod<"The layouts that the op can run in, linear first, each with its estimated time.",
      "::llvm::SmallVector<::mlir::norm::LayoutChoice>", "getLayoutChoices", (ins "const CostModel &":$costs)>,
    InterfaceMethod<"Whether the result's layout is free of the data operands'.",
      "bool", "canChangeLayout", (ins), "", "return false;">,
    InterfaceMethod<"Whether the result is the first operand's memory, so that nothing runs.",
      "bool", "isView", (ins), "", "return false;">,
    InterfaceMethod<"Whether the result may overwrite a data operand of the same type.",
      "bool", "canRunInPlace", (ins), "", "return false;">,
    InterfaceMethod<"Whether the GPU writes the first result to a slice of a wider tensor's channels, with no copy.",
      "bool", "canWriteSlice", (ins), "", "return false;">,
    InterfaceMethod<"Whether it reads the operand from such a slice, with no copy.",
      "bool", "canReadSlice", (ins "unsigned":$index), "", "return false;">,
    InterfaceMethod<"Whether the op needs more range than the network's precision may have.",
      "::mlir::norm::RangeRole", "getRangeRole", (ins), "", "return RangeRole::Network;">,
    InterfaceMethod<"Lets f32 products use TensorFloat-32, if the op has any.",
      "void", "allowTf32", (ins), "", "return;">,
    InterfaceMethod<"The op of the C API that computes it from its tensor operands.",
      "::mlir::norm::RuntimeCall", "getRuntimeCall">,
  ];
  let verify = "return ::mlir::norm::detail::verifyComputeOp($_op);";
  let verifyWithRegions = 1;
}

def Norm_FusingOp : Norm_Interface<"FusingOp"> {
  let description = "An op that can take over work of its neighbours. Each method may decline.";
  let methods = [
    InterfaceMethod<"Applies an activation to the result.",
      "bool", "absorbActivation", (ins "ActivationAttr":$activation), "", "return false;">,
    InterfaceMethod<"Adds a tensor of the result's type to the result.",
      "bool", "absorbResidual", (ins "::mlir::Value":$residual), "", "return false;">,
    InterfaceMethod<"Whether the operand may be int8, which the op dequantises as it loads.",
      "bool", "canReadInt8", (ins "unsigned":$index), "", "return false;">,
    InterfaceMethod<"Whether the result may be int8, which the op quantises as it stores.",
      "bool", "canWriteInt8", (ins), "", "return false;">,
    InterfaceMethod<"Whether it only selects elements of its first operand, so that it can select codes.",
      "bool", "passesCodesOn", (ins), "", "return false;">,
    InterfaceMethod<"Whether adding a constant to a channel of the operand changes nothing.",
      "bool", "ignoresChannelOffsets", (ins "unsigned":$index), "", "return false;">,
    InterfaceMethod<"Stops adding a constant to each channel of the result.",
      "bool", "dropChannelOffsets", (ins), "", "return false;">,
    InterfaceMethod<"The operands through which it can scale and shift each channel of the result.",
      "std::optional<::mlir::norm::ChannelParameters>", "getChannelParameters", (ins), "", "return std::nullopt;">,
    InterfaceMethod<"The names of what it does besides its own work, in order.",
      "::llvm::SmallVector<::llvm::StringRef>", "getFused", (ins), "", "return {};">,
  ];
}

def Norm_ActivationOp : Norm_Interface<"ActivationOp"> {
  let description = "An op that is nothing but an activation.";
  let methods = [InterfaceMethod<"The same, as an attribute.", "::mlir::norm::ActivationAttr", "asActivation">];
}

def Norm_ConversionOp : Norm_Interface<"ConversionOp"> {
  let description = "An op that changes how values are stored, and nothing else.";
}

#endif
