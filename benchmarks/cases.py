"""Single ops with random operands and their float64 results, ready to be timed and checked."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from normc._runtime import Activation, Op

from . import reference
from .buffers import Layout, Runnable, Spec, pack, unpack
from .harness import Bench, Result
from .timing import Call, Replay, buffer_count

# About three times the error of rounding the result to the type; f32 also allows for long sums.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 7e-4, torch.bfloat16: 5e-3, torch.int8: 5e-3}
NORM_EPSILON, L2_EPSILON, LEAK = 1e-5, 1e-10, 0.01
ROI_SCALE, ROI_BINS, ROI_BUFFERS = 1 / 16, 7, 8


@dataclass
class Case:
    input: Spec
    output: Spec
    create: Callable[[], Runnable]
    # From the logical float64 input and the parameters.
    formula: Callable[..., Tensor]
    parameters: list[Tensor] = field(default_factory=list)
    # PyTorch's version, with the same arguments in the input's type.
    peer: Callable[..., Tensor] | None = None
    exact: bool = False
    buffers: int | None = None

    def peer_arguments(self, buffer: Tensor) -> list[Tensor]:
        return [unpack(buffer, self.input), *(p.to(buffer.dtype) for p in self.parameters)]


def tensor(sizes: tuple[int, ...], dtype: torch.dtype, layout: Layout = Layout.LINEAR) -> Spec:
    return Spec(sizes, dtype, layout, scale=1 / 32 if dtype == torch.int8 else 0)


def _fit(bench: Bench, spec: Spec) -> Spec:
    if not bench.quick:
        return spec
    batch, channels, *spatial = spec.sizes
    return replace(spec, sizes=(min(batch, 2), channels, *(min(size, 7) for size in spatial)))


def _leaky_instance_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    z = functional.instance_norm(x, weight=scale, bias=bias, eps=NORM_EPSILON)
    return functional.leaky_relu(z, LEAK)


def norm(bench: Bench, spec: Spec, groups: int = 0) -> Case:
    """Instance norm and leaky relu, or group norm and SiLU."""
    x = _fit(bench, spec)
    scale, bias = (torch.rand(x.sizes[1], device=bench.device) + low for low in (0.5, -0.5))
    activation = Activation("silu") if groups else Activation("leaky_relu", LEAK)

    def create() -> Runnable:
        make = functools.partial(
            Op.instance_norm, epsilon=NORM_EPSILON, groups=groups, activation=activation
        )
        return bench.context.create(make, [x, Spec.of(scale), Spec.of(bias)], x)

    def formula(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        z = reference.instance_norm(x, scale, bias, groups, NORM_EPSILON)
        return z * z.sigmoid() if groups else z.where(z >= 0, LEAK * z)

    def group_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        return functional.silu(functional.group_norm(x, groups, scale, bias, NORM_EPSILON))

    return Case(
        x, x, create, formula, [scale, bias], group_norm if groups else _leaky_instance_norm
    )


def layer_norm(bench: Bench, spec: Spec) -> Case:
    x = _fit(bench, spec)
    scale, bias = (torch.rand(x.sizes[1], device=bench.device) + low for low in (0.5, -0.5))

    def create() -> Runnable:
        make = functools.partial(Op.layer_norm, epsilon=NORM_EPSILON)
        return bench.context.create(make, [x, Spec.of(scale), Spec.of(bias)], x)

    def formula(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(
            x, scale.shape, scale.to(x.dtype), bias.to(x.dtype), NORM_EPSILON
        )

    return Case(x, x, create, formula, [scale, bias], formula)


def l2_normalize(bench: Bench, spec: Spec, across_spatial: bool = False) -> Case:
    x = _fit(bench, spec)
    # SSD's weights start at 20. Across space they grow too, or f16 results would be subnormal.
    size = math.sqrt(math.prod(x.sizes[1:])) if across_spatial else 20
    weight = (torch.rand(x.sizes[1], device=bench.device) + 0.5) * size

    def create() -> Runnable:
        make = functools.partial(Op.l2_normalize, epsilon=L2_EPSILON, across_spatial=across_spatial)
        return bench.context.create(make, [x, Spec.of(weight)], x)

    def formula(x: Tensor, weight: Tensor) -> Tensor:
        return reference.l2_normalize(x, weight, across_spatial, L2_EPSILON)

    return Case(x, x, create, formula, [weight], formula)


def roi_pool(bench: Bench, spec: Spec, boxes_per_image: int) -> Case:
    x = _fit(bench, spec)
    batch, channels, height, width = x.sizes
    count = batch * (5 if bench.quick else boxes_per_image)
    # Seeded apart from the map, so that every type gets the same boxes.
    fractions = torch.rand(2, count, 2, generator=torch.Generator().manual_seed(0))
    image = torch.tensor([width, height]) / ROI_SCALE - 1
    sides = (32 * 16 ** fractions[0]).minimum(image)
    corners = fractions[1] * (image - sides)
    indices = (torch.arange(count) * batch // count).float()[:, None]
    boxes = torch.cat([indices, corners, corners + sides], 1).to(bench.device)
    y = replace(x, sizes=(count, channels, ROI_BINS, ROI_BINS), layout=Layout.LINEAR)

    def create() -> Runnable:
        make = functools.partial(Op.roi_pool, spatial_scale=ROI_SCALE)
        return bench.context.create(make, [x, Spec.of(boxes)], y)

    def peer(x: Tensor, boxes: Tensor) -> Tensor:
        import torchvision

        pooled: Tensor = torchvision.ops.roi_pool(x, boxes, ROI_BINS, ROI_SCALE)
        return pooled

    formula = functools.partial(reference.roi_pool, scale=ROI_SCALE, bins=ROI_BINS)
    return Case(x, y, create, formula, [boxes], peer, exact=True, buffers=ROI_BUFFERS)


def hardswish(bench: Bench, spec: Spec) -> Case:
    x = _fit(bench, spec)

    def create() -> Runnable:
        make = functools.partial(Op.activate, activation=Activation("hardswish"))
        return bench.context.create(make, [x], x)

    return Case(x, x, create, reference.hardswish, peer=functional.hardswish)


def convert(bench: Bench, spec: Spec, layout: Layout) -> Case:
    x = _fit(bench, spec)
    y = replace(x, layout=layout)

    def create() -> Runnable:
        return bench.context.create(Op.convert, [x], y)

    return Case(x, y, create, lambda x: x, peer=lambda x: pack(x, layout), exact=True)


def _random(spec: Spec, device: torch.device) -> Tensor:
    values = torch.randn(spec.sizes, device=device)
    # Channels differ in mean, so that statistics from the wrong one show.
    values += reference.per_channel(torch.rand(spec.sizes[1], device=device) * 2 - 1, values)
    return reference.encode(values, spec).to(spec.dtype)


class Trial:
    """A case's rotating buffers and expected result, shared by everything that is timed on it."""

    def __init__(self, bench: Bench, case: Case) -> None:
        self.bench, self.case = bench, case
        x = _random(case.input, bench.device)
        y = case.formula(reference.decode(x, case.input), *case.parameters)
        # Packed, so that the check also covers the zeros in the padding.
        self.expected = pack(reference.encode(y, case.output), case.output.layout)
        self.nbytes = max(case.input.nbytes, case.output.nbytes)
        count = 2 if bench.quick else case.buffers or buffer_count(self.nbytes)
        packed = pack(x, case.input.layout)
        self.inputs = [packed.clone() for _ in range(count)]
        self.outputs = [case.output.empty(bench.device) for _ in range(count)]

    def time(self, calls: list[Call], warmups: int = 1) -> float:
        return Replay(calls, self.bench.device, warmups).microseconds(self.bench.replays)

    def time_copy(self) -> float:
        """Of the input or the output, whichever has more padding."""
        sources, targets = self.inputs, self.outputs
        if self.case.input.nbytes > self.case.output.nbytes:
            targets = [torch.empty_like(x) for x in sources]
        elif self.case.input.nbytes < self.case.output.nbytes:
            sources = [y.clone() for y in targets]
        pairs = zip(sources, targets, strict=True)
        return self.time([functools.partial(y.view(-1).copy_, x.view(-1)) for x, y in pairs])

    def time_fill(self) -> float:
        return self.time([functools.partial(y.fill_, 1) for y in self.outputs])

    def time_peer(self, peer: Callable[..., Tensor]) -> float:
        parameters = self.case.peer_arguments(self.inputs[0])[1:]
        inputs = [unpack(x, self.case.input) for x in self.inputs]
        return self.time([functools.partial(peer, x, *parameters) for x in inputs], warmups=2)

    def capture(self, op: Runnable, most_buffers: int | None = None) -> Replay:
        """The op's calls. What `check` then sees can only have been written by a replay."""
        workspace = op.new_workspace()
        pairs = list(zip(self.inputs, self.outputs, strict=True))[:most_buffers]
        calls = [op.bind([x, *self.case.parameters], [y], workspace) for x, y in pairs]
        replay = Replay(calls, self.bench.device)
        self.outputs[0].view(torch.uint8).fill_(0x7F)
        return replay

    def check(self) -> Result:
        output, dtype = self.outputs[0], self.case.output.dtype
        error = reference.error(output, self.expected)
        limit = 0 if self.case.exact else TOLERANCES[dtype]
        if not error <= limit:
            return {"error": error if math.isfinite(error) else None,
                    "failed": f"the error is {error:.1e}, above {limit:g}"}  # fmt: skip
        if dtype == torch.int8 and (output - self.expected).abs().max() > 1:
            return {"error": error, "failed": "a code is off by more than one"}
        return {"error": error}

    def measure(self, op: Runnable) -> Result:
        try:
            microseconds = self.capture(op).microseconds(self.bench.replays)
            moved = (self.case.input.nbytes + self.case.output.nbytes) / 1e6
            operands = {"form": self.case.input.form, "moved_mb": moved}
            return {"us": microseconds, "kernels": op.kernels, **operands, **self.check()}
        except Exception as problem:
            problem.add_note(f"in {op.kernels}")
            raise
