"""Past a stated limit, a model is refused for that reason and not for a lack of memory."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import BUILD, assert_close, save, shape_option
from graphs import Graph, floats, single
from small_model import CPU


@pytest.fixture(autouse=True)
def _cap_memory(normc, monkeypatch):
    normc.memory_cap = 2 * 10**9
    # Each thread reserves address space of its own.
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_rank(normc):
    normc.check(single("Relu", (1,) * 7 + (3,)))
    normc.refuses_model(single("Relu", (1,) * 9).model(), "'x0'", "limit of 8")
    normc.refuses_model(single("Add", (1,), (1,) * 9).model(), "'c0'", "limit of 8")
    normc.refuses_model(single("Reshape", (1,), [1] * 9).model(), "Reshape0", "8")
    normc.refuses_model(single("Unsqueeze", (1,) * 8, [0]).model(), "Unsqueeze0", "8")


@pytest.mark.parametrize("count", [200_001, 30_000_000])
def test_node_count(normc, count):
    # Protobuf merges messages that follow each other, so each of these adds a node.
    one_more = onnx.ModelProto(graph={"node": [{}]}).SerializeToString()
    model = single("Relu", (2,)).model().SerializeToString()
    Path("model.onnx").write_bytes(model + one_more * (count - 1))
    normc.refuses_model("model.onnx", f"{count} nodes", "limit of 200000")


def test_long_chain(normc):
    graph = Graph()
    x = graph.input((1, 2, 3), dynamic=(0, 2))
    for _ in range(10_000):
        x = graph.op("LeakyRelu", x, alpha=-1.0)
    assert_close(normc.run(graph.model(), graph.inputs), [abs(graph.inputs[0])])


def test_deep_nest_of_skips(normc):
    graph = Graph()
    skips = [graph.input(floats([[[1, -2]]]))]
    for _ in range(5000):
        skips.append(graph.op("LeakyRelu", skips[-1], alpha=-1.0))
    x = skips.pop()
    for skip in reversed(skips):
        x = graph.op("Add", x, skip)
    assert normc.run(graph.model(), graph.inputs)[0].tolist() == [[[5001, 9998]]]


def test_file_size(normc):
    os.truncate(save(single("Relu", (2,)).model()), 2**31)
    normc.refuses_model("model.onnx", "limit of 2 GB")


def test_tensor_size(normc):
    model = save(single("Relu", (1, 1), dynamic=(0, 1)).model())
    normc("explain", model, *CPU, *shape_option("x0", (2**22, 2**22)))
    normc.refuses("explain", model, *CPU, *shape_option("x0", (2**22, 2**22 + 1)), saying=["2^44"])
    growth = single("Resize", (1, 1, 2, 2), None, floats([1, 1, 2**23, 2**23]))
    normc.refuses_model(growth.model(), "Resize0", "2^44")


def test_tensor_that_is_within_the_limit_but_not_the_memory(normc):
    model = save(single("Relu", (1,), dynamic=(0,)).model())
    normc.refuses("bench", model, *CPU, *shape_option("x0", [2**32]), saying=["memory"])


def model_with_external_weights(count, elements):
    """They all share one file."""
    graph = Graph()
    x = graph.input((1,))
    for _ in range(count):
        x = graph.op("Add", x, floats(0))
    for tensor in graph.constants:
        tensor.dims.append(elements)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
    Path("weights.bin").touch()
    os.truncate("weights.bin", 4 * elements)
    return save(graph.model())


def test_weights_that_share_one_file(normc):
    normc.refuses_model(model_with_external_weights(100, 2**26), "'c16'", "limit of 2^30")


def test_weights_that_no_library_holds(normc):
    model = model_with_external_weights(1, 537_500_000)
    normc.refuses_model(model, "2150000000 bytes", "limit of 2 GB")
    # In f16 they would fit, so they are looked for.
    Path("weights.bin").unlink()
    normc.refuses("explain", model, *CPU, "--precision=f16", saying=["weights.bin"])


# A child's peak starts at its parent's, so a small process starts the compiler.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.mark.parametrize(
    ("layers", "precision"), [(1, "f32"), (64, "f32"), (64, "f16"), (6000, "f32")]
)
def test_compiling_holds_few_copies_of_the_weights(normc, layers, precision):
    graph, weight_bytes = Graph(), 2**28
    side = int((weight_bytes / 4 / layers) ** 0.5)
    x = graph.input((1, side))
    for layer in range(layers):
        x = graph.op("MatMul", x, np.full((side, side), 1 + layer, np.float32))
        x = graph.op("Relu", graph.op("Mul", x, graph.random(side)))
    options = (*CPU, "--precision", precision, "-o", "model.so")
    command = [sys.executable, "-Sc", PRINT_PEAK, BUILD / "bin" / "normc", "compile"]
    environment = os.environ | {"NORM_CACHE_DIR": "cache"}
    peak = int(subprocess.check_output([*command, save(graph.model()), *options], env=environment))
    assert peak <= 2.5 * weight_bytes + 150e6
    for file in [*Path().rglob("*.so"), Path("model.onnx")]:
        file.unlink()


@pytest.mark.parametrize("shape", [[2**27 + 1], [2**20, 2**20], [2**62, 2**62]])
def test_folding_of_one_constant(normc, shape):
    graph = Graph()
    graph.op("Add", graph.input((1,)), graph.op("ConstantOfShape", shape))
    normc.refuses_model(graph.model(), "ConstantOfShape0", "limit")


def test_a_huge_broadcast_of_constants_is_left_to_the_run(normc):
    graph = Graph()
    square = graph.op("Mul", graph.random(2**15, 1), graph.random(2**15))
    graph.op("Add", graph.input((1,)), square)
    assert [step["fused"] for step in normc.steps(graph.model())] == [["mul", "add"]]


def test_folding_that_doubles(normc):
    graph = Graph()
    x = graph.value(np.ones(1024))
    for _ in range(40):
        x = graph.op("Concat", x, x, axis=0)
    normc.refuses_model(graph.model(), "Concat", "2^27")


def test_copies_of_one_weight(normc):
    graph = Graph()
    x, weight = graph.input((1,)), graph.value(graph.random(2**20))
    for _ in range(1000):
        x = graph.op("Div", graph.op("Reshape", weight, [-1]), x)
    normc.refuses_model(graph.model(), "2^27")


def test_arithmetic_on_dynamic_sizes(normc):
    graph = Graph()
    x = graph.input((2,), dynamic=(0,))
    sizes = graph.op("Mul", graph.op("Shape", x), np.arange(2, 1002))
    for _ in range(1000):
        sizes = graph.op("Mul", sizes, sizes)
    graph.op("Reshape", x, graph.op("Gather", sizes, [0]))
    normc.refuses_model(graph.model(), "2^18")
