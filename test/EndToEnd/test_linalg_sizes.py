"""After --norm-to-linalg, an assertion refuses the sizes that the runtime refuses."""

import re
import signal
import subprocess

import numpy as np
import pytest
from command import BUILD, ROOT, TOOLCHAIN, RefusedError

TO_LLVM = (ROOT / "examples" / "to-llvm.pipeline").read_text()
FILTER = "tensor<2x2x3xf32>"

# By op: the result's shape, shapes of %a, %b and %c that fit, and some that do not, with the cause.
CASES = {
    "add %a, %b": ("?x?", "2x1 2x3", {"2x2 2x3": "broadcast"}),
    "relu %a": ("3", "3", {"4": "declared size"}),
    "concat %a, %b axis(0)": ("?x?", "1x3 2x3", {"1x3 2x4": "not joined"}),
    "reshape %a": ("6", "2x3", {"2x4": "number of elements"}),
    "matmul %a, %b": ("?x?x?", "1x2x3 4x3x5", {"1x2x3 1x4x5": "inner", "2x2x3 4x3x5": "batches"}),
    "instance_norm %a, %b, %c groups(2)": (
        "?x?x?",
        "1x4x3 4 4",
        {"1x4x3 4 2": "per channel", "1x3x3 3 3": "groups"},
    ),
    "apply %a, %b": ("?x?x?", "2x4x5 2x4x3", {"2x4x5 1x4x3": "coefficients"}),
    "apply %a, %b plus(%c)": ("?x?x?", "1x4x5 1x4x3 2x4x1", {"2x4x5 2x4x3 2x4x2": "residual"}),
    "l2_normalize %a, %b eps(0.0 in_root)": ("?x?", "2x4 1", {"2x4 2": "weight"}),
    "convolution %a, %w": ("?x2x?", "1x2x3", {"1x3x3": "channels", "1x2x2": "too small"}),
    "convolution_transpose %a, %w": ("?x2x?", "1x2x1", {"1x1x1": "channels"}),
    "fused_convolution %w source(%a) source(%b) pad_before [3] pad reflect": (
        "?x2x?",
        "1x1x4 1x1x4",
        {"1x1x4 1x1x5": "not joined", "1x1x4 1x2x4": "channels", "1x1x3 1x1x3": "reflected"},
    ),
    "pool max %a taps [3]": ("?x?x?", "1x2x3", {"1x2x2": "too small"}),
    "pad edge %a before [-2] after [3]": ("?", "3", {"2": "left to pad with"}),
    "pad constant %a before [-3] after [0]": ("?", "3", {"2": "negative"}),
    "resize linear half_pixel %a": ("?x?x4", "1x1x2", {"1x1x0": "empty"}),
    "roi_pool %a, %b bins [2, 2] scale(1.0)": ("?x?x2x2", "1x1x4x4 2x5", {"1x1x4x4 2x4": "boxes"}),
    "strided_copy %a starts [1] steps [2]": ("2", "4", {"3": "outside"}),
    "strided_copy %a starts [0] steps [1]": ("6", "3", {"4": "outside"}),
}
WITHOUT_BRACKETS = ("relu", "reshape", "pad", "resize", "strided_copy")


def tensor(shape):
    return f"tensor<{shape}xf32>"


def model_text(op, result, shapes):
    types = [tensor(re.sub(r"\d+", "?", shape)) for shape in shapes]
    arguments = ", ".join(f"%{name}: {each}" for name, each in zip("abc", types, strict=False))
    if "%w" in op:
        types.insert(re.findall(r"%\w", op).index("%w"), FILTER)
    operands = types[0] if op.startswith(WITHOUT_BRACKETS) else f"({', '.join(types)})"
    return f"""func.func @model({arguments}) -> {tensor(result)} {{
      %w = arith.constant dense<1.0> : {FILTER}
      %y = norm.{op} : {operands} -> {tensor(result)} loc("the op")
      return %y : {tensor(result)}
    }}"""


def run_lowered(op, result, shapes):
    types = [tensor(re.sub(r"\d+", "?", shape)) for shape in shapes]
    lines = [
        f"""%given{index} = arith.constant dense<0.0> : {tensor(shape)}
        %x{index} = tensor.cast %given{index} : {tensor(shape)} to {types[index]}"""
        for index, shape in enumerate(shapes)
    ]
    operands = ", ".join(f"%x{index}" for index in range(len(shapes)))
    lines.append(f"call @model({operands}) : ({', '.join(types)}) -> {tensor(result)}")
    text = model_text(op, result, shapes) + "func.func @main() {" + "\n".join(lines) + "return }"
    for command in (
        [BUILD / "bin" / "norm-opt", "--norm-to-linalg"],
        [TOOLCHAIN / "bin/mlir-opt", f"--pass-pipeline={TO_LLVM}"],
    ):
        text = subprocess.check_output(command, input=text, text=True)
    # A failed assertion prints its message, and aborts without flushing it.
    runner = ["stdbuf", "-o0", TOOLCHAIN / "bin/mlir-runner", "--entry-point-result=void"]
    runner.append(f"--shared-libs={TOOLCHAIN}/lib/libmlir_c_runner_utils.so")
    return subprocess.run(runner, input=text, capture_output=True, text=True)


def run_compiled(normc, op, result, shapes):
    inputs = [np.zeros([*map(int, shape.split("x"))], np.float32) for shape in shapes]
    normc.run(model_text(op, result, shapes), inputs)


@pytest.mark.parametrize("op", CASES)
def test_asserts_what_the_runtime_checks(normc, op):
    result, fitting, unfitting = CASES[op]
    run_compiled(normc, op, result, fitting.split())
    lowered = run_lowered(op, result, fitting.split())
    assert lowered.returncode == 0, lowered.stdout + lowered.stderr
    for shapes, cause in unfitting.items():
        with pytest.raises(RefusedError):
            run_compiled(normc, op, result, shapes.split())
        lowered = run_lowered(op, result, shapes.split())
        assert lowered.returncode == -signal.SIGABRT
        assert re.match(rf"{op.split()[0]} 'the op': .*{cause}", lowered.stdout)
