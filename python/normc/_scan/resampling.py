"""Which voxels each voxel of the result reads, as nnU-Net resamples logits."""

from collections.abc import Sequence

import numpy as np

# nnU-Net's ANISO_THRESHOLD.
_MOST_ANISOTROPY = 3
# NormScanTap.
_TAP = np.dtype([("low", np.int32), ("share", np.float32)])


def coarse_axis(spacing: Sequence[float], output_spacing: Sequence[float]) -> int | None:
    """The one axis, if any, whose slices are too far apart to interpolate between."""
    for distances in (spacing, output_spacing):
        largest = max(distances)
        if len(distances) == 3 and largest / min(distances) > _MOST_ANISOTROPY:
            return distances.index(largest) if distances.count(largest) == 1 else None
    return None


class Taps:
    """Along one axis: linear, or else nearest, between the centres of voxels."""

    def __init__(self, size: int, output_size: int, is_nearest: bool) -> None:
        positions = (size / output_size * (np.arange(output_size) + 0.5) - 0.5).clip(0, size - 1)
        low = np.floor(positions + 0.5 if is_nearest else positions)
        self.table = np.zeros(output_size, _TAP)
        self.table["low"] = low
        self.table["share"] = 0 if is_nearest else positions - low
        self.interpolates = bool(self.table["share"].any())
        self._last_read = low + (self.table["share"] > 0)

    def first_reading(self, voxel: int) -> int:
        """The first index of the result that reads this voxel or a later one."""
        return int(np.searchsorted(self._last_read, voxel))
