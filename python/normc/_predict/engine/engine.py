"""Runs a trained model on one device, and again in a wider type if that overflows."""

import dataclasses
import functools
import threading
from pathlib import Path
from typing import Any, Literal

from normc._device import Device, device_name
from normc._model import Model
from normc._overflow import is_in_f16
from normc._predict.compute.scans import Prediction, Progress, Run, Scan
from normc._predict.engine.trained import TrainedModel
from normc._predict.model.folder import Folds
from normc._runtime import Error
from normc._scan.folds import default_batch, prepare_folds
from normc._scan.job import describe_job
from normc._scan.loop import NotFinite


@dataclasses.dataclass(frozen=True)
class Settings:
    folder: Path
    folds: Folds
    checkpoint: str
    # "auto", or a name that `device_name` gave.
    device: str
    precision: str | None
    step: float
    mirrors: bool
    budget: int | None


class Engine:
    """It opens its device when it is first used. Threads take turns. It pickles as its settings."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._precision = settings, settings.precision
        self.model = model = TrainedModel(settings.folder, settings.folds, settings.checkpoint)
        self._mirror_axes = model.checkpoints[0].mirror_axes if settings.mirrors else ()
        patch = model.plans.patch
        # Also checks the step and the axes at once.
        self._one_window = describe_job(
            patch, patch, step=settings.step, mirror_axes=self._mirror_axes
        )
        self._compiled: dict[str, list[Model]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (dataclasses.replace(self._settings, folds=self.model.folds),)

    def resource_for_workers(self) -> Literal["GPU", "CPU"]:
        """What each worker that gets a copy needs for its own."""
        if self._settings.device not in ("auto", "cpu", "cuda:0"):
            raise Error(f"Ray chooses each worker's GPU, so it cannot be {self._settings.device}")
        return "CPU" if self._settings.device == "cpu" else "GPU"

    @functools.cached_property
    def device(self) -> Device:
        return Device.named(device_name(self._settings.device))

    @property
    def precision(self) -> str:
        if self._precision is None:
            self._precision = "f16" if self.device.is_cuda else "f32"
        return self._precision

    @property
    def _wider(self) -> str:
        """It has the range of f32, and no fewer digits than f16."""
        return "tf32" if self.device.is_cuda else "f32"

    def _models(self, precision: str) -> list[Model]:
        if precision not in self._compiled:
            self._compiled[precision] = self.model.compile(self.device, precision)
        return self._compiled[precision]

    def start(self) -> None:
        """Does what the first scan would otherwise wait for."""
        with self._lock:
            models, job = self._models(self.precision), self._one_window
            # A 2D model's batch depends on the scan.
            if len(self.model.plans.patch) == 3:
                batch = default_batch(models[0], job, self._settings.budget)
                channels = models[0].inputs[0].shape[1] or 0
                with prepare_folds(models, job, (batch, channels, *job.patch)):
                    pass

    def predict(
        self,
        scan: Scan,
        probabilities: bool,
        progress: Progress | None,
        precision: str | None = None,
    ) -> Prediction:
        """By default in the engine's own precision."""
        wanted = precision or self.precision

        def attempt(models: list[Model], precision: str) -> Prediction:
            step, budget = self._settings.step, self._settings.budget
            run = Run(models, step, self._mirror_axes, budget, probabilities, progress)
            return dataclasses.replace(self.model.steps.predict(scan, run), precision=precision)

        with self._lock:
            try:
                return attempt(self._models(wanted), wanted)
            except NotFinite:
                if not is_in_f16(wanted, is_cuda=self.device.is_cuda):
                    raise
            # Only now is the first attempt's memory free.
            return attempt(self._models(self._wider), self._wider)
