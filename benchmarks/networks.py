"""Whole networks in f16, beside PyTorch eager and torch.compile with channels-last."""

import collections
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from . import compiler, models, other_models, peers, reference
from .buffers import load
from .harness import Bench, Result, Row, Table, shape_name
from .timing import Call, Replay

ERROR_LIMIT = 1e-2
# The target for the error, as a multiple of that of PyTorch in f16.
ERROR_FACTOR = 1.5
CALIBRATION_BATCH = 16
ACTIVATIONS = {"relu", "leaky_relu", "hardswish", "silu", "sigmoid", "tanh"}


@dataclass(frozen=True)
class Network:
    name: str
    label: str
    # From the first stage's width.
    build: Callable[[int], nn.Module]
    sizes: tuple[int, ...]
    # The least that leaves every norm two elements. Traced at this size, and run at it if quick.
    small_sizes: tuple[int, ...]
    # The target, over torch.compile.
    speedup: float
    pictures: bool = False
    has_batch_norms: bool = False
    # Its trace holds for one size alone.
    is_static: bool = False
    most_conversions: float = math.inf
    most_megabytes: float = math.inf
    most_compiling_seconds: float = math.inf

    @property
    def title(self) -> str:
        return f"{self.name} {shape_name(self.sizes)}"

    def sample(self, bench: Bench) -> tuple[nn.Module, Tensor]:
        """The module and an input, both on the CPU."""
        sizes = self.small_sizes if bench.quick else self.sizes
        module = models.seeded(
            partial(self.build, 4 if bench.quick else 32),
            calibration_sizes=(CALIBRATION_BATCH, *sizes[1:]) if self.has_batch_norms else (),
        )
        return module, torch.rand(sizes) * 255 if self.pictures else torch.randn(sizes)

    def instantiate(self, bench: Bench, folder: Path) -> tuple[nn.Module, Tensor, Path]:
        """A sample, and the module's ONNX file."""
        module, x = self.sample(bench)
        path = folder / f"{self.name}.onnx"
        compiler.export(
            module, x.shape if self.is_static else self.small_sizes, path, self.is_static
        )
        return module, x, path


VOLUME, SMALL_VOLUME = (1, 1, 128, 128, 128), (1, 1, 32, 32, 64)
NNUNET = Network(
    "nnunet",
    "nnU-Net",
    lambda width: models.UNet(width=width),
    VOLUME,
    SMALL_VOLUME,
    speedup=2.5,
    most_conversions=2,
    most_megabytes=560,
    most_compiling_seconds=3,
)
STYLE = Network(
    "transformer_net",
    "Style transfer",
    models.TransformerNet,
    (1, 3, 1080, 1920),
    (1, 3, 32, 32),
    speedup=2.5,
    pictures=True,
    most_compiling_seconds=3,
)
NETWORKS = [
    NNUNET,
    STYLE,
    Network(
        "nnunet_118_classes",
        "nnU-Net, 118 classes",
        lambda width: models.UNet(5, 118, width=width),
        (1, 1, 112, 112, 128),
        (1, 1, 16, 16, 32),
        speedup=1.5,
    ),
    Network(
        "nnunet_anisotropic",
        "nnU-Net, anisotropic",
        models.anisotropic_unet,
        (1, 1, 40, 224, 192),
        (1, 1, 8, 32, 64),
        speedup=2,
    ),
    Network(
        "nnunet_batch_4",
        "nnU-Net, batch 4",
        NNUNET.build,
        (4, *VOLUME[1:]),
        (4, *SMALL_VOLUME[1:]),
        speedup=1.5,
    ),
    Network(
        "resenc",
        "nnU-Net, residual encoder",
        lambda width: models.residual_unet(width=width),
        VOLUME,
        SMALL_VOLUME,
        speedup=2.1,
    ),
    Network(
        "nnunet_2d",
        "nnU-Net, 2D",
        models.PlanarUNet,
        (1, 1, 512, 512),
        (1, 1, 128, 256),
        speedup=1.8,
    ),
    Network(
        "cyclegan",
        "CycleGAN's generator",
        lambda width: models.CycleGanGenerator(2 * width),
        (1, 3, 256, 256),
        (1, 3, 16, 16),
        speedup=1.8,
    ),
]
OTHER_NETWORKS = [
    *(
        Network(
            f"mobilenet_v3_batch_{batch}",
            f"MobileNetV3-Large, batch {batch}",
            other_models.mobilenet_v3,
            (batch, 3, 224, 224),
            (batch, 3, 64, 64),
            speedup=1.3,
            has_batch_norms=True,
        )
        for batch in (1, 32)
    ),
    Network(
        "segresnet",
        "SegResNet",
        lambda width: other_models.SegResNet(width // 2, groups=width // 4),
        (1, 4, 128, 128, 128),
        (1, 4, 16, 16, 16),
        speedup=0.8,
    ),
    Network(
        "vae_decoder",
        "Stable Diffusion's VAE decoder",
        lambda width: other_models.VaeDecoder(4 * width, groups=width),
        (1, 4, 64, 64),
        (1, 4, 4, 4),
        speedup=1.6,
    ),
    Network("mednext", "MedNeXt-S", other_models.mednext, VOLUME, (1, 1, 16, 16, 32), speedup=1.5),
    Network(
        "swin_unetr",
        "SwinUNETR",
        other_models.swin_unetr,
        (1, 1, 96, 96, 96),
        SMALL_VOLUME,
        speedup=1.2,
        is_static=True,
    ),
]
TITLE, OTHER_TITLE = "Whole networks, f16, ms", "Other kinds of network, f16, ms"

COLUMNS = {
    "Eager": ("eager_ms", ".2f"),
    "torch.compile, channels-last": ("compile_ms", ".2f"),
    "normc": ("ms", ".2f"),
    "Speed-up": ("speedup", ".2f"),
    "Target": ("target_speedup", ".1f"),
    "Error": ("error", ".1e"),
    "PyTorch's f16 error": ("eager_error", ".1e"),
    "Workspace, MB": ("workspace_megabytes", ".0f"),
    "Conversions": ("conversions", ""),
    "Separate activations": ("activations", ""),
    "Compiling, s": ("compiling_seconds", ".2f"),
    "Preparing, s": ("preparing_seconds", ".2f"),
}


def _milliseconds(bench: Bench, call: Call) -> float:
    return Replay([call], bench.device, warmups=2).microseconds(2 * bench.replays) / 1e3


def _profile(bench: Bench, run: Call) -> str:
    """The kernels of one run, the costliest first."""
    on_gpu = bench.device.type == "cuda"
    activity = ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU
    with profile(activities=[activity], acc_events=True) as trace:
        run()
        if on_gpu:
            torch.cuda.synchronize()
    events = [event for event in trace.events() or [] if event.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)
    totals = collections.defaultdict(list)
    for event in events:
        name = event.name.removeprefix("void ").replace("(anonymous namespace)::", "")
        totals[name.replace("normrt::cuda::", "").partition("(")[0][:90]].append(event)
    names = sorted(totals, key=lambda name: -sum(e.time_range.elapsed_us() for e in totals[name]))
    lines = ["| Kernel | Total, µs | Each launch, as position: µs |", "|---|---|---|"]
    positions = {id(event): position for position, event in enumerate(events)}
    for name in names:
        times = {positions[id(event)]: event.time_range.elapsed_us() for event in totals[name]}
        each = ", ".join(f"{position}: {us:.0f}" for position, us in times.items())
        lines.append(f"| `{name}` | {sum(times.values()):.0f} | {each} |")
    return "\n".join(lines)


def _compiled(bench: Bench, module: nn.Module, x: Tensor, tuned: bool = False) -> Call:
    """Warming and timing both come through here, so that they ask the cache for the same graph."""
    layout = torch.channels_last_3d if x.dim() == 5 else torch.channels_last
    module.to(bench.device, torch.float16, memory_format=layout)  # type: ignore[call-overload]
    x = x.to(bench.device, torch.float16).to(memory_format=layout)
    return partial(peers.compiled(module, bench, tuned), x)


def _warm(network: Network, bench: Bench) -> None:
    torch.backends.cudnn.allow_tf32 = False
    _compiled(bench, *network.sample(bench))()


def _time_peers(bench: Bench, module: nn.Module, x: Tensor, result: Result) -> None:
    peers.record(result, "eager_ms", lambda: _milliseconds(bench, partial(module, x)))

    def compiled(tuned: bool) -> float:
        return _milliseconds(bench, _compiled(bench, module, x, tuned))

    ways = {name: partial(compiled, tuned) for name, tuned in peers.modes(bench).items()}
    peers.record_best(result, "compile_ms", ways)


def _judge(network: Network, result: Result) -> None:
    faults = {
        "slow to compile": result["compiling_seconds"] >= network.most_compiling_seconds,
        "too many conversions": result["conversions"] > network.most_conversions,
        "an activation is not fused": result["activations"] > 0,
        f"over {network.most_megabytes} MB": result["workspace_megabytes"] > network.most_megabytes,
        f"over {ERROR_FACTOR} × PyTorch's error": result["error"]
        > ERROR_FACTOR * result.get("eager_error", math.inf),
    }
    if "compile_ms" in result:
        result["speedup"] = result["compile_ms"] / result["ms"]
        result["target_speedup"] = network.speedup
        faults["slow to run"] = result["speedup"] < network.speedup
        result["met"] = not any(faults.values())
    result.setdefault("notes", []).extend(fault for fault, found in faults.items() if found)
    if not result["error"] <= ERROR_LIMIT:
        result["failed"] = f"the error is above {ERROR_LIMIT:g}"


def _measure(network: Network, bench: Bench) -> Result:
    result: Result = {"label": network.label, "shape": shape_name(network.sizes)}
    with compiler.folder(bench.keep) as folder:
        module, x, path = network.instantiate(bench, folder)
        library = path.with_suffix(".cuda.so")
        # For cuda on any device: the CPU back end runs the GPU's plan.
        result["compiling_seconds"] = compiler.compile_model(
            path, library, "cuda", "f16", **{compiler.INPUT: x.shape}
        )
        ops = [step["op"] for step in compiler.explain(library)["steps"]]
        model = load(library)
        start = time.perf_counter()
        plan = bench.context.prepare(model)
        result["preparing_seconds"] = time.perf_counter() - start
    result["conversions"] = ops.count("convert_layout")
    result["activations"] = sum(op in ACTIVATIONS for op in ops)
    result["workspace_megabytes"] = plan.prepared.workspace_bytes / 1e6

    x, y = x.to(bench.device), plan.outputs[0].empty(bench.device)
    run = plan.bind([x], [y], plan.new_workspace())
    replay = Replay([run], bench.device)
    y.fill_(math.nan)
    result["ms"] = replay.microseconds(2 * bench.replays) / 1e3

    torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = False
    expected = module.to(bench.device)(x).double()
    result["error"] = reference.error(y, expected)
    module, x = module.half(), x.half()
    torch.backends.cudnn.benchmark = bench.peers
    peers.record(result, "eager_error", lambda: reference.error(module(x), expected))
    if bench.peers:
        _time_peers(bench, module, x, result)
    _judge(network, result)
    if bench.profile:
        peers.record(result, "details", partial(_profile, bench, run))
        # The profiler stays attached, and would slow the next row.
        result["restart"] = True
    return result


def _table(title: str, networks: list[Network]) -> Table:
    rows = [
        Row(network.title, partial(_measure, network), partial(_warm, network))
        for network in networks
    ]
    return Table(title, COLUMNS, rows, seconds_per_row=1800)


def tables() -> list[Table]:
    return [_table(TITLE, NETWORKS), _table(OTHER_TITLE, OTHER_NETWORKS)]
