"""What pip builds and installs, in a fresh environment outside the checkout."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
from cmake_project import configure
from command import BUILD, ROOT, TOOLCHAIN, assert_close, save
from small_model import block

pytestmark = pytest.mark.long

SYSTEM_LIBRARIES = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so")
USER_PROGRAM = """
import importlib.metadata, sys, numpy as np, normc
assert normc.__file__.startswith(sys.prefix)
assert importlib.metadata.version("normc") == normc.__version__
[backend] = importlib.metadata.entry_points(group="torch_dynamo_backends")
assert (backend.name, backend.value) == ("normc", "normc._torch.backend:backend")
np.save("python.npy", normc.compile("model.onnx", device="cpu")(np.load("x.npy")))
"""


def call(*command, env=None):
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip_environment():
    """The build gets the settings of the build folder, whose objects it reuses."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    kept = re.findall(r"^(NORM_(?:CUDA|ONEDNN|UNITY)):\w+=(.*)", cache, re.MULTILINE)
    launcher = f"{sys.executable};-IS;{Path(__file__).with_name('reuse_objects.py')}"
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "SKBUILD_CMAKE_DEFINE": ";".join(map("=".join, kept)),
        "CMAKE_CXX_COMPILER_LAUNCHER": launcher,
        "CMAKE_CUDA_COMPILER_LAUNCHER": launcher,
        # As a cluster's modules may set them.
        "LDFLAGS": f"-Wl,-rpath,{TOOLCHAIN}/lib",
        "CXXFLAGS": "-no-such-option",
        "NORM_REUSED_BUILD": str(BUILD),
        "PIP_CONSTRAINT": str(ROOT / "requirements.txt"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def copy_of_the_source():
    """A repository of the files as they are now, since the objects are of those."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call(*git, "init", "source")
    call(*git, "-C", "source", f"--work-tree={ROOT}", "add", "--all")
    call(*git, "-C", "source", "commit", "--no-gpg-sign", "--message=All")
    call(*git, "-C", "source", "reset", "--hard")
    return Path("source").resolve()


def pip(*arguments):
    call(sys.executable, "-m", "pip", *arguments, env=pip_environment())


def install(what):
    call(sys.executable, "-m", "venv", "--without-pip", "fresh")
    pip("--python", "fresh/bin/python", "install", "--no-compile", what)
    [packages] = Path("fresh").resolve().glob("lib/*/site-packages")
    return packages


def bare_environment():
    """With no compiler, linker or MLIR tool on the PATH."""
    return {"PATH": str(Path("fresh/bin").resolve()), "NORM_CACHE_DIR": "cache"}


def assert_works():
    alone = bare_environment()
    graph = block()
    save(graph.model())
    np.save("x.npy", graph.inputs[0])
    call("python", "-c", USER_PROGRAM, env=alone)
    call("normc", "run", "model.onnx", "--device=cpu", "-i", "x.npy", "-o", "normc.npy", env=alone)
    assert_close([np.load("python.npy"), np.load("normc.npy")], graph.expected() * 2)
    call("normc", "import", "model.onnx", "-o", "model.mlir", env=alone)
    assert "norm.instance_norm" in call("norm-opt", "model.mlir", env=alone)
    refusal = subprocess.run(["normc", "explain", "absent.onnx"], env=alone, capture_output=True)
    assert refusal.returncode == 1
    doctor = subprocess.run(["normc", "doctor"], env=alone, capture_output=True, text=True)
    assert "ok       cpu" in doctor.stdout
    assert f"{alone['PATH']}/python -m pip install 'normc[ray]'" in doctor.stdout


def assert_predicts(packages):
    """The demo's phantom, through the entry point and through the executable, without PyTorch."""
    alone = bare_environment()
    assert not (packages / "torch").exists()
    call("python", ROOT / "examples" / "phantom.py", ".", env=alone)
    options = ["predict", "-m", "model", "-i", "scans", "-o", "labels", "-step_size", "1"]
    call("normc", *options, "--disable_tta", "--preview", env=alone)
    assert Path("labels/previews/phantom.png").exists()
    call(packages / "normc/bin/normc", *options, "--continue_prediction", env=alone)
    labels = np.asarray(nibabel.load("labels/phantom.nii.gz").dataobj)
    truth = runpy.run_path(ROOT / "examples" / "phantom.py")["true_labels"]()
    assert np.mean(labels == truth) > 0.99


def assert_self_contained(package):
    for binary in [*package.glob("bin/*"), *package.glob("*.so"), *package.glob("lib/*.so*")]:
        assert str(TOOLCHAIN) not in call("readelf", "--dynamic", binary)
        needed = re.findall(r"(\S+) => (\S+)", call("/usr/bin/ldd", binary, env={}))
        assert needed
        for name, path in needed:
            assert SYSTEM_LIBRARIES.match(name) or package in Path(path).resolve().parents, name


def assert_finds_nvidia_packages(packages):
    """The loader lists where a library's own calls of dlopen look."""
    header = call("readelf", "--dynamic", packages / "normc/lib/libnormrt.so.1")
    [rpath] = re.findall(r"\(RPATH\).*\[(.*)\]", header)
    origin = str(packages / "normc/lib")
    searched = {Path(folder.replace("$ORIGIN", origin)).resolve() for folder in rpath.split(":")}
    assert all(packages in folder.parents for folder in searched)
    # PyTorch has brought NVIDIA's packages into the tests' own environment.
    ours = Path(np.__file__).parents[1]
    runtime = (packages / "normc/lib/libnormrt.so.1").read_bytes()
    for name in ("libcudnn.so.", "libcublasLt.so.", "libnvrtc.so."):
        for library in ours.glob(f"nvidia/*/lib/{name}*") if name.encode() in runtime else []:
            assert packages / library.parent.relative_to(ours) in searched


def assert_builds_a_program(package):
    assert (package / "lib/cmake/Norm/Norm-compiler.cmake").exists()
    configure(ROOT / "examples/programs", package)
    call("cmake", "--build", "out", "--target", "run-model")
    call("normc", "compile", "model.onnx", "--device=cpu", "-o", "model.so", env=bare_environment())
    np.load("x.npy").tofile("x.bin")
    call("out/run-model", "model.so", "x.bin", "y.bin", env={"CUDA_VISIBLE_DEVICES": ""})
    assert_close([np.fromfile("y.bin", np.float32)], [np.load("normc.npy").ravel()])
    plugin = f"--load-dialect-plugin={package}/lib/NormPlugin.so"
    assert "norm.instance_norm" in call("mlir-opt", plugin, "model.mlir")


def assert_names_what_is_broken(packages):
    def complaint():
        command = ["normc", "doctor"]
        result = subprocess.run(command, env=bare_environment(), capture_output=True, text=True)
        assert result.returncode == 1
        fault, fix = result.stderr.splitlines()
        return fault, fix.partition(" -m pip install --force-reinstall --no-deps ")[2]

    (packages / "normc/lib/libnormrt.so.1").rename("runtime")
    fault, fix = complaint()
    assert "libnormrt.so.1: cannot open" in fault
    assert fix.startswith("normc-*.whl")
    Path("runtime").rename(packages / "normc/lib/libnormrt.so.1")
    [module] = packages.glob("numpy/_core/_multiarray_umath.*.so")
    module.unlink()
    fault, fix = complaint()
    assert fault.startswith("normc: error: numpy cannot be imported (ModuleNotFoundError")
    assert fix == "numpy"
    assert "norm.instance_norm" in call("norm-opt", "model.mlir", env=bare_environment())


def test_wheel():
    source = copy_of_the_source()
    (source / ".venv").symlink_to(sys.prefix)
    call(source / "dev", "wheel", env=pip_environment())
    [wheel] = source.glob("dist/normc-*-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 100e6
    with zipfile.ZipFile(wheel) as archive:
        paths = [Path(name) for name in archive.namelist()]
    assert {"py.typed", "_runtime.pyi", "NormRuntime.h", "LICENSE"} <= {path.name for path in paths}
    assert not [path for path in paths if path.parts[0] == "normc.libs"], "auditwheel added these"
    licensed = {path.parent.name for path in paths if "third-party" in path.parts}
    assert {"gcc", "libexif", "libhwy", "libprotobuf", "mlir", "nanobind", "onednn"} <= licensed
    assert {"libjpeg-turbo", "libpng", "llvmdev", "xxhash"} <= licensed
    packages = install(f"{wheel}[predict]")
    assert_works()
    assert_predicts(packages)
    assert_self_contained(packages / "normc")
    assert_finds_nvidia_packages(packages)
    assert_builds_a_program(packages / "normc")
    assert_names_what_is_broken(packages)


def test_git_url():
    source = copy_of_the_source()
    install(f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert_works()
