"""Runs clang-tidy on all that the build compiles, or on the sources whose paths hold an argument.

The build compiles each MLIR library as one unit, which also keeps this quick.
"""

import functools
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TOOLCHAIN = (ROOT / ".toolchain").resolve()


@functools.cache
def gcc_headers() -> str:
    """The folder of omp.h, which clang-tidy comes without."""
    return subprocess.check_output(
        [TOOLCHAIN / "bin/g++", "-print-file-name=include"], text=True
    ).strip()


def clang_flags(command: str) -> list[str]:
    """The flags of g++ or nvcc that decide what the code means."""
    words = shlex.split(command)
    flags = [f"--sysroot={TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot"]
    flags.append(f"--gcc-install-dir={Path(gcc_headers()).parent}")
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith("-isystem="):
            flags += word.split("=", 1)
        # A package's name, which would be taken for a subtraction.
        elif word.startswith("-DNB_BACKEND_PYPI="):
            continue
        elif word.startswith(("-D", "-I", "-std=", "-fopenmp")):
            flags.append(word)
    if any(word.endswith("/nvcc") for word in words):
        flags += ["-xcuda", "--cuda-host-only", f"--cuda-path={TOOLCHAIN}/targets/x86_64-linux"]
        flags += [f"-idirafter{ROOT}/.ci", f"-include{ROOT}/.ci/MissingIntrinsics.cuh"]
    if "-fopenmp" in flags:
        flags.append(f"-idirafter{gcc_headers()}")
    return flags


def sources(unit: dict[str, str]) -> str:
    """The unit's path, or the includes of a unity build."""
    return Path(unit["file"]).read_text() if "/Unity/" in unit["file"] else unit["file"]


def findings(unit: dict[str, str]) -> list[str]:
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    if unit["file"].endswith(".cu"):
        # Kernels count within a tile in 32 bits, which is faster.
        options.append("--checks=-bugprone-implicit-widening-of-multiplication-result")
    command = [str(TOOLCHAIN / "bin/clang-tidy"), *options, unit["file"], "--", "-w"]
    command += clang_flags(unit["command"])
    result = subprocess.run(command, cwd=unit["directory"], capture_output=True, text=True)
    if result.returncode == 0:
        return []
    return re.split(r"\n(?=\S+ error: )", result.stdout.strip() or result.stderr)


def main(patterns: list[str]) -> int:
    units = [
        unit
        for unit in json.loads((BUILD / "compile_commands.json").read_text())
        if not unit["file"].endswith(".pb.cc")
        and any(pattern in sources(unit) for pattern in patterns or [""])
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # A header's findings recur in every unit that includes it.
        distinct = {finding for found in pool.map(findings, units) for finding in found}
    print(
        *sorted(distinct), f"clang-tidy: {len(distinct)} findings in {len(units)} units", sep="\n"
    )
    return 1 if distinct or not units else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
