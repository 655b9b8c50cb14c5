"""How toolchain/install gets micromamba, from a file here, and which CUDA CMake then links."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cmake_project import configure
from command import ROOT, TOOLCHAIN

UTILITIES = "bash cat chmod dirname flock grep head mkdir mv realpath rm sha256sum uname"
FAILING_MICROMAMBA = '#!/bin/sh\necho 2.9.0\necho "micromamba $1" >&2\nexit 3\n'


@pytest.fixture
def install():
    """A copy of the script that trusts the stand-in, on a system without micromamba."""
    shutil.copytree(ROOT / "toolchain", "toolchain")
    script, digest = Path("toolchain/install"), hashlib.sha256(FAILING_MICROMAMBA.encode())
    script.write_text(re.sub(r"(?<=SHA256=)\w+", digest.hexdigest(), script.read_text()))
    Path("bin").mkdir()
    for name in [*UTILITIES.split(), "curl"]:
        Path("bin", name).symlink_to(shutil.which(name) or pytest.skip(f"there is no {name}"))
    environment = {
        "PATH": str(Path("bin").resolve()),
        "NORM_TOOLCHAIN_DIR": "tools",
        "NORM_MICROMAMBA_URL": Path("mirror").resolve().as_uri(),
    }

    def run(**changes):
        result = subprocess.run([script], env=environment | changes, capture_output=True, text=True)
        assert result.returncode != 0
        assert result.stdout == ""
        return result.stderr

    return run


def test_says_what_to_do_without_micromamba(install):
    assert "cannot download micromamba 2.9.0; put it on the PATH" in install()


def test_does_not_run_a_download_with_another_checksum(install):
    Path("mirror").write_text(FAILING_MICROMAMBA + "\n")
    printed = install()
    assert "checksum differs" in printed
    assert "micromamba create" not in printed
    assert not list(Path("tools").glob("*/micromamba"))


def test_keeps_micromamba_and_tries_a_failed_installation_again(install):
    Path("mirror").write_text(FAILING_MICROMAMBA)
    assert "micromamba create" in install()
    Path("mirror").unlink()
    assert "micromamba create" in install()


def test_leaves_the_users_own_files_in_its_folder_alone(install):
    Path("mirror").write_text(FAILING_MICROMAMBA)
    Path("tools").mkdir()
    Path("tools/micromamba").write_text("the user's")
    assert "micromamba create" in install()
    assert Path("tools/micromamba").read_text() == "the user's"
    made = {path.name for path in Path("tools").iterdir()} - {"micromamba"}
    assert all(re.match("[0-9a-f]{12}", name) for name in made)


def test_refuses_a_folder_with_a_space_before_it_downloads(install):
    assert "set NORM_TOOLCHAIN_DIR to a path without spaces" in install(
        NORM_TOOLCHAIN_DIR="my tools"
    )
    assert not Path("my tools").exists()


def test_links_the_cuda_runtime_of_its_nvcc_and_not_of_an_earlier_prefix():
    Path("conda/lib").mkdir(parents=True)
    Path("conda/lib/libcudart_static.a").touch()
    Path("CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(Probe LANGUAGES CXX)
include("{ROOT}/cmake/Cuda.cmake")
file(GENERATE OUTPUT linked CONTENT "$<TARGET_FILE:CUDA::cudart_static>")
""")
    compilers = [f"-DCMAKE_{name}_COMPILER={TOOLCHAIN}/bin/g++" for name in ("CXX", "CUDA_HOST")]
    configure(
        ".", Path("conda").resolve(), *compilers, f"-DCMAKE_CUDA_COMPILER={TOOLCHAIN}/bin/nvcc"
    )
    assert Path(Path("out/linked").read_text()).samefile(TOOLCHAIN / "lib/libcudart_static.a")
