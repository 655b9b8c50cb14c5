"""What a module's forward depends on besides its arguments."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

_STRUCTURE = ("_modules", "_forward_hooks", "_forward_pre_hooks")
_WEIGHTS = ("_parameters", "_buffers")
_BUILT_IN = frozenset(vars(nn.Module()))


class ModuleState:
    """A module's weights, and a record of its submodules, hooks and other attributes."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._slots: list[tuple[dict[str, Any], str]] = []
        self._watched: list[dict[Any, Any] | list[Any]] = []
        self._tables: list[dict[str, Any]] = []
        for part in module.modules():
            attributes = vars(part)
            tables = [attributes[name] for name in _WEIGHTS]
            self._tables += tables
            self._slots += [
                (table, name)
                for table in (*tables, attributes)
                for name, value in table.items()
                if isinstance(value, Tensor)
            ]
            self._watched += [attributes, *(attributes[name] for name in _STRUCTURE)]
            self._watched += [
                value
                for name, value in attributes.items()
                if name not in _BUILT_IN and type(value) in (dict, list)
            ]
        self._record = [each.copy() for each in self._watched]
        self._presence = self._weights_present()

    def is_current(self) -> bool:
        try:
            return self._watched == self._record and self._presence == self._weights_present()
        except (RuntimeError, ValueError):
            # An array was replaced, and its comparison is not a bool.
            return False

    def _weights_present(self) -> list[bool]:
        return [value is None for table in self._tables for value in table.values()]

    def weights(self) -> list[Tensor]:
        return [table[name] for table, name in self._slots]

    def replica(self, weights: Sequence[Tensor]) -> nn.Module:
        """With other weights. Tracing it leaves the module as it is, for other threads too."""
        replicas = {id(part): object.__new__(type(part)) for part in self._module.modules()}
        tables: dict[int, dict[str, Any]] = {}
        for part in self._module.modules():
            attributes = tables[id(vars(part))] = vars(replicas[id(part)])
            for name, value in vars(part).items():
                is_container = name in _WEIGHTS or type(value) in (dict, list)
                attributes[name] = value.copy() if is_container else value
            tables |= {id(vars(part)[name]): attributes[name] for name in _WEIGHTS}
            attributes["_modules"] = {
                name: replicas.get(id(child)) for name, child in part._modules.items()
            }
        for (table, name), weight in zip(self._slots, weights, strict=True):
            tables[id(table)][name] = weight
        return replicas[id(self._module)]
