"""Other people's networks, exported by both of PyTorch's exporters, against ONNX Runtime.

If NORM_TEST_EXPORTS names a folder, exports are kept there and reused. Empty it when a network or
a package changes.
"""

import os
from collections import Counter
from pathlib import Path

import pytest
from command import NETWORK_ERROR, assert_close, error, ops
from graphs import run_onnxruntime
from outside_networks import NETWORKS, exported

# What a plan computes, as a step or fused into one, besides ROUTINE. So a piece of a norm or of an
# activation is one op too many. A group norm is an instance_norm.
CONTENTS = {
    "nnunet_plain": {"instance_norm": 10, "leaky_relu": 10},
    "nnunet_residual": {"instance_norm": 13, "leaky_relu": 11, "add": 4, "pool": 2},
    "dyn_unet": {"instance_norm": 13, "leaky_relu": 10, "add": 3},
    "seg_res_net": {"instance_norm": 7, "relu": 7, "add": 4, "resize": 1},
    "monai_unet": {"instance_norm": 9, "leaky_relu": 9, "add": 5},
    "basic_unet": {"instance_norm": 18, "leaky_relu": 18, "pool": 4, "pad": 2},
    "cycle_gan": {"instance_norm": 9, "relu": 7, "add": 2, "pad": 6, "tanh": 1},
    "mobilenet_v3": {
        "hardswish": 7,
        "relu": 5,
        "add": 2,
        "reduce": 3,
        "hard_sigmoid": 2,
        "mul": 2,
        "matmul": 2,
    },
    "raft_encoder": {"instance_norm": 15, "relu": 19, "add": 6},
    "ssd300": {"l2_normalize": 1, "relu": 23, "pool": 5},
    "faster_rcnn_head": {"roi_pool": 1, "matmul": 4, "relu": 2, "softmax": 1},
    "vae_decoder": {
        "instance_norm": 10,
        "silu": 9,
        "add": 5,
        "resize": 1,
        "matmul": 4,
        "attention": 1,
    },
}
# How many of these there are depends on the layouts and on which convolutions are fused.
ROUTINE = {
    *("convolution", "convolution_transpose", "fused_convolution", "bias", "statistics", "apply"),
    *("concat", "into_concat", "convert_layout", "cast", "transpose"),
}
ACTIVATIONS = {"relu", "leaky_relu", "hardswish", "silu", "tanh"}
# These networks are so shallow that f16 would pass the usual limit for f32.
LIMITS = NETWORK_ERROR | {"f32": 1e-4}


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    folder = Path(os.environ.get("NORM_TEST_EXPORTS") or tmp_path_factory.mktemp("exports"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def contents(steps):
    names = (name for step in steps for name in (step["op"], *step["fused"]))
    return Counter(name for name in names if name not in ROUTINE)


def assert_has_core_ops(cpu_steps, cuda_steps, expected):
    assert contents(cpu_steps) == expected
    # On a GPU each reader of a norm may apply it, but its statistics are taken once.
    assert contents(cuda_steps).keys() - {"instance_norm"} == expected.keys() - {"instance_norm"}
    norms = ops(cuda_steps).count("instance_norm")
    statistics = sum("statistics" in (step["op"], *step["fused"]) for step in cuda_steps)
    assert norms + statistics == expected.get("instance_norm", 0)
    assert not ACTIVATIONS & {*ops(cpu_steps), *ops(cuda_steps)}


def compare(normc, model, runnable, inputs, device, precision, *options):
    """Returns the largest error of an output."""
    expected = run_onnxruntime(model, inputs)
    results = normc.run(runnable, inputs, device, *options, outputs=len(expected))
    assert_close(results, expected, LIMITS[precision])
    return max(map(error, results, expected))


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", NETWORKS)
def test_export_on_the_cpu(normc, exports, name, exporter, mode, record_property):
    model, inputs = exported(exports, name, exporter, mode), NETWORKS[name].inputs(mode)
    steps = {}
    for plan, precision in [("cpu", "f32"), ("cuda", "f16")]:
        library = normc.compile(model, plan, "--precision", precision)
        record_property(precision, compare(normc, model, library, inputs, "cpu", precision))
        explained = normc.explain(library)
        assert (None in explained["inputs"][0]["shape"]) == (mode == "dynamic")
        steps[plan] = explained["steps"]
    assert_has_core_ops(steps["cpu"], steps["cuda"], CONTENTS[name])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("precision", "exporter", "mode"),
    [("f32", "torchscript", "static"), ("f16", "dynamo", "dynamic")],
)
@pytest.mark.parametrize("name", NETWORKS)
def test_export_on_a_gpu(normc, exports, name, precision, exporter, mode, record_property):
    model, inputs = exported(exports, name, exporter, mode), NETWORKS[name].inputs(mode)
    worst = compare(normc, model, model, inputs, "cuda", precision, "--precision", precision)
    record_property(precision, worst)
