import os
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, ROOT, Normc, save
from small_model import block

from benchmarks.runtime import Runtime


@pytest.fixture(scope="session")
def runtime():
    return Runtime(BUILD)


@pytest.fixture(scope="session")
def trained():
    folder = Path(os.environ.get("NORM_TEST_MODELS", ROOT.parent / "shared" / "models"))
    if not (folder / "style_mosaic.onnx").exists():
        pytest.skip(f"{folder} has no trained models; set NORM_TEST_MODELS to their folder")
    return folder.resolve()


@pytest.fixture
def normc(tmp_path, monkeypatch):
    """Also makes an empty folder the current one."""
    monkeypatch.chdir(tmp_path)
    return Normc()


@pytest.fixture
def graph(normc):
    """Saved as model.onnx, with its input in x.npy."""
    graph = block()
    save(graph.model())
    np.save("x.npy", graph.inputs[0])
    return graph
