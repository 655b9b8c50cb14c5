"""A program that tries one library or device, and prints what it found as JSON."""

import ctypes
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from normc import _runtime
from normc._compiler import compile_file
from normc._device import Device
from normc._temporary import temporary_folder

# On a GPU, f32 goes through cuDNN and f16 through normc's own convolution.
LARGEST_ERRORS = {"f32": 1e-4, "f16": 1e-2}

NETWORK = """
!volume = tensor<1x32x16x16x16xf32>
!taps = tensor<32x32x3x3x3xf32>
!channels = tensor<32xf32>
!rows = tensor<32x4096xf32>
!weights = tensor<4096x16xf32>
!scores = tensor<32x16xf32>

func.func @main(%x: !volume, %weights: !weights) -> !scores {
  %taps = arith.constant dense<"0xTAPS"> : !taps
  %scale = arith.constant dense<1.0> : !channels
  %bias = arith.constant dense<0.0> : !channels
  %convolved = norm.convolution %x, %taps pad_before [1, 1, 1] pad_after [1, 1, 1]
      : (!volume, !taps) -> !volume
  %normalised = norm.instance_norm %convolved, %scale, %bias eps(1.0e-5)
      : (!volume, !channels, !channels) -> !volume
  %activated = norm.relu %normalised : !volume
  %rows = norm.reshape %activated : !volume -> !rows
  %scores = norm.matmul %rows, %weights : (!rows, !weights) -> !scores
  return %scores : !scores
}
"""

Floats = npt.NDArray[np.floating[Any]]


def library(dependency: int) -> dict[str, Any]:
    version, cuda, path = _runtime.find_dependency(dependency)
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return {
        "is_on_library_path": Path(os.fsdecode(path)).parent in map(Path, filter(None, folders)),
        "version": [version // 10000, version // 100 % 100, version % 100],
        "cuda": [cuda // 1000, cuda % 1000 // 10],
        "path": os.path.realpath(os.fsdecode(path)) if path else None,
    }


def driver() -> dict[str, Any]:
    found = library(_runtime.DRIVER)
    # WSL's library has no version in its name.
    named = re.search(r"\.so\.(\d{3,}(\.\d+)+)$", found["path"])
    cuda, count = ctypes.CDLL(found["path"]), ctypes.c_int()
    status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    return found | {"version": named and named[1], "status": status, "gpus": count.value}


def reference(x: Floats, taps: Floats, weights: Floats) -> Floats:
    """What NETWORK computes."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 3), axis=(2, 3, 4))
    y = np.einsum("ncdhwijk,ocijk->odhw", windows, taps, optimize=True).reshape(len(taps), -1)
    y = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
    return np.asarray(np.maximum(y, 0) @ weights)


def error_of_network(device: str, precision: str) -> float:
    random = np.random.default_rng(0)
    x, taps, weights = (
        random.standard_normal(shape, np.float32)
        for shape in [(1, 32, 16, 16, 16), (32, 32, 3, 3, 3), (4096, 16)]
    )
    text = NETWORK.replace("TAPS", taps.tobytes().hex()).encode()
    with temporary_folder() as folder:
        network = Path(folder, "network.mlir")
        network.write_bytes(text)
        # Or each temporary path would get an entry in the cache.
        key = hashlib.sha256(text).hexdigest()
        model = compile_file(str(network), device, precision, None, None, key)
    expected = reference(x, taps, weights)
    return float(np.linalg.norm(model(x, weights) - expected) / np.linalg.norm(expected))


def device(name: str) -> dict[str, Any]:
    found: dict[str, Any] = {"summary": Device.named(name).context.summary, "errors": {}}
    for precision in ("f32",) if name == "cpu" else LARGEST_ERRORS:
        try:
            error = error_of_network(name, precision)
        except _runtime.Error as problem:
            return found | {"error": str(problem)}
        if not error <= LARGEST_ERRORS[precision]:
            return found | {"error": f"its result in {precision} has an error of {error:.2g}"}
        found["errors"][precision] = error
    return found


PROBES: dict[str, Callable[..., dict[str, Any]]] = {
    "cuda_runtime": lambda: library(_runtime.CUDA_RUNTIME),
    "driver": driver,
    "cudnn": lambda: library(_runtime.CUDNN),
    "cublas": lambda: library(_runtime.CUBLAS),
    "device": device,
}

if __name__ == "__main__":
    try:
        answer = PROBES[sys.argv[1]](*sys.argv[2:])
    except _runtime.Error as problem:
        answer = {"error": str(problem)}
    # A library may have left a line unfinished.
    print("\n" + json.dumps(answer))
