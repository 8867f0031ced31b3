"""Detections into trajectories."""

import sys
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motes import _motes
from motes._arrays import Argument, Caller, common_float_type, optional, whole
from motes._libraries import Array
from motes._neighbors import periodic_bits

# With this share of its links flagged, Brownian motion has about one link in ten wrong.
_TOO_MANY_FLAGGED = 0.3
_FEWEST_LINKS_TO_JUDGE = 50


class CrowdingWarning(UserWarning):
    """The detections lie too close together, for how far they move, to be linked reliably."""


@dataclass(slots=True, repr=False, eq=False)
class Links:
    """An entry for each row of the positions."""

    track: Array
    """int64, numbered from 0 by first frame and then by row."""
    ambiguous: Array
    """Whether the link into the row had a close rival."""
    link_count: int
    ambiguous_count: int

    def __repr__(self) -> str:
        sizes = f"{self.track.shape[0]:,} detections, {self.link_count:,} links"
        return f"Links({sizes}, {self.ambiguous_count:,} ambiguous)"


@dataclass(slots=True, repr=False, eq=False)
class LinkSources:
    """Where the open tracks were last seen: the last frame's points in order, then older ones."""

    positions: Array
    track: Array
    frame: Array

    def __repr__(self) -> str:
        return f"LinkSources({self.track.shape[0]:,} open tracks)"


def _rules(search_range: Any, memory: int, cell: object, periodic: object) -> tuple[object, ...]:
    def on_host(name: str, value: object) -> Array:
        return np.array(Argument(name, value).array.tolist(), np.float64)

    lengths = on_host("search_range", search_range)
    if lengths.ndim > 1:
        raise _motes.InvalidArgument("search_range must be a number, or one for each axis")
    box = None if cell is None else on_host("cell", cell)
    shape = None if box is None or box.ndim == 0 else (0, box.shape[-1])
    flags = periodic_bits(periodic, shape)
    return lengths.ravel().tolist(), lengths.ndim == 1, whole("memory", memory, 53), box, flags


def _is_too_dense(links: int, ambiguous: int) -> bool:
    if links < _FEWEST_LINKS_TO_JUDGE or ambiguous < _TOO_MANY_FLAGGED * links:
        return False
    level = 1  # of the first caller outside the package, however many layers lie between
    while sys._getframe(level - 1).f_globals.get("__name__", "").startswith("motes."):
        level += 1
    warnings.warn(
        f"{ambiguous / links:.0%} of the links have a close rival, so many are likely wrong: "
        "the detections are too dense for how far they move between frames",
        CrowdingWarning,
        stacklevel=level,
    )
    return True


def _frame_numbers(name: str, frames: object) -> Argument:
    """Tables often hold whole numbers as floats."""
    given = Argument(name, frames)
    if given.is_integer:
        return given
    values = given.array
    if not bool(((values == values.round()) & (abs(values) < 2.0**53)).all()):
        raise _motes.InvalidArgument(f"{name} must hold whole numbers")
    return Argument(name, given.library.contiguous(values, "int64"))


def link(
    positions: object,
    frames: object,
    search_range: float | Sequence[float],
    *,
    memory: int = 0,
    cell: object = None,
    periodic: bool | Sequence[bool] = True,
    device: object = None,
) -> Links:
    """Joins detections into tracks.

    In each frame it minimises the sum of the links' squared lengths, plus ``search_range**2`` for
    each track that is left without a link. It warns if the data are too dense to trust.

    Args:
        positions: (n, d), in any order.
        frames: (n,), whole numbers. One that is absent counts as an empty frame.
        search_range: The longest link, or (d,) for the half-axes of an ellipsoid.
        memory: For how many frames a track may be missing.
        cell: A periodic cell: (d,) edges, or (d, d) with the cell vectors as rows.
        periodic: Whether the cell repeats: one flag, or one for each cell vector.
        device: Where to compute. By default, where `positions` lives.

    >>> motes.link([[0.0], [5.0], [5.5], [0.5], [9.0]], [0, 0, 1, 1, 1], 1.0).track.tolist()
    [0, 1, 1, 0, 2]
    """
    points = Argument("positions", positions)
    caller = Caller(points, device)
    arrays, links, ambiguous = _motes.link(
        caller.lend(points, points.float_type),
        caller.lend(_frame_numbers("frames", frames), "int64"),
        _rules(search_range, memory, cell, periodic),
        caller.setting,
    )
    _is_too_dense(links, ambiguous)
    track, flags = caller.receive_all(arrays)
    return Links(track, flags, links, ambiguous)


class Linker:
    """`link`, a frame at a time, in memory that does not grow with the number of frames.

    >>> linker = motes.Linker(1.0, memory=1)
    >>> [linker.step(frame).track.tolist() for frame in ([[0.0], [5.0]], [[5.5]], [[6.0], [0.5]])]
    [[0, 1], [1], [1, 0]]
    """

    def __init__(
        self,
        search_range: float | Sequence[float],
        memory: int = 0,
        *,
        cell: object = None,
        periodic: bool | Sequence[bool] = True,
        device: object = None,
    ) -> None:
        self._native = _motes.Linker(_rules(search_range, memory, cell, periodic))
        self._description = f"Linker(search_range={search_range}, memory={memory})"
        self._device = device
        self._last = Argument("positions", np.empty((0, 0)))
        self._links = self._ambiguous = 0
        self._has_warned = False
        self._lock = threading.Lock()

    def step(
        self, positions: object, frame: float | None = None, predicted: object = None
    ) -> Links:
        """Links one frame.

        Args:
            positions: (n, d).
            frame: By default, one after the last. Frames must rise.
            predicted: Where to look for each of the last frame's points, or for each of `sources`.
        """
        points, expected = Argument("positions", positions), optional("predicted", predicted)
        dtype = common_float_type(points, expected)
        if frame is not None and not isinstance(frame, int):
            frame = _frame_numbers("frame", frame).array.item()
        caller = Caller(points, self._device)
        with self._lock:
            arrays, links, ambiguous = self._native.step(
                caller.lend(points, dtype),
                None if frame is None else whole("frame", frame, 53),
                caller.lend(expected, dtype),
                caller.setting,
            )
            self._last = points
            self._links += links
            self._ambiguous += ambiguous
        self._has_warned = self._has_warned or _is_too_dense(self._links, self._ambiguous)
        track, flags = caller.receive_all(arrays)
        return Links(track, flags, links, ambiguous)

    @property
    def sources(self) -> LinkSources:
        """The tracks that the next frame can continue, for predicting where they will be."""
        with self._lock:
            caller = Caller(self._last, None)
            return LinkSources(*caller.receive_all(self._native.sources(caller.setting)))

    def __repr__(self) -> str:
        return self._description
