"""Gives each network of zoo.py, or those named, to normc.compile, and compares it with PyTorch.

It fails if any is wrong, or if fewer than nine in ten compile whole. It takes about ten minutes:

    PYTHONPATH=.:build/python .venv/bin/python test/Python/sweep_zoo.py [NAME ...]
"""

import math
import sys
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from zoo import ZOO

import normc
from benchmarks.models import seeded
from benchmarks.reference import error

ERROR_LIMIT, LEAST_SHARE = 1e-3, 0.9
CALIBRATION_BATCH = 4


class Called(nn.Module):
    def __init__(self, member):
        super().__init__()
        self.network, self.call = member.build(), member.call

    def forward(self, *inputs):
        return self.call(self.network, *inputs) if self.call else self.network(*inputs)


def _draw(member, batch=1):
    return [
        each.repeat(batch) if isinstance(each, Tensor) else torch.randn(batch * each[0], *each[1:])
        for each in member.inputs
    ]


@torch.no_grad()
def instantiate(member):
    """With weights through which a fault anywhere reaches the result."""
    module = seeded(lambda: Called(member))
    torch.manual_seed(0)
    for weight in module.parameters():
        if not weight.any():
            weight.uniform_(-0.2, 0.2)
    norms = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        module(*_draw(member, CALIBRATION_BATCH))
    return module.eval(), _draw(member)


@dataclass
class Outcome:
    error: float = math.nan
    refusal: str = ""

    def is_wrong(self):
        return not self.refusal and not self.error <= ERROR_LIMIT


def _tensors(results):
    return [leaf for leaf in tree_leaves(results) if isinstance(leaf, Tensor)]


@torch.no_grad()
def try_out(member):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module, inputs = instantiate(member)
        expected = _tensors(module(*inputs))
        torch.compiler.reset()
        try:
            results = _tensors(normc.compile(module, tuple(inputs), device="cpu")(*inputs))
        except normc.Error as refusal:
            return Outcome(refusal=" ".join(str(refusal).split()))
    pairs = zip(results, expected, strict=True)
    errors = [0 if torch.equal(y, wanted) else error(y, wanted.double()) for y, wanted in pairs]
    return Outcome(error=torch.tensor(errors, dtype=torch.float64).max().item())


def main(names):
    outcomes = []
    for package, members in ZOO.items():
        for name in filter(lambda name: not names or name in names, members):
            outcomes.append(outcome := try_out(members[name]))
            verdict = "WRONG" if outcome.is_wrong() else "right"
            print(f"{package} {name}:", outcome.refusal[:400] or f"{verdict}, {outcome.error:.1e}")
            sys.stdout.flush()
    whole = sum(not outcome.refusal for outcome in outcomes)
    print(f"{whole} of {len(outcomes)} compile whole")
    return any(map(Outcome.is_wrong, outcomes)) or whole < LEAST_SHARE * len(outcomes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
