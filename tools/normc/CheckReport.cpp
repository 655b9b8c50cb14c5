#include "CheckReport.h"

#include "Report.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace normc {
namespace {

namespace json = llvm::json;

json::Value asJson(const Difference &difference) {
  json::Object object{
      {"name", json::fixUTF8(difference.name)},
      {"error", std::isfinite(difference.error) ? json::Value(difference.error) : nullptr},
      {"largest_in_reference", difference.largest},
      {"non_finite", difference.nonFinite},
      {"non_finite_in_reference", difference.nonFiniteInReference}};
  if (!difference.op.empty())
    object["op"] = difference.op;
  return object;
}

std::string asText(const Difference &difference) {
  std::string text = '\'' + printable(difference.name) + '\'';
  llvm::raw_string_ostream out(text);
  if (!difference.op.empty())
    out << " (" << difference.op << ')';
  if (std::isfinite(difference.error))
    out << llvm::formatv(": error {0:e1}", difference.error);
  else
    out << llvm::formatv(": {0} values are infinite or NaN, where the reference reaches {1:e1}",
                         difference.nonFinite, difference.largest);
  if (difference.nonFiniteInReference > 0)
    out << "; the reference itself has " << difference.nonFiniteInReference
        << " values that are infinite or NaN";
  return text;
}

} // namespace

bool CheckReport::passed() const {
  return llvm::all_of(outputs, [&](const Difference &each) { return each.error <= tolerance; });
}

void CheckReport::printJson(llvm::raw_ostream &out) const {
  auto describeInput = [](const Input &input) -> json::Value {
    return json::Object{
        {"name", json::fixUTF8(input.name)},
        {"file", input.file.empty() ? nullptr : json::Value(json::fixUTF8(input.file))},
        {"shape", json::Array(input.shape)}};
  };
  const std::optional<Difference> &parting = inside.firstParting;
  json::Object report{{"passed", passed()},
                      {"tolerance", tolerance},
                      {"device", device},
                      {"plan", plan},
                      {"precision", precision},
                      {"seed", seed},
                      {"inputs", json::Array(llvm::map_range(inputs, describeInput))},
                      {"outputs", json::Array(llvm::map_range(outputs, asJson))},
                      {"int8_layers", json::Array(llvm::map_range(int8Layers, asJson))},
                      {"nodes", json::Array(llvm::map_range(inside.nodes, asJson))},
                      {"first_parting", parting ? asJson(*parting) : nullptr}};
  out << llvm::formatv("{0:2}\n", json::Value(std::move(report)));
}

void CheckReport::printText(llvm::raw_ostream &out, bool listsNodes) const {
  out << precision << " on " << device << (plan == device ? "" : ", planned for " + plan)
      << ", against unoptimised f32 on cpu\n";
  for (const Input &input : inputs)
    out << "input '" << printable(input.name) << "': " << shapeText(input.shape) << ", "
        << (input.file.empty() ? "random in -1..1 with seed " + std::to_string(seed)
                               : printable(input.file))
        << '\n';
  if (listsNodes)
    for (const Difference &node : inside.nodes)
      out << "node " << asText(node) << '\n';
  for (const Difference &output : outputs)
    out << "output " << asText(output) << '\n';
  constexpr size_t kShownLayers = 5;
  if (!int8Layers.empty())
    out << "of the " << int8Layers.size()
        << " layers in int8, these add most, each measured at the output when it alone is in "
           "int8:\n";
  for (const Difference &layer :
       llvm::ArrayRef(int8Layers).take_front(listsNodes ? int8Layers.size() : kShownLayers))
    out << "  " << asText(layer) << '\n';

  const std::optional<Difference> &parting = inside.firstParting;
  if (parting)
    out << "they first part at node " << asText(*parting) << '\n';
  if (parting || listsNodes)
    out << "  nodes are measured with their values kept, which undoes fusion; outputs are not\n";
  if (!parting && !passed() && int8Layers.empty())
    out << "no node parts once its value is kept, which undoes fusion: the difference comes from "
           "fusion, or from the layouts that go with it\n";
  out << llvm::formatv("{0} the tolerance of {1:e1}\n",
                       passed() ? "passed: every output is within" : "FAILED: an output is above",
                       tolerance);
}

} // namespace normc
