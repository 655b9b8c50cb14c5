"""A module's whole forward, for one kind of arguments, as one region."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from normc._model import Model
from normc._runtime import Error
from normc._torch.facts import Facts, fake_like, observe, tensors_in
from normc._torch.modes import tracing
from normc._torch.module_state import ModuleState
from normc._torch.onnx_graph import Refusal
from normc._torch.region import Region, Workshop

PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)
ADVICE = 'torch.compile(module, backend="normc") leaves such parts to PyTorch'


def require_plain(leaves: Sequence[Any], role: str) -> None:
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *PLAIN)):
            raise Error(
                f"{role} is a {type(leaf).__name__}, but a stand-in handles only tensors, numbers, "
                "strings and None, in tuples, lists and dicts"
            )


def _replace_tensors(leaves: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    remaining = iter(tensors)
    return [next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _refuse_effects(facts: Facts, weights: Sequence[fx.Node]) -> None:
    state = set().union(*(facts[node].storages for node in weights))
    for node, fact in facts.items():
        if fact.is_random or fact.writes & state:
            effect = "draws random numbers" if fact.is_random else "updates the module's state"
            raise Error(
                f"{node.target} {effect}, which a stand-in cannot do. If the module is in training "
                f"mode, call .eval(); otherwise {ADVICE}"
            )


class TracedModule:
    """`leaves` and `structure` are those of the positional and the keyword arguments."""

    def __init__(
        self,
        state: ModuleState,
        leaves: Sequence[Any],
        structure: TreeSpec,
        device: str,
        workshop: Workshop,
        *,
        in_eval_mode: bool = False,
    ) -> None:
        self._digests = workshop.digests
        weights, inputs = state.weights(), tensors_in(list(leaves))

        def forward(*tensors: Tensor) -> list[Tensor]:
            module = state.replica(tensors[: len(weights)])
            if in_eval_mode:
                module.eval()
            given = _replace_tensors(leaves, tensors[len(weights) :])
            args, kwargs = tree_unflatten(given, structure)
            self._results, self._structure = tree_flatten(module(*args, **kwargs))
            require_plain(self._results, "an output")
            return tensors_in(self._results)

        # What torch.compile has wrapped then runs as it was written.
        uncompiled = torch._dynamo.config.patch(error_on_nested_fx_trace=False)
        with tracing(autocast=workshop.precision is None):
            with uncompiled, FakeTensorMode(allow_non_fake_inputs=True):
                fakes = [fake_like(tensor) for tensor in (*weights, *inputs)]
                try:
                    traced = make_fx(forward, pre_dispatch=True)(*fakes)
                except Error:
                    raise
                except Exception as problem:
                    raise Error(f"the module cannot be traced: {problem}") from problem
            placeholders = traced.graph.find_nodes(op="placeholder")
            facts = observe(traced, fakes, set(placeholders[: len(weights)]), {})

        # Tensors that forward found elsewhere, such as in a global.
        found = traced.graph.find_nodes(op="get_attr")
        self._found = [operator.attrgetter(node.target)(traced) for node in found]
        state.pin(self._found)
        sources = [*placeholders[: len(weights)], *found]
        _refuse_effects(facts, sources)
        nodes = [
            node
            for node, fact in facts.items()
            if node.op == "call_function" and fact.tensors and not fact.is_constant
        ]
        outputs = tree_leaves(traced.graph.output_node().args)
        if not inputs or not outputs:
            raise Error("a stand-in needs a module that takes and returns at least one tensor")
        try:
            self._region = Region(
                nodes, placeholders[len(weights) :], outputs, facts, device, workshop
            )
        except Refusal as refusal:
            raise _with_advice(refusal) from refusal.__cause__
        self._used = [sources.index(node) for node in self._region.weights]

    def model(self, weights: Sequence[Tensor]) -> Model:
        sources = [*weights, *self._found]
        # Unused ones count too: batch norm counts its batches, but not its statistics' updates.
        digest = self._digests.of(sources)
        try:
            return self._region.model(map(sources.__getitem__, self._used), digest)
        except Refusal as refusal:
            raise _with_advice(refusal) from refusal.__cause__

    def run(self, weights: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._region.run(self.model(weights), inputs)

    def nest(self, outputs: Sequence[Tensor]) -> Any:
        if self._structure.is_leaf():
            return outputs[0]
        return tree_unflatten(_replace_tensors(self._results, outputs), self._structure)


def _with_advice(refusal: Refusal) -> Error:
    return Error(f"{refusal}\n{ADVICE}")
