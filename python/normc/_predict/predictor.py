"""normc.Predictor."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import numpy.typing as npt

from normc._arguments import read_flag
from normc._compiler import check_precision
from normc._device import device_name
from normc._model import StrPath
from normc._predict.compute.scans import Array, Scan, check_scan
from normc._predict.engine.engine import Engine, Settings
from normc._predict.folder_job import FolderJob
from normc._predict.model.folder import Folds
from normc._predict.problems import concerning
from normc._predict.report import Display, Report
from normc._runtime import Error
from normc._scan.budget import read_budget

THREADS = 2


class Predictor:
    """Labels scans with a trained nnU-Net v2, as nnUNetv2_predict would.

    `folder` holds plans.json, dataset.json and a folder for each fold. `folds` are by default those
    of 0 to 4 that it has, or else "all". `precision` is by default "f16" on a GPU and "f32" on the
    CPU. `step` is the distance between windows, as a share of the patch. `mirror` averages over the
    mirrorings that the model allows. `memory_budget` bounds a scan's bytes on the device.
    """

    def __init__(
        self,
        folder: StrPath,
        *,
        folds: Folds = None,
        checkpoint: str = "checkpoint_final.pth",
        device: object = "auto",
        precision: str | None = None,
        step: float = 0.5,
        mirror: bool = True,
        memory_budget: float | None = None,
    ) -> None:
        check_precision(precision)
        settings = Settings(
            folder=Path(folder).absolute(),
            folds=folds,
            checkpoint=checkpoint,
            device="auto" if device == "auto" else device_name(device),
            precision=precision,
            step=step,
            mirrors=read_flag("mirror", mirror),
            budget=read_budget(memory_budget),
        )
        self._engine = Engine(settings)

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._engine.device.name

    @property
    def precision(self) -> str:
        return self._engine.precision

    @overload
    def predict(
        self,
        array: npt.ArrayLike,
        spacing: Sequence[float],
        *,
        previous: npt.ArrayLike | None = None,
        return_probabilities: Literal[False] = False,
    ) -> Array: ...
    @overload
    def predict(
        self,
        array: npt.ArrayLike,
        spacing: Sequence[float],
        *,
        previous: npt.ArrayLike | None = None,
        return_probabilities: Literal[True],
    ) -> tuple[Array, Array]: ...
    def predict(
        self,
        array: npt.ArrayLike,
        spacing: Sequence[float],
        *,
        previous: npt.ArrayLike | None = None,
        return_probabilities: bool = False,
    ) -> Any:
        """The labels [D, H, W] of a scan [C, D, H, W], or (labels, probabilities).

        The axes and the three distances of `spacing` are in the order that nnU-Net's readers give.
        A cascade takes the labels of its `previous` stage.
        """
        wants_probabilities = read_flag("return_probabilities", return_probabilities)
        plans = self._engine.model.plans
        with concerning("the scan"):
            voxels = np.asarray(array)
            voxels = voxels[None] if voxels.ndim == 3 and plans.channels == 1 else voxels
            labels = None if previous is None else np.asarray(previous)
            labels = labels[0] if labels is not None and labels.shape[:-3] == (1,) else labels
            scan = check_scan(Scan(voxels, spacing, labels), plans)
        result = self._engine.predict(scan, wants_probabilities, None)
        labels = np.ascontiguousarray(result.labels)
        return (labels, result.probabilities) if wants_probabilities else labels

    def predict_files(
        self,
        scans: StrPath,
        labels: StrPath,
        *,
        previous: StrPath | None = None,
        save_probabilities: bool = False,
        continue_prediction: bool = False,
        preview: bool = False,
        compare: str | None = None,
        num_parts: int = 1,
        part_id: int = 0,
        gpus: int | Literal["all"] | None = None,
        readers: int = THREADS,
        writers: int = THREADS,
        progress: bool = True,
    ) -> Report:
        """Labels each case CASE_0000.ending, ... of the folder `scans`, into the folder `labels`.

        The options are those of `normc predict`. If a case fails, the others are finished, and then
        normc.Error names each cause.
        """
        job = FolderJob(
            scans=Path(scans).absolute(),
            labels=Path(labels).absolute(),
            previous=None if previous is None else Path(previous).absolute(),
            save_probabilities=save_probabilities,
            continue_prediction=continue_prediction,
            preview=preview,
            compare=compare,
            num_parts=num_parts,
            part_id=part_id,
            gpus=gpus,
            readers=readers,
            writers=writers,
        )
        progress = read_flag("progress", progress)
        with Display(progress, progress, lists_cases=False, start=time.perf_counter()) as display:
            job.run(self._engine, display)
        if failed := display.report.failed:
            raise Error("\n".join(f"{name}: {cause}" for name, cause in failed.items()))
        return display.report
