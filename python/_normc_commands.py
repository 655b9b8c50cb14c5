"""The commands that pip puts on the PATH.

They stand outside the package, so that they start quickly, and also where it cannot be imported.
"""

import importlib
import os
import shlex
import signal
import sys
from importlib.machinery import PathFinder
from pathlib import Path

BIN = Path(__file__).with_name("normc") / "bin"
# The modules that `import normc` needs, and their packages.
DEPENDENCIES = {"numpy": "numpy", "tqdm": "tqdm", "nanobind_backend": "nanobind-backend"}


def _become(name: str) -> None:
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(BIN / name, [name, *sys.argv[1:]])


def _cause(problem: BaseException) -> str:
    """NumPy wraps the loader's one line in a page of advice."""
    while earlier := problem.__cause__ if problem.__suppress_context__ else problem.__context__:
        problem = earlier
    return " ".join(f"{type(problem).__name__}: {problem}".split())


def _folders(variable: str) -> list[str]:
    return [each.rstrip("/") for each in os.environ.get(variable, "").split(os.pathsep) if each]


def _on_python_path(module: str) -> str | None:
    """A cluster's modules put packages there that were built for another Python."""
    found = (each for each in _folders("PYTHONPATH") if PathFinder.find_spec(module, [each]))
    return next(found, None)


def _why_unloadable(problem: Exception) -> tuple[str, str]:
    """What failed, and the command that mends it."""
    install = f"{shlex.quote(sys.executable)} -m pip install --force-reinstall --no-deps"
    fault = f"normc cannot be imported ({_cause(problem)})"
    fix = "./dev build" if BIN.is_symlink() else f"{install} normc-*.whl  # from './dev wheel'"
    for module, package in DEPENDENCIES.items():
        try:
            importlib.import_module(module)
        except Exception as inner:
            fault, fix = f"{module} cannot be imported ({_cause(inner)})", f"{install} {package}"
            if folder := _on_python_path(module):
                fix = f"unset PYTHONPATH  # or take {folder} out of it"
            break
    for folder in _folders("LD_LIBRARY_PATH"):
        if f"{folder}/lib" in fault:
            fix = f"unset LD_LIBRARY_PATH  # or take {folder} out of it"
    return fault, fix


def _run(name: str, arguments: list[str]) -> int:
    try:
        command = importlib.import_module(f"normc._{name}.command")
    # A module that was built for another Python or NumPy raises exceptions of every kind.
    except Exception as problem:
        fault, fix = _why_unloadable(problem)
        print(f"normc: error: {fault}\nto fix: {fix}", file=sys.stderr)
        return 1
    return int(command.main(arguments))


def doctor() -> int:
    return _run("doctor", sys.argv[1:])


def predict() -> int:
    return _run("predict", sys.argv[1:])


def normc() -> None:
    if sys.argv[1:2] in (["predict"], ["doctor"]):
        sys.exit(_run(sys.argv[1], sys.argv[2:]))
    _become("normc")


def norm_opt() -> None:
    _become("norm-opt")
