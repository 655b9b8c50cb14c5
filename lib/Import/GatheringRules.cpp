// Gather, GatherElements and GatherND.
#include "Import/HostArithmetic.h"
#include "Import/Integers.h"
#include "Import/Picking.h"
#include "Import/Rules.h"
#include "Import/Strides.h"

namespace mlir::norm::importer {
namespace {

Value readIndices(Node &node) {
  require(!isReal(node.input(1).type()), "its indices must be integers");
  return node.numbers(1);
}

/// Those that are constant can be checked before the model runs.
void checkIndices(Node &node, int64_t axis, int64_t first = 0, int64_t step = 1) {
  if (!node.isConstant(1))
    return;
  const HostTensor &indices = node.host(1);
  require(!isReal(indices.type), "its indices must be integers");
  const Size size = node.sizesOf(0)[axis];
  int64_t needed = 0;
  for (int64_t at = first; at < indices.count(); at += step) {
    const int64_t index = indices[at].integer;
    checkedIndex(index, size.isStatic() ? size.staticValue() : int64_t{1} << 44);
    needed = std::max({needed, index + 1, -index});
  }
  node.requireEqual(min(size, needed), needed, "an index is outside axis " + Twine(axis));
}

/// Indices that lie equally far apart.
struct Progression {
  int64_t first, step, count;
};

/// None if there are so many that one gather is faster than a slice for each.
SmallVector<Progression> findProgressions(const HostTensor &indices, const Size &size) {
  constexpr size_t kMostSlices = 4;
  SmallVector<Progression> found;
  for (int64_t at : llvm::seq(indices.count())) {
    int64_t index = indices[at].integer;
    index += index < 0 && size.isStatic() ? size.staticValue() : 0;
    Progression *last = found.empty() ? nullptr : &found.back();
    if (last && last->count == 1 && index != last->first)
      last->step = index - last->first;
    if (last && (index < 0) == (last->first < 0) && index == last->first + last->count * last->step)
      ++last->count;
    else
      found.push_back({index, 1, 1});
    if (found.size() > kMostSlices)
      return {};
  }
  return found;
}

Item buildGather(Node &node) {
  const Value data = node.tensor(0);
  Strides read(node.sizesOf(0));
  const int64_t axis = Node::axis(node.integer("axis", 0), std::ssize(read.sizes));
  const Size size = read.sizes[axis];
  checkIndices(node, axis);
  const auto progressions =
      node.isConstant(1) ? findProgressions(node.host(1), size) : SmallVector<Progression>();
  if (progressions.empty())
    return pickAlong(node, data, axis, readIndices(node));
  SmallVector<Value> slices;
  for (const auto &[first, step, count] : progressions) {
    read.starts[axis] = first < 0 ? size + first : Size(first);
    read.steps[axis] = count == 1 ? 1 : step;
    read.sizes[axis] = count;
    slices.push_back(copyStrided(node, node.input(0), read).tensor);
  }
  const Value joined =
      slices.size() == 1 ? slices.front() : node.build<ConcatOp>(data, slices, axis);
  const Shape &picks = node.host(1).shape;
  read.sizes.insert(read.sizes.erase(read.sizes.begin() + axis), picks.begin(), picks.end());
  return node.reshape(joined, read.sizes);
}

Item evaluateGather(Node &node) {
  if (!node.isConstant(1))
    return moveElements(node, buildGather, 1);
  const HostTensor &data = node.host(0), &indices = node.constant(1, "indices");
  require(!isReal(indices.type), "its indices must be integers");
  int64_t axis = Node::axis(node.integer("axis", 0), data.rank()), size = data.shape[axis];
  ArrayRef<int64_t> inner = ArrayRef(data.shape).drop_front(axis + 1);
  Shape shape(ArrayRef(data.shape).take_front(axis));
  llvm::append_range(shape, indices.shape);
  llvm::append_range(shape, inner);
  int64_t run = countElements(inner), picks = indices.count();
  return node.fold(data.type, shape, [&](int64_t index) {
    int64_t pick = checkedIndex(indices[index / run % picks].integer, size);
    return data[(index / run / picks * size + pick) * run + index % run];
  });
}

/// Along the other axes the indices may be shorter than the data.
Item buildGatherElements(Node &node) {
  const SmallVector<Size> sizes = node.sizesOf(0);
  Strides read(node.sizesOf(1));
  require(read.sizes.size() == sizes.size(), "its indices must have the rank of its data");
  const int64_t axis = Node::axis(node.integer("axis", 0), std::ssize(sizes));
  checkIndices(node, axis);
  read.sizes[axis] = sizes[axis];
  for (auto [size, whole] : llvm::zip_equal(read.sizes, sizes))
    node.requireEqual(min(size, whole), size, "its indices are larger than its data");
  Item tensor = node.tensor(0);
  const Value data = copyStrided(node, tensor, read).tensor;
  return node.build<GatherOp>(data, data, readIndices(node), axis);
}

Item buildGatherND(Node &node) {
  const SmallVector<Size> sizes = node.sizesOf(0);
  SmallVector<Size> result = node.sizesOf(1);
  const int64_t batch = node.integer("batch_dims", 0),
                depth = result.empty() ? 0 : result.pop_back_val().staticValue();
  require(batch >= 0 && batch <= std::ssize(result) && depth >= 1 &&
              batch + depth <= std::ssize(sizes),
          "its indices must be rows of a static length that fits its data");
  const ArrayRef<Size> named = ArrayRef(sizes).slice(batch, depth),
                       inner = ArrayRef(sizes).drop_front(batch + depth);
  const Size samples = product(ArrayRef(sizes).take_front(batch)),
             picks = product(ArrayRef(result).drop_front(batch));
  Item rows = node.reshape(readIndices(node), {samples, picks, depth}),
       lengths = node.call("Shape", {&node.input(0)});
  Value flat;
  for (int64_t at = 0; at < depth; ++at) {
    checkIndices(node, batch + at, at, depth);
    Strides column({samples, picks, 1});
    column.starts[2] = at;
    Item axis = hostNumber(node, onnx::TensorProto::INT64, int(batch + at));
    Item length = node.call("Gather", {&lengths, &axis});
    const Value given = copyStrided(node, rows, column).tensor, size = node.numbers(length);
    const Value isInside =
        node.step("less", {node.step("abs", {node.step("add", {given, 0.5F})}), size});
    const Value index = node.step("select", {isInside, node.step("mod", {given, size}), NAN});
    flat = flat ? node.step("add", {node.step("mul", {flat, size}), index}) : index;
  }
  requireIndexable(node, product(named));
  const Value data = node.reshape(node.tensor(0), {samples, product(named), product(inner)});
  result.append(inner.begin(), inner.end());
  return node.reshape(node.build<GatherOp>(data, data, flat, 1), result);
}

Item evaluateGatherND(Node &node) {
  if (node.integer("batch_dims", 0) != 0 || !node.isConstant(1))
    return moveElements(node, buildGatherND, 1);
  const HostTensor &data = node.host(0);
  const NamedBlocks named(data.shape, node.host(1));
  return node.fold(data.type, named.shape, [&](int64_t index) {
    return data[named.blocks[index / named.length] * named.length + index % named.length];
  });
}

} // namespace

ArrayRef<Rule> gatheringRules() {
  static constexpr Rule kRules[] = {
      {"Gather", buildGather, evaluateGather, "The axis has up to 2²⁴ elements", Nature::Moves},
      {"GatherElements", buildGatherElements, nullptr, "As Gather", Nature::Moves},
      {"GatherND", buildGatherND, evaluateGatherND,
       "The indexed axes together have up to 2²⁴ elements", Nature::Moves},
  };
  return kRules;
}

} // namespace mlir::norm::importer
