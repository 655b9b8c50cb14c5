#include "Ports.h"

#include "Compiler/Files.h"
#include "Npy.h"
#include "Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <cmath>
#include <list>

namespace normc {
namespace {

enum class Format : uint8_t { Npy, Png, Jpeg };

Format formatOf(const std::string &file) {
  const std::string extension = llvm::sys::path::extension(file).lower();
  if (extension == ".npy")
    return Format::Npy;
  if (extension == ".png")
    return Format::Png;
  if (extension == ".jpg" || extension == ".jpeg")
    return Format::Jpeg;
  throw std::runtime_error(file + ": expected an .npy, .png or .jpg file");
}

template <class Body> auto naming(const std::string &file, Body body) try {
  return body();
} catch (const std::runtime_error &error) {
  throw std::runtime_error(file + ": " + error.what());
}

std::string listNames(llvm::ArrayRef<Port> ports) {
  return ports.empty()
             ? "none"
             : llvm::join(
                   llvm::map_range(ports, [](const Port &port) { return '\'' + port.name + '\''; }),
                   ", ");
}

void checkFits(llvm::ArrayRef<int64_t> shape, const Port &port) {
  auto fits = [](int64_t given, int64_t declared) {
    return declared == NORM_DYNAMIC || declared == given;
  };
  if (!std::ranges::equal(shape, port.shape(), fits))
    throw std::runtime_error(
        "the shape is " + shapeText(shape) + " but input '" + port.name + "' takes " +
        shapeText(port.shape()) +
        (shape.size() == port.shape().size() ? "; to change that, compile with --shape" : ""));
}

void checkFitsF16(llvm::ArrayRef<float> values, const Port &port) {
  constexpr float kRoundsToInfinity = 65520;
  for (float value : values)
    if (std::isfinite(value) && std::abs(value) >= kRoundsToInfinity)
      throw std::runtime_error(
          llvm::formatv("the value {0:e} is too large for the f16 input '{1}'", value, port.name));
}

void checkFitsIntegers(llvm::ArrayRef<float> values, const Port &port) {
  constexpr float kLargest = 0x1p24F - 1;
  const NormType type = port.tensor.type;
  const float highest = type == NORM_BOOL  ? 1
                        : type == NORM_U8  ? UINT8_MAX
                        : type == NORM_U16 ? UINT16_MAX
                        : type == NORM_I16 ? INT16_MAX
                                           : kLargest;
  const float lowest = type == NORM_I16 ? INT16_MIN : highest == kLargest ? -kLargest : 0;
  for (float value : values)
    if (value != std::trunc(value) || value < lowest || value > highest)
      throw std::runtime_error(
          llvm::formatv("input '{0}' takes integers from {1} to {2}, and not {3:e}", port.name,
                        int(lowest), int(highest), value));
}

/// Integers in a file are an int8 input's codes, where floats are its values.
Array asCodes(Array integers, NormTensor form) {
  form.layout = NORM_LINEAR;
  Array codes(withShape(form, integers.shape()));
  for (auto [code, value] : llvm::zip_equal(codes.bytes, integers.floats())) {
    if (value < INT8_MIN || value > INT8_MAX)
      throw std::runtime_error(std::to_string(int64_t(value)) + " is no int8 code");
    code = char(value);
  }
  return codes;
}

/// The longest name wins, since names may have equals signs too.
const Port *portNamedIn(llvm::StringRef argument, llvm::ArrayRef<Port> ports) {
  const Port *found = nullptr;
  for (const Port &port : ports)
    if (argument.starts_with(port.name + '=') && (!found || port.name.size() > found->name.size()))
      found = &port;
  return found;
}

/// Tells a path with an equals sign in it from NAME=FILE.
bool isPath(llvm::StringRef argument) {
  namespace fs = llvm::sys::fs;
  return argument.starts_with("/") || argument.starts_with(".") || fs::exists(argument) ||
         fs::is_directory(llvm::sys::path::parent_path(argument));
}

} // namespace

InputShapes parseShapes(llvm::ArrayRef<std::string> arguments) {
  InputShapes shapes;
  for (const std::string &argument : arguments) {
    auto [name, sizes] = llvm::StringRef(argument).rsplit('=');
    auto [entry, isNew] = shapes.try_emplace(name.str());
    if (!isNew)
      throw std::runtime_error("--shape names '" + name.str() + "' twice");
    llvm::SmallVector<llvm::StringRef> words;
    sizes.split(words, 'x');
    for (llvm::StringRef word : words)
      if (int64_t &size = entry->second.emplace_back(); word.getAsInteger(10, size) || size < 0)
        throw std::runtime_error("--shape takes NAME=1x3x512x512, not '" + argument + "'");
  }
  return shapes;
}

std::vector<std::string> assignFiles(llvm::ArrayRef<std::string> arguments,
                                     llvm::ArrayRef<Port> ports, const std::string &kind) {
  std::vector<std::string> files(ports.size()), unnamed;
  for (const std::string &argument : arguments) {
    if (const Port *port = portNamedIn(argument, ports)) {
      if (!std::exchange(files[port - ports.begin()], argument.substr(port->name.size() + 1))
               .empty())
        throw std::runtime_error("the " + kind + " '" + port->name + "' is given twice");
      continue;
    }
    auto [name, rest] = llvm::StringRef(argument).split('=');
    if (!rest.empty() && !isPath(argument))
      throw std::runtime_error("the model has no " + kind + " '" + name.str() + "', only " +
                               listNames(ports));
    unnamed.push_back(argument);
  }
  for (const std::string &file : unnamed) {
    auto free = llvm::find(files, "");
    if (free == files.end())
      throw std::runtime_error(file + ": there are more files than " + kind + "s, which are " +
                               listNames(ports));
    *free = file;
  }
  return files;
}

Array readInput(const std::string &file, const Port &port, std::optional<PixelRange> pixels) {
  if (file.empty())
    throw std::runtime_error("input '" + port.name + "' needs a file; give one with -i");
  std::unique_ptr<llvm::MemoryBuffer> content = readFile(file);
  const Format format = formatOf(file);
  auto checkShape = [&](llvm::ArrayRef<int64_t> shape) { checkFits(shape, port); };
  return naming(file, [&] {
    Array array = format == Format::Npy ? readNpy(content->getBuffer(), checkShape)
                                        : readPicture(content->getBuffer(), port.shape(),
                                                      pixels.value_or(PixelRange()), checkShape);
    if (port.tensor.type == NORM_F16)
      checkFitsF16(array.floats(), port);
    if (port.tensor.type >= NORM_I32)
      checkFitsIntegers(array.floats(), port);
    if (port.tensor.type == NORM_I8 && array.holdsIntegers)
      array = asCodes(std::move(array), port.tensor);
    return std::move(array).convertedTo(port.tensor);
  });
}

Array randomInput(const NormTensor &tensor, std::mt19937 &generator) {
  Array array(NORM_F32, {tensor.sizes, size_t(tensor.rank)});
  std::uniform_real_distribution<float> distribution(-1, 1);
  // A picture's range. Other integers may be indices, and are all zero.
  if (tensor.type == NORM_U8)
    distribution = std::uniform_real_distribution<float>(0, UINT8_MAX);
  for (float &value : array.floats())
    value = distribution(generator);
  return std::move(array).convertedTo(tensor);
}

std::vector<NormTensor> nominalInputs(const Model &model, const InputShapes &shapes) {
  for (const std::string &name : llvm::make_first_range(shapes))
    if (llvm::none_of(model.inputs, [&](const Port &port) { return port.name == name; }))
      throw std::runtime_error("--shape names '" + name + "', but the inputs are " +
                               listNames(model.inputs));
  Description description(model);
  std::vector<NormTensor> tensors;
  for (const Port &port : model.inputs) {
    auto given = shapes.find(port.name);
    llvm::SmallVector<int64_t> shape =
        given == shapes.end() ? description.nominalShape(tensors.size()) : given->second;
    naming("--shape", [&] { checkFits(shape, port); });
    tensors.push_back(withShape(port.tensor, shape));
  }
  return tensors;
}

void checkOutputName(const std::string &file) { formatOf(file); }

void writeOutputs(llvm::ArrayRef<std::string> files, llvm::ArrayRef<Port> ports,
                  std::vector<Array> outputs, std::optional<PixelRange> pixels) {
  std::list<OutputFile> written;
  llvm::StringSet<> places;
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string &file = files[index];
    if (file.empty())
      continue;
    OutputFile &output = written.emplace_back(file);
    if (!places.insert(output.target()).second)
      throw std::runtime_error(file + ": two outputs cannot share a file");
    const Format format = formatOf(file);
    naming(file, [&] {
      if (format == Format::Npy)
        return writeNpy(std::move(outputs[index]), output.stream());
      (format == Format::Png ? encodePng : encodeJpeg)(
          toPixels(std::move(outputs[index]), ports[index].shape(), pixels), output.stream());
    });
    output.flush();
  }
  for (OutputFile &output : written)
    output.keep();
}

} // namespace normc
