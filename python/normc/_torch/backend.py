"""torch.compile(module, backend="normc")."""

import operator
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from normc._compiler import check_precision
from normc._runtime import Error
from normc._torch.facts import Facts, is_item_of_tuple, observe
from normc._torch.partition import NEEDS_GRADIENT, Partition
from normc._torch.recent import Recent
from normc._torch.region import Region, Workshop

MOST_SHAPES = 64
OPTIONS = ("precision", "arch")

# torch.compile makes a new graph for differences that mean nothing here, such as inference mode.
_workshops: weakref.WeakValueDictionary[tuple[Any, ...], Workshop] = weakref.WeakValueDictionary()


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may have normc.compile's `precision` and `arch`. There is only one `mode`."""
    options = options or {}
    if unknown := [name for name in options if name not in OPTIONS]:
        raise Error(f"there is no option {unknown[0]!r}; the options are {', '.join(OPTIONS)}")
    precision = options.get("precision")
    check_precision(precision)
    key = precision, options.get("arch")
    return _CompiledGraph(module, example_inputs, _workshops.setdefault(key, Workshop(*key))).run


def _is_weight(example: Any) -> bool:
    # torch.compile marks the buffers of modules so.
    return isinstance(example, nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


def _is_boxed_number(node: fx.Node) -> bool:
    """torch.compile passes a Python float that may vary as a tensor."""
    return bool(getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False))


def _may_vary(node: fx.Node) -> bool:
    """torch.compile's guards hold all else fixed: types, devices, autocast and gradient mode."""
    value = node.meta.get("example_value")
    if not isinstance(value, Tensor):
        return True
    return not all(isinstance(size, int) for size in (*value.shape, *value.stride()))


def _name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


class _CompiledGraph:
    """Partitions and compiles the graph for each set of sizes that it is called with."""

    def __init__(self, module: fx.GraphModule, examples: Sequence[Any], workshop: Workshop) -> None:
        self._module, self._workshop = module, workshop
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._weights = {
            node
            for node, example in zip(self._placeholders, examples, strict=True)
            if _is_weight(example)
        }
        self._numbers = [at for at, node in enumerate(self._placeholders) if _is_boxed_number(node)]
        self._varying = [at for at, node in enumerate(self._placeholders) if _may_vary(node)]
        self._plans = Recent[Callable[..., Any]](MOST_SHAPES)
        self._reported: set[str] = set()

    def run(self, *inputs: Any) -> Any:
        key = [inputs[at].item() for at in self._numbers]
        for at in self._varying:
            value = inputs[at]
            if isinstance(value, Tensor):
                key.append((value.shape, value.stride()))
            elif isinstance(value, int | float):
                key.append(value)
        return self._plans.get(tuple(key), lambda: self._plan(inputs))(*inputs)

    def _plan(self, inputs: Sequence[Any]) -> Callable[..., Any]:
        numbers = {self._placeholders[at]: inputs[at].item() for at in self._numbers}
        try:
            _require_plain(self._module.graph, inputs)
            facts = observe(self._module, inputs, self._weights, numbers)
        except Exception as problem:
            cause = str(problem).strip().partition("\n")[0]
            self._report({"the whole graph": f"normc cannot follow it: {cause}"})
            return self._module
        values = dict(zip(self._placeholders, inputs, strict=True))
        for node in self._module.graph.find_nodes(op="get_attr"):
            values[node] = operator.attrgetter(node.target)(self._module)
        partition = Partition(facts, values, self._workshop)
        self._report(
            {
                "every op with a gradient" if reason == NEEDS_GRADIENT else _name_of(node): reason
                for node, reason in sorted(partition.left.items())
                if reason and not is_item_of_tuple(node, facts)
            }
        )
        return self._stitch(partition.regions, facts)

    def _report(self, reasons: Mapping[str, str]) -> None:
        lines = [
            f"\n  {name}: {why}" for name, why in reasons.items() if name not in self._reported
        ]
        self._reported.update(reasons)
        if lines:
            warnings.warn(f"normc leaves these to PyTorch:{''.join(lines)}", stacklevel=1)

    def _stitch(self, regions: Sequence[Region], facts: Facts) -> Callable[..., Any]:
        """The graph, with a call in the place of each region."""
        graph = fx.Graph()
        copies: dict[fx.Node, Any] = {}
        region_of = {node: region for region in regions for node in region.nodes}
        written = set().union(*(fact.writes for fact in facts.values()))
        for node, fact in facts.items():
            region = region_of.get(node)
            if fact.is_number and node.op != "placeholder":
                copies[node] = fact.value
            elif region is None:
                copies[node] = graph.node_copy(node, copies.__getitem__)
                if node in self._weights and fact.storages & written:
                    # Batch norm updates its statistics without counting that.
                    graph.call_function(_count_update, (copies[node],))
            elif node is region.nodes[-1]:
                arguments = tuple(copies[each] for each in (*region.inputs, *region.weights))
                results = graph.call_function(self._caller(region), arguments)
                for index, output in enumerate(region.outputs):
                    copies[output] = graph.call_function(operator.getitem, (results, index))
        for node in reversed(facts):
            if facts[node].is_constant and node.op != "placeholder" and not copies[node].users:
                graph.erase_node(copies[node])
        return fx.GraphModule(self._module, graph).forward

    def _caller(self, region: Region) -> Callable[..., list[Tensor]]:
        count, digests = len(region.inputs), self._workshop.digests

        def normc_region(*tensors: Tensor) -> list[Tensor]:
            weights = tensors[count:]
            return region.run(region.model(weights, digests.of(weights)), tensors[:count])

        return normc_region


def _count_update(tensor: Tensor) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def _require_plain(graph: fx.Graph, inputs: Sequence[Any]) -> None:
    for node in graph.nodes:
        if "_functorch" in (getattr(node.target, "__module__", None) or ""):
            raise Error("it uses a transform of torch.func")
    for value in inputs:
        if isinstance(value, Tensor) and type(value) not in (Tensor, nn.Parameter):
            # As MONAI's MetaTensor has.
            advice = "; pass its .as_tensor()" if hasattr(value, "as_tensor") else ""
            raise Error(f"an input is a {type(value).__name__}{advice}")
        if isinstance(value, Tensor) and value.layout is not torch.strided:
            raise Error(f"an input's layout is {value.layout}")
