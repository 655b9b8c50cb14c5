// Each file adds its part to normc._runtime, which python/normc/_runtime.pyi describes.
#pragma once

#include "Handles.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace normc::python {

namespace nb = nanobind;
using namespace nb::literals;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bindModels(nb::module_ &module);
void bindOps(nb::module_ &module);
void bindDlpack(nb::module_ &module);
void bindScans(nb::module_ &module);
void bindSystem(nb::module_ &module);
void bindVolumes(nb::module_ &module);

} // namespace normc::python
