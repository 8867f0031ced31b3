"""Chunks send their points to the parts of space that need them, and get their rows back.

A part searches its own points and their halo, in their original coordinates and order, so it finds
just what one machine would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

import motes
from motes._libraries import Array
from motes.dask._graphs import (
    DaskArray,
    Delayed,
    Lazy,
    chunked_by_rows,
    chunks_of,
    device_for,
    field_of,
    first_rows,
    on_host,
)
from motes.dask._space import Cut, Frame, cut_up, route

_SAMPLES_PER_PART = 1024
_PER_PAIR = ("indices", "shifts", "distances", "vectors")


@dataclass
class _Partition:
    frame: Frame
    reach: Array
    cuts: Cut | None


@dataclass
class _Parcel:
    """What one chunk sends to one part."""

    points: Array
    rows: Array
    is_owned: Array


@dataclass
class _Rows:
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
        taken = _Rows(self.rows[chosen], counts)
        if self.indices is not None:
            entries = np.repeat(starts[chosen] - _starts(counts), counts)
            entries += np.arange(len(entries))
            for name in _PER_PAIR:
                if (column := getattr(self, name)) is not None:
                    setattr(taken, name, column.take(entries, axis=0))
        return taken


def _starts(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def _survey(chunk: Any, first_row: int, share: float) -> tuple[Array, float]:
    """A sample of the points, and their largest magnitude."""
    points = on_host(chunk)
    if not (finite := np.isfinite(points)).all():
        row, column = np.argwhere(~finite)[0]
        raise motes.InvalidArgument(
            f"points has {points[row, column]} at row {first_row + row}, column {column}; "
            "coordinates must be finite"
        )
    chosen = np.random.default_rng(first_row).random(len(points)) < share
    return points[chosen].astype(np.float64), float(np.abs(points, dtype=np.float64).max(initial=0))


def _partition(
    surveys: Sequence[tuple[Array, float]], frame: Frame, radius: float, epsilon: float
) -> _Partition:
    samples, magnitudes = zip(*surveys, strict=True)
    # Wider than the radius by far more than the distance test, or the frame, can round.
    size = (
        max(magnitudes) + radius + np.abs(np.linalg.inv(frame.from_cartesian)[frame.periodic]).sum()
    )
    reach = frame.reach(radius + 16 * len(frame.periodic) * epsilon * size)
    sample = frame.places(np.concatenate(samples))
    return _Partition(frame, reach, cut_up(sample, len(surveys), reach))


def _send(chunk: Any, first_row: int, partition: _Partition) -> list[_Parcel]:
    points, reach = on_host(chunk), partition.reach
    places, origins = partition.frame.with_images(partition.frame.places(points), reach)
    owned = route(partition.cuts, places, np.arange(len(points)), 0 * reach)
    needed = route(partition.cuts, places, np.arange(len(places)), reach)
    parcels = []
    for own, near in zip(owned, needed, strict=True):
        rows = np.unique(origins[near])
        parcels.append(
            _Parcel(points[rows], first_row + rows, np.isin(rows, own, assume_unique=True))
        )
    return parcels


def _search(
    parcels: Sequence[_Parcel], radius: float, index_type: type | None, options: dict[str, Any]
) -> list[_Rows]:
    """The rows for each chunk. Without an `index_type` they are only counted."""
    points = np.concatenate([parcel.points for parcel in parcels])
    rows = np.concatenate([parcel.rows for parcel in parcels])
    if index_type is None:
        found = _Rows(rows, motes.count_neighbors(points, radius, **options))
    else:
        near = motes.neighbors(points, radius, **options)
        indices = rows.astype(index_type)[near.indices]
        found = _Rows(
            rows, np.diff(near.offsets), indices, near.shifts, near.distances, near.vectors
        )
    starts = _starts(found.counts)
    firsts = _starts([len(parcel.rows) for parcel in parcels])
    return [
        found.taken(first + np.flatnonzero(parcel.is_owned), starts)
        for parcel, first in zip(parcels, firsts, strict=True)
    ]


def _in_order(pieces: Sequence[_Rows]) -> _Rows:
    columns = zip(*(vars(piece).values() for piece in pieces), strict=True)
    joined = _Rows(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))
    return joined.taken(np.argsort(joined.rows, kind="stable"), _starts(joined.counts))


def _rows_by_chunk(
    points: DaskArray, radius: float, index_type: type | None, options: dict[str, Any]
) -> list[Delayed]:
    chunks, firsts = chunks_of(points), first_rows(points)
    count = len(chunks)
    share = _SAMPLES_PER_PART * count / max(len(points), 1)
    frame = Frame.of(options["cell"], options["periodic"], points.shape[1])
    epsilon = np.finfo(np.float32 if points.dtype.itemsize <= 4 else np.float64).eps
    surveys = [
        delayed(_survey)(chunk, first, share) for chunk, first in zip(chunks, firsts, strict=True)
    ]
    partition = delayed(_partition)(surveys, frame, radius, float(epsilon))
    sent = [
        delayed(_send, nout=count)(chunk, first, partition)
        for chunk, first in zip(chunks, firsts, strict=True)
    ]
    found = [
        delayed(_search, nout=count)(list(parcels), radius, index_type, options)
        for parcels in zip(*sent, strict=True)
    ]
    return [delayed(_in_order)(list(pieces)) for pieces in zip(*found, strict=True)]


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
) -> Lazy:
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
    index_type = np.int32 if len(cloud) < 2**31 else np.int64
    empty.indices = np.empty(0, index_type)
    rows = _rows_by_chunk(cloud, float(radius), index_type, options)
    counts = field_of(rows, "counts", cloud.chunks[0], empty.offsets)
    columns = {
        name: field_of(rows, name, [np.nan] * len(rows), like)
        for name in _PER_PAIR
        if (like := getattr(empty, name)) is not None
    }
    offsets = da.concatenate([np.zeros(1, np.int64), counts.cumsum(axis=0)])
    return Lazy(motes.Neighbors, offsets=offsets, overflow=False, first_row=0, **columns)
