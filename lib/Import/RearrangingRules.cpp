// The ops that are several slices, or a transpose between two reshapes.
#include "Import/Rules.h"
#include "Import/Strides.h"

namespace mlir::norm::importer {
namespace {

/// Each is an op of its own.
constexpr int64_t kMostParts = 1024;

SmallVector<Size> readSplit(Node &node, const Size &whole, int64_t parts) {
  if (node.has(1) && !node.isConstant(1))
    return node.sizeList(1, "split");
  if (node.has(1)) {
    const HostTensor &given = node.host(1);
    require(!isReal(given.type) && given.count() == parts,
            "its split must have an integer for each output");
    return llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) {
      return Size(std::max<int64_t>(given[part].integer, -1));
    });
  }
  if (const std::optional<Shape> given = node.integers("split"))
    return llvm::to_vector_of<Size>(*given);
  // Only with this attribute may the last part be shorter.
  if (!node.hasAttribute("num_outputs"))
    return SmallVector<Size>(parts, whole / parts);
  node.expect("num_outputs", parts);
  SmallVector<Size> lengths(parts, (whole + (parts - 1)) / parts);
  lengths.back() = whole - lengths.front() * (parts - 1);
  return lengths;
}

Item importSplit(Node &node) {
  Strides read(node.sizesOf(0));
  const int64_t axis = Node::axis(node.integer("axis", 0), std::ssize(read.sizes));
  const int64_t parts = node.outputSlots();
  require(parts <= kMostParts, "it has more than ", kMostParts, " outputs");
  const Size whole = read.sizes[axis];
  const SmallVector<Size> lengths = readSplit(node, whole, parts);
  require(std::ssize(lengths) == parts, "it has ", lengths.size(), " lengths for ", parts,
          " outputs");
  Size total = 0;
  for (const Size &length : lengths) {
    node.requireEqual(min(length, 0), 0, "the length of a part is negative");
    total = total + length;
  }
  node.requireEqual(total, whole, "its parts do not add up to the size of axis " + Twine(axis));
  Items results;
  for (const Size &length : lengths) {
    read.sizes[axis] = length;
    results.push_back(copyStrided(node, node.input(0), read));
    read.starts[axis] = read.starts[axis] + length;
  }
  node.furtherOutputs.assign(results.begin() + 1, results.end());
  return results.front();
}

struct Blocks {
  explicit Blocks(Node &node) : side(node.integer("blocksize")) {
    const SmallVector<Size> sizes = node.sizesOf(0);
    require(sizes.size() == 4, "its input has rank ", sizes.size(), " but must have rank 4");
    require(side >= 1 && side <= 1 << 18, "its blocksize must lie in 1 to 2^18");
    std::tie(n, c, h, w) = std::tie(sizes[0], sizes[1], sizes[2], sizes[3]);
    isChannelFirst = node.choice("mode", {"DCR", "CRD"}) == 1;
  }

  int64_t side;
  Size n, c, h, w;
  bool isChannelFirst;
};

Size divideWhole(Node &node, const Size &size, int64_t divisor, StringRef name) {
  Size quotient = size / divisor;
  node.requireEqual(quotient * divisor, size,
                    "its " + name + " must be a multiple of " + Twine(divisor));
  return quotient;
}

Value shuffle(Node &node, ArrayRef<Size> split, const Shape &order, ArrayRef<Size> joined) {
  const Value parts = node.reshape(node.tensor(0), split);
  return node.reshape(node.build<TransposeOp>(parts, parts, order), joined);
}

Item buildDepthToSpace(Node &node) {
  const auto [b, n, all, h, w, isChannelFirst] = Blocks(node);
  const Size c = divideWhole(node, all, b * b, "number of channels");
  const SmallVector<Size> joined{n, c, h * b, w * b};
  return isChannelFirst ? shuffle(node, {n, c, b, b, h, w}, {0, 1, 4, 2, 5, 3}, joined)
                        : shuffle(node, {n, b, b, c, h, w}, {0, 3, 4, 1, 5, 2}, joined);
}

Item buildSpaceToDepth(Node &node) {
  const auto [b, n, c, height, width, isChannelFirst] = Blocks(node);
  const Size h = divideWhole(node, height, b, "height"), w = divideWhole(node, width, b, "width");
  return shuffle(node, {n, c, h, b, w, b},
                 isChannelFirst ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4},
                 {n, c * (b * b), h, w});
}

} // namespace

ArrayRef<Rule> rearrangingRules() {
  static constexpr Rule kRules[] = {
      {"DepthToSpace", buildDepthToSpace, nullptr, "", Nature::Moves},
      {"SpaceToDepth", buildSpaceToDepth, nullptr, "", Nature::Moves},
      {"Split", importSplit, importSplit, "Up to 1,024 outputs", Nature::Moves},
  };
  return kRules;
}

} // namespace mlir::norm::importer
