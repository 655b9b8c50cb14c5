"""nnU-Net with no options on either side, as someone who tries normc would first run it."""

from functools import partial

import torch

from . import compiler, networks, reference
from .buffers import load
from .harness import Bench, Result, Row, Table
from .timing import Replay

TARGET_SPEEDUP = 3.5

COLUMNS = {
    "PyTorch": ("eager_ms", ".2f"),
    "normc": ("ms", ".2f"),
    "Speed-up": ("speedup", ".2f"),
    "Target": ("target_speedup", ".1f"),
    "Error": ("error", ".1e"),
    "PyTorch's error": ("eager_error", ".1e"),
}


def _measure(network: networks.Network, bench: Bench) -> Result:
    with compiler.folder(bench.keep) as folder:
        module, x, path = network.instantiate(bench, folder)
        library = path.with_suffix(".default.so")
        compiler.compile_model(path, library, "cuda", None, **{compiler.INPUT: x.shape})
        plan = bench.context.prepare(load(library))
    module, x, y = module.to(bench.device), x.to(bench.device), plan.outputs[0].empty(bench.device)
    replay = Replay([plan.bind([x], [y], plan.new_workspace())], bench.device)
    result: Result = {"ms": replay.microseconds(2 * bench.replays) / 1e3}

    torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = False
    expected = module(x).double()
    result["error"] = reference.error(y, expected)
    torch.backends.cudnn.allow_tf32 = True
    if bench.peers:
        peer = Replay([partial(module, x)], bench.device, warmups=2)
        result["eager_ms"] = peer.microseconds(bench.replays) / 1e3
        result["eager_error"] = reference.error(module(x), expected)
        result["speedup"], result["target_speedup"] = (
            result["eager_ms"] / result["ms"],
            TARGET_SPEEDUP,
        )
        is_accurate = result["error"] <= networks.ERROR_FACTOR * result["eager_error"]
        result["met"] = is_accurate and result["speedup"] >= TARGET_SPEEDUP
    if not result["error"] <= networks.ERROR_LIMIT:
        result["failed"] = f"the error is above {networks.ERROR_LIMIT:g}"
    return result


def tables() -> list[Table]:
    row = Row(networks.NNUNET.title, partial(_measure, networks.NNUNET))
    return [Table("With no options, ms", COLUMNS, [row], seconds_per_row=300)]
