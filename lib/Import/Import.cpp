#include "Import/Import.h"

#include "Dialect/DeadOps.h"
#include "Import/ControlFlow.h"
#include "Import/GraphImporter.h"
#include "Import/Inlining.h"
#include "Import/Integers.h"
#include "Import/WireFields.h"
#include "NormDialect/Constants.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::norm {
namespace importer {
namespace {

/// Before parsing, which takes hundreds of bytes of memory for a node of two.
void limitNodes(StringRef bytes) {
  int nodes = 0;
  forEachMessage(bytes, onnx::ModelProto::kGraphFieldNumber, [&](StringRef graph) {
    forEachMessage(graph, onnx::GraphProto::kNodeFieldNumber, [&](StringRef) { ++nodes; });
  });
  forEachMessage(bytes, onnx::ModelProto::kFunctionsFieldNumber, [&](StringRef function) {
    ++nodes;
    forEachMessage(function, onnx::FunctionProto::kNodeFieldNumber, [&](StringRef) { ++nodes; });
  });
  require(nodes <= kMaxNodes, "its ", nodes, " nodes are past the limit of ", kMaxNodes);
}

/// Of an element in a library. Other types than these are only read on import.
int64_t compiledBytes(int32_t type, WeightWidth width) {
  using onnx::TensorProto;
  if (type != TensorProto::FLOAT && type != TensorProto::FLOAT16 && type != TensorProto::BFLOAT16)
    return 0;
  return width == WeightWidth::AsStored ? widthOf(type) : width == WeightWidth::Half ? 2 : 4;
}

/// Before any external data is read.
void limitWeights(const onnx::GraphProto &graph, WeightWidth width) {
  constexpr int64_t kMaxWeights = int64_t{1} << 30;
  int64_t weights = 0;
  uint64_t bytes = 0;
  for (const onnx::TensorProto &tensor : graph.initializer()) {
    Shape shape(tensor.dims().begin(), tensor.dims().end());
    if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
      continue;
    weights += countElements(shape);
    require(weights <= kMaxWeights, "tensor '", tensor.name(),
            "' takes the initializers past the limit of 2^30 elements");
    // One whose data is missing is refused for that, when it is read.
    if (tensor.external_data_size() > 0 || int64_t(tensor.ByteSizeLong()) >= countElements(shape))
      bytes += countElements(shape) * compiledBytes(tensor.data_type(), width);
  }
  require(bytes <= kMaxWeightBytes, "its weights would take ", bytes,
          " bytes, which is past the limit of 2 GB");
}

onnx::ModelProto readModel(StringRef bytes) {
  require(bytes.size() <= INT32_MAX, "the file is too large for protobuf");
  limitNodes(bytes);
  onnx::ModelProto proto;
  require(proto.ParseFromArray(bytes.data(), int(bytes.size())) && proto.has_graph(),
          "the file is not an ONNX model, or is truncated");
  require(proto.graph().output_size() > 0, "the model has no outputs");
  require(proto.graph().sparse_initializer_size() == 0, "sparse initializers are not supported");
  closeSubgraphs(*proto.mutable_graph()->mutable_node());
  for (onnx::FunctionProto &function : *proto.mutable_functions())
    closeSubgraphs(*function.mutable_node());
  inlineFunctions(proto);
  return proto;
}

/// Zero if the model names none for ONNX's own ops. Of several, ONNX takes the highest.
int64_t readOpset(const onnx::ModelProto &proto) {
  require(proto.opset_import_size() > 0, "the model names no opset; the file may be truncated");
  int64_t version = 0;
  for (const onnx::OperatorSetIdProto &opset : proto.opset_import()) {
    if (!opset.domain().empty() && opset.domain() != "ai.onnx")
      continue;
    require(opset.version() >= kOldestOpset, "the model has opset ", opset.version(),
            ", but normc reads ", kOldestOpset, " to ", kNewestOpset,
            "; convert it with onnx.version_converter");
    version = std::max(version, opset.version());
  }
  return version;
}

Shape inputShape(const onnx::ValueInfoProto &input, const InputShapes &shapes) {
  const onnx::TypeProto::Tensor &type = input.type().tensor_type();
  Shape declared =
      llvm::map_to_vector(type.shape().dim(), [](const onnx::TensorShapeProto::Dimension &size) {
        return size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value()
                                                             : ShapedType::kDynamic;
      });
  auto given = shapes.find(input.name());
  if (given == shapes.end()) {
    require(type.has_shape(), "it has no declared shape; give one with --shape");
    return declared;
  }
  require(!type.has_shape() || given->second.size() == declared.size(), "--shape gives ",
          toText(given->second), " but its declared shape is ", toText(declared));
  return given->second;
}

/// Makes a function of the model's own graph.
class ModelImporter {
public:
  /// Takes the data out of the initializers.
  ModelImporter(onnx::GraphProto &graph, ModelScope &model, ModuleOp module)
      : graph(graph), model(model), builder(model.builder), nodes(graph, model),
        port(onnx::NodeProto::default_instance(), model, {}) {
    builder.setInsertionPointToEnd(module.getBody());
    function = func::FuncOp::create(builder, "main", builder.getFunctionType({}, {}));
    builder.setInsertionPointToStart(function.addEntryBlock());
    nodes.consume(graph);
  }

  void import(const InputShapes &shapes) {
    std::vector<ScheduledNode> schedule = scheduleNodes(graph);
    for (const onnx::ValueInfoProto &input : graph.input())
      if (!nodes.isInitializer(input.name()))
        addInput(input, shapes);
    for (const std::string &name : llvm::make_first_range(shapes))
      require(llvm::is_contained(inputNames, name), "--shape names '", name,
              "', but the inputs are '", llvm::join(inputNames, "', '"), "'");
    finishFunction(nodes.import(schedule));
  }

private:
  void locate(StringRef name) { builder.setLoc(NameLoc::get(builder.getStringAttr(name))); }

  Value castIntegers(Value tensor, Type element) {
    return port.buildTyped<CastIntegersOp>(tensorType(tensor).clone(element), tensor);
  }

  void addInput(const onnx::ValueInfoProto &input, const InputShapes &shapes) try {
    require(input.type().has_tensor_type(), "it is not a tensor");
    const int32_t type = input.type().tensor_type().elem_type();
    const Type element = toPortType(type, builder);
    Shape shape = inputShape(input, shapes);
    require(shape.size() <= NORM_MAX_RANK, "its rank is above the limit of ", int{NORM_MAX_RANK});
    locate(input.name());
    Value argument =
        function.front().addArgument(RankedTensorType::get(shape, element), builder.getLoc());
    model.sizes.recordSizes(argument, model.sizes.sizesOf(argument));
    if (!element.isFloat() && type != onnx::TensorProto::INT8)
      argument = castIntegers(argument, builder.getF32Type());
    nodes.define(input.name(), {argument, DataType(type)});
    inputNames.push_back(input.name());
  } catch (const Refusal &refusal) {
    refuse("input '", input.name(), "': ", refusal.what());
  }

  Value addOutput(StringRef name, Item &item) try {
    locate(name);
    const Type element = toPortType(item.type(), builder);
    if (element.isFloat())
      return port.numbers(item);
    if (item.holdsCodes() && item.type() == onnx::TensorProto::INT8)
      return scaledCodes(item);
    for (int64_t index = 0; item.host && index < item.host->count(); ++index)
      require(std::abs(item.host->number(index)) < 0x1p24,
              "it has integers past the limit of 2^24");
    const Value numbers = port.numbers(item);
    return item.type() == onnx::TensorProto::INT8
               ? port.rounded(numbers, plainInt8(builder.getContext()))
               : castIntegers(numbers, element);
  } catch (const Refusal &refusal) {
    refuse("output '", name, "': ", refusal.what());
  }

  void finishFunction(Items outputs) {
    auto named = [&](StringRef name) {
      return builder.getDictionaryAttr(
          NamedAttribute(NormDialect::kNameAttribute, builder.getStringAttr(name)));
    };
    SmallVector<Value> results;
    SmallVector<DictionaryAttr> resultNames;
    for (auto [output, item] : llvm::zip_equal(graph.output(), outputs)) {
      results.push_back(addOutput(output.name(), item));
      resultNames.push_back(named(output.name()));
    }
    func::ReturnOp::create(builder, results);
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), ValueRange(results)));
    function.setAllArgAttrs(llvm::map_to_vector(inputNames, named));
    function.setAllResultAttrs(resultNames);
    // Sizes were worked out for every tensor, in case a Shape node asked.
    eraseDeadOps(function);
  }

  const onnx::GraphProto &graph;
  ModelScope &model;
  ImplicitLocOpBuilder &builder;
  GraphImporter nodes;
  /// Builds the conversions of the inputs and outputs.
  Node port;
  func::FuncOp function;
  SmallVector<StringRef> inputNames;
};

} // namespace
} // namespace importer

OwningOpRef<ModuleOp> importOnnx(std::unique_ptr<llvm::MemoryBuffer> file,
                                 const InputShapes &shapes, WeightWidth width,
                                 MLIRContext &context) try {
  context.loadDialect<NormDialect, func::FuncDialect>();
  onnx::ModelProto proto = importer::readModel(file->getBuffer());
  importer::limitWeights(proto.graph(), width);
  importer::ModelScope model(context);
  model.path = file->getBufferIdentifier();
  file.reset();
  model.opset = importer::readOpset(proto);
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  importer::ModelImporter(*proto.mutable_graph(), model, *module).import(shapes);
  return module;
} catch (const importer::Refusal &refusal) {
  if (*refusal.what() == 0)
    return nullptr;
  InFlightDiagnostic error = emitError(UnknownLoc::get(&context)) << StringRef(refusal.what());
  for (const auto &[node, reason] : refusal.blamed)
    error.attachNote(NameLoc::get(StringAttr::get(&context, node))) << reason;
  return nullptr;
}

} // namespace mlir::norm
