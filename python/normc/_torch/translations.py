"""The ATen ops that the exporter's own translations get wrong."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript.function_libs.torch_lib.ops import nn as their_nn

from normc._torch import filters, interpolation, roi_pool
from normc._torch.onnx_ops import ops

aten = torch.ops.aten


def _for_each_axis(values: int | Sequence[int], rank: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


def _average_pool(rank: int) -> Callable[..., Any]:
    """Theirs drops the divisor, and takes a single size for a single axis."""

    def average_pool(
        x: Any,
        kernel_size: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Any = None,
    ) -> Any:
        kernel, strides, before = (
            _for_each_axis(each, rank) for each in (kernel_size, stride or kernel_size, padding)
        )
        if divisor_override is None:
            pool = getattr(their_nn, f"aten_avg_pool{rank}d")
            return pool(x, kernel, strides, before, ceil_mode, count_include_pad)
        # With every window padded in full, all averages have the same divisor.
        after = []
        for size, taps, step, pad in zip(x.shape[-rank:], kernel, strides, before, strict=True):
            last = (size + 2 * pad - taps + (step - 1) * ceil_mode) // step * step
            last -= step if last >= size + pad else 0
            after.append(max(last + taps - size - pad, 0))
        is_batch = len(x.shape) == rank + 2
        mean = ops.AveragePool(
            x if is_batch else ops.Unsqueeze(x, [0]),
            kernel_shape=kernel,
            strides=strides,
            pads=before + after,
            count_include_pad=1,
        )
        factor = ops.Constant(value_float=math.prod(kernel) / divisor_override)
        result = ops.Mul(mean, ops.CastLike(factor, x))
        return result if is_batch else ops.Squeeze(result, [0])

    return average_pool


def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    """Theirs does not broadcast."""
    values = ops.CastLike(source, target)
    if list(source.shape) == list(target.shape):
        return values
    return ops.Expand(values, ops.Constant(value_ints=list(target.shape)))


def _for_any_arguments(translate: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch 2.8 matches a signature to the op's, and else takes its own translation unasked."""

    def translation(
        a: Any = None,
        b: Any = None,
        c: Any = None,
        d: Any = None,
        e: Any = None,
        f: Any = None,
        g: Any = None,
    ) -> Any:
        arguments = [a, b, c, d, e, f, g]
        while arguments[-1] is None:
            arguments.pop()
        return translate(*arguments)

    return translation


def translations(device: torch.device) -> dict[Any, Callable[..., Any]]:
    """For results like PyTorch's on that device."""
    table = {
        aten.avg_pool2d.default: _average_pool(2),
        aten.avg_pool3d.default: _average_pool(3),
        aten.copy.default: _copy,
        **filters.translations(device),
        **interpolation.translations(device),
        **roi_pool.translations(),
    }
    return {op: _for_any_arguments(translate) for op, translate in table.items()}
