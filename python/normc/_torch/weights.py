"""Tells sets of weights apart by their content, and reads it only when it may have changed."""

import hashlib
import weakref
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from normc._torch.recent import Recent

# Each part of a graph has a set, for each module that runs through it.
MOST_SETS = 4096

_version = attrgetter("_version")


def raw_bytes(tensor: Tensor) -> memoryview:
    """In logical order."""
    return _bytes(tensor).cpu().numpy().data


def _bytes(tensor: Tensor) -> Tensor:
    dense = tensor.detach().resolve_neg().contiguous()
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    """One comparison of this waits for a GPU once."""
    joined = torch.cat([_bytes(tensor).to(tensors[0].device) for tensor in tensors])
    return joined.view(torch.int32) if len(joined) % 4 == 0 else joined


class _Reading:
    """The digest of some weights, and what shows that it still holds."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.identities = frozenset(map(id, weights))
        _all_readings.add(self)
        self._digest = b""
        self._versions: list[int] = []
        self._are_all_versioned = False
        self._unversioned: Tensor | None = None
        self._storages: list[weakref.ref[torch.UntypedStorage]] = []

    def digest(self, weights: Sequence[Tensor]) -> bytes:
        can_count = self._storages and self._are_all_versioned
        if can_count and list(map(_version, weights)) == self._versions:
            return self._digest
        # A tensor that was made or moved in inference mode does not count its updates.
        unversioned = list(filter(Tensor.is_inference, weights))
        versioned = [w for w in weights if not w.is_inference()] if unversioned else weights
        versions = [weight._version for weight in versioned]
        if self._storages and versions == self._versions and self._still_equal(unversioned):
            return self._digest
        content = hashlib.sha256()
        for weight in weights:
            content.update(raw_bytes(weight))
        self._digest, self._versions = content.digest(), versions
        self._are_all_versioned = not unversioned
        if unversioned:
            self._unversioned = _joined(unversioned)
        # Once a weight is freed, another may get its address.
        self._storages = [weakref.ref(weight.untyped_storage(), self.forget) for weight in weights]
        return self._digest

    def forget(self, *_: object) -> None:
        self._storages, self._unversioned = [], None

    def _still_equal(self, unversioned: Sequence[Tensor]) -> bool:
        if not unversioned or (unversioned[0].is_cuda and torch.cuda.is_current_stream_capturing()):
            return True
        return self._unversioned is not None and torch.equal(
            self._unversioned, _joined(unversioned)
        )


_all_readings: weakref.WeakSet[_Reading] = weakref.WeakSet()


def _after_step(optimizer: Optimizer, *_: Any) -> None:
    """A fused optimiser does not count its updates."""
    fused = (group["params"] for group in optimizer.param_groups if group.get("fused"))
    if updated := {id(weight) for weights in fused for weight in weights}:
        for reading in list(_all_readings):
            if not updated.isdisjoint(reading.identities):
                reading.forget()


register_optimizer_step_post_hook(_after_step)


class Digests:
    def __init__(self) -> None:
        self._readings = Recent[_Reading](MOST_SETS)

    def of(self, weights: Sequence[Tensor]) -> bytes:
        addresses = (*map(id, weights), *map(Tensor.data_ptr, weights))
        return self._readings.get(addresses, lambda: _Reading(weights)).digest(weights)
