"""Float models with --precision int8, and quantised ones that convolve in it."""

import json

import numpy as np
import pytest
from command import assert_close, error, everywhere, save
from graphs import Graph, floats

WIDTH, SIDE = 128, 40
# Six deviations fill 127 codes, so a layer adds between 1 and 2 %.
LAYER_ERROR = 2e-2
# The H100's estimates would leave layers this small in f16.
INT8 = ("--precision", "int8", "--arch", "sm_75")


def convolve(graph, x, inputs, outputs=WIDTH, **attributes):
    weights = graph.random(outputs, inputs, 3, 3) / floats(np.sqrt(9 * inputs))
    return graph.op("Conv", x, weights, pads=[1] * 4, **attributes)


def activate(graph, x, scales=1):
    scale, bias = (
        floats(scales) * (1 + graph.random(WIDTH) / 4),
        floats(scales) * graph.random(WIDTH) / 4,
    )
    return graph.op("LeakyRelu", graph.op("InstanceNormalization", x, scale, bias))


def unet(x, dynamic=()):
    """It has three layers for int8, one of which joins a norm and an upsampling."""
    graph = Graph()
    skip = activate(graph, convolve(graph, graph.input(x, dynamic=dynamic), 1))
    low = activate(graph, convolve(graph, skip, WIDTH, strides=[2, 2], name="down"))
    low = activate(graph, convolve(graph, low, WIDTH, name="deep"))
    up = graph.op(
        "ConvTranspose",
        low,
        graph.random(WIDTH, WIDTH, 2, 2) / 12,
        graph.random(WIDTH),
        strides=[2, 2],
    )
    joined = convolve(graph, graph.op("Concat", up, skip, axis=1), 2 * WIDTH, name="up")
    graph.op("Conv", activate(graph, joined), graph.random(3, WIDTH, 1, 1))
    return graph


def one_layer(x, scales=1):
    """The sum keeps the layer from being the model's last, and changes nothing."""
    graph = Graph()
    weights = graph.random(WIDTH, WIDTH, 3, 3) / np.reshape(floats(scales), (-1, 1, 1))
    layer = graph.op(
        "Conv",
        activate(
            graph, graph.op("Conv", graph.input(x), floats(np.eye(WIDTH))[..., None, None]), scales
        ),
        weights,
        pads=[1] * 4,
    )
    graph.op("Add", layer, graph.input(np.zeros((1, 1, 1, 1), np.float32)))
    return graph


def run_in_int8(normc, graph, target, layers):
    device = "cpu" if target == "cpu" else "cuda"
    steps = normc.explain(graph.model(), "--device", device, *INT8)["steps"]
    assert sum("int8" in step["fused"] for step in steps) >= layers
    return normc.run(graph.model(), graph.inputs, target, *INT8)


@everywhere
@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_a_unet_needs_no_calibration(normc, target, dynamic):
    graph = unet((2, 1, 2 * SIDE, 2 * SIDE), dynamic)
    assert_close(run_in_int8(normc, graph, target, 2), graph.expected(), 3 * LAYER_ERROR)


@everywhere
def test_channels_of_any_size_share_the_codes(normc, target):
    graph = one_layer((1, WIDTH, 2 * SIDE, 2 * SIDE), np.geomspace(1e-2, 1e2, WIDTH))
    assert_close(run_in_int8(normc, graph, target, 1), graph.expected(), LAYER_ERROR)


@everywhere
def test_a_small_bright_spot_is_not_clipped(normc, target):
    x = Graph().random(2, WIDTH, 2 * SIDE, 2 * SIDE)
    # About 60 deviations after the norm, which is ten times the range that its parameters suggest.
    x[0, 5, 40, 50] = 80
    graph = one_layer(x)
    [result], [expected] = run_in_int8(normc, graph, target, 1), graph.expected()
    spot = np.s_[0, :, 39:42, 49:52]
    assert np.abs(expected[spot]).max() > 5 * np.abs(expected[1]).std()
    # Clipping would shrink the response. Coarser steps only add noise to it.
    gain = np.vdot(result[spot], expected[spot]) / np.vdot(expected[spot], expected[spot])
    assert gain == pytest.approx(1, abs=0.01)
    # The other sample keeps its own, finer steps.
    assert error(result[1], expected[1]) < LAYER_ERROR


@everywhere
def test_a_nan_stays_a_nan_and_in_its_sample(normc, target):
    x = Graph().random(3, WIDTH, 2 * SIDE, 2 * SIDE)
    x[0, 3, 4, 5], x[2] = np.nan, 0
    graph = one_layer(x)
    [result], [expected] = run_in_int8(normc, graph, target, 1), graph.expected()
    assert np.isnan(result[0]).all()
    assert error(result[1:], expected[1:]) < LAYER_ERROR


def test_explain_says_why_a_layer_stays_in_floats(normc):
    text = normc("explain", save(unet((1, 1, 512, 512)).model()), "--device=cuda", *INT8)
    for reason in (
        "no norm gives the ranges of its input",
        "it is transposed",
        "it gives an output",
    ):
        assert f"stays in f16 because {reason}" in text


def test_check_names_the_layers_that_add_most(normc):
    graph = unet((1, 1, SIDE, SIDE))
    np.save("x.npy", graph.inputs[0])
    arguments = ("check", save(graph.model()), "--device=cpu", "--precision=int8", "-i", "x.npy")
    report = json.loads(normc(*arguments, "--json"))
    layers = report["int8_layers"]
    errors = [layer["error"] for layer in layers]
    assert {layer["name"] for layer in layers} == {"down", "deep", "up"}
    assert errors == sorted(errors, reverse=True)
    # Each layer's rounding is independent of the others'.
    assert np.linalg.norm(errors) == pytest.approx(report["outputs"][0]["error"], rel=0.2)
    assert f"when it alone is in int8:\n  '{layers[0]['name']}': error" in normc(*arguments)


def rounded(graph, x, scale, zero):
    codes = graph.op("QuantizeLinear", x, floats(scale), zero)
    return graph.op("DequantizeLinear", codes, floats(scale), zero)


@everywhere
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(100)], ids=["symmetric", "asymmetric"])
def test_a_quantised_model_has_no_float_between_its_layers(normc, target, zero):
    graph = Graph()
    codes = np.clip(np.round(graph.random(64, 64, 3, 3, 3) * 40), -127, 127).astype(np.int8)
    steps = np.abs(graph.random(64)) / 1000 + floats(1e-4)
    x = rounded(graph, graph.input((2, 64, 4, 9, 17)), 0.03, zero)
    for _ in range(2):
        weights = graph.op("DequantizeLinear", codes, steps, axis=0)
        x = rounded(graph, graph.op("Conv", x, weights, graph.random(64), pads=[1] * 6), 0.1, zero)
        x = rounded(graph, graph.op("Relu", graph.norm(x, 64)), 0.05, zero)
    plan = normc.steps(graph.model())
    assert {step["dtype"] for step in plan[:-1]} == {"int8"}
    assert sum("int8" in step["fused"] for step in plan) == 2
    # A sum near a tie may give the other code.
    normc.check(graph, targets=[target], limit=1e-2)


@everywhere
def test_codes_are_convolved_in_their_blocked_layout(normc, target):
    model = """
!q = tensor<1x64x3x5x18x!quant.uniform<i8:f32, 0.5>, #norm.layout<cdhw32>>
!x = tensor<1x64x3x5x18xf32, #norm.layout<cdhw32>>
func.func @main(%q: !q) -> !q {
  %w = arith.constant dense<0.015625> : tensor<64x64x1x1x1xf32>
  %x = norm.dequantize %q : !q to !x
  %y = norm.convolution %x, %w : (!x, tensor<64x64x1x1x1xf32>) -> !x
  %r = norm.quantize %y : !x to !q
  return %r : !q
}"""
    assert [(step["op"], step["layout"]) for step in normc.steps(model)] == [
        ("fused_convolution", "cdhw32")
    ]
    codes = np.random.default_rng(0).integers(-128, 128, (1, 64, 3, 5, 18), np.int8)
    [result] = normc.run(model, [codes], target)
    np.testing.assert_array_equal(
        result, np.broadcast_to(np.round(codes.mean(1, keepdims=True)), codes.shape)
    )
