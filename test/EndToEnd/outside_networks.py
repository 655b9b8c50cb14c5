"""Small versions of other people's networks, built by their own packages, and their exports.

Each builder imports its package, so that exports kept in NORM_TEST_EXPORTS need none of them.
"""

import contextlib
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from command import BUILD
from graphs import noise, random_boxes
from torch import nn

from benchmarks.models import seeded


def _nnunet_options():
    """As nnU-Net plans it for thick slices."""
    return {
        "input_channels": 1,
        "num_classes": 3,
        "n_stages": 3,
        "features_per_stage": (8, 16, 32),
        "kernel_sizes": ((1, 3, 3), (3, 3, 3), (3, 3, 3)),
        "strides": ((1, 1, 1), (1, 2, 2), (2, 2, 2)),
        "conv_op": nn.Conv3d,
        "conv_bias": True,
        "norm_op": nn.InstanceNorm3d,
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": nn.LeakyReLU,
        "nonlin_kwargs": {"inplace": True},
    }


def nnunet_plain():
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    return PlainConvUNet(n_conv_per_stage=2, n_conv_per_stage_decoder=2, **_nnunet_options())


def nnunet_residual():
    from dynamic_network_architectures.architectures.unet import ResidualEncoderUNet

    return ResidualEncoderUNet(
        n_blocks_per_stage=(1, 2, 1), n_conv_per_stage_decoder=1, **_nnunet_options()
    )


def dyn_unet():
    from monai.networks.nets import DynUNet

    return DynUNet(3, 1, 3, (3, 3, 3), (1, 2, 2), (2, 2), filters=(8, 16, 32), res_block=True)


def seg_res_net():
    from monai.networks.nets import SegResNet

    return SegResNet(3, 16, 4, 3, blocks_down=(1, 1), blocks_up=(1,))


def monai_unet():
    from monai.networks.nets import UNet

    return UNet(3, 1, 3, channels=(8, 16, 32), strides=(2, 2), num_res_units=2)


def basic_unet():
    from monai.networks.nets import BasicUNet

    return BasicUNet(3, 1, 3, features=(8, 8, 8, 16, 16, 8))


class _Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def cycle_gan(width=8):
    """The ResNet generator, whose authors publish no package."""

    def normalised(layer):
        return [layer, nn.InstanceNorm2d(layer.out_channels)]

    def reflected(inputs, outputs, kernel):
        return nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel)

    def layer(inputs, outputs, kernel):
        pad, convolution = reflected(inputs, outputs, kernel)
        return [pad, *normalised(convolution)]

    layers, wide = [*layer(3, width, 7), nn.ReLU(True)], 4 * width
    for size in (width, 2 * width):
        layers += [*normalised(nn.Conv2d(size, 2 * size, 3, 2, 1)), nn.ReLU(True)]
    for _ in range(2):
        layers.append(_Residual(*layer(wide, wide, 3), nn.ReLU(True), *layer(wide, wide, 3)))
    for size in (2 * width, width):
        layers += [*normalised(nn.ConvTranspose2d(2 * size, size, 3, 2, 1, 1)), nn.ReLU(True)]
    return nn.Sequential(*layers, *reflected(width, 3, 7), nn.Tanh())


def mobilenet_v3():
    """One of each kind of block in the large variant, with and without a skip."""
    from torchvision.models.mobilenetv3 import InvertedResidualConfig, MobileNetV3

    blocks = [
        # inputs, kernel, expanded, outputs, squeeze-excite, activation, stride
        (16, 3, 16, 16, False, "RE", 1),
        (16, 5, 72, 24, True, "RE", 2),
        (24, 3, 96, 40, False, "HS", 2),
        (40, 5, 120, 40, True, "HS", 1),
    ]
    settings = [InvertedResidualConfig(*block, dilation=1, width_mult=1) for block in blocks]
    network = MobileNetV3(settings, last_channel=64, num_classes=10)
    # torchvision starts biases at zero, and the classifier's weights near it.
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            layer.reset_parameters()
    return network


def raft_encoder():
    from torchvision.models.optical_flow.raft import FeatureEncoder

    return FeatureEncoder(layers=(8, 8, 16, 24, 32), norm_layer=nn.InstanceNorm2d)


class _SsdUpToHeads(nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, image):
        heads = self.head(list(self.backbone(image).values()))
        return heads["bbox_regression"], heads["cls_logits"]


def ssd300(divisor=16):
    """torchvision's widths are fixed, so its convolutions are given narrower weights."""
    from torchvision.models.detection import ssd300_vgg16

    with torch.device("meta"):
        network = _SsdUpToHeads(ssd300_vgg16(weights_backbone=None, num_classes=5))
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            outputs, inputs, *kernel = layer.weight.shape
            outputs = outputs if name.startswith("head") else outputs // divisor
            weight = torch.empty(outputs, max(inputs // divisor, 3), *kernel)
            layer.weight = nn.Parameter(nn.init.kaiming_normal_(weight))
            layer.bias = nn.Parameter(0.1 * torch.randn(outputs))
    network.backbone.scale_weight = nn.Parameter(20 + torch.randn(512 // divisor))
    return network


class FasterRcnnHead(nn.Module):
    def __init__(self):
        from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
        from torchvision.ops import RoIPool

        super().__init__()
        self.pool = RoIPool(7, spatial_scale=1 / 16)
        self.hidden, self.predictor = TwoMLPHead(16 * 7 * 7, 64), FastRCNNPredictor(64, 5)

    def forward(self, features, boxes):
        logits, offsets = self.predictor(self.hidden(self.pool(features, boxes)))
        return logits.softmax(-1), offsets


class VaeDecoder(nn.Module):
    def __init__(self):
        from diffusers import AutoencoderKL

        super().__init__()
        self.vae = AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
            block_out_channels=(16, 32),
            layers_per_block=0,
            norm_num_groups=8,
        )

    def forward(self, latents):
        return self.vae.decode(latents).sample


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    # The sizes that it is exported with, and those that a dynamic export is then run with.
    sizes: tuple[int, ...]
    other_sizes: tuple[int, ...]
    takes_boxes: bool = False
    has_batch_norm: bool = False
    # What each spatial size is a multiple of.
    multiples: tuple[int, ...] = ()
    # Of the static TorchScript export, for older spellings. The others have the exporter's default.
    old_opset: int = 12

    def inputs(self, mode="static"):
        other = mode == "dynamic"
        sizes = self.other_sizes if other else self.sizes
        boxes = random_boxes(37 if other else 20, sizes[0], 16 * sizes[-1])
        return [noise(*sizes), boxes] if self.takes_boxes else [noise(*sizes)]


_VOLUMES = (2, 1, 8, 16, 24), (1, 1, 12, 20, 16)
NETWORKS = {
    "nnunet_plain": Network(nnunet_plain, *_VOLUMES),
    "nnunet_residual": Network(nnunet_residual, *_VOLUMES, multiples=(2, 4, 4)),
    "dyn_unet": Network(dyn_unet, *_VOLUMES),
    "seg_res_net": Network(seg_res_net, (2, 4, 8, 16, 24), (1, 4, 12, 10, 16)),
    "monai_unet": Network(monai_unet, *_VOLUMES),
    # It pads where pooling met an odd size. Exports freeze that, so both sizes are odd alike.
    "basic_unet": Network(basic_unet, (2, 1, 35, 33, 50), (1, 1, 51, 49, 34)),
    "cycle_gan": Network(cycle_gan, (2, 3, 32, 48), (1, 3, 44, 28)),
    "mobilenet_v3": Network(mobilenet_v3, (2, 3, 64, 96), (3, 3, 75, 50), has_batch_norm=True),
    "raft_encoder": Network(raft_encoder, (2, 3, 48, 64), (1, 3, 75, 50)),
    "ssd300": Network(ssd300, (2, 3, 300, 300), (1, 3, 340, 290)),
    "faster_rcnn_head": Network(FasterRcnnHead, (2, 16, 20, 30), (3, 16, 25, 19), takes_boxes=True),
    "vae_decoder": Network(VaeDecoder, (2, 4, 8, 12), (1, 4, 11, 7), old_opset=14),
}


def _dynamo_options(network, axes):
    def size(axis):
        # torch.export cannot solve for the sizes at which a pool and a strided convolution agree.
        if network.multiples and axis >= 2:
            return network.multiples[axis - 2] * torch.export.Dim(f"cells{axis}", min=2)
        return torch.export.Dim.DYNAMIC

    options = {"dynamic_shapes": [{axis: size(axis) for axis in each} for each in axes.values()]}
    if network.takes_boxes:
        sys.path.append(str(BUILD / "python"))
        from normc._torch.roi_pool import translations

        options["custom_translation_table"] = translations()
    return options


def _torchscript_options(network, axes):
    if not any(axes.values()):
        return {"opset_version": network.old_opset}
    return {"dynamic_axes": {name: {i: f"{name}{i}" for i in axes[name]} for name in axes}}


def _write(network, dynamo, dynamic, path):
    module = seeded(
        network.build, calibration_sizes=network.sizes if network.has_batch_norm else ()
    )
    examples = dict(zip(("x", "boxes"), map(torch.from_numpy, network.inputs()), strict=False))
    axes = {name: [0, *range(2, x.dim())] if dynamic else [] for name, x in examples.items()}
    torch.onnx.export(
        module,
        tuple(examples.values()),
        path,
        input_names=list(examples),
        dynamo=dynamo,
        verbose=False,
        **(_dynamo_options if dynamo else _torchscript_options)(network, axes),
    )


def exported(folder, name, exporter, mode):
    """The path of the export, which is made unless `folder` has it."""
    kept = folder / f"{name}-{exporter}-{mode}"
    if not kept.exists():
        # Another worker may want the same one, and must not see half of it.
        with tempfile.TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            made = Path(scratch, "export")
            made.mkdir()
            _write(NETWORKS[name], exporter == "dynamo", mode == "dynamic", made / "model.onnx")
            with contextlib.suppress(OSError):
                made.rename(kept)
    return kept / "model.onnx"
