#include "CUDA/Activation.cuh"
#include "CUDA/CudaBackend.h"
#include "CUDA/Elementwise.cuh"

namespace normrt::cuda {
namespace {

/// Arithmetic sets a power's pace, and its code would cost the other kinds registers.
NORM_HOST_DEVICE constexpr bool isOnlyScalar(int32_t kind) { return kind == NORM_POW; }

/// Computes `Count` vectors, a block apart, of those before `end`.
template <int Size, int Count>
__device__ __forceinline__ void compute(const ElementwiseParameters &p, int64_t first,
                                        int64_t end) {
  if (first >= end)
    return;
  int64_t elements[Count];
#pragma unroll
  for (int vector = 0; vector < Count; ++vector) {
    int64_t element = first + vector * kBlockSize * Size;
    elements[vector] = element < end ? element : first;
  }
  float a[Count][Size];
  loadInput(p, 0, elements, a);
  if (p.problem.kind != NORM_UNARY) {
    float b[Count][Size];
    loadInput(p, 1, elements, b);
    normfunctions::withBinary(p.problem.kind, [&](auto kind) {
      if constexpr (Size == 1 || !isOnlyScalar(decltype(kind)::value)) {
#pragma unroll
        for (int index = 0; index < Count * Size; ++index) {
          float &value = a[index / Size][index % Size];
          value = lanes::combine(kind, value, b[index / Size][index % Size]);
        }
      }
    });
  }
#pragma unroll
  for (int vector = 0; vector < Count; ++vector) {
    if (vector > 0 && elements[vector] == first)
      break;
    activate(p.problem.activation, a[vector]);
    storeValues(p.problem.output, p.output, outputOffset(p, elements[vector]), a[vector],
                paddingAt(p, elements[vector]));
  }
}

NORM_HOST_DEVICE constexpr int vectorsPerThread(int size) { return size == 1 ? 4 : 2; }

template <int Size>
__global__ __launch_bounds__(kBlockSize) void elementwiseKernel(
    const __grid_constant__ ElementwiseParameters p) {
  constexpr int kCount = vectorsPerThread(Size);
  letNextKernelStart();
  awaitEarlierKernels();
  int64_t whole = p.elements - p.elements % Size;
  compute<Size, kCount>(p, (int64_t(blockIdx.x) * kCount * kBlockSize + threadIdx.x) * Size, whole);
  if (Size > 1 && blockIdx.x == 0)
    compute<1, 1>(p, whole + threadIdx.x, p.elements);
}

/// A sum or product of whole vectors of one type. On a small tensor the kernel above spends most of
/// its time fetching its own code.
template <NormType Type>
__global__
__launch_bounds__(kBlockSize) void shortKernel(const __grid_constant__ ElementwiseParameters p) {
  constexpr int kSize = vectorSize(Type);
  using Vector = Pack<Type, kSize>;
  letNextKernelStart();
  const int64_t element = (int64_t(blockIdx.x) * kBlockSize + threadIdx.x) * kSize;
  int64_t offsets[2];
#pragma unroll
  for (int input = 0; input < 2; ++input)
    offsets[input] = inputOffset(p, input, element);
  awaitEarlierKernels();
  if (element >= p.elements)
    return;
  const Vector a = Vector::load(p.inputs[0], offsets[0]), b = Vector::load(p.inputs[1], offsets[1]);
  float values[kSize];
#pragma unroll
  for (int index = 0; index < kSize; ++index)
    values[index] = p.problem.kind == NORM_MUL
                        ? lanes::computeMul(a.number(index), b.number(index))
                        : lanes::computeAdd(a.number(index), b.number(index));
  activateLeaky(negativeSlope(p.problem.activation), values);
  Vector::round({}, values).store(p.output, element);
}

bool suitsShortKernel(const ElementwiseProblem &problem) {
  constexpr int64_t kMostElements = 1 << 23;
  const NormType type = problem.output.type;
  const int last = problem.rank - 1;
  auto isPlain = [&](int input) {
    return problem.inputs[input].type == type && problem.strides[input][last] == 1;
  };
  return (problem.kind == NORM_ADD || problem.kind == NORM_MUL) && isLeaky(problem.activation) &&
         (type == NORM_F32 || type == NORM_F16 || type == NORM_BF16) && isPlain(0) && isPlain(1) &&
         problem.sizes[last] % vectorSize(type) == 0 && problem.outputPitch == 0 &&
         !problem.geometry.isPadded() &&
         problem.geometry.slabs() * problem.geometry.slabSize() <= kMostElements;
}

constexpr int kTableVector = 16, kTableVectorsPerThread = 4;

/// An activation from int8 to int8 is a table of 256 codes, one from each thread.
__global__
__launch_bounds__(kBlockSize) void tableKernel(const __grid_constant__ ElementwiseParameters p) {
  static_assert(kBlockSize == 256);
  using Codes = Pack<NORM_I8, kTableVector>;
  auto element = [&](int slot) {
    return ((int64_t(blockIdx.x) * kTableVectorsPerThread + slot) * kBlockSize + threadIdx.x) *
           kTableVector;
  };
  Codes codes[kTableVectorsPerThread];
#pragma unroll
  for (int slot = 0; slot < kTableVectorsPerThread; ++slot)
    if (element(slot) < p.elements)
      codes[slot] = Codes::loadWithin(p.inputs[0], element(slot), p.elements);

  __shared__ uint8_t table[kBlockSize];
  float value[1]{Pack<NORM_I8, 1>{{threadIdx.x}}.value(p.problem.inputs[0], 0)};
  activate(p.problem.activation, value);
  storeValues(p.problem.output, table, threadIdx.x, value);
  __syncthreads();

#pragma unroll
  for (int slot = 0; slot < kTableVectorsPerThread; ++slot) {
    if (element(slot) >= p.elements)
      return;
    Codes result{};
#pragma unroll
    for (int index = 0; index < kTableVector; ++index)
      result.insertBits(index, table[codes[slot].bits(index)]);
    if (p.problem.geometry.isPadded()) {
      const int64_t live = p.problem.geometry.channels - channelAt(p, element(slot));
#pragma unroll
      for (int word = 0; word < Codes::kWords; ++word)
        result.words[word] &= __funnelshift_lc(~0U, 0, 8 * int(clampIndex(live - 4 * word, 0, 4)));
    }
    result.storeSome(p.output, element(slot), 0,
                     int(min(p.elements - element(slot), int64_t{kTableVector})));
  }
}

bool fitsTable(const ElementwiseProblem &problem) {
  return problem.outputPitch == 0 && problem.kind == NORM_UNARY &&
         problem.inputs[0].type == NORM_I8 && problem.output.type == NORM_I8 && problem.rank == 1 &&
         problem.strides[0][0] == 1 &&
         (!problem.geometry.isPadded() || problem.geometry.lanes % kTableVector == 0);
}

} // namespace

Kernel CudaBackend::elementwise(const ElementwiseProblem &problem) const {
  const ElementwiseParameters shared(problem);
  int size = isOnlyScalar(problem.kind) ? 1 : chooseVectorSize(problem);
  auto *kernel = withConstant<8, 4, 1>(
      size, [](auto size) { return elementwiseKernel<decltype(size)::value>; });
  LaunchShape shape =
      LaunchShape{ceilDiv(shared.elements, int64_t{kBlockSize} * size * vectorsPerThread(size))}
          .early();
  std::string name = join("elementwise_x", size);
  if (fitsTable(problem)) {
    kernel = tableKernel;
    shape = {ceilDiv(shared.elements, int64_t{kBlockSize} * kTableVector * kTableVectorsPerThread)};
    name = "elementwise_table";
  } else if (suitsShortKernel(problem)) {
    kernel = withFloatType(problem.output.type,
                           [](auto type) { return shortKernel<decltype(type)::value>; });
    shape.blocks = ceilDiv(shared.elements, int64_t{kBlockSize} * vectorSize(problem.output.type));
    name = "elementwise_short";
  }
  auto run = [=](const KernelArguments &arguments) {
    launch(kernel, shape, arguments.stream, shared.with(arguments));
  };
  return {name, run};
}

} // namespace normrt::cuda
