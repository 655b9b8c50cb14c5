"""Whole scans by nnU-Net in f16: beside the same loop in PyTorch, and within a memory limit."""

import itertools
import statistics
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import compiler, models, peers, reference
from .harness import Bench, Result, Row, Table, shape_name
from .networks import ERROR_LIMIT, SMALL_VOLUME, VOLUME
from .timing import Call, finished_seconds, wall_seconds

SIZES, SMALL_SIZES, CLASSES, BATCH = (280, 290, 290), (40, 32, 70), 25, 4
LARGE_SIZES, SMALL_LARGE_SIZES, MANY_CLASSES = (512, 512, 600), (48, 64, 96), 118
TARGET_SPEEDUP = 2
# With random weights, f16 decides many near ties either way.
LEAST_AGREEMENT = 0.99
# CUDA rounds allocations up, and loads kernels late.
SPARE_BYTES = 50_000_000

SPEED_COLUMNS = {
    "torch.compile, channels-last": ("compile_seconds", ".3f"),
    "normc": ("seconds", ".3f"),
    "Speed-up": ("speedup", ".2f"),
    "Target": ("target_speedup", ".1f"),
    "Equal labels": ("agreement", ".2%"),
    "Error": ("error", ".1e"),
}
MEMORY_COLUMNS = {
    "Time, s": ("seconds", ".2f"),
    "Without a limit, s": ("unlimited_seconds", ".2f"),
    "Peak, GB": ("peak_gigabytes", ".2f"),
}


def _patch(bench: Bench) -> tuple[int, ...]:
    return (SMALL_VOLUME if bench.quick else VOLUME)[2:]


def _network(bench: Bench, classes: int) -> nn.Module:
    return models.seeded(lambda: models.UNet(classes=classes, width=4 if bench.quick else 32))


def _scanner(bench: Bench, classes: int, batch: int) -> Callable[..., Any]:
    import normc

    with compiler.folder(bench.keep) as folder:
        path = folder / f"nnunet_scan_{classes}.onnx"
        compiler.export(_network(bench, classes), (batch, *SMALL_VOLUME[1:]), path)
        shapes = {compiler.INPUT: (batch, 1, *_patch(bench))}
        model = normc.compile(path, device=bench.device, precision="f16", shapes=shapes)
    return partial(normc.sliding_window, model, progress=False)


def _seconds(bench: Bench, call: Call) -> float:
    """The median after a first call."""
    _, *times = (finished_seconds(call, bench.device) for _ in range(2 if bench.quick else 4))
    return statistics.median(times)


def _compiled(bench: Bench, batch: int, tuned: bool = False) -> Callable[[Tensor], Tensor]:
    """Warming and timing both come through here, so that they ask the cache for the same graph."""
    layout = torch.channels_last_3d
    # PyTorch's f16 convolutions on the CPU are too slow even for a quick run.
    dtype = torch.float16 if bench.device.type == "cuda" else torch.float32
    module = _network(bench, CLASSES)
    module.to(bench.device, dtype, memory_format=layout)  # type: ignore[call-overload]
    window = torch.empty(
        (batch, 1, *_patch(bench)), dtype=dtype, device=bench.device, memory_format=layout
    )
    network = peers.compiled(module, bench, tuned)
    return lambda x: network(window.copy_(x))


def _warm(bench: Bench) -> None:
    torch.backends.cudnn.allow_tf32 = False
    for batch in (1, BATCH):
        _compiled(bench, batch)(torch.zeros(()))


def _peer_logits(
    network: Callable[[Tensor], Tensor], batch: int, volume: Tensor, weights: Tensor
) -> Tensor:
    """nnU-Net's loop, in the network's layout. Mirrorings add up in f16, and windows in f32."""
    sizes, patch = volume.shape[1:], weights.shape
    sums = volume.new_zeros(*sizes, CLASSES).permute(3, 0, 1, 2)
    counts = volume.new_zeros(sizes)
    flips = [axes for count in range(4) for axes in itertools.combinations((2, 3, 4), count)]
    slices = [
        [slice(start, start + extent) for start in _starts(size, extent)]
        for size, extent in zip(sizes, patch, strict=True)
    ]
    for window in itertools.product(*slices):
        x = volume[None, :, *window]
        prediction = None
        for first in range(0, len(flips), batch):
            some = flips[first : first + batch]
            results = network(torch.cat([x.flip(axes) if axes else x for axes in some]))
            for result, axes in zip(results.split(1), some, strict=True):
                prediction = result if prediction is None else prediction.add_(result.flip(axes))
        assert prediction is not None
        sums[:, *window].addcmul_(prediction[0], weights, value=1 / 8)
        counts[window] += weights
    return sums.div_(counts)


def _starts(size: int, extent: int) -> list[int]:
    count = -(-2 * (size - extent) // extent) + 1
    return [round(start) for start in np.linspace(0, size - extent, count)]


def _gaussian(patch: Sequence[int]) -> Tensor:
    z, y, x = (torch.exp(-32 * ((torch.arange(size) - size // 2) / size) ** 2) for size in patch)
    return (10 * z[:, None, None] * y[:, None] * x).half().float().clamp(min=2**-24)


def _measure_speed(bench: Bench) -> Result:
    volume = torch.randn(1, *(SMALL_SIZES if bench.quick else SIZES), device=bench.device)
    scan = partial(_scanner(bench, CLASSES, BATCH), volume, mirror_axes=(0, 1, 2))
    result: Result = {"seconds": _seconds(bench, scan)}
    if not bench.peers:
        return result
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    weights = _gaussian(_patch(bench)).to(bench.device)

    def peer(batch: int, tuned: bool) -> Callable[[], Tensor]:
        return partial(_peer_logits, _compiled(bench, batch, tuned), batch, volume, weights)

    def peer_seconds(batch: int, tuned: bool) -> float:
        logits = peer(batch, tuned)
        return _seconds(bench, lambda: logits().argmax(0))

    ways = {
        f"{name} at batch {batch}": partial(peer_seconds, batch, tuned)
        for name, tuned in peers.modes(bench).items()
        for batch in (1, BATCH)
    }
    peers.record_best(result, "compile_seconds", ways)
    result["speedup"] = result["compile_seconds"] / result["seconds"]
    result |= {"target_speedup": TARGET_SPEEDUP, "met": result["speedup"] >= TARGET_SPEEDUP}

    (labels, logits), expected = scan(return_logits=True), peer(BATCH, False)()
    result["agreement"] = (labels == expected.argmax(0)).double().mean().item()
    result["error"] = reference.error(logits, expected.double())
    if not (result["agreement"] >= LEAST_AGREEMENT and result["error"] <= ERROR_LIMIT):
        result["failed"] = "the labels or the logits are not the peer's"
    return result


def _used_bytes() -> int:
    """Of the whole GPU, so with CUDA's own."""
    free, total = torch.cuda.mem_get_info()
    return total - free


def _peak_bytes(call: Call) -> int:
    samples, done = [_used_bytes()], threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(_used_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        call()
    finally:
        done.set()
        sampler.join()
    return max(samples)


def _measure_memory(gigabytes: int, bench: Bench) -> Result:
    volume = torch.randn(1, *(SMALL_LARGE_SIZES if bench.quick else LARGE_SIZES)).numpy()
    scan, limit = _scanner(bench, MANY_CLASSES, 1), gigabytes * 10**9
    scan(volume[:, :1, :1, :1])
    has_limit = bench.device.type == "cuda" and not bench.quick
    budget = (
        limit - _used_bytes() - SPARE_BYTES if has_limit else limit // (80 if bench.quick else 1)
    )
    labels = []

    def run(budget: int | None) -> None:
        labels.append(scan(volume, memory_budget=budget))

    result: Result = {"seconds": wall_seconds(partial(run, budget))}
    if has_limit:
        peak = _peak_bytes(partial(run, budget))
        result |= {"peak_gigabytes": peak / 1e9, "met": peak <= limit}
    result["unlimited_seconds"] = wall_seconds(partial(run, None))
    if not np.array_equal(labels[0], labels[-1]):
        result["failed"] = "the limit changes the labels"
    return result


def tables() -> list[Table]:
    speed = Row(f"scan {shape_name(SIZES)}, {CLASSES} classes, mirrored", _measure_speed, _warm)
    limited = [
        Row(
            f"scan {shape_name(LARGE_SIZES)}, {MANY_CLASSES} classes, in {gigabytes} GB",
            partial(_measure_memory, gigabytes),
        )
        for gigabytes in (16, 8)
    ]
    return [
        Table("Whole scans, volume to labels, s", SPEED_COLUMNS, [speed], seconds_per_row=3600),
        Table("Scans within a memory limit", MEMORY_COLUMNS, limited, seconds_per_row=120),
    ]
