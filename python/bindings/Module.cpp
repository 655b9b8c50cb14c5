#include "Bindings.h"

#include <cstring>

using namespace normc::python;

namespace {

template <class Thrown> void translateError(const std::exception_ptr &thrown, void *type) try {
  std::rethrow_exception(thrown);
} catch (const Thrown &error) {
  // A message may quote a name that is not UTF-8.
  nb::object message = nb::steal(
      PyUnicode_DecodeUTF8(error.what(), Py_ssize_t(std::strlen(error.what())), "replace"));
  PyErr_SetObject(static_cast<PyObject *>(type), message.ptr());
}

} // namespace

NB_MODULE(_runtime, module) {
  // Other libraries' globals may hold a model until after the interpreter has ended.
  nb::set_leak_warnings(false);
  PyObject *error = PyErr_NewExceptionWithDoc(
      "normc.Error", "A model cannot be compiled, loaded or run.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translateError<Error>, error);
  PyObject *unsupported = PyErr_NewException("normc._runtime.Unsupported", error, nullptr);
  module.attr("Unsupported") = nb::handle(unsupported);
  nb::register_exception_translator(translateError<Unsupported>, unsupported);
  module.attr("VERSION") = NORM_VERSION;
  module.attr("ALIGNMENT") = int{NORM_ALIGNMENT};
  bindModels(module);
  bindOps(module);
  bindDlpack(module);
  bindScans(module);
  bindSystem(module);
  bindVolumes(module);
}
