#include "Report.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace normc {
namespace {

namespace json = llvm::json;

// A damaged library may lack any part, which then reads as empty.
llvm::ArrayRef<json::Value> listOf(const json::Object *object, llvm::StringRef key) {
  const json::Array *list = object ? object->getArray(key) : nullptr;
  return list ? llvm::ArrayRef(list->data(), list->size()) : llvm::ArrayRef<json::Value>();
}

std::string textOf(const json::Object *object, llvm::StringRef key) {
  return printable(object ? object->getString(key).value_or("") : "");
}

llvm::SmallVector<int64_t> shapeOf(const json::Object *tensor, llvm::StringRef key) {
  llvm::SmallVector<int64_t> shape;
  for (const json::Value &size : listOf(tensor, key))
    shape.push_back(size.getAsInteger().value_or(NORM_DYNAMIC));
  return shape;
}

void printPorts(llvm::raw_ostream &out, llvm::StringRef kind, llvm::ArrayRef<json::Value> ports) {
  for (const json::Value &entry : ports) {
    const json::Object *port = entry.getAsObject();
    out << kind << " '" << textOf(port, "name") << "': " << shapeText(shapeOf(port, "shape")) << ' '
        << textOf(port, "dtype") << ' ' << textOf(port, "layout");
    if (kind == "input" && shapeOf(port, "shape") != shapeOf(port, "nominal_shape"))
      out << ", taken as " << shapeText(shapeOf(port, "nominal_shape"));
    out << '\n';
  }
}

using Row = std::array<std::string, 7>;

Row describeStep(size_t index, const json::Object *step) {
  std::string op = textOf(step, "op"), notes = textOf(step, "reason");
  for (const json::Value &fused : listOf(step, "fused"))
    op += " + " + printable(fused.getAsString().value_or(""));
  return {std::to_string(index),
          op,
          textOf(step, "layout"),
          textOf(step, "dtype"),
          shapeText(shapeOf(step, "shape")),
          textOf(step, "node"),
          notes};
}

void printSteps(llvm::raw_ostream &out, llvm::ArrayRef<json::Value> steps) {
  std::vector<Row> rows{{"", "call", "layout", "type", "shape", "node", ""}};
  for (auto [index, step] : llvm::enumerate(steps))
    rows.push_back(describeStep(index, step.getAsObject()));
  constexpr size_t kAligned = 5;
  std::array<size_t, kAligned> widths{};
  for (const Row &row : rows)
    for (auto [width, cell] : llvm::zip(widths, row))
      width = std::max(width, cell.size());
  for (const Row &row : rows) {
    for (auto [width, cell] : llvm::zip(widths, row))
      out << llvm::left_justify(cell, width + 2);
    out << row[kAligned] << '\n';
    if (!row.back().empty())
      out.indent(widths[0] + 4) << row.back() << '\n';
  }
}

} // namespace

std::string printable(llvm::StringRef text, bool keepsLines) {
  std::string result;
  for (unsigned char character : text.bytes())
    if ((character < ' ' || character == '\x7f') && (character != '\n' || !keepsLines))
      result += "\\x" + llvm::utohexstr(character, true, 2);
    else
      result += char(character);
  return result;
}

Description::Description(const Model &model) {
  llvm::Expected<json::Value> parsed = json::parse(normModelDescription(model.handle.get()));
  json::Object *object = parsed ? parsed->getAsObject() : nullptr;
  if (!object || listOf(object, "inputs").size() != model.inputs.size()) {
    llvm::consumeError(parsed.takeError());
    throw std::runtime_error("the library's description is damaged");
  }
  plan = std::move(*object);
}

llvm::SmallVector<int64_t> Description::nominalShape(size_t input) const {
  return shapeOf(listOf(&plan, "inputs")[input].getAsObject(), "nominal_shape");
}

bool Description::computesIn(llvm::StringRef type) const {
  return llvm::any_of(listOf(&plan, "steps"), [&](const json::Value &step) {
    const json::Object *fields = step.getAsObject();
    return textOf(fields, "dtype") == type ||
           llvm::is_contained(listOf(fields, "fused"), json::Value(type)) ||
           (type == "tf32" && fields && fields->get("tf32"));
  });
}

std::vector<std::string> Description::layersFittedToInt8() const {
  llvm::SetVector<llvm::StringRef> nodes;
  for (const json::Value &step : listOf(&plan, "steps"))
    if (textOf(step.getAsObject(), "op") == "fit_int8")
      nodes.insert(step.getAsObject()->getString("node").value_or(""));
  return {nodes.begin(), nodes.end()};
}

bool Description::hasPrecision(llvm::StringRef precision) const {
  if (const llvm::StringRef compiled = askedPrecision(); !compiled.empty())
    return compiled == precision || (compiled == "f32" && precision == "tf32");
  if (precision != "f32" && precision != "tf32")
    return computesIn(precision);
  if (precision == "f32" && computesIn("tf32"))
    return false;
  // It has the model's own types. Conversions only lead to and from those of its ports.
  return llvm::none_of(listOf(&plan, "steps"), [](const json::Value &step) {
    return llvm::is_contained({"f16", "bf16"}, textOf(step.getAsObject(), "dtype")) &&
           !llvm::is_contained({"cast", "convert_layout", "copy"},
                               textOf(step.getAsObject(), "op"));
  });
}

void Description::setWorkspace(size_t bytes, llvm::ArrayRef<NormTensor> inputs) {
  plan["workspace_bytes"] = bytes;
  for (auto [port, tensor] : llvm::zip_equal(*plan.getArray("inputs"), inputs))
    if (json::Object *object = port.getAsObject())
      (*object)["nominal_shape"] = json::Array(llvm::ArrayRef(tensor.sizes, tensor.rank));
}

void Description::printJson(llvm::raw_ostream &out) const {
  out << llvm::formatv("{0:2}\n", json::Value(json::Object(plan)));
}

void Description::printTable(llvm::raw_ostream &out) const {
  out << "planned for "
      << llvm::StringRef(textOf(&plan, "device") + ' ' + textOf(&plan, "arch")).rtrim() << '\n';
  printPorts(out, "input", listOf(&plan, "inputs"));
  printPorts(out, "output", listOf(&plan, "outputs"));
  out << '\n';
  printSteps(out, listOf(&plan, "steps"));
  out << llvm::formatv("\nworkspace: {0:F1} MB, before the back end's scratch\n",
                       double(plan.getInteger("workspace_bytes").value_or(0)) / 1e6);
  if (!plan.getBoolean("exact_layouts").value_or(true))
    out << "the graph was too tangled for an exact search, so some layouts are a guess\n";
}

void printJsonError(llvm::raw_ostream &out, llvm::StringRef message, llvm::ArrayRef<Fault> faults) {
  auto text = [](llvm::StringRef bytes) {
    return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
  };
  std::vector<Fault> parts;
  for (const Fault &fault : faults)
    llvm::append_range(parts,
                       fault.parts.empty() ? llvm::ArrayRef(fault) : llvm::ArrayRef(fault.parts));
  json::Array diagnostics;
  for (const Fault &fault : parts) {
    json::Object entry{{"file", text(fault.file)}, {"message", text(fault.message)}};
    if (!fault.node.empty())
      entry["node"] = text(fault.node);
    if (fault.line > 0) {
      entry["line"] = fault.line;
      entry["column"] = fault.column;
    }
    diagnostics.push_back(std::move(entry));
  }
  out << json::Value(json::Object{{"message", text(printable(message, /*keepsLines=*/true))},
                                  {"diagnostics", std::move(diagnostics)}})
      << '\n';
}

} // namespace normc
