"""ONNX's own tests, for the ops that normc claims. A refusal must be listed, and none be wrong."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from command import BUILD, ROOT, TOOLCHAIN, RefusedError
from graphs import run_onnxruntime
from onnx import TensorProto, numpy_helper, version_converter

DATA = TOOLCHAIN / "share/onnx/onnx/backend/test/data"
TABLE = (ROOT / "docs" / "onnx-ops.md").read_text()
# Whether each op can run on tensors.
CLAIMED = {op: bool(runs) for op, runs in re.findall(r"^\| (\w+) \| (yes|) \|", TABLE, re.M)}
# The first float input that exporters write as a constant. Those of integers always are.
FIRST_CONSTANT = {
    "Resize": 1,
    "Upsample": 1,
    "Pad": 1,
    "Range": 0,
    "Dropout": 1,
    "Loop": 0,
    "QLinearConv": 1,
}
# What a test's name has in it, and the cause that normc must give.
REFUSALS = {
    # They are random.
    "training_dropout(?!_zero)": "training mode",
    # Opset 6 lined slopes up with the channels, which the version converter overlooks.
    "PReLU_.d_multiparam": "cannot broadcast",
}
# The suite aligns corners with the size before it is rounded down. PyTorch and ONNX Runtime do not.
DISPUTED = "test_resize_downsample_scales_(linear|cubic)_align_corners"
# The ops whose integers are data, and not sizes or axes, and how many of their inputs are that.
OPS_OF_INTEGERS = """
Abs Add And ArgMax ArgMin Cast Clip ConvInteger DequantizeLinear Div Equal Gather GatherElements
GatherND Greater GreaterOrEqual Less LessOrEqual MatMulInteger Max MaxPool Min Mod Mul Neg Not Or
Pow QuantizeLinear RoiAlign Sign Sub Trilu Where Xor
"""
INTEGER_DATA = dict.fromkeys(OPS_OF_INTEGERS.split(), 3) | {"QLinearConv": 1, "QLinearMatMul": 1}


def read_tensors(folder, kind):
    return [onnx.load_tensor(file) for file in sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))]


def element_type(port):
    return port.type.tensor_type.elem_type


def ops_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from ops_of(attribute.g)


def has_our_types(model):
    others = {TensorProto.DOUBLE, TensorProto.STRING, TensorProto.UINT32, TensorProto.UINT64}
    return not others & {element_type(port) for port in [*model.graph.input, *model.graph.output]}


def find_cases():
    """The folders of the cases in the types that normc takes, and of the others."""
    taken, others = [], []
    for file in sorted([*DATA.glob("node/*/model.onnx"), *DATA.glob("pytorch-converted/*/*.onnx")]):
        model = onnx.load(file)
        ports = [*model.graph.input, *model.graph.output]
        # Other ports are sequences. The suite's files hold bfloat16 as truncated uint16.
        is_readable = not {*map(element_type, ports)} & {
            TensorProto.UNDEFINED,
            TensorProto.BFLOAT16,
        }
        if is_readable and all(op in CLAIMED for op in ops_of(model.graph)):
            (taken if has_our_types(model) else others).append(file.parent)
    return taken, others


CASES, OTHER_CASES = find_cases()
needs_suite = pytest.mark.skipif(not CASES, reason="libonnx-testdata is not installed")


def listed_cause(folder):
    return next((cause for name, cause in REFUSALS.items() if re.search(name, folder.name)), None)


def load_case(folder):
    """The suite feeds everything at run time, where exporters write shapes as constants."""
    model = onnx.load(folder / "model.onnx")
    if model.opset_import[0].version < 7:
        model = version_converter.convert_version(model, 7)
    graph, arrays = model.graph, []
    fed = min(
        FIRST_CONSTANT.get(node.op_type, len(graph.input)) if CLAIMED[node.op_type] else 0
        for node in [node for node in graph.node if node.op_type != "Constant"] or graph.node
    )
    for index, tensor in enumerate(read_tensors(folder, "input")):
        is_real = tensor.data_type in (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
        if index < fed and (is_real or index < INTEGER_DATA.get(graph.node[0].op_type, 0)):
            arrays.append(numpy_helper.to_array(tensor))
        else:
            tensor.name = graph.input[index].name
            graph.initializer.append(tensor)
    return model, arrays


def check_case(normc, folder):
    model, arrays = load_case(folder)
    references = map(numpy_helper.to_array, read_tensors(folder, "output"))
    if re.match(DISPUTED, folder.name):
        references = run_onnxruntime(model, arrays)
    for result, reference in zip(normc.run(model, arrays), references, strict=True):
        # The suite's own tolerances.
        np.testing.assert_allclose(result, reference, rtol=1e-3, atol=1e-7, strict=True)


@needs_suite
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_gives_the_published_result(normc, folder):
    if cause := listed_cause(folder):
        with pytest.raises(RefusedError, match=cause):
            check_case(normc, folder)
    else:
        check_case(normc, folder)


@needs_suite
@pytest.mark.parametrize("folder", OTHER_CASES, ids=lambda folder: folder.name)
def test_other_types_are_right_or_refused_by_name(normc, folder):
    try:
        check_case(normc, folder)
    except RefusedError:
        types = r"(uint32|uint64|double|string)\b"
        assert re.search("|".join(filter(None, [types, listed_cause(folder)])), normc.stderr)


@needs_suite
def test_the_suite_was_found(record_property):
    cases = [folder for folder in CASES if folder.parent.name == "node"]
    accepted = [folder for folder in cases if not listed_cause(folder)]
    record_property("accepted", f"{len(accepted)} of {len(cases)}")
    assert len(accepted) > 500


def test_op_table_is_the_importers():
    table = subprocess.check_output([BUILD / "bin" / "onnx-op-table"], text=True)
    assert table == TABLE, "docs/onnx-ops.md is stale; run ./dev build update-onnx-ops"
