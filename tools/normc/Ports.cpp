#include "Ports.h"

#include "ArrayFiles.h"
#include "Compiler/Files.h"
#include "Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <cmath>
#include <list>

namespace normc {
namespace {

struct Format {
  llvm::StringLiteral extension;
  Array (*read)(llvm::StringRef bytes);
  void (*write)(Array array, llvm::raw_ostream &out);
};

const Format &formatOf(const std::string &file) {
  static constexpr Format kFormats[]{{".npy", readNpy, writeNpy},
                                     {".png", readPicture, writePng},
                                     {".jpg", readPicture, writeJpeg},
                                     {".jpeg", readPicture, writeJpeg}};
  for (const Format &format : kFormats)
    if (llvm::sys::path::extension(file).equals_insensitive(format.extension))
      return format;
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

/// The same for every spelling of a file that need not exist yet.
std::string placeOf(const std::string &file) {
  llvm::SmallString<128> folder(llvm::sys::path::parent_path(file)), place;
  if (llvm::sys::fs::real_path(folder.empty() ? "." : folder.str(), place))
    return file;
  llvm::sys::path::append(place, llvm::sys::path::filename(file));
  return std::string(place);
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

Array readInput(const std::string &file, const Port &port) {
  if (file.empty())
    throw std::runtime_error("input '" + port.name + "' needs a file; give one with -i");
  std::unique_ptr<llvm::MemoryBuffer> content = readFile(file);
  const Format &format = formatOf(file);
  return naming(file, [&] {
    Array array = format.read(content->getBuffer());
    if (format.read == readPicture && port.shape().size() == 4 && port.shape()[1] == 1)
      array = asGrey(std::move(array));
    checkFits(array.shape(), port);
    if (port.tensor.type == NORM_F16)
      checkFitsF16(array.floats(), port);
    if (port.tensor.type == NORM_I8 && array.holdsIntegers)
      array = asCodes(std::move(array), port.tensor);
    return std::move(array).convertedTo(port.tensor);
  });
}

Array randomInput(const NormTensor &tensor, std::mt19937 &generator) {
  Array array(NORM_F32, {tensor.sizes, size_t(tensor.rank)});
  std::uniform_real_distribution<float> distribution(-1, 1);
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

void writeOutputs(llvm::ArrayRef<std::string> files, std::vector<Array> outputs) {
  std::list<OutputFile> written;
  llvm::StringSet<> places;
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string &file = files[index];
    if (file.empty())
      continue;
    if (!places.insert(placeOf(file)).second)
      throw std::runtime_error(file + ": two outputs cannot share a file");
    OutputFile &output = written.emplace_back(file);
    naming(file, [&] { formatOf(file).write(std::move(outputs[index]), output.stream()); });
    output.flush();
  }
  for (OutputFile &output : written)
    output.keep();
}

} // namespace normc
