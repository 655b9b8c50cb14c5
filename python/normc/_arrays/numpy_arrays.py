"""NumPy's arrays, and whatever else np.asarray reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from normc._ports import TYPES, Port, check_convertible, too_large
from normc._runtime import Error, address_of
from normc._session import Session

Array = npt.NDArray[Any]

# NumPy has no bfloat16, so those are held as their bits.
_STORED = {name: np.dtype("uint16" if name == "bfloat16" else name) for name in TYPES}


def _round_to_bfloat16(values: Array) -> Array:
    bits = values.view(np.uint32)
    nearest_even = (bits.astype(np.uint64) + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest_even).astype(np.uint16, order="C")


def _widen_bfloat16(bits: Array) -> Array:
    widened = bits.astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)


def take(value: Any, port: Port) -> Array:
    """The value itself if the runtime can read it, and otherwise a copy."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"input {port.name!r} is not an array: {error}") from None
    stored, is_bfloat16 = _STORED[port.dtype], port.dtype == "bfloat16"
    if array.dtype == stored and not is_bfloat16:
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    if array.dtype.name != port.dtype:
        check_convertible(port, array.dtype, np.can_cast(array.dtype, np.float64, "same_kind"))
    try:
        with np.errstate(over="raise", under="ignore"):
            converted = array.astype(np.float32 if is_bfloat16 else stored, order="C")
    except FloatingPointError:
        raise too_large(port) from None
    if not is_bfloat16:
        return converted
    rounded = _round_to_bfloat16(converted)
    if np.any(np.isfinite(converted) & (rounded & 0x7FFF == 0x7F80)):
        raise too_large(port)
    return rounded


def run(session: Session, values: Sequence[Any]) -> list[Array]:
    inputs = list(map(take, values, session.inputs))
    plan = session.prepare(tuple([array.shape for array in inputs]))
    outputs = [
        np.empty(shape, _STORED[port.dtype])
        for shape, port in zip(plan.output_shapes, session.outputs, strict=True)
    ]
    plan.run_from_host(list(map(address_of, inputs)), list(map(address_of, outputs)))
    return [
        _widen_bfloat16(array) if port.dtype == "bfloat16" else array
        for array, port in zip(outputs, session.outputs, strict=True)
    ]
