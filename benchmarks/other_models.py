"""MobileNetV3, DeepLabV3, SegResNet and Stable Diffusion's VAE decoder."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def mobilenet_v3(width: int = 32) -> nn.Module:
    """The large variant. A width of 32 is the published one."""
    # Importing it takes seconds, which the other rows need not spend.
    from torchvision.models import mobilenet_v3_large

    return _with_weak_branches(mobilenet_v3_large(width_mult=width / 32))


def _with_weak_branches(network: nn.Module) -> nn.Module:
    """As after training. Random branches as strong as their skips would amplify rounding."""
    from torchvision.models.mobilenetv3 import InvertedResidual

    for block in network.modules():
        if isinstance(block, InvertedResidual) and block.use_res_connect:
            nn.init.constant_(block.block[-1][1].weight, 0.25)
    return network


class DeepLab(nn.Module):
    """torchvision's DeepLabV3 on a dilated MobileNetV3-Large, with 21 classes."""

    def __init__(self, width: int = 32) -> None:
        from torchvision.models import mobilenet_v3_large
        from torchvision.models.segmentation.deeplabv3 import _deeplabv3_mobilenetv3

        super().__init__()
        backbone = _with_weak_branches(mobilenet_v3_large(width_mult=width / 32, dilated=True))
        self.network = _deeplabv3_mobilenetv3(backbone, 21, aux=False)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.network(x)["out"]
        return logits


class _Residual(nn.Module):
    def __init__(self, *body: nn.Module, skip: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), skip or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + self.skip(x)
        return y


class SegResNet(nn.Module):
    """As MONAI builds it for brain tumours: four MRI sequences in, and three regions out."""

    def __init__(self, width: int = 16, groups: int = 8) -> None:
        super().__init__()

        def activated(size: int) -> list[nn.Module]:
            return [nn.GroupNorm(groups, size), nn.ReLU(inplace=True)]

        def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False)

        def block(size: int) -> nn.Module:
            return _Residual(
                *activated(size), convolution(size, size), *activated(size), convolution(size, size)
            )

        self.encoder = nn.ModuleList()
        for stage, count in enumerate((1, 2, 2, 4)):
            size = width << stage
            entry = convolution(size // 2, size, 2) if stage > 0 else convolution(4, size)
            self.encoder.append(nn.Sequential(entry, *(block(size) for _ in range(count))))
        self.upsamplers, self.decoder = nn.ModuleList(), nn.ModuleList()
        for size in (4 * width, 2 * width, width):
            narrowing = nn.Conv3d(2 * size, size, 1, bias=False)
            doubling = nn.Upsample(scale_factor=2, mode="trilinear")
            self.upsamplers.append(nn.Sequential(narrowing, doubling))
            self.decoder.append(block(size))
        self.head = nn.Sequential(*activated(width), nn.Conv3d(width, 3, 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        skips.pop()
        for upsample, stage in zip(self.upsamplers, self.decoder, strict=True):
            x = stage(upsample(x) + skips.pop())
        logits: Tensor = self.head(x)
        return logits


class _Attention(nn.Module):
    """One head, from every pixel to every other."""

    def __init__(self, size: int, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.norm(x.flatten(2)).transpose(1, 2)
        heads = (layer(pixels).unsqueeze(1) for layer in (self.query, self.key, self.value))
        attended = scaled_dot_product_attention(*heads).flatten(1, 2)
        y: Tensor = self.out(attended).transpose(1, 2).reshape(x.shape) + x
        return y


class VaeDecoder(nn.Sequential):
    """From four latent channels to RGB of eight times the height and width."""

    def __init__(self, width: int = 128, groups: int = 32) -> None:
        super().__init__()

        def norm(size: int) -> nn.Module:
            return nn.GroupNorm(groups, size, eps=1e-6)

        def layer(inputs: int, outputs: int) -> list[nn.Module]:
            return [norm(inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]

        def block(inputs: int, outputs: int) -> nn.Module:
            skip = None if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
            return _Residual(*layer(inputs, outputs), *layer(outputs, outputs), skip=skip)

        size = 4 * width
        self.extend([nn.Conv2d(4, 4, 1), nn.Conv2d(4, size, 3, padding=1)])
        self.extend([block(size, size), _Attention(size, norm(size)), block(size, size)])
        for stage, narrow in enumerate((4 * width, 4 * width, 2 * width, width)):
            if stage > 0:
                self.extend([nn.Upsample(scale_factor=2), nn.Conv2d(size, size, 3, padding=1)])
            self.extend([block(size, narrow), block(narrow, narrow), block(narrow, narrow)])
            size = narrow
        self.extend(layer(size, 3))


def mednext(width: int) -> nn.Module:
    from monai.networks.nets.mednext import MedNeXt

    return MedNeXt(
        init_filters=width,
        in_channels=1,
        out_channels=3,
        kernel_size=3,
        use_residual_connection=True,
    )


def swin_unetr(width: int) -> nn.Module:
    from monai.networks.nets.swin_unetr import SwinUNETR

    network = SwinUNETR(in_channels=1, out_channels=3, feature_size=max(width * 3 // 2, 12))
    # It branches on a NumPy array, which would keep torch.compile from making one graph.
    vars(network)["_check_input_size"] = lambda _: None
    return network
