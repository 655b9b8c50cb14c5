"""Runs PyTorch's side of a row, and keeps torch.compile affordable."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .harness import FORK, Bench, Result, describe

MOST_WORKERS = 16

# Inherited through the fork, because closures cannot be pickled.
_jobs: Sequence[Callable[[Bench], None]] = ()


def modes(bench: Bench) -> dict[str, bool]:
    """Of torch.compile, and whether each is tuned."""
    return {"default": False} | ({"freezing with max-autotune": True} if bench.autotune else {})


def compiled(
    function: Callable[..., Tensor], bench: Bench, tuned: bool = False
) -> Callable[..., Tensor]:
    """A tuned one times its kernels as it compiles, so it must have the GPU to itself."""
    # Rows share code, and past its recompile limit dynamo would quietly run them eagerly.
    torch.compiler.reset()
    # Inductor takes minutes on a small CPU, which a test of the benchmark need not spend.
    if bench.quick and bench.device.type == "cpu":
        return torch.compile(function, fullgraph=True, dynamic=False, backend="aot_eager")
    # Launch configurations that were chosen while sharing the GPU must not be remembered.
    options: dict[str, Any] = {"autotune_local_cache": False}
    if tuned:
        options |= {"freezing": True, "max_autotune": True, "coordinate_descent_tuning": True}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def record(result: Result, key: str, measure: Callable[[], object]) -> None:
    """A peer that fails leaves a note, and does not cost the row its other figures."""
    try:
        result[key] = measure()
    except ModuleNotFoundError as problem:
        result.setdefault("notes", []).append(f"no {problem.name}")
    except Exception as problem:
        result.setdefault("notes", []).append(f"no {key}: {describe(problem)}")


def record_best(result: Result, key: str, ways: Mapping[str, Callable[[], float]]) -> None:
    """The least of the times. The notes have each."""
    times: Result = {}
    for name, measure in ways.items():
        record(times, name, measure)
    notes = times.pop("notes", [])
    result.setdefault("notes", []).extend([*(f"{k} {v:.3g}" for k, v in times.items()), *notes])
    if times:
        result[key] = min(times.values())


def _work(index: int, bench: Bench, threads: int) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    _jobs[index](bench)


def warm_cache(jobs: Sequence[Callable[[Bench], None]], bench: Bench) -> None:
    """Fills inductor's disk cache in parallel, before anything is timed."""
    global _jobs
    _jobs = jobs
    cache = Path(tempfile.gettempdir()) / f"normc-benchmarks-inductor-{os.getuid()}"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    cores = len(os.sched_getaffinity(0))
    workers = min(len(jobs), cores, MOST_WORKERS)
    if workers < 2:
        return
    start = time.perf_counter()
    with ProcessPoolExecutor(workers, FORK) as pool:
        # From the end, where the networks are, which take longest.
        order, threads = reversed(range(len(jobs))), -(-cores // workers)
        for future in [pool.submit(_work, index, bench, threads) for index in order]:
            if problem := future.exception():
                print(f"could not compile a peer ahead of time: {problem!r:.300}", file=sys.stderr)
    print(f"compiled {len(jobs)} peers in {time.perf_counter() - start:.0f} s", file=sys.stderr)
