"""Models that are missing or damaged, and their external data."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command import LFS_POINTER, RefusedError
from graphs import noise, single
from small_model import CPU, FILES, SHAPE, assert_runs, block


@pytest.mark.parametrize("name", ["gone.onnx", "gone.mlir", "gone.mlirbc", "gone.so"])
def test_missing_model(normc, graph, name):
    normc.refuses("run", name, *CPU, *FILES, saying=[name, "No such file"])


@pytest.mark.parametrize("name", ["bad.onnx", "bad.mlir", "bad.mlirbc", "bad.so", "bad.txt"])
@pytest.mark.parametrize("content", [b"", b"not a model\n", None], ids=["empty", "text", "folder"])
def test_malformed_model(normc, graph, name, content):
    Path(name).mkdir() if content is None else Path(name).write_bytes(content)
    normc.refuses("run", name, *CPU, *FILES, saying=[name])


@pytest.mark.parametrize("name", ["model.onnx", "model.mlirbc", "model.so"])
def test_truncated_model(normc, graph, name):
    normc("import", "model.onnx", "-o", "model.mlirbc")
    normc.compile("model.onnx", "cpu")
    whole = Path(name).read_bytes()
    for length in range(5, len(whole), len(whole) // 12):
        Path(name).write_bytes(whole[:length])
        normc.refuses("run", name, *CPU, *FILES, saying=[name])


def test_corrupt_onnx_never_ends_in_a_signal(normc):
    whole = single("Conv", SHAPE, (1, 3, 1, 1), pads=[1] * 4, strides=[2, 2]).model()
    whole, random = whole.SerializeToString(), np.random.default_rng(0)
    for position in range(0, len(whole), 2):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << random.integers(8)
        Path("damaged.onnx").write_bytes(damaged)
        try:
            normc("explain", "damaged.onnx", *CPU)
        except RefusedError:
            assert "damaged.onnx" in normc.stderr


@pytest.mark.parametrize(
    ("source", "cause"), [("nowhere", "nothing defines"), ("Relu2", "part of a cycle")]
)
def test_broken_edge(normc, source, cause):
    model = block().model()
    model.graph.node[0].input[0] = source
    normc.refuses_model(model, cause)


@pytest.mark.parametrize("name", ["bad.onnx", "bad.mlir", "bad.mlirbc", "bad.so"])
@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (LFS_POINTER, "git lfs pull")])
def test_placeholder_for_a_model(normc, graph, name, content, cause):
    Path(name).write_bytes(content)
    normc.refuses("run", name, *CPU, *FILES, saying=[name, cause])


def test_node_that_reads_itself(normc):
    model = single("Relu", (2,)).model()
    model.graph.node[0].input[0] = "Relu0"
    normc.refuses_model(model, "'Relu0' is part of a cycle")


def test_nodes_in_any_order(normc, graph):
    model = graph.model()
    model.graph.node.reverse()
    onnx.save(model, "model.onnx")
    assert_runs(normc, "model.onnx", graph)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2], "raw_data": bytes(7)}, "7 bytes of data, but float [2] needs 8"),
        ({"dims": [2], "raw_data": bytes(12)}, "needs 8"),
        ({"dims": [2], "float_data": [1, 2, 3]}, "needs 8"),
        ({"dims": [2], "int64_data": [1]}, "needs 8"),
        ({"dims": [2]}, "needs 8"),
        ({"dims": [2**29]}, "needs 2147483648"),
        ({"dims": [-1, -2], "raw_data": bytes(8)}, "negative size"),
    ],
)
def test_tensor_whose_data_does_not_match_its_size(normc, fields, cause):
    model = single("Add", (2,), (2,)).model()
    tensor = onnx.TensorProto(name="c0", data_type=onnx.TensorProto.FLOAT, **fields)
    model.graph.initializer[0].CopyFrom(tensor)
    normc.refuses_model(model, "'c0'", cause)


@pytest.fixture
def external(graph):
    """A model whose weights are in nested/weights.bin."""
    Path("nested").mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(graph.model(), "nested/model.onnx", **options)
    return "nested/model.onnx"


def test_external_data_is_read_anew(normc, graph, external):
    assert_runs(normc, external, graph)
    weights, graph.constants[0].raw_data = Path("nested/weights.bin"), noise(8, 3, 3, 3).tobytes()
    with weights.open("r+b") as file:
        file.write(graph.constants[0].raw_data)
    assert_runs(normc, external, graph)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "gone.bin", "No such file"),
        ("location", "../x.npy", "outside the model's folder"),
        ("location", "below/../../x.npy", "outside the model's folder"),
        ("location", "{folder}/x.npy", "outside the model's folder"),
        ("offset", "100000", "too few"),
        ("offset", "-1", "offset"),
        ("length", "4", "needs 864"),
    ],
)
def test_bad_external_data(normc, external, key, value, cause):
    model = onnx.load(external, load_external_data=False)
    [entry] = (each for each in model.graph.initializer[0].external_data if each.key == key)
    entry.value = value.format(folder=Path.cwd())
    Path(external).write_bytes(model.SerializeToString())
    normc.refuses_model(external, "'c0'", cause)


def test_external_data_that_is_a_git_lfs_pointer(normc, external):
    Path("nested/weights.bin").write_bytes(LFS_POINTER)
    normc.refuses_model(external, "weights.bin", "git lfs pull")


def test_external_data_that_links_out_of_the_folder(normc, external):
    Path("nested/weights.bin").rename("outside.bin")
    Path("nested/weights.bin").symlink_to("../outside.bin")
    normc.refuses_model(external, "outside.bin", "outside the model's folder")


def test_model_and_data_that_link_into_one_store(normc, graph, external):
    """As in the cache of a model hub."""
    Path("größe 1").mkdir()
    for name in ("model.onnx", "weights.bin"):
        Path("größe 1", name).symlink_to(Path("../nested", name))
    assert_runs(normc, "größe 1/model.onnx", graph)
