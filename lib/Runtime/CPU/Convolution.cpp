// Convolutions through oneDNN, in f32 and channel-last.
#include "CPU/CpuBackend.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <dnnl.hpp>
#include <span>

namespace normrt::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Desc = dnnl::memory::desc;
constexpr auto kF32 = dnnl::memory::data_type::f32;

const dnnl::engine &engine() {
  static const dnnl::engine cpuEngine(dnnl::engine::kind::cpu, 0);
  return cpuEngine;
}

Desc channelLast(const Tensor &tensor) {
  using Tag = dnnl::memory::format_tag;
  return {tensor.shape(), kF32,
          tensor.rank == 3   ? Tag::nwc
          : tensor.rank == 4 ? Tag::nhwc
                             : Tag::ndhwc};
}

/// oneDNN wants the groups as an axis of their own.
Dims filterDims(const Tensor &filter, int64_t groups) {
  Dims dims = filter.shape();
  if (groups > 1) {
    dims[0] /= groups;
    dims.insert(dims.begin(), groups);
  }
  return dims;
}

Desc rowMajor(const Dims &dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  return {dims, kF32, strides};
}

struct Argument {
  int role;
  Desc desc;
};

NormStatus statusOf(const dnnl::error &error) {
  return error.status == dnnl_out_of_memory ? NORM_OUT_OF_MEMORY : NORM_BACKEND_FAILURE;
}

/// A primitive with one output, as a kernel.
Kernel wrap(const std::string &name, const dnnl::primitive &primitive,
            const std::vector<Argument> &inputs, const Argument &output, const Desc &scratch) {
  auto run = [=](const KernelArguments &arguments) {
    try {
      std::unordered_map<int, dnnl::memory> memories{
          {output.role, {output.desc, engine(), arguments.outputs[0]}},
          {DNNL_ARG_SCRATCHPAD, {scratch, engine(), arguments.scratch}}};
      for (size_t index = 0; index < inputs.size(); ++index)
        memories[inputs[index].role] = {inputs[index].desc, engine(),
                                        const_cast<void *>(arguments.inputs[index])};
      dnnl::stream stream(engine());
      primitive.execute(stream, memories);
      stream.wait();
    } catch (const dnnl::error &error) {
      fail(statusOf(error), "oneDNN cannot run: ", error.what());
    }
  };
  return {name, run, scratch.get_size()};
}

dnnl::primitive_attr callerOwnsScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Operand packFilter(Recipe &recipe, const Operand &filter, const Dims &dims, const Desc &packed) {
  dnnl::reorder::primitive_desc reorder(engine(), rowMajor(dims), engine(), packed,
                                        callerOwnsScratch());
  Kernel kernel = wrap("onednn_reorder", dnnl::reorder(reorder), {{DNNL_ARG_FROM, rowMajor(dims)}},
                       {DNNL_ARG_TO, packed}, reorder.scratchpad_desc());
  Tensor storage(NORM_F32, {int64_t(packed.get_size() / sizeof(float))});
  std::string format(reinterpret_cast<const char *>(&packed.data), sizeof packed.data);
  return recipe.derive(kernel, converted(recipe, filter, filter.tensor.withType(NORM_F32)), storage,
                       format);
}

/// oneDNN holds sizes in 32 bits, and divides by some that have wrapped to zero.
void checkCountable(const Tensor &tensor) {
  const Geometry geometry = tensor.geometry();
  if (std::max({geometry.batch, geometry.channels, geometry.plane}) >= int64_t{1} << 30)
    fail(NORM_UNSUPPORTED,
         "a convolution on the CPU takes fewer than 2^30 samples, channels and "
         "pixels per sample, not ",
         tensor);
}

void addPrimitive(Recipe &recipe, const ConvolutionProblem &problem, const Operand &input,
                  const Operand &filter, const Operand &output) {
  Dims strides, gaps, before;
  for (const WindowAxis &axis : std::span(problem.axes).last(problem.spatialRank)) {
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.before);
  }
  Dims dims = filterDims(filter.tensor, problem.groups);
  Desc x = channelLast(input.tensor), y = channelLast(output.tensor);
  Desc anyFilter(dims, kF32, dnnl::memory::format_tag::any);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  auto add = [&](const auto &chosen, const dnnl::primitive &primitive, int from, int to) {
    Operand packed = packFilter(recipe, filter, dims, chosen.weights_desc());
    recipe.add(wrap("onednn", primitive, {{from, x}, {DNNL_ARG_WEIGHTS, chosen.weights_desc()}},
                    {to, y}, chosen.scratchpad_desc()),
               {input, packed}, {output});
  };
  using Forward = dnnl::convolution_forward;
  using Backward = dnnl::convolution_backward_data;
  if (!problem.transposed) {
    Forward::primitive_desc forward({dnnl::prop_kind::forward_inference, kDirect, x, anyFilter, y,
                                     strides, gaps, before, before},
                                    callerOwnsScratch(), engine());
    return add(forward, Forward(forward), DNNL_ARG_SRC, DNNL_ARG_DST);
  }
  Forward::primitive_desc hint(
      {dnnl::prop_kind::forward_training, kDirect, y, anyFilter, x, strides, gaps, before, before},
      engine());
  Backward::primitive_desc backward({kDirect, y, anyFilter, x, strides, gaps, before, before},
                                    callerOwnsScratch(), engine(), hint);
  add(backward, Backward(backward), DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC);
}

} // namespace

Operand CpuBackend::addConvolution(Recipe &recipe, const ConvolutionProblem &problem,
                                   const Operand &input, const Operand &filter,
                                   const Operand &output) {
  for (const Operand *operand : {&input, &filter, &output})
    checkCountable(operand->tensor);
  auto form = [](const Tensor &tensor) {
    return Tensor(NORM_F32, tensor.shape(), NORM_CHANNEL_LAST);
  };
  Operand source = converted(recipe, input, form(input.tensor));
  Operand result = staging(recipe, output, form(output.tensor));
  try {
    addPrimitive(recipe, problem, source, filter, result);
  } catch (const dnnl::error &error) {
    fail(statusOf(error), "oneDNN cannot convolve ", input.tensor, " with ", filter.tensor, ": ",
         error.what());
  }
  return result;
}

} // namespace normrt::cpu
