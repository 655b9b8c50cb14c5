"""Configures a CMake project into the folder `out`, and runs its commands."""

import subprocess


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def configure(source, prefix, *options, status=0):
    options += (f"-DCMAKE_PREFIX_PATH={prefix}",)
    return run("cmake", "-S", source, "-B", "out", "-G", "Ninja", *options, status=status)
