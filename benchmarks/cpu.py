"""Whole networks on the CPU in f32, beside ONNX Runtime."""

import ctypes
import os
import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import normc

from . import compiler, networks, other_models, reference
from .buffers import Context
from .harness import Bench, Result, Row, Table
from .timing import Call, wall_seconds

THREADS, ROUNDS, ERROR_LIMIT = 2, 5, 1e-3
# Lets OpenMP's threads stop spinning before ONNX Runtime's turn.
PAUSE_SECONDS = 0.05
_ON_GPU = {network.name: network for network in networks.NETWORKS + networks.OTHER_NETWORKS}
# Small enough that a run takes a second or two.
_SIZES = {
    "nnunet": (1, 1, 64, 64, 64),
    "transformer_net": (1, 3, 512, 512),
    "nnunet_118_classes": (1, 1, 48, 48, 64),
    "nnunet_anisotropic": (1, 1, 16, 96, 128),
    "resenc": (1, 1, 64, 64, 64),
    "nnunet_2d": (1, 1, 512, 512),
    "cyclegan": (1, 3, 256, 256),
    "mobilenet_v3_batch_1": (1, 3, 224, 224),
    "mobilenet_v3_batch_32": (32, 3, 224, 224),
    "segresnet": (1, 4, 64, 64, 64),
    "vae_decoder": (1, 4, 16, 16),
}
NETWORKS = [
    *(replace(_ON_GPU[name], sizes=sizes) for name, sizes in _SIZES.items()),
    networks.Network(
        "deeplab",
        "DeepLabV3-MobileNet",
        other_models.DeepLab,
        (1, 3, 520, 520),
        (1, 3, 64, 64),
        speedup=1,
        has_batch_norms=True,
    ),
]
MOSAIC_SIZES, MOSAIC_SPEEDUP = (1, 3, 960, 540), 1.3

COLUMNS = {
    "ONNX Runtime": ("onnxruntime_ms", ".1f"),
    "normc": ("ms", ".1f"),
    "Target": ("target_ms", ".1f"),
    "Error": ("error", ".1e"),
    "Compiling, s": ("compiling_seconds", ".2f"),
}


def _compare(bench: Bench, path: Path, folder: Path, x: Tensor, speedup: float) -> Result:
    # It would report to Microsoft, from a thread of its own.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    # Its threads may spin within a run, as by default, but not on through normc's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    peer = partial(session.run, None, {name: x.numpy()})

    library = folder / f"{path.stem}.cpu.so"
    seconds = compiler.compile_model(path, library, "cpu", "f32", **{name: x.shape})
    # PyTorch may or may not share the runtime's OpenMP.
    torch.set_num_threads(THREADS)
    ctypes.CDLL("libgomp.so.1").omp_set_num_threads(THREADS)
    run = partial(normc.load(library, device="cpu"), x.numpy())
    error = reference.error(torch.from_numpy(run()), torch.from_numpy(peer()[0]).double())

    # Interleaved, so that both see the same load on the machine.
    calls: dict[str, Call] = {"ms": run}
    if bench.peers:
        calls["onnxruntime_ms"] = peer
    times: dict[str, list[float]] = {key: [] for key in calls}
    for _ in range(1 if bench.quick else ROUNDS):
        for key, call in calls.items():
            time.sleep(PAUSE_SECONDS)
            times[key].append(wall_seconds(call) * 1e3)
    result: Result = {key: statistics.median(values) for key, values in times.items()}
    result |= {
        "error": error,
        "compiling_seconds": seconds,
        "device": Context(torch.device("cpu")).name,
    }
    if bench.peers:
        result["target_ms"] = result["onnxruntime_ms"] / speedup
        result["met"] = result["ms"] <= result["target_ms"]
    if not error <= ERROR_LIMIT:
        result["failed"] = f"the error is above {ERROR_LIMIT:g}"
    return result


def _measure(network: networks.Network, bench: Bench) -> Result:
    with compiler.folder(bench.keep) as folder:
        _, x, path = network.instantiate(bench, folder)
        return _compare(bench, path, folder, x, speedup=1)


def _measure_mosaic(bench: Bench) -> Result:
    path = Path(os.environ.get("NORM_TEST_MODELS", ".")).resolve() / "style_mosaic.onnx"
    if not path.exists():
        return {"notes": [f"skipped: no {path.name} in $NORM_TEST_MODELS"]}
    with compiler.folder(bench.keep) as folder:
        return _compare(bench, path, folder, torch.rand(MOSAIC_SIZES) * 255, MOSAIC_SPEEDUP)


def tables() -> list[Table]:
    rows = [Row(network.title, partial(_measure, network)) for network in NETWORKS]
    rows.append(Row("style_mosaic 1×3×960×540", _measure_mosaic))
    title = f"CPU, f32, {THREADS} threads, ms"
    return [Table(title, COLUMNS, rows, seconds_per_row=180, device=torch.device("cpu"))]
