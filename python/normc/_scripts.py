"""The commands that pip puts on the PATH."""

import importlib
import os
import signal
import sys

from normc._commands import BIN


def _become(name: str) -> None:
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(BIN / name, [name, *sys.argv[1:]])


def normc() -> None:
    if sys.argv[1:2] in (["predict"], ["doctor"]):
        sys.exit(importlib.import_module(f"normc._{sys.argv[1]}.command").main(sys.argv[2:]))
    _become("normc")


def norm_opt() -> None:
    _become("norm-opt")
