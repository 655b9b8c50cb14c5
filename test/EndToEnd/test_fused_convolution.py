"""Plans with fused convolutions, against PyTorch."""

import copy
import random
import re
from pathlib import Path

import pytest
import torch
from command import NETWORK_ERROR, error, on_both_devices, ops, shape_option
from exports import Function, export
from graphs import noise
from test_networks import forward
from torch import nn
from torch.nn import functional

from benchmarks.models import TransformerNet, UNet, residual_unet, seeded

TORCH_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def compile_for_hopper(normc, model, precision="f16"):
    return normc.compile(model, "cuda", "--arch", "sm_90", "--precision", precision)


def absorbed(steps):
    return {name for step in steps if step["op"] == "fused_convolution" for name in step["fused"]}


def pytorch_error(network, x, precision, device):
    """What PyTorch itself loses in that precision."""
    device = device if torch.cuda.is_available() else "cpu"
    rounded = copy.deepcopy(network).to(device, TORCH_TYPES[precision])
    # Its CPU back end pools volumes only in f32.
    for pool in rounded.modules():
        if isinstance(pool, nn.AvgPool3d):
            pool.forward = lambda x, forward=pool.forward: forward(x.float()).to(x.dtype)
    result = rounded(torch.from_numpy(x).to(device, TORCH_TYPES[precision]))
    return error(result.float().cpu().numpy(), forward(network, x)[0])


def assert_as_exact_as_pytorch(normc, library, network, shape, precision, device):
    x = noise(*shape)
    [result], [expected] = normc.run(library, [x], device), forward(network, x)
    assert error(result, expected) <= 1.5 * pytorch_error(network, x, precision, device)


def upsampling_unet():
    """Its decoder repeats pixels."""

    def block(inputs, outputs, stride=1):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
        return nn.Sequential(
            convolution, nn.InstanceNorm2d(outputs, affine=True), nn.LeakyReLU(0.2)
        )

    def run(x, stem, down, join, head):
        skip = stem(x)
        up = functional.interpolate(down(skip), scale_factor=2)
        return head(join(torch.cat([up, skip], 1)))

    head = nn.Sequential(nn.ZeroPad2d((2, 0, 0, 1)), nn.Conv2d(16, 2, 3), nn.Sigmoid())
    return Function(run, block(4, 16), block(16, 24, 2), block(40, 16), head)


def signal_filter():
    def block(inputs, dilation):
        convolution = nn.Conv1d(inputs, 16, 3, padding=dilation, dilation=dilation)
        return [convolution, nn.InstanceNorm1d(16, affine=True), nn.ReLU()]

    return nn.Sequential(*block(2, 1), *block(16, 4), nn.Conv1d(16, 1, 1))


def anisotropic_unet():
    sizes = {"kernels": [(1, 3, 3), 3], "strides": [1, (1, 2, 2)]}
    return UNet(2, 19, channels=2, width=16, **sizes)


ALWAYS = {"cast", "statistics", "instance_norm", "bias"}
# How to build it, a small input, a larger one with ragged tiles, and what else is absorbed.
NETWORKS = {
    "unet": (lambda: UNet(2, width=16), (1, 1, 8, 8, 12), (2, 1, 18, 22, 38), {"concat"}),
    "residual": (lambda: residual_unet(2, width=8), (1, 1, 8, 8, 12), (2, 1, 18, 22, 38), set()),
    "anisotropic": (anisotropic_unet, (1, 2, 3, 8, 12), (4, 2, 5, 22, 38), {"concat"}),
    "style": (lambda: TransformerNet(8), (1, 3, 24, 32), (2, 3, 76, 300), {"pad", "resize"}),
    "upsampling": (upsampling_unet, (1, 4, 12, 16), (3, 4, 70, 282), {"concat", "resize"}),
    "signal": (signal_filter, (1, 2, 100), (3, 2, 3001), {"relu"}),
}


# Dynamic sizes are planned as large ones, so small inputs test the plans of large inputs.
@on_both_devices
@pytest.mark.parametrize("precision", TORCH_TYPES)
@pytest.mark.parametrize("name", NETWORKS)
def test_dynamic_sizes(normc, name, precision, device):
    build, small, large, expected = NETWORKS[name]
    network = seeded(build)
    model = export(network, small, dynamic=(0, *range(2, len(small))))
    library = compile_for_hopper(normc, model, precision)
    assert absorbed(normc.explain(library)["steps"]) >= ALWAYS | expected
    for shape in (small, large) if device == "cuda" or precision == "f16" else (small,):
        assert_as_exact_as_pytorch(normc, library, network, shape, precision, device)


@on_both_devices
@pytest.mark.parametrize("name", NETWORKS)
def test_static_sizes(normc, name, device):
    build, _, shape, _ = NETWORKS[name]
    network = seeded(build)
    library = compile_for_hopper(normc, export(network, shape))
    assert "fused_convolution" in ops(normc.explain(library)["steps"])
    assert_as_exact_as_pytorch(normc, library, network, shape, "f16", device)


@on_both_devices
def test_group_norm(normc, device):
    def build():
        return nn.Sequential(
            nn.Conv2d(3, 16, 3), nn.GroupNorm(2, 16), nn.ReLU(), nn.Conv2d(16, 3, 3)
        )

    network, shape = seeded(build), (2, 3, 70, 282)
    library = compile_for_hopper(normc, export(network, shape, dynamo=True, opset=21))
    assert absorbed(normc.explain(library)["steps"]) >= ALWAYS
    assert_as_exact_as_pytorch(normc, library, network, shape, "f16", device)


def random_network(seed):
    """Convolutions whose inputs are shared, and often just out of the loader's reach."""
    choose = random.Random(seed).choice
    activations = [nn.Identity(), nn.ReLU(), nn.LeakyReLU(0.1), nn.LeakyReLU(1.5), nn.SiLU()]
    # Of each tensor so far: its channels, and whether it has half the input's size.
    tensors, layers, reads = [(choose([1, 3, 8]), False)], [], []
    for _ in range(6):
        sources = [len(tensors) - 1, *choose([[], [choose(range(len(tensors)))]])]
        is_small = all(tensors[source][1] for source in sources) and choose([True, False])
        channels, outputs = sum(tensors[source][0] for source in sources), choose([3, 8, 12, 16])
        stride, taps = 1 if is_small else choose([1, 2]), choose([1, 3])
        mode = choose(["zeros", "reflect", "replicate"])
        convolution = nn.Conv2d(channels, outputs, taps, stride, taps // 2, padding_mode=mode)
        if is_small and choose([True, False]):
            convolution, is_small = nn.ConvTranspose2d(channels, outputs, 2, 2), False
            reads.append([(source, False) for source in sources])
        else:
            reads.append([(source, tensors[source][1] and not is_small) for source in sources])
        norm = choose([nn.Identity(), *[nn.InstanceNorm2d(outputs, affine=True)] * 3])
        layers.append(nn.Sequential(convolution, norm, choose(activations)))
        tensors.append((outputs, is_small or stride == 2))

    def run(x, *layers):
        values = [x]
        for layer, sources in zip(layers, reads, strict=True):
            parts = [
                functional.interpolate(values[source], scale_factor=2) if grows else values[source]
                for source, grows in sources
            ]
            values.append(layer(torch.cat(parts, 1)))
        return values[-1]

    return Function(run, *layers), tensors[0][0]


@on_both_devices
@pytest.mark.parametrize("seed", range(12))
def test_random_networks(normc, seed, device):
    channels = random_network(seed)[1]
    network, x = seeded(lambda: random_network(seed)[0]), noise(2, channels, 36, 44)
    library = compile_for_hopper(normc, export(network, x.shape, dynamic=(2, 3)))
    assert "fused_convolution" in ops(normc.explain(library)["steps"])
    [result] = normc.run(library, [x], device)
    assert error(result, forward(network, x)[0]) <= NETWORK_ERROR["f16"]


def plan(normc, network, traced, shape, *options):
    model = export(seeded(network), traced, dynamic=range(len(traced))[2:])
    options = options or ("--device", "cuda", "--arch", "sm_90")
    return normc.explain(model, "--precision", "f16", *shape_option("x", shape), *options)


@pytest.mark.parametrize(("batch", "classes"), [(1, 3), (4, 3), (1, 118)])
def test_unet_stores_three_large_tensors_and_converts_none(normc, batch, classes):
    shape = (batch, 1, 128, 128, 128)
    found = plan(normc, lambda: UNet(4, classes), (1, 1, 16, 16, 16), shape)
    assert not {"convert_layout", "cast"} & set(ops(found["steps"]))
    assert {step["op"] for step in found["steps"] if step["shape"][2] == 128} == {
        "fused_convolution"
    }
    assert found["workspace_bytes"] <= batch * 450e6


def test_style_transfer_leaves_no_pad_or_resize_at_full_size(normc):
    steps = plan(normc, TransformerNet, (1, 3, 16, 16), (1, 3, 1080, 1920))["steps"]
    assert {step["op"] for step in steps if step["shape"][2] >= 540} == {"fused_convolution"}
    assert steps[0]["fused"] == ["cast", "pad", "statistics"]
    assert steps[-2]["fused"] == ["instance_norm", "relu", "resize", "pad", "statistics"]
    assert steps[-1]["fused"] == ["instance_norm", "relu", "pad", "bias", "cast"]


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120"])
def test_every_card_applies_nnunets_large_norms_in_convolutions(normc, arch):
    options = ("--device", "cuda", "--arch", arch)
    steps = plan(normc, lambda: UNet(4), (1, 1, 16, 16, 16), (1, 1, 128, 128, 128), *options)[
        "steps"
    ]
    assert sum("instance_norm" in step["fused"] for step in steps) >= 7
    assert {step["op"] for step in steps if step["shape"][2] == 128} == {"fused_convolution"}


@pytest.mark.parametrize("options", ["cpu --precision f16", "cuda --arch sm_75 --precision bf16"])
def test_targets_without_the_kernel_fuse_no_convolution(normc, options):
    model = export(seeded(lambda: UNet(2)), (1, 1, 4, 4, 4), dynamic=(2, 3, 4))
    found = normc.explain(model, "--device", *options.split())
    assert not {"fused_convolution", "statistics", "apply"} & set(ops(found["steps"]))


@pytest.mark.gpu
def test_a_second_process_takes_the_firsts_times_and_gives_its_bits(normc, monkeypatch):
    monkeypatch.setenv("NORM_CACHE_DIR", "cache")
    x = noise(1, 1, 32, 32, 32)
    library = normc.compile(export(seeded(lambda: UNet(2)), x.shape), "cuda", "--precision", "f16")

    def records():
        return {file: file.stat().st_mtime_ns for file in Path("cache/fused-v2").iterdir()}

    [first], written = normc.run(library, [x], "cuda"), records()
    [second] = normc.run(library, [x], "cuda")
    assert first.tobytes() == second.tobytes()
    report = normc("bench", library, "--device", "cuda", "--runs", "1", "--report")
    assert records() == written
    assert len(re.findall(r"(?m)^.* \* .* -> .*: timed .*library \d", report)) == len(written) > 0
    assert re.search(r"normc [\d.]+ on .*, sm_\d+.* multiprocessors .* driver for CUDA", report)
    assert "encoder" not in report


def test_names_the_convolution_whose_sources_do_not_match(normc):
    model = export(seeded(lambda: UNet(2)), (1, 1, 4, 4, 4), dynamic=(2, 3, 4))
    library = compile_for_hopper(normc, model)
    odd = shape_option("x", (1, 1, 4, 4, 5))
    normc.refuses("bench", library, "--device", "cpu", *odd, saying=["decoder", "Conv"])
