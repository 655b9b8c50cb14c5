#include "Bindings.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

namespace normc::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// By NormType.
constexpr std::array<nb::dlpack::dtype, 10> kTypes{{{uint8_t(Code::Float), 32, 1},
                                                    {uint8_t(Code::Float), 16, 1},
                                                    {uint8_t(Code::Bfloat), 16, 1},
                                                    {uint8_t(Code::Int), 8, 1},
                                                    {uint8_t(Code::Int), 32, 1},
                                                    {uint8_t(Code::UInt), 8, 1},
                                                    {uint8_t(Code::Int), 16, 1},
                                                    {uint8_t(Code::UInt), 16, 1},
                                                    {uint8_t(Code::Int), 64, 1},
                                                    {uint8_t(Code::Bool), 8, 1}}};

/// Holds another library's tensor.
struct View {
  nb::ndarray<nb::ro> array;

  Shape shape() const { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

  NormType type() const {
    const auto *found = std::ranges::find(kTypes, array.dtype());
    return found == kTypes.end() ? -1 : NormType(found - kTypes.begin());
  }

  bool isContiguous() const {
    int64_t stride = 1;
    for (size_t axis = array.ndim(); axis-- > 0; stride *= int64_t(array.shape(axis)))
      if (array.shape(axis) != 1 && array.stride(axis) != stride)
        return array.size() == 0;
    return true;
  }
};

/// The start of what NumPy's `__array_struct__` points to. Python 3.10's stable ABI has no buffers.
struct ArrayInterface {
  int two, rank;
  char kind;
  int itemBytes, flags;
  intptr_t *shape, *strides;
  void *data;

  /// NumPy clears the flags of an array of records.
  bool isContiguous() const {
    intptr_t stride = itemBytes;
    for (int axis = rank - 1; axis >= 0; stride *= shape[axis--])
      if (shape[axis] != 1 && strides[axis] != stride)
        return std::find(shape, shape + rank, 0) != shape + rank;
    return true;
  }
};

Address addressOf(nb::handle array) {
  const auto capsule = nb::cast<nb::capsule>(array.attr("__array_struct__"));
  const auto &fields = *static_cast<const ArrayInterface *>(capsule.data());
  if (!fields.isContiguous())
    throw nb::value_error("the array is not contiguous");
  return reinterpret_cast<Address>(fields.data);
}

nb::ndarray<nb::array_api> share(const Memory &memory, const std::vector<size_t> &shape,
                                 NormType type, int deviceType, int ordinal) {
  return {pointer(memory.address()), shape.size(), shape.data(), nb::find(memory), nullptr,
          kTypes.at(type),           deviceType,   ordinal};
}

} // namespace

void bindDlpack(nb::module_ &module) {
  nb::class_<View>(module, "View")
      .def(nb::init<nb::ndarray<nb::ro>>(), "capsule"_a.noconvert())
      .def_prop_ro("address",
                   [](const View &self) { return reinterpret_cast<Address>(self.array.data()); })
      .def_prop_ro("shape", &View::shape)
      .def_prop_ro("type", &View::type)
      .def_prop_ro("is_contiguous", &View::isContiguous);
  module.def("address_of", addressOf, "array"_a);
  module.def("share", share, "memory"_a, "shape"_a, "type"_a, "device_type"_a, "ordinal"_a);
}

} // namespace normc::python
