"""Batches of independent problems, a chunk of them to a task."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

import motes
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
    runs_of_segments,
)


def _assign_chunk(
    cost: Any, sizes: Any, first_item: int, options: dict[str, Any]
) -> motes.Assignment:
    try:
        found = motes.assign(cost, sizes=sizes, **options)
    except (motes.InvalidArgument, motes.Infeasible) as error:
        raise type(error)(f"counting from item {first_item}: {error}") from None
    parts = (getattr(found, field.name) for field in fields(found))
    return motes.Assignment(*(None if part is None else on_host(part) for part in parts))


def assign(
    cost: object,
    *,
    maximize: bool = False,
    partial: bool = False,
    cost_limit: float | None = None,
    sizes: object = None,
    check: bool = True,
    device: object = None,
) -> Lazy:
    """`motes.assign` of a batch (items, n, m), chunked by items.

    >>> import dask.array as da, motes.dask
    >>> costs = da.from_array([[[1, 5], [5, 1]], [[5, 2], [2, 5]]], chunks=1)
    >>> motes.dask.assign(costs).total.compute().tolist()
    [2, 4]
    """
    batch = chunked_by_rows("cost", cost, 3)
    options: dict[str, Any] = {
        "maximize": maximize,
        "partial": partial,
        "cost_limit": cost_limit,
        "check": check,
    }
    empty = motes.assign(np.empty((0, *batch.shape[1:]), batch.dtype), **options)
    shapes = [None] * batch.numblocks[0]
    if sizes is not None:
        if (given := chunked_by_rows("sizes", sizes, 2)).shape != (len(batch), 2):
            raise motes.InvalidArgument(
                f"sizes must have shape ({len(batch)}, 2), not {given.shape}"
            )
        shapes = chunks_of(given.rechunk({0: batch.chunks[0]}))
    solved = [
        delayed(_assign_chunk)(chunk, shape, first, {**options, "device": device})
        for chunk, shape, first in zip(chunks_of(batch), shapes, first_rows(batch), strict=True)
    ]
    likes = {field.name: getattr(empty, field.name) for field in fields(empty)}
    return Lazy(
        motes.Assignment,
        **{
            name: field_of(solved, name, batch.chunks[0], like)
            for name, like in likes.items()
            if like is not None
        },
    )


def _find_in_event(
    hits: Any, layers: Any, detector: motes.Detector | None, options: dict[str, Any]
) -> motes.Tracks:
    if isinstance(hits, str | os.PathLike):
        from motes.files.events import read_event
        from motes.files.source import Source

        event = read_event(Source(os.fspath(hits)))
        hits, layers = event.hits, event.layers
    return motes.find_tracks(on_host(hits), layers, detector=detector, **options)


def _as_batch(parts: Sequence[motes.Tracks]) -> motes.Tracks:
    """Joins the results of batches."""

    def joined(name: str, by: str, skip: int = 0) -> Any:
        """Each part's numbers go on from the lengths of the earlier parts' `by`."""
        firsts = np.cumsum([0, *(len(getattr(part, by)) for part in parts[:-1])])
        numbers = [getattr(part, name)[skip:] for part in parts]
        shifted = [
            np.where(own >= 0, own + first, own) for own, first in zip(numbers, firsts, strict=True)
        ]
        return np.concatenate([np.zeros(skip, np.int64), *shifted])

    special = {
        "offsets": joined("offsets", "hits", 1),
        "hits": joined("hits", "labels"),
        "labels": joined("labels", "qopt"),
        "set_offsets": joined("set_offsets", "qopt", 1),
        "stray_hits": sum(part.stray_hits for part in parts),
    }
    plain = (field.name for field in fields(motes.Tracks) if field.name not in special)
    return motes.Tracks(
        **special,
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in plain},
    )


def find_tracks(
    events: Iterable[object] | DaskArray,
    layers: Any = None,
    *,
    detector: motes.Detector | None = None,
    offsets: object = None,
    device: object = None,
    **options: Any,
) -> list[Delayed] | Delayed:
    """`motes.find_tracks` of many events, with the same keywords.

    Args:
        events: Arrays (n, 3), delayed arrays or paths of files, for a list of delayed `Tracks`. Or,
            with `offsets`, one Dask array of all their hits, for one delayed `Tracks`.
        layers: Labels for the hits, in the same form. A file brings its own.
        detector: Without it, each event of a list learns its own. A Dask array is then gathered on
            one worker, to learn from.
        offsets: (events + 1,), the bounds of the events in a Dask array.
        device: Where the workers compute.
        **options: The other keywords of `motes.find_tracks`.
    """
    motes.find_tracks(np.empty((0, 3)), detector=detector, **options)  # which checks them
    shared = delayed(detector, traverse=False) if detector is not None else None
    if offsets is None and not isinstance(events, da.Array):
        items = list(events)
        labels = [None] * len(items) if layers is None else layers
        return [
            delayed(_find_in_event)(item, own, shared, {**options, "device": device})
            for item, own in zip(items, labels, strict=True)
        ]
    hits = chunked_by_rows("events", events, 2)
    options["device"] = device_for(hits, device)
    if offsets is None:
        return delayed(_find_in_event)(hits, layers, shared, options)
    if shared is None:
        shared = delayed(motes.Detector.from_hits)(hits, layers)
    parts = [
        delayed(_find_in_event)(hits[rows], None, shared, {**options, "offsets": bounds})
        for rows, bounds in runs_of_segments(hits.chunks[0], offsets)
    ]
    return delayed(_as_batch)(parts)
