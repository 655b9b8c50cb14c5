"""nnU-Net's U-Nets, and the generators of style transfer and CycleGAN."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

Size = int | tuple[int, int, int]
ModuleT = TypeVar("ModuleT", bound=nn.Module)
BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
Norm = nn.InstanceNorm1d | nn.InstanceNorm2d | nn.InstanceNorm3d | nn.GroupNorm | BatchNorm


def _calibrate(network: nn.Module, sizes: Sequence[int]) -> None:
    """With their initial statistics, batch norms let a signal fade below what f16 can hold."""
    for norm in network.eval().modules():
        if isinstance(norm, BatchNorm):
            norm.train().momentum = 1
    network(torch.randn(*sizes))


def seeded(
    build: Callable[[], ModuleT], seed: int = 0, calibration_sizes: Sequence[int] = ()
) -> ModuleT:
    """For inference, with scales and biases that a wrong norm could not get away with.

    Batch norms get the statistics of a normal input of `calibration_sizes`, if those are given.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = build().requires_grad_(False)
        for norm in network.modules():
            if isinstance(norm, Norm) and norm.affine:
                norm.weight.mul_(torch.empty_like(norm.weight).uniform_(0.5, 1.5))
                nn.init.uniform_(norm.bias, -0.5, 0.5)
        if calibration_sizes:
            _calibrate(network, calibration_sizes)
    return network.eval()


def _triple(size: Size) -> tuple[int, int, int]:
    return (size, size, size) if isinstance(size, int) else size


def _normalised(
    inputs: int, outputs: int, kernel: Size, stride: Size = 1, bias: bool = True
) -> list[nn.Module]:
    depth, height, width = _triple(kernel)
    padding = (depth // 2, height // 2, width // 2)
    return [
        nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=bias),
        nn.InstanceNorm3d(outputs, affine=True),
    ]


def _leaky() -> nn.Module:
    return nn.LeakyReLU(0.01, inplace=True)


def _block(inputs: int, outputs: int, kernel: Size, stride: Size = 1) -> nn.Module:
    return nn.Sequential(*_normalised(inputs, outputs, kernel, stride), _leaky())


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: Size, stride: Size = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _block(inputs, outputs, kernel, stride), *_normalised(outputs, outputs, kernel)
        )
        self.skip = nn.Sequential()
        if _triple(stride) != (1, 1, 1):
            self.skip.append(nn.AvgPool3d(stride))
        if inputs != outputs:
            self.skip.extend(_normalised(inputs, outputs, 1, bias=False))
        self.activation = _leaky()

    def forward(self, x: Tensor) -> Tensor:
        skip = self.skip(x)
        y: Tensor = self.activation(self.body(x) + skip)
        return y


class _UShape(nn.Module):
    stem: nn.Module
    encoder: nn.ModuleList
    upsamplers: nn.ModuleList
    decoder: nn.ModuleList
    head: nn.Module

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        skips.pop()
        for upsample, stage in zip(self.upsamplers, self.decoder, strict=True):
            x = stage(torch.cat([upsample(x), skips.pop()], 1))
        logits: Tensor = self.head(x)
        return logits


class UNet(_UShape):
    """Without deep supervision, which is off at inference.

    `kernels` and `strides` have one entry per stage. `residual_blocks`, also per stage, selects the
    residual encoder.
    """

    def __init__(
        self,
        stages: int = 6,
        classes: int = 3,
        *,
        channels: int = 1,
        width: int = 32,
        kernels: Sequence[Size] = (),
        strides: Sequence[Size] = (),
        residual_blocks: Sequence[int] = (),
    ) -> None:
        super().__init__()
        features = [min(width << stage, 10 * width) for stage in range(stages)]
        kernels = kernels or [3] * stages
        strides = strides or [1] + [2] * (stages - 1)
        self.stem = _block(channels, width, kernels[0]) if residual_blocks else nn.Identity()
        block = _ResidualBlock if residual_blocks else _block
        inputs = [width if residual_blocks else channels, *features[:-1]]
        plan = zip(inputs, features, kernels, strides, residual_blocks or [2] * stages, strict=True)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                block(narrow, wide, kernel, stride),
                *(block(wide, wide, kernel) for _ in range(count - 1)),
            )
            for narrow, wide, kernel, stride, count in plan
        )
        self.decoder, self.upsamplers = nn.ModuleList(), nn.ModuleList()
        for stage in reversed(range(stages - 1)):
            size, kernel, stride = features[stage], kernels[stage], strides[stage + 1]
            self.upsamplers.append(nn.ConvTranspose3d(features[stage + 1], size, stride, stride))
            rest = [] if residual_blocks else [_block(size, size, kernel)]
            self.decoder.append(nn.Sequential(_block(2 * size, size, kernel), *rest))
        self.head = nn.Conv3d(width, classes, 1)


def residual_unet(stages: int = 6, classes: int = 3, width: int = 32) -> UNet:
    return UNet(stages, classes, width=width, residual_blocks=(1, 3, 4, 6, 6, 6)[:stages])


def anisotropic_unet(width: int = 32) -> UNet:
    """As planned for thick slices: the first stage does not look across them."""
    in_plane = (1, 2, 2)
    return UNet(
        width=width, kernels=[(1, 3, 3), 3, 3, 3, 3, 3], strides=[1, in_plane, 2, 2, 2, in_plane]
    )


class PlanarUNet(_UShape):
    """nnU-Net's 2d configuration, as planned for slices of 512 by 512."""

    def __init__(self, width: int = 32, stages: int = 8, classes: int = 3) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            layers = nn.Sequential()
            for size, step in ((inputs, stride), (outputs, 1)):
                convolution = nn.Conv2d(size, outputs, 3, step, 1)
                layers.extend([convolution, nn.InstanceNorm2d(outputs, affine=True), _leaky()])
            return layers

        pairs = list(pairwise(min(width << level, 16 * width) for level in range(stages)))
        self.encoder = nn.ModuleList([stage(1, width), *(stage(*pair, 2) for pair in pairs)])
        self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[::-1])
        self.decoder = nn.ModuleList(stage(2 * size, size) for size, _ in pairs[::-1])
        self.stem, self.head = nn.Identity(), nn.Conv2d(width, classes, 1)


def _reflected(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel, stride)]


def _styled(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [*_reflected(inputs, outputs, kernel, stride), nn.InstanceNorm2d(outputs, affine=True)]


class _StyleResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*_styled(width, width, 3), nn.ReLU(), *_styled(width, width, 3))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + x
        return y


class TransformerNet(nn.Sequential):
    """Takes and returns RGB in 0..255."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.extend([*_styled(3, width, 9), nn.ReLU()])
        for narrow in (width, 2 * width):
            self.extend([*_styled(narrow, 2 * narrow, 3, stride=2), nn.ReLU()])
        self.extend([_StyleResidual(4 * width) for _ in range(5)])
        for narrow in (2 * width, width):
            self.extend([nn.Upsample(scale_factor=2), *_styled(2 * narrow, narrow, 3), nn.ReLU()])
        self.extend(_reflected(width, 3, 9))


class CycleGanGenerator(nn.Sequential):
    """With nine residual blocks. Takes and returns RGB in -1..1."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.extend([*_styled(3, width, 7), nn.ReLU()])
        for narrow in (width, 2 * width):
            halving = nn.Conv2d(narrow, 2 * narrow, 3, 2, 1)
            self.extend([halving, nn.InstanceNorm2d(2 * narrow), nn.ReLU()])
        self.extend([_StyleResidual(4 * width) for _ in range(9)])
        for narrow in (2 * width, width):
            doubling = nn.ConvTranspose2d(2 * narrow, narrow, 3, 2, 1, output_padding=1)
            self.extend([doubling, nn.InstanceNorm2d(narrow), nn.ReLU()])
        self.extend([*_reflected(width, 3, 7), nn.Tanh()])
