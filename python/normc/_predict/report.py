"""What became of a folder's cases, and where the time went."""

import collections
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from normc._predict.problems import printable

STAGES = ("starting", "reading", "computing", "writing")


@dataclass
class Outcome:
    case: str
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    dice: dict[str, float] = field(default_factory=dict)


@dataclass
class Report:
    predicted: list[str] = field(default_factory=list)
    # Those that were finished already.
    skipped: list[str] = field(default_factory=list)
    # The cause for each case or stray file.
    failed: dict[str, str] = field(default_factory=dict)
    # For "starting", "reading", "computing" and "writing", which overlap, and for the "total".
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    # With `compare`: by class and then by case, the Dice between the two precisions' labels.
    dice: dict[str, dict[str, float]] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = [counted(self.predicted, "case")]
        counts += [f"skipped {len(self.skipped)} finished"] * bool(self.skipped)
        counts += [f"failed on {len(self.failed)}"] * bool(self.failed)
        stages = ", ".join(f"{stage} {self.seconds[stage]:.2f} s" for stage in STAGES)
        return (
            f"predicted {', '.join(counts)} in {self.seconds['total']:.2f} s: {stages}, overlapped"
        )


def counted(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


class Display:
    """Fills a report, and shows its progress on standard error."""

    def __init__(self, speaks: bool, has_bar: bool, lists_cases: bool, start: float) -> None:
        self.report = Report()
        self._speaks, self._lists_cases, self._start = speaks, lists_cases, start
        self._has_bar = has_bar
        self._bar = tqdm(disable=True)
        self._shares: dict[str, float] = collections.defaultdict(float)

    def say(self, text: str) -> None:
        if self._speaks:
            tqdm.write(f"normc: {printable(text)}", file=sys.stderr)

    def expect(self, cases: int) -> None:
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        self._bar = tqdm(
            total=cases, bar_format=layout, leave=False, miniters=0, disable=not self._has_bar
        )

    def advance(self, case: str, share: float) -> None:
        """A case that is run again counts only once."""
        share = min(share, 1 - self._shares[case])
        self._shares[case] += share
        self._bar.set_description_str(printable(case), refresh=False)
        self._bar.update(min(share, (self._bar.total or 0) - self._bar.n))

    def spend(self, seconds: dict[str, float]) -> None:
        for stage, spent in seconds.items():
            self.report.seconds[stage] += spent

    def fail(self, name: str, cause: str) -> None:
        self.report.failed[name] = cause
        self.say(f"error: {name}: {cause}")

    def finish(self, outcome: Outcome) -> None:
        self.advance(outcome.case, 1)
        self.spend(outcome.seconds)
        for note in outcome.notes:
            self.say(f"{outcome.case}: {note}")
        if outcome.error:
            self.fail(outcome.case, outcome.error)
            return
        self.report.predicted.append(outcome.case)
        for name, dice in outcome.dice.items():
            self.report.dice.setdefault(name, {})[outcome.case] = dice
        if self._lists_cases:
            stages = ", ".join(f"{stage} {spent:.2f} s" for stage, spent in outcome.seconds.items())
            self.say(f"{outcome.case}: {stages}")

    def list_dice(self, other: str) -> None:
        means = {name: statistics.fmean(cases.values()) for name, cases in self.report.dice.items()}
        if not means:
            self.say(f"there is no foreground to compare with {other}")
            return
        self.say(f"Dice against {other}, for each class: the mean of the cases, and the lowest")
        for name in sorted(means, key=means.__getitem__, reverse=True):
            lowest, case = min((dice, case) for case, dice in self.report.dice[name].items())
            self.say(f"  {means[name]:.4f}  {lowest:.4f}  {name}, lowest in {case}")
        self.say(f"  {statistics.fmean(means.values()):.4f}  the mean of the classes")

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._bar.close()
        self.report.seconds["total"] = time.perf_counter() - self._start
        if kind is None:
            self.say(str(self.report))
