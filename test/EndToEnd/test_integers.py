"""Integers and truths at the ports and inside a model, and sizes that become values."""

import numpy as np
import onnx
import pytest
from command import assert_close, everywhere, ops
from graphs import Graph, floats, noise, single
from onnx import TensorProto
from PIL import Image

LOWEST = np.iinfo(np.int64).min


def assert_same(normc, graph, target, *options):
    for result, expected in zip(
        normc.run(graph.model(), graph.inputs, target, *options), graph.expected(), strict=True
    ):
        np.testing.assert_array_equal(result, expected, strict=True)


@everywhere
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "int64"])
def test_arithmetic_wraps_and_rounds_as_the_type_does(normc, target, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(
        max(limits.min, -(2**22)), min(limits.max, 2**22), 300, dtype
    )
    graph = Graph()
    given, seven = graph.input(x), np.array(7, dtype)
    doubled = graph.op("Add", given, given)
    graph.op("Sub", graph.op("Div", doubled, seven), graph.op("Mod", given, seven))
    [y] = normc.run(graph.model(), [x], target, "--precision", "bf16")
    np.testing.assert_array_equal(y, np.trunc((x + x) / 7).astype(dtype) - x % seven, strict=True)


@everywhere
@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
def test_labels_keep_every_digit(normc, target, precision):
    graph = Graph()
    scores = np.zeros((2, 5000, 3), np.float32)
    scores[:, 4097, 0], scores[:, 257:, 1], scores[0, 2049, 2] = 3, 1, 2
    logits = graph.op("Conv", graph.input(scores), np.ones((5000, 1, 1), np.float32), group=5000)
    labels = graph.op("Transpose", graph.op("ArgMax", logits, axis=1, keepdims=0))
    table = np.arange(5000, dtype=np.int32) * 3 + 1
    graph.op("Concat", graph.op("Gather", table, labels), np.int32([[70001, 5]]), axis=0)
    assert_same(normc, graph, target, "--precision", precision)


def test_a_nan_wins_argmax_as_in_pytorch(normc):
    x = floats([[1, np.nan, 5, np.nan], [-np.inf] * 4])
    [y] = normc.run(single("ArgMax", x, axis=1, keepdims=0).model(), [x])
    assert y.tolist() == [1, 0]


def test_a_result_that_f32_cannot_hold_is_never_a_near_miss(normc):
    x = np.int64([4095, 4097, -5000])
    graph = Graph()
    given = graph.input(x)
    graph.op("Mod", graph.op("Mul", given, given), np.int64(10))
    assert normc.run(graph.model(), [x])[0].tolist() == [5, LOWEST, LOWEST]


@pytest.mark.parametrize("value", [256, -1, 0.5])
def test_a_file_must_fit_an_integer_input(normc, value):
    onnx.save(single("Identity", np.uint8([1])).model(), "model.onnx")
    np.save("x.npy", [value])
    normc.refuses(
        "run", "model.onnx", "-i", "x.npy", "-o", "y.npy", saying=["x.npy", "from 0 to 255"]
    )


def test_a_picture_goes_in_and_out_as_uint8(normc):
    picture = np.random.default_rng(0).integers(0, 256, (1, 6, 7, 3), np.uint8)
    graph = Graph()
    x = graph.op("Div", graph.op("Cast", graph.input(picture), to=TensorProto.FLOAT), floats(255))
    brighter = graph.op("Clip", graph.op("Mul", x, floats(400.3)), floats(0), floats(255))
    graph.op("Cast", brighter, to=TensorProto.UINT8)
    Image.fromarray(picture[0]).save("in.png")
    assert ops(normc.steps(graph.model())) == ["cast_integers", "formula", "cast_integers"]
    normc("run", "model.onnx", "--device", "cpu", "-i", "in.png", "-o", "out.png")
    np.testing.assert_array_equal(Image.open("out.png"), graph.expected()[0][0])


@everywhere
def test_masks(normc, target):
    graph = Graph()
    x, keep = graph.input((2, 3, 8)), graph.input(noise(3, 1) > 0)
    chosen = graph.op(
        "Xor", graph.op("Or", graph.op("Greater", x, floats(0.5)), graph.op("IsNaN", x)), keep
    )
    picked = graph.op("Where", graph.op("Not", chosen), x, floats(-np.inf))
    graph.op("IsInf", graph.op("Slice", picked, [1], [7], [2]))
    assert_same(normc, graph, target)
    assert_close(normc.run(graph.model(chosen), graph.inputs, target), graph.expected(chosen), 0)


@everywhere
def test_sizes_become_values(normc, target):
    graph = Graph()
    op, x = graph.op, graph.input((2, 3, 5, 7), dynamic=(0, 2, 3))
    shape = op("Shape", x)
    width, count = (
        op("Gather", shape, 3),
        op("ReduceProd", op("Slice", shape, [2], [4]), keepdims=0),
    )
    n = op("Cast", count, to=TensorProto.FLOAT)
    unbiased = op("Mul", x, op("Sqrt", op("Div", n, op("Sub", n, floats(1)))))
    columns = op("Range", op("Sub", width, 1), -1, -2)
    results = (
        unbiased,
        op("Gather", x, columns, axis=3),
        shape,
        op("Cast", columns, to=TensorProto.FLOAT),
    )
    normc.check(graph, *results, targets=[target])
