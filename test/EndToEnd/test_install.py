"""Builds the examples against an installed copy that has been moved."""

import re
from pathlib import Path

import numpy as np
import pytest
from cmake_project import configure, run
from command import BUILD, ROOT, TOOLCHAIN, assert_close
from host_module import link, pipe
from small_model import SHAPE, block

pytestmark = pytest.mark.usefixtures("normc")


def install(*options):
    run("cmake", "--install", BUILD, "--prefix", "first", *options)
    prefix = Path("first").rename("moved").resolve()
    for file in prefix.rglob("*.cmake"):
        assert str(ROOT) not in file.read_text()
    return prefix


def build_program(name):
    prefix = install("--component", "runtime")
    printed = configure(ROOT / "examples/programs", prefix, "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON")
    if f"{name} is left out" in printed:
        pytest.skip("there is no CUDA toolkit")
    run("cmake", "--build", "out", "--target", name)
    program = Path("out", name).resolve()
    assert str(prefix) in run("ldd", program)
    return program


def test_c_program_runs_a_model(normc):
    program, graph = build_program("run-model"), block(dynamic=(2, 3))
    graph.inputs[0].tofile("x.bin")
    command = program, normc.compile(graph.model(), "cpu"), "x.bin", "y.bin"
    assert "fewer dynamic axes" in run(*command, "8", "10", "1", status=1)
    assert "input's size" in run(*command, "8", "9", status=1)
    sizes = run(*command, *map(str, SHAPE[2:])).split("sizes are")[1].split()
    assert_close([np.fromfile("y.bin", np.float32).reshape(*map(int, sizes))], graph.expected())


@pytest.mark.gpu
def test_cpp_program_runs_a_kernel_on_its_stream():
    printed = run(build_program("kernel-on-stream")).splitlines()
    expected = [[0.6, 0.8], [5 / 13, 12 / 13], [-0.8, 0.6], [0, 1]]
    np.testing.assert_allclose(np.loadtxt(printed[1:]), expected, atol=1e-6)


def test_cpp_program_says_that_it_needs_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "needs a GPU" in run(build_program("kernel-on-stream"), status=1)


@pytest.mark.long
def test_compiler_outside_the_tree():
    prefix, model = install(), ROOT / "examples/mixed.mlir"
    configure(ROOT / "examples/compiler", prefix)
    run("cmake", "--build", "out")
    link(pipe(b"", ["out/tiny-compiler", model, "cpu"]), "mixed", prefix / "lib")
    # The values are checked where mlir-runner prints them.
    checks = ROOT / "test/Embedding/loop.mlir"
    pipe(b"", ["./mixed"], [TOOLCHAIN / "libexec/llvm/FileCheck", checks])


@pytest.mark.long
def test_libraries_link_with_the_archives_of_mlir():
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(Host LANGUAGES C CXX)
        find_package(Norm REQUIRED)
        add_executable(host host.cpp)
        target_link_libraries(host PRIVATE Norm::Conversion Norm::Runtime)""")
    Path("host.cpp").write_text("""
        #include "NormDialect/Conversion/Passes.h"
        #include "NormDialect/NormDialect.h"
        #include "NormDialect/Passes.h"
        int main() {
          mlir::norm::registerPasses();
          mlir::norm::registerConversionPasses();
          mlir::MLIRContext context;
          context.loadDialect<mlir::norm::NormDialect>();
          return !context.isOperationRegistered("norm.instance_norm") ||
                 !mlir::PassInfo::lookup("norm-to-linalg") ||
                 !mlir::PassPipelineInfo::lookup("norm-pipeline") || *normLastError();
        }""")
    configure(".", install())
    run("cmake", "--build", "out")
    run("out/host")


@pytest.mark.parametrize("file", ["bin/normc", "bin/norm-opt", "lib/libnormrt.so"])
def test_no_library_is_looked_for_in_the_current_folder(file):
    [path] = re.findall(r"\(RUNPATH\).*\[(.*)\]", run("readelf", "--dynamic", BUILD / file))
    assert all(folder.startswith("$ORIGIN/") for folder in path.split(":"))


def test_installed_tools():
    prefix, model = install(), ROOT / "examples/int8_norm.mlir"
    assert re.search(f"libnormrt.* => {re.escape(str(prefix))}", run("ldd", prefix / "bin/normc"))
    assert str(TOOLCHAIN) not in run("ldd", prefix / "bin/normc", prefix / "bin/norm-opt")
    assert "instance_norm" in run(prefix / "bin/normc", "explain", model, "--device=cpu")
    plugin = f"--load-dialect-plugin={prefix}/lib/NormPlugin.so"
    assert run(TOOLCHAIN / "bin/mlir-opt", plugin, model) == run(prefix / "bin/norm-opt", model)


def test_runtime_alone_says_that_the_compiler_is_missing():
    printed = configure(ROOT / "examples/compiler", install("--component", "runtime"), status=1)
    assert "Compiler: it is not installed" in " ".join(printed.split())
