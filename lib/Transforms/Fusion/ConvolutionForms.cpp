#include "Transforms/Fusion/ConvolutionForms.h"

#include "Dialect/OpSupport.h"
#include "Dialect/Window.h"
#include "Target/Times.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::norm {
namespace {

using Form = ConvolutionForm;

bool areAll(ArrayRef<int64_t> entries, int64_t value) {
  return llvm::all_of(entries, [&](int64_t entry) { return entry == value; });
}

bool fitWindow(ArrayRef<int64_t> entries) {
  return llvm::all_of(entries,
                      [](int64_t entry) { return entry >= 0 && entry <= kMaxWindowEntry; });
}

template <class Op> std::optional<Convolution> readConvolution(Op op) {
  Type element = op.getType().getElementType();
  if (op.getGroups() != 1 || !(element.isF16() || element.isBF16()))
    return std::nullopt;
  Window window = windowOf(op);
  auto list = [&](const int64_t *entries) {
    return SmallVector<int64_t>(entries, entries + window.taps.size());
  };
  return Convolution{op,
                     std::is_same_v<Op, ConvolutionTransposeOp>,
                     op.getInput(),
                     op.getFilter(),
                     op.getBias(),
                     op.getActivationAttr(),
                     list(window.strides),
                     list(window.dilations),
                     list(window.padBefore),
                     list(window.padAfter)};
}

bool canLoaderApply(InstanceNormOp norm) {
  const normfunctions::Function activation = toFunction(norm.getActivationAttr());
  const Type element = getElementTypeOrSelf(norm.getType());
  return isLeaky(activation) && !norm.getResidual() &&
         getElementTypeOrSelf(norm.getInput()) == element &&
         normtarget::canLoaderNormalize(norm.getType().getDimSize(1), int(elementBytes(element)),
                                        negativeSlope(activation));
}

/// Whether the tensor enters the network in linear layout, looking through what a form can absorb.
bool entersLinear(Value tensor) {
  constexpr int kLongestChain = 6;
  Operation *producer = tensor.getDefiningOp();
  for (int step = 0; step < kLongestChain; ++step) {
    if (!isa_and_nonnull<PadOp, ResizeOp, ConcatOp, InstanceNormOp, ConversionOp>(producer))
      break;
    tensor = producer->getOperand(0);
    producer = tensor.getDefiningOp();
  }
  return layoutOf(tensorType(tensor)) == Layout::Linear &&
         (!isa_and_nonnull<ComputeOp>(producer) || isa<ReshapeOp>(producer) ||
          (isa<TransposeOp>(producer) && isa<BlockArgument>(producer->getOperand(0))));
}

/// Whether all of the tensor's users take it out of the network, in linear layout.
bool leavesLinear(Value tensor) {
  return layoutOf(tensorType(tensor)) == Layout::Linear &&
         llvm::all_of(tensor.getUsers(), [](Operation *user) {
           return !isa<ComputeOp>(user) || isa<ReshapeOp>(user);
         });
}

class FormLister {
public:
  FormLister(const Convolution &convolution, const Repetitions &repetitions, const CostModel &costs)
      : convolution(convolution), repetitions(repetitions), costs(costs),
        gpu(normtarget::describeGpu(costs.getTarget().arch)) {
    Value result = convolution.result();
    auto cast = result.hasOneUse() ? dyn_cast<CastOp>(*result.user_begin()) : nullptr;
    if (cast && cast->getBlock() == convolution.op->getBlock() && leavesLinear(cast))
      resultCast = cast;
    writesLinear = resultCast || leavesLinear(result);
  }

  SmallVector<Form, 0> list() {
    Form plain{
        .sources = {{convolution.input, {}, SmallVector<int64_t>(convolution.strides.size(), 1)}},
        .padBefore = convolution.padBefore,
        .padAfter = convolution.padAfter};
    SmallVector<Form, 0> candidates{plain};
    // Each step looks further back, in the reverse of the loader's order.
    auto extend = [&](auto absorb) {
      for (size_t index = 0, count = candidates.size(); index < count; ++index)
        if (Form form = candidates[index]; absorb(form))
          candidates.push_back(std::move(form));
    };
    extend([&](Form &form) { return absorbPad(form); });
    extend([&](Form &form) { return absorbResize(form, 0); });
    extend([&](Form &form) { return absorbConcat(form); });
    for (size_t source = 0; source < NORM_MAX_SOURCES; ++source) {
      extend([&](Form &form) { return form.sources.size() > 1 && absorbResize(form, source); });
      extend([&](Form &form) { return source < form.sources.size() && absorbNorm(form, source); });
    }

    plain.microseconds = normtarget::composedMicroseconds(gpu, shapeOf(plain)) +
                         conversionTimeTo(Layout::ChannelLast8);
    SmallVector<Form, 0> forms{plain};
    for (Form &form : candidates)
      if (fuse(form))
        forms.push_back(std::move(form));
    return forms;
  }

private:
  template <class Op> Op producerOf(const Form &form, size_t source) const {
    auto op = form.sources[source].tensor.getDefiningOp<Op>();
    return op && op->getBlock() == convolution.op->getBlock() ? op : nullptr;
  }

  static void bypass(Form &form, size_t source, Operation *op) {
    form.absorbed.push_back(op);
    form.sources[source].tensor = op->getOperand(0);
  }

  bool absorbPad(Form &form) const {
    auto pad = producerOf<PadOp>(form, 0);
    if (!pad || convolution.isTransposed || !fitWindow(pad.getBefore()) ||
        !fitWindow(pad.getAfter()) || !areAll(pad.getBefore().take_front(2), 0) ||
        !areAll(pad.getAfter().take_front(2), 0))
      return false;
    bool reflects = pad.getMode() == PadMode::reflect;
    if (reflects ? !areAll(form.padBefore, 0) || !areAll(form.padAfter, 0)
                 : pad.getMode() != PadMode::constant || !pad.getValue().isZero())
      return false;
    for (size_t axis = 0; axis < form.padBefore.size(); ++axis) {
      form.padBefore[axis] += pad.getBefore()[2 + axis];
      form.padAfter[axis] += pad.getAfter()[2 + axis];
    }
    // A dynamic size is checked when the model is prepared.
    SmallVector<int64_t> shape = costs.nominalShape(pad.getInput());
    for (auto [size, before, after] :
         llvm::zip(llvm::drop_begin(shape, 2), form.padBefore, form.padAfter))
      if (reflects && std::max(before, after) >= size)
        return false;
    form.padMode = pad.getMode();
    bypass(form, 0, pad);
    return fitWindow(form.padBefore) && fitWindow(form.padAfter);
  }

  bool absorbResize(Form &form, size_t source) const {
    auto found = repetitions.find(producerOf<ResizeOp>(form, source));
    if (found == repetitions.end() || convolution.isTransposed || !fitWindow(found->second))
      return false;
    for (auto [total, count] : llvm::zip_equal(form.sources[source].repeat, found->second))
      total *= count;
    bypass(form, source, found->first);
    return fitWindow(form.sources[source].repeat);
  }

  bool absorbConcat(Form &form) const {
    auto concat = producerOf<ConcatOp>(form, 0);
    if (!concat || concat.getAxis() != 1 || concat.getInputs().size() != NORM_MAX_SOURCES)
      return false;
    form.sources.push_back({concat.getInputs()[1], {}, form.sources[0].repeat});
    bypass(form, 0, concat);
    return true;
  }

  bool absorbNorm(Form &form, size_t source) const {
    auto norm = producerOf<InstanceNormOp>(form, source);
    if (!norm || !canLoaderApply(norm))
      return false;
    form.sources[source].norm = norm;
    bypass(form, source, norm);
    return true;
  }

  normtarget::ConvolutionShape::Tensor describe(Value tensor, bool isLinear) const {
    SmallVector<int64_t> sizes = costs.nominalShape(tensor);
    normtarget::ConvolutionShape::Tensor described{sizes[1], double(sizes[0])};
    for (int64_t size : llvm::drop_begin(sizes, 2))
      described.pixels *= double(size);
    described.linearBytes = isLinear ? int(elementBytes(getElementTypeOrSelf(tensor))) : 0;
    return described;
  }

  /// With its sources channel-last.
  normtarget::ConvolutionShape shapeOf(const Form &form) const {
    ArrayRef<int64_t> taps = tensorType(convolution.filter).getShape().drop_front(2);
    SmallVector<int64_t> windows =
        costs.nominalShape(convolution.isTransposed ? convolution.input : convolution.result());
    normtarget::ConvolutionShape shape{
        .batch = windows[0],
        .output =
            describe(resultCast ? resultCast->getResult(0) : convolution.result(), writesLinear),
        .elementBytes = int(elementBytes(getElementTypeOrSelf(convolution.filter))),
        .isBf16 = getElementTypeOrSelf(convolution.filter).isBF16(),
        .transposed = convolution.isTransposed,
        .isPadded = !areAll(form.padBefore, 0) || !areAll(form.padAfter, 0),
        .reflects = form.padMode == PadMode::reflect,
        .hasEpilogue = convolution.bias || convolution.activation};
    for (size_t axis = 0; axis < taps.size(); ++axis)
      shape.axes[shape.axes.size() - taps.size() + axis] = {
          windows[2 + axis], taps[axis], convolution.strides[axis], convolution.dilations[axis]};
    for (const Form::Source &source : form.sources)
      shape.sources.push_back({describe(source.tensor, false), bool(source.norm),
                               double(llvm::product_of(source.repeat))});
    return shape;
  }

  /// Wherever in the chain the conversion ends up, forms that read one layout pay the same for it.
  double conversionTimeTo(Layout read) const {
    Layout given = entersLinear(convolution.input) ? Layout::Linear : Layout::ChannelLast8;
    return costs.conversionTime(convolution.input, given, read);
  }

  /// Takes over the casts that are free, and finds the time. Fails if the kernel cannot run it.
  bool fuse(Form &form) const {
    if (llvm::any_of(form.sources, [](const Form::Source &source) {
          return !canHaveLayout(tensorType(source.tensor), Layout::ChannelLast8);
        }))
      return false;
    normtarget::ConvolutionShape shape = shapeOf(form);
    if (auto cast = producerOf<CastOp>(form, 0);
        cast && shape.isNarrow() && entersLinear(cast) &&
        cast.getInput().getType().getShape() == cast.getType().getShape())
      bypass(form, 0, cast);
    form.isFused = true;
    form.resultCast = resultCast;

    if (shape.isNarrow())
      shape.sources[0].linearBytes = describe(form.sources[0].tensor, true).linearBytes;
    const auto tilings = normtarget::tileConvolution(gpu, shape);
    if (tilings.empty())
      return false;
    form.microseconds = tilings[0].microseconds +
                        conversionTimeTo(shape.isNarrow() ? Layout::Linear : Layout::ChannelLast8);
    return true;
  }

  const Convolution &convolution;
  const Repetitions &repetitions;
  const CostModel &costs;
  const normtarget::Gpu gpu;
  CastOp resultCast;
  bool writesLinear;
};

} // namespace

std::optional<Convolution> Convolution::match(Operation *op) {
  if (auto forward = dyn_cast<ConvolutionOp>(op))
    return readConvolution(forward);
  auto transposed = dyn_cast<ConvolutionTransposeOp>(op);
  if (!transposed)
    return std::nullopt;
  for (OptionalList padding :
       {transposed.getPadBefore(), transposed.getPadAfter(), transposed.getOutputPadding()})
    if (padding && !areAll(*padding, 0))
      return std::nullopt;
  return readConvolution(transposed);
}

SmallVector<ConvolutionForm, 0> listForms(const Convolution &convolution,
                                          const Repetitions &repetitions, const CostModel &costs) {
  return FormLister(convolution, repetitions, costs).list();
}

} // namespace mlir::norm
