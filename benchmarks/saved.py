"""Reads what --json saved, and prints its tables again."""

import json
from collections.abc import Sequence
from pathlib import Path

from .harness import Report, Table, summary


def load(paths: Sequence[Path], tables: Sequence[Table]) -> Report:
    """The rows that `tables` name, in their order. A later file overrides an earlier one."""
    reports = [json.loads(path.read_text()) for path in paths]
    if len({(report["torch"], report["quick"]) for report in reports}) > 1:
        raise ValueError("they differ in PyTorch's version or in --quick")
    rows = {(row["table"], row["name"]): row for report in reports for row in report["rows"]}
    keys = [(table.title, row.name) for table in tables for row in table.rows]
    return {**reports[0], "rows": [rows[key] for key in keys if key in rows]}


def print_tables(report: Report, tables: Sequence[Table]) -> None:
    for table in tables:
        if rows := [row for row in report["rows"] if row["table"] == table.title]:
            print(table.heading(), *(table.line(row["name"], row) for row in rows), sep="\n")
    print(f"\n{summary(report)}.")
