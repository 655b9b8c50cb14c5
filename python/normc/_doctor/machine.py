"""The facts about this machine, of which diagnosis.py makes a report."""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from normc import _runtime
from normc._commands import BIN

PACKAGE = BIN.parent
PROBE_SECONDS = 180
NVIDIA = "0x10de"
# What each extra lets Python import.
EXTRAS = {
    "predict": ("onnx", "SimpleITK", "nibabel", "isal", "tifffile", "imagecodecs", "PIL"),
    "torch": ("torch", "onnx", "onnxscript"),
    "ray": ("ray",),
}

# What a function of probe.py returned, or {"error": why it did not}.
Probed = dict[str, Any]


@dataclass(frozen=True)
class Cache:
    folder: str
    entries: int = 0
    size: int = 0
    why_unwritable: str = ""


@dataclass(frozen=True)
class Machine:
    system: str
    # The distribution and those that it is like, after "container" and "wsl" where they apply.
    families: tuple[str, ...]
    processor: str
    flags: frozenset[str]
    cache: Cache
    cpu: Probed
    cuda_runtime: Probed
    driver: Probed
    cudnn: Probed
    cublas: Probed
    gpus: list[Probed]
    has_card: bool
    visible_devices: str | None = None
    is_slurm_job: bool = False
    is_build_tree: bool = False
    cudnn_packages: tuple[str, ...] = ()
    # Such as "nvidia-cudnn-cu13==9.19.0.56".
    cudnn_of_torch: str | None = None
    missing_modules: dict[str, list[str]] = field(default_factory=dict)


def probe(*arguments: str) -> Probed:
    """In a process of its own, since a broken driver can hang, and a broken cuDNN aborts."""
    command = [sys.executable, str(Path(__file__).with_name("probe.py")), *arguments]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return {"error": f"there was no answer in {PROBE_SECONDS} s"}
    if result.returncode == 0:
        return dict(json.loads(result.stdout.splitlines()[-1]))
    causes = (result.stdout + result.stderr).strip().splitlines()[-1:]
    if result.returncode < 0:
        causes.insert(0, f"it crashed ({signal.strsignal(-result.returncode)})")
    return {"error": ": ".join(causes)}


def _read(path: str | Path) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace").strip()
    return ""


def _has_card() -> bool:
    displays = "0x03"
    return any(
        _read(device / "vendor") == NVIDIA and _read(device / "class").startswith(displays)
        for device in Path("/sys/bus/pci/devices").glob("*")
    )


def _system() -> tuple[str, tuple[str, ...]]:
    release: dict[str, str] = {}
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
    families = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    if "microsoft" in platform.release().lower():
        families.insert(0, "wsl")
    if any(
        Path(mark).exists() for mark in ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    ):
        families.insert(0, "container")
    return f"{release.get('PRETTY_NAME', 'Linux')}, {' '.join(platform.libc_ver())}", (*families,)


def _cache() -> Cache:
    folder = os.fsdecode(_runtime.cache_directory())
    if not folder:
        return Cache(folder, why_unwritable="HOME is not set")
    models, sizes, fault = Path(folder, "models"), [], ""
    for entry in models.glob("*.so") if os.access(models, os.X_OK) else ():
        # Another process may be pruning.
        with contextlib.suppress(OSError):
            sizes.append(entry.stat().st_size)
    try:
        models.mkdir(0o770, parents=True, exist_ok=True)
        # Only writing finds a full disk or a spent quota.
        with tempfile.TemporaryFile(dir=models) as file:
            file.write(bytes(1 << 16))
            file.flush()
            os.fsync(file.fileno())
    except OSError as problem:
        fault = str(problem.strerror)
    return Cache(folder, len(sizes), sum(sizes), fault)


def _requirements(package: str) -> list[str] | None:
    """None if it is not installed."""
    try:
        return importlib.metadata.requires(package) or []
    except importlib.metadata.PackageNotFoundError:
        return None


def _cudnn_of_torch() -> str | None:
    found = re.search(r"nvidia-cudnn-cu\d+[^;\n]*", "\n".join(_requirements("torch") or []))
    return found and re.sub(r"[ ()]", "", found[0])


def examine() -> Machine:
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        libraries = pool.map(probe, ("cuda_runtime", "driver", "cudnn", "cublas"))
        cpu = pool.submit(probe, "device", "cpu")
        cuda_runtime, driver, cudnn, cublas = libraries
        ordinals = range(driver.get("gpus", 0))
        gpus = list(pool.map(lambda ordinal: probe("device", f"cuda:{ordinal}"), ordinals))
    system, families = _system()
    processor = dict(re.findall(r"^(model name|flags)\s*: (.*)", _read("/proc/cpuinfo"), re.M))
    flavours = (f"nvidia-cudnn-cu{major}" for major in (11, 12, 13))
    return Machine(
        system=system,
        families=families,
        processor=processor.get("model name", platform.machine()),
        flags=frozenset(processor.get("flags", "").split()),
        cache=_cache(),
        cpu=cpu.result(),
        cuda_runtime=cuda_runtime,
        driver=driver,
        cudnn=cudnn,
        cublas=cublas,
        gpus=gpus,
        has_card=bool(gpus) or _has_card(),
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        is_slurm_job="SLURM_JOB_ID" in os.environ,
        is_build_tree=BIN.is_symlink(),
        cudnn_packages=tuple(name for name in flavours if _requirements(name) is not None),
        cudnn_of_torch=_cudnn_of_torch(),
        missing_modules={
            extra: [name for name in modules if not importlib.util.find_spec(name)]
            for extra, modules in EXTRAS.items()
        },
    )
