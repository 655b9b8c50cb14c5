"""Bicubic and antialiased F.interpolate, as the taps and weights that PyTorch itself uses.

The exporter drops scales and moves the corners. So the op is asked, one axis at a time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from normc._torch.onnx_ops import ops

_FILTERED = ("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa")


def _matrix(resize: Callable[..., Tensor], size: int, axis: int, device: torch.device) -> Tensor:
    """[result, input] along an axis. `resize` takes a picture whose other axis has two pixels."""
    impulses = torch.eye(size, dtype=torch.float32, device=device)[None, :, :, None]
    pictures = impulses.expand(-1, -1, -1, 2).movedim(2, 2 + axis).contiguous()
    return resize(pictures).movedim(2 + axis, 2)[0, :, :, 0].T


def _filtered(x: Any, matrix: Tensor, axis: int) -> Any:
    is_tap = matrix != 0
    count = max(int(is_tap.sum(1).max()), 1)
    taps = is_tap.byte().argsort(dim=1, descending=True, stable=True)[:, :count]
    weights = matrix.gather(1, taps)
    # A spare tap repeats a real one, so that it brings in no other pixel's NaN.
    taps = taps.where(weights != 0, taps[:, :1])

    def table(shape: Sequence[int], **values: Any) -> Any:
        return ops.Reshape(ops.Constant(**values), ops.Constant(value_ints=list(shape)))

    windows = ops.Gather(x, table(taps.shape, value_ints=taps.flatten().tolist()), axis=2 + axis)
    factors = table([*taps.shape, *[1] * (1 - axis)], value_floats=weights.flatten().tolist())
    terms = ops.Mul(windows, ops.CastLike(factors, x))
    return ops.ReduceSum(terms, ops.Constant(value_ints=[3 + axis]), keepdims=0)


def _interpolate(op: Any, device: torch.device, x: Any, *given: Any) -> Any:
    sizes = list(x.shape)[2:]
    arguments = (*given, None, None)[: len(op._schema.arguments) - 1]
    scales = (arguments[2] or [None] * 2) if op._overloadname == "vec" else arguments[2:]
    picture = torch.rand(1, 1, *sizes, generator=torch.Generator(), dtype=torch.float32).to(device)
    expected = op(picture, *arguments)
    wanted = list(expected.shape[2:])

    def resize(axis: int, pictures: Tensor) -> Tensor:
        # PyTorch copies a picture whose sizes both stay, whatever the scales are.
        shape, own = [2 if wanted == sizes else 3] * 2, [None, None]
        shape[axis], own[axis] = wanted[axis], scales[axis]
        result: Tensor = op.overloadpacket.default(pictures, shape, arguments[1], *own)
        return result

    down, across = (_matrix(partial(resize, axis), sizes[axis], axis, device) for axis in (0, 1))
    found = down.double() @ picture.double() @ across.double().T
    if not torch.allclose(found, expected.double(), rtol=0, atol=1e-5):
        raise ValueError("at this scale, PyTorch does not filter each axis by itself")
    return _filtered(_filtered(x, down.cpu(), 0), across.cpu(), 1)


def translations(device: torch.device) -> dict[Any, Callable[..., Any]]:
    packets = [getattr(torch.ops.aten, name) for name in _FILTERED]
    return {
        op: partial(_interpolate, op, device) for each in packets for op in (each.default, each.vec)
    }
