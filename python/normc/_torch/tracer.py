"""Has Dynamo trace a module as one graph, and guard all that the graph depends on."""

import contextlib
import inspect
import re
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._C._dynamo.eval_frame import reset_code
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from normc._runtime import Error
from normc._torch.call import Arguments
from normc._torch.modes import GLOBAL_HOOKS, tracer_lock
from normc._torch.script_modules import ROUTE, has_script
from normc._torch.whole_graph import ADVICE, WholeGraph, mark_argument, mark_result

MOST_TRACES = 64

_SETTINGS = {
    "disable": False,
    "suppress_errors": False,
    "error_on_recompile": False,
    "specialize_float": True,
    "capture_scalar_outputs": True,
    # Calls of these are then left out, and do not break the graph.
    "reorderable_logging_functions": {print, warnings.warn},
    # _Traces keeps a limit of its own.
    "recompile_limit": 2 * MOST_TRACES,
    "accumulated_recompile_limit": 2 * MOST_TRACES,
    # Each of these saves guards, and so misses a change: a first hook, or a weight's new shape.
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_guards_on_constant_func_defaults": False,
    "use_recursive_dict_tags_for_guards": False,
}

# Is given the graph and its inputs, in the place of running it, and returns its outputs.
Runner = Callable[[WholeGraph, Sequence[Any]], Sequence[Any]]


def _entry(
    module: nn.Module, method: str | None, arguments: Arguments, in_eval_mode: bool
) -> tuple[Any] | None:
    """None unless Dynamo runs it, so that the module never runs in PyTorch."""
    if not torch.compiler.is_dynamo_compiling():
        return None
    if in_eval_mode:
        module.eval()
    for leaf in tree_leaves(arguments):
        if isinstance(leaf, Tensor):
            mark_argument(leaf)
    function = module if method is None else getattr(module, method)
    return (tree_map(mark_result, function(*arguments[0], **arguments[1])),)


@dataclass
class _Request:
    graphs: list[WholeGraph]
    runner: Runner
    # Ends what only tracing needs.
    tracing: contextlib.ExitStack | None = None


_thread = threading.local()


def _backend(module: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
    """Dynamo keeps this and what it returns for good, so neither may hold a model."""
    graphs = _thread.request.graphs
    index = len(graphs)
    graphs.append(WholeGraph(module))

    def run(*inputs: Any) -> Sequence[Any]:
        request: _Request = _thread.request
        if request.tracing:
            request.tracing.close()
            request.tracing = None
        return request.runner(request.graphs[index], inputs)

    return run


class _Traces:
    """Dynamo keeps its traces with a function's code, and their graphs in its globals."""

    def __init__(self) -> None:
        code = _entry.__code__.replace()
        entry = FunctionType(code, {name: globals().get(name) for name in _ENTRY_GLOBALS})
        self.graphs: list[WholeGraph] = []
        self.replay = torch._dynamo.run(entry)
        self.trace = torch.compile(entry, backend=_backend, fullgraph=True, dynamic=False)
        weakref.finalize(self, reset_code, code).atexit = False
        # Dynamo has no guards for global hooks, or for a module's methods being replaced.
        self._hooks = _global_hooks()
        self._methods: dict[tuple[type, str], object] = {}
        self._attributes: list[dict[str, Any]] = []
        self._counts: list[int] = []

    def note_methods(self, module: nn.Module) -> None:
        self._attributes = list(map(vars, module.modules()))
        self._counts = list(map(len, self._attributes))
        self._methods = self._methods | {
            (kind, name): getattr(kind, name)
            for kind in set(map(type, module.modules()))
            for base in kind.__mro__[: kind.__mro__.index(nn.Module)]
            for name in vars(base)
            if isinstance(inspect.getattr_static(kind, name), FunctionType | property)
        }

    def are_current(self) -> bool:
        methods = self._methods
        present = [getattr(kind, name, None) for kind, name in methods]
        return (
            self._hooks == _global_hooks()
            and present == list(methods.values())
            and list(map(len, self._attributes)) == self._counts
        )


def _run_shape_checks_while_tracing() -> None:
    """SwinUNETR checks its input's shape in NumPy, which Dynamo takes for a branch on data."""
    network = getattr(sys.modules.get("monai.networks.nets.swin_unetr"), "SwinUNETR", None)
    if check := getattr(network, "_check_input_size", None):
        torch.compiler.assume_constant_result(check)


def _global_hooks() -> list[int]:
    return [key for hooks in GLOBAL_HOOKS for key in hooks]


_ENTRY_GLOBALS = {"__name__", "__builtins__", *_entry.__code__.co_names} & set(globals())


class Tracer:
    def __init__(self) -> None:
        self._traces: _Traces | None = None

    def call(
        self,
        module: nn.Module,
        method: str | None,
        arguments: Arguments,
        runner: Runner,
        *,
        in_eval_mode: bool = False,
    ) -> Any:
        """The module's result. Its effects follow the runner, so one that raises leaves none."""
        given = module, method, arguments, in_eval_mode
        try:
            if (traces := self._traces) and traces.are_current():
                _thread.request = _Request(traces.graphs, runner)
                if boxed := traces.replay(*given):
                    return boxed[0]
            return self._trace(given, runner)
        finally:
            _thread.request = None

    def _trace(self, given: tuple[Any, ...], runner: Runner) -> Any:
        config = torch._dynamo.config
        # Dynamo does not trace under a dispatch mode, which sees no op of a model anyway.
        with _disable_current_modes(), contextlib.ExitStack() as stack:
            # The settings are global. No other thread traces while this is held.
            stack.enter_context(tracer_lock)
            stack.enter_context(
                config.patch(
                    {key: value for key, value in _SETTINGS.items() if hasattr(config, key)}
                )
            )
            traces = self._traces
            if not (traces and traces.are_current() and len(traces.graphs) < MOST_TRACES):
                traces = self._traces = _Traces()
            _run_shape_checks_while_tracing()
            traces.note_methods(given[0])
            request = _thread.request = _Request(traces.graphs, runner, stack)
            try:
                if boxed := traces.trace(*given):
                    return boxed[0]
                raise Error("Dynamo is turned off, by a stance, a dispatch mode or the environment")
            except Exception as problem:
                if not request.tracing:
                    raise
                # Dynamo may never look at that code again.
                self._traces = None
                raise Error(_explain(problem, given[0])) from problem


def _explain(problem: Exception, module: nn.Module) -> str:
    """Without Dynamo's hints, which are about its own options."""
    cause, _, place = str(problem).partition("from user code:")
    cause = re.split(r"\n\s*(?:Hint:|Developer debug|For more|Set TORCH)", cause)[0].strip()
    lines = re.findall(r'File "(.*)", line (\d+)', place)
    libraries = tuple(f"{folder}/" for folder in (*torch.__path__, Path(__file__).parents[1]))
    own = [f"{file}:{line}" for file, line in lines if not file.startswith(libraries)]
    where = f" at {own[-1]}" if own else ""
    advice = ROUTE if has_script(module) else ADVICE
    return f"the module cannot be traced{where}: {cause}\n{advice}"
