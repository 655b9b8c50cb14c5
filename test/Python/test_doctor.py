"""normc doctor, on this machine, with stand-ins for NVIDIA's libraries, and on described ones."""

import dataclasses
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from command import BUILD, ROOT, shared_library
from hypothesis import given, settings
from hypothesis import strategies as st

from normc._doctor import probe
from normc._doctor.diagnosis import diagnose
from normc._doctor.machine import Cache, Machine

PIP = f"{shlex.quote(sys.executable)} -m pip"


def run(program, *arguments, **environment):
    command = [BUILD / "bin" / program, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def doctor(*options, **environment):
    return run("normc", "doctor", *options, **environment)


def checks(**environment):
    result = doctor("--json", **environment)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["healthy"] else 1)
    return {check["name"]: check for check in report["checks"]}


def test_reports_this_machine():
    found = checks(NORM_CACHE_DIR="cache")
    assert {"CPU", "cpu", "cache", "[predict]", "[torch]", "[ray]"} <= set(found)
    assert 0 < found["cpu"]["details"]["errors"]["f32"] < 1e-5
    assert found["cache"]["status"] == found["[predict]"]["status"] == "ok"
    assert found["cache"]["details"]["entries"] == len(list(Path("cache/models").iterdir())) > 0
    has_avx2 = " avx2 " in Path("/proc/cpuinfo").read_text()
    assert ("AVX2" in found["CPU"]["details"]["features"]) == has_avx2


@pytest.mark.gpu
def test_runs_its_network_on_the_gpu(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    found = checks()
    assert {found[name]["status"] for name in ("driver", "cuDNN", "cuBLAS", "cuda:0")} == {"ok"}
    assert set(found["cuda:0"]["details"]["errors"]) == {"f32", "f16"}
    assert checks(CUDA_VISIBLE_DEVICES="")["GPU"]["fix"] == "unset CUDA_VISIBLE_DEVICES"


def test_text_names_a_cache_that_cannot_be_written_and_its_fix_works():
    Path("file").touch()
    printed = doctor(NORM_CACHE_DIR="file/\x1b[2J").stdout
    assert "\x1b" not in printed
    line, fix = printed.partition("note     cache")[2].splitlines()[:2]
    assert "Not a directory" in line
    script = f"{fix.partition('to fix:')[2]}\n{BUILD}/bin/normc doctor"
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    mended = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True)
    assert "ok       cache" in mended.stdout


def test_refuses_an_unknown_option():
    result = doctor("--jsno")
    assert (result.returncode, result.stdout) == (1, "")
    assert "normc: error: unrecognized arguments: --jsno" in result.stderr


WRAPS_ITS_FAULT = """
try:
    raise ValueError("a\\nb")
except ValueError as fault:
    raise ImportError("advice") %s
"""


# NumPy 2.4 names the cause, and 2.2 leaves it implicit.
@pytest.mark.parametrize(("command", "chain"), [("doctor", "from fault"), ("predict", "")])
@pytest.mark.parametrize("module", ["numpy", "tqdm", "nanobind_backend"])
def test_names_a_dependency_of_another_python(command, chain, module):
    Path("site").mkdir()
    Path(f"site/{module}.py").write_text(WRAPS_ITS_FAULT % chain)
    result = run("normc", command, PYTHONPATH=f"empty{os.pathsep}site/")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        f"normc: error: {module} cannot be imported (ValueError: a b)",
        "to fix: unset PYTHONPATH  # or take site out of it",
    ]


def test_names_a_library_path_that_stops_the_runtime():
    Path("lib").mkdir()
    Path("lib/libnormrt.so.1").write_text("not a library")
    result = run("normc-doctor", LD_LIBRARY_PATH=f"{Path.cwd()}/lib")
    fault, fix = result.stderr.splitlines()
    assert fault.startswith(f"normc: error: normc cannot be imported (ImportError: {Path.cwd()}/")
    assert fix == f"to fix: unset LD_LIBRARY_PATH  # or take {Path.cwd()}/lib out of it"


def test_a_wrong_result_is_a_problem(monkeypatch):
    right = probe.reference
    monkeypatch.setattr(probe, "reference", lambda *inputs: right(*inputs) * 1.001)
    assert probe.device("cpu")["error"] == "its result in f32 has an error of 0.001"


def stand_in(file, source="", **results):
    """A library with the functions that the runtime asks for, whose results are 0 unless given."""
    code = "".join(path.read_text() for path in (ROOT / "lib/Runtime/CUDA").rglob("*.cpp"))
    prefix = file.partition(".")[0].removeprefix("lib")
    for name in () if source else re.findall(rf"NORM_LOAD\(({prefix}\w+)", code):
        source += f"long {name}(void) {{ return {results.get(name, 0)}; }}\n"
    Path("lib").mkdir(exist_ok=True)
    shared_library(source, f"lib/{file}")


DRIVER = """
int cuDriverGetVersion(int *version) { *version = %d; return 0; }
int cuInit(unsigned flags) { return %d; }
"""


def checks_with_stand_ins():
    found = checks(LD_LIBRARY_PATH=str(Path("lib").resolve()))
    if "driver" not in found:
        pytest.skip("this build has no CUDA")
    return found


def test_reads_versions_from_the_libraries_that_the_runtime_loads():
    stand_in("libcuda.so.535.104.05", DRIVER % (12020, 803))
    Path("lib/libcuda.so.1").symlink_to("libcuda.so.535.104.05")
    stand_in("libcudnn.so.9", cudnnGetVersion=91901, cudnnGetCudartVersion=13000)
    stand_in("libcublasLt.so.12", cublasLtGetVersion=120804, cublasLtGetCudartVersion=12080)
    found = checks_with_stand_ins()
    assert found["driver"]["summary"].startswith("535.104.05, for CUDA up to 12.2, but its library")
    assert found["driver"]["fix"] == "sudo reboot"
    assert found["cuDNN"]["summary"] == (
        f"9.19.1 for CUDA 13, at {Path.cwd()}/lib/libcudnn.so.9, needs a driver of 580 or newer"
    )
    assert found["cuDNN"]["fix"].startswith("unset LD_LIBRARY_PATH")
    assert found["cuBLAS"]["summary"].startswith("12.8.4 for CUDA 12")
    assert found["cuBLAS"]["status"] == found["cpu"]["status"] == "ok"


def test_survives_a_library_that_aborts_and_takes_cublas_13():
    aborts = "#include <stdlib.h>\n__attribute__((constructor)) void start(void) { abort(); }"
    stand_in("libcudnn.so.9", aborts)
    stand_in("libcublasLt.so.13", cublasLtGetVersion=130100, cublasLtGetCudartVersion=13000)
    # This hides any real one.
    Path("lib/libcublasLt.so.12").write_text("not a library")
    found = checks_with_stand_ins()
    assert found["cuDNN"]["summary"] == "it crashed (Aborted)"
    assert found["cuBLAS"]["details"]["version"] == [13, 1, 0]


def library(version, cuda):
    return {"version": version, "cuda": cuda, "path": "/lib/it"}


def driver(cuda, status=0):
    return library("550.1", cuda) | {"status": status, "gpus": int(status == 0)}


RUNS = {"summary": "it", "errors": {"f32": 1e-6}}
ABSENT = {
    "error": "ops need it; 'normc doctor' says how to install it "
    "(libit.so.1: cannot open shared object file: No such file or directory)"
}
HEALTHY = Machine(
    system="Linux",
    families=("ubuntu", "debian"),
    processor="it",
    flags=frozenset({"avx2"}),
    cache=Cache("/cache"),
    cpu=RUNS,
    cuda_runtime=library([12, 9, 0], [12, 9]),
    driver=driver([12, 4]),
    cudnn=library([9, 19, 0], [12, 9]),
    cublas=library([12, 9, 1], [12, 9]),
    gpus=[RUNS],
    has_card=True,
)
CU12, CU13 = "nvidia-cudnn-cu12", "nvidia-cudnn-cu13"
EXTRA = f"{PIP} install 'normc[cuda]'"
NO_DRIVER = {"driver": ABSENT, "gpus": []}
# The changes to a healthy machine, and then a finding's name, status, words and start of its fix.
FAULTS = {
    "no driver": (NO_DRIVER, "driver", "problem", "not found; for a GPU", "sudo ubuntu-drivers"),
    "no card": (NO_DRIVER | {"has_card": False}, "driver", "note", "525", None),
    "rocky": (NO_DRIVER | {"families": ("rocky", "rhel")}, "driver", "problem", "525", "sudo dnf"),
    "wsl": (NO_DRIVER | {"families": ("wsl", "ubuntu")}, "driver", "problem", "525", "wsl.exe"),
    "container": (
        NO_DRIVER | {"families": ("container", "ubuntu")},
        *("driver", "problem", "not found", "docker run --gpus all"),
    ),
    "stub": (
        {"driver": {"error": "/stubs/libcuda.so.1 is the toolkit's stub"}, "gpus": []},
        *("driver", "problem", "/stubs/", "unset LD_LIBRARY_PATH"),
    ),
    "old driver": ({"driver": driver([11, 8])}, "driver", "problem", "too old", "sudo ubuntu"),
    "hidden": (
        {"driver": driver([12, 4], 100), "gpus": [], "visible_devices": ""},
        *("GPU", "note", "none is visible", "unset CUDA_VISIBLE_DEVICES"),
    ),
    "no cudnn": ({"cudnn": ABSENT}, "cuDNN", "problem", "not found", EXTRA),
    "no cublas": (
        {"cublas": ABSENT},
        "cuBLAS",
        "problem",
        "not found",
        f"{PIP} install 'normc[cuda12]'",
    ),
    "slurm": (
        {"driver": driver([12, 4], 100), "gpus": [], "visible_devices": "", "is_slurm_job": True},
        *("GPU", "note", "none is visible", "srun --gres"),
    ),
    "silent driver": (
        {"driver": {"error": "there was no answer"}, "gpus": []},
        *("driver", "problem", "no answer", "nvidia-smi"),
    ),
    "silent card": (
        {"gpus": [{"error": "no answer"}]},
        "cuda:0",
        "problem",
        "no answer",
        "nvidia-smi",
    ),
    "half a cudnn": ({"gpus": [{"error": "no libcudnn_ops"}]}, "cuda:0", "problem", "ops", EXTRA),
    "full disk": (
        {"cpu": {"error": "cannot write into /tmp"}},
        "cpu",
        "problem",
        "/tmp",
        "export TMPDIR",
    ),
    "build tree": (
        {"cudnn": ABSENT, "is_build_tree": True},
        *("cuDNN", "problem", "not found", "toolchain/install --gpu"),
    ),
    "old cudnn": (
        {"cudnn": library([9, 1, 0], [12, 4]), "cudnn_packages": (CU12,)},
        *("cuDNN", "note", "need 9.3", f"{PIP} uninstall -y {CU12} && {EXTRA}"),
    ),
    "old torch": (
        {"cudnn": ABSENT, "cudnn_packages": (CU12,), "cudnn_of_torch": f"{CU12}==8.9.2.26"},
        *("cuDNN", "problem", "not found", f"{PIP} install --upgrade torch"),
    ),
    "torch too new for the driver": (
        {"cudnn": library([9, 19, 0], [13, 0])}
        | {"cudnn_packages": (CU13,), "cudnn_of_torch": f"{CU13}==9.19.0.56"},
        *("cuDNN", "problem", "driver of 580", f"{PIP} uninstall -y {CU13} && {EXTRA}"),
    ),
    "overwritten": (
        {"driver": driver([13, 0])}
        | {"cudnn_packages": (CU12, CU13), "cudnn_of_torch": f"{CU13}==9.19.0.56"},
        *("cuDNN", "note", "overwritten"),
        f"{PIP} uninstall -y {CU12} {CU13} && {PIP} install {CU13}==9.19.0.56",
    ),
    "old card": (
        {"gpus": [RUNS, {"error": "V100 is older than sm_75"}]},
        *("cuda:1", "problem", "V100", "normc ... --device cpu"),
    ),
    "full card": ({"gpus": [{"error": "out of memory"}]}, "cuda:0", "problem", "mem", "nvidia-smi"),
    "cpu build": (
        {"cuda_runtime": library([0, 0, 0], [0, 0])},
        *("GPU", "problem", "without CUDA", f"{PIP} install --force-reinstall"),
    ),
    "no readers": (
        {"missing_modules": {"predict": ["nibabel"]}},
        *("[predict]", "note", "nibabel", f"{PIP} install 'normc[predict]'"),
    ),
    "old virtual cpu": ({"flags": frozenset({"hypervisor"})}, "CPU", "note", "lacks AVX2", "qemu"),
}


def test_a_healthy_machine_needs_no_fix():
    assert {(finding.status, finding.fix) for finding in diagnose(HEALTHY)} == {("ok", None)}


@pytest.mark.parametrize(("changes", "name", "status", "words", "fix"), FAULTS.values(), ids=FAULTS)
def test_gives_the_fix(changes, name, status, words, fix):
    [found] = (
        each for each in diagnose(dataclasses.replace(HEALTHY, **changes)) if each.name == name
    )
    assert found.status == status
    assert words in found.summary
    assert found.fix.startswith(fix) if fix else found.fix is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(list(FAULTS)), max_size=5))
def test_whatever_the_faults_a_problem_comes_with_a_fix(names):
    changes = {key: value for name in names for key, value in FAULTS[name][0].items()}
    findings = diagnose(dataclasses.replace(HEALTHY, **changes))
    assert len({finding.name for finding in findings}) == len(findings)
    assert all(finding.fix for finding in findings if finding.status == "problem")
    assert not any(finding.fix for finding in findings if finding.status == "ok")
