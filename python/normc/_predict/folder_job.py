"""Predicts a folder of scans."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from normc._arguments import as_integer, read_count, read_flag
from normc._compiler import check_precision
from normc._predict.cluster import run_on_ray
from normc._predict.engine.engine import Engine
from normc._predict.files.cases import Case, find_cases
from normc._predict.files.outputs import Outputs, open_outputs
from normc._predict.model.plans import Json
from normc._predict.pipeline import Stages, run_here
from normc._predict.problems import import_extra
from normc._predict.report import Display
from normc._runtime import Error


@dataclass(frozen=True)
class FolderJob:
    """Its paths are absolute."""

    scans: Path
    labels: Path
    previous: Path | None
    save_probabilities: bool
    continue_prediction: bool
    preview: bool
    compare: str | None
    num_parts: int
    part_id: int
    gpus: int | Literal["all"] | None
    readers: int
    writers: int

    def __post_init__(self) -> None:
        for name in ("save_probabilities", "continue_prediction", "preview"):
            read_flag(name, getattr(self, name))
        for name in ("num_parts", "readers", "writers"):
            read_count(name, getattr(self, name))
        check_precision(self.compare)
        if as_integer(self.part_id) not in range(self.num_parts):
            raise Error(f"part_id must be from 0 to {self.num_parts - 1}, not {self.part_id!r}")
        if self.gpus not in (None, "all"):
            read_count("gpus", self.gpus)

    def run(self, engine: Engine, display: Display) -> None:
        plans = engine.model.plans
        self._check(engine)
        every_case, advice = find_cases(self.scans, plans.ending)
        with open_outputs(
            self.labels, plans.ending, self.save_probabilities, self.preview
        ) as outputs:
            self._refuse_overwriting(every_case, outputs)
            for part in engine.model.unknown:
                display.say(f"nnunetv2 provides {part}")
            for name, text in advice.items() if self.part_id == 0 else ():
                display.fail(name, text)
            outputs.write_json("predict_from_raw_data_args.json", self._nnunet_arguments())
            outputs.write_json("dataset.json", plans.dataset)
            outputs.write_json("plans.json", plans.content)
            cases = []
            for case in every_case[self.part_id :: self.num_parts]:
                if self.continue_prediction and outputs.is_finished(case.name):
                    display.report.skipped.append(case.name)
                else:
                    cases.append(case)
            if cases:
                display.expect(len(cases))
                self._predict(engine, cases, outputs, display)
            if self.compare:
                display.list_dice(self.compare)

    def _check(self, engine: Engine) -> None:
        plans = engine.model.plans
        if not plans.ending.startswith(".") or "/" in plans.ending:
            raise Error(
                f"dataset.json must have a file_ending such as .nii.gz, not {plans.ending!r}"
            )
        plans.check_previous_stage(is_given=self.previous is not None)
        if self.previous and not self.previous.is_dir():
            raise Error(f"{self.previous} is not a folder")
        for library in (*engine.model.file_format().libraries, *["PIL"] * self.preview):
            import_extra(library)

    def _refuse_overwriting(self, cases: list[Case], outputs: Outputs) -> None:
        if self.previous and self.previous.samefile(self.labels):
            raise Error(f"the labels would replace those of the previous stage in {self.labels}")
        scans = {path.resolve() for case in cases for _, path in case.files}
        folder = self.labels.resolve()
        for case in cases:
            if (path := folder / outputs.labels_of(case.name).name) in scans:
                raise Error(f"the labels of {case.name} would replace the scan {path}")

    def _nnunet_arguments(self) -> Json:
        return {
            "folder_with_segs_from_prev_stage": self.previous and str(self.previous),
            "list_of_lists_or_source_folder": str(self.scans),
            "num_parts": int(self.num_parts),
            "num_processes_preprocessing": int(self.readers),
            "num_processes_segmentation_export": int(self.writers),
            "output_folder_or_list_of_truncated_output_files": str(self.labels),
            "overwrite": not self.continue_prediction,
            "part_id": int(self.part_id),
            "save_probabilities": bool(self.save_probabilities),
        }

    def _predict(
        self, engine: Engine, cases: list[Case], outputs: Outputs, display: Display
    ) -> None:
        open_stages = functools.partial(Stages, engine, outputs, self.previous, self.compare)
        if self.gpus is None:
            run_here(open_stages(), cases, display, self.readers, self.writers)
        else:
            resource = engine.resource_for_workers()
            run_on_ray(open_stages, cases, display, self.gpus, resource, self.save_probabilities)
