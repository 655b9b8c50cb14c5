// The C entry points for compiled models.
#include "Api/Context.h"
#include "Core/Descriptor.h"

#include <algorithm>

using namespace normrt;

struct NormModel {
  std::shared_ptr<const Model> model;
};

namespace {

NormStatus describePort(const NormModel *handle, std::span<const NormLibraryPort> Model::*ports,
                        uint32_t index, const char **name, NormTensor *tensor) {
  return guarded([&] {
    const Model &model = *deref(handle, "the model").model;
    require(index < (model.*ports).size(), "index ", index, " is past the model's last");
    const NormLibraryPort &port = (model.*ports)[index];
    deref(name, "the pointer for the name") = model.text(port.name);
    deref(tensor, "the pointer for the tensor") = model.values[port.value].tensor;
  });
}

std::vector<Tensor> readInputs(const NormModel *handle, const NormTensor *tensors, uint32_t count) {
  const size_t expected = deref(handle, "the model").model->inputs.size();
  require(count == expected, "the model has ", expected, " inputs, but got ", count);
  checkList(tensors, count, "the list of inputs");
  std::vector<Tensor> checked;
  for (const NormTensor &tensor : std::span(tensors, count))
    checked.emplace_back(tensor);
  return checked;
}

} // namespace

NormStatus normLoadModel(const char *path, NormModel **model) {
  return guarded([&] {
    deref(model, "the pointer for the model") = nullptr;
    *model = new NormModel{std::make_shared<Model>(&deref(path, "the path"))};
  });
}

NormStatus normLoadModelFromMemory(const void *bytes, size_t size, const char *name,
                                   NormModel **model) {
  return guarded([&] {
    deref(model, "the pointer for the model") = nullptr;
    require(size <= size_t{1} << 40, "a library cannot have ", size, " bytes");
    const std::string_view content(&deref(static_cast<const char *>(bytes), "the bytes"), size);
    *model = new NormModel{std::make_shared<Model>(content, &deref(name, "the name"))};
  });
}

void normDestroyModel(NormModel *model) {
  if (!isUsable(model))
    return;
  model->model->isRetired = true;
  delete model;
}

uint32_t normModelInputCount(const NormModel *model) {
  return isUsable(model) ? model->model->inputs.size() : 0;
}

uint32_t normModelOutputCount(const NormModel *model) {
  return isUsable(model) ? model->model->outputs.size() : 0;
}

NormStatus normModelInput(const NormModel *model, uint32_t index, const char **name,
                          NormTensor *tensor) {
  return describePort(model, &Model::inputs, index, name, tensor);
}

NormStatus normModelOutput(const NormModel *model, uint32_t index, const char **name,
                           NormTensor *tensor) {
  return describePort(model, &Model::outputs, index, name, tensor);
}

const char *normModelDescription(const NormModel *model) {
  return isUsable(model) ? model->model->text(0) : "";
}

NormStatus normModelWorkspace(const NormModel *model, const NormTensor *inputs, uint32_t inputCount,
                              size_t *bytes) {
  return guarded([&] {
    const std::vector<Tensor> given = readInputs(model, inputs, inputCount);
    NormPlan sizesOnly(model->model, nullptr, given);
    deref(bytes, "bytes") = sizesOnly.signature().workspaceBytes;
  });
}

NormStatus normPrepare(NormContext *context, const NormModel *model, const NormTensor *inputs,
                       uint32_t inputCount, NormPlan **plan) {
  return guarded([&] {
    deref(plan, "the pointer for the plan") = nullptr;
    const std::vector<Tensor> given = readInputs(model, inputs, inputCount);
    *plan = &deref(context, "the context").prepare(model->model, given);
  });
}

void normReleasePlan(NormPlan *plan) {
  if (isUsable(plan) && plan->users > 0)
    --plan->users;
}

const char *normPlanTimings(const NormPlan *plan) {
  return isUsable(plan) ? plan->timings().c_str() : "";
}

size_t normPlanWorkspace(const NormPlan *plan) {
  return isUsable(plan) ? plan->signature().workspaceBytes : 0;
}

NormStatus normPlanOutput(const NormPlan *plan, uint32_t index, NormTensor *tensor) {
  return guarded(
      [&] { deref(tensor, "the pointer for the tensor") = deref(plan, "the plan").output(index); });
}

NormStatus normPlanRun(NormPlan *plan, const NormBuffers *buffers) {
  return guarded([&] { deref(plan, "the plan").run(buffers); });
}

NormStatus normPlanTime(NormPlan *plan, const NormBuffers *buffers, uint32_t count,
                        float *milliseconds) {
  return guarded([&] {
    checkList(milliseconds, count, "the list of times");
    std::ranges::copy(deref(plan, "the plan").time(buffers, count), milliseconds);
  });
}
