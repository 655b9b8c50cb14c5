"""Without --precision a GPU's convolutions use TensorFloat-32, or f16 where that loses nothing."""

import numpy as np
import pytest
import torch
from command import NETWORK_ERROR, RefusedError, error
from exports import export
from graphs import noise
from test_networks import forward
from torch import nn

from benchmarks.models import TransformerNet, UNet, residual_unet, seeded
from benchmarks.other_models import SegResNet

NETWORKS = {
    "unet": (lambda: UNet(3), (1, 1, 24, 40, 36)),
    "residual": (lambda: residual_unet(2), (1, 1, 24, 40, 36)),
    "style": (lambda: TransformerNet(16), (1, 3, 132, 260)),
    "segresnet": (SegResNet, (1, 4, 32, 40, 48)),
}


@pytest.fixture(autouse=True)
def _as_users_have_it(monkeypatch):
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE")


def test_only_a_gpus_convolutions_round(normc):
    layers = nn.Sequential(nn.Conv1d(4, 8, 3), nn.Tanh(), nn.Linear(6, 5))
    model = export(seeded(lambda: layers), (2, 4, 8))

    def rounding(*options):
        return [step["op"] for step in normc.explain(model, *options)["steps"] if "tf32" in step]

    assert rounding("--device", "cuda") == ["convolution"]
    assert rounding("--device", "cuda", "--precision", "tf32") == ["convolution", "matmul"]
    assert rounding("--device", "cuda", "--precision", "f32") == rounding("--device", "cpu") == []
    with pytest.raises(RefusedError, match="precision"):
        normc.run(normc.compile(model, "cuda"), [noise(2, 4, 8)], "cpu", "--precision", "f32")


@pytest.mark.parametrize("name", NETWORKS)
def test_the_plan_fuses_and_is_exact_on_the_cpu(normc, name):
    build, shape = NETWORKS[name]
    network, x = seeded(build), noise(*shape)
    library = normc.compile(export(network, shape, dynamic=range(2, len(shape))), "cuda")
    assert sum("instance_norm" in step["fused"] for step in normc.explain(library)["steps"]) >= 4
    assert error(normc.run(library, [x])[0], forward(network, x)[0]) <= NETWORK_ERROR["f32"]


def as_tf32(module):
    """With the operands of each convolution rounded, as a GPU would."""

    def rounded(x):
        return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    for layer in module.modules():
        if isinstance(layer, nn.modules.conv._ConvNd):
            layer.weight.data = rounded(layer.weight.data)
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0].contiguous()))
    return module


# f16 would overflow on the larger input, and the spot is as far from its mean as any can be.
@pytest.mark.gpu
@pytest.mark.parametrize("scale", [1, 1e8])
@pytest.mark.parametrize("name", NETWORKS)
def test_as_exact_as_tensorfloat(normc, name, scale):
    build, shape = NETWORKS[name]
    network, x = seeded(build), noise(*shape) * np.float32(scale)
    x.flat[x.size // 3] *= scale**0.5
    model = export(network, shape, dynamic=range(2, len(shape)))
    [result], [expected] = normc.run(model, [x], "cuda"), forward(network, x)
    assert error(result, expected) <= 1.5 * error(forward(as_tf32(network), x)[0], expected)


@pytest.mark.gpu
def test_f32_and_nvidias_switch_are_exact(normc, monkeypatch):
    build, shape = NETWORKS["unet"]
    network, x = seeded(build), noise(*shape)
    model, [expected] = export(network, shape), forward(network, x)

    def found(*options):
        return error(normc.run(model, [x], "cuda", *options)[0], expected)

    assert found("--precision", "f32") <= NETWORK_ERROR["f32"] < found()
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert found() <= NETWORK_ERROR["f32"]
