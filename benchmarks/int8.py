"""Whole networks in int8, beside normc's own f16 on a GPU and its f32 on the CPU."""

import ctypes
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import normc

from . import compiler, cpu, networks, reference
from .buffers import load
from .harness import Bench, Result, Row, Table
from .timing import Replay, wall_seconds

# nnU-Net's, and on the CPU only with VNNI.
GPU_SPEEDUP, CPU_SPEEDUP = 1.3, 1.8
# Random weights have no margin between their classes, and each layer adds about 1 %.
ERROR_LIMIT = 0.15
NAMES = ("nnunet", "nnunet_anisotropic", "resenc", "transformer_net", "cyclegan")

COLUMNS = {
    "In floats": ("float_ms", ".2f"),
    "int8": ("ms", ".2f"),
    "Speed-up": ("speedup", ".2f"),
    "Target": ("target_speedup", ".1f"),
    "Layers in int8": ("layers", ""),
    "Error": ("error", ".1e"),
}

Timed = tuple[float, Tensor]


def _time_on_gpu(bench: Bench, libraries: Sequence[Path], x: Tensor) -> list[Timed]:
    timed = []
    for library in libraries:
        plan = bench.context.prepare(load(library))
        given, y = x.to(bench.device), plan.outputs[0].empty(bench.device)
        replay = Replay([plan.bind([given], [y], plan.new_workspace())], bench.device)
        timed.append((replay.microseconds(2 * bench.replays) / 1e3, y))
    return timed


def _time_on_cpu(bench: Bench, libraries: Sequence[Path], x: Tensor) -> list[Timed]:
    ctypes.CDLL("libgomp.so.1").omp_set_num_threads(cpu.THREADS)
    calls = [partial(normc.load(library, device="cpu"), x.numpy()) for library in libraries]
    results = [torch.from_numpy(call()) for call in calls]
    # Interleaved, so that both see the same load on the machine.
    rounds = [[*map(wall_seconds, calls)] for _ in range(1 if bench.quick else cpu.ROUNDS)]
    medians = [statistics.median(seconds) * 1e3 for seconds in zip(*rounds, strict=True)]
    return list(zip(medians, results, strict=True))


def _target(device: str) -> float | None:
    if device == "cuda":
        return GPU_SPEEDUP
    return CPU_SPEEDUP if "vnni" in Path("/proc/cpuinfo").read_text(encoding="utf-8") else None


def _measure(network: networks.Network, device: str, bench: Bench) -> Result:
    with compiler.folder(bench.keep) as folder:
        _, x, path = network.instantiate(bench, folder)
        libraries = []
        for precision in ("f16" if device == "cuda" else "f32", "int8"):
            libraries.append(path.with_suffix(f".{device}.{precision}.so"))
            compiler.compile_model(
                path, libraries[-1], device, precision, **{compiler.INPUT: x.shape}
            )
        steps = compiler.explain(libraries[-1])["steps"]
        time = _time_on_gpu if device == "cuda" else _time_on_cpu
        (float_ms, expected), (ms, y) = time(bench, libraries, x)
    result: Result = {
        "float_ms": float_ms,
        "ms": ms,
        "speedup": float_ms / ms,
        "layers": sum("int8" in step["fused"] for step in steps),
        "error": reference.error(y, expected.double()),
    }
    if network.name == "nnunet" and (target := _target(device)):
        result["target_speedup"], result["met"] = target, result["speedup"] >= target
    if not result["error"] <= ERROR_LIMIT:
        result["failed"] = f"the error is above {ERROR_LIMIT:g}"
    return result


def _rows(candidates: Sequence[networks.Network], device: str) -> list[Row]:
    return [
        Row(each.title, partial(_measure, each, device))
        for each in candidates
        if each.name in NAMES
    ]


def tables() -> list[Table]:
    return [
        Table("int8 beside f16, ms", COLUMNS, _rows(networks.NETWORKS, "cuda"), seconds_per_row=300)
    ]


def cpu_tables() -> list[Table]:
    title, rows = f"CPU, int8 beside f32, {cpu.THREADS} threads, ms", _rows(cpu.NETWORKS, "cpu")
    return [Table(title, COLUMNS, rows, seconds_per_row=180, device=torch.device("cpu"))]
