// Scatters to constant places, which are gathers from the data and the updates together.
#include "Import/Integers.h"
#include "Import/Picking.h"
#include "Import/Rules.h"

namespace mlir::norm::importer {
namespace {

Shape staticSizes(Node &node, unsigned index) {
  const Shape shape = staticShape(node.sizesOf(index));
  require(ShapedType::isStaticShape(shape), "it needs static sizes; fix them with --shape");
  return shape;
}

/// The data and the updates are rows of this length, and each update goes to the row of `targets`.
Item scatterRows(Node &node, int64_t length, ArrayRef<int64_t> targets) {
  constexpr size_t kMostRounds = 64;
  const std::array<StringRef, 5> reductions{"none", "add", "mul", "min", "max"};
  const StringRef reduction = reductions[node.choice("reduction", reductions)];
  const DataType type = node.input(0).type();
  require(node.input(2).type() == type, "its updates must be ", nameOf(type));
  if (targets.empty() || length == 0)
    return node.input(0);
  const int64_t rows = countElements(staticSizes(node, 0)) / length;
  requireIndexable(node, rows + std::ssize(targets));
  Value data = node.reshape(exactNumbers(node, node.input(0)), {rows, length});
  const Value updates =
      node.reshape(exactNumbers(node, node.input(2)), {std::ssize(targets), length});
  // A round has one update for each row at most.
  std::vector<DenseMap<int64_t, int64_t>> rounds(1);
  for (auto [update, target] : llvm::enumerate(targets)) {
    size_t round = 0;
    while (reduction != "none" && round < rounds.size() && rounds[round].contains(target))
      ++round;
    require(round < kMostRounds, "it updates an element more than ", kMostRounds, " times");
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round][target] = rows + int64_t(update);
  }
  for (const DenseMap<int64_t, int64_t> &round : rounds) {
    const Value sources =
        indexTable(node, {rows}, [&](int64_t row) { return round.lookup_or(row, row); });
    const Value picked =
        pickAlong(node, node.build<ConcatOp>(data, ValueRange{data, updates}, 0), 0, sources);
    if (reduction == "none")
      return {node.reshape(picked, node.sizesOf(0)), type};
    const Value isKept = node.step("less", {node.reshape(sources, {rows, 1}), float(rows)});
    data = node.step("select", {isKept, data, node.step(reduction, {data, picked})},
                     tensorType(data).getElementType());
    data = isReal(type) ? data : asInteger(node, data, type).tensor;
  }
  return {node.reshape(data, node.sizesOf(0)), type};
}

NamedBlocks readBlocks(Node &node) {
  NamedBlocks named(staticSizes(node, 0), node.constant(1, "indices"));
  require(node.input(2).type() == node.input(0).type() && staticSizes(node, 2) == named.shape,
          "its updates must be ", nameOf(node.input(0).type()), ' ', toText(named.shape));
  return named;
}

Item buildScatterND(Node &node) {
  const NamedBlocks named = readBlocks(node);
  return scatterRows(node, named.length, named.blocks);
}

Item evaluateScatterND(Node &node) {
  if (node.text("reduction", "none") != "none")
    return buildScatterND(node);
  const HostTensor &data = node.host(0), &updates = node.host(2);
  const NamedBlocks named = readBlocks(node);
  node.model.countFolded(named.shape);
  DenseMap<int64_t, int64_t> rows;
  for (auto [row, block] : llvm::enumerate(named.blocks))
    rows[block] = int64_t(row);
  return node.fold(data.type, data.shape, [&](int64_t index) {
    const auto row = rows.find(index / named.length);
    return row == rows.end() ? data[index]
                             : updates[row->second * named.length + index % named.length];
  });
}

Item buildScatterElements(Node &node) {
  const Shape shape = staticSizes(node, 0), strides = stridesOf(shape);
  const HostTensor &indices = node.constant(1, "indices");
  const int64_t axis = Node::axis(node.integer("axis", 0), std::ssize(shape));
  bool fits = !isReal(indices.type) && indices.shape.size() == shape.size() &&
              staticSizes(node, 2) == indices.shape;
  for (int64_t each = 0; fits && each < indices.rank(); ++each)
    fits = each == axis || indices.shape[each] <= shape[each];
  require(fits, "its indices must be integers in the shape of its updates, and fit its data");
  std::vector<int64_t> targets(indices.count());
  Odometer odometer(indices.shape);
  for (auto [at, target] : llvm::enumerate(targets)) {
    const int64_t index = checkedIndex(indices[int64_t(at)].integer, shape[axis]);
    target = odometer.offset(strides) + (index - odometer.position[axis]) * strides[axis];
    odometer.advance();
  }
  return scatterRows(node, 1, targets);
}

} // namespace

ArrayRef<Rule> scatteringRules() {
  static constexpr Rule kRules[] = {
      {"ScatterElements", buildScatterElements, nullptr, "As ScatterND"},
      {"ScatterND", buildScatterND, evaluateScatterND,
       "The indices are constant, and the sizes static"},
  };
  return kRules;
}

} // namespace mlir::norm::importer
