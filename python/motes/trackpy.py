"""trackpy's linking functions, with its signatures and results.

Every subnetwork is solved exactly, whatever its size. So the keywords that pick a strategy, or that
shrink the range to get round trackpy's limits, are accepted and change nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import motes
from motes._libraries import Array

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["link", "link_df", "link_df_iter", "link_iter"]

SearchRange: TypeAlias = float | Sequence[float]

_STRATEGIES = {
    "neighbor_strategy": (None, "KDTree", "BTree"),
    "link_strategy": (None, "auto", "recursive", "nonrecursive", "numba", "hybrid"),
    "dist_func": (None,),
}


@dataclass(slots=True)
class _Track:
    id: int


@dataclass(slots=True)
class _Point:
    """What a predictor is shown of a particle."""

    pos: Array
    t: Any
    track: _Track


class _Options:
    def __init__(
        self,
        *,
        memory: int = 0,
        predictor: Callable[[Any, list[_Point]], Iterable[Array]] | None = None,
        to_eucl: Callable[[Array], Array] | None = None,
        adaptive_stop: float | None = None,
        adaptive_step: float = 0.95,
        device: object = None,
        **strategies: object,
    ) -> None:
        for name, value in strategies.items():
            if name not in _STRATEGIES:
                raise TypeError(f"unexpected keyword argument {name!r}")
            if value not in _STRATEGIES[name]:
                raise ValueError(
                    f"{name}={value!r} is not supported: motes always finds the links of least "
                    "squared Euclidean length"
                )
        self.memory, self.predictor, self.device = memory, predictor, device
        self._to_eucl = to_eucl

    def euclidean(self, coordinates: Array) -> Array:
        return self._to_eucl(coordinates) if self._to_eucl and len(coordinates) else coordinates


class _Stream:
    """A Linker that consults a predictor."""

    def __init__(self, search_range: SearchRange, options: _Options) -> None:
        self._linker = motes.Linker(search_range, options.memory, device=options.device)
        self._options = options
        self._open: dict[int, _Point] = {}
        self._steps = 0

    def step(self, t: Any, coordinates: Array, frame: int | None = None) -> Array:
        options, predicted = self._options, None
        frame = self._steps if frame is None else frame
        self._steps += 1
        if not len(coordinates):  # which the gap in the frame numbers stands for
            return np.empty(0, np.int64)
        if options.predictor is not None and self._open:
            guesses = options.predictor(t, list(self._open.values()))
            predicted = options.euclidean(np.array(list(guesses), np.float64))
        tracks = self._linker.step(options.euclidean(coordinates), frame, predicted).track
        if options.predictor is not None:
            for track, position in zip(tracks.tolist(), np.array(coordinates), strict=True):
                self._open[track] = _Point(position, t, _Track(track))
            self._open = {track: self._open[track] for track in self._linker.sources.track.tolist()}
        return tracks


def _coordinates(table: "DataFrame", pos_columns: Sequence[str] | None) -> Array:
    names = (
        (["z", "y", "x"] if "z" in table else ["y", "x"]) if pos_columns is None else pos_columns
    )
    places = np.column_stack([table[name].to_numpy(np.float64, na_value=np.nan) for name in names])
    if not (finite := np.isfinite(places)).all():  # the engine would count the sorted rows
        row, column = np.argwhere(~finite)[0].tolist()
        raise motes.InvalidArgument(
            f"column {names[column]!r} has {places[row, column]} at index {table.index[row]}; "
            "coordinates must be finite"
        )
    return places


def link_iter(
    coords_iter: Iterable[Any], search_range: SearchRange, **kwargs: Any
) -> Iterator[tuple[Any, list[int]]]:
    """Takes arrays (n, d), or pairs (t, array), and yields (t, particle numbers).

    As in trackpy, each item is the next frame, whatever its t.
    """
    stream = _Stream(search_range, _Options(**kwargs))
    for number, item in enumerate(coords_iter):
        t, coordinates = (number, item) if isinstance(item, np.ndarray) else item
        yield t, stream.step(t, np.asarray(coordinates)).tolist()


def link_df_iter(
    f_iter: Iterable["DataFrame"],
    search_range: SearchRange,
    pos_columns: Sequence[str] | None = None,
    t_column: str = "frame",
    **kwargs: Any,
) -> Iterator["DataFrame"]:
    """Takes a DataFrame for each frame, and yields a copy with a column `particle`."""
    stream = _Stream(search_range, _Options(**kwargs))
    for table in f_iter:
        if len(table):
            tracks = stream.step(table[t_column].iloc[0], _coordinates(table, pos_columns))
        else:
            tracks = stream.step(None, ())
        yield table.assign(particle=tracks)


def link(
    f: "DataFrame",
    search_range: SearchRange,
    pos_columns: Sequence[str] | None = None,
    t_column: str = "frame",
    **kwargs: Any,
) -> "DataFrame":
    """A copy of `f`, sorted by frame, with a column `particle`.

    Args:
        f: A row for each detection.
        search_range: The longest link, or one for each of `pos_columns`.
        pos_columns: By default y and x, after z if there is one.
        t_column: The frame numbers. As in trackpy, fractions are cut off.
        **kwargs: trackpy's `memory`, `predictor` and `to_eucl`, and motes's `device`.

    >>> from pandas import DataFrame
    >>> from motes.trackpy import link
    >>> link(DataFrame({"x": [0, 9, 1], "y": 0, "frame": [0, 0, 1]}), 2).particle.tolist()
    [0, 1, 0]
    """
    options = _Options(**kwargs)
    if f[t_column].dtype.kind not in "iu":
        f = f.astype({t_column: np.int64})
    frames = f[t_column].to_numpy(np.int64)
    if (frames[1:] < frames[:-1]).any():
        order = np.argsort(frames, kind="stable")
        f, frames = f.take(order), frames[order]
    coordinates = _coordinates(f, pos_columns)

    if options.predictor is None or not len(f):
        places = options.euclidean(coordinates)
        tracks = motes.link(
            places, frames, search_range, memory=options.memory, device=options.device
        ).track
    else:
        stream = _Stream(search_range, options)
        numbers, starts = np.unique(frames, return_index=True)
        parts = zip(numbers.tolist(), np.split(coordinates, starts[1:]), strict=True)
        tracks = np.concatenate([stream.step(t, part, t) for t, part in parts])
    linked = f.assign(particle=tracks)
    if linked.index.name == t_column:  # trackpy's analyses cannot sort by a name that is both
        linked = linked.rename_axis(f"{t_column}_index")
    return linked


link_df = link
