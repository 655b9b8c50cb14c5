import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import BUILD, ROOT, TOOLCHAIN

# An installed one comes first.
sys.path.append(str(BUILD / "python"))
# The system may have no compiler, CMake or git.
os.environ["PATH"] = f"{TOOLCHAIN}/bin{os.pathsep}{os.environ['PATH']}"
# ONNX Runtime reports to Microsoft unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, so a thread that spins takes a core from another. PyTorch's OpenMP reads
# this when it is imported.
os.environ["OMP_WAIT_POLICY"] = "passive"
# So that a GPU's f32 results can be held to the CPU's limits. The tests of the default unset it.
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NORM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def why_no_gpu():
    command = [BUILD / "bin" / "normc", "bench", ROOT / "examples" / "int8_norm.mlir"]
    result = subprocess.run([*command, "--device=cuda", "--runs=1"], capture_output=True, text=True)
    # Any other failure is for the tests to report.
    return result.stderr.strip() if "no CUDA GPU" in result.stderr else None


@pytest.fixture(scope="session")
def trained():
    folder = Path(os.environ.get("NORM_TEST_MODELS", ROOT.parent / "shared" / "models"))
    if not (folder / "style_mosaic.onnx").exists():
        pytest.skip(f"{folder} has no trained models; set NORM_TEST_MODELS to their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def head():
    path = BUILD / "mricron/usr/share/mricron/templates/ch2.nii.gz"
    if not path.exists():
        pytest.skip(f"there is no {path}, which ./dev test fetches on Debian 12")
    return path


@pytest.fixture(autouse=True)
def _skip_without_gpu(request):
    if request.node.get_closest_marker("gpu") and (reason := request.getfixturevalue("why_no_gpu")):
        (pytest.fail if "NORM_TEST_REQUIRE_GPU" in os.environ else pytest.skip)(reason)
