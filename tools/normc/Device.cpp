#include "Device.h"

#include "Compiler/Cache.h"

namespace normc {

Device::Device(NormDevice kind) : kind(kind) {
  NormContext *created = nullptr;
  check(normCreateContext(kind, 0, &created));
  handle.reset(created, normDestroyContext);
}

std::shared_ptr<void> Device::allocate(size_t bytes) const {
  void *memory = nullptr;
  check(normAllocate(context(), bytes, &memory));
  return {memory, [owner = handle](void *allocated) { normFree(owner.get(), allocated); }};
}

Model::Model(const std::string &path) {
  NormModel *loaded = nullptr;
  check(normLoadModel(path.c_str(), &loaded));
  handle.reset(loaded, normDestroyModel);
  auto listPorts = [&](uint32_t count, auto describe) {
    std::vector<Port> ports(count);
    for (uint32_t index = 0; index < count; ++index) {
      const char *name = nullptr;
      check(describe(loaded, index, &name, &ports[index].tensor));
      ports[index].name = name;
    }
    return ports;
  };
  inputs = listPorts(normModelInputCount(loaded), normModelInput);
  outputs = listPorts(normModelOutputCount(loaded), normModelOutput);
}

Model::Model(Program &program, const CompileOptions &options, const std::string &cacheFolder) {
  withLibrary(program, options, cacheFolder, [&](const std::string &path) { *this = Model(path); });
}

Execution::Execution(Device chosen, const Model &model, llvm::ArrayRef<Array> inputs)
    : device(std::move(chosen)), outputTensors(model.outputs.size()) {
  std::vector<NormTensor> tensors;
  for (const Array &input : inputs)
    tensors.push_back(input.tensor);
  NormPlan *prepared = nullptr;
  check(
      normPrepare(device.context(), model.handle.get(), tensors.data(), tensors.size(), &prepared));
  plan.reset(prepared, normReleasePlan);

  for (const Array &input : inputs) {
    inputPointers.push_back(allocate(input.bytes.size()));
    check(normCopyToDevice(device.context(), inputPointers.back(), input.bytes.data(),
                           input.bytes.size()));
  }
  for (NormTensor &output : outputTensors) {
    size_t bytes = 0;
    check(normPlanOutput(prepared, outputPointers.size(), &output));
    check(normTensorBytes(&output, &bytes));
    outputPointers.push_back(allocate(bytes));
  }
  workspace = allocate(workspaceBytes());
}

void *Execution::allocate(size_t bytes) {
  return memory.emplace_back(device.allocate(bytes)).get();
}

NormBuffers Execution::buffers() const {
  return {sizeof(NormBuffers),   uint32_t(inputPointers.size()),
          inputPointers.data(),  uint32_t(outputPointers.size()),
          outputPointers.data(), workspace,
          workspaceBytes()};
}

std::vector<Array> Execution::run() {
  NormBuffers bound = buffers();
  check(normPlanRun(plan.get(), &bound));
  std::vector<Array> outputs;
  for (auto [tensor, pointer] : llvm::zip_equal(outputTensors, outputPointers)) {
    Array &output = outputs.emplace_back(tensor);
    check(normCopyToHost(device.context(), output.bytes.data(), pointer, output.bytes.size()));
  }
  return outputs;
}

std::vector<float> Execution::time(size_t runs) {
  NormBuffers bound = buffers();
  std::vector<float> milliseconds(runs);
  check(normPlanTime(plan.get(), &bound, runs, milliseconds.data()));
  return milliseconds;
}

} // namespace normc
