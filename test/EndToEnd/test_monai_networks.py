"""MONAI's networks with layer norms, attention and other activations, against PyTorch."""

import pytest
import torch
from command import error, ops
from front_ends import export_onnx
from graphs import noise

from benchmarks.models import seeded

# The options that make each small, and the side of its input.
NETWORKS = {
    "VNet": ({}, 16),
    "MedNeXt": ({"init_filters": 8, "blocks_down": (1, 1), "blocks_up": (1, 1)}, 16),
    "UNETR": ({"img_size": 32, "feature_size": 4, "hidden_size": 24, "mlp_dim": 32}, 32),
    "SwinUNETR": ({"feature_size": 12, "depths": (2, 1, 1, 1), "window_size": 3}, 64),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_network(normc, name):
    from monai.networks import nets

    options, side = NETWORKS[name]
    module = seeded(lambda: getattr(nets, name)(in_channels=1, out_channels=2, **options))
    x = torch.tensor(noise(1, 1, side, side, side))
    path = export_onnx(module, x, opset=17)
    assert "softmax" not in ops(normc.steps(path))
    [y] = normc.run(path, [x.numpy()])
    assert error(y, module(x).numpy()) <= 1e-4
