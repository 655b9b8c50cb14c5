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

from . import compiler, models, peers, reference
from .harness import Bench, Result, Row, Table, shape_name
from .runtime import Model
from .timing import Call, Replay

ERROR_LIMIT, PEER_FACTOR, COMPILE_SECONDS = 1e-2, 1.1, 3
ACTIVATIONS = {"relu", "leaky_relu", "hardswish", "silu", "sigmoid", "tanh"}


@dataclass(frozen=True)
class Network:
    name: str
    # From the first stage's width.
    build: Callable[[int], nn.Module]
    sizes: tuple[int, ...]
    # The least that leaves every norm two elements. Traced at this size, and run at it if quick.
    small_sizes: tuple[int, ...]
    pictures: bool = False
    # Whether torch.compile sets a target: it costs more than all the rest of the row.
    compile: bool = True
    most_conversions: float = math.inf

    @property
    def title(self) -> str:
        return f"{self.name} {shape_name(self.sizes)}"

    def instantiate(self, bench: Bench, folder: Path) -> tuple[nn.Module, Tensor, Path]:
        """The module and an input, both on the CPU, and the module's ONNX file."""
        module = models.seeded(partial(self.build, 4 if bench.quick else 32))
        path = folder / f"{self.name}.onnx"
        compiler.export(module, self.small_sizes, path)
        sizes = self.small_sizes if bench.quick else self.sizes
        return module, torch.rand(sizes) * 255 if self.pictures else torch.randn(sizes), path


VOLUME, SMALL_VOLUME = (1, 1, 128, 128, 128), (1, 1, 32, 32, 64)
NNUNET = Network(
    "nnunet", lambda width: models.UNet(width=width), VOLUME, SMALL_VOLUME, most_conversions=2
)
STYLE = Network(
    "transformer_net", models.TransformerNet, (1, 3, 1080, 1920), (1, 3, 32, 32), pictures=True
)
NETWORKS = [
    NNUNET,
    STYLE,
    Network(
        "resenc",
        lambda width: models.residual_unet(width=width),
        VOLUME,
        SMALL_VOLUME,
        compile=False,
    ),
]

COLUMNS = {
    "Eager": ("eager_ms", ".2f"),
    "torch.compile, channels-last": ("compile_ms", ".2f"),
    "normc": ("ms", ".2f"),
    "Target": ("target_ms", ".2f"),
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


def _time_compiled(bench: Bench, module: nn.Module, x: Tensor) -> float:
    layout = torch.channels_last_3d if x.dim() == 5 else torch.channels_last
    module.to(memory_format=layout)  # type: ignore[call-overload]
    return _milliseconds(bench, partial(peers.compiled(module, bench), x.to(memory_format=layout)))


def _judge(network: Network, result: Result) -> None:
    faults = {
        "slow to compile": result["compiling_seconds"] >= COMPILE_SECONDS,
        "too many conversions": result["conversions"] > network.most_conversions,
        "an activation is not fused": result["activations"] > 0,
    }
    if "compile_ms" in result:
        result["target_ms"] = PEER_FACTOR * result["compile_ms"]
        faults["slow to run"] = result["ms"] > result["target_ms"]
        result["met"] = not any(faults.values())
    result.setdefault("notes", []).extend(fault for fault, found in faults.items() if found)
    if not result["error"] <= ERROR_LIMIT:
        result["failed"] = f"the error is above {ERROR_LIMIT:g}"


def _measure(network: Network, bench: Bench) -> Result:
    result: Result = {}
    with compiler.folder(bench.keep) as folder:
        module, x, path = network.instantiate(bench, folder)
        library = path.with_suffix(".cuda.so")
        # For cuda on any device: the CPU back end runs the GPU's plan.
        result["compiling_seconds"] = compiler.compile_model(
            bench.build, path, library, "cuda", "f16", **{compiler.INPUT: x.shape}
        )
        ops = [step["op"] for step in compiler.explain(bench.build, library)["steps"]]
        model = Model(bench.context.runtime, library)
        start = time.perf_counter()
        plan = bench.context.prepare(model)
        result["preparing_seconds"] = time.perf_counter() - start
    result["conversions"] = ops.count("convert_layout")
    result["activations"] = sum(op in ACTIVATIONS for op in ops)
    result["workspace_megabytes"] = plan.workspace_bytes / 1e6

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
        peers.record(result, "eager_ms", lambda: _milliseconds(bench, partial(module, x)))
        if network.compile:
            peers.record(result, "compile_ms", partial(_time_compiled, bench, module, x))
    _judge(network, result)
    if bench.profile:
        peers.record(result, "details", partial(_profile, bench, run))
        # The profiler stays attached, and would slow the next row.
        result["restart"] = True
    return result


def tables() -> list[Table]:
    rows = [Row(network.title, partial(_measure, network)) for network in NETWORKS]
    return [Table("Whole networks, f16, ms", COLUMNS, rows, seconds_per_row=180)]
