// Single ops on physical buffers, as the benchmarks time them.
#include "Bindings.h"

#include <algorithm>

namespace normc::python {
namespace {

template <class Entry, size_t Count>
void copyList(const std::vector<Entry> &list, Entry (&field)[Count]) {
  if (list.size() > Count)
    throw Error("a list has more than " + std::to_string(Count) + " entries");
  std::ranges::copy(list, field);
}

struct Operands {
  std::vector<NormTensor> inputs, outputs;
  /// For each input, the address of its value on the host, or 0 if it is not constant.
  std::vector<Address> constants;
};

class Op {
public:
  template <class Desc, class Create>
  Op(std::shared_ptr<Context> owner, const Operands &given, Create create, Desc desc)
      : context(std::move(owner)) {
    if (given.constants.size() != given.inputs.size())
      throw Error("each input needs an entry among the constants");
    desc.structSize = sizeof desc;
    const std::vector<void *> constants = pointersOf(given.constants);
    const NormOperands operands{sizeof operands,      uint32_t(given.inputs.size()),
                                given.inputs.data(),  uint32_t(given.outputs.size()),
                                given.outputs.data(), constants.data()};
    check(context->use([&](NormContext *raw) { return create(raw, &desc, &operands, &handle); }));
  }
  Op(const Op &) = delete;
  Op &operator=(const Op &) = delete;
  ~Op() {
    context->use([&](NormContext *) { normDestroyOp(handle); });
  }

  size_t workspaceBytes() const { return normOpWorkspace(handle); }
  const char *kernels() const { return normOpKernels(handle); }

  void run(const std::vector<Address> &inputs, const std::vector<Address> &outputs,
           Address workspace, Address stream) const {
    const std::vector<void *> from = pointersOf(inputs), to = pointersOf(outputs);
    const NormBuffers buffers{
        sizeof buffers, uint32_t(from.size()), from.data(),      uint32_t(to.size()),
        to.data(),      pointer(workspace),    workspaceBytes(), pointer(stream)};
    check(context->use([&](NormContext *) { return normOpRun(handle, &buffers); }));
  }

private:
  std::shared_ptr<Context> context;
  NormOp *handle = nullptr;
};

void bindDescriptors(nb::module_ &module) {
  nb::class_<NormTensor>(module, "Tensor")
      .def(
          "__init__",
          [](NormTensor *self, const Shape &sizes, NormType type, NormLayout layout, float scale,
             int32_t zeroPoint, bool isZeroPadded) {
            *self = {.type = type,
                     .layout = layout,
                     .rank = int32_t(sizes.size()),
                     .flags = isZeroPadded ? uint32_t{NORM_TENSOR_ZERO_PADDED} : 0U,
                     .scale = scale,
                     .zeroPoint = zeroPoint};
            copyList(sizes, self->sizes);
          },
          "sizes"_a, "type"_a, "layout"_a, "scale"_a, "zero_point"_a, "zero_padded"_a);
  nb::class_<Operands>(module, "Operands")
      .def(nb::init<std::vector<NormTensor>, std::vector<NormTensor>, std::vector<Address>>(),
           "inputs"_a, "outputs"_a, "constants"_a);
  nb::class_<NormActivation>(module, "Activation")
      .def(
          "__init__",
          [](NormActivation *self, const std::string &name, float alpha) {
#define NORM_FUNCTION(constant, code, Name, mnemonic, ...)                                         \
  if (name == #mnemonic) {                                                                         \
    *self = {constant, alpha};                                                                     \
    return;                                                                                        \
  }
#include "NormRuntime/NormFunctions.def"
            throw Error("there is no function " + name);
          },
          "name"_a, "alpha"_a = 0);
  nb::class_<NormWindow>(module, "Window")
      .def(
          "__init__",
          [](NormWindow *self, const Shape &strides, const Shape &padding) {
            *self = {};
            copyList(strides, self->strides);
            copyList(padding, self->padBefore);
            copyList(padding, self->padAfter);
          },
          "strides"_a, "padding"_a);
  nb::class_<NormSource>(module, "Source")
      .def(
          "__init__",
          [](NormSource *self, const std::vector<int32_t> &upsampling,
             const NormActivation *afterNorm) {
            *self = {afterNorm != nullptr, afterNorm ? *afterNorm : NormActivation{}};
            copyList(upsampling, self->upsampling);
          },
          "upsampling"_a, "after_norm"_a = nb::none());
}

/// `describe` takes the named fields, and returns the descriptor.
template <class Desc, class... Fields, class... Names>
void bindOp(nb::class_<Op> &op, const char *name,
            NormStatus (*create)(NormContext *, const Desc *, const NormOperands *, NormOp **),
            Desc (*describe)(Fields...), Names... names) {
  op.def_static(
      name,
      [create, describe](std::shared_ptr<Context> context, const Operands &operands,
                         Fields... fields) {
        return new Op(std::move(context), operands, create, describe(fields...));
      },
      "context"_a, "operands"_a, names..., WithoutGil());
}

} // namespace

void bindOps(nb::module_ &module) {
  bindDescriptors(module);
  nb::class_<Op> op(module, "Op");
  op.def_prop_ro("workspace_bytes", &Op::workspaceBytes)
      .def_prop_ro("kernels", &Op::kernels)
      .def("run", &Op::run, "inputs"_a, "outputs"_a, "workspace"_a, "stream"_a, WithoutGil());
  bindOp(
      op, "instance_norm", normCreateInstanceNorm,
      +[](float epsilon, int64_t groups, NormActivation activation) {
        return NormInstanceNormDesc{.epsilon = epsilon, .groups = groups, .activation = activation};
      },
      "epsilon"_a, "groups"_a, "activation"_a);
  bindOp(
      op, "l2_normalize", normCreateL2Normalize,
      +[](float epsilon, bool acrossSpatial) {
        return NormL2NormalizeDesc{.epsilon = epsilon, .acrossSpatial = acrossSpatial};
      },
      "epsilon"_a, "across_spatial"_a);
  bindOp(
      op, "layer_norm", normCreateLayerNorm,
      +[](float epsilon) { return NormLayerNormDesc{.epsilon = epsilon}; }, "epsilon"_a);
  bindOp(
      op, "roi_pool", normCreateRoiPool,
      +[](float scale) { return NormRoiPoolDesc{.spatialScale = scale}; }, "spatial_scale"_a);
  bindOp(
      op, "activate", normCreateElementwise,
      +[](NormActivation activation) { return NormElementwiseDesc{.activation = activation}; },
      "activation"_a);
  bindOp(op, "convert", normCreateConvert, +[] { return NormConvertDesc{}; });
  bindOp(
      op, "convolution", normCreateConvolution,
      +[](const NormWindow &window, bool transposed) {
        return NormConvolutionDesc{.transposed = transposed, .window = window};
      },
      "window"_a, "transposed"_a);
  bindOp(
      op, "fused_convolution", normCreateFusedConvolution,
      +[](const std::vector<NormSource> &sources, const NormWindow &window, bool transposed,
          bool reflects, bool hasBias, float epsilon) {
        NormFusedConvolutionDesc desc{.transposed = transposed,
                                      .window = window,
                                      .padMode = reflects ? NORM_PAD_REFLECT : NORM_PAD_CONSTANT,
                                      .hasBias = hasBias,
                                      .sourceCount = uint32_t(sources.size()),
                                      .epsilon = epsilon};
        copyList(sources, desc.sources);
        return desc;
      },
      "sources"_a, "window"_a, "transposed"_a, "reflects"_a, "has_bias"_a, "epsilon"_a);
}

} // namespace normc::python
