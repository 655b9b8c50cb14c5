"""The convolutional networks of MONAI and torchvision, and diffusers' autoencoders, at small sizes.

There is one of each family. A builder imports its package, which takes seconds.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Member:
    build: Callable[[], nn.Module]
    # A shape stands for noise.
    inputs: tuple
    # Takes the network and the inputs. Sampling and suppression stay outside it.
    call: Callable | None = None


def _of(package):
    def member(name, *inputs, call=None, **options):
        return Member(
            lambda: getattr(importlib.import_module(package), name)(**options), inputs, call
        )

    return member


monai, diffusers = _of("monai.networks.nets"), _of("diffusers")
VOLUME, SMALL, SLICE, PICTURE = (
    (1, 1, 32, 32, 32),
    (1, 1, 16, 16, 16),
    (1, 1, 64, 64),
    (1, 3, 64, 64),
)
ENDS = {"in_channels": 1, "out_channels": 2}
IN_3D = {"spatial_dims": 3, **ENDS}
LEVELS = {"channels": (8, 16), "strides": (2, 2)}
LATENT = {"channels": (8, 16), "attention_levels": (False, True), "num_res_blocks": 1}
DIFFUSION = {"spatial_dims": 2, "in_channels": 1, "norm_num_groups": 4, **LATENT}
REGISTRATION = {"spatial_dims": 3, "in_channels": 1, "num_channel_initial": 4}
STEP = torch.tensor([500])


def _dints():
    from monai.networks.nets import DiNTS, TopologyInstance

    space = TopologyInstance(channel_mul=0.25, num_blocks=2, num_depths=3, use_downsample=True)
    return DiNTS(space, in_channels=1, num_classes=2, use_downsample=True)


def _reconstruct(network, *inputs):
    return network.reconstruct(*inputs)


MONAI = {
    "AHNet": monai("AHNet", (1, 1, 32, 32, 32), layers=(1, 1, 1, 1), psp_block_num=1),
    "AttentionUnet": monai("AttentionUnet", SMALL, **IN_3D, **LEVELS),
    "AutoEncoder": monai("AutoEncoder", SMALL, **IN_3D, **LEVELS, num_res_units=1),
    "AutoencoderKL": monai(
        "AutoencoderKL", SMALL, call=_reconstruct, spatial_dims=3, norm_num_groups=4, **LATENT
    ),
    "BasicUNet": monai("BasicUNet", VOLUME, features=(8,) * 6),
    "BasicUNetPlusPlus": monai("BasicUNetPlusPlus", VOLUME, features=(8,) * 6),
    "Classifier": monai("Classifier", SMALL, in_shape=SMALL[1:], classes=3, **LEVELS),
    "ControlNet": monai(
        "ControlNet",
        (1, 1, 16, 16),
        STEP,
        (1, 1, 32, 32),
        conditioning_embedding_num_channels=(8, 8),
        **DIFFUSION,
    ),
    "ConvNeXt": monai("ConvNeXt", VOLUME, **IN_3D, depths=(1, 1, 1, 1), features=(8, 8, 16, 16)),
    "DAF3D": monai("DAF3D", VOLUME, **ENDS),
    "DenseNet": monai("DenseNet", VOLUME, **IN_3D, init_features=8, block_config=(2, 2)),
    "DiffusionModelUNet": monai(
        "DiffusionModelUNet", (1, 1, 16, 16), STEP, out_channels=1, **DIFFUSION
    ),
    "DiNTS": Member(_dints, (VOLUME,)),
    "Discriminator": monai("Discriminator", SMALL, in_shape=SMALL[1:], **LEVELS),
    "DynUNet": monai(
        "DynUNet",
        SMALL,
        **IN_3D,
        kernel_size=(3, 3, 3),
        strides=(1, 2, 2),
        upsample_kernel_size=(2, 2),
        filters=(8, 8, 16),
    ),
    "EfficientNetBN": monai(
        "EfficientNetBN", PICTURE, model_name="efficientnet-b0", pretrained=False
    ),
    "FlexibleUNet": monai("FlexibleUNet", SLICE, **ENDS, backbone="efficientnet-b0"),
    "Generator": monai("Generator", (1, 8), latent_shape=(8,), start_shape=(8, 4, 4), **LEVELS),
    "GlobalNet": monai("GlobalNet", SMALL, image_size=SMALL[2:], depth=1, **REGISTRATION),
    "HighResNet": monai("HighResNet", SMALL),
    "HoVerNet": monai("HoVerNet", (1, 3, 256, 256), out_classes=3),
    "LocalNet": monai("LocalNet", SMALL, extract_levels=(0, 1), **REGISTRATION),
    "MedNeXt": monai("MedNeXt", SMALL, init_filters=8, blocks_down=(1, 1), blocks_up=(1, 1)),
    "MILModel": monai("MILModel", (1, 2, 3, 64, 64), num_classes=3, pretrained=False),
    "PatchDiscriminator": monai(
        "PatchDiscriminator", SLICE, spatial_dims=2, channels=8, in_channels=1
    ),
    "Quicknat": monai("Quicknat", (1, 1, 32, 32), num_classes=3, num_filters=8),
    "RegUNet": monai("RegUNet", SMALL, depth=2, **REGISTRATION),
    "ResNet": monai("resnet10", VOLUME, n_input_channels=1),
    "SegResNet": monai("SegResNet", SMALL, blocks_down=(1, 1), blocks_up=(1,)),
    "SegResNetDS": monai("SegResNetDS", SMALL, init_filters=8, blocks_down=(1, 1)),
    "SegResNetVAE": monai(
        "SegResNetVAE", SMALL, input_image_size=SMALL[2:], blocks_down=(1, 1), blocks_up=(1,)
    ),
    "SENet": monai("SEResNext50", PICTURE, layers=(1, 1, 1, 1), spatial_dims=2, in_channels=3),
    "SPADEAutoencoderKL": monai(
        "SPADEAutoencoderKL",
        (1, 1, 16, 16),
        (1, 3, 16, 16),
        call=_reconstruct,
        label_nc=3,
        **DIFFUSION,
    ),
    "SwinUNETR": monai(
        "SwinUNETR", (1, 1, 64, 64, 64), **ENDS, feature_size=12, depths=(2, 1, 1, 1), window_size=3
    ),
    "UNet": monai("UNet", SMALL, **IN_3D, channels=(8, 16, 16), strides=(2, 2), num_res_units=2),
    "UNETR": monai(
        "UNETR", VOLUME, **ENDS, img_size=32, feature_size=4, hidden_size=24, mlp_dim=32
    ),
    "VarAutoEncoder": monai(
        "VarAutoEncoder",
        SMALL,
        spatial_dims=3,
        in_shape=SMALL[1:],
        out_channels=1,
        latent_size=4,
        **LEVELS,
    ),
    "VNet": monai("VNet", SMALL),
    "VoxelMorph": monai("VoxelMorph", SMALL, SMALL),
    "VQVAE": monai(
        "VQVAE",
        (1, 1, 16, 16),
        spatial_dims=2,
        **ENDS,
        channels=(8, 8, 8),
        num_res_channels=8,
        num_res_layers=1,
    ),
}


def vision(name, *inputs, call=None, **options):
    def build():
        from torchvision.models import get_model

        return get_model(name, weights=None, **options)

    return Member(build, inputs or (PICTURE,), call)


def _heads(detector, picture):
    return detector.head(list(detector.backbone(picture).values()))


def _proposal_head(detector, picture):
    return detector.rpn.head(list(detector.backbone(picture).values()))


CLIP, UNTRAINED = (1, 3, 8, 32, 32), {"weights_backbone": None, "num_classes": 3}
CLASSIFIERS = """
alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s mnasnet0_5 mobilenet_v2
mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 vgg11_bn
"""
TORCHVISION = {
    **{name: vision(name, num_classes=10) for name in CLASSIFIERS.split()},
    "googlenet": vision("googlenet", init_weights=False, aux_logits=False),
    "inception_v3": vision("inception_v3", (1, 3, 99, 99), init_weights=False, aux_logits=False),
    **{
        name: vision(name, **UNTRAINED)
        for name in ("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large")
    },
    **{name: vision(name, CLIP) for name in ("mc3_18", "r2plus1d_18", "r3d_18")},
    "s3d": vision("s3d", (1, 3, 16, 224, 224)),
    "raft_small": vision(
        "raft_small", *[(1, 3, 128, 128)] * 2, call=lambda raft, *pair: raft(*pair, 2)
    ),
    "fasterrcnn_resnet50_fpn": vision("fasterrcnn_resnet50_fpn", call=_proposal_head, **UNTRAINED),
    "fcos_resnet50_fpn": vision("fcos_resnet50_fpn", call=_heads, **UNTRAINED),
    "retinanet_resnet50_fpn": vision("retinanet_resnet50_fpn", call=_heads, **UNTRAINED),
    "ssd300_vgg16": vision("ssd300_vgg16", (1, 3, 300, 300), call=_heads, **UNTRAINED),
    "ssdlite320_mobilenet_v3_large": vision(
        "ssdlite320_mobilenet_v3_large", (1, 3, 160, 160), call=_heads, **UNTRAINED
    ),
}


def _there_and_back(network, x):
    return network.decode(network.encode(x).latent_dist.mode()).sample


def autoencoder(name, sizes, call=_there_and_back, **options):
    return diffusers(name, sizes, call=call, **options)


def _two(encoder, decoder):
    return {"down_block_types": (encoder,) * 2, "up_block_types": (decoder,) * 2}


def _forward(network, x):
    return network(x).sample


PLAIN = {**_two("DownEncoderBlock2D", "UpDecoderBlock2D"), "norm_num_groups": 4}
WIDTHS = {"block_out_channels": (8, 16), "layers_per_block": 1}
TILE, VIDEO = (1, 3, 32, 32), (1, 3, 5, 16, 16)
CAUSAL = {"base_dim": 8, "z_dim": 4, "dim_mult": [1, 1, 1], "num_res_blocks": 1}
DIFFUSERS = {
    "AsymmetricAutoencoderKL": autoencoder(
        "AsymmetricAutoencoderKL",
        TILE,
        **PLAIN,
        down_block_out_channels=(32, 64),
        up_block_out_channels=(32, 64),
    ),
    "AutoencoderDC": autoencoder(
        "AutoencoderDC",
        TILE,
        _forward,
        latent_channels=4,
        attention_head_dim=2,
        **{
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in {
                "block_types": ("ResBlock", "EfficientViTBlock"),
                "block_out_channels": (8, 8),
                "layers_per_block": (1, 1),
                "qkv_multiscales": ((), (5,)),
            }.items()
        },
    ),
    "AutoencoderKL": autoencoder("AutoencoderKL", TILE, **PLAIN, **WIDTHS),
    "AutoencoderKLCogVideoX": autoencoder(
        "AutoencoderKLCogVideoX",
        VIDEO,
        **_two("CogVideoXDownBlock3D", "CogVideoXUpBlock3D"),
        **WIDTHS,
        latent_channels=4,
        norm_num_groups=4,
        temporal_compression_ratio=2,
    ),
    "AutoencoderKLFlux2": autoencoder("AutoencoderKLFlux2", TILE, **PLAIN, **WIDTHS),
    "AutoencoderKLHunyuanVideo": autoencoder(
        "AutoencoderKLHunyuanVideo",
        VIDEO,
        block_out_channels=(8,) * 4,
        layers_per_block=1,
        norm_num_groups=4,
    ),
    "AutoencoderKLLTXVideo": autoencoder(
        "AutoencoderKLLTXVideo",
        (1, 3, 9, 64, 64),
        latent_channels=8,
        block_out_channels=(8,) * 4,
        decoder_block_out_channels=(8,) * 4,
        layers_per_block=(1,) * 5,
        decoder_layers_per_block=(1,) * 5,
    ),
    "AutoencoderKLQwenImage": autoencoder(
        "AutoencoderKLQwenImage", (1, 3, 1, 16, 16), **CAUSAL, temperal_downsample=[False, True]
    ),
    "AutoencoderKLTemporalDecoder": autoencoder(
        "AutoencoderKLTemporalDecoder",
        (2, 3, 16, 16),
        lambda network, x: network(x, num_frames=2).sample,
        down_block_types=("DownEncoderBlock2D",) * 2,
        block_out_channels=(32, 32),
    ),
    "AutoencoderKLWan": autoencoder(
        "AutoencoderKLWan", VIDEO, **CAUSAL, temperal_downsample=[True, True]
    ),
    "AutoencoderOobleck": autoencoder(
        "AutoencoderOobleck",
        (1, 2, 256),
        encoder_hidden_size=8,
        decoder_channels=8,
        decoder_input_channels=4,
        downsampling_ratios=[2, 4],
        channel_multiples=[1, 2],
    ),
    "AutoencoderTiny": autoencoder(
        "AutoencoderTiny", TILE, lambda network, x: network.decode(network.encode(x).latents).sample
    ),
    "VQModel": autoencoder("VQModel", TILE, _forward, **PLAIN, **WIDTHS),
}

ZOO = {"MONAI": MONAI, "torchvision": TORCHVISION, "diffusers": DIFFUSERS}
