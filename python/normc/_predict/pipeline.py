"""Reads the next cases and writes the last ones while the device computes."""

import collections
import contextlib
import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from normc._predict.compute.agreement import dice_by_label, name_labels
from normc._predict.compute.scans import Prediction, Progress, Scan
from normc._predict.engine.engine import Engine
from normc._predict.files.cases import Case, read_case
from normc._predict.files.image import Image
from normc._predict.files.outputs import Outputs
from normc._predict.problems import describe
from normc._predict.report import Display, Outcome, counted


@dataclass
class Task:
    """A case on its way. It lets go of each array that it is done with."""

    outcome: Outcome
    scan: Scan | None = None
    image: Image | None = None
    prediction: Prediction | None = None

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """One bad case must not stop the others."""
        start = time.perf_counter()
        try:
            yield
        except Exception as problem:
            self.outcome.error = describe(problem)
        self.outcome.seconds[name] = time.perf_counter() - start


class Stages:
    def __init__(
        self, engine: Engine, outputs: Outputs, previous: Path | None, compare: str | None
    ) -> None:
        self._compare = compare
        self._engine, self.outputs, self._previous = engine, outputs, previous
        self._format = engine.model.file_format()

    def start(self) -> tuple[str, float]:
        """Returns what it runs on, and the seconds that it took."""
        start, engine = time.perf_counter(), self._engine
        engine.start()
        folds = engine.model.folds
        device = f"{engine.device.name} ({engine.device.context.name})"
        text = f"{counted(folds, 'fold')} ({', '.join(folds)}) in {engine.precision} on {device}"
        return text, time.perf_counter() - start

    def read(self, case: Case) -> Task:
        task, plans = Task(Outcome(case.name)), self._engine.model.plans
        with task.stage("reading"):
            task.scan, image = read_case(case, plans, self._format, self._previous)
            task.outcome.notes += image.notes
            task.image = image if self.outputs.has_previews else None
        return task

    def compute(self, task: Task, progress: Progress | None = None) -> None:
        scan, task.scan = task.scan, None
        if scan is None:
            return
        with task.stage("computing"):
            task.prediction = self._engine.predict(scan, self.outputs.has_probabilities, progress)
            if (used := task.prediction.precision) != self._engine.precision:
                task.outcome.notes.append(f"it overflows f16, and was run again in {used}")
            if self._compare:
                other = self._engine.predict(scan, False, None, self._compare)
                names = name_labels(self._engine.model.plans.dataset["labels"])
                for label, dice in dice_by_label(task.prediction.labels, other.labels).items():
                    task.outcome.dice[names.get(label, f"label {label}")] = dice

    def write(self, task: Task) -> Outcome:
        prediction, task.prediction = task.prediction, None
        if prediction is not None:
            with task.stage("writing"):
                self.outputs.write_case(task.outcome.case, prediction, self._format, task.image)
        return task.outcome


def run_here(
    stages: Stages, cases: Sequence[Case], display: Display, readers: int, writers: int
) -> None:
    """It computes on the calling thread, which an interrupt reaches."""
    # The host may not hold the probabilities of two scans.
    most_unwritten = 0 if stages.outputs.has_probabilities else writers
    waiting = iter(cases)
    with ThreadPoolExecutor(readers) as reading, ThreadPoolExecutor(writers) as writing:
        reads = collections.deque(
            reading.submit(stages.read, case) for case in itertools.islice(waiting, readers)
        )
        writes: collections.deque[Future[Outcome]] = collections.deque()
        device, seconds = stages.start()
        display.say(f"{counted(cases, 'case')}, {device}")
        display.spend({"starting": seconds})
        while reads:
            task = reads.popleft().result()
            reads.extend(reading.submit(stages.read, case) for case in itertools.islice(waiting, 1))
            stages.compute(task, functools.partial(display.advance, task.outcome.case))
            writes.append(writing.submit(stages.write, task))
            while writes and (len(writes) > most_unwritten or writes[0].done() or not reads):
                display.finish(writes.popleft().result())
