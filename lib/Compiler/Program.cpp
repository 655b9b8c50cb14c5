#include "Compiler/Program.h"

#include "Compiler/Files.h"
#include "Compiler/ModelError.h"
#include "Compiler/NativeCode.h"
#include "Compiler/NodeValues.h"
#include "Compiler/Specialize.h"
#include "NormDialect/Constants.h"
#include "NormDialect/Conversion/Passes.h"
#include "NormDialect/NormDialect.h"
#include "NormDialect/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

#include <malloc.h>

using namespace mlir;

namespace normc {
namespace {

/// Only what the runtime cannot do without, so that a mistake of any other pass shows against it.
void buildUnoptimizedPipeline(OpPassManager &manager) {
  OpPassManager &function = manager.nest<func::FuncOp>();
  function.addPass(norm::createNormSetPrecision());
  function.addPass(norm::createNormStripLayouts());
  function.addPass(norm::createNormPlanMemory({.device = "cpu"}));
  manager.addPass(norm::createNormLowerToRuntime());
}

/// Small weights leave holes in the heap, which the table of all of them cannot use.
void returnFreedMemory() { malloc_trim(0); }

/// Several passes replace every weight.
struct FreeReplacedWeights : PassInstrumentation {
  explicit FreeReplacedWeights(ModuleOp module) : module(module) {}
  void runAfterPass(Pass * /*pass*/, Operation * /*op*/) override {
    norm::freeUnusedConstants(module);
    returnFreedMemory();
  }
  ModuleOp module;
};

norm::WeightWidth weightWidth(std::optional<norm::Precision> precision) {
  using enum norm::Precision;
  if (!precision || precision == F16 || precision == BF16 || precision == Int8)
    return norm::WeightWidth::Half;
  return precision == Own ? norm::WeightWidth::AsStored : norm::WeightWidth::Single;
}

} // namespace

struct Program::State {
  explicit State(std::string file) : path(std::move(file)) {
    DialectRegistry registry;
    norm::registerDialect(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) { record(diagnostic); });
  }

  void record(const Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error &&
        !(isRaising && diagnostic.getSeverity() == DiagnosticSeverity::Remark))
      return;
    Fault &fault = faults.emplace_back(Fault{path, diagnostic.str()});
    if (auto node = diagnostic.getLocation()->findInstanceOf<NameLoc>()) {
      fault.node = node.getName().str();
    } else if (auto position = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
      fault.line = position.getLine();
      fault.column = position.getColumn();
    } else {
      for (const Diagnostic &note : diagnostic.getNotes())
        if (auto blamed = dyn_cast<NameLoc>(note.getLocation()))
          fault.parts.push_back({path, note.str(), blamed.getName().str()});
    }
  }

  void check(bool succeeded, const std::string &advice = "") const {
    if (!succeeded)
      throw ModelError(faults.empty() ? std::vector{Fault{path, "the model cannot be compiled"}}
                                      : faults,
                       advice);
  }

  void parse() {
    DialectRegistry registry;
    norm::registerConversionDialects(registry);
    context.appendDialectRegistry(registry);
    std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
    const bool holdsBytecode = isBytecode(*file);
    // Text may have that name too, as `norm-opt -o model.mlirbc` writes it.
    const bool shouldHoldBytecode = StringRef(path).ends_with_insensitive(".mlirbc");
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(file), llvm::SMLoc());
    module = parseSourceFile<ModuleOp>(sources, &context);
    check(bool(module),
          holdsBytecode ? "the bytecode is truncated, damaged, or from a newer or another program"
          : shouldHoldBytecode ? "the file is not MLIR bytecode"
                               : "");
  }

  void raise() {
    PassManager passes(&context);
    if (context.getLoadedDialect("tosa"))
      norm::buildTosaToLinalg(passes);
    passes.addPass(norm::createLinalgToNorm({.everything = true}));
    isRaising = true;
    check(succeeded(passes.run(*module)));
    isRaising = false;
    // An op that is left would otherwise be blamed on whatever comes first in the file.
    constexpr size_t kMostFaults = 10;
    faults.resize(std::min(faults.size(), kMostFaults));
    check(faults.empty(), "docs/linalg.md lists what normc raises. To compile the rest with "
                          "passes of your own, see docs/embedding.md");
  }

  void lower(const CompileOptions &options) {
    norm::setTarget(*module, options.target);
    PassManager passes(&context);
    passes.addInstrumentation(std::make_unique<FreeReplacedWeights>(*module));
    norm::PipelineOptions pipeline;
    pipeline.int8Only = options.int8Only;
    if (options.optimizes)
      norm::buildModelPipeline(passes, pipeline);
    else
      buildUnoptimizedPipeline(passes);
    passes.addPass(norm::createNormExportLibrary());
    const std::string advice =
        norm::isModel(*module)
            ? ""
            : "normc takes one function of norm ops, or of the linalg ops in docs/linalg.md. "
              "For several functions, control flow or other ops, see docs/embedding.md";
    check(succeeded(passes.run(*module)), advice);
  }

  std::unique_ptr<llvm::Module> translate(llvm::LLVMContext &target) {
    registerBuiltinDialectTranslation(context);
    registerLLVMDialectTranslation(context);
    std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(*module, target, "model");
    check(bool(translated));
    return translated;
  }

  std::string path;
  std::vector<Fault> faults;
  /// A remark then says that an op is left.
  bool isRaising = false;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

Program::Program(const std::string &path, const InputShapes &shapes,
                 std::optional<norm::Precision> precision)
    : state(std::make_unique<State>(path)) {
  std::string extension = llvm::sys::path::extension(path).lower();
  if (extension == ".onnx") {
    if (uint64_t size = 0; !llvm::sys::fs::file_size(path, size) && size > INT32_MAX)
      throw ModelError(path, "the file is past ONNX's limit of 2 GB");
    state->module =
        norm::importOnnx(readFile(path), shapes, weightWidth(precision), state->context);
    state->check(bool(state->module));
  } else if (extension == ".mlir" || extension == ".mlirbc") {
    state->parse();
    state->raise();
    state->check(succeeded(norm::specializeInputs(*state->module, shapes)));
  } else {
    throw ModelError(path, "expected an .onnx, .mlir or .mlirbc file");
  }
}

Program::~Program() = default;

NodeGraph Program::nodes() const { return describeNodes(*state->module); }

void Program::exposeNodes(size_t first, size_t count) {
  returnNodeValues(*state->module, first, count);
}

void Program::writeText(llvm::raw_ostream &out) const {
  state->module->print(out, OpPrintingFlags().enableDebugInfo());
}

void Program::writeBytecode(llvm::raw_ostream &out) const {
  state->check(succeeded(writeBytecodeToFile(*state->module, out)));
}

// Each stage copies the weights, so each is gone before the next but one begins.
void Program::writeLibrary(const CompileOptions &options, TemporaryFile &library) {
  TemporaryFile object;
  state->lower(options);
  {
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> translated = state->translate(context);
    state.reset();
    returnFreedMemory();
    writeObject(*translated, object);
  }
  returnFreedMemory();
  linkLibrary(object, library);
}

} // namespace normc
