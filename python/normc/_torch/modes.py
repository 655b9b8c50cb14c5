"""PyTorch's ambient modes, as tracing needs them."""

import contextlib
import threading
from collections.abc import Iterator, Mapping

import torch

DEVICE_TYPES = ("cpu", "cuda")

# PyTorch's tracers patch globals.
_tracer = threading.RLock()


def autocast_type(device_type: str) -> torch.dtype | None:
    if device_type in DEVICE_TYPES and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return None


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
def tracing(*, autocast: bool, gradients: bool = False) -> Iterator[None]:
    """Keeps the caller's autocast or turns it off, and undoes what a failed trace leaves set."""
    with _tracer, contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        # The cache would keep fake tensors until the caller's autocast ends.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        types = {name: autocast_type(name) if autocast else None for name in DEVICE_TYPES}
        stack.enter_context(autocast_as(types))
        yield
