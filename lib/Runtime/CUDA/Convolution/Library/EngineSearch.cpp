// Convolutions through cuDNN. Of the engines that its heuristics offer, the fastest
// that gives the right result on a trial.
#include "CUDA/Convolution/Library/Cudnn.h"
#include "CUDA/Convolution/Library/EngineErrata.h"
#include "CUDA/Convolution/Library/EngineTrial.h"
#include "CUDA/CudaBackend.h"
#include "CUDA/Dependencies.h"
#include "CUDA/TuningCache.h"
#include "Ops/Ops.h"
#include "Target/Times.h"

#include <algorithm>
#include <span>

namespace normrt::cuda {
namespace {

constexpr int64_t kInputId = 0, kFilterId = 1, kOutputId = 2;

constexpr const char *kFolder = "cudnn-v2";

std::optional<size_t> recallChoice(const std::string &key) {
  size_t choice = 0;
  std::istringstream record(recallRecord(kFolder, key).value_or(""));
  return record >> choice ? std::optional(choice) : std::nullopt;
}

void rememberChoice(const std::string &key, size_t choice) {
  keepRecord(kFolder, key, join(choice));
}

/// cuDNN has no one-dimensional convolution.
std::span<const WindowAxis> cudnnAxes(const ConvolutionWindow &problem) {
  return std::span(problem.axes).last(std::max(problem.spatialRank, 2));
}

CudnnDescriptor describeTensor(const Tensor &tensor, int64_t id) {
  const StridedShape shape = stridedShapeOf(tensor);
  auto withoutUnusedDepth = [&](const StridedShape::Index &values) {
    std::vector<int64_t> kept(values.begin(), values.end());
    if (tensor.spatialRank() < 3)
      kept.erase(kept.begin() + 2);
    return kept;
  };
  const std::vector<int64_t> sizes = withoutUnusedDepth(shape.sizes),
                             strides = withoutUnusedDepth(shape.strides);
  cudnnDataType_t type = tensor.type == NORM_F32   ? CUDNN_DATA_FLOAT
                         : tensor.type == NORM_F16 ? CUDNN_DATA_HALF
                                                   : CUDNN_DATA_BFLOAT16;
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{NORM_ALIGNMENT})
      .finalize();
}

CudnnDescriptor describeWindow(const ConvolutionWindow &problem) {
  std::vector<int64_t> strides, dilations, padding;
  for (const WindowAxis &axis : cudnnAxes(problem)) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    padding.push_back(axis.before);
  }
  return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t(strides.size()))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilations)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding)
      .finalize();
}

/// A transposed convolution is the gradient of a forward one with respect to its input.
struct OperationNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t input, filter, output, window, alpha, beta;
};
constexpr OperationNames kForward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
constexpr OperationNames kTransposed{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};

class EngineSearch {
public:
  EngineSearch(const CudaBackend &backend, std::shared_ptr<CudnnHandle> cudnn,
               const ConvolutionWindow &problem, const Tensor &x, const Tensor &w, const Tensor &y)
      : backend(backend), cudnn(std::move(cudnn)), problem(problem), x(x), w(w), y(y) {}

  Kernel choose() {
    std::vector<CudnnDescriptor> engines = listEngines();
    std::string key = cacheKey();
    if (std::optional<size_t> known = recallChoice(key); known && *known < engines.size())
      if (std::optional<Kernel> kernel = build(engines[*known]))
        return *kernel;

    std::optional<Timed> fastest = timeEngines(engines);
    if (!fastest)
      fail(NORM_UNSUPPORTED, "cuDNN ", CudnnHandle::version(),
           " has no right and repeatable engine to convolve ", x, " with ", w);
    rememberChoice(key, fastest->index);
    return fastest->kernel;
  }

  /// For slices. Nothing if it is faster to copy them, since fewer engines take their strides.
  std::optional<Kernel> chooseStrided() {
    constexpr size_t kCopy = INT32_MAX;
    std::string key = cacheKey();
    std::optional<size_t> known = recallChoice(key);
    if (known == kCopy)
      return std::nullopt;
    std::vector<CudnnDescriptor> engines;
    try {
      engines = listEngines();
    } catch (const Error &) {
      return std::nullopt; // cuDNN refuses the strides outright.
    }
    if (known && *known < engines.size())
      if (std::optional<Kernel> kernel = build(engines[*known]))
        return kernel;

    std::optional<Timed> fastest = timeEngines(engines);
    bool pays = fastest && fastest->milliseconds <= millisecondsWithCopies();
    rememberChoice(key, pays ? fastest->index : kCopy);
    return pays ? std::optional(fastest->kernel) : std::nullopt;
  }

private:
  struct Timed {
    size_t index;
    Kernel kernel;
    float milliseconds;
  };

  static constexpr int kEnginesToTime = 12, kEnginesPerHeuristic = 40;

  double millisecondsWithCopies() const {
    const Tensor denseX = x.dense(), denseY = y.dense();
    const EngineSearch dense(backend, cudnn, problem, denseX, w, denseY);
    std::optional<Timed> fastest = dense.timeEngines(dense.listEngines());
    if (!fastest)
      return INFINITY;
    rememberChoice(dense.cacheKey(), fastest->index);
    double milliseconds = fastest->milliseconds;
    for (const Tensor *tensor : {&x, &y})
      if (tensor->isSlice())
        milliseconds +=
            normtarget::streamingMicroseconds(backend.gpu(), 2 * double(tensor->bytes())) / 1000;
    return milliseconds;
  }

  std::string cacheKey() const {
    // One version of cuDNN may list other engines for each CUDA, and machines may share the
    // records.
    const NormDependencyInfo library = findCudnn();
    std::string key =
        join(backend.deviceName(), " cuDNN ", library.version, " for ", library.cudaVersion, ": ",
             x, ", ", w, ", ", y, problem.transposed ? " transposed" : "",
             problem.allowTf32 ? " tf32" : "");
    for (const WindowAxis &axis : cudnnAxes(problem))
      key += join(' ', axis.stride, '/', axis.dilation, '/', axis.before);
    return key;
  }

  std::vector<CudnnDescriptor> listEngines() const {
    const OperationNames &names = problem.transposed ? kTransposed : kForward;
    CudnnDescriptor operation(names.operation);
    operation.set(names.input, describeTensor(x, kInputId))
        .set(names.filter, describeTensor(w, kFilterId))
        .set(names.output, describeTensor(y, kOutputId))
        .set(names.window, describeWindow(problem))
        .set(names.alpha, CUDNN_TYPE_FLOAT, 1.F)
        .set(names.beta, CUDNN_TYPE_FLOAT, 0.F)
        .finalize();
    CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn->raw())
        .finalize();

    std::vector<CudnnDescriptor> engines;
    for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      CudnnDescriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
      if (heuristic.tryFinalize())
        std::ranges::move(heuristic.getDescriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                   CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                   kEnginesPerHeuristic),
                          std::back_inserter(engines));
    }
    return engines;
  }

  /// Results must be repeatable, and as exact as the type that the user chose.
  bool isAcceptable(const CudnnDescriptor &config) const {
    CudnnDescriptor engine =
        config.getDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    const int64_t number =
        engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1).at(0);
    if (isKnownToBeFaulty({problem.transposed, number, int64_t(CudnnHandle::version()),
                           problem.spatialRank, backend.realArch()}))
      return false;
    auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                         CUDNN_TYPE_NUMERICAL_NOTE,
                                                         CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
      return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
             note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
             note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
             note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6 ||
             note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 ||
             (note == CUDNN_NUMERICAL_NOTE_WINOGRAD && x.type != NORM_F32) ||
             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && x.type == NORM_F32 && !problem.allowTf32);
    });
  }

  std::optional<Kernel> build(const CudnnDescriptor &config) const {
    CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn->raw())
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (!isAcceptable(config) || !plan.tryFinalize())
      return std::nullopt;
    size_t scratchBytes =
        plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
    constexpr size_t kAlwaysAffordable = size_t{64} << 20;
    if (scratchBytes > kAlwaysAffordable + 4 * (x.bytes() + w.bytes() + y.bytes()))
      return std::nullopt;
    auto run = [plan, handle = cudnn](const KernelArguments &arguments) {
      CudnnDescriptor pointers(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
      pointers
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
               std::vector{kInputId, kFilterId, kOutputId})
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
               std::vector<const void *>{arguments.inputs[0], arguments.inputs[1],
                                         arguments.outputs[0]})
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, arguments.scratch)
          .finalize();
      handle->execute(plan, pointers, arguments.stream);
    };
    return Kernel{"cudnn", run, scratchBytes};
  }

  std::optional<Timed> timeEngines(const std::vector<CudnnDescriptor> &engines) const {
    const EngineTrial trial(backend, problem, x, w, y);
    std::optional<Timed> fastest;
    int timed = 0;
    for (size_t index = 0; index < engines.size() && (timed < kEnginesToTime || !fastest);
         ++index) {
      std::optional<Kernel> kernel = build(engines[index]);
      if (!kernel)
        continue;
      try {
        Memory scratch = backend.allocate(kernel->scratchBytes);
        const std::optional<float> time = trial.millisecondsBelow(
            fastest ? fastest->milliseconds : INFINITY, *kernel, scratch.get());
        ++timed;
        if (time && trial.givesRightResult(*kernel, scratch.get()))
          fastest = {index, *kernel, *time};
      } catch (const Error &) {
        // Some engines accept a plan and then refuse to run it, or want more memory than is free.
        // Waiting reports a fault that has left the device unusable.
        backend.runNow([](void *) {});
      }
    }
    return fastest;
  }

  const CudaBackend &backend;
  std::shared_ptr<CudnnHandle> cudnn;
  const ConvolutionWindow &problem;
  const Tensor &x, &w, &y;
};

void checkCountable(const Tensor &tensor) {
  if (std::ranges::max(tensor.shape()) >= INT32_MAX)
    fail(NORM_UNSUPPORTED, "a convolution on the GPU takes sizes below 2^31 - 1, not ", tensor);
  constexpr size_t kFirstWithLargeSamples = 90300;
  const Geometry geometry = tensor.geometry();
  if (geometry.paddedChannels() * geometry.plane > INT32_MAX &&
      CudnnHandle::version() < kFirstWithLargeSamples)
    fail(NORM_UNSUPPORTED, "convolving a sample of 2^31 elements or more, as in ", tensor,
         ", needs cuDNN 9.3, and this is cuDNN ", CudnnHandle::version());
}

/// cuDNN takes linear and channel-last tensors, and padding lanes would shift a group's channels.
NormLayout workingLayout(const ConvolutionWindow &problem, const Tensor &output) {
  if (output.layout == NORM_LINEAR || output.layout == NORM_CHANNEL_LAST)
    return output.layout;
  return problem.groups == 1 ? NORM_CHANNEL_LAST_8 : NORM_CHANNEL_LAST;
}

} // namespace

Operand CudaBackend::addLibraryConvolution(Recipe &recipe, const ConvolutionWindow &problem,
                                           const Operand &input, const Operand &filter,
                                           const Operand &output) {
  for (const Operand *operand : {&input, &filter, &output})
    checkCountable(operand->tensor);
  if (!cudnn) {
    cudnn = std::make_shared<CudnnHandle>();
    summaryLine += join(", cuDNN ", CudnnHandle::version());
  }
  NormLayout layout = workingLayout(problem, output.tensor);
  NormType type = productType(output.tensor.type);
  auto form = [&](const Operand &operand) { return Tensor(type, operand.tensor.shape(), layout); };

  std::vector<int64_t> shape = filter.tensor.shape();
  shape[0] = form(problem.transposed ? input : output).geometry().paddedChannels();
  Operand taps = zeroExtended(recipe, filter, std::vector<int64_t>(shape.size()), shape);
  taps = converted(recipe, taps, form(taps));

  auto strided = [&](const Operand &operand) {
    return isSliceLike(operand.tensor, form(operand)) ? operand.tensor : form(operand);
  };
  const Tensor x = strided(input), y = strided(output);
  std::optional<Kernel> kernel;
  if (x.isSlice() || y.isSlice())
    kernel = EngineSearch(*this, cudnn, problem, x, taps.tensor, y).chooseStrided();
  Operand source = kernel && x.isSlice() ? input : converted(recipe, input, form(input));
  Operand result = kernel && y.isSlice() ? output : staging(recipe, output, form(output));
  if (!kernel)
    kernel =
        EngineSearch(*this, cudnn, problem, source.tensor, taps.tensor, result.tensor).choose();
  recipe.add(*kernel, {source, taps}, {result});
  return result;
}

} // namespace normrt::cuda
