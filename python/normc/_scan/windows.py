"""Where nnU-Net and MONAI put their windows, and how they weight them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from normc._ports import Shape

Weights = npt.NDArray[np.float32]

# The Gaussian's deviation, as a share of the patch.
_DEVIATION = 1 / 8


def _spread_evenly(room: int, stride: float) -> list[int]:
    gaps = math.ceil(room / stride)
    return [round(room / max(gaps, 1) * index) for index in range(gaps + 1)]


def _at_whole_strides(room: int, stride: float) -> list[int]:
    return [*range(0, room, max(int(stride), 1)), room]


def _gaussian(patch: Shape, centres: list[float]) -> npt.NDArray[np.float64]:
    profiles = [
        np.exp(-0.5 * ((np.arange(size) - centre) / (size * _DEVIATION)) ** 2)
        for size, centre in zip(patch, centres, strict=True)
    ]
    return np.asarray(functools.reduce(np.multiply.outer, profiles))


@functools.lru_cache(2)
def _nnunet_gaussian(patch: Shape) -> Weights:
    exact = 10 * _gaussian(patch, [size // 2 for size in patch])
    # nnU-Net keeps them in f16, which PyTorch reaches by way of f32.
    with np.errstate(under="ignore"):
        weights = exact.astype(np.float32).astype(np.float16).astype(np.float32)
    weights[weights == 0] = weights[weights > 0].min()
    return weights


@functools.lru_cache(2)
def _monai_gaussian(patch: Shape) -> Weights:
    weights = _gaussian(patch, [(size - 1) / 2 for size in patch])
    return np.maximum(weights, 1e-3).astype(np.float32)


@dataclass(frozen=True)
class Convention:
    default_step: float
    is_gaussian_by_default: bool
    gaussian: Callable[[Shape], Weights]
    # From the distance between the first and last window, and the longest stride.
    _spread: Callable[[int, float], list[int]]

    def starts(self, size: int, patch: int, step: float) -> list[int]:
        """A window that is longer than the axis starts below zero, and is padded."""
        if size < patch:
            return [-((patch - size) // 2)]
        return self._spread(size - patch, patch * step)


CONVENTIONS = {
    "nnunet": Convention(0.5, True, _nnunet_gaussian, _spread_evenly),
    "monai": Convention(0.75, False, _monai_gaussian, _at_whole_strides),
}
