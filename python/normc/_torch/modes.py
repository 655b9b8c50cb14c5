"""PyTorch's ambient modes, as tracing needs them."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch._dynamo.convert_frame import compile_lock
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

DEVICE_TYPES = ("cpu", "cuda")
GLOBAL_HOOKS = (_global_forward_hooks, _global_forward_pre_hooks)

# PyTorch's tracers patch globals. This is the lock that Dynamo takes for its own.
tracer_lock = compile_lock


def autocast_type(device_type: str) -> torch.dtype | None:
    if device_type in DEVICE_TYPES and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return None


def tf32_switches() -> tuple[bool, bool]:
    """Whether f32 convolutions on a GPU may use TensorFloat-32, and whether matrix products may."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    # PyTorch 2.9 added the first pair. Once those are set, reading the second raises an error.
    if hasattr(cudnn, "conv"):
        return cudnn.conv.fp32_precision == "tf32", matmul.fp32_precision == "tf32"
    return cudnn.allow_tf32, matmul.allow_tf32


@contextlib.contextmanager
def autocast_as(types: Mapping[str, torch.dtype | None]) -> Iterator[None]:
    """For each type of device; None turns it off. Whatever is set meanwhile is undone too."""
    with contextlib.ExitStack() as stack:
        for name, dtype in types.items():
            stack.callback(torch.set_autocast_enabled, name, torch.is_autocast_enabled(name))
            stack.callback(torch.set_autocast_dtype, name, torch.get_autocast_dtype(name))
            torch.set_autocast_enabled(name, dtype is not None)
            if dtype is not None:
                torch.set_autocast_dtype(name, dtype)
        yield


@contextlib.contextmanager
def _without(hooks: dict[int, Callable[..., Any]]) -> Iterator[None]:
    """Other threads keep them."""
    thread, originals = threading.get_ident(), dict(hooks)

    def elsewhere(hook: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: None if threading.get_ident() == thread else hook(*args)

    hooks.update({key: elsewhere(hook) for key, hook in originals.items()})
    try:
        yield
    finally:
        hooks.update({key: hook for key, hook in originals.items() if key in hooks})


@contextlib.contextmanager
def tracing(*, autocast: bool, gradients: bool = False) -> Iterator[None]:
    """Keeps the caller's autocast or turns it off, and undoes what a failed trace leaves set."""
    with tracer_lock, contextlib.ExitStack() as stack:
        # Another thread's compiled call may take this thread's tracing for its own.
        stack.enter_context(torch._dynamo.config.patch(error_on_nested_fx_trace=False))
        # They would run for the exporter's own modules.
        for hooks in GLOBAL_HOOKS:
            stack.enter_context(_without(hooks))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        # The cache would keep fake tensors until the caller's autocast ends.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        types = {name: autocast_type(name) if autocast else None for name in DEVICE_TYPES}
        stack.enter_context(autocast_as(types))
        yield
