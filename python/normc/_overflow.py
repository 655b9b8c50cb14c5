"""Notices that f16 has overflowed inside a model, in buffers on the host."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from normc._ports import ITEM_BYTES, Port
from normc._runtime import Error

# Reading a whole result would take longer than computing it. A norm spreads an overflow over its
# channel, and the next convolution over all channels.
SAMPLES = 1024

_INFINITY_BITS = {"float32": 0x7F800000, "float16": 0x7C00, "bfloat16": 0x7F80}

# A port, and the address and bytes of its buffer.
Buffer = tuple[Port, int, int]


def is_in_f16(precision: str | None, *, is_cuda: bool) -> bool:
    """Whether a network that is compiled so holds its tensors in f16."""
    return precision == "f16" or (precision == "int8" and is_cuda)


def _bits(port: Port, address: int, size: int) -> npt.NDArray[Any]:
    memory = (ctypes.c_char * size).from_address(address)
    return np.frombuffer(memoryview(memory), f"i{ITEM_BYTES[port.dtype]}")


def _excess_over_infinity(bits: npt.NDArray[Any], port: Port) -> int:
    """Positive for NaN, zero for infinity, and negative if all are finite."""
    return int((bits & np.iinfo(bits.dtype).max).max(initial=0)) - _INFINITY_BITS[port.dtype]


def refuse_overflow(inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
    for port, address, size in outputs:
        if port.dtype not in _INFINITY_BITS:
            continue
        bits = _bits(port, address, size)
        if _excess_over_infinity(bits[:: len(bits) // SAMPLES | 1], port) > 0 and all(
            _excess_over_infinity(_bits(*each), each[0]) < 0
            for each in inputs
            if each[0].dtype in _INFINITY_BITS
        ):
            raise Error(
                f"output {port.name!r} holds NaN although the inputs are finite. f16 overflows at "
                '65504, so scale the inputs, or use the precision "bf16" or "f32"'
            )
