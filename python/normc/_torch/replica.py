"""A copy of a module to trace, which leaves the module as it is, for other threads too."""

from collections import OrderedDict
from functools import partial
from operator import is_
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import nn

WEIGHTS = ("_parameters", "_buffers")
_STRUCTURE = ("_modules", "_forward_hooks", "_forward_pre_hooks")
_SHARED = frozenset(vars(nn.Module())) - {*WEIGHTS, *_STRUCTURE}

Container = dict[Any, Any] | list[Any]


def entries(container: Container) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


class Replica:
    """Copies each module that containers, methods, partials and closures lead to, and those too.

    Tensors and other objects are shared, as are unregistered modules of the type `opaque`.
    """

    def __init__(self, module: nn.Module, opaque: type) -> None:
        self._opaque = opaque
        self._copies: dict[int, Any] = {}
        # The originals of what was copied. The tables of weights are not among the containers.
        self.parts: list[nn.Module] = []
        self.containers: list[Container] = []
        self._adopt(module)
        # The list grows meanwhile.
        for part in self.parts:
            attributes = self.copy_of(vars(part))
            for name, value in vars(part).items():
                if name in WEIGHTS:
                    attributes[name] = self._copies.setdefault(id(value), value.copy())
                else:
                    attributes[name] = value if name in _SHARED else self._visit(value, True)

    def copy_of(self, original: object) -> Any:
        return self._copies[id(original)]

    def _adopt(self, module: nn.Module) -> None:
        for part in module.modules():
            if id(part) not in self._copies:
                self.parts.append(part)
                twin = self._copies[id(part)] = object.__new__(type(part))
                self._copies[id(vars(part))] = vars(twin)

    def _visit(self, value: Any, is_owned: bool = False) -> Any:
        """A container that no module owns, such as a hook's log, is copied only to redirect it."""
        kind = type(value)
        if id(value) in self._copies:
            return self.copy_of(value)
        if issubclass(kind, nn.Module) and not issubclass(kind, self._opaque):
            self._adopt(value)
        elif kind in (dict, OrderedDict, list, tuple, MethodType, partial, FunctionType):
            # Ends a cycle.
            self._copies[id(value)] = value
            self._copies[id(value)] = self._redirected(value, is_owned)
            if kind in (dict, OrderedDict, list, tuple) and self.copy_of(value) is value:
                # A module may yet turn out to own it.
                del self._copies[id(value)]
        return self._copies.get(id(value), value)

    def _redirected(self, value: Any, is_owned: bool) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            pair = self._items((value.__func__, value.__self__))
            return MethodType(*pair) if pair else value
        if isinstance(value, partial):
            call = self._items((value.func, value.args, value.keywords))
            return partial(call[0], *call[1], **call[2]) if call else value
        if isinstance(value, tuple):
            return self._items(value, is_owned) or value
        keys, items = zip(*entries(value), strict=True) if value else ((), ())
        redirected = self._items(items, is_owned)
        if not (is_owned or redirected):
            return value
        self.containers.append(value)
        twin = value.copy()
        for key, item in zip(keys, redirected or items, strict=True):
            twin[key] = item
        return twin

    def _items(self, items: tuple[Any, ...], is_owned: bool = False) -> tuple[Any, ...] | None:
        """None if they all stay."""
        visited = tuple(self._visit(item, is_owned) for item in items)
        return None if all(map(is_, visited, items)) else visited

    def _function(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        closure = tuple(map(self._cell, cells))
        defaults = function.__defaults__, function.__kwdefaults__
        redirected = self._items(defaults)
        if not redirected and all(map(is_, closure, cells)):
            return function
        twin = FunctionType(function.__code__, function.__globals__, closure=closure)
        twin.__defaults__, twin.__kwdefaults__ = redirected or defaults
        vars(twin).update(vars(function))
        return twin

    def _cell(self, cell: CellType) -> CellType:
        try:
            content = cell.cell_contents
        except ValueError:
            # The variable has no value yet.
            return cell
        visited = self._visit(content)
        return cell if visited is content else CellType(visited)
