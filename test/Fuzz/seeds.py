"""Writes the fuzzers' first inputs into FOLDER/onnx and FOLDER/npy."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

SUITE = Path(__file__).parents[2] / ".toolchain/share/onnx/onnx/backend/test/data/node"
LARGEST_SEED = 4096

# What ONNX's own tests lack: arithmetic on dynamic sizes, quantisation, and newer or rarer ops.
GRAPHS = [
    """(float[N, 6] x) => (float[] y) {
      a, b = own.Halves <along = 1> (x)
      y = com.microsoft.FusedMatMul <transB = 1> (a, b)
    }
    <domain: "own"> Halves <along: int = 0> (x) => (a, b) {
      a, b = Split <axis: int = @along, num_outputs = 2> (x)
    }""",
    """(float[N, 4, H, 6] x) => (float[] y) <int64[3] picks = {0, -1, 2}> {
      a = Gather <axis = 2> (x, picks)
      b = DepthToSpace <blocksize = 2> (a)
      y = Einsum <equation = "...ij,...kj->...ik"> (b, b)
    }""",
    """(float[N, 4, H, W] x) => (float[] y)
    <int64[2] axes = {2, 3}, int64[1] two = {2}, int64[1] zero = {0}, int64[3] rest = {0, 2, -1}> {
      shape = Shape(x)
      spatial = Gather(shape, axes)
      doubled = Mul(spatial, two)
      real = Cast <to = 1> (doubled)
      floored = Floor(real)
      whole = Cast <to = 7> (floored)
      leading = Slice(shape, zero, two)
      sizes = Concat <axis = 0> (leading, whole)
      large = Resize(x, , , sizes)
      grouped = Reshape(large, rest)
      y = Reshape(grouped, sizes)
    }""",
    """(float[N, 2, 4, 4] x) => (float[] y)
    <float scale = {0.1}, int8 zero = {0}, int8[2, 2, 1, 1] codes = {1, 2, 3, 4},
     float[2] pair = {1, 2}> {
      q = QuantizeLinear(x, scale, zero)
      d = DequantizeLinear(q, scale, zero)
      filter = DequantizeLinear <axis = 0> (codes, pair)
      c = Conv(d, filter)
      g = GroupNormalization <num_groups = 2> (c, pair, pair)
      y = LpNormalization <axis = 1, p = 2> (g)
    }""",
    """(float[1, 2, 8, 8] x, float[R, 5] boxes) => (float[] y) {
      y = MaxRoiPool <pooled_shape = [2, 2], spatial_scale = 0.5> (x, boxes)
    }""",
    """(float[1, 2, 4, 4] x) => (float[] y) <float[2] pair = {1, 2}> {
      n = Normalize_TRT <acrossSpatial = 0, channelShared = 0, eps = 0.001,
                         weights = [1.0, 2.0]> (x)
      y = InstanceNormalization_TRT <epsilon = 0.001, scales = [1.0, 2.0], bias = [1.0, 2.0]> (n)
    }""",
]


def listed(tensor: onnx.TensorProto, name: str) -> onnx.TensorProto:
    """With its elements in a list, where the mutator finds them."""
    values = numpy_helper.to_array(tensor).flatten()
    return helper.make_tensor(name, tensor.data_type, tensor.dims, values)


def suite_models() -> Iterator[onnx.ModelProto]:
    """Each with its first input fed and the others constant, and again with all constant."""
    for file, fed in itertools.product(sorted(SUITE.glob("*/model.onnx")), (1, 0)):
        model = onnx.load(file)
        inputs = sorted(file.parent.glob("test_data_set_0/input_*.pb"))
        if all(port.type.HasField("tensor_type") for port in model.graph.input):
            for port, data in zip(model.graph.input[fed:], inputs[fed:], strict=True):
                if data.stat().st_size <= LARGEST_SEED:
                    model.graph.initializer.append(listed(onnx.load_tensor(data), port.name))
            model.opset_import[0].version = max(model.opset_import[0].version, 7)
            yield model


def parse(graph: str) -> onnx.ModelProto:
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> seed {graph}')


def with_external_data(folder: Path) -> onnx.ModelProto:
    model = parse("(float[4] x) => (float[] y) { y = Add(x, weights) }")
    (folder / "weights.bin").write_bytes(bytes(64))
    weights = model.graph.initializer.add(
        name="weights", dims=[4], data_type=onnx.TensorProto.FLOAT, data_location="EXTERNAL"
    )
    for key, value in {"location": "weights.bin", "offset": "16", "length": "16"}.items():
        weights.external_data.add(key=key, value=value)
    return model


def main(folder: Path) -> None:
    for kind in ("onnx", "npy"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    models = [*suite_models(), *map(parse, GRAPHS), with_external_data(folder)]
    for index, model in enumerate(models):
        if model.ByteSize() <= LARGEST_SEED:
            (folder / "onnx" / f"seed{index}").write_bytes(model.SerializeToString())
    forms = itertools.product(["<f2", ">f4", "<f8", "?", ">i2", "<u8"], [(), (0, 2), (2, 3, 2)])
    for index, (dtype, shape) in enumerate(forms):
        with (folder / "npy" / f"seed{index}").open("wb") as file:
            array = np.ones(shape, dtype, "F" if index % 2 else "C")
            np.save(file, array)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
