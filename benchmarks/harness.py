"""Runs tables of rows, prints them as Markdown and saves them as JSON.

Rows run in a forked child, which is replaced when a row crashes, hangs or breaks the CUDA context.
So this process must never touch CUDA or OpenMP itself: neither survives a fork.
"""

import argparse
import functools
import json
import multiprocessing
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

import normc

from .buffers import Context

FORK = multiprocessing.get_context("fork")
# Each costs a new CUDA context, and by then the cause is probably common to all rows.
MOST_RESTARTS = 6
# Emptying the allocator's cache takes longer than a small row does.
MOST_CACHED_BYTES = 8 << 30

# A row's figures. "met" is its verdict on the target, and "failed" says why it has none.
# "notes" follow the verdict, "details" follow the table, and "restart" asks for a new process.
Result = dict[str, Any]
# What --json saves: "torch", "quick", and "rows" of results with their "table" and "name".
Report = dict[str, Any]


@dataclass
class Bench:
    """The settings of a run."""

    device: torch.device
    quick: bool = False
    peers: bool = True
    autotune: bool = True
    profile: bool = False
    keep: Path | None = None
    variants: bool = False

    @functools.cached_property
    def context(self) -> Context:
        return Context(self.device)

    @property
    def replays(self) -> int:
        return 2 if self.quick else 15


@dataclass
class Row:
    name: str
    measure: Callable[[Bench], Result]
    # Compiles the row's peer ahead of time, in another process.
    warm: Callable[[Bench], None] | None = None


@dataclass
class Table:
    title: str
    # Each heading's key in a result, and the format of its value.
    columns: dict[str, tuple[str, str]]
    rows: list[Row] = field(default_factory=list)
    seconds_per_row: float = 60
    # Overrides the run's.
    device: torch.device | None = None

    def only(self, pattern: str) -> "Table":
        return replace(self, rows=[row for row in self.rows if re.search(pattern, row.name)])

    def heading(self) -> str:
        titles = ["Row", *self.columns, "Result"]
        return f"\n### {self.title}\n\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|"

    def line(self, name: str, result: Result) -> str:
        cells = [
            "" if result.get(key) is None else format(result[key], style)
            for key, style in self.columns.values()
        ]
        verdict = {True: "met", False: "**missed**", None: ""}[result.get("met")]
        if "failed" in result:
            verdict = f"**failed**: {result['failed']}"
        verdict = "; ".join(filter(None, [verdict, *result.get("notes", [])]))
        return f"| {' | '.join([name, *cells, verdict])} |"


def shape_name(sizes: Sequence[int]) -> str:
    if len(sizes) == 5 and len(set(sizes[2:])) == 1:
        return f"{shape_name(sizes[:3])}³"
    return "×".join(map(str, sizes))


def describe(problem: Exception) -> str:
    """One table cell. The traceback of a surprise goes to stderr."""
    if not isinstance(problem, normc.Error):
        traceback.print_exception(problem, limit=-6)
    first_line = str(problem).strip().partition("\n")[0]
    text = " ".join([first_line or type(problem).__name__, *getattr(problem, "__notes__", [])])
    return text.replace("|", "/")[:400]


def is_healthy(device: torch.device) -> bool:
    try:
        # Random numbers also fail after a capture that was left unfinished.
        torch.randn(1, device=device).item()
    except RuntimeError:
        return False
    return True


def _serve(rows: Sequence[Row], bench: Bench, pipe: Connection) -> None:
    torch.set_grad_enabled(False)
    for row in rows:
        start = time.perf_counter()
        try:
            torch.manual_seed(0)
            result = row.measure(bench)
            result.setdefault("device", bench.context.name)
        except Exception as problem:
            result = {"failed": describe(problem)}
        healthy = not result.pop("restart", False) and is_healthy(bench.device)
        if healthy and torch.cuda.memory_reserved() > MOST_CACHED_BYTES:
            torch.cuda.empty_cache()
        pipe.send((result | {"wall_seconds": time.perf_counter() - start}, healthy))
        if not healthy:
            return


def _measure_table(table: Table, bench: Bench) -> Iterator[tuple[Row, Result]]:
    rows = list(table.rows)
    bench = replace(bench, device=table.device or bench.device)
    for _ in range(MOST_RESTARTS + 1):
        if not rows:
            return
        receiver, sender = FORK.Pipe(duplex=False)
        child = FORK.Process(target=_serve, args=(rows, bench, sender))
        child.start()
        sender.close()
        try:
            healthy = True
            while rows and healthy:
                result, healthy = {"failed": f"no result in {table.seconds_per_row:g} s"}, False
                try:
                    if receiver.poll(table.seconds_per_row):
                        result, healthy = receiver.recv()
                except EOFError:
                    child.join(5)
                    result = {"failed": f"the process died with status {child.exitcode}"}
                yield rows.pop(0), result
        finally:
            child.kill()
            child.join()
    for row in rows:
        yield row, {"failed": "not run: too many rows before it crashed"}


def summary(report: Report) -> str:
    rows = report["rows"]
    verdicts = ["failed" if "failed" in row else row.get("met") for row in rows]
    devices = sorted({row["device"] for row in rows if "device" in row})
    return (
        f"{len(rows)} rows: {verdicts.count(True)} met, {verdicts.count(False)} missed, "
        f"{verdicts.count('failed')} failed. {'; '.join([*devices, 'PyTorch'])} {report['torch']}"
    )


def exit_status(report: Report) -> int:
    """1 if a row failed. A missed target is not a failure."""
    return int(any("failed" in row for row in report["rows"]))


def measure(tables: Sequence[Table], bench: Bench, json_path: Path | None) -> Report:
    results: list[Result] = []
    report = {"torch": torch.__version__, "quick": bench.quick, "rows": results}
    start = time.perf_counter()
    for table in (table for table in tables if table.rows):
        print(table.heading(), flush=True)
        details = []
        for row, result in _measure_table(table, bench):
            print(table.line(row.name, result), flush=True)
            if text := result.pop("details", None):
                details.append(f"\n#### {row.name}\n\n{text}")
            results.append({"table": table.title, "name": row.name, **result})
            if json_path:
                json_path.write_text(json.dumps(report) + "\n")
        for text in details:
            print(text, flush=True)
    print(f"\n{summary(report)}; {time.perf_counter() - start:.0f} s.")
    return report


def run(tables: Sequence[Table], bench: Bench, json_path: Path | None) -> int:
    return exit_status(measure(tables, bench, json_path))


def _exit_with_cuda_presence() -> None:
    sys.exit(0 if torch.cuda.is_available() else 1)


def choose_device(name: str) -> torch.device:
    if name != "auto":
        return torch.device(name)
    probe = FORK.Process(target=_exit_with_cuda_presence)
    probe.start()
    probe.join()
    return torch.device("cuda" if probe.exitcode == 0 else "cpu")


def argument_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {program}", description=description)
    add = parser.add_argument
    add("--only", metavar="REGEX", default="", help="the rows whose names match; x matches ×")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--quick", action="store_true", help="shrunken shapes, to test the benchmark itself")
    add("--json", metavar="FILE", type=Path, help="rewritten after each row")
    return parser


def select(tables: Sequence[Table], pattern: str) -> list[Table]:
    return [table.only(re.sub(r"(?<=\d)x", "[x×]", pattern)) for table in tables]
