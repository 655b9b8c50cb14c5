"""Trained networks against ONNX Runtime, and PyTorch's exports against PyTorch."""

import functools

import numpy as np
import onnx
import pytest
import torch
from command import (
    CPU_TARGETS,
    NETWORK_ERROR,
    assert_close,
    error,
    everywhere,
    on_both_devices,
    on_cpu,
    ops,
    shape_option,
)
from exports import Function, export
from graphs import noise, run_onnxruntime
from PIL import Image
from torch import nn
from torch.nn import functional

from benchmarks.models import TransformerNet, UNet, residual_unet, seeded

PHOTO_SHAPE = shape_option("input.1", (1, 3, 512, 512))


def read_picture(path):
    return np.asarray(Image.open(path).convert("RGB"), np.float32).transpose(2, 0, 1)[None]


@functools.cache
def stylised(folder, name="style_mosaic.onnx"):
    model = onnx.load(folder / name)
    del model.graph.value_info[:]
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.ClearField("shape")
    return run_onnxruntime(model, [read_picture(folder / "astronaut.png")])[0]


@everywhere
@pytest.mark.parametrize("precision", NETWORK_ERROR)
def test_style_transfer(normc, trained, target, precision, record_property):
    model, photo = trained / "style_mosaic.onnx", read_picture(trained / "astronaut.png")
    [result] = normc.run(model, [photo], target, "--precision", precision, *PHOTO_SHAPE)
    record_property("error", error(result, stylised(trained)))
    assert_close([result], [stylised(trained)], NETWORK_ERROR[precision])


@on_both_devices
def test_style_transfer_from_picture_to_picture(normc, trained, device):
    files = ("-i", trained / "astronaut.png", "-o", "out.png")
    normc("run", trained / "style_mosaic.onnx", "--device", device, *PHOTO_SHAPE, *files)
    assert np.abs(read_picture("out.png") - stylised(trained).clip(0, 255)).max() < 1


def psnr(picture, reference):
    difference = picture.clip(0, 255).astype(np.float64) - reference.clip(0, 255)
    return float(10 * np.log10(255**2 / np.mean(difference**2)))


@everywhere
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("scheme", ["s8_sym", "default"])
def test_quantised_style_transfer(normc, trained, target, scheme, precision, record_property):
    name, photo = f"style_mosaic_qdq_{scheme}.onnx", read_picture(trained / "astronaut.png")
    [result] = normc.run(trained / name, [photo], target, "--precision", precision, *PHOTO_SHAPE)
    ours, theirs = (psnr(each, stylised(trained)) for each in (result, stylised(trained, name)))
    record_property("psnr", (ours, theirs))
    assert abs(ours - theirs) < 1


@pytest.mark.parametrize("scheme", ["s8_sym", "default"])
def test_quantised_networks_stay_in_int8(normc, trained, scheme):
    steps = normc.steps(trained / f"style_mosaic_qdq_{scheme}.onnx", "--precision", "f16")
    assert [step["dtype"] for step in steps if step["op"] == "instance_norm"] == ["int8"] * 15
    convolutions = [step for step in steps if step["op"].endswith("convolution")]
    assert len(convolutions) == 16
    assert all("int8" in step["fused"] for step in convolutions)
    assert {step["dtype"] for step in steps[:-1]} == {"int8"}


def resized_photo(folder, height, width):
    picture = Image.open(folder / "astronaut.png").convert("RGB").resize((width, height))
    return (np.asarray(picture, np.float32).transpose(2, 0, 1)[None] - 127) / 128


@everywhere
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_face_detector(normc, trained, target, precision, record_property):
    model, photo = trained / "ultraface_rfb320.onnx", resized_photo(trained, 240, 320)
    results = normc.run(model, [photo], target, "--precision", precision, outputs=2)
    expected = run_onnxruntime(model, [photo])
    record_property("error", [*map(error, results, expected)])
    assert_close(results, expected, NETWORK_ERROR[precision])
    faces = [scores[0, :, 1] > 0.9 for scores, _ in (results, expected)]
    assert faces[0].any()
    np.testing.assert_array_equal(*faces)


@everywhere
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_text_direction_classifier(normc, trained, target, precision, record_property):
    model, photo = trained / "ppocr_cls.onnx", resized_photo(trained, 48, 192)
    for batch in (photo, np.concatenate([photo, photo[:, :, ::-1, ::-1]])[..., :100]):
        results = normc.run(model, [batch], target, "--precision", precision)
        expected = run_onnxruntime(model, [batch])
        record_property("error", error(results[0], expected[0]))
        assert_close(results, expected, NETWORK_ERROR[precision])


def test_text_direction_classifier_plan_has_the_core_ops(normc, trained):
    steps = normc.steps(trained / "ppocr_cls.onnx", "--precision", "f16")
    assert sum("hardswish" in step["fused"] for step in steps) == 18
    # Only the squeeze-and-excite gates multiply, and no batch norm is left.
    assert sum("hard_sigmoid" in step["fused"] for step in steps) == ops(steps).count("mul") == 9
    assert not {"hard_sigmoid", "clip", "div", "apply", "convert_layout"} & set(ops(steps))


def test_names_what_a_trained_model_lacks(normc, trained):
    normc.refuses_model(trained / "ppocr_rec_lstm.onnx", "LSTM", "not supported")


def forward(network, x):
    return [network(torch.from_numpy(x)).numpy()]


UNETS = {
    "plain": lambda: UNet(stages=3, width=16),
    "residual": lambda: residual_unet(stages=3, width=16),
}


@everywhere
@pytest.mark.parametrize("kind", UNETS)
def test_unet_in_f16(normc, kind, target, record_property):
    network, x = seeded(UNETS[kind]), noise(1, 1, 32, 32, 32)
    [result] = normc.run(export(network, x.shape), [x], target, "--precision", "f16")
    [expected] = forward(network, x)
    record_property("error", error(result, expected))
    assert_close([result], [expected], NETWORK_ERROR["f16"])


@on_cpu
def test_anisotropic_unet_in_f32(normc, target):
    sizes = {"kernels": [(1, 3, 3), 3, 3], "strides": [1, (1, 2, 2), 2]}
    network, x = seeded(lambda: UNet(3, 5, channels=2, width=6, **sizes)), noise(2, 2, 6, 20, 12)
    assert_close(normc.run(export(network, x.shape), [x], target), forward(network, x))


def assert_fused_and_f16(steps):
    assert ops(steps).count("convert_layout") <= 2
    assert not {"relu", "leaky_relu", "add"} & set(ops(steps))
    assert {step["dtype"] for step in steps[:-1] if step["op"] != "statistics"} == {"f16"}
    assert steps[-1]["dtype"] == "f32"


@pytest.mark.gpu
@pytest.mark.long
def test_full_size_unet(normc, monkeypatch, record_property):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network, x = seeded(UNet).to(device), noise(1, 1, 128, 128, 128)
    library = normc.compile(export(network, x.shape, device=device), "cuda", "--precision", "f16")
    assert_fused_and_f16(normc.explain(library)["steps"])
    [result] = normc.run(library, [x], "cuda")
    expected = network(torch.from_numpy(x).to(device)).cpu().numpy()
    record_property("error", error(result, expected))
    assert_close([result], [expected], NETWORK_ERROR["f16"])


def test_full_size_unet_plan(normc):
    model = export(seeded(UNet), (1, 1, 32, 32, 64), dynamic=(2, 3, 4))
    steps = normc.steps(model, "--precision", "f16", *shape_option("x", (1, 1, 128, 128, 128)))
    assert_fused_and_f16(steps)
    calls = [name for step in steps for name in (step["op"], *step["fused"])]
    assert ops(steps).count("instance_norm") + calls.count("statistics") == 22


@pytest.mark.parametrize("patch", [(128, 128, 128), (20, 40, 32)])
@pytest.mark.parametrize("build", [UNet, residual_unet])
def test_unet_plan_is_fused_and_all_f16(normc, build, patch):
    model = export(seeded(lambda: build(stages=3)), (1, 1, 8, 8, 8), dynamic=(2, 3, 4))
    shape = shape_option("x", (1, 1, *patch))
    assert_fused_and_f16(normc.steps(model, "--precision", "f16", *shape))


@on_both_devices
def test_one_unet_library_runs_at_several_shapes(normc, device):
    network = seeded(lambda: UNet(stages=3, width=8))
    model = export(network, (2, 1, 8, 8, 8), dynamic=(0, 2, 3, 4))
    library = normc.compile(model, "cuda", "--precision", "f16")
    for shape in [(1, 1, 16, 16, 16), (3, 1, 8, 20, 12)]:
        x = noise(*shape)
        assert_close(normc.run(library, [x], device), forward(network, x), NETWORK_ERROR["f16"])


def test_unet_names_the_node_that_a_size_does_not_suit(normc):
    model = export(seeded(lambda: UNet(stages=2, width=4)), (1, 1, 4, 4, 4), dynamic=(2, 3, 4))
    np.save("odd.npy", noise(1, 1, 4, 4, 5))
    normc.refuses(
        "run", model, "--device", "cpu", "-i", "odd.npy", "-o", "y.npy", saying=["Concat"]
    )


def cycle_gan(width=4):
    def block(layer):
        return nn.Sequential(layer, nn.InstanceNorm2d(layer.out_channels, affine=True), nn.ReLU())

    def reflected(inputs, outputs, kernel):
        return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")

    wide = 2 * width
    body = nn.Sequential(block(reflected(wide, wide, 3)), block(reflected(wide, wide, 3))[:2])
    return nn.Sequential(
        block(reflected(3, width, 7)),
        block(nn.Conv2d(width, wide, 3, 2, 1)),
        Function(lambda x, body: x + body(x), body),
        block(nn.ConvTranspose2d(wide, width, 3, 2, 1, output_padding=1)),
        reflected(width, 3, 7),
        nn.Tanh(),
    )


def group_norms():
    affine = nn.GroupNorm(2, 8)
    nn.init.normal_(affine.weight)
    nn.init.normal_(affine.bias)
    plain = [nn.GroupNorm(4, 8, affine=False), Function(functional.instance_norm)]
    return nn.Sequential(nn.Conv2d(3, 8, 3), affine, nn.SiLU(), nn.Conv2d(8, 8, 1), *plain)


def interpolations(x):
    y = functional.interpolate(x, scale_factor=0.5, mode="bilinear")
    y = functional.interpolate(y, scale_factor=1.5, mode="bilinear", align_corners=True)
    y = functional.interpolate(y, size=(x.shape[2] * 2, x.shape[3] // 2))
    return x + functional.interpolate(y, size=x.shape[2:], mode="bilinear")


def pad_to_match(x):
    y = functional.max_pool2d(x, 3, 2)
    rows, columns = x.shape[2] - y.shape[2], x.shape[3] - y.shape[3]
    y = functional.pad(y, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
    return torch.cat([x, y], 1).flatten(2)


EXPORTS = {
    "transformer_net": lambda: TransformerNet(4),
    "cycle_gan": cycle_gan,
    "group_norm": group_norms,
    "interpolate": lambda: Function(interpolations),
    "pad_to_match": lambda: Function(pad_to_match),
}


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)], ids=["static", "dynamic"])
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", EXPORTS)
def test_export_equals_pytorch(normc, name, dynamo, dynamic):
    network, traced = seeded(EXPORTS[name]), (2, 3, 24, 32)
    model = export(network, traced, dynamic=dynamic, dynamo=dynamo)
    for shape in [traced, (1, 3, 36, 20)] if dynamic else [traced]:
        x = noise(*shape)
        for target in CPU_TARGETS:
            assert_close(normc.run(model, [x], target), forward(network, x), 1e-4)


def test_dynamo_export_of_group_normalization(normc):
    network, x = seeded(group_norms), noise(2, 3, 9, 8)
    model = export(network, x.shape, dynamo=True, opset=21)
    assert_close(normc.run(model, [x]), forward(network, x))
