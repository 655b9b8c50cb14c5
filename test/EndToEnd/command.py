"""Runs normc in the current folder."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
TOOLCHAIN = (ROOT / ".toolchain").resolve()

# A target is where a model runs. "cuda-plan" is a library compiled for cuda, run on the CPU.
CPU_TARGETS = ("cpu", "cuda-plan")
_GPU = pytest.param("cuda", marks=pytest.mark.gpu)
on_cpu = pytest.mark.parametrize("target", CPU_TARGETS)
everywhere = pytest.mark.parametrize("target", [*CPU_TARGETS, _GPU])
on_both_devices = pytest.mark.parametrize("device", ["cpu", _GPU])

# The limits on the error of a whole network, and of a few ops in f32.
NETWORK_ERROR = {"f32": 2e-5, "f16": 1e-2, "bf16": 3e-2}
OP_ERROR = 1e-5

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 864\n" % (b"0" * 64)


def error(result, reference):
    assert result.shape == reference.shape
    result, reference = result.astype(np.float64), reference.astype(np.float64)
    return float(np.linalg.norm(result - reference) / (np.linalg.norm(reference) or 1))


def assert_close(results, references, limit=OP_ERROR):
    for index, (result, reference) in enumerate(zip(results, references, strict=True)):
        assert result.dtype == reference.dtype, f"output {index}"
        assert error(result, reference) <= limit, f"output {index}"


def shape_option(name, sizes):
    return "--shape", f"{name}={'x'.join(map(str, sizes))}"


def shared_library(source, path="shim.so"):
    """Compiles C, and gives the library's absolute path."""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source.encode(), check=True)
    return str(Path(path).resolve())


def ops(steps):
    return [step["op"] for step in steps]


def save(model):
    """The path of a model that is given as ONNX's message, as MLIR text, or as a path."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, "model.onnx")
        return "model.onnx"
    if isinstance(model, str) and "func.func" in model:
        Path("model.mlir").write_text(model)
        return "model.mlir"
    return model


class RefusedError(Exception):
    pass


class Normc:
    # In bytes of address space.
    memory_cap = None

    def start(self, *arguments, **environment):
        capped = ["prlimit", f"--as={self.memory_cap}"] if self.memory_cap else []
        return subprocess.Popen(
            [*capped, BUILD / "bin" / "normc", *arguments],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def __call__(self, *arguments, status=0, **environment):
        """Returns what it printed, and keeps its messages in `stderr`."""
        process = self.start(*arguments, **environment)
        try:
            stdout, self.stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        if process.returncode == 1 and "normc: error: " in self.stderr:
            raise RefusedError(self.stderr)
        assert process.returncode == status, self.stderr
        return stdout

    def refuses(self, *arguments, saying, **environment):
        """Checks for exit status 1, each of the phrases, and that no file has appeared."""
        before = set(Path().rglob("*"))
        with pytest.raises(RefusedError):
            self(*arguments, **environment)
        assert set(Path().rglob("*")) == before
        for phrase in saying:
            assert str(phrase) in self.stderr

    def refuses_model(self, model, *saying):
        path = save(model)
        self.refuses("compile", path, "--device", "cpu", "-o", "no.so", saying=[path, *saying])

    def compile(self, model, device, *options):
        self("compile", save(model), "--device", device, "-o", "model.so", *options)
        return Path("model.so")

    def explain(self, model, *options):
        return json.loads(self("explain", save(model), "--json", *options))

    def steps(self, model, *options):
        return self.explain(model, "--device", "cuda", *options)["steps"]

    def run(self, model, inputs, target="cpu", *options, outputs=1):
        if isinstance(model, onnx.ModelProto):
            outputs = len(model.graph.output)
        if target == "cuda-plan":
            model, target, options = self.compile(model, "cuda", *options), "cpu", ()
        files = []
        for index, array in enumerate(inputs):
            np.save(f"in{index}.npy", array)
            files += ["-i", f"in{index}.npy"]
        for index in range(outputs):
            files += ["-o", f"out{index}.npy"]
        self("run", save(model), "--device", target, *options, *files)
        return [np.load(f"out{index}.npy") for index in range(outputs)]

    def check(self, graph, *outputs, targets=CPU_TARGETS, limit=OP_ERROR):
        """Compares with ONNX Runtime."""
        model, expected = graph.model(*outputs), graph.expected(*outputs)
        for target in targets:
            assert_close(self.run(model, graph.inputs, target), expected, limit)
