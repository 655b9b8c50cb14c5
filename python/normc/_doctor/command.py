"""The command line of `normc doctor`."""

import dataclasses
import json
import platform
import signal
import sys
from collections.abc import Sequence

from normc._doctor.diagnosis import Finding, diagnose
from normc._doctor.machine import PACKAGE, examine
from normc._parser import Parser
from normc._predict.problems import printable
from normc._runtime import VERSION, Error


def _lines(finding: Finding) -> list[str]:
    lines = [f"{finding.status:8} {finding.name:10} {finding.summary}"]
    return [*lines, f"{'':8} {'to fix:':10} {finding.fix}"] if finding.fix else lines


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="normc doctor",
        description="Checks this machine, runs a tiny network on each device, and says how to fix "
        "what is missing. The exit status is 1 if a device that is there does not work.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    try:
        options = parser.parse_args(arguments)
        machine = examine()
    except Error as error:
        print(f"normc: error: {printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    findings = diagnose(machine)
    problems = [finding.name for finding in findings if finding.status == "problem"]
    if options.json:
        report = {
            "version": VERSION,
            "package": str(PACKAGE),
            "python": platform.python_version(),
            "system": machine.system,
            "healthy": not problems,
            "checks": [dataclasses.asdict(finding) for finding in findings],
        }
        print(json.dumps(report, indent=2))
    else:
        lines = [
            f"normc {VERSION} in {PACKAGE}",
            f"Python {platform.python_version()} on {machine.system}",
            "",
            *(line for finding in findings for line in _lines(finding)),
            "",
            f"Problems: {', '.join(problems)}." if problems else "No problems.",
        ]
        print(*map(printable, lines), sep="\n")
    return 1 if problems else 0
