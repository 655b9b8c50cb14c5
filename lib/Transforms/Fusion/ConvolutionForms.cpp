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

template <class Op> Convolution readConvolution(Op op) {
  constexpr bool kTransposed = std::is_same_v<Op, ConvolutionTransposeOp>;
  Window window = windowOf(op);
  if constexpr (kTransposed)
    for (auto [axis, added] : llvm::enumerate(op.getOutputPadding().value_or(ArrayRef<int64_t>())))
      window.padAfter[axis] -= added;
  auto list = [&](const int64_t *entries) {
    return SmallVector<int64_t>(entries, entries + window.taps.size());
  };
  return Convolution{op,
                     kTransposed,
                     kTransposed && !window.hasSeparateTaps(),
                     op.getInput(),
                     op.getFilter(),
                     op.getBias(),
                     op.getActivationAttr(),
                     list(window.strides),
                     list(window.dilations),
                     list(window.padBefore),
                     list(window.padAfter)};
}

bool isSameTensorType(Value first, Value second, const FusionFacts &facts) {
  return first.getType() == second.getType() && facts.sizes.haveSameShape(first, second);
}

/// The fused op stays where the convolution is, so the residual must exist by then.
Convolution withResidual(Convolution convolution, const FusionFacts &facts) {
  Value sums = convolution.result();
  auto add = sums.hasOneUse() ? dyn_cast<AddOp>(*sums.user_begin()) : nullptr;
  if (!add || add->getBlock() != convolution.op->getBlock() || add.getType() != sums.getType())
    return convolution;
  Value other = add.getLhs() == sums ? add.getRhs() : add.getLhs();
  if (isSameTensorType(sums, other, facts) &&
      facts.dominance.properlyDominates(other, convolution.op) &&
      isLeaky(toFunction(convolution.activation)) && isLeaky(toFunction(add.getActivationAttr()))) {
    convolution.add = add;
    convolution.residual = other;
    convolution.finalActivation = add.getActivationAttr();
  }
  return convolution;
}

normfunctions::Function lastActivationOf(InstanceNormOp norm) {
  return toFunction(norm.getResidual() ? norm.getFinalActivationAttr() : norm.getActivationAttr());
}

bool canLoaderApply(InstanceNormOp norm) {
  return getElementTypeOrSelf(norm.getInput()) == getElementTypeOrSelf(norm.getType()) &&
         normtarget::canLoaderNormalize(norm.getType().getDimSize(1), lastActivationOf(norm));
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

void bypass(Form &form, size_t source, Operation *op) {
  form.absorbed.push_back(op);
  form.sources[source].tensor = op->getOperand(0);
}

class FormLister {
public:
  FormLister(const Convolution &convolution, const FusionFacts &facts)
      : convolution(convolution), facts(facts), costs(facts.costs),
        gpu(normtarget::describeGpu(costs.getTarget().arch)) {
    Value result = convolution.result();
    auto cast = result.hasOneUse() ? dyn_cast<CastOp>(*result.user_begin()) : nullptr;
    if (cast && cast->getBlock() == convolution.op->getBlock() && leavesLinear(cast))
      resultCast = cast;
    writesLinear = resultCast || leavesLinear(result);
  }

  SmallVector<Form, 0> list() {
    Form plain = plainForm(convolution);
    SmallVector<Form, 0> candidates{plain};
    // Each step looks further back, in the reverse of the loader's order.
    auto extend = [&](auto absorb) {
      for (size_t index = 0, count = candidates.size(); index < count; ++index)
        if (Form form = candidates[index]; absorb(form))
          candidates.push_back(std::move(form));
    };
    auto absorbResize = [&](Form &form, size_t source) {
      return !convolution.isTransposed &&
             norm::absorbResize(form, source, producerOf<ResizeOp>(form, source),
                                facts.repetitions);
    };
    extend([&](Form &form) {
      return !convolution.isTransposed && absorbPad(form, producerOf<PadOp>(form, 0), costs);
    });
    extend([&](Form &form) { return absorbResize(form, 0); });
    extend([&](Form &form) { return absorbConcat(form); });
    for (size_t source = 0; source < NORM_MAX_SOURCES; ++source) {
      extend([&](Form &form) { return form.sources.size() > 1 && absorbResize(form, source); });
      extend([&](Form &form) { return source < form.sources.size() && absorbNorm(form, source); });
    }

    plain.microseconds = isCuda ? plainTime(shapeOf(plain)) + conversionTimeTo(Layout::ChannelLast8)
                                : normtarget::cpuMicroseconds(shapeOf(plain));
    SmallVector<Form, 0> forms{plain};
    for (Form &form : candidates) {
      if (Form inInt8 = form; quantize(inInt8))
        forms.push_back(std::move(inInt8));
      if (isCuda && fuse(form))
        forms.push_back(std::move(form));
    }
    return forms;
  }

private:
  template <class Op> Op producerOf(const Form &form, size_t source) const {
    auto op = form.sources[source].tensor.getDefiningOp<Op>();
    return op && op->getBlock() == convolution.op->getBlock() ? op : nullptr;
  }

  bool absorbConcat(Form &form) const {
    auto concat = producerOf<ConcatOp>(form, 0);
    if (!concat || concat.getAxis() != 1 || concat.getInputs().size() != NORM_MAX_SOURCES)
      return false;
    form.sources.push_back({concat.getInputs()[1], {}, form.sources[0].repeat});
    bypass(form, 0, concat);
    return true;
  }

  /// Whether the loader can add the norm's residual, and store the result before anything needs it.
  bool canStore(const Form &form, InstanceNormOp norm) const {
    auto isBetween = [&](Value operand) {
      Operation *op = operand.getDefiningOp();
      return isa_and_nonnull<ConvolutionOp, ConvolutionTransposeOp>(op) &&
             facts.dominance.properlyDominates(norm.getResult(), op) &&
             facts.dominance.properlyDominates(op, convolution.op);
    };
    auto comesLater = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (user == convolution.op)
        return use.getOperandNumber() == 0;
      if (llvm::is_contained(form.absorbed, user))
        return llvm::all_of(form.absorbed, [](Operation *op) { return op->hasOneUse(); });
      // An add moves up to the convolution that absorbs it.
      return facts.dominance.properlyDominates(convolution.op, user) &&
             !(isa<AddOp>(user) && llvm::any_of(user->getOperands(), isBetween));
    };
    return form.sources.size() == 1 && !convolution.add && !writesLinear && !norm.getActivation() &&
           convolution.mostPixelsInF16 == 0 && norm.getInput().getType() == norm.getType() &&
           isSameTensorType(norm.getInput(), norm.getResidual(), facts) &&
           llvm::all_of(norm->getUses(), comesLater);
  }

  bool absorbNorm(Form &form, size_t source) const {
    auto norm = producerOf<InstanceNormOp>(form, source);
    if (!norm || !canLoaderApply(norm) || (norm.getResidual() && !canStore(form, norm)))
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
        .isBf16 = getElementTypeOrSelf(convolution.filter).isBF16(),
        .isInt8 = form.isInt8,
        .storesF32 = convolution.mostPixelsInF16 > 0,
        .transposed = convolution.isTransposed,
        .isPadded = !areAll(form.padBefore, 0) || !areAll(form.padAfter, 0),
        .reflects = form.padMode == PadMode::reflect,
        .isCentred = !convolution.isTransposed,
        .hasEpilogue = convolution.bias || convolution.activation,
        .hasCurve = !isLeaky(toFunction(convolution.activation)),
        .hasResidual = convolution.add != nullptr};
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      auto &described = shape.axes[shape.axes.size() - taps.size() + axis];
      described = {windows[2 + axis], taps[axis], convolution.strides[axis],
                   convolution.dilations[axis]};
      shape.isCentred &= described.isCentred(form.padBefore[axis], form.padAfter[axis]);
    }
    for (Form::Source source : form.sources)
      shape.sources.push_back({describe(source.tensor, false), source.norm || form.isInt8,
                               double(llvm::product_of(source.repeat)),
                               source.norm && lastActivationOf(source.norm).kind == NORM_SILU,
                               source.norm && source.norm.getResidual()});
    if (convolution.spreads) {
      std::array<int64_t, 3> sizes{1, 1, 1};
      llvm::copy(llvm::drop_begin(costs.nominalShape(convolution.result()), 2),
                 sizes.end() - taps.size());
      shape.spread(sizes);
    }
    return shape;
  }

  /// Wherever in the chain the conversion ends up, forms that read one layout pay the same for it.
  double conversionTimeTo(Layout read) const {
    Layout given = entersLinear(convolution.input) ? Layout::Linear : Layout::ChannelLast8;
    return costs.conversionTime(convolution.input, given, read);
  }

  /// Infinite unless the runtime's kernel for one tap takes it.
  double pointwiseTime(const normtarget::ConvolutionShape &shape) const {
    const bool isTaken = shape.isPointwise() && shape.hasProducts(gpu) && !shape.storesF32 &&
                         !writesLinear && shape.inputChannels() % shape.chunkChannels() == 0 &&
                         shape.output.channels % shape.chunkChannels() == 0;
    return isTaken ? normtarget::pointwiseMicroseconds(gpu, shape) : INFINITY;
  }

  /// With its add as an op of its own.
  double plainTime(normtarget::ConvolutionShape shape) const {
    const double composed = normtarget::composedMicroseconds(gpu, shape);
    shape.hasResidual = false;
    const double adding = composed - normtarget::composedMicroseconds(gpu, shape);
    return std::min(composed, pointwiseTime(shape) + adding);
  }

  /// Takes over the casts that are free, and finds the time. Fails if the kernel cannot run it.
  bool fuse(Form &form) const {
    if (llvm::any_of(form.sources, [](const Form::Source &source) {
          return !canHaveLayout(tensorType(source.tensor), Layout::ChannelLast8);
        }))
      return false;
    normtarget::ConvolutionShape shape = shapeOf(form);
    if (shape.storesF32 && llvm::any_of(shape.sources, [&](const auto &source) {
          return source.pixels / double(shape.batch) > double(convolution.mostPixelsInF16);
        }))
      return false;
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
    const bool mayBeDirect = shape.hasResidual && form.absorbed.empty() && !form.isInt8;
    form.microseconds =
        std::min(tilings[0].microseconds, mayBeDirect ? pointwiseTime(shape) : INFINITY) +
        conversionTimeTo(shape.isNarrow() ? Layout::Linear : Layout::ChannelLast8);
    return true;
  }

  /// A convolution finds them for little more as it stores.
  double extremesTime(Value tensor) const {
    const double alone = costs.statisticsTime(tensor, Layout::ChannelLast8);
    const bool isFound =
        isCuda && isa_and_nonnull<ConvolutionOp, ConvolutionTransposeOp>(tensor.getDefiningOp());
    return isFound ? alone / 4 : alone;
  }

  /// The same in int8.
  bool quantize(Form &form) const {
    if (!facts.int8Ranges.contains(convolution.op->getResult(0)))
      return false;
    for (Form::Source source : form.sources)
      if ((source.norm && source.norm.getResidual()) || tensorType(source.tensor).isDynamicDim(1) ||
          (isCuda && !getElementTypeOrSelf(source.tensor).isF16()) ||
          !normtarget::canLoaderQuantize(isCuda ? tensorType(source.tensor).getDimSize(1) : 0,
                                         source.norm ? lastActivationOf(source.norm)
                                                     : normfunctions::Function{}))
        return false;
    form.isFused = form.isInt8 = true;
    if (!isCuda)
      form.microseconds = normtarget::cpuMicroseconds(shapeOf(form));
    else if (!fuse(form))
      return false;
    form.microseconds += normtarget::kFitInt8Microseconds;
    for (const Form::Source &source : form.sources)
      form.microseconds += extremesTime(source.tensor);
    return true;
  }

  const Convolution &convolution;
  const FusionFacts &facts;
  const CostModel &costs;
  const normtarget::Gpu gpu;
  const bool isCuda = costs.getTarget().isCuda;
  CastOp resultCast;
  bool writesLinear;
};

} // namespace

Convolution Convolution::of(Operation *op) {
  auto forward = dyn_cast<ConvolutionOp>(op);
  return forward ? readConvolution(forward) : readConvolution(cast<ConvolutionTransposeOp>(op));
}

std::optional<Convolution> Convolution::match(Operation *op, const FusionFacts &facts) {
  auto forward = dyn_cast<ConvolutionOp>(op);
  auto back = dyn_cast<ConvolutionTransposeOp>(op);
  if (!(forward && forward.getGroups() == 1) && !(back && back.getGroups() == 1))
    return std::nullopt;
  Convolution found = of(op);
  // On the CPU the runtime composes a fused call in floats from the kernels that it would replace.
  if (!facts.costs.getTarget().isCuda)
    return facts.int8Ranges.contains(found.result()) ? std::optional(found) : std::nullopt;
  Type element = getElementTypeOrSelf(found.result());
  found.mostPixelsInF16 = element.isF32() ? facts.halfRanges.lookup(op) : 0;
  if ((element.isF32() && found.mostPixelsInF16 == 0) || !fitWindow(found.padAfter))
    return std::nullopt;
  return withResidual(found, facts);
}

ConvolutionForm plainForm(const Convolution &convolution) {
  return {.sources = {{convolution.input, {}, SmallVector<int64_t>(convolution.strides.size(), 1)}},
          .padBefore = convolution.padBefore,
          .padAfter = convolution.padAfter};
}

bool absorbPad(Form &form, PadOp pad, const CostModel &costs) {
  if (!pad || !fitWindow(pad.getBefore()) || !fitWindow(pad.getAfter()) ||
      !areAll(pad.getBefore().take_front(2), 0) || !areAll(pad.getAfter().take_front(2), 0))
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

bool absorbResize(Form &form, size_t source, ResizeOp resize, const Repetitions &repetitions) {
  auto found = repetitions.find(resize);
  if (found == repetitions.end() || !fitWindow(found->second))
    return false;
  for (auto [total, count] : llvm::zip_equal(form.sources[source].repeat, found->second))
    total *= count;
  bypass(form, source, found->first);
  return fitWindow(form.sources[source].repeat);
}

bool leavesLinear(Value tensor) {
  // A channel-last port cannot be a view of padded channels, so its transpose is a copy anyway.
  const bool isPadded = tensorType(tensor).getDimSize(1) % 8 != 0;
  return layoutOf(tensorType(tensor)) == Layout::Linear &&
         llvm::all_of(tensor.getUsers(), [&](Operation *user) {
           return !isa<ComputeOp>(user) || isa<ReshapeOp>(user) ||
                  (isPadded && isa<TransposeOp>(user) &&
                   llvm::none_of(user->getUsers(), llvm::IsaPred<ComputeOp>));
         });
}

SmallVector<ConvolutionForm, 0> listForms(const Convolution &convolution,
                                          const FusionFacts &facts) {
  return FormLister(convolution, facts).list();
}

} // namespace mlir::norm
