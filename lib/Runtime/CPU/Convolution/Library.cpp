// The convolutions that Direct.cpp declines, through oneDNN, channel-last: in f32, or in integers.
#include "CPU/Convolution/Integer.h"
#include "CPU/CpuBackend.h"
#include "CPU/ExactTeam.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <dnnl.hpp>
#include <span>
#include <utility>

namespace normrt::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Desc = dnnl::memory::desc;
using DataType = dnnl::memory::data_type;

const dnnl::engine &engine() {
  static const dnnl::engine cpuEngine(dnnl::engine::kind::cpu, 0);
  return cpuEngine;
}

DataType weightType(const Tensor &filter) {
  return filter.type == NORM_I8 ? DataType::s8 : DataType::f32;
}

Desc channelLast(const Tensor &tensor) {
  using Tag = dnnl::memory::format_tag;
  return {tensor.shape(),
          tensor.type == NORM_I8    ? DataType::u8
          : tensor.type == NORM_I32 ? DataType::s32
                                    : DataType::f32,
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

Desc rowMajor(const Dims &dims, DataType type) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  return {dims, type, strides};
}

struct Argument {
  int role;
  Desc desc;
};

NormStatus statusOf(const dnnl::error &error) {
  return error.status == dnnl_out_of_memory ? NORM_OUT_OF_MEMORY : NORM_BACKEND_FAILURE;
}

/// A primitive suits only the number of threads that it was made for.
struct Primitive {
  explicit Primitive(const dnnl::primitive_desc_base &description)
      : handle(description.get()), scratch(description.scratchpad_desc()) {}

  dnnl::primitive handle;
  Desc scratch;
};

/// A primitive with one output, as a kernel. `make` is called again for each other size of team.
Kernel wrap(const std::string &name, const std::function<Primitive()> &make,
            const std::vector<Argument> &inputs, const Argument &output) {
  const ExactTeam firstTeam;
  const Primitive first = make();
  const size_t scratchBytes = first.scratch.get_size();
  auto run = [=, made = std::map<int, Primitive>{{firstTeam.size, first}}](
                 const KernelArguments &arguments) mutable {
    try {
      const ExactTeam team;
      if (!made.contains(team.size))
        made.emplace(team.size, make());
      const Primitive &primitive = made.at(team.size);
      std::unordered_map<int, dnnl::memory> memories{
          {output.role, {output.desc, engine(), arguments.outputs[0]}},
          {DNNL_ARG_SCRATCHPAD,
           {primitive.scratch, engine(),
            primitive.scratch.get_size() > scratchBytes ? DNNL_MEMORY_ALLOCATE
                                                        : arguments.scratch}}};
      for (size_t index = 0; index < inputs.size(); ++index)
        memories[inputs[index].role] = {inputs[index].desc, engine(),
                                        const_cast<void *>(arguments.inputs[index])};
      dnnl::stream stream(engine());
      primitive.handle.execute(stream, memories);
      stream.wait();
    } catch (const dnnl::error &error) {
      fail(statusOf(error), "oneDNN cannot run: ", error.what());
    }
  };
  return {name, run, scratchBytes};
}

dnnl::primitive_attr callerOwnsScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Operand packFilter(Recipe &recipe, const Operand &filter, const Dims &dims, const Desc &packed) {
  const Desc given = rowMajor(dims, weightType(filter.tensor));
  auto make = [=] {
    return Primitive(
        dnnl::reorder::primitive_desc(engine(), given, engine(), packed, callerOwnsScratch()));
  };
  Kernel kernel = wrap("onednn_reorder", make, {{DNNL_ARG_FROM, given}}, {DNNL_ARG_TO, packed});
  const Tensor storage(NORM_I8, {int64_t(packed.get_size())});
  std::string format(reinterpret_cast<const char *>(&packed.data), sizeof packed.data);
  return recipe.derive(kernel, filter, storage, format);
}

/// oneDNN holds sizes in 32 bits, and divides by some that have wrapped to zero.
bool isCountable(const Tensor &tensor) {
  const Geometry geometry = tensor.geometry();
  return std::max({geometry.batch, geometry.channels, geometry.plane}) < int64_t{1} << 30;
}

void checkCountable(const Tensor &tensor) {
  if (!isCountable(tensor))
    fail(NORM_UNSUPPORTED,
         "a convolution on the CPU takes fewer than 2^30 samples, channels and "
         "pixels per sample, not ",
         tensor);
}

/// A convolution in oneDNN's terms.
struct Description {
  using Forward = dnnl::convolution_forward::primitive_desc;
  using Backward = dnnl::convolution_backward_data::primitive_desc;
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  Description(const ConvolutionWindow &problem, const Tensor &input, const Tensor &filter,
              const Tensor &output)
      : dims(filterDims(filter, problem.groups)), x(channelLast(input)), y(channelLast(output)),
        anyWeights(dims, weightType(filter), dnnl::memory::format_tag::any) {
    for (const WindowAxis &axis : std::span(problem.axes).last(problem.spatialRank)) {
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.before);
    }
  }

  Forward forward(const Desc &weights) const {
    return {
        {dnnl::prop_kind::forward_inference, kDirect, x, weights, y, strides, gaps, before, before},
        callerOwnsScratch(),
        engine()};
  }

  Backward backward(const Desc &weights) const {
    const Forward hint({dnnl::prop_kind::forward_training, kDirect, y, anyWeights, x, strides, gaps,
                        before, before},
                       engine());
    return {{kDirect, y, weights, x, strides, gaps, before, before},
            callerOwnsScratch(),
            engine(),
            hint};
  }

  bool hasDirectKernel() const {
    const ExactTeam team;
    return !std::string_view(forward(anyWeights).impl_info_str()).starts_with("x64:gemm");
  }

  Dims dims, strides, gaps, before;
  Desc x, y, anyWeights;
};

/// oneDNN's kernel for AVX2 takes only a few pixels of padding along the width, and what it falls
/// back on is several times slower. Returns the input, with that padding if it helps.
Operand padWidthIfNeeded(Recipe &recipe, ConvolutionWindow &problem, const Operand &input,
                         const Tensor &filter, const Tensor &output) {
  ConvolutionWindow unpadded = problem;
  WindowAxis &width = unpadded.axes[2];
  std::vector<int64_t> before(input.tensor.rank), shape = input.tensor.shape();
  before.back() = std::exchange(width.before, 0);
  shape.back() = width.inputSize += 2 * before.back();
  width.after = 0;
  const Tensor padded = input.tensor.withShape(shape);
  // The copy is then at most a few times the input.
  const bool isCheap = before.back() <= 2 * input.tensor.shape().back() && isCountable(padded);
  if (problem.transposed || before.back() == 0 || !isCheap ||
      Description(problem, input.tensor, filter, output).hasDirectKernel() ||
      !Description(unpadded, padded, filter, output).hasDirectKernel())
    return input;
  problem = unpadded;
  return zeroExtended(recipe, input, before, shape);
}

void addPrimitive(Recipe &recipe, const ConvolutionWindow &problem, const Operand &input,
                  const Operand &filter, const Operand &output) {
  const Description layer(problem, input.tensor, filter.tensor, output.tensor);
  auto add = [&](auto describe, int from, int to) {
    const ExactTeam team;
    const Desc weights = (layer.*describe)(layer.anyWeights).weights_desc();
    Operand packed = packFilter(recipe, filter, layer.dims, weights);
    recipe.add(wrap("onednn", [=] { return Primitive((layer.*describe)(weights)); },
                    {{from, layer.x}, {DNNL_ARG_WEIGHTS, weights}}, {to, layer.y}),
               {input, packed}, {output});
  };
  if (problem.transposed)
    add(&Description::backward, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC);
  else
    add(&Description::forward, DNNL_ARG_SRC, DNNL_ARG_DST);
}

/// Gives oneDNN's failures the operands' names.
void addChecked(const Operand &input, const Operand &filter, const Operand &output,
                const std::function<void()> &add) {
  for (const Operand *operand : {&input, &filter, &output})
    checkCountable(operand->tensor);
  try {
    add();
  } catch (const dnnl::error &error) {
    fail(statusOf(error), "oneDNN cannot convolve ", input.tensor, " with ", filter.tensor, ": ",
         error.what());
  }
}

} // namespace

Operand CpuBackend::addLibraryConvolution(Recipe &recipe, const ConvolutionWindow &problem,
                                          const Operand &input, const Operand &filter,
                                          const Operand &output) {
  auto form = [](const Tensor &tensor) {
    return Tensor(NORM_F32, tensor.shape(), NORM_CHANNEL_LAST);
  };
  const Operand result = staging(recipe, output, form(output.tensor));
  addChecked(input, filter, output, [&] {
    ConvolutionWindow window = problem;
    const Operand source =
        padWidthIfNeeded(recipe, window, converted(recipe, input, form(input.tensor)),
                         filter.tensor.withType(NORM_F32), result.tensor);
    addPrimitive(recipe, window, source,
                 converted(recipe, filter, filter.tensor.withType(NORM_F32)), result);
  });
  return result;
}

void addLibraryProducts(Recipe &recipe, const ConvolutionWindow &window, const Operand &input,
                        const Operand &filter, const Operand &sums) {
  addChecked(input, filter, sums, [&] { addPrimitive(recipe, window, input, filter, sums); });
}

bool hasByteProducts() {
  using enum dnnl::cpu_isa;
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  return isa == avx2_vnni || isa == avx512_core_vnni || isa == avx512_core_bf16 ||
         isa == avx512_core_amx;
}

} // namespace normrt::cpu
