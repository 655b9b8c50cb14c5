"""What PyTorch's exporter must not change. op_samples.py sweeps all of PyTorch's samples."""

import random

import pytest
import torch
from command import on_both_devices
from modules import WAYS, assert_same, image, without_tf32
from op_samples import Sample, all_ops, run, samples_of
from torch.nn import functional

import normc
from normc._torch import translations

both_ways = pytest.mark.parametrize("way", WAYS)

# The ops of PyTorch's database of which the stand-in has taken every sample that it was given.
ACCEPTED = """
H T __radd__ __rdiv__ __rmatmul__ __rmul__ __rpow__ __rsub__ _chunk_cat _softmax_backward_data add
addbmm addcdiv addcmul addmm addmm.decomposed addmv addr baddbmm bfloat16 block_diag bmm
broadcast_tensors broadcast_to cartesian_prod chunk clamp clamp_max clamp_min clone conj
conj_physical constant_pad_nd contiguous cross deg2rad diff dist div.no_rounding_mode dot dsplit exp
exp2 expand expand_as expm1 fft.fftshift fft.ifftshift fill flatten flip fliplr flipud float
gradient half hsplit index_select inner kron ldexp linalg.multi_dot linalg.vecdot mH mT matmul
max.binary max.reduction_no_dim maximum mean meshgrid.list_of_tensors meshgrid.variadic_tensors
min.binary min.reduction_no_dim minimum mm movedim mul mv native_dropout_backward neg
nn.functional.avg_pool1d nn.functional.avg_pool2d nn.functional.avg_pool3d nn.functional.bilinear
nn.functional.channel_shuffle nn.functional.conv1d nn.functional.conv2d nn.functional.conv3d
nn.functional.conv_transpose1d nn.functional.conv_transpose2d nn.functional.conv_transpose3d
nn.functional.elu nn.functional.gelu nn.functional.glu nn.functional.hardsigmoid
nn.functional.hardswish nn.functional.hardtanh nn.functional.interpolate.bilinear
nn.functional.interpolate.linear nn.functional.interpolate.nearest
nn.functional.interpolate.trilinear nn.functional.leaky_relu nn.functional.linear
nn.functional.local_response_norm nn.functional.margin_ranking_loss nn.functional.max_pool1d
nn.functional.max_pool2d nn.functional.max_pool3d nn.functional.mse_loss nn.functional.pad.circular
nn.functional.pad.constant nn.functional.pad.reflect nn.functional.pad.replicate
nn.functional.pixel_shuffle nn.functional.prelu nn.functional.relu nn.functional.relu6
nn.functional.rms_norm nn.functional.silu nn.functional.softmin nn.functional.tanhshrink
nn.functional.triplet_margin_loss nn.functional.triplet_margin_with_distance_loss
nn.functional.upsample_bilinear nn.functional.upsample_nearest norm.fro outer permute positive pow
rad2deg ravel real reciprocal repeat reshape reshape_as resolve_conj resolve_neg roll rot90 rsqrt
rsub select sigmoid slice softmax split split_with_sizes sqrt square stack std std.unbiased std_mean
std_mean.unbiased sub sum sum_to_size t tanh tensordot tile transpose trapezoid true_divide unbind
unflatten unfold unsqueeze var var.unbiased var_mean var_mean.unbiased vdot view view_as vsplit
zero_
"""


def call(function, *args, **kwargs):
    return Sample(function.__name__, function, args, kwargs)


def faults(device):
    """Each of these was once wrong."""

    def x(*sizes):
        return image(*sizes, device=device)

    nan = torch.full((1, 3, 3), torch.nan, device=device)
    interpolate, attention = functional.interpolate, functional.scaled_dot_product_attention
    return [
        call(functional.avg_pool2d, x(1, 1, 4, 4) * 0 + 1, 2, divisor_override=1),
        call(functional.avg_pool2d, x(3, 9, 8), (4, 3), (2, 3), 1, True, False, -2),
        call(functional.avg_pool3d, x(1, 2, 5, 6, 7), 2, 2, (1, 0, 1), True, True, 3),
        call(functional.avg_pool2d, x(1, 2, 6, 6), [2]),
        call(interpolate, x(1, 2, 14, 14), 46),
        call(interpolate, x(1, 2, 14, 5, 26), (46, 10, 22)),
        call(interpolate, x(1, 2, 7, 10), scale_factor=1.05, mode="bilinear"),
        call(interpolate, x(1, 2, 7, 30), scale_factor=(1.05, 1.7), mode="bilinear"),
        call(interpolate, x(1, 2, 10, 10), scale_factor=0.7),
        call(interpolate, x(1, 2, 3, 5, 7), scale_factor=1.7, mode="trilinear"),
        call(
            interpolate,
            x(1, 2, 10, 20),
            scale_factor=(0.8, 1.7),
            mode="bilinear",
            antialias=True,
            align_corners=True,
        ),
        call(interpolate, x(1, 2, 9, 7), scale_factor=0.45, mode="bicubic", antialias=True),
        call(interpolate, x(1, 2, 9, 7), scale_factor=(1.05, 1.7), mode="bicubic"),
        call(torch.scatter_reduce, x(3), 0, torch.tensor([0, 0, 2], device=device), x(3), "mean"),
        call(lambda a, b: a.clone().copy_(b).sum(), x(3, 4), x(4)),
        call(lambda a: torch.linalg.matrix_power(a, 0) + a.sum(), x(2, 2, 2)),
        call(functional.pad, x(1, 2, 5), (-3, 3), mode="reflect"),
        call(functional.pad, x(1, 2, 5, 5), (3, -3, -1, 2), mode="reflect"),
        call(functional.pad, x(1, 2, 4, 4), (5, -4, -4, 3), mode="replicate"),
        call(lambda a: torch.expm1(a * 1e-7) * 1e7, x(9)),
        call(lambda a: torch.log1p(a * 1e-7) * 1e7, x(9)),
        call(lambda a: a.mean(0, dtype=torch.float32), x(40, 3).half() + 30),
        call(lambda a: a.sum(dtype=torch.float32), x(4000).half() + 30),
        call(lambda a: a.softmax(0, dtype=torch.float32) * 40, x(40).half()),
        call(lambda a: a * 1e5, x(5).half() / 100),
        call(lambda a: (a * 1).div_(1e5), x(5).half() * 1e4),
        call(lambda a: (a * 1e-8).float() * 1e4, x(5).half().abs() * 1e4 + 1e4),
        call(torch.baddbmm, nan, x(1, 3, 3), x(1, 3, 3), beta=0, alpha=0.5),
        call(torch.addbmm, nan[0], x(2, 3, 3), x(2, 3, 3), beta=0),
        call(torch.addmv, nan[0, 0], x(3, 3), x(3), beta=0),
        # PyTorch's GPU kernels are no reference for this one.
        call(lambda q: attention(q, q, q, scale=-0.3), image(1, 2, 4, 8)),
    ]


def assert_right(samples, way, most_inputs=None):
    outcome = run(samples, way, most_inputs)
    assert (outcome.wrong, outcome.refused) == ([], [])
    assert len(outcome.right) == len(samples)


@on_both_devices
@both_ways
def test_what_the_exporter_once_changed(way, device):
    samples = [each for each in faults(device) if each.args[0].device.type == device]
    with without_tf32():
        assert_right(samples, way)


@pytest.mark.parametrize("function", [torch.erfc, torch.special.erfcx, torch.special.log_ndtr])
def test_a_tail_that_the_exporter_would_lose_stays_in_pytorch(function):
    samples = [call(lambda a: function(a * 2).abs().log(), torch.tensor([-2.5, 2.5]))]
    assert "no accurate" in run(samples, "stand-in").refused[0][1]
    assert_right(samples, "backend")


@pytest.fixture(scope="module")
def one_of_each():
    ops, chosen = all_ops(), []
    for name in filter(ops.__contains__, ACCEPTED.split()):
        samples = [each for each in samples_of(ops[name]) if not each.is_empty()]
        chosen.append(random.Random(name).choice(samples))
    assert len(chosen) > 0.9 * len(ACCEPTED.split())
    return chosen


@pytest.mark.long
@pytest.mark.parametrize(("way", "most_inputs"), [("stand-in", 1), ("backend", None)])
def test_a_sample_of_each_op(one_of_each, way, most_inputs):
    assert_right(one_of_each, way, most_inputs)


@on_both_devices
def test_nearest_pixels_for_pairs_of_sizes(device):
    """The first pairs have a tie that ONNX and PyTorch round differently."""
    pairs = [(14, 46), (26, 22), (6, 74), (2, 82), (42, 69), (7, 21), (9, 4), (1, 5), (5, 1)]
    ramps = [(torch.arange(float(size), device=device)[None, None], to) for size, to in pairs]
    assert_right([call(functional.interpolate, *each) for each in ramps], "stand-in")


@both_ways
def test_a_result_of_another_shape_is_refused(way, monkeypatch):
    monkeypatch.setattr(translations, "_copy", lambda target, source: translations.ops.Neg(source))
    module, inputs = torch.nn.Identity(), (image(5, 7), image(7))
    module.forward = lambda a, b: (a * 2).copy_(b)
    torch.compiler.reset()
    message = r"turns a result of \(5, 7\) into \(7,\)"
    if way == "stand-in":
        with pytest.raises(normc.Error, match=message):
            normc.compile(module, inputs)
    else:
        with pytest.warns(UserWarning, match=message):
            assert_same(WAYS[way](module)(*inputs), module(*inputs))
