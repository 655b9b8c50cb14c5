#pragma once

#include "onnx.pb.h"

#include <random>

namespace normc {

/// Changes a model's fields, so that it still parses and mostly still connects.
class OnnxMutator {
public:
  OnnxMutator(onnx::ModelProto &model, unsigned seed)
      : model(model), graph(*model.mutable_graph()), generator(seed) {}

  void mutate();
  /// Takes an op type, an attribute, or a whole node with its constants.
  void borrowFrom(const onnx::GraphProto &donor);

private:
  int below(size_t count) { return int(generator() % count); }
  /// An element, which is added if there is none.
  template <class List> auto &pick(List *list) {
    if (list->empty())
      list->Add();
    return *list->Mutable(below(list->size()));
  }
  template <class List> void removeOne(List *list) {
    if (!list->empty())
      list->erase(list->begin() + below(list->size()));
  }
  template <class List, class Make> void mutateList(List *list, Make make);

  int64_t integer();
  float real();
  std::string valueName();

  void mutateAttribute(onnx::AttributeProto &attribute);
  void mutateTensor(onnx::TensorProto &tensor);
  void refill(onnx::TensorProto &tensor);
  void mutateInput(onnx::ValueInfoProto &input);
  void mutateEdges(onnx::NodeProto &node);
  void appendNode(onnx::NodeProto node, const onnx::GraphProto &donor);

  onnx::ModelProto &model;
  onnx::GraphProto &graph;
  std::mt19937 generator;
};

} // namespace normc
