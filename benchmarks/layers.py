"""The networks' convolutions as fused calls in f16, beside cuDNN's convolution alone."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from normc._runtime import Activation, Error, Op, Source, Unsupported, Window

from . import harness, reference
from .buffers import Layout, Runnable, Spec, pack, unpack
from .harness import Bench, Result, Row, Table, shape_name
from .timing import Replay, buffer_count

OPTION = "cuda.convolution"
# kVariants in lib/Target/ConvolutionTiling.h.
VARIANTS = ["3,32", "3,16", "1,64", "1,32", "9,8", "7,8", "1,128"]
TILES = [tile + split for tile in ("patch", "line", "stack") for split in ("", ",split")]
CHOICES = ["library", *(f"fused,{v},{tile}" for v in VARIANTS for tile in TILES)]
# Of the output, and of the statistics in deviations.
ERROR_LIMIT, STATISTICS_LIMIT = 1.5e-3, 1e-3
EPSILON = 1e-5
# The smallest layer's still add up to more than L2 holds.
MOST_BUFFERS = 32
H100_FLOP_PER_US, H100_BYTES_PER_US = 790e6, 3e6

COLUMNS = {
    "H100 roofline": ("roofline_us", ".0f"),
    "Convolution alone": ("alone_us", ".0f"),
    "Fused call": ("us", ".0f"),
    "Speed-up": ("speedup", ".2f"),
    "Error": ("error", ".1e"),
    "Kernels": ("kernels", ""),
}


@dataclass(frozen=True)
class Layer:
    # The channels of the source that has a norm pending, and of the one before it that has none.
    normalised: int
    outputs: int
    # Of the sources, before upsampling.
    sizes: tuple[int, ...]
    taps: tuple[int, ...]
    plain: int = 0
    stride: int = 1
    upsampling: int = 1
    slope: float = 0.01
    reflects: bool = False
    transposed: bool = False
    # A network reads and writes linear f32.
    is_first: bool = False
    is_last: bool = False

    @property
    def inputs(self) -> int:
        return self.plain + self.normalised

    @property
    def has_statistics(self) -> bool:
        """Otherwise it has a bias, which a norm would cancel."""
        return not (self.transposed or self.is_last)

    @property
    def padding(self) -> tuple[int, ...]:
        return tuple(0 if self.transposed else taps // 2 for taps in self.taps)

    @property
    def title(self) -> str:
        channels = "+".join(str(count) for count in (self.plain, self.normalised) if count)
        sizes = f"{self.sizes[0]}³" if len(set(self.sizes)) == 1 else shape_name(self.sizes)
        remarks = {
            "transposed": self.transposed,
            f"stride {self.stride}": self.stride > 1 and not self.transposed,
            "upsampled": self.upsampling > 1,
            "no norm": not self.normalised and not self.is_first,
        }
        head = f"{shape_name(self.taps)} {channels}→{self.outputs} from {sizes}"
        return ", ".join([head, *itertools.compress(remarks, remarks.values())])


def _unet_layers() -> list[Layer]:
    widths, window = (32, 64, 128, 256, 320), (3, 3, 3)
    volume = (128, 128, 128)
    layers = [Layer(0, 32, volume, window, plain=1, is_first=True)]
    for stage, (width, wider) in enumerate(itertools.pairwise(widths)):
        sizes, halved = (128 >> stage,) * 3, (64 >> stage,) * 3
        layers += [
            Layer(width, width, sizes, window),
            Layer(width, width, sizes, window, plain=width),
            Layer(width, wider, sizes, window, stride=2),
            Layer(wider, width, halved, (2, 2, 2), stride=2, transposed=True),
        ]
    return [
        *layers,
        Layer(32, 3, volume, (1, 1, 1), is_last=True),
        Layer(32, 118, (112, 112, 128), (1, 1, 1), is_last=True),
        Layer(32, 32, (40, 224, 192), (1, 3, 3)),
    ]


def _style_layers() -> list[Layer]:
    full, half, quarter = (1080, 1920), (540, 960), (270, 480)
    layer = partial(Layer, slope=0, reflects=True)
    return [
        layer(0, 32, full, (9, 9), plain=3, is_first=True),
        layer(32, 64, full, (3, 3), stride=2),
        layer(64, 128, half, (3, 3), stride=2),
        layer(128, 128, quarter, (3, 3)),
        layer(0, 128, quarter, (3, 3), plain=128),
        layer(0, 64, quarter, (3, 3), plain=128, upsampling=2),
        layer(64, 32, half, (3, 3), upsampling=2),
        layer(32, 3, full, (9, 9), is_last=True),
    ]


def _spec(sizes: Sequence[int], is_linear: bool = False) -> Spec:
    if is_linear:
        return Spec(tuple(sizes))
    return Spec(tuple(sizes), torch.float16, Layout.CHANNEL_LAST_8, zero_padded=True)


class _Trial:
    """A layer's operands, and PyTorch's result in f32."""

    def __init__(self, bench: Bench, layer: Layer) -> None:
        self.bench, self.layer = bench, layer
        self.strides = (layer.stride,) * len(layer.taps)
        pair = (layer.inputs, layer.outputs) if layer.transposed else (layer.outputs, layer.inputs)
        terms = layer.inputs * math.prod(layer.taps)
        self.filter = (self._random(*pair, *layer.taps) / math.sqrt(terms)).half()
        self.scale, self.bias = self._random(layer.outputs).abs() + 0.5, self._random(layer.outputs)

        self.sources: list[Source] = []
        self.inputs: list[tuple[Spec, Tensor]] = []
        loaded = [self._add_source(layer.plain, False)] if layer.plain else []
        loaded += [self._add_source(layer.normalised, True)] if layer.normalised else []
        x = torch.cat(loaded, 1)
        if layer.upsampling > 1:
            x = functional.interpolate(x, scale_factor=layer.upsampling)
        # What is left for a convolution to do on its own.
        self.own_padding = layer.padding
        if layer.reflects:
            x = functional.pad(x, [p for p in reversed(layer.padding) for _ in range(2)], "reflect")
            self.own_padding = (0,) * len(layer.taps)
        self.prepared = x.half()

        torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = False
        convolve = f"conv{'_transpose' if layer.transposed else ''}{len(layer.taps)}d"
        bias = None if layer.has_statistics else self.bias
        self.expected: Tensor = getattr(functional, convolve)(
            x, self.filter.float(), bias, self.strides, self.own_padding
        )
        self.output = _spec(self.expected.shape, layer.is_last)

    def _random(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, device=self.bench.device)

    def _add_source(self, channels: int, is_normalised: bool) -> Tensor:
        """Returns its values as the convolution sees them."""
        layer = self.layer
        spec = _spec((1, channels, *layer.sizes), layer.is_first)
        x = self._random(*spec.sizes).to(spec.dtype)
        self.inputs.append((spec, pack(x, spec.layout)))
        upsampling = (layer.upsampling,) * len(layer.sizes)
        if not is_normalised:
            self.sources.append(Source(upsampling))
            return x.float()
        activation = Activation("leaky_relu" if layer.slope else "relu", layer.slope)
        self.sources.append(Source(upsampling, activation))
        coefficients = torch.rand(1, channels, 3, device=x.device) + 0.25
        self.inputs.append((Spec.of(coefficients), coefficients))
        pivot, gain, offset = (reference.per_channel(values, x) for values in coefficients[0].T)
        return functional.leaky_relu((x - pivot) * gain + offset, layer.slope)

    def roofline(self) -> float:
        windows = self.prepared if self.layer.transposed else self.expected
        flop = 2 * self.filter.numel() * math.prod(windows.shape[2:])
        moved = sum(spec.nbytes for spec, _ in self.inputs) + self.output.nbytes
        return max(flop / H100_FLOP_PER_US, moved / H100_BYTES_PER_US)

    def _time(self, op: Runnable, inputs: Sequence[Tensor | None]) -> tuple[float, list[Tensor]]:
        """Also returns outputs that only a replay can have written."""
        bench, workspace = self.bench, op.new_workspace()
        nbytes = sum(x.nbytes for x in inputs if x is not None) + op.outputs[0].nbytes
        count = 1 if bench.quick else min(buffer_count(nbytes), MOST_BUFFERS)
        outputs = [[spec.empty(bench.device) for spec in op.outputs] for _ in range(count)]
        calls = [
            op.bind([x if x is None else x.clone() for x in inputs], ys, workspace)
            for ys in outputs
        ]
        replay = Replay(calls, bench.device)
        for y in outputs[0]:
            y.fill_(math.nan)
        return replay.microseconds(bench.replays // 2), outputs[0]

    def time_alone(self) -> float:
        x, y = _spec(self.prepared.shape), _spec(self.expected.shape)
        window = Window(self.strides, self.own_padding)
        make = partial(Op.convolution, window=window, transposed=self.layer.transposed)
        op = self.bench.context.create(make, [x, self.filter], y)
        return self._time(op, [pack(self.prepared, x.layout), None])[0]

    def create(self, choice: str) -> Runnable:
        layer, context = self.layer, self.bench.context
        specs = [spec for spec, _ in self.inputs]
        make = partial(
            Op.fused_convolution,
            sources=self.sources,
            window=Window(self.strides, layer.padding),
            transposed=layer.transposed,
            reflects=layer.reflects,
            has_bias=not layer.has_statistics,
            epsilon=EPSILON,
        )
        context.set_option(OPTION, choice)
        try:
            if not layer.has_statistics:
                return context.create(make, [self.filter, self.bias, *specs], self.output)
            inputs: list[Spec | Tensor] = [self.filter, *specs, self.scale, self.bias]
            return context.create(make, inputs, self.output, Spec((1, layer.outputs, 3)))
        finally:
            context.set_option(OPTION, "")

    def _statistics_error(self, y: Tensor, coefficients: Tensor) -> float:
        """Of the worst mean or deviation, in deviations."""
        variance, mean = torch.var_mean(y[0].flatten(1).double(), 1, correction=0)
        pivot, gain, offset = coefficients[0].double().T
        shift = (mean - pivot) * gain + offset - self.bias
        stretch = gain * (variance + EPSILON).sqrt() - self.scale
        return float((torch.stack([shift, stretch]) / self.scale).abs().max())

    def measure(self, op: Runnable) -> Result:
        buffers = [buffer for _, buffer in self.inputs]
        inputs = (
            [None, *buffers, None, None] if self.layer.has_statistics else [None, None, *buffers]
        )
        microseconds, outputs = self._time(op, inputs)
        y = unpack(outputs[0], self.output)
        errors = {"error": (reference.error(y, self.expected), ERROR_LIMIT)}
        if self.layer.has_statistics:
            errors["statistics_error"] = (self._statistics_error(y, outputs[1]), STATISTICS_LIMIT)
        result: Result = {"us": microseconds, "kernels": op.kernels}
        for key, (error, limit) in errors.items():
            result[key] = error if math.isfinite(error) else None
            if not error <= limit:
                fault = f"the {key.replace('_', ' ')} is {error:.1e}, above {limit:g}"
                result.setdefault("failed", fault)
        return result


def _measure_choice(trial: _Trial, choice: str) -> Result | None:
    """None if that choice cannot run the layer."""
    try:
        op = trial.create(choice)
    except Error as problem:
        if choice and isinstance(problem, Unsupported):
            return None
        return {"failed": harness.describe(problem)}
    try:
        return trial.measure(op)
    except Exception as problem:
        problem.add_note(f"in {op.kernels}")
        raise


def _add_variants(result: Result, measure: Callable[[str], Result | None]) -> None:
    variants = {choice: found for choice in CHOICES if (found := measure(choice))}
    result["variants"] = variants
    for choice, variant in sorted(variants.items(), key=lambda item: item[1].get("us", math.inf)):
        name = choice.removeprefix("fused,")
        if "failed" in variant:
            result.setdefault("failed", f"by {name}, {variant['failed']}")
        if "us" in variant:
            note = f"{name} {variant['us']:.0f}{' (wrong)' if 'failed' in variant else ''}"
            result.setdefault("notes", []).append(note)


def _measure(layer: Layer, bench: Bench) -> Result:
    if bench.quick:
        layer = replace(layer, sizes=(4, 6, 10)[-len(layer.sizes) :])
    trial = _Trial(bench, layer)
    result: Result = {"layer": asdict(layer), "roofline_us": trial.roofline()}
    result |= _measure_choice(trial, "") or {}
    if bench.peers:
        result["alone_us"] = trial.time_alone()
        if "us" in result:
            result["speedup"] = result["alone_us"] / result["us"]
    if bench.variants:
        _add_variants(result, partial(_measure_choice, trial))
    return result


def tables() -> list[Table]:
    layers = [*_unet_layers(), *_style_layers()]
    rows = [Row(layer.title, partial(_measure, layer)) for layer in layers]
    return [Table("Layers, f16, µs", COLUMNS, rows, seconds_per_row=30)]
