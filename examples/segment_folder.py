"""Segments a folder of NIfTI scans on Ray, with one actor per GPU.

Run it again after an interruption: it skips the scans that are finished. On a cluster, set
RAY_ADDRESS, and give folders that every node can reach.
"""

import argparse
import gzip
import os
import secrets
import sys
from pathlib import Path

import nibabel
import numpy as np
import numpy.typing as npt
import ray
import scipy.ndimage
from ray.exceptions import RayError
from ray.util import ActorPool

import normc

# A scan that kills its worker this often more is given up.
RETRIES = 2


def normalised(volume: npt.NDArray[np.float32], ct: list[float] | None) -> npt.NDArray[np.float32]:
    if ct:
        lowest, highest, mean, deviation = ct
        volume = volume.clip(lowest, highest)
    else:
        mean, deviation = float(volume.mean()), float(volume.std())
    return (volume - np.float32(mean)) / np.float32(max(deviation, 1e-8))


def write_whole(path: Path, content: bytes) -> None:
    """A file under its final name is complete, so its presence marks a scan as finished."""
    part = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with part.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


class Segmenter:
    def __init__(self, folds: list[normc.Model], options: argparse.Namespace) -> None:
        self.folds, self.options = folds, options

    def segment(self, scan: Path, output: Path) -> str:
        """Returns a line for the log. One bad scan must not stop the others."""
        try:
            content = self._labels(nibabel.Nifti1Image.from_filename(scan)).to_bytes()
            write_whole(output, gzip.compress(content, 1) if output.suffix == ".gz" else content)
        except Exception as error:
            return f"{scan.name}: failed: {error}"
        return f"{scan.name}: done"

    def _labels(self, image: nibabel.Nifti1Image) -> nibabel.Nifti1Image:
        options = self.options
        if image.ndim != 3:
            raise ValueError(f"it has {image.ndim} axes, not 3")
        # nnU-Net orders the axes z, y, x.
        original = np.asarray(image.dataobj, np.float32).T
        spacing = [float(distance) for distance in reversed(image.header["pixdim"][1:4])]
        volume = normalised(original, options.ct)
        if options.spacing:
            zoom = np.divide(spacing, options.spacing)
            volume = scipy.ndimage.zoom(volume, zoom, order=3, mode="nearest", grid_mode=True)
        labels = normc.sliding_window(
            self.folds,
            volume[np.newaxis],
            patch_size=options.patch,
            step=options.step,
            mirror_axes=options.mirror,
            output_shape=original.shape,
            spacing=options.spacing or spacing,
            output_spacing=spacing,
            progress=False,
        )
        return nibabel.Nifti1Image(labels.T, image.affine, image.header, dtype=labels.dtype)


def segment_all(jobs: list[tuple[Path, Path]], options: argparse.Namespace) -> None:
    # Loading touches no GPU. Ray shows each actor only its own, which is then "cuda".
    device = "cpu" if options.cpu_workers else "cuda"
    folds = [normc.load(path, device) for path in options.models]
    ray.init(include_dashboard=False)
    workers = options.cpu_workers or int(ray.cluster_resources().get("GPU", 0))
    if not workers:
        sys.exit("Ray has no GPU; use --cpu-workers to run without")
    actor = ray.remote(Segmenter).options(
        num_gpus=int(device == "cuda"), max_restarts=-1, max_task_retries=RETRIES
    )
    shared = ray.put(folds)
    pool = ActorPool([actor.remote(shared, options) for _ in range(min(workers, len(jobs)))])
    for job in jobs:
        pool.submit(lambda segmenter, paths: segmenter.segment.remote(*paths), job)
    while pool.has_next():
        try:
            print(pool.get_next_unordered(), flush=True)
        except RayError as error:
            print(f"a scan was lost with its worker: {error}", file=sys.stderr)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scans", type=Path, help="a folder of .nii and .nii.gz files")
    add("labels", type=Path, help="the folder for the results, which get the same names")
    add("models", type=Path, nargs="+", help="a compiled .so file for each fold")
    add("--patch", type=int, nargs="+", help="if the model does not fix it")
    add("--step", type=float, default=0.5, help="between windows, as a share of the patch")
    add("--mirror", type=int, nargs="+", metavar="AXIS", help="of the patch, from 0")
    add("--spacing", type=float, nargs=3, metavar=("Z", "Y", "X"), help="the model's, in mm")
    add(
        "--ct",
        type=float,
        nargs=4,
        metavar=("LOWEST", "HIGHEST", "MEAN", "DEVIATION"),
        help="clip and normalise by these, not by each scan's own mean and deviation",
    )
    add("--cpu-workers", type=int, default=0, metavar="N", help="use N actors without GPUs")
    options = parser.parse_args()
    if options.scans.resolve() == options.labels.resolve():
        parser.error("the labels need a folder of their own")
    if options.cpu_workers < 0:
        parser.error("--cpu-workers cannot be negative")
    return options


def main() -> None:
    options = parse()
    scans = sorted([*options.scans.glob("*.nii"), *options.scans.glob("*.nii.gz")])
    if not scans:
        sys.exit(f"{options.scans} has no .nii or .nii.gz files")
    options.labels.mkdir(parents=True, exist_ok=True)
    pairs = [(scan.absolute(), options.labels.absolute() / scan.name) for scan in scans]
    jobs = [(scan, output) for scan, output in pairs if not output.exists()]
    print(f"{len(scans) - len(jobs)} of {len(scans)} scans are already finished", flush=True)
    if jobs:
        try:
            segment_all(jobs, options)
        except normc.Error as error:
            sys.exit(str(error))
    if missing := [scan.name for scan, output in jobs if not output.exists()]:
        sys.exit(f"not segmented: {', '.join(missing)}")


if __name__ == "__main__":
    main()
