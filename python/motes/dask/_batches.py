"""Batches of independent problems, a chunk of them to a task."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

import motes
from motes._libraries import Array
from motes.dask._graphs import (
    DaskArray,
    Lazy,
    chunked_by_rows,
    chunks_of,
    cut_at_segments,
    device_for,
    field_of,
    gathered,
    on_host,
    parts_of,
    require_known,
    row_bounds,
    tasks,
)


class LazyAssignment(Lazy, motes.Assignment):
    pass


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    """A task's error counts from its own first item, so this says which that is."""
    try:
        yield
    except (motes.InvalidArgument, motes.Infeasible) as error:
        raise type(error)(f"{where}: {error}") from None


def _assign_chunk(
    cost: Any, sizes: Any, index: int, bounds: Array, options: dict[str, Any]
) -> motes.Assignment:
    with _blaming(f"counting from item {bounds[index]}"):
        parts = parts_of(motes.assign(cost, sizes=sizes, **options)).values()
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
) -> LazyAssignment:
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
        require_known("cost", batch, [0])
        if (given := chunked_by_rows("sizes", sizes, 2)).shape != (len(batch), 2):
            raise motes.InvalidArgument(
                f"sizes must have shape ({len(batch)}, 2), not {given.shape}"
            )
        shapes = chunks_of(given.rechunk({0: batch.chunks[0]}))
    chunks, options["device"] = chunks_of(batch), device
    bounds = row_bounds(batch, chunks)
    solved = tasks(
        _assign_chunk, ((chunk, shapes[i], i, bounds, options) for i, chunk in enumerate(chunks))
    )
    return LazyAssignment(
        **{
            name: None if like is None else field_of(solved, name, batch.chunks[0], like)
            for name, like in parts_of(empty).items()
        }
    )


def _find_in_event(
    hits: Any, layers: Any, detector: motes.Detector | None, where: str, options: dict[str, Any]
) -> motes.Tracks:
    if isinstance(hits, str | os.PathLike):
        from motes.files.events import read_event
        from motes.files.source import Source

        where = os.fspath(hits)
        event = read_event(Source(where))
        hits, layers = event.hits, event.layers
    labels = None if layers is None else on_host(layers)
    with _blaming(where):
        return motes.find_tracks(on_host(hits), labels, detector=detector, **options)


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

    special: dict[str, Any] = {
        "offsets": joined("offsets", "hits", 1),
        "hits": joined("hits", "labels"),
        "labels": joined("labels", "qopt"),
        "set_offsets": joined("set_offsets", "qopt", 1),
        "stray_hits": sum(part.stray_hits for part in parts),
    }
    plain: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in parts_of(parts[0]).keys() - special
    }
    return motes.Tracks(**special, **plain)


def _find_in_batch(
    hits: DaskArray, layers: Any, offsets: object, detector: Delayed | None, options: dict[str, Any]
) -> Delayed:
    if detector is None:
        detector = delayed(motes.Detector.from_hits)(gathered(hits), gathered(layers))
    hits, runs = cut_at_segments("events", hits, 0, offsets)
    firsts = np.cumsum([0, *(len(run) - 1 for run in runs[:-1])])
    calls = (
        (chunk, None, detector, f"in the chunk from event {first}", {**options, "offsets": run})
        for chunk, first, run in zip(chunks_of(hits), firsts, runs, strict=True)
    )
    return tasks(_as_batch, [[tasks(_find_in_event, calls)]])[0]


def find_tracks(
    events: Iterable[object] | os.PathLike[str] | DaskArray,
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
            for one delayed `Tracks`, one event, or with `offsets` a Dask array of all their hits.
        layers: Labels for the hits, in the same form. A file brings its own.
        detector: Without it, each event of a list learns its own. A Dask array is then gathered on
            one worker, to learn from.
        offsets: (events + 1,), the bounds of the events in a Dask array.
        device: Where the workers compute.
        **options: The other keywords of `motes.find_tracks`.
    """
    motes.find_tracks(np.empty((0, 3)), detector=detector, **options)  # which checks them
    shared = delayed(detector, traverse=False) if detector is not None else None
    options["device"] = device_for(events, device) if isinstance(events, da.Array) else device

    def find(hits: object, labels: object, where: str) -> Delayed:
        return delayed(_find_in_event)(gathered(hits), gathered(labels), shared, where, options)

    if offsets is not None:
        return _find_in_batch(
            chunked_by_rows("events", events, 2), layers, offsets, shared, options
        )
    if isinstance(events, str | os.PathLike | Delayed) or getattr(events, "ndim", 0) == 2:
        return find(events, layers, "the event")
    items = list(events)
    labels = [None] * len(items) if layers is None else list(layers)
    if len(labels) != len(items):
        raise motes.InvalidArgument(f"layers has {len(labels)} items for {len(items)} events")
    return [find(item, labels[i], f"event {i}") for i, item in enumerate(items)]
