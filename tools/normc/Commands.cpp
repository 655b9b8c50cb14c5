#include "Commands.h"

#include "CheckReport.h"
#include "Compiler/Cache.h"
#include "Compiler/Files.h"
#include "Compiler/ModelError.h"
#include "Ports.h"
#include "Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

namespace normc {
namespace {

/// A library may have any name that is not a source's, such as libunet.so.1.
bool isCompiled(const std::string &model) {
  const std::string name = llvm::sys::path::filename(model).lower();
  const llvm::StringRef extension = llvm::sys::path::extension(name);
  if (llvm::is_contained({".onnx", ".mlir", ".mlirbc"}, extension))
    return false;
  return extension == ".so" || llvm::StringRef(name).contains(".so.") ||
         readFile(model)->getBuffer().starts_with(llvm::ELF::ElfMagic);
}

const char *nameOf(const Device &device) { return device.kind == NORM_CUDA ? "cuda" : "cpu"; }

Device openDevice(const std::string &wanted) {
  if (wanted != "auto")
    return Device(wanted == "cuda" ? NORM_CUDA : NORM_CPU);
  try {
    Device gpu(NORM_CUDA);
    llvm::errs() << "normc: using cuda (" << normDeviceName(gpu.context()) << ")\n";
    return gpu;
  } catch (const std::runtime_error &error) {
    llvm::errs() << "normc: using cpu (" << error.what() << ")\n";
    return Device(NORM_CPU);
  }
}

CompileOptions optionsFor(const Arguments &arguments, const std::string &device) {
  CompileOptions options{.optimizes = !arguments.unoptimized};
  if (const std::string fault = options.target.read(device, arguments.arch, arguments.precision);
      !fault.empty())
    throw std::runtime_error(fault);
  return options;
}

CompileOptions optionsFor(const Arguments &arguments, const Device &device) {
  CompileOptions options =
      optionsFor(arguments, arguments.plan.empty() ? nameOf(device) : arguments.plan);
  if (arguments.arch.empty() && device.kind == NORM_CUDA)
    options.target.arch = normDeviceArch(device.context());
  return options;
}

/// Planning for cuda needs no GPU, but takes the architecture of one that is there.
CompileOptions planningOptions(const Arguments &arguments) {
  if (arguments.device != "cuda")
    return optionsFor(arguments, openDevice(arguments.device));
  if (!arguments.arch.empty())
    return optionsFor(arguments, "cuda");
  try {
    return optionsFor(arguments, Device(NORM_CUDA));
  } catch (const std::runtime_error &) {
    return optionsFor(arguments, "cuda");
  }
}

/// It holds sizes and times, and no name or weight of the model.
std::string describeRun(const Device &device, const Execution &execution) {
  const std::string timings = execution.timings();
  return std::string("normc " NORM_VERSION " on ") + normDeviceSummary(device.context()) + '\n' +
         (timings.empty()
              ? "No convolution was chosen by timing.\n"
              : "Convolutions, with each way's microseconds and the chosen way first:\n" + timings);
}

Model loadCompiled(const Arguments &arguments) {
  if (arguments.unoptimized)
    throw ModelError(arguments.model, "--unoptimized cannot change a compiled library");
  // Names the cause for an empty file or a Git LFS pointer, which the loader cannot.
  readFile(arguments.model);
  Model model(arguments.model);
  const std::string &precision = arguments.precision;
  if (!precision.empty() && !Description(model).hasPrecision(precision))
    throw ModelError(arguments.model, "the library was not compiled for " + precision +
                                          ", and --precision cannot change it");
  return model;
}

Model loadModel(const Arguments &arguments, const CompileOptions &options) {
  if (isCompiled(arguments.model))
    return loadCompiled(arguments);
  Program program(arguments.model, parseShapes(arguments.shapes), options.target.precision);
  return {program, options, normCacheDirectory()};
}

/// Those without a file are random.
std::vector<Array> gatherInputs(const Arguments &arguments, const Model &model) {
  InputShapes shapes = parseShapes(arguments.shapes);
  std::mt19937 generator(arguments.seed);
  std::vector<Array> inputs;
  for (auto [file, port, nominal] :
       llvm::zip_equal(assignFiles(arguments.inputs, model.inputs, "input"), model.inputs,
                       nominalInputs(model, shapes)))
    inputs.push_back(file.empty() ? randomInput(nominal, generator)
                                  : readInput(file, port, arguments.pixels));
  return inputs;
}

Execution prepare(const Arguments &arguments, const Device &device, const Model &model,
                  llvm::ArrayRef<Array> inputs) try {
  return {device, model, inputs};
} catch (const std::runtime_error &error) {
  throw ModelError(arguments.model, error.what());
}

void refuseOverflow(const Arguments &arguments, const Model &model, llvm::ArrayRef<Array> inputs,
                    llvm::ArrayRef<Array> outputs) {
  auto isNotFinite = [](float value) { return !std::isfinite(value); };
  if (Description(model).askedPrecision() != "f16")
    return;
  for (auto [output, port] : llvm::zip_equal(outputs, model.outputs))
    if (output.holds([](float value) { return std::isnan(value); }) &&
        llvm::none_of(inputs, [&](const Array &input) { return input.holds(isNotFinite); }))
      throw ModelError(
          arguments.model,
          "output '" + printable(port.name) +
              "' holds NaN although the inputs are finite. f16 overflows at 65504, so scale the "
              "inputs, or use --precision bf16 or f32");
}

void refuseOverwritingModel(const Arguments &arguments) {
  if (llvm::sys::fs::equivalent(arguments.model, arguments.output))
    throw std::runtime_error(arguments.output + ": the output would replace the model itself");
}

} // namespace

void runCommand(const Arguments &arguments) {
  Device device = openDevice(arguments.device);
  Model model = loadModel(arguments, optionsFor(arguments, device));
  std::vector<std::string> inputFiles = assignFiles(arguments.inputs, model.inputs, "input");
  std::vector<std::string> outputFiles = assignFiles(arguments.outputs, model.outputs, "output");
  for (auto [file, port] : llvm::zip_equal(outputFiles, model.outputs))
    if (file.empty())
      llvm::errs() << "normc: output '" << printable(port.name)
                   << "' has no file, and is not written\n";
    else
      checkOutputName(file);
  InputShapes shapes = parseShapes(arguments.shapes);
  std::vector<Array> inputs;
  for (auto [file, port, nominal] :
       llvm::zip_equal(inputFiles, model.inputs, nominalInputs(model, shapes)))
    inputs.push_back(readInput(file, shapes.contains(port.name) ? Port{port.name, nominal} : port,
                               arguments.pixels));
  std::vector<Array> outputs = prepare(arguments, device, model, inputs).run();
  refuseOverflow(arguments, model, inputs, outputs);
  writeOutputs(outputFiles, model.outputs, std::move(outputs), arguments.pixels);
}

void compileCommand(const Arguments &arguments) {
  refuseOverwritingModel(arguments);
  const CompileOptions options = planningOptions(arguments);
  auto open = [&] {
    return std::make_unique<Program>(arguments.model, parseShapes(arguments.shapes),
                                     options.target.precision);
  };
  OutputFile library(arguments.output);
  std::unique_ptr<llvm::MemoryBuffer> content;
  auto read = [&](const std::string &path) {
    // Loading finds a damaged entry.
    Model loaded(path);
    content = readFile(path, /*mayVanish=*/true);
  };
  if (arguments.cacheKey.empty()) {
    const std::unique_ptr<Program> program = open();
    withLibrary(*program, options, normCacheDirectory(), read);
  } else {
    withLibrary(arguments.cacheKey + '\0' + llvm::join(arguments.shapes, " "), open, options,
                normCacheDirectory(), read);
  }
  library.stream() << content->getBuffer();
  library.keep();
}

void importCommand(const Arguments &arguments) {
  refuseOverwritingModel(arguments);
  Program program(arguments.model, parseShapes(arguments.shapes));
  if (arguments.output == "-")
    return program.writeText(llvm::outs());
  OutputFile file(arguments.output);
  if (llvm::StringRef(arguments.output).ends_with_insensitive(".mlirbc"))
    program.writeBytecode(file.stream());
  else
    program.writeText(file.stream());
  file.keep();
}

void explainCommand(const Arguments &arguments) {
  Model model = isCompiled(arguments.model) ? loadCompiled(arguments)
                                            : loadModel(arguments, planningOptions(arguments));
  std::vector<NormTensor> inputs = nominalInputs(model, parseShapes(arguments.shapes));
  size_t bytes = 0;
  if (normModelWorkspace(model.handle.get(), inputs.data(), inputs.size(), &bytes) != NORM_OK)
    throw ModelError(arguments.model, std::string(normLastError()) + "; choose sizes with --shape");
  Description description(model);
  description.setWorkspace(bytes, inputs);
  if (arguments.json)
    description.printJson(llvm::outs());
  else
    description.printTable(llvm::outs());
}

void benchCommand(const Arguments &arguments) {
  Device device = openDevice(arguments.device);
  Model model = loadModel(arguments, optionsFor(arguments, device));
  std::vector<Array> inputs = gatherInputs(arguments, model);
  llvm::json::Object shapes;
  for (auto [input, port] : llvm::zip_equal(inputs, model.inputs)) {
    shapes[llvm::json::fixUTF8(port.name)] = llvm::json::Array(input.shape());
    if (!arguments.json)
      llvm::outs() << "input '" << printable(port.name) << "': " << shapeText(input.shape())
                   << '\n';
  }
  Execution execution = prepare(arguments, device, model, inputs);
  constexpr float kBudgetMilliseconds = 1000, kFewestRuns = 5, kMostRuns = 1000;
  size_t runs =
      arguments.runs != 0
          ? arguments.runs
          : size_t(std::clamp(kBudgetMilliseconds / execution.time(1)[0], kFewestRuns, kMostRuns));
  std::vector<float> times = execution.time(runs);
  llvm::sort(times);
  float median = (times[runs / 2] + times[(runs - 1) / 2]) / 2;
  const char *deviceName = normDeviceName(device.context());
  const std::string description = arguments.reports ? describeRun(device, execution) : "";
  if (!arguments.json) {
    llvm::outs() << llvm::formatv(
        "{0:F3} ms on {1} ({2}): the median of {3} runs, from {4:F3} to {5:F3} ms\n", median,
        nameOf(device), deviceName, runs, times.front(), times.back());
    llvm::outs() << description;
    return;
  }
  llvm::json::Object report{{"median_ms", median},
                            {"min_ms", times.front()},
                            {"max_ms", times.back()},
                            {"runs", runs},
                            {"device", nameOf(device)},
                            {"device_name", deviceName},
                            {"input_shapes", std::move(shapes)},
                            {"workspace_with_scratch_bytes", execution.workspaceBytes()}};
  if (arguments.reports)
    report["report"] = description;
  llvm::outs() << llvm::formatv("{0:2}\n", llvm::json::Value(std::move(report)));
}

bool checkCommand(const Arguments &arguments) {
  if (isCompiled(arguments.model))
    throw ModelError(arguments.model,
                     "check needs the model's source, which a library does not hold");
  Device device = openDevice(arguments.device);
  CompileOptions options = optionsFor(arguments, device);
  Model model = loadModel(arguments, options);
  std::vector<Array> inputs = gatherInputs(arguments, model);
  Checker checker(arguments.model, parseShapes(arguments.shapes), device, options, model, inputs);

  CheckReport report{.device = nameOf(device),
                     .plan = std::string(options.target.deviceName()),
                     .precision = coarsestType(model, options),
                     .seed = arguments.seed};
  report.tolerance = arguments.tolerance.value_or(defaultTolerance(report.precision));
  for (auto [port, input, file] :
       llvm::zip_equal(model.inputs, inputs, assignFiles(arguments.inputs, model.inputs, "input")))
    report.inputs.push_back({port.name, file, llvm::to_vector(input.shape())});
  report.outputs = checker.compareOutputs();
  report.int8Layers = checker.compareInt8Layers();
  if (arguments.listsNodes || (!report.passed() && report.int8Layers.empty()))
    report.inside = checker.compareNodes(report.outputs, report.tolerance);
  if (arguments.json)
    report.printJson(llvm::outs());
  else
    report.printText(llvm::outs(), arguments.listsNodes);
  return report.passed();
}

} // namespace normc
