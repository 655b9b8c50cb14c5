"""Builds small ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

NEWEST_OPSET = onnx.defs.onnx_opset_version()


def run_onnxruntime(model, inputs):
    """Node by node: its fusions would change where quantised models round."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def floats(values):
    return np.array(values, np.float32)


def random_boxes(count, images, extent):
    """Some are upside down or outside the image, and half end exactly between two pixels."""
    random = np.random.default_rng(count)
    corners = random.uniform(-0.2 * extent, 1.2 * extent, (count, 4))
    corners[::2] = np.round(corners[::2] / 8) * 8
    corners[count // 4 :] = np.sort(corners[count // 4 :].reshape(-1, 2, 2), 1).reshape(-1, 4)
    return floats(np.column_stack([random.integers(images, size=count), corners]))


class Graph:
    """Values are names. A node is called as its result is: "Conv0", then "Relu1"."""

    def __init__(self, opset=17):
        self.opset = opset
        self.inputs, self.ports, self.nodes, self.constants = [], [], [], []
        self._random = np.random.default_rng(opset)

    def random(self, *shape):
        return self._random.standard_normal(shape).astype(np.float32)

    def input(self, value, *, dynamic=(), name=None):
        """`value` is an array, or the shape of a random one."""
        value = self.random(*value) if isinstance(value, tuple) else value
        name = name or f"x{len(self.inputs)}"
        sizes = [f"{name}.{axis}" if axis in dynamic else n for axis, n in enumerate(value.shape)]
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.ports.append(helper.make_tensor_value_info(name, element, sizes))
        self.inputs.append(value)
        return name

    def value(self, operand):
        """Anything but a name or None becomes an initializer."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def op(self, op_type, *operands, name=None, **attributes):
        name = name or f"{op_type}{len(self.nodes)}"
        inputs = [self.value(operand) for operand in operands]
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def norm(self, x, channels, **attributes):
        scale, bias = self.random(channels), self.random(channels)
        return self.op("InstanceNormalization", x, scale, bias, **attributes)

    def model(self, *outputs):
        """By default, the last node gives the only output."""
        results = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", self.ports, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def expected(self, *outputs):
        return run_onnxruntime(self.model(*outputs), self.inputs)


def single(op_type, x, *operands, opset=17, dynamic=(), **attributes):
    """A graph of one node. Tuples are the shapes of a random input and of random constants."""
    graph = Graph(opset)
    constants = [graph.random(*each) if isinstance(each, tuple) else each for each in operands]
    graph.op(op_type, graph.input(x, dynamic=dynamic), *constants, **attributes)
    return graph


def case_name(value):
    """For pytest's ids."""
    if isinstance(value, Graph):
        node = value.nodes[-1]
        return "-".join([node.op_type, str(value.opset), *(each.name for each in node.attribute)])
    return None
