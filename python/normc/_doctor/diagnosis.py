"""Judges the facts about a machine, and gives the command that mends each fault."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from normc._doctor.machine import Machine, Probed

# A note is for what is absent or slow, but stops nothing that this machine could run.
Status = Literal["ok", "note", "problem"]

PIP = f"{shlex.quote(sys.executable)} -m pip"
REINSTALL = f"{PIP} install --force-reinstall --no-deps normc-*.whl  # from './dev wheel'"
# The oldest for each major version of CUDA.
DRIVERS = {12: 525, 13: 580}
INSTALL_DRIVER = {
    "wsl": "wsl.exe --update  # after installing NVIDIA's driver in Windows, and none in Linux",
    "ubuntu": "sudo ubuntu-drivers install && sudo reboot",
    "debian": "sudo apt-get install nvidia-driver && sudo reboot  # from non-free",
    "rhel": "sudo dnf module install nvidia-driver:latest-dkms && sudo reboot  # from NVIDIA",
}
INSTALL_DRIVER_ELSEWHERE = "sudo sh NVIDIA-Linux-x86_64-*.run  # from www.nvidia.com/drivers"
PASS_INTO_CONTAINER = "docker run --gpus all ...  # or apptainer exec --nv ..."
ASK_DRIVER = "nvidia-smi  # says more"
ASK_SLURM = "srun --gres=gpu:1 ...  # this job was given no GPU"
DROP_LIBRARY_PATH = "unset LD_LIBRARY_PATH  # or take that library's folder out of it"
NO_DEVICE = 100
NOT_FOUND = "not found"
# By words in the error of a device's run.
RUN_FAULTS = {
    "cannot write": 'export TMPDIR="$HOME"  # or another folder with room',
    "is older than": "normc ... --device cpu",
    "memory": "nvidia-smi  # shows what holds it",
}
# By the CUresult of cuInit.
DRIVER_FAULTS = {
    802: ("NVLink's fabric manager is not running", "sudo systemctl start nvidia-fabricmanager"),
    803: ("its library and its kernel module differ, as after an update", "sudo reboot"),
    999: ("it fails with an unknown error", "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"),
}
# Older ones cannot convolve a sample of 2^31 elements.
OLDEST_FULL_CUDNN = [9, 3]
CPU_FEATURES = {
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "avx_vnni": "AVX-VNNI",
    "avx512_vnni": "AVX-512 VNNI",
    "amx_int8": "AMX",
}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    summary: str
    fix: str | None = None
    details: Probed = field(default_factory=dict)


def _dotted(numbers: Sequence[int]) -> str:
    return ".".join(map(str, numbers))


def _needed_for_gpu(machine: Machine) -> Status:
    return "problem" if machine.has_card else "note"


def _why_absent(found: Probed) -> str:
    """The loader's words, without the runtime's advice to run this command."""
    cause = re.sub(r".*normc doctor.*?\((.*)\)", r"\1", found["error"])
    return NOT_FOUND if re.fullmatch(r"(lib\w+\.so\.\d+: [^;]*No such[^;]*;? ?)+", cause) else cause


def _cpu(machine: Machine) -> Finding:
    features = [name for flag, name in CPU_FEATURES.items() if flag in machine.flags]
    details = {"model": machine.processor, "features": features}
    if "AVX2" in features:
        return Finding(
            "CPU", "ok", f"{machine.processor}, with {', '.join(features)}", None, details
        )
    summary = f"{machine.processor} lacks AVX2, so networks run slowly on it"
    if "hypervisor" in machine.flags:
        return Finding("CPU", "note", summary, "qemu-system-x86_64 -cpu host ...", details)
    return Finding("CPU", "note", summary, None, details)


def _install_driver(machine: Machine) -> str:
    known = (INSTALL_DRIVER[name] for name in machine.families if name in INSTALL_DRIVER)
    return next(known, INSTALL_DRIVER_ELSEWHERE)


def _driver(machine: Machine) -> Finding:
    found, major = machine.driver, machine.cuda_runtime["cuda"][0]
    needed = f"normc needs {DRIVERS.get(major, f'one for CUDA {major}')} or newer"
    is_contained = "container" in machine.families
    if "error" in found:
        fix = None
        if "stub" in found["error"]:
            fix = DROP_LIBRARY_PATH
        elif _why_absent(found) != NOT_FOUND:
            fix = ASK_DRIVER
        elif is_contained:
            fix = PASS_INTO_CONTAINER
        # WSL shows no card until Windows has its driver.
        elif machine.has_card or "wsl" in machine.families:
            fix = _install_driver(machine)
        summary = f"{_why_absent(found)}; for a GPU, {needed}"
        return Finding("driver", _needed_for_gpu(machine), summary, fix, found)
    summary = f"{found['version'] or 'installed'}, for CUDA up to {_dotted(found['cuda'])}"
    if found["cuda"][0] < major:
        summary, fix = f"{summary}, is too old: {needed}", _install_driver(machine)
        if is_contained:
            summary += " on the container's host"
    elif found["status"] not in (0, NO_DEVICE):
        unknown = (f"it fails with error {found['status']}", ASK_DRIVER)
        cause, fix = DRIVER_FAULTS.get(found["status"], unknown)
        summary = f"{summary}, but {cause}"
    else:
        return Finding("driver", "ok", summary, None, found)
    return Finding("driver", _needed_for_gpu(machine), summary, fix, found)


def _fits_driver(machine: Machine, major: int) -> bool:
    return bool("error" in machine.driver or major <= machine.driver["cuda"][0])


def _install_extra(machine: Machine, extra: str) -> str:
    return "toolchain/install --gpu" if machine.is_build_tree else f"{PIP} install 'normc[{extra}]'"


def _install_cudnn(machine: Machine) -> str:
    """Its packages own the same files, so all go before one comes. PyTorch keeps its own."""
    install = _install_extra(machine, "cuda")
    if machine.is_build_tree or not machine.cudnn_packages:
        return install
    if pinned := re.match(r"nvidia-cudnn-cu(\d+)\D*(\d+)\.(\d+)", machine.cudnn_of_torch or ""):
        major, *version = map(int, pinned.groups())
        if version < OLDEST_FULL_CUDNN:
            return f"{PIP} install --upgrade torch  # which brings its cuDNN"
        if _fits_driver(machine, major):
            install = f"{PIP} install {shlex.quote(pinned.string)}"
    return f"{PIP} uninstall -y {' '.join(machine.cudnn_packages)} && {install}"


def _library(machine: Machine, name: str, found: Probed, fix: str) -> Finding:
    # A wheel looks in pip's packages before that path, and a build folder in its toolchain after.
    if machine.is_build_tree and found.get("is_on_library_path"):
        fix = DROP_LIBRARY_PATH
    if "error" in found:
        return Finding(name, _needed_for_gpu(machine), _why_absent(found), fix, found)
    major = found["cuda"][0]
    summary = f"{_dotted(found['version'])} for CUDA {major}, at {found['path']}"
    if not _fits_driver(machine, major):
        summary += f", needs a driver of {DRIVERS.get(major, f'CUDA {major}')} or newer"
        return Finding(name, _needed_for_gpu(machine), summary, fix, found)
    return Finding(name, "ok", summary, None, found)


def _cudnn(machine: Machine) -> Finding:
    fix = _install_cudnn(machine)
    finding = _library(machine, "cuDNN", machine.cudnn, fix)
    if finding.status != "ok":
        return finding
    if len(machine.cudnn_packages) > 1 and not machine.is_build_tree:
        remark = f"{' and '.join(machine.cudnn_packages)} have overwritten each other's files"
    elif machine.cudnn["version"] < OLDEST_FULL_CUDNN:
        remark = f"samples of 2^31 elements need {_dotted(OLDEST_FULL_CUDNN)}"
    else:
        return finding
    return Finding("cuDNN", "note", f"{finding.summary}; {remark}", fix, machine.cudnn)


def _device(name: str, found: Probed, fix: str | None) -> Finding:
    described = f"{found['summary']}: " if "summary" in found else ""
    if "error" in found:
        known = (remedy for words, remedy in RUN_FAULTS.items() if words in found["error"])
        return Finding(name, "problem", described + found["error"], next(known, fix), found)
    errors = " and ".join(f"{error:.0e} in {kind}" for kind, error in found["errors"].items())
    return Finding(name, "ok", f"{described}runs a network, with an error of {errors}", None, found)


def _no_gpu(machine: Machine, driver: Finding) -> Finding:
    # The cards that a job cannot see are those of other jobs.
    if machine.is_slurm_job and machine.driver.get("status") == NO_DEVICE:
        return Finding("GPU", "note", "none is visible", ASK_SLURM)
    if machine.visible_devices is not None and machine.driver.get("status") == NO_DEVICE:
        summary = f"none is visible with CUDA_VISIBLE_DEVICES={machine.visible_devices!r}"
        return Finding("GPU", "note", summary, "unset CUDA_VISIBLE_DEVICES")
    if not machine.has_card:
        return Finding("GPU", "note", "this machine shows none of NVIDIA's, so the CPU is used")
    summary = "this machine has one of NVIDIA's, but CUDA cannot reach it"
    return Finding("GPU", "problem", summary, driver.fix or ASK_DRIVER)


def _cuda(machine: Machine) -> Iterator[Finding]:
    if not any(machine.cuda_runtime.get("cuda", ())):
        cause = machine.cuda_runtime.get("error", "this normc was built without CUDA")
        yield Finding("GPU", _needed_for_gpu(machine), cause, REINSTALL)
        return
    driver = _driver(machine)
    parts = [
        driver,
        _cudnn(machine),
        _library(machine, "cuBLAS", machine.cublas, _install_extra(machine, "cuda12")),
    ]
    yield from parts
    for ordinal, found in enumerate(machine.gpus):
        # What is wrong above is the likeliest cause.
        fixes = [part.fix for part in parts if part.status == "problem"]
        fixes.append(
            _install_cudnn(machine) if "cudnn" in found.get("error", "").lower() else ASK_DRIVER
        )
        yield _device(f"cuda:{ordinal}", found, fixes[0])
    if not machine.gpus:
        yield _no_gpu(machine, driver)


def _cache(machine: Machine) -> Finding:
    cache = machine.cache
    summary = f"{cache.folder} holds {cache.entries} models in {cache.size / 1e6:.0f} MB"
    if not cache.why_unwritable:
        return Finding("cache", "ok", summary, None, vars(cache))
    summary = f"{summary}, and takes no more" if cache.folder else "there is none"
    summary += f" ({cache.why_unwritable}), so each run compiles and times a new model again"
    fix = 'export NORM_CACHE_DIR="$(mktemp -d)"  # or a lasting folder that you can write'
    return Finding("cache", "note", summary, fix, vars(cache))


def _extras(machine: Machine) -> Iterator[Finding]:
    for extra, missing in machine.missing_modules.items():
        name, details = f"[{extra}]", {"missing": missing}
        if not missing:
            yield Finding(name, "ok", "installed", None, details)
            continue
        fix = "./dev test" if machine.is_build_tree else f"{PIP} install 'normc{name}'"
        yield Finding(name, "note", f"lacks {', '.join(missing)}", fix, details)


def diagnose(machine: Machine) -> list[Finding]:
    return [
        _cpu(machine),
        _device("cpu", machine.cpu, "./dev build" if machine.is_build_tree else REINSTALL),
        *_cuda(machine),
        _cache(machine),
        *_extras(machine),
    ]
