// Conv, ConvTranspose and pooling.
#include "Import/Picking.h"
#include "Import/Rules.h"

namespace mlir::norm::importer {
namespace {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

/// A node's window, with an entry for each spatial axis in each list.
struct WindowAttributes {
  WindowAttributes(Node &node, Shape windowTaps) : node(node), taps(std::move(windowTaps)) {
    size_t rank = node.sizesOf(0).size();
    require(rank >= 3 && rank <= 5, "its input has rank ", rank, " but must have rank 3 to 5");
    require(taps.size() == rank - 2, "its window is ", toText(taps), " but its input has ",
            rank - 2, " spatial axes");
    requireRange("the window", taps, 1);
    strides = list("strides", 1);
    dilations = list("dilations", 1);
    Shape pads = list("pads", 0, 2);
    autoPad = AutoPad(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
    require(autoPad == AutoPad::NotSet || isAll(pads, 0), "it has both pads and auto_pad");
    before.assign(pads.begin(), pads.begin() + taps.size());
    after.assign(pads.begin() + taps.size(), pads.end());
  }

  static bool isAll(ArrayRef<int64_t> entries, int64_t value) {
    return llvm::all_of(entries, [&](int64_t entry) { return entry == value; });
  }

  static void requireRange(StringRef name, ArrayRef<int64_t> entries, int64_t lowest) {
    for (int64_t entry : entries)
      require(entry >= lowest && entry <= 1 << 18, name, " is ", toText(entries),
              ", but must lie in ", lowest, " to 2^18");
  }

  /// The default is also the least that is allowed.
  Shape list(StringRef name, int64_t fallback, size_t perAxis = 1) const {
    Shape entries = node.integers(name).value_or(Shape(taps.size() * perAxis, fallback));
    require(entries.size() == taps.size() * perAxis, name, " is ", toText(entries),
            " but there are ", taps.size(), " spatial axes");
    requireRange(name, entries, fallback);
    return entries;
  }

  int64_t span(size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  bool isSame() const { return autoPad == AutoPad::SameUpper || autoPad == AutoPad::SameLower; }

  /// Null if it is the default.
  DenseI64ArrayAttr attribute(ArrayRef<int64_t> entries, int64_t fallback) const {
    return isAll(entries, fallback) ? nullptr : node.builder.getDenseI64ArrayAttr(entries);
  }

  /// Resolves SAME. Amounts that depend on a dynamic size take a pad op, which writes `filler`.
  Value padInput(std::optional<float> filler) {
    Value input = node.tensor(0);
    if (!isSame())
      return input;
    SmallVector<Size> sizes = node.sizesOf(0), first(2, 0), last(2, 0);
    for (auto [axis, stride] : llvm::enumerate(strides)) {
      const Size &size = sizes[2 + axis];
      Size total =
          stride == 1 ? span(axis) - 1 : max((size - 1) / stride * stride + span(axis) - size, 0);
      first.push_back((total + (autoPad == AutoPad::SameLower ? 1 : 0)) / 2);
      last.push_back(total - first.back());
    }
    if (dynamicValues(last).empty()) {
      before = staticShape(ArrayRef(first).drop_front(2));
      after = staticShape(ArrayRef(last).drop_front(2));
      return input;
    }
    require(filler.has_value(),
            "auto_pad with strides needs static sizes here; fix them with --shape");
    return node.build<PadOp>(input, input, dynamicValues(first), dynamicValues(last),
                             PadMode::constant, staticShape(first), staticShape(last),
                             APFloat(filler.value_or(0)));
  }

  Node &node;
  Shape taps, strides, dilations, before, after;
  AutoPad autoPad;
};

WindowAttributes filterWindow(Node &node) {
  Shape filter = staticShape(node.sizesOf(1));
  require(filter.size() > 2 && ShapedType::isStaticShape(filter), "its filter has the shape ",
          toText(filter));
  Shape taps(filter.begin() + 2, filter.end());
  Shape declared = node.integers("kernel_shape").value_or(taps);
  require(declared == taps, "kernel_shape is ", toText(declared), " but the filter is ",
          toText(filter));
  return {node, taps};
}

template <class Op, class... Extra>
Item buildConvolution(Node &node, Value input, const WindowAttributes &window, Extra... extra) {
  Value filter = node.tensor(1), bias = node.has(2) ? node.tensor(2) : nullptr;
  return node.build<Op>(input, input, filter, bias, window.attribute(window.strides, 1),
                        window.attribute(window.dilations, 1), window.attribute(window.before, 0),
                        window.attribute(window.after, 0), extra..., node.integer("group", 1),
                        false, ActivationAttr());
}

Item buildConv(Node &node) {
  WindowAttributes window = filterWindow(node);
  Value input = window.padInput(0);
  return buildConvolution<ConvolutionOp>(node, input, window);
}

Item buildConvTranspose(Node &node) {
  WindowAttributes window = filterWindow(node);
  Shape extra = window.list("output_padding", 0), input = staticShape(node.sizesOf(0));
  std::optional<Shape> wanted = node.integers("output_shape");
  if (wanted) {
    require(wanted->size() == input.size() || wanted->size() == extra.size(), "output_shape is ",
            toText(*wanted));
    wanted = Shape(ArrayRef(*wanted).take_back(extra.size()));
  }
  for (size_t axis = 0; axis < extra.size() && (wanted || window.isSame()); ++axis) {
    Size cut = window.span(axis) + extra[axis] - window.strides[axis];
    if (wanted)
      cut = cut + Size(input[2 + axis]) * window.strides[axis] - (*wanted)[axis];
    require(cut.isStatic(), "output_shape needs static sizes; fix them with --shape");
    int64_t total = std::max<int64_t>(cut.staticValue(), 0);
    extra[axis] += total - cut.staticValue();
    window.before[axis] = (total + (window.autoPad == AutoPad::SameUpper ? 0 : 1)) / 2;
    window.after[axis] = total - window.before[axis];
  }
  return buildConvolution<ConvolutionTransposeOp>(node, node.tensor(0), window,
                                                  window.attribute(extra, 0));
}

Item buildPool(Node &node, PoolKind kind, std::optional<float> filler) {
  WindowAttributes window(node, node.integers("kernel_shape").value_or(Shape()));
  Value input = window.padInput(filler);
  bool ceil = node.integer("ceil_mode", 0) != 0 && !window.isSame();
  return node.build<PoolOp>(input, input, kind, window.taps, window.attribute(window.strides, 1),
                            window.attribute(window.dilations, 1),
                            window.attribute(window.before, 0), window.attribute(window.after, 0),
                            ceil);
}

/// Gathers each window, and looks up where its maximum came from.
Item indicesOfMaxima(Node &node, Value maxima) {
  WindowAttributes window(node, node.integers("kernel_shape").value_or(Shape()));
  const Shape input = staticShape(node.sizesOf(0)), extent(input.begin() + 2, input.end());
  require(ShapedType::isStaticShape(input), "its indices need static sizes; fix them with --shape");
  requireIndexable(node, countElements(input));
  window.padInput(0);
  const Shape outputs(tensorType(maxima).getShape().drop_front(2));
  const int64_t maps = input[0] * input[1], plane = countElements(extent);
  auto tabulate = [&](const Shape &strides) {
    Odometer output(outputs), tap(window.taps);
    return indexTable(
        node, {1, countElements(outputs), countElements(window.taps)}, [&](int64_t at) {
          int64_t offset = 0;
          for (auto [axis, size] : llvm::enumerate(extent)) {
            // A tap in the padding repeats the nearest one that is not.
            const int64_t step = window.dilations[axis],
                          start =
                              output.position[axis] * window.strides[axis] - window.before[axis];
            const int64_t lowest = (std::max<int64_t>(-start, 0) + step - 1) / step;
            const int64_t inside =
                std::min(std::max(tap.position[axis], lowest), (size - 1 - start) / step);
            offset += (start + inside * step) * strides[axis];
          }
          tap.advance();
          if ((at + 1) % countElements(window.taps) == 0)
            output.advance();
          return offset;
        });
  };
  const Value places = tabulate(stridesOf(extent));
  const Value windows =
      node.reshape(pickAlong(node, node.reshape(node.tensor(0), {maps, plane}), 1, places),
                   {maps, countElements(outputs), countElements(window.taps)});
  const Value named = node.integer("storage_order", 0) == 0
                          ? places
                          : tabulate(llvm::to_vector(
                                llvm::reverse(stridesOf(llvm::to_vector(llvm::reverse(extent))))));
  const Value found = node.build<GatherOp>(named, node.step("whole", {named}),
                                           positionOfMaximum(node, windows, 2), 2);
  const Value indices =
      node.step("add", {found, node.step("mul", {node.positions(maps, 0, 3), float(plane)})});
  return {node.reshape(indices, node.model.sizes.sizesOf(maxima)), onnx::TensorProto::INT64};
}

Item buildMaxPool(Node &node) {
  // It orders the indices alone.
  node.ignore({"storage_order"});
  Item maxima = buildPool(node, PoolKind::max, -std::numeric_limits<float>::infinity());
  if (node.needsOutput(1))
    node.furtherOutputs = {indicesOfMaxima(node, maxima.tensor)};
  return maxima;
}

Item buildAveragePool(Node &node) {
  return node.integer("count_include_pad", 0) != 0
             ? buildPool(node, PoolKind::average_with_padding, 0)
             : buildPool(node, PoolKind::average, std::nullopt);
}

} // namespace

ArrayRef<Rule> windowRules() {
  static constexpr Rule kRules[] = {
      {"AveragePool", buildAveragePool, nullptr,
       "Rank 3 to 5. With strides, `auto_pad` SAME needs static sizes or `count_include_pad`."},
      {"Conv", buildConv, nullptr, "Rank 3 to 5, and a filter of static shape"},
      {"ConvTranspose", buildConvTranspose, nullptr, "As Conv. `output_shape` needs static sizes."},
      {"MaxPool", buildMaxPool, nullptr,
       "Rank 3 to 5. Its indices need a static input of up to 2²⁴ elements.", Nature::Moves}};
  return kRules;
}

} // namespace mlir::norm::importer
