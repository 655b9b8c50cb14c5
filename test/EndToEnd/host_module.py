"""Compiles a mixed module as a host would, and calls its function @f."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
from command import BUILD, ROOT, TOOLCHAIN

NORM_OPT = BUILD / "bin/norm-opt"
TO_LLVM = (ROOT / "examples/to-llvm.pipeline").read_text()

COUNTER = """
int preparedSteps;
int __real_normPlanPrepareStep(void *, int);
int __wrap_normPlanPrepareStep(void *plan, int step) {
  __atomic_add_fetch(&preparedSteps, 1, __ATOMIC_RELAXED);
  return __real_normPlanPrepareStep(plan, step);
}
"""


def pipe(data, *commands):
    for command in commands:
        data = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    return data


def link(llvm_dialect, output, libraries, *options):
    """Makes native code that finds the runtime in `libraries`."""
    pipe(
        llvm_dialect,
        [TOOLCHAIN / "bin/mlir-translate", "--mlir-to-llvmir"],
        [TOOLCHAIN / "bin/llc", "--relocation-model=pic", "--filetype=obj", "-o", f"{output}.o"],
    )
    # MLIR's come first, so that they get the toolchain's libstdc++ and not the system's older one.
    options += ("-lmlir_runner_utils", "-lmlir_c_runner_utils", "-lnormrt", "-lm")
    for folder in (libraries, TOOLCHAIN / "lib"):
        options += (f"-L{folder}", f"-Wl,-rpath,{folder}")
    subprocess.run(["cc", f"{output}.o", "-o", output, *options], check=True)


def describe(array):
    strides = [stride // array.itemsize for stride in array.strides]
    fields = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(fields))(*fields)


class HostModule:
    """@f takes arrays and integers, and returns one array. The files go in the current folder."""

    def __init__(self, text, target="cpu", options="", first=()):
        device = "cpu" if target == "cpu" else "cuda"
        self.target, self.path = target, Path("host.so").resolve()
        lowered = pipe(
            text.encode(),
            [NORM_OPT, *first, f"--norm-host-pipeline=device={device} {options}"],
            [NORM_OPT, "--llvm-request-c-wrappers"],
            [NORM_OPT, f"--pass-pipeline={TO_LLVM}"],
        )
        Path("counter.c").write_text(COUNTER)
        wrap = "-Wl,--wrap=normPlanPrepareStep"
        link(lowered, self.path, BUILD / "lib", "-shared", "-fPIC", "counter.c", wrap)
        self.library = ctypes.CDLL(self.path)

    @property
    def prepared_steps(self):
        return ctypes.c_int.in_dll(self.library, "preparedSteps").value

    def use_target(self):
        """For this thread. Also drops its plans."""
        self.library.normHostRelease()
        if self.target == "cuda-plan":
            assert self.library.normHostSetDevice(0, 0) == 0

    def __call__(self, *arguments, like):
        """The result has the rank and the type of `like`."""
        passed = [
            ctypes.c_int64(each) if isinstance(each, int) else describe(each) for each in arguments
        ]
        result = describe(like)
        self.library._mlir_ciface_f(result, *passed)
        shape = result[3 : 3 + like.ndim]
        data = ctypes.string_at(result[1], int(np.prod(shape)) * like.itemsize)
        self.library.free(ctypes.c_void_p(result[0]))
        return np.frombuffer(data, like.dtype).reshape(shape)

    def unload(self):
        assert self.library.dlclose(ctypes.c_void_p(self.library._handle)) == 0
