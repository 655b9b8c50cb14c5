"""Single kernels, beside the copy floor, PyTorch eager and torch.compile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from . import cases, peers
from .buffers import Layout, Spec
from .cases import Case, Trial, tensor
from .harness import Bench, Result, Row, Table, shape_name

F32, F16, INT8 = torch.float32, torch.float16, torch.int8
LINEAR, LAST_8, BLOCKED_32 = Layout.LINEAR, Layout.CHANNEL_LAST_8, Layout.BLOCKED_32

# The tensor and its groups, or 0 for instance norm.
NORMS = [
    (tensor((1, 32, 128, 128, 128), F16, LAST_8), 0),
    (tensor((1, 64, 64, 64, 64), F16, LAST_8), 0),
    (tensor((1, 128, 32, 32, 32), F16, LAST_8), 0),
    (tensor((1, 256, 16, 16, 16), F16, LAST_8), 0),
    (tensor((1, 320, 8, 8, 8), F16, LAST_8), 0),
    (tensor((8, 64, 64, 64, 64), F16, LAST_8), 0),
    (tensor((8, 128, 32, 32, 32), F16, LAST_8), 0),
    (tensor((1, 32, 1080, 1920), F16, LAST_8), 0),
    (tensor((1, 128, 270, 480), F16, LAST_8), 0),
    # Too few channels, and too few rows, to give each SM its own.
    (tensor((1, 8, 128, 128, 128), F16, LAST_8), 0),
    (tensor((1, 32, 1 << 20), F16), 0),
    (tensor((1, 32, 128, 128, 128), INT8, BLOCKED_32), 0),
    (tensor((1, 64, 64, 64, 64), INT8, BLOCKED_32), 0),
    (tensor((8, 128, 32, 32, 32), INT8, BLOCKED_32), 0),
    (tensor((1, 32, 128, 128, 128), F16), 0),
    (tensor((1, 32, 128, 128, 128), F32), 0),
    (tensor((8, 256, 64, 64), F32), 0),
    (tensor((16, 512, 1024), F32), 0),
    (tensor((1, 128, 512, 512), F16, LAST_8), 32),
    (tensor((2, 320, 64, 64), F16, LAST_8), 32),
]
# The rows of SwinUNETR, ConvNeXt, UNETR and a large transformer.
LAYER_NORMS = [
    *(tensor(sizes, F16) for sizes in [(110592, 48), (100352, 96), (216, 768), (16384, 4096)]),
    tensor((25216, 768), F32),
]
L2_SIZES = [(1, 512, 38, 38), (32, 512, 38, 38)]
# The map, the boxes on each image, and torchvision's µs on an H100 for machines that lack it.
ROI_POOLS = [
    ((1, 512, 38, 64), 300, 110),
    ((8, 512, 38, 64), 300, 882),
    ((1, 1024, 50, 84), 1000, 717),
]

COLUMNS = {
    "Floor": ("floor_us", ".1f"),
    "Eager": ("eager_us", ".1f"),
    "torch.compile": ("compile_us", ".1f"),
    "normc": ("us", ".1f"),
    "Target": ("target_us", ".1f"),
    "Error": ("error", ".1e"),
    "Kernels": ("kernels", ""),
}


@dataclass
class Kernel:
    name: str
    make: Callable[[Bench], Case]
    # From the row's other figures.
    target: Callable[[Bench, Result], float]
    eager: bool = False
    compile: bool = False
    floor: Callable[[Trial], float] = Trial.time_copy

    def row(self) -> Row:
        return Row(self.name, self.measure, self.warm if self.compile else None)

    def warm(self, bench: Bench) -> None:
        case = self.make(bench)
        assert case.peer
        peers.compiled(case.peer, bench)(*case.peer_arguments(case.input.empty(bench.device)))

    def measure(self, bench: Bench) -> Result:
        case = self.make(bench)
        op = case.create()
        trial = Trial(bench, case)
        result = {"floor_us": self.floor(trial), **trial.measure(op)}
        if (peer := case.peer) and bench.peers:
            if self.eager:
                peers.record(result, "eager_us", lambda: trial.time_peer(peer))
            if self.compile:
                peers.record(
                    result, "compile_us", lambda: trial.time_peer(peers.compiled(peer, bench))
                )
        result["target_us"] = self.target(bench, result)
        result["met"] = "failed" not in result and result["us"] <= result["target_us"]
        return result


def over_copy(factor: float, extra: float = 0) -> Callable[[Bench, Result], float]:
    return lambda _, result: float(factor * result["floor_us"] + extra)


def _norm_target(bench: Bench, result: Result) -> float:
    rivals = [1.03 * result[key] for key in ("eager_us", "compile_us") if key in result]
    return float(min([over_copy(1.35, 3)(bench, result), *rivals]))


def _third_of_eager(quoted: float, _: Bench, result: Result) -> float:
    if "eager_us" not in result:
        result.setdefault("notes", []).append(f"target from a quoted eager time of {quoted} µs")
    return float(result.get("eager_us", quoted) / 3)


def _our_time(make: Callable[[Bench], Case], bench: Bench, _: Result) -> float:
    case = make(bench)
    return Trial(bench, case).capture(case.create()).microseconds(bench.replays)


def title(op: str, spec: Spec) -> str:
    return f"{op} {shape_name(spec.sizes)} {spec.form}"


def norm_title(spec: Spec, groups: int) -> str:
    return (
        f"{title('group_norm', spec)}, {groups} groups" if groups else title("instance_norm", spec)
    )


def _norms() -> list[Kernel]:
    return [
        Kernel(
            norm_title(spec, groups),
            partial(cases.norm, spec=spec, groups=groups),
            _norm_target,
            eager=spec.dtype != INT8,
            compile=spec.dtype != INT8,
        )
        for spec, groups in NORMS
    ]


def _l2_normalizes() -> list[Kernel]:
    return [
        Kernel(
            f"{title('l2_normalize', spec)}, {'across space' if across else 'per pixel'}",
            partial(cases.l2_normalize, spec=spec, across_spatial=across),
            over_copy(1.35, 3) if across else over_copy(1.2, 2),
            eager=not across,
            compile=not across,
        )
        for across in (False, True)
        for spec in (tensor(sizes, F32) for sizes in L2_SIZES)
    ]


def _roi_pools() -> list[Kernel]:
    floats, codes = [], []
    for sizes, boxes, quoted in ROI_POOLS:
        specs = tensor(sizes, F32), tensor(sizes, INT8, BLOCKED_32)
        names = [f"{title('roi_pool', spec)}, {boxes} boxes each" for spec in specs]
        f32, int8 = (partial(cases.roi_pool, spec=spec, boxes_per_image=boxes) for spec in specs)
        fill = Trial.time_fill
        floats.append(
            Kernel(names[0], f32, partial(_third_of_eager, quoted), eager=True, floor=fill)
        )
        codes.append(Kernel(names[1], int8, partial(_our_time, f32), floor=fill))
    return floats + codes


def tables() -> list[Table]:
    images, volume = tensor((64, 96, 56, 56), F32), tensor((1, 32, 128, 128, 128), F16)
    hardswish = partial(cases.hardswish, spec=images)
    convert = partial(cases.convert, spec=volume, layout=LAST_8)
    others = [
        *(
            Kernel(
                title("layer_norm", spec),
                partial(cases.layer_norm, spec=spec),
                over_copy(1.2, 3),
                eager=True,
            )
            for spec in LAYER_NORMS
        ),
        *_l2_normalizes(),
        *_roi_pools(),
        Kernel(title("hardswish", images), hardswish, over_copy(1.03), eager=True),
        Kernel(f"{title('convert_layout', volume)} to dhwc8", convert, over_copy(1.15), eager=True),
    ]
    return [
        Table("Norm and activation, µs", COLUMNS, [kernel.row() for kernel in _norms()]),
        Table("Other kernels, µs", COLUMNS, [kernel.row() for kernel in others]),
    ]
