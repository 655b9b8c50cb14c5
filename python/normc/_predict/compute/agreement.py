"""How far two labellings of a scan agree."""

from collections.abc import Mapping

import numpy as np

from normc._predict.compute.scans import Array

# Counting widens each label to 8 bytes.
_VOXELS_AT_ONCE = 1 << 22


def dice_by_label(first: Array, second: Array) -> dict[int, float]:
    """For each label but the background's that either has."""
    size = int(max(first.max(initial=0), second.max(initial=0))) + 1
    totals, shared = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for a, b in np.nditer(
        [first, second], ["external_loop", "buffered", "zerosize_ok"], buffersize=_VOXELS_AT_ONCE
    ):
        totals += np.bincount(a, minlength=size) + np.bincount(b, minlength=size)
        shared += np.bincount(a[a == b], minlength=size)
    return {
        label: float(2 * shared[label] / totals[label]) for label in range(1, size) if totals[label]
    }


def name_labels(dataset_labels: Mapping[str, object]) -> dict[int, str]:
    """A region of several labels names none of them."""
    return {
        int(value): name for name, value in dataset_labels.items() if isinstance(value, int | str)
    }
