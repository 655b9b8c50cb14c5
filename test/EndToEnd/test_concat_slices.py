"""Plans whose concats move nothing, against PyTorch."""

import pytest
import torch
from command import NETWORK_ERROR, error, on_both_devices, ops, shape_option
from exports import Function, export
from graphs import noise
from test_networks import forward
from torch import nn
from torch.nn import functional

from benchmarks.models import UNet, residual_unet, seeded


def pooling_unet():
    """Its skip connection is pooled, and is read again after the concat."""

    def block(inputs):
        return nn.Sequential(nn.Conv2d(inputs, 128, 3, padding=1), nn.ReLU())

    def run(x, stem, low, join, late):
        skip = stem(x)
        up = functional.interpolate(
            low(functional.max_pool2d(skip, 2)), scale_factor=2.0, mode="bilinear"
        )
        return join(torch.tanh(torch.cat([skip, up], 1))) + late(skip)

    return Function(run, block(3), block(128), block(256), block(128))


def count_slices(steps):
    return sum("into_concat" in step["fused"] for step in steps)


# How to build it, and two inputs.
NETWORKS = {
    "unet": (lambda: UNet(4), (1, 1, 16, 16, 16), (2, 1, 16, 8, 24)),
    "residual": (lambda: residual_unet(4), (1, 1, 16, 16, 16), (2, 1, 16, 8, 24)),
    "pooling": (pooling_unet, (1, 3, 8, 12), (3, 3, 18, 22)),
}


@on_both_devices
# Fused convolutions read a concat from its sources, and plans for sm_100 have the fewest of them.
@pytest.mark.parametrize("precision", ["tf32", "f16"])
@pytest.mark.parametrize("name", NETWORKS)
def test_dynamic_sizes(normc, name, precision, device):
    build, *shapes = NETWORKS[name]
    network = seeded(build)
    model = export(network, shapes[0], dynamic=(0, *range(2, len(shapes[0]))))
    library = normc.compile(model, "cuda", "--arch", "sm_100", "--precision", precision)
    steps = normc.explain(library)["steps"]
    assert "concat" not in ops(steps)
    assert count_slices(steps) >= 2
    for shape in shapes:
        x = noise(*shape)
        [result] = normc.run(library, [x], device)
        assert error(result, forward(network, x)[0]) <= NETWORK_ERROR["f16"]


def small_unet():
    return export(seeded(lambda: UNet(2, width=8)), (1, 1, 4, 4, 4), dynamic=(2, 3, 4))


def test_a_plan_for_the_cpu_keeps_its_concat(normc):
    steps = normc.explain(small_unet(), "--device", "cpu")["steps"]
    assert "concat" in ops(steps)
    assert count_slices(steps) == 0


def test_names_the_concat_whose_slices_do_not_match(normc):
    library = normc.compile(small_unet(), "cuda", "--arch", "sm_100", "--precision", "tf32")
    assert count_slices(normc.explain(library)["steps"]) == 2
    odd = shape_option("x", (1, 1, 4, 4, 5))
    normc.refuses("bench", library, "--device", "cpu", *odd, saying=["Concat", "differ only"])
