"""The timing method: one call per rotating buffer in a CUDA graph, and the median replay."""

import functools
import gc
import itertools
import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]

# Far more than L2 holds, so that every call reads its input from memory.
ROTATED_BYTES = 400_000_000


def buffer_count(nbytes: int) -> int:
    return min(max(-(-ROTATED_BYTES // nbytes), 2), 256)


@functools.cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


class Replay:
    """The calls as one CUDA graph. On the CPU they are simply made again."""

    def __init__(self, calls: Sequence[Call], device: torch.device, warmups: int = 1) -> None:
        self.calls = calls
        self.graph = None
        if device.type == "cpu":
            for _ in range(warmups):
                calls[0]()
            return
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        # Not torch.cuda.graph, which empties the allocator's cache and would dominate tuning.
        with torch.cuda.stream(_capture_stream()):
            for _ in range(warmups):
                calls[0]()
            torch.cuda.synchronize()
            # A finaliser that frees device memory would spoil the capture.
            gc.disable()
            self.graph.capture_begin(capture_error_mode="thread_local")
            try:
                # Held, so that PyTorch's outputs rotate as ours do and do not stay in L2.
                self.results = [call() for call in calls]
            finally:
                gc.enable()
                self.graph.capture_end()

    def __call__(self) -> None:
        if self.graph is not None:
            self.graph.replay()
        else:
            for call in self.calls:
                call()

    def microseconds(self, replays: int, before: Call | None = None) -> float:
        """Per call. `before` runs between the untimed first replay and the others."""
        self()
        if before:
            before()
        if self.graph is None:
            times = [wall_seconds(self) * 1e6 for _ in range(replays)]
        else:
            # Queued behind the first replay, so that the device never waits for the host.
            events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
            events[0].record()
            for event in events[1:]:
                self()
                event.record()
            torch.cuda.synchronize()
            times = [start.elapsed_time(end) * 1e3 for start, end in itertools.pairwise(events)]
        return statistics.median(times) / len(self.calls)


def wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def finished_seconds(call: Call, device: torch.device) -> float:
    """Until the device has finished what the call enqueued."""
    synchronize = torch.get_device_module(device).synchronize
    return wall_seconds(lambda: (call(), synchronize()))
