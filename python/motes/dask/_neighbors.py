"""Chunks send their points to the parts of space that need them, and get their rows back.

A part searches its own points and their halo, in their original coordinates and order, so it finds
just what one machine would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

import motes
from motes._arrays import Argument
from motes._libraries import Array
from motes.dask._exchange import Mail, exchanged
from motes.dask._graphs import (
    DaskArray,
    Lazy,
    array_of,
    bounds_of,
    chunked_by_rows,
    chunks_of,
    device_for,
    field_of,
    on_host,
    row_bounds,
    tasks,
)
from motes.dask._space import SAMPLES_PER_PART, Cut, Frame, cut_up, route

_PER_PAIR = ("indices", "shifts", "distances", "vectors")


class LazyNeighbors(Lazy, motes.Neighbors):
    pass


@dataclass
class _Partition:
    frame: Frame
    reach: Array
    cuts: Cut | None


class _Parcel(NamedTuple):
    """What one chunk sends to one part."""

    points: Array
    rows: Array
    is_owned: Array


class _Rows(NamedTuple):
    """Some rows of the list, each whole."""

    rows: Array
    counts: Array
    indices: Array | None = None
    shifts: Array | None = None
    distances: Array | None = None
    vectors: Array | None = None

    def taken(self, chosen: Array, starts: Array) -> "_Rows":
        """`starts` is where each row's entries begin."""
        counts = self.counts[chosen]
        if self.indices is None:
            return _Rows(self.rows[chosen], counts)
        entries = np.repeat(starts[chosen] - _starts(counts), counts)
        entries += np.arange(len(entries))
        per_pair = (None if column is None else column.take(entries, 0) for column in self[2:])
        return _Rows(self.rows[chosen], counts, *per_pair)


def _starts(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def _survey(chunk: Any, index: int, bounds: Array) -> tuple[Array, float]:
    """A sample of the points, and their largest magnitude."""
    points, first_row = on_host(chunk), bounds[index]
    if not (finite := np.isfinite(points)).all():
        row, column = np.argwhere(~finite)[0]
        raise motes.InvalidArgument(
            f"points has {points[row, column]} at row {first_row + row}, column {column}; "
            "coordinates must be finite"
        )
    share = SAMPLES_PER_PART * (len(bounds) - 1) / max(bounds[-1], 1)
    chosen = np.random.default_rng(index).random(len(points)) < share
    return points[chosen].astype(np.float64), float(np.abs(points, dtype=np.float64).max(initial=0))


def _partition(
    surveys: Sequence[tuple[Array, float]], frame: Frame, radius: float, float_type: str
) -> _Partition:
    samples, magnitudes = zip(*surveys, strict=True)
    # Wider than the radius by far more than the distance test, or the frame, can round. In open
    # space they round only differences, so there a far origin or a stray point costs nothing.
    size, limits = radius, np.finfo(float_type)
    if frame.periodic.any():
        size += max(magnitudes) + np.abs(np.linalg.inv(frame.from_cartesian)[frame.periodic]).sum()
    slack = 16 * len(frame.periodic) * float(limits.eps) * size + float(limits.tiny)
    reach = frame.reach(radius + slack)
    sample = frame.places(np.concatenate(samples))
    return _Partition(frame, reach, cut_up(sample, len(surveys), reach))


def _send(chunk: Any, index: int, bounds: Array, partition: _Partition) -> Mail:
    points, reach = on_host(chunk), partition.reach
    places, origins = partition.frame.with_images(partition.frame.places(points), reach)
    owners = np.empty(len(points), np.int32)
    for part, own in enumerate(route(partition.cuts, places, np.arange(len(points)), 0 * reach)):
        owners[own] = part
    parcels = []
    for part, near in enumerate(route(partition.cuts, places, np.arange(len(places)), reach)):
        rows = np.sort(origins[near], kind="stable")
        rows = rows[np.diff(rows, prepend=-1) > 0]
        parcels.append(_Parcel(points[rows], bounds[index] + rows, owners[rows] == part))
    return Mail(parcels)


def _search(mail: Mail, radius: float, index_type: Any, options: dict[str, Any]) -> Mail:
    """The rows for each chunk. Without an `index_type` they are only counted."""
    parcels: list[_Parcel] = mail.parcels
    points = np.concatenate([parcel.points for parcel in parcels])
    rows = np.concatenate([parcel.rows for parcel in parcels])
    if index_type is None:
        found = _Rows(rows, motes.count_neighbors(points, radius, **options))
    else:
        if rows.max(initial=0) > np.iinfo(index_type).max:
            raise motes.InvalidArgument("points has over 2**31 rows; call compute_chunk_sizes()")
        near = motes.neighbors(points, radius, **options)
        indices = rows.astype(index_type).take(near.indices)
        found = _Rows(
            rows, np.diff(near.offsets), indices, near.shifts, near.distances, near.vectors
        )
    starts = _starts(found.counts)
    firsts = _starts([len(parcel.rows) for parcel in parcels])
    return Mail(
        [
            found.taken(first + np.flatnonzero(parcel.is_owned), starts)
            for parcel, first in zip(parcels, firsts, strict=True)
        ]
    )


def _in_order(mail: Mail) -> _Rows:
    columns = zip(*mail.parcels, strict=True)
    joined = _Rows(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))
    return joined.taken(np.argsort(joined.rows, kind="stable"), _starts(joined.counts))


def _pair_count(found: _Rows) -> int:
    return int(found.counts.sum())


def _offsets(found: _Rows, index: int, bounds: Array) -> Array:
    """The rows' ends. The first chunk also has the zero before them."""
    return np.cumsum(np.append(bounds[index], found.counts))[index > 0 :]


def _rows_by_chunk(
    points: DaskArray, radius: float, index_type: type | None, options: dict[str, Any]
) -> list[Delayed]:
    chunks = chunks_of(points)
    bounds = row_bounds(points, chunks)
    frame = Frame.of(options["cell"], options["periodic"], points.shape[1])
    float_type = Argument("points", np.empty(0, points.dtype)).float_type
    surveys = tasks(_survey, ((chunk, i, bounds) for i, chunk in enumerate(chunks)))
    (partition,) = tasks(_partition, [(surveys, frame, radius, float_type)])
    sent = tasks(_send, ((chunk, i, bounds, partition) for i, chunk in enumerate(chunks)))
    found = tasks(_search, ((mail, radius, index_type, options) for mail in exchanged(sent)))
    return tasks(_in_order, zip(exchanged(found)))


def _prepared(
    points: object, radius: float, cell: object, **options: Any
) -> tuple[DaskArray, dict[str, Any], motes.Neighbors]:
    """Also returns the list of no points, which checks the options and shows the result's types."""
    cloud = chunked_by_rows("points", points, 2)
    if np.ndim(radius) != 0:
        raise motes.InvalidArgument("radius must be one number on Dask")
    device = device_for(cloud, options.pop("device"))
    options["cell"] = None if cell is None else on_host(cell).astype(np.float64)
    if np.ndim(options["cell"]) > 2:
        raise motes.InvalidArgument("cell must have shape (d,) or (d, d) on Dask")
    empty = motes.neighbors(np.empty((0, cloud.shape[1]), cloud.dtype), radius, **options)
    return cloud, {**options, "device": device}, empty


def count_neighbors(
    points: object,
    radius: float,
    *,
    cell: object = None,
    periodic: bool | Sequence[bool] = True,
    half: bool = False,
    device: object = None,
) -> DaskArray:
    """`motes.count_neighbors` of points (n, d), chunked as they are."""
    cloud, options, _ = _prepared(points, radius, cell, periodic=periodic, half=half, device=device)
    rows = _rows_by_chunk(cloud, float(radius), None, options)
    return field_of(rows, "counts", cloud.chunks[0], np.empty(0, np.int64))


def neighbors(
    points: object,
    radius: float,
    *,
    cell: object = None,
    periodic: bool | Sequence[bool] = True,
    half: bool = False,
    sort: bool = False,
    distances: bool = False,
    vectors: bool = False,
    device: object = None,
) -> LazyNeighbors:
    """`motes.neighbors` of points (n, d). A chunk of the result has the rows of a chunk of points.

    >>> import dask.array as da, motes.dask
    >>> points = da.from_array([[0.0], [5.0], [0.5], [5.5]], chunks=2)
    >>> motes.dask.neighbors(points, 1.0).compute().indices.tolist()
    [2, 3, 0, 1]
    """
    contents = {"half": half, "sort": sort, "distances": distances, "vectors": vectors}
    cloud, options, empty = _prepared(
        points, radius, cell, periodic=periodic, device=device, **contents
    )
    index_type = np.int64 if cloud.shape[0] >= 2**31 else np.int32
    empty.indices = np.empty(0, index_type)
    rows = _rows_by_chunk(cloud, float(radius), index_type, options)
    likes = {name: getattr(empty, name) for name in _PER_PAIR}
    columns: dict[str, Any] = {
        name: None if like is None else field_of(rows, name, [np.nan] * len(rows), like)
        for name, like in likes.items()
    }
    # Dask's own cumsum goes wrong after an empty chunk.
    bounds = bounds_of(tasks(_pair_count, zip(rows)))
    lengths = [cloud.chunks[0][0] + 1, *cloud.chunks[0][1:]]
    calls = ((own, i, bounds) for i, own in enumerate(rows))
    offsets = array_of(_offsets, calls, lengths, empty.offsets[:0])
    return LazyNeighbors(offsets=offsets, overflow=False, required=None, first_row=0, **columns)
