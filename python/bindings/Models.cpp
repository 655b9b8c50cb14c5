#include "Bindings.h"

namespace normc::python {
namespace {

void bindContext(nb::module_ &module) {
  nb::class_<Context>(module, "Context")
      .def(
          "__init__",
          [](Context *self, bool cuda, int32_t ordinal) {
            new (self) Context(cuda ? NORM_CUDA : NORM_CPU, ordinal);
          },
          "cuda"_a, "ordinal"_a, WithoutGil())
      .def_prop_ro("name", [](Context &self) { return self.use(normDeviceName); })
      .def_prop_ro("summary", [](Context &self) { return self.use(normDeviceSummary); })
      .def_prop_ro("arch", [](Context &self) { return self.use(normDeviceArch); })
      .def(
          "set_option",
          [](Context &self, const char *name, const char *value) {
            check(self.use([&](NormContext *raw) { return normSetOption(raw, name, value); }));
          },
          "name"_a, "value"_a, WithoutGil())
      .def(
          "copy_to_device",
          [](Context &self, Address device, Address host, size_t bytes) {
            check(self.use([&](NormContext *raw) {
              return normCopyToDevice(raw, pointer(device), pointer(host), bytes);
            }));
          },
          "device"_a, "host"_a, "size"_a, WithoutGil())
      .def(
          "copy_to_host",
          [](Context &self, Address host, Address device, size_t bytes) {
            check(self.use([&](NormContext *raw) {
              return normCopyToHost(raw, pointer(host), pointer(device), bytes);
            }));
          },
          "host"_a, "device"_a, "size"_a, WithoutGil())
      .def(
          "digest",
          [](Context &self, Address spans, uint32_t count, Address result, Address stream) {
            check(self.use([&](NormContext *raw) {
              return normDigest(raw, pointerTo<NormSpan>(spans), count, pointerTo<uint64_t>(result),
                                pointer(stream));
            }));
          },
          "spans"_a, "count"_a, "result"_a, "stream"_a, WithoutGil());

  nb::class_<Memory>(module, "Memory")
      .def(nb::init<std::shared_ptr<Context>, size_t>(), "context"_a, "size"_a, WithoutGil())
      .def_prop_ro("address", &Memory::address)
      .def_ro("size", &Memory::bytes);
}

/// If the program's handler of Ctrl-C raises nothing, the run starts again.
void runPlan(const Plan &plan, const std::vector<Address> &inputs,
             const std::vector<Address> &outputs, Address workspace, Address stream) {
  auto finishes = [&] {
    const nb::gil_scoped_release released;
    return plan.run(inputs, outputs, workspace, stream);
  };
  while (!finishes())
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
}

void bindLibrary(nb::module_ &module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", [](const Port &self) { return nb::bytes(self.name.c_str()); })
      .def_prop_ro("shape", &Port::shape)
      .def_prop_ro("type", [](const Port &self) { return self.tensor.type; })
      .def_prop_ro("layout", [](const Port &self) { return self.tensor.layout; })
      .def_prop_ro("scale", [](const Port &self) { return self.tensor.scale; })
      .def_prop_ro("zero_point", [](const Port &self) { return self.tensor.zeroPoint; });

  nb::class_<Library>(module, "Library")
      .def(
          "__init__",
          [](Library *self, const nb::bytes &content, const nb::bytes &name) {
            const std::string_view bytes(content.c_str(), content.size());
            const std::string text = name.c_str();
            const nb::gil_scoped_release released;
            new (self) Library(bytes, text);
          },
          "content"_a, "name"_a)
      .def_prop_ro("description",
                   [](const Library &self) { return normModelDescription(self.handle.get()); })
      .def_ro("inputs", &Library::inputs, nb::rv_policy::copy)
      .def_ro("outputs", &Library::outputs, nb::rv_policy::copy);

  nb::class_<Plan>(module, "Plan")
      .def(nb::init<std::shared_ptr<Context>, const Library &, const std::vector<Shape> &, bool>(),
           "context"_a, "library"_a, "shapes"_a, "converts"_a = true, WithoutGil())
      .def_ro("workspace_bytes", &Plan::workspaceBytes)
      .def_ro("output_shapes", &Plan::outputShapes)
      .def("run", &runPlan, "inputs"_a, "outputs"_a, "workspace"_a, "stream"_a);
}

} // namespace

void bindModels(nb::module_ &module) {
  bindContext(module);
  bindLibrary(module);
}

} // namespace normc::python
