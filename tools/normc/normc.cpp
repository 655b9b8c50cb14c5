#include "Commands.h"
#include "Compiler/ModelError.h"
#include "Report.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <csignal>
#include <malloc.h>
#include <unistd.h>

namespace {

using namespace normc;

constexpr int kStatusOutputsDiffer = 2;

/// The commands of the Python package, and their summaries.
constexpr std::pair<const char *, const char *> kPythonCommands[] = {
    {"predict", "Label a folder of scans with a trained nnU-Net"},
    {"doctor", "Check this machine, and say how to fix what is missing"}};

/// A build puts their launchers beside this program, and pip puts them on the PATH. `arguments`
/// starts with the command's name.
[[noreturn]] void becomePython(char **arguments) {
  const std::string name = arguments[0], launcher = "normc-" + name;
  const std::string self = llvm::sys::fs::getMainExecutable(nullptr, nullptr);
  execv((llvm::sys::path::parent_path(self) + "/" + launcher).str().c_str(), arguments);
  execvp(launcher.c_str(), arguments);
  throw std::runtime_error(name + " needs the Python package: pip install '.[predict]'");
}

void defineCheckOptions(CLI::App &check, Arguments &arguments) {
  check.add_option("--plan", arguments.plan, "The device to plan for, if another one runs")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  check.add_option_function<double>(
      "--tolerance",
      [&arguments](double tolerance) {
        if (!std::isfinite(tolerance) || tolerance < 0)
          throw CLI::ValidationError("--tolerance must be a number from 0 up");
        arguments.tolerance = tolerance;
      },
      "The largest error that passes; by default it follows the precision");
  check.add_option("--seed", arguments.seed, "For the inputs that have no file");
  check.add_flag("--nodes", arguments.listsNodes, "List the error of every node");
}

void definePixelsOption(CLI::App &command, Arguments &arguments) {
  static const std::map<std::string, PixelRange> kRanges{
      {"0..255", {}}, {"0..1", {0, 1}}, {"-1..1", {-1, 1}}};
  command
      .add_option_function<std::string>(
          "--pixels",
          [&arguments](const std::string &name) { arguments.pixels = kRanges.at(name); },
          "The values of black and white in pictures; by default 0..255")
      ->check(CLI::IsMember(kRanges));
}

void defineCommands(CLI::App &app, Arguments &arguments, int &status) {
  auto command = [&](const char *name, const char *summary, auto body) {
    CLI::App *added =
        app.add_subcommand(name, summary)->callback([&arguments, body] { body(arguments); });
    added->add_option("model", arguments.model, "An .onnx, .mlir, .mlirbc or compiled .so file")
        ->required();
    added->add_option("--shape", arguments.shapes, "Fixes or overrides an input's sizes")
        ->type_name("NAME=1x3x512x512")
        ->allow_extra_args(false);
    added->add_flag("--json-errors", arguments.jsonErrors,
                    "Report a failure as JSON, for programs");
    return added;
  };
  CLI::App *run = command("run", "Run a model on files", runCommand);
  CLI::App *compile = command("compile", "Compile a model to a shared library", compileCommand);
  CLI::App *import = command("import", "Write a model in the norm dialect", importCommand);
  CLI::App *explain = command("explain", "List the runtime calls of a model", explainCommand);
  CLI::App *bench = command("bench", "Time a model", benchCommand);
  CLI::App *check = command("check", "Compare a plan with the unoptimised one in f32 on the CPU",
                            [&status](const Arguments &given) {
                              status = checkCommand(given) ? 0 : kStatusOutputsDiffer;
                            });

  for (auto [name, summary] : kPythonCommands)
    app.add_subcommand(name, summary);

  for (CLI::App *each : {run, compile, explain, bench, check}) {
    each->add_option("--device", arguments.device, "auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    each->add_option("--precision", arguments.precision,
                     "The type inside the network; by default its own")
        ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16", "int8"}));
    each->add_option("--arch", arguments.arch,
                     "The GPU to plan for; by default the local one, else sm_90");
    each->add_flag("--unoptimized", arguments.unoptimized,
                   "No recognition, fusion or choice of layouts");
  }
  for (CLI::App *each : {run, bench, check}) {
    each->add_option("-i,--input", arguments.inputs, "An .npy file or a picture")
        ->type_name("[NAME=]FILE");
    definePixelsOption(*each, arguments);
  }
  for (CLI::App *each : {explain, bench, check})
    each->add_flag("--json", arguments.json, "Print JSON");
  run->add_option("-o,--output", arguments.outputs, "An .npy file or a picture")
      ->type_name("[NAME=]FILE")
      ->required();
  compile->add_option("-o,--output", arguments.output, "The library")->required();
  compile->add_option("--cache-key", arguments.cacheKey,
                      "Stands for the model in the cache; it is read only if the cache lacks it");
  import->add_option("-o,--output", arguments.output, "An .mlir or .mlirbc file, or - to print")
      ->required();
  bench->add_option("--runs", arguments.runs, "By default as many as take a second")
      ->check(CLI::Range(1, 1'000'000));
  bench->add_flag("--report", arguments.reports,
                  "Also describe the card and how each convolution was timed, to send to us");
  defineCheckOptions(*check, arguments);
}

int fail(const Arguments &arguments, const std::string &message,
         llvm::ArrayRef<Fault> faults = {}) {
  if (arguments.jsonErrors)
    printJsonError(llvm::errs(), message, faults);
  else
    llvm::errs() << "normc: error: " << printable(message, /*keepsLines=*/true) << '\n';
  return 1;
}

constexpr const char *kOutOfMemory = "there is not enough memory";

/// LLVM and MLIR cannot throw, and would abort.
void exitWithoutMemory(void * /*data*/, const char * /*reason*/, bool /*diagnose*/) {
  llvm::sys::RunInterruptHandlers();
  llvm::errs() << "normc: error: " << kOutOfMemory << '\n';
  std::_Exit(1);
}

/// LLVM removes partial files on a signal, and would do so even for one that is ignored, as SIGHUP
/// is under nohup. A blocked signal never reaches it.
void blockIgnoredSignals() {
  sigset_t ignored;
  sigemptyset(&ignored);
  for (int number = 1; number < SIGRTMIN; ++number)
    if (struct sigaction action{};
        sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      sigaddset(&ignored, number);
  pthread_sigmask(SIG_BLOCK, &ignored, nullptr);
}

/// By default glibc comes to keep freed blocks of up to 32 MB, and so copies of the weights.
void returnFreedBlocks() {
  constexpr int kSmallestReturned = 64 << 10;
  mallopt(M_MMAP_THRESHOLD, kSmallestReturned);
}

int dispatch(int argc, char **argv, Arguments &arguments) try {
  if (argc > 1 &&
      llvm::is_contained(llvm::make_first_range(kPythonCommands), llvm::StringRef(argv[1])))
    becomePython(argv + 1);
  // A file that hits its size limit then fails as a full disk does.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  blockIgnoredSignals();
  returnFreedBlocks();
  llvm::install_bad_alloc_error_handler(exitWithoutMemory);
  int status = 0;
  CLI::App app("Compiles and runs networks that are heavy in normalisation", "normc");
  app.set_version_flag("--version", "normc " NORM_VERSION);
  app.require_subcommand(1);
  defineCommands(app, arguments, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  }
  return status;
} catch (const CLI::ParseError &error) {
  return fail(arguments, std::string(error.what()) + "; see normc --help");
} catch (const ModelError &error) {
  return fail(arguments, error.what(), error.faults);
} catch (const std::bad_alloc &) {
  return fail(arguments, kOutOfMemory);
} catch (const std::exception &error) {
  return fail(arguments, error.what());
}

} // namespace

int main(int argc, char **argv) {
  Arguments arguments;
  return dispatch(argc, argv, arguments);
}
