"""Times normc beside its floors and peers, checks its results, and prints Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from . import (
    calls,
    chart,
    cpu,
    defaults,
    folds,
    harness,
    int8,
    kernels,
    layers,
    linalg,
    networks,
    peers,
    predict,
    saved,
    scaling,
    scans,
    sweep,
)

GROUPS: dict[str, Callable[[], list[harness.Table]]] = {
    "predict": predict.tables,
    "kernels": kernels.tables,
    "sweep": sweep.tables,
    "layers": layers.tables,
    "networks": networks.tables,
    "defaults": defaults.tables,
    "int8": int8.tables,
    "linalg": linalg.tables,
    "scans": scans.tables,
    "cpu": lambda: [*cpu.tables(), *int8.cpu_tables(), *predict.cpu_tables()],
    "calls": calls.tables,
    "folds": folds.tables,
    "scaling": scaling.tables,
}


def _parser() -> argparse.ArgumentParser:
    parser = harness.argument_parser("benchmarks", __doc__)
    add = parser.add_argument
    add(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; default: all that can run"
    )
    add("--no-peers", action="store_true", help="time normc alone")
    add("--no-autotune", action="store_true", help="leave out torch.compile's slow max-autotune")
    add("--profile", action="store_true", help="print the time in each kernel of a network")
    add("--variants", action="store_true", help="also time every other way to run a layer")
    add("--keep", metavar="DIR", type=Path, help="keep the networks' .onnx and .so files here")
    add("--chart", metavar="FILE", type=Path, help="draw the networks or else the jobs, as an SVG")
    add(
        "--load",
        metavar="FILE",
        type=Path,
        action="append",
        help="measure nothing, and take the rows from what --json saved; may be repeated",
    )
    return parser


def _tables(groups: Iterable[str], only: str) -> list[harness.Table]:
    return harness.select([table for group in groups for table in GROUPS[group]()], only)


def _measure(arguments: argparse.Namespace) -> harness.Report:
    bench = harness.Bench(
        harness.choose_device(arguments.device),
        quick=arguments.quick,
        peers=not arguments.no_peers,
        autotune=not arguments.no_autotune,
        profile=arguments.profile,
        keep=arguments.keep,
        variants=arguments.variants,
    )
    groups = arguments.groups or (GROUPS if bench.device.type == "cuda" or bench.quick else ["cpu"])
    tables = _tables(groups, arguments.only)
    if bench.peers:
        peers.warm_cache([row.warm for table in tables for row in table.rows if row.warm], bench)
    return harness.measure(tables, bench, arguments.json)


def _reprint(arguments: argparse.Namespace) -> harness.Report:
    tables = _tables(arguments.groups or GROUPS, arguments.only)
    try:
        report = saved.load(arguments.load, tables)
    except (OSError, ValueError, KeyError, TypeError) as problem:
        sys.exit(f"cannot load {', '.join(map(str, arguments.load))}: {problem}")
    saved.print_tables(report, tables)
    return report


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"no such group: {', '.join(unknown)}")

    report = _reprint(arguments) if arguments.load else _measure(arguments)
    if arguments.chart:
        try:
            arguments.chart.write_text(chart.draw(report), encoding="utf-8")
        except (OSError, ValueError) as problem:
            sys.exit(f"cannot draw {arguments.chart}: {problem}")
    return harness.exit_status(report)


if __name__ == "__main__":
    sys.exit(main())
