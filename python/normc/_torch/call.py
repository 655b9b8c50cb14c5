"""A call of a stand-in, without its tensors' values."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_map_only

from normc._torch.modes import DEVICE_TYPES, autocast_as, autocast_type

# Positional and keyword arguments.
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def float_kind(weights: Sequence[Tensor]) -> tuple[torch.dtype, torch.device]:
    """The type and device that a module with these weights computes in."""
    like = next(filter(Tensor.is_floating_point, weights), torch.empty(0))
    return like.dtype, like.device


@dataclass(frozen=True)
class _Input:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


class Call:
    def __init__(self, arguments: Arguments, weights: Sequence[Tensor], is_example: bool) -> None:
        self.is_example = is_example
        self._arguments = tree_map_only(
            Tensor, lambda x: _Input(tuple(x.shape), x.stride(), x.dtype, x.device), arguments
        )
        self._kind = float_kind(weights)
        self._autocast = {name: autocast_type(name) for name in DEVICE_TYPES}

    @contextlib.contextmanager
    def again(self, weights: Sequence[Tensor]) -> Iterator[Arguments]:
        """Fake arguments, under the same autocast. They follow weights that were cast or moved."""
        (old_type, old_device), (dtype, device) = self._kind, float_kind(weights)

        def fake(each: _Input) -> Tensor:
            return torch.empty_strided(
                each.shape,
                each.strides,
                dtype=dtype if each.dtype == old_type else each.dtype,
                device=device if each.device == old_device else each.device,
            )

        with FakeTensorMode():
            arguments = tree_map_only(_Input, fake, self._arguments)
        with autocast_as(self._autocast):
            yield arguments
