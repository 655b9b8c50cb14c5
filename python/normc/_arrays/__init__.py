"""Runs a model on each library's arrays. A module for one is imported when its arrays are seen."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from normc._runtime import Error
from normc._session import Session

Runner = Callable[[Session, Sequence[Any]], list[Any]]


@functools.cache
def _runner_for(kind: type) -> Runner:
    name = "dlpack" if hasattr(kind, "__dlpack__") else "numpy"
    for library, base in (("numpy", "ndarray"), ("torch", "Tensor"), ("cupy", "ndarray")):
        if issubclass(kind, getattr(sys.modules.get(library), base, ())):
            name = library
    runner: Runner = importlib.import_module(f"{__name__}.{name}_arrays").run
    return runner


def run(session: Session, values: Sequence[Any]) -> list[Any]:
    kinds: list[type] = [type(value) for value in values] or [list]
    runner = _runner_for(kinds[0])
    for index in range(1, len(kinds)):
        if _runner_for(kinds[index]) is not runner:
            raise Error(
                f"input {session.inputs[0].name!r} is a {kinds[0]} but input "
                f"{session.inputs[index].name!r} is a {kinds[index]}; give arrays of one library"
            )
    return runner(session, values)
