"""Runs the commands of docs/embedding.md, as they are written there."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from command import BUILD, ROOT, TOOLCHAIN

from examples.pytorch.export import network

pytestmark = pytest.mark.usefixtures("normc")


def follow(heading, *changes):
    """Runs the first shell block under the heading."""
    page = (ROOT / "docs/embedding.md").read_text()
    script = re.search(f"## {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    for old, new in changes:
        assert old in script
        script = script.replace(old, new)
    Path("build").symlink_to(BUILD)
    Path(".toolchain").symlink_to(TOOLCHAIN)
    Path("examples").symlink_to(ROOT / "examples")
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_from_pytorch_to_a_program():
    result = follow("From PyTorch to a program", (".venv/bin/python", sys.executable))
    expected = network()(torch.arange(64.0).reshape(1, 1, 8, 8))
    np.testing.assert_allclose(np.loadtxt(result.stdout.splitlines()), expected[0], atol=1e-5)
    assert re.findall("is not raised: (.*)", result.stderr)[0] == "normc has no math.log"


def test_plugin():
    assert "normHost" in follow("In `mlir-opt`").stdout


def test_gpu_example_links():
    follow("Your own buffers and stream")
    symbols = subprocess.check_output(["nm", "--undefined-only", "between"], text=True)
    assert set(re.findall(r"normHost\w+", symbols)) == {"normHostLaunch"}


@pytest.mark.gpu
def test_gpu_example_copies_nothing_between_its_kernels(capfd):
    follow("Your own buffers and stream", ("-o between\n", "-shared -fPIC -o between.so\n"))
    program = ctypes.CDLL(Path("between.so").resolve())
    # The first call uploads the weights.
    assert program.main() == 0
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        assert program.main() == 0
    program.fflush(None)
    counts = np.arange(256)
    expected = (255 - counts.mean()) / counts.std() * np.arange(1, 5)
    np.testing.assert_allclose(np.loadtxt(capfd.readouterr().out.split()[-4:]), expected, 1e-5)

    events = [each for each in trace.events() if each.device_type.name == "CUDA"]
    names = [each.name for each in sorted(events, key=lambda each: each.time_range.start)]
    between = names[names.index("count") + 1 : names.index("take_last")]
    assert between
    assert not [name for name in between if "HtoD" in name or "DtoH" in name]
