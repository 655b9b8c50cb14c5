import contextlib
import warnings

import pytest
import torch
from command import on_both_devices
from modules import (
    WAYS,
    assert_computes_nothing,
    assert_same,
    compilations,
    error,
    image,
    layers,
    pytorch_ops,
    without_tf32,
)
from torch import nn
from torch.nn.functional import interpolate, pad
from torch.utils.checkpoint import checkpoint

from benchmarks.models import TransformerNet, UNet, seeded
from benchmarks.other_models import mobilenet_v3
from normc._torch import backend, onnx_graph


@pytest.fixture(autouse=True)
def _fresh():
    backend._workshops.clear()
    torch.compiler.reset()
    with without_tf32(), warnings.catch_warnings():
        warnings.filterwarnings("error", "normc")
        yield


def compiled(module, **settings):
    return torch.compile(module, backend="normc", **settings)


@contextlib.contextmanager
def left_to_pytorch(*names):
    with pytest.warns(UserWarning, match="normc") as caught:
        yield
    (message,) = (str(each.message) for each in caught if "normc" in str(each.message))
    assert [line.strip().partition(":")[0] for line in message.splitlines()[1:]] == list(names)


def ops_of(function, *inputs):
    ops = pytorch_ops(function, *inputs)
    assert "empty" in ops
    return ops


@on_both_devices
@pytest.mark.parametrize(
    ("build", "sizes"),
    [
        (lambda: UNet(3, width=4), (1, 1, 16, 16, 16)),
        (lambda: TransformerNet(4), (1, 3, 32, 32)),
        (lambda: mobilenet_v3(8), (4, 3, 64, 64)),
    ],
    ids=["nnU-Net", "style", "MobileNetV3"],
)
def test_takes_a_whole_network(build, sizes, device):
    module, x = seeded(build, 0, sizes).to(device), image(*sizes, device=device)
    fast = compiled(module)
    with compilations() as calls:
        assert_same(fast(x), module(x))
        assert_computes_nothing(fast, x)
    assert len(calls) == 1


@on_both_devices
def test_leaves_unsupported_ops_to_pytorch_with_one_warning(device):
    def function(self, x):
        y = self.norm(self.first(x)).cumsum(1).cumsum(2).sort(3).values
        return self.second(interpolate(y, scale_factor=2, mode="bicubic"))

    module, x = layers(function).to(device), image(device=device)
    fast = compiled(module)
    with left_to_pytorch("cumsum", "sort"):
        assert_same(fast(x), module(x))
    assert "conv2d" not in ops_of(fast, x)


@torch.library.custom_op("normc_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_leaves_what_onnx_lacks_and_random_numbers():
    def function(self, x):
        return twice(self.first(x).tanh().lgamma()) + torch.rand(8)

    module, x = layers(function), image()
    fast = compiled(module)
    with left_to_pytorch("lgamma", "twice.default", "rand"):
        fast(x)
    torch.manual_seed(1)
    expected = module(x)
    torch.manual_seed(1)
    assert_same(fast(x), expected)
    assert "conv2d" not in ops_of(fast, x)


def test_leaves_what_only_the_runtime_refuses(monkeypatch):
    # The exporter's own spelling crops the whole axis before it pads.
    monkeypatch.setattr(onnx_graph, "rewrite_calls", lambda _: None)
    module = layers(lambda self, x: pad(self.first(x), (-8, 3, 0, 0), mode="replicate"))
    with pytest.warns(UserWarning, match="pad: nothing of axis 3"):
        assert_same(compiled(module)(image()), module(image()))


def test_leaves_a_graph_that_it_cannot_follow():
    module = layers(lambda self, x: torch.vmap(torch.dot)(x.flatten(1), self.first(x).flatten(1)))
    with left_to_pytorch("the whole graph"):
        assert_same(compiled(module)(image()), module(image()))


def test_takes_a_checkpoint_without_gradients():
    module, x = layers(lambda self, x: checkpoint(self.first, x, use_reentrant=False)), image()
    fast = compiled(module)
    with torch.no_grad():
        assert_same(fast(x), module(x))
        assert_computes_nothing(fast, x)


def test_keeps_mutation_and_aliasing():
    def function(self, x):
        y = self.first(x.relu_())
        view = y[:, :2]
        view.mul_(2)
        y[:, 3] = 1
        return self.second(y), x, y, view

    module, x, reference = layers(function), image(), image()
    with left_to_pytorch("relu_", "mul_", "setitem"):
        results = compiled(module)(x)
    expected = module(reference)
    assert_same(results, expected)
    assert results[1] is x
    results[3].add_(1)
    expected[3].add_(1)
    assert_same(results, expected)


def test_compiles_both_sides_of_a_graph_break():
    def function(self, x):
        y = self.norm(self.first(x))
        return self.second(y) if y.std() > 0 else y

    module = layers(function)
    fast = compiled(module)
    with pytest.warns(UserWarning, match="gt: it works on torch.bool"):
        assert_same(fast(image()), module(image()))
    assert "conv2d" not in ops_of(fast, image())


def test_follows_dynamic_sizes_and_scalars():
    module = layers(lambda self, x, scale: self.first(x).view(x.shape[0], -1) * scale / x.shape[2])
    fast = compiled(module, dynamic=True)
    with compilations() as calls:
        for arguments in [(image(), 0.5), (image(3, 4, 6, 6), 0.5), (image(), 0.25)] * 2:
            assert_same(fast(*arguments), module(*arguments))
    assert len(calls) == 3


@on_both_devices
def test_takes_any_strides_and_gives_pytorchs(device):
    module, x = layers(lambda self, x: self.first(x)).to(device), image(device=device)
    fast = compiled(module)
    for given in (x.contiguous(memory_format=torch.channels_last), x[..., ::2]):
        assert_same(fast(given), module(given))
        assert fast(given).stride() == module(given).stride()


@on_both_devices
def test_honours_autocast_and_its_exceptions(device):
    def function(self, x):
        with torch.autocast(device, enabled=False):
            exact = self.first(x)
        low = self.second(exact)
        return exact, low, low.float() + 1e6

    module, x = layers(function).to(device), image(device=device)
    with compilations() as calls, torch.autocast(device):
        assert_same(compiled(module)(x), module(x))
    assert calls == (["f32", "f16", None] if device == "cuda" else [None, "bf16", None])


@pytest.mark.gpu
@pytest.mark.parametrize("way", WAYS)
def test_follows_pytorchs_switches_for_tensorfloat(way, request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    module, x = layers().cuda(), image(device="cuda")
    fast = WAYS[way](module)
    with compilations() as calls:
        for convolutions, products in [(True, False), (False, False), (True, True), (True, False)]:
            torch.backends.cuda.matmul.allow_tf32 = products
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=convolutions):
                assert_same(fast(x), module(x))
    assert calls[:3] == [None, "f32", "tf32"]


@on_both_devices
def test_modules_with_the_same_weights_share_a_model(device):
    module, x = layers().to(device), image(device=device)
    fast, other = compiled(module), layers(seed=1).to(device)
    with compilations() as calls:
        assert_same(fast(x), module(x))
        assert_same(compiled(other)(x), other(x))
        module.load_state_dict(other.state_dict())
        assert_same(fast(x), other(x))
    assert len(calls) == 2


def test_leaves_gradients_to_pytorch():
    module, x = layers(), image()
    module.second.requires_grad_(True)
    fast = compiled(module)
    with left_to_pytorch("every op with a gradient"):
        gradient = torch.autograd.grad(fast(x).square().sum(), module.second.weight)
    assert_same(gradient, torch.autograd.grad(module(x).square().sum(), module.second.weight))
    assert "relu_" not in ops_of(fast, x)


def test_sees_the_statistics_that_training_updated():
    module, x = seeded(lambda: nn.Sequential(nn.BatchNorm2d(4))), image() + 3
    fast = compiled(module)
    before = fast(x)
    with pytest.warns(UserWarning, match="batch_norm"):
        fast.train()(x)
    assert error(module.eval()(x), before) > 0.05
    assert_same(fast(x), module(x))


def test_takes_a_precision():
    module = layers()
    result = compiled(module, options={"precision": "f16"})(image())
    assert result.dtype == torch.float32
    assert 1e-5 < error(result, module(image())) < 2e-3
    with pytest.raises(Exception, match="no option 'fast'"):
        compiled(module, options={"fast": True})(image())
