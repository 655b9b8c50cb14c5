"""Files with functions or control flow, and those that ONNX Runtime's tools save."""

import numpy as np
import onnx
import onnxruntime
import pytest
from command import assert_close, ops
from graphs import Graph, floats, noise, run_onnxruntime
from onnx import parser
from onnxruntime import quantization

HEAD = '<ir_version: 10, opset_import: ["": 18, "own": 1]> model (float[N, 4] x) => (float[N, 4] y)'
OWN = '<domain: "own", opset_import: ["": 18, "own": 1]>'


def with_functions(body, *functions):
    return parser.parse_model(f"{HEAD} {{ {body} }}" + "".join(OWN + each for each in functions))


def test_functions_are_inlined(normc):
    model = with_functions(
        """a, unused = own.Block <slope = 0.5> (x)
           b, c = own.Block (a)
           d = own.Bound (b)
           y = Add (c, d)""",
        """Block <slope: float = 0.25> (x) => (y, a) {
             a = LeakyRelu <alpha: float = @slope> (x)
             y = own.Leak <leak: float = @slope> (a)
           }""",
        "Leak <leak> (x) => (y) { y = LeakyRelu <alpha: float = @leak> (x) }",
        """Bound <leak> (x, low) => (y) {
             a = LeakyRelu <alpha: float = @leak> (x)
             y = Clip (a, low)
           }""",
    )
    inputs = [noise(3, 4)]
    assert_close(normc.run(model, inputs), run_onnxruntime(model, inputs))


def test_overloads_are_told_apart(normc):
    model = with_functions(
        "y = own.F (x)", *(f"F (x) => (y) {{ y = {op} (x) }}" for op in ("Tanh", "Relu", "Exp"))
    )
    for function, overload in zip(model.functions, "abc", strict=True):
        function.overload = overload
    model.graph.node[0].overload = "b"
    assert ops(normc.steps(model)) == ["relu"]


def test_an_op_inside_a_function_is_named(normc):
    model = with_functions("y = own.F (x)", "F (x) => (found) { found = NonZero (x) }")
    normc.refuses_model(model, "NonZero (node 'y/found')")


def test_endless_functions_are_refused(normc):
    normc.refuses_model(with_functions("y = own.F (x)", "F (x) => (y) { y = own.F (x) }"), "itself")
    doubling = [
        f"F{n} (x) => (y) {{ a = own.F{n + 1} (x) y = own.F{n + 1} (a) }}" for n in range(40)
    ]
    normc.refuses_model(with_functions("y = own.F0 (x)", *doubling), "past the limit")


def test_branches_and_loops_are_resolved(normc):
    model = with_functions(
        """columns = Shape <start = 1> (x)
           four = Constant <value = int64[1] {4}> ()
           fits = Equal (columns, four)
           y = If (fits) <
             then_branch = taken () => (float[N, 4] a) { a = own.Thrice <leak = 0.5> (x) },
             else_branch = other () => (float[N, 4] b) { b = Det (x) }>""",
        """Thrice <leak> (x) => (y) {
             count = Constant <value = int64 {3}> ()
             y = Loop (count, , x) <body = step (i, on, z) => (next, w) {
               next = Identity (on)
               real = Cast <to = 1> (i)
               sum = Sum (z, x, real)
               w = LeakyRelu <alpha: float = @leak> (sum)
             }>
           }""",
    )
    x = expected = noise(3, 4)
    for trip in range(3):
        expected = np.maximum(expected + x + trip, (expected + x + trip) / 2)
    assert_close(normc.run(model, [x]), [expected])


def test_control_flow_that_cannot_be_decided_is_refused(normc):
    branch = "a () => (float[N, 4] a) { a = Relu (x) }"
    on_data = f"c = IsNaN (x) y = If (c) <then_branch = {branch}, else_branch = {branch}>"
    normc.refuses_model(with_functions(on_data), "(If)", "known on import")
    body = "b (int64 i, bool c, float[N, 4] z) => (bool c, float[N, 4] z) {}"
    normc.refuses_model(with_functions(f'y = Loop ("", "", x) <body = {body}>'), "past the limit")


def small_unet():
    graph = Graph()
    op, x = graph.op, graph.input((1, 8, 16, 16))

    def convolve(x, inputs):
        return op(
            "Conv", x, graph.random(16, inputs, 3, 3) / inputs, graph.random(16), pads=[1] * 4
        )

    skip = op("Relu", convolve(x, 8))
    low = op("LeakyRelu", convolve(op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), 16))
    up = op("Resize", low, None, floats([1, 1, 2, 2]))
    joined = op("Add", convolve(op("Concat", up, skip, axis=1), 32), skip)
    gated = op("Mul", joined, op("Sigmoid", op("GlobalAveragePool", joined)))
    rows = op("Flatten", op("AveragePool", gated, kernel_shape=[4, 4], strides=[4, 4]))
    hidden = op("Gemm", rows, graph.random(32, 256) / 16, graph.random(32), transB=1)
    op("MatMul", hidden, graph.random(32, 32) / 6)
    model = graph.model()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return onnx.shape_inference.infer_shapes(model), graph.inputs


@pytest.mark.parametrize("way", ["QUInt8", "QInt8", "dynamic"])
def test_quantised_by_onnxruntime(normc, way):
    model, inputs = small_unet()
    if way == "dynamic":
        quantization.quantize_dynamic(model, "int8.onnx", weight_type=quantization.QuantType.QUInt8)
    else:
        samples = iter([{"x0": inputs[0]}])
        reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})()
        # Without VNNI, ONNX Runtime's own sums saturate unless the weights have seven bits.
        quantization.quantize_static(
            model,
            "int8.onnx",
            reader,
            quant_format=quantization.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType[way],
        )
        assert sum("int8" in step["fused"] for step in normc.steps("int8.onnx")) == 3
    assert {"QLinearConv", "ConvInteger"} & {
        node.op_type for node in onnx.load("int8.onnx").graph.node
    }
    assert_close(normc.run("int8.onnx", inputs), run_onnxruntime("int8.onnx", inputs), 5e-3)


def optimised(graph):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "optimised.onnx"
    model = graph.model()
    for port in model.graph.output:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load("optimised.onnx")


ACTIVATIONS = {
    "relu": lambda op, x: op("Relu", x),
    "tanh": lambda op, x: op("Tanh", x),
    "sigmoid": lambda op, x: op("Sigmoid", x),
    "leaky_relu": lambda op, x: op("LeakyRelu", x, alpha=0.3),
    "hard_sigmoid": lambda op, x: op("HardSigmoid", x, alpha=0.4, beta=0.3),
    "clip": lambda op, x: op("Clip", x, floats(-1), floats(2)),
    "silu": lambda op, x: op("Mul", x, op("Sigmoid", x)),
    "gelu": lambda op, x: op(
        "Mul",
        op("Mul", x, op("Add", op("Erf", op("Div", x, floats(2**0.5))), floats(1))),
        floats(0.5),
    ),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_optimised_by_onnxruntime(normc, name):
    graph = Graph()
    op, activate = graph.op, ACTIVATIONS[name]
    x = activate(
        op, op("Conv", graph.input((2, 3, 5, 5)), graph.random(4, 3, 3, 3), graph.random(4))
    )
    x = activate(op, op("Gemm", op("Flatten", x), graph.random(36, 6) / 6, graph.random(6)))
    op("Mul", op("MatMul", op("Transpose", x), x), floats(0.5))
    model = optimised(graph)
    assert "com.microsoft" in {node.domain for node in model.graph.node}
    assert_close(normc.run(model, graph.inputs), graph.expected())
    steps = normc.steps(model)
    assert sum(name in step["fused"] for step in steps) == 2


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("BiasGelu", [(5,)], {}),
        ("FastGelu", [(5,)], {}),
        ("FastGelu", [], {}),
        ("QuickGelu", [], {}),
        ("FusedConv", [(4, 3, 1, 1), (4,), (2, 4, 5, 5)], {"activation": "Relu"}),
        ("FusedMatMul", [(2, 3, 4, 5)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    ],
)
def test_node_of_onnxruntime(normc, op, operands, attributes):
    graph = Graph()
    constants = [graph.random(*shape) for shape in operands]
    graph.op(op, graph.input((2, 3, 5, 5)), *constants, domain="com.microsoft", **attributes)
    model = graph.model()
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert_close(normc.run(model, graph.inputs), run_onnxruntime(model, graph.inputs))
