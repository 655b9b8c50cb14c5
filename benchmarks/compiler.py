"""From a PyTorch module to a compiled library, by way of ONNX and the normc command."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from normc._commands import BIN

INPUT = "x"


def export(
    network: nn.Module, traced_sizes: Sequence[int], path: Path, is_static: bool = False
) -> None:
    """By default with dynamic spatial sizes, so that the trace can be small. The input is INPUT."""
    axes = range(0) if is_static else range(2, len(traced_sizes))
    with warnings.catch_warnings():
        # The TorchScript exporter is deprecated, but needs no onnxscript.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(*traced_sizes),),
            str(path),
            input_names=[INPUT],
            output_names=["y"],
            dynamic_axes={name: {axis: f"{name}{axis}" for axis in axes} for name in (INPUT, "y")},
            opset_version=17,
            dynamo=False,
        )


def _normc(*arguments: str | Path) -> str:
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            [BIN / "normc", *arguments],
            env=os.environ | {"NORM_CACHE_DIR": empty},
            capture_output=True,
            text=True,
        )
    if done.returncode != 0:
        message = " ".join(done.stderr.split())
        raise RuntimeError(f"normc {arguments[0]} exited with {done.returncode}: {message}")
    return done.stdout


@contextlib.contextmanager
def _two_cores() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _seconds(*arguments: str | Path) -> float:
    with _two_cores():
        start = time.perf_counter()
        _normc(*arguments)
        return time.perf_counter() - start


def compile_model(
    model: Path, library: Path, device: str, precision: str | None, **shapes: Sequence[int]
) -> float:
    """Returns the seconds that it took, on two cores and with an empty cache."""
    options = ["--device", device, *(["--precision", precision] if precision else [])]
    for name, sizes in shapes.items():
        options += ["--shape", f"{name}={'x'.join(map(str, sizes))}"]
    return _seconds("compile", model, "-o", library, *options)


def import_model(model: Path, result: Path) -> float:
    """Returns the seconds that it took."""
    return _seconds("import", model, "-o", result)


def explain(library: Path) -> Any:
    return json.loads(_normc("explain", library, "--json"))


@contextlib.contextmanager
def folder(keep: Path | None) -> Iterator[Path]:
    """`keep`, or else a temporary one."""
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        yield keep
    else:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
