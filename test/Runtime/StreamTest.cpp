// Ops keep to the caller's CUDA stream, and can be captured in a graph.
#include "FusedLayer.h"
#include "Harness.h"

#include <chrono>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdexcept>
#include <thread>

namespace normtest {
namespace {

void requireCuda(cudaError_t result) {
  if (result != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(result));
}

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
using Graph = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

Stream createStream(unsigned flags) {
  cudaStream_t stream = nullptr;
  requireCuda(cudaStreamCreateWithFlags(&stream, flags));
  return {stream, cudaStreamDestroy};
}

Graph capture(const Launch &launch, cudaStream_t stream, size_t *nodeCount = nullptr) {
  requireCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  NormStatus status = launch.enqueue(stream);
  cudaGraph_t graph = nullptr;
  cudaError_t ended = cudaStreamEndCapture(stream, &graph);
  requireOk(status);
  requireCuda(ended);
  if (nodeCount)
    requireCuda(cudaGraphGetNodes(graph, nullptr, nodeCount));
  cudaGraphExec_t executable = nullptr;
  requireCuda(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  requireCuda(cudaGraphDestroy(graph));
  return {executable, cudaGraphExecDestroy};
}

class Streams : public DeviceTest {
protected:
  using CaseMaker = std::function<Case()>;

  Case randomNorm(const Shape &shape, const Format &format) {
    return normCase(
        {.epsilon = 1e-5F},
        {{random.channels(shape), format}, random.tensor({shape[1]}), random.tensor({shape[1]})},
        format);
  }

  /// Calls `body` for every kernel, with a function that makes its case anew with other data.
  void forEachKernel(const std::function<void(const CaseMaker &)> &body) {
    const Shape shape{2, 8, 4, 4};
    for (const std::string kernel : {"rows", "block", "cluster", "grid", "split"}) {
      setOption("cuda.instance_norm", kernel);
      if (kernel != "cluster" || hasClusters())
        body([&] { return randomNorm(shape, {}); });
    }
    const Format blocked{NORM_F16, NORM_BLOCKED_32};
    auto x = [&] { return random.tensor(shape, blocked); };
    body([&] { return convertCase(random.tensor(shape), {}); });
    body([&] {
      return elementwiseCase({.kind = NORM_ADD}, {x(), random.tensor(shape)}, shape, blocked);
    });
    body([&] { return concatCase(1, {x(), x()}, blocked); });
    body([&] { return padCase({.before = {0, 0, 1, 1}}, x(), {2, 8, 6, 6}, blocked); });
    body([&] { return resizeCase({}, x(), {2, 8, 8, 8}, blocked); });
    body([&] { return poolCase({.taps = {2, 2}}, x(), blocked); });
    body([&] {
      return convolutionCase({}, {x(), random.tensor({5, 8, 3, 3}, {NORM_F16}), random.tensor({5})},
                             blocked);
    });
    body([&] { return stridedCopyCase({.axes = {3, 2, 1, 0}}, x(), {4, 4, 8, 2}, blocked); });
    body([&] { return softmaxCase(1, x(), blocked); });
    for (const Shape &sizes : {shape, Shape{1, 1, 30011}})
      body([&] { return reduceCase({.axes = 5}, random.tensor(sizes), {}); });
    // cuBLAS is apt to split a long sum, through its workspace.
    for (int64_t depth : {16, 8192})
      body([&] {
        return matmulCase(
            {},
            {random.tensor({8, depth}, {NORM_F16}), random.tensor({depth, 8}), random.tensor({8})},
            {NORM_F16});
      });
    const Format channelLast{NORM_F16, NORM_CHANNEL_LAST};
    for (const Shape &filter : {Shape{8, 8, 1, 1}, Shape{8, 1, 3, 3}})
      body([&] {
        return convolutionCase({.groups = 8 / filter[1]},
                               {x(), random.tensor(filter, {NORM_F16}), random.tensor({8})},
                               channelLast);
      });
    forEachFusedKernel(body);
    for (const Format &format : {Format{}, blocked}) {
      for (int32_t acrossSpatial : {0, 1})
        for (const Shape &sizes : {shape, Shape{2, 40, 38, 38}})
          body([&] {
            return l2NormalizeCase({.acrossSpatial = acrossSpatial},
                                   {random.tensor(sizes, format), random.tensor({sizes[1]})});
          });
      body([&] {
        return roiPoolCase({.spatialScale = 1}, random.tensor(shape, format),
                           random.boxes({9, 5}, shape), 2, 3, format.layout);
      });
    }
  }

  void forEachFusedKernel(const std::function<void(const CaseMaker &)> &body) {
    const Shape shape{2, 16, 5, 18, 19};
    const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
    body([&] {
      return statisticsCase(
          {}, {{random.channels(shape), format}, random.tensor({16}), random.tensor({16})});
    });
    body([&] {
      return applyCase({}, {random.tensor(shape, format), random.coefficients(shape)}, format);
    });
    const FusedLayer layer{.sources = {normalised(16)},
                           .outputChannels = 24,
                           .taps = {3, 3, 3},
                           .sizes = {5, 18, 19},
                           .batch = 2,
                           .hasStatistics = true,
                           .hasConstantWeights = false};
    for (const std::string choice : {"fused", "library"}) {
      setOption("cuda.convolution", choice);
      body([&] { return randomCase(random, layer, NORM_F16); });
    }
    setOption("cuda.convolution", "");
  }

  /// Holds back the copy of the first input, which work on any other stream would overtake.
  void checkBehindSlowProducer(const Case &test) {
    const Stream stream = createStream(cudaStreamNonBlocking);
    const Op op = create(test);
    // A kernel's first launch loads it, which may wait for every stream.
    check(test, op);
    const Launch launch(context(), op.get(), test);
    launch.load(test);
    const Buffer &input = launch.inputs[0];
    const Buffer source(context(), input.size());
    source.write(test.inputs[0].bytes);
    input.fill(kNaNByte);

    auto dawdle = [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(10)); };
    requireCuda(cudaLaunchHostFunc(stream.get(), dawdle, nullptr));
    requireCuda(cudaMemcpyAsync(input.data(), source.data(), input.size(), cudaMemcpyDeviceToDevice,
                                stream.get()));
    requireOk(launch.enqueue(stream.get()));
    requireCuda(cudaStreamSynchronize(stream.get()));
    expectOutput(test, op, launch);
  }

  void checkOnTwoStreams(const std::array<Case, 2> &tests) {
    const Op op = create(tests[0]);
    const std::array streams{createStream(cudaStreamNonBlocking),
                             createStream(cudaStreamNonBlocking)};
    const std::array launches{Launch(context(), op.get(), tests[0]),
                              Launch(context(), op.get(), tests[1])};
    for (size_t side : {0, 1})
      launches[side].load(tests[side]);
    for (int round = 0; round < 20; ++round)
      for (size_t side : {0, 1})
        requireOk(launches[side].enqueue(streams[side].get()));
    for (size_t side : {0, 1}) {
      requireCuda(cudaStreamSynchronize(streams[side].get()));
      expectOutput(tests[side], op, launches[side]);
    }
  }
};
NORM_TEST_ON(Streams, NORM_CUDA);

TEST_P(Streams, AGraphReplaysWithNewData) {
  // While a blocking stream is captured, work on the default stream is an error, as are
  // allocations and waits.
  const Stream stream = createStream(cudaStreamDefault);
  forEachKernel([&](const CaseMaker &makeCase) {
    const Case first = makeCase();
    const Op op = create(first);
    SCOPED_TRACE(normOpKernels(op.get()));
    const Launch launch(context(), op.get(), first);
    const Graph graph = capture(launch, stream.get());
    for (int replay = 0; replay < 3; ++replay) {
      const Case test = makeCase();
      launch.load(test);
      requireCuda(cudaGraphLaunch(graph.get(), stream.get()));
      requireCuda(cudaStreamSynchronize(stream.get()));
      EXPECT_TRUE(expectOutput(test, op, launch) == checkedOutput(test, op)) << toString(test);
    }
  });
}

TEST_P(Streams, L2NormalizeDoesNotLaunchOncePerSample) {
  const Stream stream = createStream(cudaStreamDefault);
  auto countLaunches = [&](int64_t batch) {
    const Case test =
        l2NormalizeCase({.acrossSpatial = 1}, {filled({batch, 1, 1, 31}, 1), filled({1}, 1)});
    const Op op = create(test);
    size_t nodes = 0;
    capture(Launch(context(), op.get(), test), stream.get(), &nodes);
    return nodes;
  };
  EXPECT_LE(countLaunches(20000), countLaunches(1));
}

TEST_P(Streams, HardswishWaitsForItsNonBlockingStream) {
  const Tensor x({{4}, {-4, -1.5, 1, 3}});
  checkBehindSlowProducer(expecting(elementwiseCase({.activation = {NORM_HARDSWISH}}, {x}, {4}, {}),
                                    {0, -0.375, 0.6666667, 3}));
}

TEST_P(Streams, EveryKernelWaitsForItsNonBlockingStream) {
  forEachKernel([&](const CaseMaker &makeCase) { checkBehindSlowProducer(makeCase()); });
}

TEST_P(Streams, OneOpRunsOnTwoStreamsAtOnce) {
  forEachKernel([&](const CaseMaker &makeCase) { checkOnTwoStreams({makeCase(), makeCase()}); });
}

TEST_P(Streams, LargeNormsThatEachFillTheGpuFinishSideBySide) {
  const Shape shape{1, 32, 64, 64, 64};
  const Format format{NORM_F16, NORM_CHANNEL_LAST_8};
  const std::array tests{randomNorm(shape, format), randomNorm(shape, format)};
  for (const char *kernel : {"", "grid", "split"}) {
    setOption("cuda.instance_norm", kernel);
    checkOnTwoStreams(tests);
  }
}

#if CUDA_VERSION >= 12050
/// Null if the driver cannot divide the GPU. The stream and its context last as long as the
/// process.
cudaStream_t streamWithFewMultiprocessors() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define NORM_DRIVER(name, ...)                                                                     \
  if (auto *function = reinterpret_cast<decltype(&(name))>(dlsym(driver, #name));                  \
      !function || function(__VA_ARGS__) != CUDA_SUCCESS)                                          \
  return nullptr
  CUdevResource whole{}, part{};
  CUdevResourceDesc described = nullptr;
  CUgreenCtx green = nullptr;
  CUstream stream = nullptr;
  unsigned parts = 1;
  NORM_DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  NORM_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 8);
  NORM_DRIVER(cuDevResourceGenerateDesc, &described, &part, 1);
  NORM_DRIVER(cuGreenCtxCreate, &green, described, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  NORM_DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
#undef NORM_DRIVER
  return stream;
}

TEST_P(Streams, KernelsThatWantTheWholeGpuRunOnAPartOfIt) {
  cudaStream_t stream = streamWithFewMultiprocessors();
  if (!stream)
    GTEST_SKIP() << "the driver has no green contexts";
  const Shape shape{1, 16, 32, 64, 64};
  setOption("cuda.instance_norm", "grid,0,512");
  for (const Case &test : {randomNorm(shape, {NORM_F16, NORM_CHANNEL_LAST_8}),
                           l2NormalizeCase({.acrossSpatial = 1}, {random.tensor(shape)})}) {
    const Op op = create(test);
    const Launch launch(context(), op.get(), test);
    launch.load(test);
    requireOk(launch.enqueue(stream));
    requireCuda(cudaStreamSynchronize(stream));
    expectOutput(test, op, launch);

    launch.load(test);
    requireCuda(cudaGraphLaunch(capture(launch, stream).get(), stream));
    requireCuda(cudaStreamSynchronize(stream));
    expectOutput(test, op, launch);
  }
  expectCudaKernels({"instance_norm_grid", "l2_normalize_team_rows"});
}
#endif

} // namespace
} // namespace normtest
