import importlib.util
import os
import sys
from pathlib import Path

import pytest
from command import BUILD

# One on PYTHONPATH comes first, such as a build for another version of Python.
sys.path.append(str(BUILD / "python"))


@pytest.fixture(scope="session", autouse=True)
def _package_for_subprocesses():
    folder = Path(importlib.util.find_spec("normc").origin).parents[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
