#include "Compiler/NativeCode.h"

#include "Compiler/Files.h"
#include "NormRuntime/NormLibrary.h"

#include "lld/Common/Driver.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/InterfaceStub/ELFObjHandler.h"
#include "llvm/InterfaceStub/IFSStub.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace normc {
namespace {

/// The code only calls the runtime, so it is neither optimised nor tied to this processor.
std::unique_ptr<llvm::TargetMachine> createMachine() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  llvm::Triple triple("x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, "x86-64", "", {}, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::None));
}

/// The register allocator's time is quadratic in the length of a block.
void splitLongBlocks(llvm::Module &module) {
  constexpr size_t kLongestBlock = 256;
  for (llvm::Function &function : module) {
    std::vector<llvm::Instruction *> starts;
    for (llvm::BasicBlock &block : function)
      for (auto [index, instruction] : llvm::enumerate(block))
        if (index > 0 && index % kLongestBlock == 0)
          starts.push_back(&instruction);
    // From the end, so that each instruction moves once.
    for (llvm::Instruction *start : llvm::reverse(starts))
      start->getParent()->splitBasicBlock(start);
  }
}

void writeObject(llvm::Module &module, const std::string &path) {
  std::unique_ptr<llvm::TargetMachine> machine = createMachine();
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  OutputFile object(path);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, object.stream(), nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  object.keep();
}

/// Linking against a stub makes the library name the runtime, wherever that is installed.
void writeRuntimeStub(const std::string &path) {
  llvm::ifs::IFSStub stub;
  stub.SoName = NORM_RUNTIME_SONAME;
  stub.Target.Arch = llvm::ELF::EM_X86_64;
  stub.Target.BitWidth = llvm::ifs::IFSBitWidthType::IFS64;
  stub.Target.Endianness = llvm::ifs::IFSEndiannessType::Little;
  if (llvm::Error error = llvm::ifs::writeBinaryStub(path, stub))
    throw std::runtime_error(path + ": " + llvm::toString(std::move(error)));
}

} // namespace

llvm::LogicalResult writeSharedLibrary(mlir::ModuleOp module, llvm::raw_ostream &out) {
  // lld and LLVM's registry of targets have global state.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);

  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated =
      mlir::translateModuleToLLVMIR(module, context, "model");
  if (!translated)
    return llvm::failure();

  TemporaryFolder folder;
  std::string object = folder.file("model.o"), stub = folder.file("runtime.so"),
              library = folder.file("model.so");
  splitLongBlocks(*translated);
  writeObject(*translated, object);
  writeRuntimeStub(stub);
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const char *arguments[]{
      "ld.lld", "-shared",       "--strip-all",  "--threads=1", "--no-mmap-output-file",
      "-o",     library.c_str(), object.c_str(), stub.c_str()};
  if (lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return mlir::emitError(module.getLoc()) << "cannot link the library: " << messages;
  out << readFile(library)->getBuffer();
  return llvm::success();
}

} // namespace normc
