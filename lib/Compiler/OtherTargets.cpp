// lld initialises every target that LLVM was built with, for link-time optimisation. We never ask
// for that, and empty initialisers keep all back ends but X86 out of the binary.
#define LLVMInitializeX86TargetInfo normUnusedTargetInfo
#define LLVMInitializeX86Target normUnusedTarget
#define LLVMInitializeX86TargetMC normUnusedTargetMC
#define LLVMInitializeX86AsmPrinter normUnusedAsmPrinter
#define LLVMInitializeX86AsmParser normUnusedAsmParser

#define NORM_EMPTY(name)                                                                           \
  extern "C" void LLVMInitialize##name() {}
#define LLVM_TARGET(name)                                                                          \
  NORM_EMPTY(name##TargetInfo) NORM_EMPTY(name##Target) NORM_EMPTY(name##TargetMC)
#include "llvm/Config/Targets.def"
#define LLVM_ASM_PRINTER(name) NORM_EMPTY(name##AsmPrinter)
#include "llvm/Config/AsmPrinters.def"
#define LLVM_ASM_PARSER(name) NORM_EMPTY(name##AsmParser)
#include "llvm/Config/AsmParsers.def"
