import subprocess
import sys

import numpy as np
import torch
from command import BUILD, NETWORK_ERROR, ROOT, assert_close, everywhere, on_cpu, ops
from graphs import floats, noise, run_onnxruntime
from torch.nn import functional

EXAMPLES = ROOT / "examples"


def normalised(x, scale, bias, slope):
    x, scale, bias = (torch.tensor(each, dtype=torch.float64) for each in (x, scale, bias))
    return functional.leaky_relu(
        functional.instance_norm(x, None, None, scale, bias), slope
    ).numpy()


@on_cpu
def test_unet_of_the_demo(normc, target):
    subprocess.run([sys.executable, EXAMPLES / "unet.py", ".", "--side", "16"], check=True)
    inputs = [np.load("volume.npy")]
    results = normc.run("unet.onnx", inputs, target, "--precision", "f16")
    assert_close(results, run_onnxruntime("unet.onnx", inputs), NETWORK_ERROR["f16"])


@everywhere
def test_int8_norm(normc, target):
    model, codes = EXAMPLES / "int8_norm.mlir", (noise(2, 32, 16, 16, 16) * 20).astype(np.int8)
    scale, bias = noise(2, 32)
    assert ops(normc.steps(model)) == ["instance_norm"]
    [result] = normc.run(model, [codes, scale, bias], target)
    expected = np.round(normalised(codes / 32, scale, bias, 0.01) * 32).clip(-127, 127)
    assert np.abs(result - expected).max() <= 1


def test_c_program():
    printed = subprocess.check_output([BUILD / "bin" / "example-instance-norm"], text=True)
    expected = normalised([[[1, 2, 3, 4], [40, 30, 20, 10]]], floats([1, 2]), floats([0, 1]), 0.1)
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()[1:]), expected[0].T, atol=1e-5)
