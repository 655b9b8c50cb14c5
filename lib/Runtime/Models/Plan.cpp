#include "Models/Plan.h"

#include "Models/Workspace.h"
#include "Ops/Ops.h"

#include <algorithm>
#include <cstring>
#include <set>

using namespace normrt;

NormPlan::NormPlan(std::shared_ptr<const Model> sharedModel, Backend *backend,
                   const std::vector<Tensor> &inputs)
    : model(std::move(sharedModel)), backend(backend),
      descriptors(model->descriptors.begin(), model->descriptors.end()), ops(model->steps.size()) {
  for (const NormLibraryValue &value : model->values)
    tensors.push_back(value.tensor);
  bindInputs(inputs);
  call(Phase::Prepare);
  placeBuffers();
  std::set<std::string_view> seen;
  for (const Op &op : ops)
    if (seen.insert(op.timings()).second)
      timed += op.timings();
  for (const NormLibraryPort &port : model->outputs)
    ports.outputs.emplace_back(tensorOf(port.value));
}

void NormPlan::bindInputs(const std::vector<Tensor> &inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const NormLibraryPort &port = model->inputs[index];
    const NormTensor &declared = model->values[port.value].tensor;
    const Tensor &given = inputs[index];
    NormTensor &bound = tensors[port.value];
    for (int axis = 0; axis < declared.rank; ++axis)
      if (declared.sizes[axis] == NORM_DYNAMIC)
        bound.sizes[axis] = given.sizes[axis];
    require(given.sameOffsets(Tensor(bound)) && given.sameEncoding(Tensor(bound)), "input '",
            model->text(port.name), "' is ", given, " but the model takes ", declared);
    ports.inputs.emplace_back(given);
  }
}

Tensor NormPlan::tensorOf(uint32_t value) const {
  const NormTensor &tensor = tensors[value];
  for (int axis = 0; axis < tensor.rank; ++axis)
    require(tensor.sizes[axis] >= 0, "the input is too small: axis ", axis,
            " would have a size of ", tensor.sizes[axis]);
  return Tensor(tensor);
}

Tensor NormPlan::output(size_t index) const {
  require(index < model->outputs.size(), "the model has no output ", index);
  return tensorOf(model->outputs[index].value);
}

bool NormPlan::joinsSlices(const NormLibraryStep &step) const {
  auto operands = model->operandsOf(step);
  return step.kind == NORM_OP_CONCAT && std::ranges::all_of(operands, [&](uint32_t value) {
           return model->values[value].buffer == model->values[operands.back()].buffer;
         });
}

void NormPlan::createStep(uint32_t index) {
  const NormLibraryStep &step = model->steps[index];
  std::vector<NormTensor> operands;
  std::vector<const void *> constants;
  for (uint32_t value : model->operandsOf(step)) {
    Tensor tensor = tensorOf(value);
    const NormLibraryBuffer &buffer = model->bufferOf(value);
    bool isWeight = buffer.storage == NORM_IN_WEIGHTS;
    require(!isWeight || tensor.bytes() <= model->weights.size() - buffer.position,
            "a weight lies outside the library");
    operands.push_back(buffer.storage == NORM_IN_WORKSPACE ? tensor.zeroPadded() : tensor);
    constants.push_back(isWeight ? model->weights.data() + buffer.position : nullptr);
  }
  stepPointers.resize(std::max(stepPointers.size(), operands.size()));
  if (joinsSlices(step)) {
    OpOperands joined;
    for (const NormTensor &tensor : operands)
      (joined.inputs.size() < step.inputCount ? joined.inputs : joined.outputs)
          .push_back({Tensor(tensor), Operand::Place::Workspace});
    return checkConcat({.axis = 1}, joined);
  }
  if (!backend)
    return;
  ops[index] = createOp(*backend, model->packedWeights, step.kind, &descriptors[step.descriptor],
                        {sizeof(NormOperands), step.inputCount, operands.data(), step.outputCount,
                         operands.data() + step.inputCount, constants.data()});
}

void NormPlan::placeBuffers() {
  std::vector<std::optional<Tensor>> firstValues(model->buffers.size());
  std::vector<Lifetime> lifetimes(model->buffers.size());
  for (uint32_t index = 0; index < tensors.size(); ++index) {
    const NormLibraryValue &value = model->values[index];
    const NormLibraryBuffer &buffer = model->buffers[value.buffer];
    Tensor tensor = tensorOf(index);
    if (tensor.isSlice())
      tensor = tensor.withSize(1, tensor.pitch());
    std::optional<Tensor> &first = firstValues[value.buffer];
    first = first.value_or(tensor);
    require(tensor.bytes() == first->bytes(), "node '", model->text(value.name),
            "': cannot reshape ", *first, " to ", tensor);
    if (buffer.storage == NORM_IN_WORKSPACE)
      lifetimes[value.buffer] = {tensor.bytes(), buffer.firstStep, buffer.lastStep};
  }
  for (uint32_t step = 0; step < ops.size(); ++step)
    lifetimes.push_back({ops[step].workspaceBytes(), step, step});
  WorkspaceLayout layout = layOutWorkspace(lifetimes);
  offsets = std::move(layout.offsets);
  ports.workspaceBytes = layout.bytes;
}

void *NormPlan::address(uint32_t value) const {
  const NormLibraryBuffer &buffer = model->bufferOf(value);
  switch (buffer.storage) {
  case NORM_IN_INPUT:
    return const_cast<void *>(arguments.inputs[buffer.position]);
  case NORM_IN_OUTPUT:
    return arguments.outputs[buffer.position];
  case NORM_IN_WEIGHTS:
    return nullptr; // The op has its own copy.
  default:
    return static_cast<char *>(arguments.scratch) + offsets[model->values[value].buffer] +
           model->values[value].firstChannel * elementBytes(tensors[value].type);
  }
}

void NormPlan::call(Phase which) {
  phase = which;
  status = NORM_OK;
  const NormStatus result =
      (which == Phase::Run ? model->library.run : model->library.prepare)(this);
  phase = Phase::Idle;
  if (status != NORM_OK || result != NORM_OK)
    throw Error(status != NORM_OK ? status : result, normLastError());
}

void NormPlan::launch(const NormBuffers &given, void *stream) {
  arguments = argumentsOf(given);
  arguments.stream = stream;
  interrupt = given.interrupt;
  call(Phase::Run);
}

void NormPlan::run(const NormBuffers *buffers) {
  const NormBuffers given = ports.check(*backend, buffers);
  backend->onDevice([&] {
    captured = captured || backend->isCapturing(given.stream);
    launch(given, given.stream);
  });
}

std::vector<float> NormPlan::time(const NormBuffers *buffers, size_t count) {
  const NormBuffers given = ports.check(*backend, buffers);
  return backend->time([&](void *stream) { launch(given, stream); }, count);
}

template <class Body> NormStatus NormPlan::unlessFailed(Phase wanted, Body body) noexcept {
  if (phase == Phase::Idle || status == NORM_OK)
    status = guarded([&] {
      require(phase == wanted, "only a compiled model's ", wanted == Phase::Run ? "run" : "prepare",
              " function may make this call");
      body();
    });
  return status;
}

template <class Body> void NormPlan::withStep(uint32_t step, Body body) {
  if (step >= model->steps.size())
    fail(NORM_BAD_LIBRARY, "the model is damaged: it has no step ", step);
  try {
    body(model->steps[step]);
  } catch (const Error &error) {
    fail(error.status, "node '", model->text(model->steps[step].name), "': ", error.what());
  }
}

int64_t &NormPlan::sizeOf(uint32_t value, int axis) {
  if (value >= tensors.size() || axis < 0 || axis >= tensors[value].rank)
    fail(NORM_BAD_LIBRARY, "the model is damaged: it has no value ", value, " with an axis ", axis);
  return tensors[value].sizes[axis];
}

int64_t NormPlan::inputSize(uint32_t input, int axis) noexcept {
  int64_t size = 0;
  unlessFailed(Phase::Prepare, [&] {
    if (input >= model->inputs.size())
      fail(NORM_BAD_LIBRARY, "the model is damaged: it has no input ", input);
    size = sizeOf(model->inputs[input].value, axis);
  });
  return size;
}

void NormPlan::setSize(uint32_t value, int axis, int64_t size) noexcept {
  unlessFailed(Phase::Prepare, [&] { sizeOf(value, axis) = size; });
}

void NormPlan::setField(uint32_t index, uint32_t offset, int64_t field) noexcept {
  unlessFailed(Phase::Prepare, [&] {
    withStep(index, [&](const NormLibraryStep &step) {
      char *descriptor = &descriptors[step.descriptor];
      uint32_t size = 0;
      std::memcpy(&size, descriptor, sizeof size);
      if (offset < sizeof size || offset + sizeof field > size)
        fail(NORM_BAD_LIBRARY, "the model is damaged: the descriptor has no field at ", offset);
      std::memcpy(descriptor + offset, &field, sizeof field);
    });
  });
}

void NormPlan::assertSizes(bool holds, uint32_t message) noexcept {
  unlessFailed(Phase::Prepare, [&] {
    if (message >= model->texts.size())
      fail(NORM_BAD_LIBRARY, "the model is damaged: it has no text at ", message);
    require(holds, model->text(message));
  });
}

NormStatus NormPlan::prepareStep(uint32_t index) noexcept {
  return unlessFailed(Phase::Prepare, [&] {
    withStep(index, [&](const NormLibraryStep &) { createStep(index); });
  });
}

NormStatus NormPlan::runStep(uint32_t index) noexcept {
  return unlessFailed(Phase::Run, [&] {
    if (interrupt && __atomic_load_n(interrupt, __ATOMIC_RELAXED) != 0)
      fail(NORM_INTERRUPTED, "the run was interrupted");
    withStep(index, [&](const NormLibraryStep &step) {
      void **pointers = stepPointers.data();
      std::ranges::transform(model->operandsOf(step), pointers,
                             [&](uint32_t value) { return address(value); });
      char *scratch =
          static_cast<char *>(arguments.scratch) + offsets[model->buffers.size() + index];
      ops[index].run({pointers, pointers + step.inputCount, scratch, arguments.stream});
    });
  });
}

int64_t normPlanInputSize(NormPlan *plan, int32_t input, int32_t axis) {
  return isUsable(plan) ? plan->inputSize(input, axis) : 0;
}

void normPlanSetSize(NormPlan *plan, int32_t value, int32_t axis, int64_t size) {
  if (isUsable(plan))
    plan->setSize(value, axis, size);
}

void normPlanSetField(NormPlan *plan, int32_t step, int32_t offset, int64_t field) {
  if (isUsable(plan))
    plan->setField(step, offset, field);
}

void normPlanAssert(NormPlan *plan, int32_t holds, int32_t message) {
  if (isUsable(plan))
    plan->assertSizes(holds != 0, message);
}

NormStatus normPlanPrepareStep(NormPlan *plan, int32_t step) {
  return isUsable(plan) ? plan->prepareStep(step) : guarded([&] { deref(plan, "the plan"); });
}

NormStatus normPlanRunStep(NormPlan *plan, int32_t step) {
  return isUsable(plan) ? plan->runStep(step) : guarded([&] { deref(plan, "the plan"); });
}
