"""PyTorch's ambient modes, as tracing needs them."""

import contextlib
import threading
from collections.abc import Iterator

import torch

DEVICE_TYPES = ("cpu", "cuda")

# PyTorch's tracers patch globals.
_tracer = threading.RLock()


def autocast_type(device_type: str) -> torch.dtype | None:
    if device_type in DEVICE_TYPES and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return None


@contextlib.contextmanager
def tracing(*, autocast: bool, gradients: bool = False) -> Iterator[None]:
    """Keeps the caller's autocast or turns it off, and undoes what a failed trace leaves set."""
    with _tracer, contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        # The cache would keep fake tensors until the caller's autocast ends.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        for name in DEVICE_TYPES:
            is_enabled = torch.is_autocast_enabled(name)
            stack.callback(torch.set_autocast_enabled, name, is_enabled)
            stack.callback(torch.set_autocast_dtype, name, torch.get_autocast_dtype(name))
            torch.set_autocast_enabled(name, autocast and is_enabled)
        yield
