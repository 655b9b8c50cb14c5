"""ONNX's own tests, for the ops that normc reads. A refusal must be listed, and none be wrong."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import RefusedError
from graphs import run_onnxruntime
from onnx import numpy_helper, version_converter

DATA = Path("/usr/share/libonnx-testdata/data")
COMPUTED = {
    "Add", "AveragePool", "Cast", "Concat", "Conv", "ConvTranspose", "DequantizeLinear", "Div",
    "Flatten", "HardSwish", "Identity", "InstanceNormalization", "LeakyRelu", "MaxPool", "Mul",
    "PRelu", "Pad", "QuantizeLinear", "Relu", "Reshape", "Resize", "Sigmoid", "Squeeze", "Sub",
    "Tanh", "Unsqueeze", "Upsample",
}  # fmt: skip
FOLDED = {"Ceil", "Constant", "Floor", "Gather", "Slice", "Sqrt", "Transpose"}
# What a test's name has in it, and the cause that normc must give.
REFUSALS = {
    "cubic": "'cubic' is not supported",
    "tf_crop_and_resize|tf_half_pixel": "coordinate_transformation_mode",
    # Opset 6 lined slopes up with the channels, which the version converter overlooks.
    "PReLU_.d_multiparam": "cannot broadcast",
}
# The suite aligns corners with the size before it is rounded down. PyTorch and ONNX Runtime do not.
DISPUTED = "test_resize_downsample_scales_linear_align_corners"


def read_tensors(folder, kind):
    return [onnx.load_tensor(file) for file in sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))]


def is_claimed(model):
    types = {port.type.tensor_type.elem_type for port in model.graph.output}
    types |= {port.type.tensor_type.elem_type for port in model.graph.input[:1]}
    used = {node.op_type for node in model.graph.node}
    return used <= COMPUTED | FOLDED and types <= {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16}


def find_cases():
    files = [*DATA.glob("node/*/model.onnx"), *DATA.glob("pytorch-converted/*/model.onnx")]
    cases = [file.parent for file in sorted(files) if is_claimed(onnx.load(file))]
    absent = pytest.mark.skip(reason="libonnx-testdata is not installed")
    return [pytest.param(case, id=case.name) for case in cases] or [pytest.param(0, marks=absent)]


@pytest.mark.parametrize("folder", find_cases())
def test_gives_the_published_result(normc, folder):
    model = onnx.load(folder / "model.onnx")
    if model.opset_import[0].version < 9:
        model = version_converter.convert_version(model, 9)
    inputs = read_tensors(folder, "input")
    # The suite feeds everything at run time, where exporters write shapes and scales as constants.
    fed = 0 if any(node.op_type in FOLDED for node in model.graph.node) else 1
    for port, tensor in zip(model.graph.input[fed:], inputs[fed:], strict=False):
        tensor.name = port.name
        model.graph.initializer.append(tensor)
    arrays = [numpy_helper.to_array(tensor) for tensor in inputs[:fed]]
    for pattern, cause in REFUSALS.items():
        if re.search(pattern, folder.name):
            with pytest.raises(RefusedError, match=cause):
                normc.run(model, arrays)
            return
    published = map(numpy_helper.to_array, read_tensors(folder, "output"))
    references = run_onnxruntime(model, arrays) if folder.name == DISPUTED else published
    for result, reference in zip(normc.run(model, arrays), references, strict=True):
        # The suite's own tolerances.
        np.testing.assert_allclose(result, reference, rtol=1e-3, atol=1e-7, strict=True)
