"""normc.compile(module, example_inputs)."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch._dynamo import OptimizedModule
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.utils._pytree import TreeSpec, tree_flatten, tree_map_only, tree_unflatten

from normc._commands import Shapes
from normc._device import device_name
from normc._model import Model, StrPath
from normc._runtime import Error
from normc._torch.call import Arguments, Call, float_kind
from normc._torch.modes import autocast_type
from normc._torch.module_state import ModuleState
from normc._torch.recent import Recent
from normc._torch.region import Workshop
from normc._torch.traced_module import TracedModule, require_plain

MOST_SHAPES = 64

# What a stand-in has besides the members of a module.
_ADDED = ("compiled", "save")

_Traces = Recent[tuple[TracedModule, Call]]


def compile_module(
    module: nn.Module,
    example_inputs: Any = None,
    *,
    device: object = "auto",
    precision: str | None = None,
    shapes: Shapes | None = None,
    arch: str | None = None,
) -> "StandIn":
    if shapes is not None:
        raise TypeError("shapes= is for a file; a module takes its shapes from its inputs")
    wrappers = []
    while isinstance(module, StandIn | OptimizedModule):
        wrappers.append(module)
        module = module._original if isinstance(module, StandIn) else module._orig_mod
    if isinstance(module, torch.jit.ScriptModule):
        raise Error("a TorchScript module cannot be traced; export it to ONNX, and compile that")
    if any(wrapper._forward_hooks or wrapper._forward_pre_hooks for wrapper in wrappers):
        warnings.warn("normc leaves out the hooks on the module's compiled wrapper", stacklevel=3)
    for name in _ADDED:
        if hasattr(module, name):
            message = f"normc's stand-in has a {name}() of its own; the module's is on the module"
            warnings.warn(message, stacklevel=3)
    place = None if device == "auto" else device_name(device)
    if example_inputs is None:
        return StandIn(module, None, place, precision, arch)
    example = _as_arguments(example_inputs)
    outline = tree_map_only(Tensor, lambda _: torch.empty(0), example)
    stand_in = StandIn(module, outline, place, precision, arch)
    stand_in._model_of_example(example)
    vars(stand_in)["_latest"] = Call(example, stand_in._current()[0].weights(), is_example=True)
    return stand_in


def _as_arguments(inputs: Any) -> Arguments:
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}


def _flatten(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], TreeSpec | None]:
    """Positional tensors get no structure, which takes longer to make than a model to call."""
    if kwargs or not all(isinstance(each, Tensor) for each in args):
        return tree_flatten((args, kwargs))
    return list(args), None


class _WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, run: Callable[[], list[Tensor]], *_: Tensor) -> tuple[Tensor, ...]:
        return tuple(run())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Any:
        raise Error("a stand-in from normc.compile has no gradients; train the module itself")


class StandIn(nn.Module):
    """Runs a module through normc. The two share their weights, submodules and attributes."""

    _original: nn.Module
    _outline: Arguments | None
    _place: str | None
    _workshop: Workshop
    _known: tuple[ModuleState, _Traces] | None
    _latest: Call | None

    def __init__(
        self,
        module: nn.Module,
        outline: Arguments | None,
        place: str | None,
        precision: str | None,
        arch: str | None,
    ) -> None:
        super().__init__()
        own = vars(self)
        del own["training"]
        for name in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            own[name] = vars(module)[name]
        own.update(_original=module, _outline=outline, _place=place, _known=None, _latest=None)
        own["_workshop"] = Workshop(precision, arch)

    # torch.compile would otherwise trace into it.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = _flatten(args, kwargs)
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(isinstance(tensor, FakeTensor) for tensor in inputs):
            raise Error("a stand-in cannot be traced or exported; use the module itself for that")
        traced, weights = self._traced(leaves, structure)
        run = partial(traced.run, weights, inputs)
        if torch.is_grad_enabled():
            for tensor in filter(attrgetter("requires_grad"), (*inputs, *weights)):
                run = partial(_WithoutGradient.apply, run, tensor)
                break
        return traced.nest(run())

    def save(self, path: StrPath) -> None:
        """Writes the library for the latest call, or else the example, with the present weights."""
        if (call := self._latest) is None:
            raise Error("the stand-in has no shapes to save: call it, or give it example_inputs")
        with call.again(self._current()[0].weights()) as arguments:
            model = (self._model_of_example if call.is_example else self._model_of)(arguments)
        vars(self)["_latest"] = call
        model.save(path)

    def compiled(self, input_shapes: Sequence[Sequence[int]]) -> Model:
        """The model for the present weights, device and autocast. It keeps those weights.

        It takes the tensors among the arguments, in order, and returns those among the results.
        """
        outline = self._outline or ((torch.empty(0),) * len(input_shapes), {})
        leaves, structure = tree_flatten(outline)
        places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        if len(places) != len(input_shapes):
            raise Error(f"got {len(input_shapes)} shapes for the module's {len(places)} inputs")
        dtype, device = float_kind(self._current()[0].weights())
        with FakeTensorMode():
            for at, shape in zip(places, input_shapes, strict=True):
                leaves[at] = torch.empty(tuple(shape), dtype=dtype, device=device)
        return self._model_of(tree_unflatten(leaves, structure))

    def _model_of(self, arguments: Arguments) -> Model:
        traced, weights = self._traced(*_flatten(*arguments))
        return traced.model(weights)

    def _model_of_example(self, example: Arguments) -> Model:
        """Also for a module that has yet to be put in evaluation mode, as nnU-Net's is."""
        if not any(part.training for part in self._original.modules()):
            return self._model_of(example)
        state = self._current()[0]
        return self._trace(state, *tree_flatten(example), in_eval_mode=True).model(state.weights())

    def _current(self) -> tuple[ModuleState, _Traces]:
        known = self._known
        if known is None or not known[0].is_current():
            known = vars(self)["_known"] = ModuleState(self._original, StandIn), Recent(MOST_SHAPES)
        return known

    def _traced(
        self, leaves: list[Any], structure: TreeSpec | None
    ) -> tuple[TracedModule, list[Tensor]]:
        require_plain(leaves, "an input")
        state, traces = self._current()
        weights = state.weights()
        inputs = [
            (leaf.shape, leaf.stride(), leaf.dtype, leaf.device, autocast_type(leaf.device.type))
            if isinstance(leaf, Tensor)
            else repr(leaf)
            for leaf in leaves
        ]

        def trace() -> tuple[TracedModule, Call]:
            nesting = tree_flatten((tuple(leaves), {}))[1] if structure is None else structure
            call = Call(tree_unflatten(leaves, nesting), weights, is_example=False)
            return self._trace(state, leaves, nesting), call

        key = self._place, structure, *inputs, state.kinds(weights)
        traced, vars(self)["_latest"] = traces.get(key, trace)
        return traced, weights

    def _trace(
        self, state: ModuleState, leaves: list[Any], structure: TreeSpec, in_eval_mode: bool = False
    ) -> TracedModule:
        require_plain(leaves, "an input")
        devices = (leaf.device for leaf in leaves if isinstance(leaf, Tensor))
        device = self._place or device_name(next(devices, "cpu"))
        return TracedModule(
            state, leaves, structure, device, self._workshop, in_eval_mode=in_eval_mode
        )

    def to(self, *args: Any, **kwargs: Any) -> Self:
        super().to(*args, **kwargs)
        if torch._C._nn._parse_to(*args, **kwargs)[0] is not None:
            vars(self)["_place"] = None
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int | torch.device | None = None) -> Self:
        return self.to("cuda" if device is None else device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # nnU-Net moves its network in inference mode, where weights would stop counting updates.
        with torch.inference_mode(False):
            self._original._apply(fn, recurse)
        return self

    def train(self, mode: bool = True) -> Self:
        self._original.train(mode)
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._original.state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._original.load_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._original._load_from_state_dict(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_original" not in vars(self):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(StandIn, name):
            vars(self)[name] = value
        else:
            setattr(self._original, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._original, name)

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._place, self._workshop.precision, self._workshop.arch
        hooks = {name: value for name, value in vars(self).items() if "hook" in name}
        return StandIn, (self._original, self._outline, *options), hooks | {"_latest": self._latest}

    def __repr__(self) -> str:
        return f"normc.compile({self._original!r})"
