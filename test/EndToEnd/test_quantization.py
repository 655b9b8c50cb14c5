import numpy as np
import pytest
from command import assert_close, everywhere
from graphs import Graph, case_name, floats, noise, single
from onnx import TensorProto, helper

bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16).type

SCALES = (1 / 16, 0.1, 0.0123, 3.7)


def around_every_code(scale):
    """Each code, each tie and its two neighbours, and values that saturate."""
    steps = floats(np.arange(-300, 300, 0.5)) * floats(scale)
    values = [np.nextafter(steps, -np.inf), steps, np.nextafter(steps, np.inf)]
    return np.stack(values).reshape(1, 3, 30, 40)


def rounded(graph, x, *quantization):
    codes = graph.op("QuantizeLinear", x, *quantization)
    return graph.op("DequantizeLinear", codes, *quantization)


@everywhere
def test_equals_onnxruntime_on_all_codes(normc, target):
    graph, results = Graph(), []
    for scale in map(floats, SCALES):
        x = graph.input(around_every_code(scale))
        for zero in map(np.int8, (0, -128, 37)):
            codes = graph.input(np.arange(-128, 128, dtype=np.int8).reshape(1, 4, 8, 8))
            results.append(graph.op("DequantizeLinear", codes, scale, zero))
            results.append(graph.op("QuantizeLinear", x, scale, zero))
        results += [rounded(graph, x, scale, zero) for zero in (None, np.uint8(131), np.int8(-5))]
    normc.check(graph, *results, targets=[target], limit=0)


EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)
HALVES = EVERY_HALF[np.abs(EVERY_HALF) < 100]


@everywhere
@pytest.mark.parametrize("opset", [21, 23])
def test_divides_by_an_f16_scale_as_onnxruntime_does(normc, target, opset):
    graph = Graph(opset)
    x = graph.input(HALVES)
    results = [
        graph.op("QuantizeLinear", source, np.float16(scale), np.int8(3))
        for scale in SCALES
        for source in (x, HALVES)
    ]
    # Integers that are constant cannot be outputs.
    results[1::2] = [
        graph.op("DequantizeLinear", codes, np.float16(1), np.int8(3)) for codes in results[1::2]
    ]
    normc.check(graph, *results, targets=[target], limit=0)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("scale_type", "precision"),
    [(np.float16, None), (np.float16, np.float32), (np.float32, np.float16), (bfloat16, None)],
)
def test_divides_in_the_scales_type_or_as_precision_says(normc, scale_type, precision, is_constant):
    graph, cases = Graph(23), {}
    division = precision or scale_type
    named = {"precision": helper.np_dtype_to_tensor_dtype(np.dtype(precision))} if precision else {}
    for scale in map(scale_type, SCALES):
        values = around_every_code(scale)
        x = values if is_constant else graph.input(values)
        y = graph.op("QuantizeLinear", x, scale, np.int8(0), **named)
        codes = np.rint(floats(values.astype(division) / division(scale))).clip(-128, 127)
        if is_constant:
            cases[graph.op("DequantizeLinear", y, floats(1))] = codes
        else:
            cases[y] = codes.astype(np.int8)
    assert_close(normc.run(graph.model(*cases), graph.inputs), cases.values(), limit=0)


def test_folds_quantised_constants(normc):
    graph = Graph()
    op, codes = graph.op, np.arange(-128, 128, dtype=np.int8).reshape(4, 8, 8)
    folded = [
        op("DequantizeLinear", codes, floats(SCALES), np.int8([0, 1, -3, 100]), axis=0),
        op("DequantizeLinear", codes.view(np.uint8), graph.random(8), np.uint8(range(8))),
        op("DequantizeLinear", np.int32([-100000, 7, 2**24 + 1]), floats(1e-3)),
        rounded(graph, around_every_code(0.1), floats(0.1), np.int8(3)),
        rounded(graph, around_every_code(0.1), floats(0.1)),
    ]
    x = graph.input(floats(0))
    normc.check(graph, *(op("Add", x, value) for value in folded), limit=0)


@everywhere
def test_norm_between_quantisers_is_one_int8_call(normc, target):
    graph = Graph()
    codes = graph.input((noise(2, 20, 4, 6, 5) * 30).clip(-128, 127).astype(np.int8))
    x = graph.op("DequantizeLinear", codes, floats(0.05), np.int8(3))
    graph.op("QuantizeLinear", graph.op("LeakyRelu", graph.norm(x, 20)), floats(0.02), np.int8(-9))
    [result], [expected] = normc.run(graph.model(), graph.inputs, target), graph.expected()
    assert np.abs(result.astype(int) - expected).max() <= 1
    calls = [step for step in normc.steps(graph.model()) if step["op"] != "convert_layout"]
    assert [(step["op"], step["dtype"]) for step in calls] == [("instance_norm", "int8")]


SHAPE = (1, 2, 3, 3)
REFUSED = [
    (single("QuantizeLinear", SHAPE, floats([1, 2, 3]), np.int8([0, 0, 0])), "one scale"),
    (single("QuantizeLinear", SHAPE, floats(0), np.int8(0)), "positive"),
    (single("QuantizeLinear", SHAPE, floats(1), precision=TensorProto.INT8, opset=23), "divide"),
    (single("DequantizeLinear", SHAPE, floats(1)), "integer codes"),
    (single("Relu", np.zeros(SHAPE, np.int8)), "integers"),
]


@pytest.mark.parametrize(("graph", "cause"), REFUSED, ids=case_name)
def test_refuses_near_miss(normc, graph, cause):
    normc.refuses_model(graph.model(), graph.nodes[-1].name, cause)
