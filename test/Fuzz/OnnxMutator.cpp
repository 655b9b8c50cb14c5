#include "OnnxMutator.h"

#include <cmath>

namespace normc {

using onnx::AttributeProto;
using onnx::TensorProto;

int64_t OnnxMutator::integer() {
  constexpr int64_t kExtremes[]{INT64_MIN, INT64_MIN + 1, INT64_MAX, INT32_MIN, INT32_MAX};
  switch (below(8)) {
  case 0:
    return kExtremes[below(std::size(kExtremes))];
  case 1:
    return ((int64_t{1} << below(63)) - below(2)) * (below(4) == 0 ? -1 : 1);
  case 2:
    return -below(7);
  default:
    return below(7);
  }
}

float OnnxMutator::real() {
  constexpr float kSpecial[]{NAN, INFINITY, -INFINITY, 1e-45F, 3e38F, -0.F, 0.5F, 1.F / 6, 1e-5F};
  return below(2) == 0 ? kSpecial[below(std::size(kSpecial))] : float(integer());
}

std::string OnnxMutator::valueName() {
  switch (below(8)) {
  case 0:
    return "";
  case 1:
  case 2:
    return pick(graph.mutable_input()).name();
  case 3:
  case 4:
    return pick(graph.mutable_initializer()).name();
  default:
    return pick(pick(graph.mutable_node()).mutable_output());
  }
}

template <class List, class Make> void OnnxMutator::mutateList(List *list, Make make) {
  switch (below(5)) {
  case 0:
    return removeOne(list);
  case 1:
    *list->Add() = make();
    return;
  default:
    auto value = make();
    pick(list) = value;
  }
}

void OnnxMutator::mutateAttribute(AttributeProto &attribute) {
  constexpr const char *kWords[]{"SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET",  "constant",
                                 "reflect",    "edge",       "wrap",  "nearest", "linear"};
  switch (attribute.type()) {
  case AttributeProto::INT:
    return attribute.set_i(integer());
  case AttributeProto::FLOAT:
    return attribute.set_f(real());
  case AttributeProto::STRING:
    return attribute.set_s(kWords[below(std::size(kWords))]);
  case AttributeProto::INTS:
    return mutateList(attribute.mutable_ints(), [&] { return integer(); });
  case AttributeProto::FLOATS:
    return mutateList(attribute.mutable_floats(), [&] { return real(); });
  case AttributeProto::TENSOR:
    return mutateTensor(*attribute.mutable_t());
  default:
    attribute.set_type(AttributeProto::AttributeType(below(AttributeProto::INTS + 1)));
  }
}

/// Makes the data agree with the shape again, unless that is huge.
void OnnxMutator::refill(TensorProto &tensor) {
  constexpr double kMostElements = 512;
  double count = 1;
  for (int64_t size : tensor.dims())
    count *= double(size);
  if (!(count >= 0 && count <= kMostElements))
    return;
  tensor.clear_raw_data();
  tensor.mutable_float_data()->Resize(tensor.data_type() == TensorProto::FLOAT ? count : 0, 1);
  tensor.mutable_double_data()->Resize(tensor.data_type() == TensorProto::DOUBLE ? count : 0, 1);
  tensor.mutable_int64_data()->Resize(tensor.data_type() == TensorProto::INT64 ? count : 0, 1);
  bool isListed = tensor.float_data_size() + tensor.double_data_size() + tensor.int64_data_size();
  tensor.mutable_int32_data()->Resize(isListed ? 0 : count, 1);
}

void OnnxMutator::mutateTensor(TensorProto &tensor) {
  switch (below(8)) {
  case 0:
    tensor.set_data_type(below(TensorProto::BFLOAT16 + 2));
    return refill(tensor);
  case 1:
  case 2:
    mutateList(tensor.mutable_dims(), [&] { return integer(); });
    return refill(tensor);
  default:
    if (tensor.external_data_size() > 0)
      pick(tensor.mutable_external_data()).set_value(std::to_string(integer()));
    else if (tensor.data_type() == TensorProto::FLOAT)
      pick(tensor.mutable_float_data()) = real();
    else if (tensor.data_type() == TensorProto::INT64)
      pick(tensor.mutable_int64_data()) = integer();
    else
      pick(tensor.mutable_int32_data()) = int32_t(integer());
  }
}

void OnnxMutator::mutateInput(onnx::ValueInfoProto &input) {
  onnx::TypeProto::Tensor &type = *input.mutable_type()->mutable_tensor_type();
  if (below(8) == 0)
    return type.set_elem_type(below(TensorProto::BFLOAT16 + 2));
  mutateList(type.mutable_shape()->mutable_dim(), [&] {
    onnx::TensorShapeProto::Dimension size;
    if (below(4) != 0)
      size.set_dim_value(integer());
    return size;
  });
}

void OnnxMutator::mutateEdges(onnx::NodeProto &node) {
  switch (below(8)) {
  case 0:
    return mutateList(node.mutable_output(), [&] { return "v" + std::to_string(generator()); });
  case 1:
    *graph.add_output()->mutable_name() = valueName();
    return;
  default:
    mutateList(node.mutable_input(), [&] { return valueName(); });
  }
}

void OnnxMutator::mutate() {
  constexpr int kOldestOpset = 9, kOpsets = 18;
  switch (below(12)) {
  case 0:
    return pick(model.mutable_opset_import()).set_version(kOldestOpset + below(kOpsets));
  case 1:
    return removeOne(pick(graph.mutable_node()).mutable_attribute());
  case 2:
  case 3:
    return mutateEdges(pick(graph.mutable_node()));
  case 4:
  case 5:
    return mutateInput(pick(graph.mutable_input()));
  case 6:
  case 7:
  case 8:
    return mutateTensor(pick(graph.mutable_initializer()));
  default:
    mutateAttribute(pick(pick(graph.mutable_node()).mutable_attribute()));
  }
}

/// It reads the first output, which it then gives. Its other inputs are its own constants, or
/// else values of this graph.
void OnnxMutator::appendNode(onnx::NodeProto node, const onnx::GraphProto &donor) {
  std::string suffix = std::to_string(generator());
  onnx::ValueInfoProto &output = pick(graph.mutable_output());
  int reader = below(4) == 0 ? below(node.input_size() + 1) : 0;
  for (int index = 0; index < node.input_size(); ++index) {
    auto constant =
        std::find_if(donor.initializer().begin(), donor.initializer().end(),
                     [&](const TensorProto &tensor) { return tensor.name() == node.input(index); });
    if (index == reader) {
      node.set_input(index, output.name());
    } else if (constant != donor.initializer().end()) {
      node.set_input(index, constant->name() + suffix);
      (*graph.add_initializer() = *constant).set_name(node.input(index));
    } else if (!node.input(index).empty()) {
      node.set_input(index, valueName());
    }
  }
  for (std::string &name : *node.mutable_output())
    name += suffix;
  output.set_name(pick(node.mutable_output()));
  *graph.add_node() = std::move(node);
}

void OnnxMutator::borrowFrom(const onnx::GraphProto &donor) {
  if (donor.node_size() == 0)
    return;
  onnx::NodeProto node = donor.node(below(donor.node_size()));
  switch (below(4)) {
  case 0:
    return pick(graph.mutable_node()).set_op_type(node.op_type());
  case 1:
    *pick(graph.mutable_node()).add_attribute() = pick(node.mutable_attribute());
    return;
  default:
    appendNode(std::move(node), donor);
  }
}

} // namespace normc
