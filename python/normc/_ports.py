"""A model's inputs and outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from normc import _runtime
from normc._runtime import Error

Shape = tuple[int, ...]

# In the order of NormType.
TYPES: tuple[str, ...] = ("float32", "float16", "bfloat16", "int8", "int32")
TYPES += ("uint8", "int16", "uint16", "int64", "bool")
ITEM_BYTES = dict(zip(TYPES, (4, 2, 2, 1, 4, 1, 2, 2, 8, 1), strict=True))
# The least magnitude that rounds to infinity.
OVERFLOWS_AT = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119, "float32": 2.0**128 - 2.0**103}


def shape_text(shape: Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape) or "a scalar"


@dataclass(frozen=True)
class Port:
    """An input or output. A size of None is dynamic.

    An int8 code stands for (code - zero_point) * scale.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    scale: float | None = None
    zero_point: int | None = None


def describe(port: _runtime.Port) -> Port:
    name, dtype = port.name.decode(errors="surrogateescape"), TYPES[port.type]
    shape = tuple(None if size < 0 else size for size in port.shape)
    if dtype == "int8":
        return Port(name, shape, dtype, port.scale, port.zero_point)
    return Port(name, shape, dtype)


def bytes_of(port: Port, shape: Sequence[int]) -> int:
    return math.prod(shape) * ITEM_BYTES[port.dtype]


def check_shape(port: Port, shape: Sequence[int]) -> None:
    if len(shape) != len(port.shape) or any(
        declared not in (None, size) for declared, size in zip(port.shape, shape, strict=True)
    ):
        advice = "; to change that, compile with shapes=" if len(shape) == len(port.shape) else ""
        raise Error(
            f"input {port.name!r} is {shape_text(shape)} "
            f"but the model takes {shape_text(port.shape)}{advice}"
        )


def too_large(port: Port) -> Error:
    return Error(f"input {port.name!r} has a value too large for {port.dtype}")


def check_convertible(port: Port, dtype: object, is_real: bool) -> None:
    """For an array of another type than the port's."""
    if port.dtype == "int8":
        raise Error(
            f"input {port.name!r} is {dtype} but the model takes int8 codes, "
            f"with scale {port.scale:g} and zero point {port.zero_point}"
        )
    if not is_real or "float" not in port.dtype:
        raise Error(f"input {port.name!r} is {dtype} but the model takes {port.dtype}")
