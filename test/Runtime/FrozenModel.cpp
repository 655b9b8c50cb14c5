#include "FrozenModel.h"

#include "NormRuntime/NormHost.h"

#include <cmath>
#include <dlfcn.h>
#include <fstream>
#include <sstream>

namespace normtest {
namespace {

/// The numbers end a .npy file.
Array readArray(const std::string &name, const Shape &shape) {
  const std::string file = readFile("test/Compat/v1/" + name + ".npy");
  const int64_t bytes = countElements(shape) * elementBytes(NORM_F32);
  return unpack({file.end() - bytes, file.end()}, shape, {});
}

double error(const Array &result, const Array &expected) {
  double difference = 0, length = 0;
  for (size_t index = 0; index < expected.values.size(); ++index) {
    difference += std::pow(result.values[index] - expected.values[index], 2);
    length += std::pow(expected.values[index], 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / length);
}

} // namespace

std::string readFile(const std::filesystem::path &path) {
  std::ostringstream content;
  if (!(content << std::ifstream(path).rdbuf()))
    throw std::runtime_error("cannot read " + path.string() + "; run in the repository's root");
  return content.str();
}

const NormLibrary &frozenTable() {
  static void *handle = dlopen(kFrozenModel, RTLD_NOW);
  if (!handle)
    throw std::runtime_error(std::string("cannot load ") + kFrozenModel);
  return *static_cast<const NormLibrary *>(dlsym(handle, NORM_LIBRARY_SYMBOL));
}

Context createContext(NormDevice device) {
  NormContext *context = nullptr;
  requireOk(normCreateContext(device, 0, &context));
  return Context(context);
}

Model loadModel(const std::string &path) {
  NormModel *model = nullptr;
  requireOk(normLoadModel(path.c_str(), &model));
  return Model(model);
}

std::vector<NormTensor> describeAll(const std::vector<Tensor> &tensors) {
  std::vector<NormTensor> described;
  described.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    described.push_back(describe(tensor.shape, tensor.format));
  return described;
}

Plan prepare(NormContext *context, const NormModel *model, const std::vector<Tensor> &inputs) {
  NormPlan *plan = nullptr;
  requireOk(normPrepare(context, model, describeAll(inputs).data(), inputs.size(), &plan));
  return Plan(plan);
}

const Example &frozenExample() {
  static const Example example{{readArray("image", {2, 4, 7, 6}), readArray("boxes", {3, 5}),
                                readArray("tokens", {3, 2, 5, 8})},
                               {readArray("shares", {2, 16, 9, 7}),
                                readArray("regions", {3, 16, 2, 2}),
                                readArray("summary", {3, 2, 1, 32})}};
  return example;
}

std::vector<Tensor> randomInputs(Random &random, const Shape &image, const Shape &tokens) {
  return {random.tensor(image), frozenExample().inputs[1], random.tensor(tokens)};
}

ModelLaunch::ModelLaunch(NormContext *context, const NormModel *model,
                         const std::vector<Tensor> &given)
    : prepared(prepare(context, model, given)), workspace(context, normPlanWorkspace(plan())) {
  for (const Tensor &input : given) {
    inputs.emplace_back(context, input.bytes.size()).write(input.bytes);
    inputPointers.push_back(inputs.back().data());
  }
  for (uint32_t index = 0; index < normModelOutputCount(model); ++index) {
    NormTensor output{};
    size_t bytes = 0;
    requireOk(normPlanOutput(plan(), index, &output));
    requireOk(normTensorBytes(&output, &bytes));
    outputShapes.emplace_back(output.sizes, output.sizes + output.rank);
    outputs.emplace_back(context, bytes).fill(kNaNByte);
    outputPointers.push_back(outputs.back().data());
  }
}

NormBuffers ModelLaunch::buffers(void *stream) const {
  return describeBuffers(inputPointers, outputPointers, workspace, stream);
}

std::vector<Array> ModelLaunch::run(void *stream) const {
  const NormBuffers given = buffers(stream);
  requireOk(normPlanRun(plan(), &given));
  return results();
}

std::vector<Array> ModelLaunch::results() const {
  std::vector<Array> arrays;
  arrays.reserve(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index)
    arrays.push_back(unpack(outputs[index].read(), outputShapes[index], {}));
  return arrays;
}

HostCall::HostCall() : sizes{2, 7, 6, 3, 5, 0, 0, 0, 0}, tensors(frozenExample().inputs) {
  for (const Array &result : frozenExample().results)
    tensors.emplace_back(filled(result.shape, NAN));
  for (Tensor &tensor : tensors)
    buffers.push_back(tensor.bytes.data());
}

NormStatus HostCall::prepare(NormDevice device) {
  return normHostPrepare(&frozenTable(), &key, device, sizes.data());
}

std::vector<Array> HostCall::run(NormDevice device) {
  requireOk(prepare(device));
  requireOk(normHostRun(buffers.data()));
  std::vector<Array> results;
  for (size_t index = frozenExample().inputs.size(); index < tensors.size(); ++index) {
    results.push_back(unpack(tensors[index].bytes, tensors[index].shape, {}));
    std::ranges::fill(tensors[index].bytes, kNaNByte);
  }
  return results;
}

testing::AssertionResult areClose(const std::vector<Array> &results,
                                  const std::vector<Array> &expected) {
  for (size_t index = 0; index < expected.size(); ++index) {
    if (results.at(index).shape != expected[index].shape)
      return testing::AssertionFailure()
             << "output " << index << " is " << toString(results[index].shape);
    if (double found = error(results[index], expected[index]); !(found <= kModelError))
      return testing::AssertionFailure() << "output " << index << " has an error of " << found;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult givesFrozenResults(NormContext *context, const NormModel *model) {
  return areClose(ModelLaunch(context, model, frozenExample().inputs).run(),
                  frozenExample().results);
}

} // namespace normtest
