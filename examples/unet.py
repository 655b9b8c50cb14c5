"""Writes a small nnU-Net with random weights as unet.onnx, and an input for it as volume.npy."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTHS = (32, 64, 128)
CLASSES = 3


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def weight(self, *shape: int, mean: float = 0) -> str:
        name = f"weight{len(self.weights)}"
        values = self.random.normal(mean, 0.1, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def node(self, op_type: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        node = helper.make_node(op_type, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return name

    def block(self, name: str, x: str, inputs: int, outputs: int, stride: int = 1) -> str:
        filters, bias = self.weight(outputs, inputs, 3, 3, 3), self.weight(outputs)
        x = self.node("Conv", f"{name}.conv", x, filters, bias, pads=[1] * 6, strides=[stride] * 3)
        scale, shift = self.weight(outputs, mean=1), self.weight(outputs)
        x = self.node("InstanceNormalization", f"{name}.norm", x, scale, shift)
        return self.node("LeakyRelu", f"{name}.relu", x)

    def stage(self, name: str, x: str, inputs: int, outputs: int, stride: int = 1) -> str:
        x = self.block(f"{name}.0", x, inputs, outputs, stride)
        return self.block(f"{name}.1", x, outputs, outputs)


def unet() -> onnx.ModelProto:
    """The batch and the sides are dynamic. Sides must be multiples of 4."""
    builder, x, channels, skips = Builder(), "volume", 1, []
    for level, width in enumerate(WIDTHS):
        x = builder.stage(f"encoder{level}", x, channels, width, stride=2 if level else 1)
        skips.append(x)
        channels = width
    for level in reversed(range(len(WIDTHS) - 1)):
        width = WIDTHS[level]
        filters = builder.weight(WIDTHS[level + 1], width, 2, 2, 2)
        x = builder.node("ConvTranspose", f"up{level}", x, filters, strides=[2] * 3)
        x = builder.node("Concat", f"join{level}", x, skips[level], axis=1)
        x = builder.stage(f"decoder{level}", x, 2 * width, width)
    builder.node("Conv", "logits", x, builder.weight(CLASSES, WIDTHS[0], 1, 1, 1))

    def port(name: str, channels: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", channels, *"dhw"])

    inputs, outputs = [port("volume", 1)], [port("logits", CLASSES)]
    graph = helper.make_graph(builder.nodes, "unet", inputs, outputs, builder.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=64, help="of the volume; a multiple of 4")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    onnx.save(unet(), arguments.folder / "unet.onnx")
    shape = (1, 1, *[arguments.side] * 3)
    volume = np.random.default_rng(1).standard_normal(shape, np.float32)
    np.save(arguments.folder / "volume.npy", volume)


if __name__ == "__main__":
    main()
