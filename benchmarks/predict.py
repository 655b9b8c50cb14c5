"""Whole jobs, from the start of the process to the written file, beside nnUNetv2_predict."""

import os
import re
import shutil
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import numpy.typing as npt
import torch

from normc._commands import BIN

from . import compiler, nnunet_folders
from .harness import Bench, Result, Row, Table
from .processes import Finished, run_command

TITLE = "Whole jobs, s"
SIZES, SMALL_SIZES, SPACING = (512, 512, 300), (48, 48, 24), (0.8, 0.8, 1.5)
RUNS, FOLDER_SIZE = 3, 10
MOST_COLD_SECONDS, MOST_HOST_BYTES, MOST_SLOWDOWN, CPU_SPEEDUP = 8, 3e9, 1.3, 2
# With random weights, f16 decides many near ties either way.
LEAST_AGREEMENT, LEAST_TRAINED_AGREEMENT = 0.99, 0.9995
HEAD = Path(__file__).parents[1] / "build/mricron/usr/share/mricron/templates/ch2.nii.gz"
NNUNET = "from nnunetv2.inference.predict_from_raw_data import predict_entry_point as main; main()"
MODEL = f"results/Dataset001_Benchmark/nnUNetTrainer__nnUNetPlans__{nnunet_folders.CONFIGURATION}"

JOB_COLUMNS = {
    "nnUNetv2_predict": ("nnunet_seconds", ".1f"),
    "normc predict": ("seconds", ".2f"),
    "Speed-up": ("speedup", ".1f"),
    "Target": ("target_speedup", "g"),
    "An empty cache adds": ("cold_seconds", ".1f"),
    "nnU-Net's host memory, GB": ("nnunet_gigabytes", ".1f"),
    "normc's, GB": ("gigabytes", ".2f"),
    "Equal labels": ("agreement", ".3%"),
}
FOLDER_COLUMNS = {
    "Reading": ("reading", ".2f"),
    "Computing": ("computing", ".2f"),
    "Writing": ("writing", ".2f"),
    "A scan takes": ("seconds", ".2f"),
    "Target": ("target_seconds", ".2f"),
    "Host memory, GB": ("gigabytes", ".2f"),
}


@dataclass(frozen=True)
class Job:
    name: str
    classes: int
    spacing: Sequence[float]
    is_mirrored: bool
    target_speedup: float

    @property
    def summary(self) -> str:
        return f"{self.classes} classes, {'mirrored' if self.is_mirrored else 'no mirroring'}"


JOBS = [Job("organs", 25, (1.5, 1.5, 1.5), False, 20), Job("kidney", 4, (1, 0.78, 0.78), True, 9)]


def _write_ct(path: Path, sizes: Sequence[int]) -> None:
    """A body with organs, and a scanner's noise, which decides how fast the file unpacks."""
    random = np.random.default_rng(0)
    x, y, z = (
        np.linspace(-1, 1, size, dtype=np.float32).reshape([-1] + [1] * (2 - axis))
        for axis, size in enumerate(sizes)
    )
    voxels = np.where((x / 0.85) ** 2 + (y / 0.65) ** 2 + 0 * z < 1, np.float32(-80), -1000)
    for a, b, c, density in random.uniform(-0.45, 0.45, (8, 4)).tolist():
        voxels[(x - a) ** 2 + (y - b) ** 2 + (z - 2 * c) ** 2 < 0.04] = 100 + 1000 * density
    voxels += 20 * random.standard_normal(tuple(sizes), np.float32)
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.int16), np.diag([*SPACING, 1])), path)


def _set_up(job: Job, bench: Bench, folder: Path) -> Path:
    """Returns the job's own folder."""
    scan, own = folder / "ct.nii.gz", folder / job.name
    if not scan.exists():
        _write_ct(scan, SMALL_SIZES if bench.quick else SIZES)
    if not own.exists():
        features = [4, 8] if bench.quick else [32, 64, 128, 256, 320, 320]
        network, patch = nnunet_folders.architecture(features), [16 if bench.quick else 128] * 3
        plans = nnunet_folders.make_plans(network, patch, job.spacing, ["CTNormalization"])
        dataset = nnunet_folders.make_dataset(1, job.classes)
        axes = (0, 1, 2) if job.is_mirrored else None
        nnunet_folders.write_model_folder(own / MODEL, plans, dataset, mirror_axes=axes)
        for name, count in {"one": 1, "ten": FOLDER_SIZE}.items():
            (own / name).mkdir()
            for index in range(count):
                (own / name / f"case{index}_0000.nii.gz").hardlink_to(scan)
    return own


def _run(side: str, bench: Bench, folder: Path, scans: str) -> Finished:
    """Both sides get the same options. The labels go into a folder named after the side."""
    program: list[str | Path] = [sys.executable, "-c", NNUNET]
    if side == "normc":
        program = [BIN / "normc", "predict"]
    shutil.rmtree(folder / side, ignore_errors=True)
    options = f"-d 1 -c {nnunet_folders.CONFIGURATION} -f 0 -device {bench.device.type}".split()
    variables = {"nnUNet_results": str(folder / "results"), "NORM_CACHE_DIR": str(folder / "cache")}
    # cuDNN compiles some kernels, and the driver keeps those.
    variables["CUDA_CACHE_PATH"] = str(folder / "cache" / "cuda")
    return run_command([*program, "-i", folder / scans, "-o", folder / side, *options], variables)


def _labels(path: Path) -> tuple[npt.NDArray[np.uint8], bytes]:
    image = nibabel.Nifti1Image.from_filename(path)
    return np.asarray(image.dataobj), image.header.binaryblock


def _compare(bench: Bench, folder: Path, least_agreement: float, target: float) -> Result:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    # Leaves the libraries in the page cache, so that the next run lacks only normc's own.
    _write_ct(folder / "small" / "case_0000.nii.gz", SMALL_SIZES)
    _run("normc", bench, folder, "small")
    shutil.rmtree(folder / "cache")
    cold, *warm = (
        _run("normc", bench, folder, "one") for _ in range(2 if bench.quick else RUNS + 1)
    )
    seconds, peak = (
        statistics.median(run.seconds for run in warm),
        max(run.peak_bytes for run in [cold, *warm]),
    )
    result: Result = {"seconds": seconds, "cold_seconds": cold.seconds - seconds}
    result |= {"gigabytes": peak / 1e9, "details": warm[-1].output.splitlines()[-1]}
    if not bench.peers:
        return result
    _run("nnunet", bench, folder, "small")
    peer = _run("nnunet", bench, folder, "one")
    result |= {"nnunet_seconds": peer.seconds, "nnunet_gigabytes": peer.peak_bytes / 1e9}
    result |= {"speedup": peer.seconds / seconds, "target_speedup": target}
    is_light = result["cold_seconds"] <= MOST_COLD_SECONDS and peak <= MOST_HOST_BYTES
    result["met"] = result["speedup"] >= target and is_light
    (ours, header), (theirs, their_header) = (
        _labels(folder / side / "case0.nii.gz") for side in ("normc", "nnunet")
    )
    result["agreement"] = float(np.mean(ours == theirs))
    if header != their_header or (result["agreement"] < least_agreement and not bench.quick):
        result["failed"] = "the labels or their header are not nnU-Net's"
    return result


def _measure_job(job: Job, bench: Bench) -> Result:
    with compiler.folder(bench.keep) as folder:
        result = _compare(bench, _set_up(job, bench, folder), LEAST_AGREEMENT, job.target_speedup)
    return result | {"label": job.name, "shape": job.summary}


def _measure_folder(job: Job, bench: Bench) -> Result:
    with compiler.folder(bench.keep) as folder:
        own = _set_up(job, bench, folder)
        if not (own / "cache").exists():
            _run("normc", bench, own, "one")
        run = _run("normc", bench, own, "ten")
    stages = re.findall(r"(reading|computing|writing) ([\d.]+) s", run.output.splitlines()[-1])
    result: Result = {stage: float(seconds) / FOLDER_SIZE for stage, seconds in stages}
    target, seconds = MOST_SLOWDOWN * max(result.values()), run.seconds / FOLDER_SIZE
    result |= {"seconds": seconds, "target_seconds": target, "gigabytes": run.peak_bytes / 1e9}
    return result | {"met": seconds <= target and run.peak_bytes <= MOST_HOST_BYTES}


def _measure_brain(bench: Bench) -> Result:
    model = Path(os.environ.get("NORM_TEST_MODELS", ".")).resolve() / "nnunet_brain"
    if not model.exists() or bench.quick:
        return {"notes": [f"skipped: it needs {model.name} in $NORM_TEST_MODELS, and a full run"]}
    if not HEAD.exists():
        return {"notes": ["skipped: it needs Debian's mricron-data, which ./dev bench fetches"]}
    everywhere = os.sched_getaffinity(0)
    with compiler.folder(None) as folder:
        shutil.copytree(model, folder / MODEL)
        (folder / "one").mkdir()
        shutil.copy(HEAD, folder / "one" / "case0_0000.nii.gz")
        os.sched_setaffinity(0, sorted(everywhere)[:2])
        try:
            return _compare(bench, folder, LEAST_TRAINED_AGREEMENT, CPU_SPEEDUP)
        finally:
            os.sched_setaffinity(0, everywhere)


def tables() -> list[Table]:
    jobs = [Row(f"{job.name} job", partial(_measure_job, job)) for job in JOBS]
    folders = [Row(f"{job.name} folder", partial(_measure_folder, job)) for job in JOBS]
    return [
        Table(TITLE, JOB_COLUMNS, jobs, seconds_per_row=900),
        Table("A folder of ten, s for each scan", FOLDER_COLUMNS, folders, seconds_per_row=600),
    ]


def cpu_tables() -> list[Table]:
    rows, cpu = [Row("brain job", _measure_brain)], torch.device("cpu")
    return [Table("A whole job on two CPU cores, s", JOB_COLUMNS, rows, 900, cpu)]
