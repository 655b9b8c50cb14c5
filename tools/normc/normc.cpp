#include "Commands.h"
#include "Report.h"

#include <CLI/CLI.hpp>

#include <csignal>

namespace {

using namespace normc;

void defineCommands(CLI::App &app, Arguments &arguments) {
  auto command = [&](const char *name, const char *summary, void (*body)(const Arguments &)) {
    CLI::App *added =
        app.add_subcommand(name, summary)->callback([&arguments, body] { body(arguments); });
    added->add_option("model", arguments.model, "An .onnx, .mlir, .mlirbc or compiled .so file")
        ->required();
    added->add_option("--shape", arguments.shapes, "Fixes or overrides an input's sizes")
        ->type_name("NAME=1x3x512x512")
        ->allow_extra_args(false);
    return added;
  };
  CLI::App *run = command("run", "Run a model on files", runCommand);
  CLI::App *compile = command("compile", "Compile a model to a shared library", compileCommand);
  CLI::App *import = command("import", "Write a model in the norm dialect", importCommand);
  CLI::App *explain = command("explain", "List the runtime calls of a model", explainCommand);
  CLI::App *bench = command("bench", "Time a model", benchCommand);

  for (CLI::App *each : {run, compile, explain, bench}) {
    each->add_option("--device", arguments.device, "auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    each->add_option("--precision", arguments.precision,
                     "The type inside the network; by default its own")
        ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16"}));
    each->add_option("--arch", arguments.arch,
                     "The GPU to plan for; by default the local one, else sm_90");
  }
  for (CLI::App *each : {run, bench})
    each->add_option("-i,--input", arguments.inputs, "An .npy file or a picture")
        ->type_name("[NAME=]FILE");
  for (CLI::App *each : {explain, bench})
    each->add_flag("--json", arguments.json, "Print JSON");
  run->add_option("-o,--output", arguments.outputs, "An .npy file or a picture")
      ->type_name("[NAME=]FILE")
      ->required();
  compile->add_option("-o,--output", arguments.output, "The library")->required();
  import->add_option("-o,--output", arguments.output, "An .mlir or .mlirbc file, or - to print")
      ->required();
  bench->add_option("--runs", arguments.runs, "By default as many as take a second")
      ->check(CLI::Range(1, 1'000'000));
}

int fail(llvm::StringRef message) {
  llvm::errs() << "normc: error: " << printable(message, /*keepsLines=*/true) << '\n';
  return 1;
}

} // namespace

int main(int argc, char **argv) try {
  // A file that hits its size limit then fails as a full disk does.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  Arguments arguments;
  CLI::App app("Compiles and runs networks that are heavy in normalisation", "normc");
  app.set_version_flag("--version", "normc " NORM_VERSION);
  app.require_subcommand(1);
  defineCommands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  }
  return 0;
} catch (const CLI::ParseError &error) {
  return fail(std::string(error.what()) + "; see normc --help");
} catch (const std::bad_alloc &) {
  return fail("there is not enough memory");
} catch (const std::exception &error) {
  return fail(error.what());
}
