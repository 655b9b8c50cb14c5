"""Plans the running sums of a scan, so that only those still in use take memory.

A line is the voxels that differ only along the inner axis. It has a place from the first row of
windows that touches it, until the last result that reads it is finished. All lines are alike, so no
place is wasted. If there are still too many, the volume is split into tiles that are scanned one
after another, and a window that straddles tiles runs once for each.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from normc._runtime import SCAN_ROW_MULTIPLE

Triple = tuple[int, int, int]

# Along one axis.
_MOST_PARTS = 16


def _between(edges: Sequence[int], within: range) -> list[range]:
    clamped = (min(max(edge, within.start), within.stop) for edge in edges)
    return list(itertools.starmap(range, itertools.pairwise([within.start, *clamped, within.stop])))


class Part:
    """A tile's share of an axis. Its lists have an entry for each window that touches it."""

    def __init__(self, axis: "Axis", owned: range) -> None:
        self.held = held = range(max(owned.start - axis.halo, 0), owned.stop)
        first = bisect.bisect_right(axis.starts, held.start - axis.patch)
        self.starts = starts = axis.starts[first : bisect.bisect_left(axis.starts, held.stop)]
        # The voxels that no earlier window touches, that no later one does, and that are done with.
        self.opened = _between([start + axis.patch for start in starts[:-1]], held)
        self.completed = _between(starts[1:], owned)
        self.released = _between([start - axis.halo for start in starts[1:]], held)
        self.owned = owned


@dataclass(frozen=True)
class Axis:
    size: int
    patch: int
    starts: Sequence[int]
    # 1 if the result that a voxel finishes may also read the voxel before, else 0.
    halo: int = 0

    def splits(self) -> list[list[Part]]:
        """Ways to divide it near evenly where windows start or end, the fewest windows first."""
        edges = {edge for start in self.starts for edge in (start, start + self.patch)}
        cuts = sorted({0, self.size} | {edge for edge in edges if 0 < edge < self.size})

        def nearest(place: float) -> int:
            above = bisect.bisect(cuts, place)
            return min(cuts[above - 1 : above + 1], key=lambda cut: abs(cut - place))

        choices = {
            tuple(sorted({nearest(self.size * index / count) for index in range(count + 1)}))
            for count in range(1, min(len(cuts), _MOST_PARTS + 1))
        }
        splits = [
            [Part(self, range(*ends)) for ends in itertools.pairwise(choice)]
            for choice in sorted(choices)
        ]
        return sorted(splits, key=lambda parts: (_window_count(parts), len(parts)))


def _window_count(parts: Sequence[Part]) -> int:
    return sum(len(part.starts) for part in parts)


class Band:
    """The lines of one part of the middle axis. Tiles that differ along the inner axis share it."""

    def __init__(self, z: Part, y: Part) -> None:
        self.z, self.y = z, y
        opened, released = (
            np.outer([len(side) for side in depths], [len(side) for side in heights]).ravel()
            for depths, heights in ((z.opened, y.opened), (z.released, y.released))
        )
        self.place_count = int((np.cumsum(opened - released) + released).max())

    def rows(self) -> Iterator[tuple[int, int]]:
        return itertools.product(range(len(self.z.starts)), range(len(self.y.starts)))

    def places(self) -> npt.NDArray[np.int32]:
        """NormScanTile's."""
        table = np.empty((len(self.z.held), len(self.y.held)), np.int32)
        # A stack, whose top is at `taken`.
        free, taken = np.arange(self.place_count, dtype=np.int32), 0
        for i, j in self.rows():
            opened = table[self._lines(self.z.opened[i], self.y.opened[j])]
            opened[:] = free[taken : taken + opened.size].reshape(opened.shape)
            released = table[self._lines(self.z.released[i], self.y.released[j])]
            taken += opened.size - released.size
            # In order, so that neighbouring lines tend to be neighbours in memory.
            free[taken : taken + released.size] = np.sort(released, axis=None)
        return table

    def _lines(self, z: range, y: range) -> tuple[slice, slice]:
        first = self.y.held.start
        return slice(z.start, z.stop), slice(y.start - first, y.stop - first)


@dataclass(frozen=True)
class Step:
    """Clear the opened lines, add the window to its tile, and finish the completed voxels."""

    origin: Triple
    band: Band
    x: Part
    opened: tuple[range, range] | None
    completed: tuple[range, range, range] | None


@dataclass(frozen=True)
class Tiling:
    """Its buffer has the sums, and then each band's places."""

    bands: Sequence[Band]
    columns: Sequence[Part]
    classes: int

    @functools.cached_property
    def _ends(self) -> list[int]:
        width = max(len(x.held) for x in self.columns)
        # The weights are summed like one more class.
        line = (width + -width % SCAN_ROW_MULTIPLE) * (self.classes + 1)
        sums = max(band.place_count for band in self.bands) * line
        tables = [len(band.z.held) * len(band.y.held) for band in self.bands]
        return [4 * end for end in itertools.accumulate([sums, *tables])]

    @functools.cached_property
    def place_offsets(self) -> dict[Band, int]:
        return dict(zip(self.bands, self._ends, strict=False))

    @property
    def total_bytes(self) -> int:
        return self._ends[-1]

    @property
    def window_count(self) -> int:
        rows = sum(len(band.z.starts) * len(band.y.starts) for band in self.bands)
        return rows * _window_count(self.columns)

    def steps(self) -> Iterator[Step]:
        """Each voxel meets its windows in the same order, however the volume is split."""
        for band, x in itertools.product(self.bands, self.columns):
            z, y, last = band.z, band.y, len(x.starts) - 1
            for (i, j), k in itertools.product(band.rows(), range(last + 1)):
                opened = (z.opened[i], y.opened[j]) if k == 0 else None
                completed = (z.completed[i], y.completed[j], x.owned) if k == last else None
                yield Step((z.starts[i], y.starts[j], x.starts[k]), band, x, opened, completed)


def plan_tiles(axes: Sequence[Axis], classes: int, most_bytes: int) -> Tiling:
    """The tiling that runs the fewest windows within `most_bytes`, or else the smallest."""
    z, y, x = axes
    depth, columns = Part(z, range(z.size)), x.splits()
    tilings = [
        Tiling(bands, parts, classes)
        for bands in ([Band(depth, part) for part in parts] for parts in y.splits())
        for parts in columns
    ]
    return min(tilings, key=lambda each: (max(each.total_bytes, most_bytes), each.window_count))
