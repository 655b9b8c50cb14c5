#include "EntryPoints.h"

#include "NormRuntime/NormHost.h"
#include "NormRuntime/NormSystem.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace normtest {
namespace {

using enum EntryPoint::Role;

template <class T> Parameter describeParameter() {
  using Object = std::remove_cv_t<std::remove_pointer_t<T>>;
  if constexpr (std::is_signed_v<T>)
    return {Parameter::Kind::Integer,
            {uintptr_t(std::numeric_limits<T>::max()), uintptr_t(std::numeric_limits<T>::min())}};
  else if constexpr (std::is_integral_v<T>)
    return {Parameter::Kind::Integer, {std::numeric_limits<T>::max()}};
  else if constexpr (std::is_void_v<Object> || std::is_same_v<Object, char>)
    return {Parameter::Kind::Bytes};
  else if constexpr (requires(T object) { object->structSize; })
    return {Parameter::Kind::Object, {}, sizeof(Object)};
  else
    return {Parameter::Kind::Object};
}

template <class Result, class... Types, size_t... Indices>
int64_t callWith(Result (*function)(Types...), [[maybe_unused]] const Arguments &arguments,
                 std::index_sequence<Indices...>) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto call = [&] { return function(Types(arguments[Indices])...); };
  if constexpr (std::is_void_v<Result>)
    return call(), 0;
  else if constexpr (std::is_pointer_v<Result>)
    return std::strlen(call());
  else
    return call();
}

} // namespace

#define NAMED(function) #function, function

template <class Result, class... Types>
EntryPoint &EntryPointTest::add(const char *name, Result (*function)(Types...),
                                EntryPoint::Role role, std::type_identity_t<Types>... good) {
  auto call = [function](const Arguments &arguments) {
    return callWith(function, arguments, std::index_sequence_for<Types...>());
  };
  entryPoints.push_back({name, role, {describeParameter<Types>()...}, {uintptr_t(good)...}, call});
  return entryPoints.back();
}

template <class Desc, class MakeCase>
void EntryPointTest::addOp(const char *name,
                           NormStatus (*function)(NormContext *, const Desc *, const NormOperands *,
                                                  NormOp **),
                           std::type_identity_t<Desc> desc, MakeCase makeCase) {
  desc.structSize = sizeof desc;
  EntryPoint &entry = add(name, function, Action, context(), keep(desc), nullptr, &created.op);
  Case test = makeCase(desc);
  // Constants take device memory, and are packed.
  if (test.inputs.size() > 1)
    test.firstConstant = test.inputs.size() - 1;
  entry.good[2] = uintptr_t(&ops.emplace_back(entry, std::move(test)).described);
}

void EntryPointTest::addContextCalls() {
  char *device = zeros<char>(64), *bytes = keep(std::array<char, 64>{})->data();
  add(NAMED(normLastError), Query);
  add(NAMED(normCacheDirectory), Query);
  add(NAMED(normFindDependency), Action, NORM_DEPENDENCY_CUDA_RUNTIME, keep(NormDependencyInfo{}));
  add(NAMED(normTensorBytes), Action, keep(describe({2, 3})), keep(size_t{}));
  add(NAMED(normCreateContext), Action, GetParam(), 0, &created.context);
  add(NAMED(normDestroyContext), Destructor, context());
  add(NAMED(normDeviceName), Query, context());
  add(NAMED(normDeviceArch), Query, context());
  add(NAMED(normDeviceSummary), Query, context());
  add(NAMED(normSetOption), Action, context(), "cuda.instance_norm", "");
  add(NAMED(normAllocate), Action, context(), 64, &created.memory);
  add(NAMED(normFree), Destructor, context(), device);
  add(NAMED(normCopyToDevice), Action, context(), device, bytes, 64);
  add(NAMED(normCopyToHost), Action, context(), bytes, device, 64);
  add(NAMED(normDigest), Action, context(), zeros<NormSpan>(1), 1, zeros<uint64_t>(1), nullptr);
}

void EntryPointTest::addOpCreations() {
  const Shape shape{2, 8, 6, 7};
  const Format last{NORM_F16, NORM_CHANNEL_LAST}, blocked{NORM_F16, NORM_BLOCKED_32};
  const Tensor x(random.channels(shape), last), channel = random.tensor({8});
  const NormWindow same{.padBefore = {1, 1}, .padAfter = {1, 1}};
  addOp(NAMED(normCreateInstanceNorm), {.epsilon = 1e-5F, .groups = 2},
        [&](auto desc) { return normCase(desc, {x, channel, channel}, last); });
  addOp(NAMED(normCreateStatistics), {.epsilon = 1e-5F},
        [&](auto desc) { return statisticsCase(desc, {x, channel, channel}); });
  addOp(NAMED(normCreateExtremes), {}, [&](auto) { return extremesCase(x); });
  addOp(NAMED(normCreateFitInt8), {.sourceCount = 1}, [&](auto desc) {
    Case fit{"fit",
             creator(normCreateFitInt8, desc),
             {{1, 1}, {1}},
             kElementwise,
             {filled({1}, 1), filled({1}, 1), filled({1, 1, 2}, 127)}};
    fit.tables = {{{1, 1, 3}, {0, 1, 0}}};
    return fit;
  });
  addOp(NAMED(normCreateApply), {},
        [&](auto desc) { return applyCase(desc, {x, random.coefficients(shape)}, last); });
  addOp(NAMED(normCreateElementwise), {.kind = NORM_ADD},
        [&](auto desc) { return elementwiseCase(desc, {x, random.tensor(shape)}, shape, last); });
  addOp(NAMED(normCreateConvert), {},
        [&](auto) { return convertCase(x, {NORM_I8, NORM_BLOCKED_4}); });
  addOp(NAMED(normCreateConcat), {.axis = 1}, [&](auto) { return concatCase(1, {x, x}, blocked); });
  addOp(NAMED(normCreatePad), {.mode = NORM_PAD_REFLECT, .before = {0, 0, 1, 2}},
        [&](auto desc) { return padCase(desc, x, {2, 8, 8, 9}, blocked); });
  addOp(NAMED(normCreateResize), {.sampling = NORM_INTERPOLATE_LINEAR},
        [&](auto desc) { return resizeCase(desc, x, {2, 8, 12, 14}, last); });
  addOp(NAMED(normCreatePool), {.taps = {2, 1}},
        [&](auto desc) { return poolCase(desc, x, last); });
  addOp(NAMED(normCreateL2Normalize), {},
        [&](auto desc) { return l2NormalizeCase(desc, {x, channel}); });
  addOp(NAMED(normCreateRoiPool), {.spatialScale = 1}, [&](auto desc) {
    return roiPoolCase(desc, x, random.boxes({3, 5}, shape), 2, 2, NORM_LINEAR);
  });
  addOp(NAMED(normCreateStridedCopy), {.axes = {0, 1, 3, 2}},
        [&](auto desc) { return stridedCopyCase(desc, x, {2, 8, 1, 6}, last); });
  addOp(NAMED(normCreateReduce), {.axes = 4}, [&](auto desc) { return reduceCase(desc, x, last); });
  addOp(NAMED(normCreateSoftmax), {.axis = 1}, [&](auto) { return softmaxCase(1, x, last); });
  const Tensor ones = filled({1, 1, 1, 1}, 1), one = filled({1}, 1);
  auto addGivingOne = [&](const char *name, auto create, auto desc,
                          const std::vector<Tensor> &inputs) {
    addOp(name, create, desc, [&](auto sized) {
      return Case{name,
                  creator(create, sized),
                  {inputs.empty() ? one.shape : ones.shape, {1}},
                  kElementwise,
                  inputs};
    });
  };
  addGivingOne(NAMED(normCreateFormula), NormFormulaDesc{0, 1, {{NORM_ABS}}}, {ones});
  addGivingOne(NAMED(normCreateLayerNorm), NormLayerNormDesc{}, {ones, one, one});
  addGivingOne(NAMED(normCreateAttention), NormAttentionDesc{}, {ones, ones, ones, ones});
  addGivingOne(NAMED(normCreateGather), NormGatherDesc{}, {ones, filled(ones.shape, 0)});
  addGivingOne(NAMED(normCreateRange), NormRangeDesc{.first = 1}, {});
  addGivingOne(NAMED(normCreateGridSample), NormGridSampleDesc{.taps = 2},
               {ones, filled({1, 1, 1, 2}, 0)});
  addGivingOne(NAMED(normCreateRoiAlign), NormRoiAlignDesc{.spatialScale = 1},
               {ones, filled({1, 5}, 0)});
  addOp(NAMED(normCreateMatmul), {},
        [&](auto desc) { return matmulCase(desc, {x, random.tensor({8, 7, 5})}, {NORM_F16}); });
  // On CUDA these two mostly keep clear of cuDNN, which would time its engines for each variation.
  addOp(NAMED(normCreateConvolution), {.window = same, .groups = 8}, [&](auto desc) {
    return convolutionCase(desc, {x, random.tensor({8, 1, 3, 3}, {NORM_F16})}, last);
  });
  addOp(NAMED(normCreateFusedConvolution), {.window = same, .sourceCount = 1, .epsilon = 1e-5F},
        [&](auto desc) {
          return fusedConvolutionCase(
              desc, {random.tensor({8, 8, 3, 3}, {NORM_F16}), x, channel, channel}, last);
        });
}

void EntryPointTest::addOpCalls() {
  const Case &test = std::ranges::find(ops, "normCreateStridedCopy", [](const OpEntryPoint &op) {
                       return op.entry.name;
                     })->test;
  NormOp *op = keep(create(test))->get();
  const Launch *launch = keep(Launch(context(), op, test));
  launch->load(test);
  add(NAMED(normOpWorkspace), Query, op);
  add(NAMED(normOpKernels), Query, op);
  add(NAMED(normOpRun), Action, op, keep(launch->buffers()));
  add(NAMED(normDestroyOp), Destructor, op);
}

void EntryPointTest::addModelCalls() {
  const NormTensor *inputs = keep(describeAll(frozenExample().inputs))->data();
  NormPlan *plan = modelLaunch->plan();
  const NormBuffers *buffers = keep(modelLaunch->buffers());
  const char **name = keep<const char *>(nullptr);
  NormTensor *tensor = keep(NormTensor{});
  add(NAMED(normLoadModel), Action, kFrozenModel, &created.model);
  const std::string &library = *keep(readFile(kFrozenModel));
  add(NAMED(normLoadModelFromMemory), Action, library.data(), library.size(), "model",
      &created.model);
  add(NAMED(normDestroyModel), Destructor, model.get());
  add(NAMED(normModelInputCount), Query, model.get());
  add(NAMED(normModelOutputCount), Query, model.get());
  add(NAMED(normModelInput), Action, model.get(), 2, name, tensor);
  add(NAMED(normModelOutput), Action, model.get(), 2, name, tensor);
  add(NAMED(normModelDescription), Query, model.get());
  add(NAMED(normModelWorkspace), Action, model.get(), inputs, 3, keep(size_t{}));
  add(NAMED(normPrepare), Action, context(), model.get(), inputs, 3, &created.plan);
  add(NAMED(normReleasePlan), Destructor, plan);
  add(NAMED(normPlanWorkspace), Query, plan);
  add(NAMED(normPlanTimings), Query, plan);
  add(NAMED(normPlanOutput), Action, plan, 2, tensor);
  add(NAMED(normPlanRun), Action, plan, buffers);
  add(NAMED(normPlanTime), Action, plan, buffers, 1, keep(0.F));
  add(NAMED(normPlanInputSize), Callback, plan, 0, 0);
  add(NAMED(normPlanSetSize), Callback, plan, 0, 0, 1);
  add(NAMED(normPlanSetField), Callback, plan, 0, 8, 1);
  add(NAMED(normPlanAssert), Callback, plan, 1, 0);
  add(NAMED(normPlanPrepareStep), Callback, plan, 0);
  add(NAMED(normPlanRunStep), Callback, plan, 0);
}

// These share the thread's state, so each call sets up what it needs or undoes what it did.
void EntryPointTest::addHostCalls() {
  add(NAMED(normHostRelease), Query);
  EntryPoint &choice = add(NAMED(normHostSetDevice), Action, GetParam(), 0);
  choice.call = [call = choice.call](const Arguments &arguments) {
    const int64_t status = call(arguments);
    normHostRelease();
    return status;
  };
  add(NAMED(normHostPrepare), Action, &frozenTable(), &HostCall::key, GetParam(),
      host.sizes.data());
  // Preparing also fills in the sizes of the outputs.
  auto prepareFirst = [this](EntryPoint &entry, NormDevice device) {
    entry.call = [this, device, call = entry.call](const Arguments &arguments) {
      const NormStatus status = host.prepare(device);
      return status == NORM_OK ? call(arguments) : status;
    };
  };
  prepareFirst(add(NAMED(normHostRun), Action, host.buffers.data()), GetParam());
  prepareFirst(add(NAMED(normHostCall), Action, &frozenTable(), &HostCall::key, GetParam(),
                   host.sizes.data(), host.buffers.data()),
               GetParam());
  // These buffers are the host's.
  prepareFirst(add(NAMED(normHostLaunch), Action, &frozenTable(), &HostCall::key, NORM_CPU,
                   host.sizes.data(), host.buffers.data(), nullptr),
               NORM_CPU);
}

void EntryPointTest::addScanCalls() {
  // One line of four voxels, with one channel and one class.
  const auto *window = keep(NormScanWindow{zeros<float>(4)});
  const auto *tile = keep(NormScanTile{zeros<float>(8), zeros<int32_t>(1), 1, 1, {}, {1, 1, 4}});
  add(NAMED(normScanCut), Action, context(),
      keep(NormScanCutDesc{.structSize = sizeof(NormScanCutDesc),
                           .volume = zeros<float>(4),
                           .sizes = {1, 1, 1, 4},
                           .strides = {4, 4, 4, 1},
                           .patch = {1, 1, 4}}),
      window, 1, nullptr);
  add(NAMED(normScanClear), Action, context(), tile, tile->begin, tile->end, nullptr);
  add(NAMED(normScanAdd), Action, context(),
      keep(NormScanAddDesc{
          sizeof(NormScanAddDesc), NORM_F32, {1, 1, 4}, zeros<float>(4), zeros<int32_t>(1)}),
      window, 1, tile, nullptr);
  add(NAMED(normScanFinish), Action, context(),
      keep(NormScanFinishDesc{.structSize = sizeof(NormScanFinishDesc),
                              .labelBytes = 2,
                              .sizes = {1, 1, 4},
                              .end = {1, 1, 4},
                              .labels = zeros<uint16_t>(4)}),
      tile, nullptr);
  add(NAMED(normAvailableMemory), Action, context(), keep(size_t{}));

  NormMarker *marker = nullptr;
  requireOk(normCreateMarker(context(), nullptr, &marker));
  keepsakes.emplace_back(marker, normDestroyMarker);
  add(NAMED(normCreateMarker), Action, context(), nullptr, &created.marker);
  add(NAMED(normAwaitMarker), Action, marker);
  add(NAMED(normDestroyMarker), Destructor, marker);
}

void EntryPointTest::addVolumeCalls() {
  const NormVoxels line{zeros<float>(4), NORM_VOXEL_F32, 0, {1, 1, 4}, {4, 4, 1}};
  const double *positions = zeros<double>(4);
  auto sized = [&](auto desc) {
    desc.structSize = sizeof desc;
    return keep(desc);
  };
  add(NAMED(normVolumeMask), Action, context(),
      sized(NormVolumeMaskDesc{.channels = 1, .voxels = line, .mask = zeros<int32_t>(4)}), nullptr);
  add(NAMED(normVolumeSummarize), Action, context(),
      sized(NormVolumeSummarizeDesc{.voxels = line, .lines = zeros<NormLineSummary>(4)}), nullptr);
  add(NAMED(normVolumeNormalize), Action, context(),
      sized(NormVolumeNormalizeDesc{.scale = 1, .voxels = line, .result = zeros<float>(4)}),
      nullptr);
  add(NAMED(normVolumeFilter), Action, context(),
      sized(NormVolumeFilterDesc{.sizes = {1, 1, 4},
                                 .resultSize = 1,
                                 .taps = 1,
                                 .source = zeros<float>(4),
                                 .firsts = zeros<int32_t>(1),
                                 .weights = zeros<float>(1),
                                 .result = zeros<float>(4)}),
      nullptr);
  add(NAMED(normVolumeVote), Action, context(),
      sized(NormVolumeVoteDesc{.sizes = {1, 1, 4},
                               .resultSizes = {1, 1, 4},
                               .labels = zeros<int32_t>(4),
                               .positions = {positions, positions, positions},
                               .result = zeros<float>(4)}),
      nullptr);
}

void EntryPointTest::SetUp() {
  DeviceTest::SetUp();
  if (IsSkipped())
    return;
  model = loadModel();
  modelLaunch.emplace(context(), model.get(), frozenExample().inputs);
  addContextCalls();
  addOpCreations();
  addOpCalls();
  addModelCalls();
  addHostCalls();
  addScanCalls();
  addVolumeCalls();
}

void EntryPointTest::TearDown() {
  if (!modelLaunch)
    return;
  EXPECT_TRUE(givesFrozenResults(context(), model.get()));
  for (const OpEntryPoint &op : ops)
    checkedOutput(op.test);
  for (const EntryPoint &entry : entryPoints)
    EXPECT_TRUE(entry.role != Action || attempt(entry, entry.good) == NORM_OK)
        << entry.name << ": " << normLastError();
  EXPECT_TRUE(areClose(host.run(GetParam()), frozenExample().results));
  normHostRelease();
}

int64_t EntryPointTest::attempt(const EntryPoint &entry, const Arguments &arguments) {
  const int64_t result = entry.call(arguments);
  normDestroyContext(created.context);
  normFree(context(), created.memory);
  normDestroyOp(created.op);
  normDestroyModel(created.model);
  normReleasePlan(created.plan);
  normDestroyMarker(created.marker);
  created = {};
  return result;
}

const EntryPoint &EntryPointTest::find(const std::string &name) const {
  const auto found = std::ranges::find(entryPoints, name, &EntryPoint::name);
  if (found == entryPoints.end())
    throw std::runtime_error(name + " is not in test/Runtime/EntryPoints.cpp");
  return *found;
}

} // namespace normtest
