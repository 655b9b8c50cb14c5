import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, ROOT, Normc, save
from small_model import block

from benchmarks.runtime import Runtime


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NORM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Tests run side by side, so a thread that spins takes a core from another.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield


@pytest.fixture(scope="session")
def runtime():
    return Runtime(BUILD)


@pytest.fixture(scope="session")
def why_no_gpu():
    command = [BUILD / "bin" / "normc", "bench", ROOT / "examples" / "int8_norm.mlir"]
    result = subprocess.run([*command, "--device=cuda", "--runs=1"], capture_output=True, text=True)
    # Any other failure is for the tests to report.
    return result.stderr.strip() if "no CUDA GPU" in result.stderr else None


@pytest.fixture(autouse=True)
def _skip_without_gpu(request):
    if request.node.get_closest_marker("gpu") and (reason := request.getfixturevalue("why_no_gpu")):
        pytest.skip(reason)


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
