#include "Import/TensorReader.h"

#include "Import/Refusal.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace mlir::norm::importer {
namespace {

/// Links are followed, since model hubs keep their downloads as links into a store.
std::string findDataFile(StringRef location, StringRef folder) {
  namespace path = llvm::sys::path;
  SmallString<128> relative(location);
  path::remove_dots(relative, /*remove_dot_dot=*/true);
  require(!relative.empty() && !location.contains('\0') && path::is_relative(relative) &&
              *path::begin(relative) != "..",
          "its external data '", location, "' lies outside the model's folder");
  SmallString<128> file(folder);
  path::append(file, relative);
  return std::string(file);
}

HostTensor readExternal(const onnx::TensorProto &proto, const Shape &shape, StringRef folder) {
  StringRef location;
  uint64_t offset = 0, length = HostTensor::checkedCount(shape) * widthOf(proto.data_type());
  for (const onnx::StringStringEntryProto &entry : proto.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if (entry.key() == "offset" || entry.key() == "length")
      require(!StringRef(entry.value()).getAsInteger(10, entry.key() == "offset" ? offset : length),
              "the ", entry.key(), " of its external data is '", entry.value(), "'");
  }
  std::string file = findDataFile(location, folder);
  llvm::sys::fs::file_status status;
  std::error_code error = llvm::sys::fs::status(file, status);
  require(!error, "cannot read its external data ", file, ": ", error.message());
  require(is_regular_file(status), "its external data ", file, " is not a file");
  require(offset <= status.getSize() && length <= status.getSize() - offset, "its external data ",
          file, " has ", status.getSize(), " bytes, too few for ", length, " at offset ", offset);
  auto slice = llvm::MemoryBuffer::getFileSlice(file, length, offset);
  require(bool(slice), "cannot read its external data ", file, ": ", slice.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> data = std::move(*slice);
  return {DataType(proto.data_type()), shape, data->getBuffer(), data};
}

/// Narrow types are listed in wide fields, one element in the low bytes of each entry.
template <class List> HostTensor readList(const List &list, DataType type, const Shape &shape) {
  auto data = std::make_shared<std::string>();
  for (const auto &entry : list)
    data->append(reinterpret_cast<const char *>(&entry), widthOf(type));
  return {type, shape, *data, data};
}

} // namespace

HostTensor readTensor(const onnx::TensorProto &proto, StringRef folder) try {
  using onnx::TensorProto;
  widthOf(proto.data_type());
  auto type = DataType(proto.data_type());
  Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == TensorProto::EXTERNAL)
    return readExternal(proto, shape, folder);
  if (proto.has_raw_data())
    return {type, shape, proto.raw_data()};
  switch (type) {
  case TensorProto::FLOAT:
    return readList(proto.float_data(), type, shape);
  case TensorProto::DOUBLE:
    return readList(proto.double_data(), type, shape);
  case TensorProto::INT64:
    return readList(proto.int64_data(), type, shape);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return readList(proto.uint64_data(), type, shape);
  default:
    return readList(proto.int32_data(), type, shape);
  }
} catch (const Refusal &refusal) {
  refuse("tensor '", proto.name(), "': ", refusal.what());
}

} // namespace mlir::norm::importer
