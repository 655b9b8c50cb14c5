"""What a module's forward depends on besides its arguments."""

from collections.abc import Iterable, Sequence
from operator import attrgetter, getitem
from typing import Any

from torch import Tensor, nn
from torch._C._dynamo.guards import dict_version

from normc._torch.replica import WEIGHTS, Container, Replica, entries

_shape, _dtype = attrgetter("shape"), attrgetter("dtype")


class ModuleState:
    """A module's weights, and a record of its submodules, hooks and other attributes."""

    def __init__(self, module: nn.Module, opaque: type) -> None:
        self._module, self._opaque = module, opaque
        reached = Replica(module, opaque)
        attributes = [vars(part) for part in reached.parts]
        self._tables = [each[name] for each in attributes for name in WEIGHTS]
        slots = _tensors_in([*self._tables, *attributes])
        self._holders, self._names = [slot[0] for slot in slots], [slot[1] for slot in slots]
        self._watched = [*attributes, *reached.containers]
        self._record = [each.copy() for each in self._watched]
        self._presence = self._weights_present()
        # Tensors that traces hold, and so must stay where they are.
        self._pinned = _tensors_in(reached.containers)

        everything = [*self._watched, *self._tables]
        self._empty = [each for each in everything if not each]
        self._dicts = [each for each in everything if each and isinstance(each, dict)]
        self._lists = [each for each in everything if each and isinstance(each, list)]
        self._list_record = [each.copy() for each in self._lists]
        # These change with each write, and are much cheaper to read than the dicts to compare.
        self._versions = list(map(dict_version, self._dicts))
        self._kinds: tuple[list[Any], list[Any], str] = [], [], ""

    def is_current(self) -> bool:
        try:
            return (
                not any(self._empty)
                and self._lists == self._list_record
                and self._dicts_are_current()
                and all(holder[key] is tensor for holder, key, tensor in self._pinned)
            )
        except (RuntimeError, ValueError):
            # An array was replaced, and its comparison is not a bool.
            return False

    def _dicts_are_current(self) -> bool:
        versions = list(map(dict_version, self._dicts))
        if versions != self._versions:
            if self._watched != self._record or self._presence != self._weights_present():
                return False
            self._versions = versions
        return True

    def _weights_present(self) -> list[dict[str, bool]]:
        return [{name: value is None for name, value in table.items()} for table in self._tables]

    def weights(self) -> list[Tensor]:
        return list(map(getitem, self._holders, self._names))

    def kinds(self, weights: Sequence[Tensor]) -> str:
        """Their shapes and types, as a key that is quick to look up."""
        shapes, types = list(map(_shape, weights)), list(map(_dtype, weights))
        kinds = self._kinds
        if shapes != kinds[0] or types != kinds[1]:
            kinds = self._kinds = shapes, types, repr((shapes, types))
        return kinds[2]

    def pin(self, found: Iterable[Tensor]) -> None:
        """For weights that a trace reached around its replica, such as through a global."""
        identities = set(map(id, found)) - {id(tensor) for *_, tensor in self._pinned}
        slots = zip(self._holders, self._names, self.weights(), strict=True)
        self._pinned += [slot for slot in slots if id(slot[2]) in identities]

    def replica(self, weights: Sequence[Tensor]) -> nn.Module:
        """With other weights."""
        replica = Replica(self._module, self._opaque)
        for holder, name, weight in zip(self._holders, self._names, weights, strict=True):
            replica.copy_of(holder)[name] = weight
        twin: nn.Module = replica.copy_of(self._module)
        return twin


def _tensors_in(containers: Iterable[Container]) -> list[tuple[Any, Any, Tensor]]:
    return [
        (container, key, value)
        for container in containers
        for key, value in entries(container)
        if isinstance(value, Tensor)
    ]
