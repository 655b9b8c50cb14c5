"""Nodes of an FX graph that run as one compiled model."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_map_only

from normc._arrays.placement import refuse_capture
from normc._model import Model
from normc._runtime import Error
from normc._torch.facts import Fact, Facts, tensors_in
from normc._torch.modes import tf32_switches, tracing
from normc._torch.onnx_graph import OnnxGraph, Refusal, mark_step
from normc._torch.recent import Recent
from normc._torch.roi_pool import is_roi_pool, uses_argmax
from normc._torch.weights import Digest, Watch

MOST_GRAPHS = 256
# Modules of one class share the backend's regions.
MOST_WATCHES = 64
MOST_MODEL_BYTES = 4 << 30
# What a loaded model is charged besides its weights, which bounds the number of small ones.
MODEL_OVERHEAD_BYTES = 8 << 20

HALF_PRECISIONS = {torch.float16: "f16", torch.bfloat16: "bf16"}


@dataclass
class Workshop:
    """The options and caches of one stand-in, or of torch.compile's graphs."""

    precision: str | None = None
    arch: str | None = None
    graphs: Recent[OnnxGraph] = field(default_factory=lambda: Recent(MOST_GRAPHS))
    models: Recent[Model] = field(default_factory=lambda: Recent(MOST_MODEL_BYTES))
    # What CUDA graphs read, which is never evicted.
    captured: set[tuple[Watch, Model]] = field(default_factory=set)


@dataclass
class _Watched:
    watch: Watch
    # What the weights were when they were last read, their model, and its precision.
    latest: tuple[Digest, weakref.ref[Model], str | None] | None = None


def _autocast_precision(nodes: Sequence[fx.Node], facts: Facts) -> str | None:
    """A model has one precision, so nodes that turn autocast off keep all of it in f32."""
    settings = {facts[node].autocast for node in nodes}
    types = {tensor.dtype for node in nodes for tensor in facts[node].tensors}
    if len(settings) == 1 and (setting := settings.pop()) in types:
        return HALF_PRECISIONS.get(setting)
    return None


def _convolves_in_f32(fact: Fact) -> bool:
    convolves = any(op.__name__.lstrip("_").startswith("conv") for op in fact.ops)
    return convolves and any(tensor.dtype == torch.float32 for tensor in fact.tensors)


def _constant_ancestors(nodes: Iterable[fx.Node], facts: Facts) -> list[fx.Node]:
    found: set[fx.Node] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if facts[node].is_constant and node not in found:
            found.add(node)
            pending += node.all_input_nodes
    return sorted(found)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.is_contiguous() or tensor.stride(), tensor.dtype


def _without_half(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALF_PRECISIONS else tensor


def _strides_to_restore(output: Tensor) -> tuple[int, ...] | None:
    """A model's outputs are contiguous, but a view may rely on the order that PyTorch gives."""
    dense = torch.empty_like(output)
    return None if dense.is_contiguous() else dense.stride()


class Region:
    """Computes `outputs` by `nodes`. It takes `inputs`, and then `weights`.

    What depends on weights alone is computed by PyTorch, once for each set of them.
    """

    def __init__(
        self,
        nodes: Sequence[fx.Node],
        inputs: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
        facts: Facts,
        device: str,
        workshop: Workshop,
    ) -> None:
        if any(map(uses_argmax, filter(is_roi_pool, nodes))):
            raise Refusal("the argmax of roi_pool is not supported")
        self.nodes, self.inputs, self.outputs = nodes, inputs, outputs
        self._facts, self._device, self._workshop = facts, device, workshop
        self._fixed_precision = workshop.precision or _autocast_precision(nodes, facts)
        # The compiler lowers the precision better than autocast's casts would, so it gets f32.
        self._widens = any(facts[node].autocast for node in nodes)

        # Each as its first reader saw it.
        operands = {node: facts[node].value for node in (*inputs, *outputs)}
        for node in reversed(nodes):
            operands |= facts[node].operands
        self._constants = [node for node in operands if facts[node].is_constant]
        ancestors = _constant_ancestors(self._constants, facts)
        self.weights = [node for node in ancestors if node.op in ("placeholder", "get_attr")]
        self._folded = [node for node in ancestors if node.op not in ("placeholder", "get_attr")]

        self._examples = [operands[node] for node in inputs]
        self._place = self._examples[0].device
        constants = [self._widened(operands[node]) for node in self._constants]
        self._constant_types = [tensor.dtype for tensor in constants]
        self._convolves_in_f32 = any(_convolves_in_f32(facts[node]) for node in nodes)
        values = [*operands.values(), *(facts[node].value for node in nodes)]
        self._has_half = any(tensor.dtype in HALF_PRECISIONS for tensor in tensors_in(values))
        self._cost = MODEL_OVERHEAD_BYTES + sum(tensor.nbytes for tensor in constants)
        self._key = self._describe()
        self._graph = workshop.graphs.get(
            self._key,
            lambda: OnnxGraph(self._compute, self._examples, constants, [n.name for n in nodes]),
        )
        self._strides = [_strides_to_restore(facts[node].value) for node in outputs]
        self._watches = Recent[_Watched](MOST_WATCHES)

    def model(self, weights: Sequence[Tensor]) -> Model:
        if self._is_capturing():
            raise refuse_capture()
        watched = self._watched(weights)
        return self._model_of(weights, watched, watched.watch.digest())

    def prepare(self, weights: Sequence[Tensor]) -> None:
        """The runtime may yet refuse an op that the compiler has taken."""
        with self.model(weights)._session() as session:
            try:
                session.prepare(tuple(tuple(each.shape) for each in self._examples))
            except Error as error:
                if not str(error).startswith("node '"):
                    raise
                raise Refusal(str(error)) from None

    def run(self, weights: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        watched = self._watched(weights)
        watch, latest = watched.watch, watched.latest
        guess = latest[1]() if latest and latest[2] == self._precision() else None
        if self._is_capturing():
            if not (latest and guess):
                raise refuse_capture()
            self._workshop.captured.add((watch, guess))
            watch.require(latest[0])
            return self._run_model(guess, inputs)
        finish = watch.start()
        # A GPU would idle while the host waits for the digest, and then launches the model.
        results = self._run_model(guess, inputs) if guess and watch.is_on_gpu else None
        model = self._model_of(weights, watched, finish())
        if results and model is guess:
            return results
        del results
        return self._run_model(model, inputs)

    def _precision(self) -> str | None:
        """Dynamo has no guard on cuDNN's switch, so it is read on each call."""
        if self._fixed_precision or self._place.type != "cuda":
            return self._fixed_precision
        convolutions, products = tf32_switches()
        if self._convolves_in_f32 and not convolutions:
            return "f32"
        return "tf32" if products and not self._has_half else None

    def _is_capturing(self) -> bool:
        return self._place.type == "cuda" and torch.cuda.is_current_stream_capturing()

    def _watched(self, weights: Sequence[Tensor]) -> _Watched:
        """Their sizes, strides and types are the region's, so addresses tell the rest."""

        def make() -> _Watched:
            if self._is_capturing():
                raise refuse_capture()
            return _Watched(Watch(weights))

        return self._watches.get(tuple(map(Tensor.data_ptr, weights)), make)

    def _model_of(self, weights: Sequence[Tensor], watched: _Watched, digest: Digest) -> Model:
        precision = self._precision()

        def make() -> Model:
            model = self._compile(weights, precision)
            if watched.watch.digest() != digest:
                raise Error("the weights were changed while they were being compiled")
            return model

        key = self._key, self._device, precision, digest
        model = self._workshop.models.get(key, make, self._cost)
        watched.latest = digest, weakref.ref(model), precision
        return model

    def _run_model(self, model: Model, inputs: Sequence[Tensor]) -> list[Tensor]:
        returned = model(*inputs)
        results = [returned] if len(self.outputs) == 1 else list(returned)
        for index, strides in enumerate(self._strides):
            result = results[index]
            if strides and len(strides) == result.dim():
                results[index] = result.new_empty_strided(result.shape, strides).copy_(result)
        return results

    def _describe(self) -> str:
        """Equal for regions that compute the same, as the blocks of a network often do."""
        facts, sources = self._facts, (*self.inputs, *self.weights)
        places = {node: at for at, node in enumerate((*sources, *self._folded, *self.nodes))}

        def named(node: fx.Node) -> Any:
            return facts[node].value if facts[node].is_number else f"%{places[node]}"

        tensors = [*self._examples, *(facts[node].value for node in self.weights)]
        calls = [
            (node.target, fx.map_arg((node.args, node.kwargs), named))
            for node in (*self._folded, *self.nodes)
        ]
        results = [(named(node), facts[node].value.dtype) for node in self.outputs]
        counts = len(self.inputs), len(self._folded), self._place.type
        return repr((counts, self._widens, list(map(_layout, tensors)), calls, results))

    def _widened(self, value: Any) -> Any:
        return tree_map_only(Tensor, _without_half, value) if self._widens else value

    def _call(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        """On the CPU, so that the exporter takes one path for every device."""
        args, kwargs = tree_map_only(
            torch.device,
            lambda _: torch.device("cpu"),
            fx.map_arg(
                (node.args, node.kwargs),
                lambda each: values[each] if each in values else self._facts[each].value,
            ),
        )
        if isinstance(node.target, str):
            result = getattr(args[0], node.target)(*args[1:], **kwargs)
        else:
            result = node.target(*args, **kwargs)
        if not all(tensor.is_cpu for tensor in tensors_in(result)):
            result = tree_map_only(Tensor, Tensor.cpu, result)
        return self._widened(result)

    def _compute(self, *tensors: Tensor) -> list[Tensor]:
        written = set().union(*(self._facts[node].writes for node in self.nodes))
        values = {
            node: self._widened(tensor.clone() if self._facts[node].storages & written else tensor)
            for node, tensor in zip((*self.inputs, *self._constants), tensors, strict=True)
        }
        for index, node in enumerate(self.nodes):
            mark_step(index)
            values[node] = self._call(node, values)
        return [values[node].to(self._facts[node].value.dtype, copy=True) for node in self.outputs]

    def _compile(self, weights: Iterable[Tensor], precision: str | None) -> Model:
        with tracing(autocast=False):
            values = {
                node: self._widened(weight.detach().cpu())
                for node, weight in zip(self.weights, weights, strict=True)
            }
            for node in self._folded:
                values[node] = self._call(node, values)
            constants = [
                values[node].to(dtype)
                for node, dtype in zip(self._constants, self._constant_types, strict=True)
            ]
        model = self._graph.compile(
            constants, device=self._device, precision=precision, arch=self._workshop.arch
        )
        for node, port in zip(self.outputs, model.outputs, strict=True):
            if port.shape != (shape := tuple(self._facts[node].value.shape)):
                raise Refusal(f"PyTorch's exporter turns a result of {shape} into {port.shape}")
        return model
