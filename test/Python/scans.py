"""Small segmentation networks, each as a normc model and as a PyTorch function."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx
from graphs import Graph

import normc


class Network:
    """A lopsided filter makes logits depend on the mirroring, and a norm on the whole window."""

    def __init__(self, rank, *, channels=2, classes=3, seed=0):
        random = np.random.default_rng(seed)
        self.rank, self.channels = rank, channels
        self.filter = random.standard_normal((classes, channels, *[3] * rank), np.float32)
        self.scale, self.bias = random.uniform(0.5, 1, (2, classes)).astype(np.float32)

    def __call__(self, x):
        from torch import from_numpy
        from torch.nn import functional

        convolve = functional.conv3d if self.rank == 3 else functional.conv2d
        x = convolve(x, from_numpy(self.filter).to(x), padding=1)
        scale, bias = (from_numpy(each).to(x) for each in (self.scale, self.bias))
        return functional.instance_norm(x, None, None, scale, bias)

    def model(self, device="cpu", *, shape=None, dtype=np.float32):
        """Without a shape, the batch and the patch are dynamic."""
        graph = Graph()
        dynamic = () if shape else (0, *range(2, 2 + self.rank))
        x = graph.input(
            np.zeros(shape or (1, self.channels, *[4] * self.rank), dtype), dynamic=dynamic
        )
        x = graph.op("Conv", x, self.filter.astype(dtype), pads=[1] * 2 * self.rank)
        graph.op("InstanceNormalization", x, self.scale.astype(dtype), self.bias.astype(dtype))
        return compile_graph(graph, device)


def compile_graph(graph, device="cpu", *outputs):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(graph.model(*outputs), Path(folder, "model.onnx"))
        return normc.compile(Path(folder, "model.onnx"), device=device)


@functools.cache
def folds(rank, count=1, device="cpu"):
    """The networks, and their dynamic models."""
    networks = [Network(rank, seed=seed) for seed in range(count)]
    return networks, [network.model(device) for network in networks]


scan = functools.partial(normc.sliding_window, progress=False, return_logits=True)
