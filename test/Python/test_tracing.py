"""The stand-in gives what its module would, whatever forward reads or does."""

import gc
import pickle
import runpy
import warnings
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from command import on_both_devices
from modules import assert_computes_nothing, assert_same, compilations, error, image, layers
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import normc
from benchmarks.models import seeded
from normc._torch import tracer

FACTOR = 1.0


def _identity(x):
    return x


@pytest.fixture
def traces(monkeypatch):
    made, whole_graph = [], tracer.WholeGraph
    monkeypatch.setattr(tracer, "WholeGraph", lambda graph: made.append(1) or whole_graph(graph))
    return made


def test_follows_whatever_forward_reads(monkeypatch):
    enclosed = 1.0

    def scaled(x, by=1.0):
        return x * by

    class Inner(nn.Module):
        def forward(self, x):
            return x

        def helper(self, x):
            return x

    class Reader(nn.Module):
        shared = 1.0

        def __init__(self):
            super().__init__()
            self.inner, self.cfg, self.flags = Inner(), SimpleNamespace(k=1.0), set()
            self.counts, self.array = defaultdict(float, k=1.0), np.ones(2, np.float32)

        def forward(self, x):
            factor = self.cfg.k * FACTOR * self.counts["k"] * self.shared * enclosed
            factor *= 2 if "double" in self.flags else 1
            return (
                _identity(scaled(self.inner.helper(self.inner(x))))
                * factor
                * torch.from_numpy(self.array)
            )

    def enclose():
        nonlocal enclosed
        enclosed = 2.0

    module, x = Reader(), image(3, 2)
    changes = {
        "object": lambda: setattr(module.cfg, "k", 2.0),
        "global": lambda: monkeypatch.setitem(globals(), "FACTOR", 2.0),
        "set": lambda: module.flags.add("double"),
        "defaultdict": lambda: module.counts.update(k=2.0),
        "class": lambda: setattr(Reader, "shared", 2.0),
        "closure": enclose,
        "default": lambda: setattr(scaled, "__defaults__", (2.0,)),
        "array": lambda: module.array.fill(2),
        "function": lambda: monkeypatch.setitem(globals(), "_identity", lambda x: x * 2),
        "method of a class": lambda: setattr(Inner, "helper", lambda self, x: x * 2),
        "method of a module": lambda: setattr(module.inner, "helper", lambda x: x * 4),
        "forward of a class": lambda: setattr(Inner, "forward", lambda self, x: x * 2),
        "forward of a module": lambda: setattr(module.inner, "forward", lambda x: x * 4),
        "first hook": lambda: module.inner.register_forward_pre_hook(lambda _, x: x[0] * 2),
    }
    stand_in = normc.compile(module, x)
    expected = stand_in(x)
    for name, change in changes.items():
        change()
        expected = expected * 2
        assert torch.equal(module(x), expected), name
        assert torch.equal(stand_in(x), expected), name


class Smoother(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.prev = start

    def forward(self, x):
        self.prev = 0.5 * (x + self.prev)
        return self.prev


@pytest.mark.parametrize("start", [0, torch.zeros(1)], ids=["number", "tensor"])
@pytest.mark.parametrize("way", [normc.compile, lambda m: torch.compile(m, backend="normc")])
def test_state_goes_from_call_to_call_without_compiling(way, start):
    module = Smoother(start)
    fast = way(module)
    with compilations() as calls:
        assert [float(fast(torch.tensor([x]))) for x in (2.0, 4.0, 8.0)] == [1, 2.5, 5.25]
    assert float(module.prev) == 5.25
    assert len(calls) <= (1 if isinstance(start, torch.Tensor) else 2)


def test_an_example_and_a_snapshot_have_no_effects():
    module, x = Smoother(torch.ones(1)), torch.tensor([3.0])
    model = normc.compile(module, x).compiled([x.shape])
    assert [float(model(x)), float(model(x)), float(module.prev)] == [2, 2, 1]
    assert module.training


@pytest.mark.parametrize(
    "register",
    [
        lambda: register_module_forward_hook(lambda _, __, y: y * 2),
        lambda: register_module_forward_pre_hook(lambda _, x: x[0] + 1),
    ],
)
def test_a_global_hook_runs_once_for_each_module(register):
    module, x = layers(lambda self, x: self.first(x)), image()
    stand_in = normc.compile(module)
    before = stand_in(x)
    with register():
        assert error(module(x), before) > 0.1
        assert_same(stand_in(x), module(x))
        with (
            stand_in.register_forward_hook(lambda *_: None),
            pytest.raises(normc.Error, match="register hooks on the module"),
        ):
            stand_in(x)
    assert_same(stand_in(x), before)


@on_both_devices
def test_a_hook_collects_real_features(device):
    module, features = layers(lambda self, x: self.norm(x).tanh()).to(device), []
    module.norm.register_forward_hook(lambda _, __, y: features.append(y.detach().cpu()))
    inputs = [image(device=device) ** power for power in (1, 2, 3)]
    stand_in = normc.compile(module, inputs[0])
    assert_same(list(map(stand_in, inputs)), list(map(module, inputs)))
    assert_same(features[:3], features[3:])


def test_knows_when_arguments_are_the_same_tensor():
    module, x = layers(lambda self, a, b: a * 3 if a is b else a + b), image()
    stand_in = normc.compile(module, (x, x))
    for other in x.clone(), x, x.clone():
        assert_same(stand_in(x, other), module(x, other))
    assert_same(stand_in.compiled([x.shape] * 2)(x, -x * 2), -x)


def test_a_write_to_an_input_that_overlaps_another_is_an_error():
    stand_in, x = normc.compile(layers(lambda self, a, b: a.relu_() + b)), image()
    assert_same(stand_in(x, x), x.relu() * 2)
    assert_same(stand_in(x, x.clone()), x.relu() + x)
    with pytest.raises(normc.Error, match="shares memory"):
        stand_in(x, x[:])
    assert_same(x, image())


def test_traces_again_only_for_a_change(traces):
    module, x = layers(lambda self, x: x * self.first.bias * self.factor), image(1, 4, 4, 4)
    module.factor = 1000.0
    stand_in = normc.compile(module)
    stand_in(x)
    module.factor = float("1000")
    stand_in.eval().load_state_dict(layers(seed=1).state_dict(), assign=True)
    with torch.no_grad():
        assert_same(stand_in(x), module(x))
    assert len(traces) == 1
    module.first.bias.data = module.first.bias.data.view(4, 1, 1)
    assert_same(stand_in(x), module(x))


def test_dynamos_limits_and_resets_leave_nothing_to_pytorch(traces, monkeypatch):
    monkeypatch.setattr(tracer, "MOST_TRACES", 4)
    module = layers(lambda self, x, unused: x.tanh() * bool(unused))
    stand_in, x = normc.compile(module), image(3)
    with torch._dynamo.config.patch(recompile_limit=1, accumulated_recompile_limit=1):
        for fast, number in [*((stand_in, n) for n in range(1, 7)), (normc.compile(module), 1)]:
            assert_same(fast(x, number), x.tanh())
            assert_computes_nothing(fast, x, number)
        assert torch._dynamo.config.recompile_limit == 1
    assert len(traces) == 7
    torch.compiler.reset()
    assert_same(stand_in(x, 6), x.tanh())
    assert_computes_nothing(stand_in, x, 6)


def test_it_is_an_error_while_dynamo_is_off():
    stand_in, x = normc.compile(nn.Tanh()), image(3)
    with torch.compiler.set_stance("force_eager"), pytest.raises(normc.Error, match="turned off"):
        stand_in(x)
    assert_same(stand_in(x), x.tanh())


@pytest.mark.skipif(torch.__version__ < "2.11", reason="Dynamo stays off under a suspended mode")
def test_runs_under_a_dispatch_mode():
    module, x = layers(lambda self, x: self.first(x)), image()
    seen = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op.name())
            return op(*args, **(kwargs or {}))

    with Recording():
        result = normc.compile(module)(x)
        x.neg()
    assert_same(result, module(x))
    # The mode is back afterwards.
    assert seen == ["aten::neg"]


def test_a_global_hook_that_cannot_be_traced_is_named():
    module = layers(lambda self, x: self.first(x))
    with FlopCounterMode(display=False), pytest.raises(normc.Error, match="_fw_pre_hook"):
        normc.compile(module)(image())


def test_threads_trace_and_compile_at_once():
    modules = [layers(lambda self, x: self.first(x), seed) for seed in range(2)]
    stand_ins = list(map(normc.compile, modules))
    jobs = [(at, image(1, 4, size, 3)) for size in (2, 3) for at in range(2)] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: stand_ins[job[0]](job[1]), jobs))
    assert_same(results, [modules[at](x) for at, x in jobs])


def test_dropping_it_frees_its_module_and_models():
    module = layers()
    stand_in = normc.compile(module)
    stand_in(image())
    held = [module, module.first.weight, stand_in.compiled([image().shape])]
    references = list(map(weakref.ref, held))
    del module, stand_in, held
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_sizes_that_are_marked_as_dynamic():
    module = layers(lambda self, x: (x.tanh() / x.shape[0], x.shape[0]))
    stand_in = normc.compile(module)
    for x in image(2, 3), image(5, 3):
        torch._dynamo.mark_dynamic(x, 0)
        assert_same(stand_in(x), module(x))


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2


def _idioms(self, x):
    x = checkpoint(lambda y: checkpoint(self.first, y, use_reentrant=False), x, use_reentrant=False)
    x = Twice.apply(self.second(x)) * self.gain / np.sqrt(x.shape[1])
    flat = x.view(x.shape[0], int(np.prod(x.shape[1:])))
    return nn.functional.linear(flat, torch.ones(3, 256)), x.view(self.rows, -1)


@pytest.mark.filterwarnings("ignore:.*weight_norm", "error:normc")
def test_checkpoints_numpy_and_weight_norm():
    module, x = layers(_idioms), image()
    module.gain, module.rows = np.sqrt(2), np.int64(4)
    nn.utils.weight_norm(module.second)
    stand_in = normc.compile(module)
    with torch.no_grad():
        assert_same(stand_in(x), module(x))
        module.second.weight_g.neg_()
        module.gain, module.rows = np.sqrt(3), np.int64(8)
        assert_same(stand_in(x), module(x))


def test_forward_may_print_warn_and_ask_torchscripts_isinstance(monkeypatch):
    def function(self, x):
        print("size", len(x))
        warnings.warn("mind")  # noqa: B028
        return x.tanh() if torch.jit.isinstance(x, torch.Tensor) else x

    stand_in, x = normc.compile(layers(function)), image(3)
    assert_same(stand_in(x), x.tanh())
    monkeypatch.delattr(tracer.Tracer, "_trace")
    assert_same(stand_in(x), x.tanh())


@dataclass
class Box:
    y: torch.Tensor


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda self, x: self.first(x).cumsum(1), r'(?s)CumSum \(node .cumsum.*backend="normc"'),
        (lambda self, x: x if x.sum() > 0 else -x, r"cannot be traced at .*test_tracing.py:\d+"),
        (lambda self, x: x * x.sum().item(), "cannot be traced|depends on a tensor's values"),
        (lambda self, x: torch.compiler.disable(torch.tanh)(x), "cannot be traced"),
        (lambda self, x: self.first(x[:, :3]), "cannot be traced"),
        (lambda self, x: Box(x), "an output is a Box"),
        (lambda self, x: None, "returns at least one tensor"),
    ],
)
def test_refuses_by_name(function, message):
    with pytest.raises(normc.Error, match=message):
        normc.compile(layers(function), image())


def test_names_the_place_in_a_project_whose_folder_is_called_torch():
    Path("torch").mkdir()
    source = Path("torch/net.py").resolve()
    source.write_text("def forward(self, x):\n    return x if x.sum() > 0 else -x\n")
    with pytest.raises(normc.Error, match=r"cannot be traced at .*/torch/net.py:2"):
        normc.compile(layers(runpy.run_path(str(source))["forward"]), image())


def _renamed(method):
    def wrapper(self, z):
        return method(self, z)

    return wrapper


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)

    def width(self):
        return self.decoder.out_channels

    @_renamed
    def decode(self, z):
        return self.decoder(z)

    def forward(self, x):
        return self.decode(self.encoder(x))


@pytest.mark.filterwarnings("error:.*normc")
def test_compiles_a_method():
    vae, z = seeded(Autoencoder), image()
    decode = normc.compile(vae.decode, z)
    again = pickle.loads(pickle.dumps(decode)), normc.compile(normc.compile(vae).decode)
    for fast in decode, decode.decode, *again:
        assert_same(fast(z), vae.decode(z))
        assert_computes_nothing(fast, z)
    with pytest.raises(TypeError, match="or its method, not function"):
        normc.compile(Autoencoder.decode)


def test_warns_once_of_a_method_that_runs_in_pytorch():
    vae = seeded(Autoencoder)
    stand_in = normc.compile(vae)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert stand_in.width() == 4
        for _ in range(2):
            assert_same(stand_in.decode(image()), vae.decode(image()))
    (warning,) = caught
    assert "normc.compile(module.decode)" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("wrap", [lambda script: script, nn.Sequential], ids=["bare", "inside"])
def test_torchscript_is_told_a_route_that_works(wrap):
    module, x = wrap(torch.jit.script(seeded(lambda: nn.Conv2d(4, 4, 1)))), image()
    with pytest.raises(normc.Error, match="TorchScript") as refusal:
        normc.compile(module, x)
    export = str(refusal.value).partition("or call ")[2].partition(" and normc")[0]
    exec(export, {"torch": torch, "module": module, "inputs": (x,)})
    assert_same(normc.compile("model.onnx", device="cpu")(x), module(x))
    with pytest.warns(UserWarning, match="normc leaves TorchScript to PyTorch"):
        assert_same(torch.compile(module, backend="normc")(x), module(x))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "normc")
        assert type(torch.compile(module, backend="eager")) is torch._dynamo.OptimizedModule
