"""Times normc beside its floors and peers, checks its results, and prints Markdown tables."""

import sys
from pathlib import Path

from . import cpu, harness, kernels, networks, peers, sweep

GROUPS = {
    "kernels": kernels.tables,
    "sweep": sweep.tables,
    "networks": networks.tables,
    "cpu": cpu.tables,
}


def main() -> int:
    parser = harness.argument_parser("benchmarks", __doc__)
    add = parser.add_argument
    add(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; default: all that can run"
    )
    add("--no-peers", action="store_true", help="leave out PyTorch's and ONNX Runtime's timings")
    add("--profile", action="store_true", help="print the time in each kernel of a network")
    add("--keep", metavar="DIR", type=Path, help="keep the networks' .onnx and .so files here")
    arguments = parser.parse_intermixed_args()
    if unknown := [group for group in arguments.groups if group not in GROUPS]:
        parser.error(f"no such group: {', '.join(unknown)}")

    bench = harness.Bench(
        harness.choose_device(arguments.device),
        arguments.build,
        arguments.quick,
        not arguments.no_peers,
        arguments.profile,
        arguments.keep,
    )
    groups = arguments.groups or (GROUPS if bench.device.type == "cuda" or bench.quick else ["cpu"])
    tables = harness.select(
        [table for group in groups for table in GROUPS[group]()], arguments.only
    )
    if bench.peers:
        peers.warm_cache([row.warm for table in tables for row in table.rows if row.warm], bench)
    return harness.run(tables, bench, arguments.json)


if __name__ == "__main__":
    sys.exit(main())
