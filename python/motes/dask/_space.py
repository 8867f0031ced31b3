"""Cuts space into parts with about equal numbers of points, and says which parts need a point."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from motes._libraries import Array

SAMPLES_PER_PART = 1024


@dataclass
class Frame:
    """Coordinates in which each periodic direction runs from 0 to 1."""

    from_cartesian: Array
    periodic: Array

    @classmethod
    def of(cls, cell: Array | None, periodic: object, dimensions: int) -> Self:
        flags = np.broadcast_to(np.asarray(periodic, bool), dimensions) & (cell is not None)
        basis = np.eye(dimensions)
        if cell is not None and flags.any():
            basis[flags] = (np.diag(cell) if cell.ndim == 1 else cell)[flags]
            # The other cell vectors may be zero, so directions across the periodic ones stand in.
            basis[~flags] = np.linalg.svd(basis[flags])[2][flags.sum() :]
        return cls(np.linalg.inv(basis), flags)

    def places(self, points: Array) -> Array:
        places = points @ self.from_cartesian
        places[:, self.periodic] %= 1
        return places

    def reach(self, radius: float) -> Array:
        return radius * np.linalg.norm(self.from_cartesian, axis=0)

    def with_images(self, places: Array, reach: Array) -> tuple[Array, Array]:
        """Copies the places near a periodic face to beyond the other. Returns their rows too."""
        rows = np.arange(len(places))
        for axis in np.flatnonzero(self.periodic):
            step = np.eye(len(reach))[axis]
            low, high = places[:, axis] <= reach[axis], places[:, axis] >= 1 - reach[axis]
            places = np.concatenate([places, places[low] + step, places[high] - step])
            rows = np.concatenate([rows, rows[low], rows[high]])
        return places, rows


@dataclass
class Cut:
    """A k-d tree, whose leaves are None."""

    axis: int
    at: float
    below: "Cut | None"
    above: "Cut | None"


def cut_up(sample: Array, parts: int, reach: Array) -> Cut | None:
    """Cuts where the halos are thinnest beside the parts."""
    if parts == 1:
        return None
    lower, axis, at = parts // 2, 0, 0.0
    if len(sample):
        spread = np.subtract(*np.quantile(sample, [0.9, 0.1], axis=0))
        axis = int(np.argmax(spread * (reach.min() / reach) if reach.all() else spread))
        at = float(np.quantile(sample[:, axis], lower / parts))
    is_below = sample[:, axis] < at
    return Cut(
        axis,
        at,
        cut_up(sample[is_below], lower, reach),
        cut_up(sample[~is_below], parts - lower, reach),
    )


def route(cut: Cut | None, places: Array, rows: Array, reach: Array) -> Iterator[Array]:
    """For each part in turn, the rows within `reach` of it. With no reach, each is in one part."""
    if cut is None:
        yield rows
        return
    along = places[rows, cut.axis]
    yield from route(cut.below, places, rows[along - reach[cut.axis] < cut.at], reach)
    yield from route(cut.above, places, rows[along + reach[cut.axis] >= cut.at], reach)
