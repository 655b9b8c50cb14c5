"""Arithmetic that would overflow f16 stays f32 inside an f16 network."""

import numpy as np
import pytest
from command import NETWORK_ERROR, assert_close, everywhere
from graphs import Graph, floats


def hand_written_norm(graph, x):
    """Along rows, which no core op covers."""
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[3]))
    variance = graph.op("ReduceMean", graph.op("Pow", centred, floats(2)), axes=[3])
    return graph.op("Div", centred, graph.op("Sqrt", graph.op("Add", variance, floats(1e-12))))


def hand_written_softmax(graph, x):
    powers = graph.op("Exp", graph.op("Mul", x, floats(0.02)))
    return graph.op("Div", powers, graph.op("ReduceSum", powers, [1]))


def large_sum(graph, x):
    return graph.op("Div", graph.op("ReduceSum", graph.op("Relu", x), [1, 2, 3]), floats(1e4))


@everywhere
@pytest.mark.parametrize("middle", [hand_written_norm, hand_written_softmax, large_sum])
def test_between_convolutions(normc, middle, target):
    graph = Graph()
    x = graph.op("Conv", graph.input(graph.random(1, 4, 16, 16) * 200), graph.random(8, 4, 1, 1))
    y = middle(graph, x)
    graph.op("Conv", y, graph.random(4, 1 if middle is large_sum else 8, 1, 1))
    results = normc.run(graph.model(), graph.inputs, target, "--precision", "f16")
    assert_close(results, graph.expected(), NETWORK_ERROR["f16"])
    steps = normc.steps(graph.model(), "--precision", "f16")
    last = [step for step in steps if step["op"] == "div"][-1]
    assert "f16" in {step["dtype"] for step in steps[steps.index(last) : -1]}


@everywhere
def test_box_decoding(normc, target):
    graph = Graph()
    op = graph.op
    deltas = op("Conv", graph.input((1, 4, 6, 6)), graph.random(4, 4, 1, 1) / 2)
    deltas = op("Reshape", op("Transpose", deltas, perm=[0, 2, 3, 1]), [1, -1, 4])
    anchors = np.abs(graph.random(1, 36, 2)) * 5e4
    centres = op("Add", op("Mul", op("Slice", deltas, [0], [2], [2]), anchors), anchors * 2)
    sizes = op("Mul", op("Exp", op("Slice", deltas, [2], [4], [2])), anchors)
    op("Concat", op("Sub", centres, sizes), op("Add", centres, sizes), axis=2)
    results = normc.run(graph.model(), graph.inputs, target, "--precision", "f16")
    assert_close(results, graph.expected(), NETWORK_ERROR["f16"])


@everywhere
def test_input_is_scaled_before_it_is_rounded(normc, target):
    graph = Graph()
    x = graph.op("Div", graph.input(graph.random(1, 4, 6, 6) * 1e6), floats(1e6))
    graph.op("Conv", x, graph.random(4, 4, 1, 1))
    results = normc.run(graph.model(), graph.inputs, target, "--precision", "f16")
    assert_close(results, graph.expected(), NETWORK_ERROR["f16"])
