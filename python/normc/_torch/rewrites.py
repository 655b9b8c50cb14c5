"""Calls of ATen ops whose arguments the exporter mistakes, spelled in ways that it gets right."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

aten = torch.ops.aten


def _cast_first(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """It casts the result to `dtype`, where PyTorch casts the input."""
    dtype = next(
        (each for each in (*args, *kwargs.values()) if isinstance(each, torch.dtype)), None
    )
    return op(x.to(dtype) if dtype else x, *args, **kwargs)


def _ignore_addend(op: Any, addend: Tensor, *args: Any, **kwargs: Any) -> Any:
    """With a beta of 0, the addend may be NaN, as uninitialised memory is."""
    if kwargs.get("beta") != 0:
        return op(addend, *args, **kwargs)
    return op(torch.zeros(addend.shape, dtype=addend.dtype, device="cpu"), *args, **kwargs)


def _crop_last(op: Any, x: Tensor, pads: list[int], *args: Any, **kwargs: Any) -> Any:
    """PyTorch reflects and repeats what a negative amount crops, and ONNX does not."""
    crops_first = op is aten.pad.default and (*args, "constant")[0] in ("constant", "circular")
    if crops_first or min(pads, default=0) >= 0:
        return op(x, pads, *args, **kwargs)
    padded = op(x, [max(each, 0) for each in pads], *args, **kwargs)
    return aten.constant_pad_nd(padded, [min(each, 0) for each in pads])


def _scale_in_f32(op: Any, x: Any, factor: Any, **kwargs: Any) -> Any:
    """It rounds a number to the tensor's type, where f16 may overflow it or lose its digits."""
    limits = torch.finfo(torch.float16)
    is_half = isinstance(x, Tensor) and x.dtype is torch.float16
    size = abs(factor) if isinstance(factor, int | float) else 0
    if "out" in kwargs or not (
        is_half and (0 < size < limits.tiny or limits.max < size < math.inf)
    ):
        return op(x, factor, **kwargs)
    result = op(x.float(), factor, **kwargs).half()
    return x.copy_(result) if op._schema.is_mutable else result


def _positive_scale(op: Any, query: Tensor, *args: Any, **kwargs: Any) -> Any:
    """It takes the scale's root."""
    if (kwargs.get("scale") or 0) < 0:
        query, kwargs = -query, kwargs | {"scale": -kwargs["scale"]}
    return op(query, *args, **kwargs)


def _expm1(op: Any, x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """It subtracts 1 from Exp, which loses a small result."""
    result = (x * 0.5).tanh() * (x.exp() + 1)
    return (x if out is None else out).copy_(result) if op._schema.is_mutable else result


def _log1p(op: Any, x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """It adds 1 before Log, which loses a small operand. The quotient undoes that rounding."""
    total = x + 1
    result = torch.where(x.abs() < 1, total.log() * (x / (total - 1)), total.log())
    result = torch.where(total == 1, x, result)
    return (x if out is None else out).copy_(result) if op._schema.is_mutable else result


def _scatter_mean(
    op: Any, x: Tensor, dim: int, index: Tensor, source: Tensor, kind: str, **kwargs: Any
) -> Any:
    """It overwrites, where PyTorch averages."""
    if kind != "mean":
        return op(x, dim, index, source, kind, **kwargs)
    add = partial(
        torch.scatter_reduce,
        dim=dim,
        index=index,
        reduce="sum",
        include_self=kwargs.get("include_self", True),
    )
    result = add(x, src=source) / add(torch.ones_like(x), src=torch.ones_like(source))
    return kwargs.get("out", x).copy_(result) if op._schema.is_mutable else result


def _refuse_tail(op: Any, *args: Any, **kwargs: Any) -> Any:
    """It subtracts Erf from 1, which loses the tail that these functions exist for."""
    raise ValueError(f"ONNX has no accurate {op._schema.name.removeprefix('aten::')}")


_PADS = [f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)]
_NAMES: dict[Callable[..., Any], list[str]] = {
    _cast_first: ["sum", "mean", "softmax", "special_softmax", "linalg_vector_norm"],
    _ignore_addend: ["addmm", "addmv", "addbmm", "baddbmm"],
    _crop_last: ["pad", *_PADS],
    _scale_in_f32: ["mul", "div", "multiply", "divide", "true_divide"],
    _positive_scale: ["scaled_dot_product_attention"],
    _log1p: ["log1p", "special_log1p"],
    _scatter_mean: ["scatter_reduce"],
    _refuse_tail: ["erfc", "special_erfc", "special_erfcx", "special_log_ndtr"],
    _expm1: ["expm1", "special_expm1"],
}
_REWRITES = {f"aten::{name}": rewrite for rewrite, names in _NAMES.items() for name in names}


def _applied(rewrite: Callable[..., Any], op: Any) -> Callable[..., Any]:
    def rewritten(*args: Any, **kwargs: Any) -> Any:
        return rewrite(op, *args, **kwargs)

    return rewritten


def rewrite_calls(module: fx.GraphModule) -> None:
    """Of an exported program, which the exporter traces once more."""
    for node in module.graph.nodes:
        if isinstance(op := node.target, torch._ops.OpOverload) and (
            rewrite := _REWRITES.get(op._schema.name.removesuffix("_"))
        ):
            node.target = _applied(rewrite, op)
    module.recompile()
