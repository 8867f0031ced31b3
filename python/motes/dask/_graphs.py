"""Between Dask's collections and the engines' arguments and results."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np

import motes
from motes._libraries import Array

Delayed: TypeAlias = Any
DaskArray: TypeAlias = Any


class Lazy:
    """Stands for an engine's result, with Dask arrays as its fields."""

    def __init__(self, kind: type, **parts: object) -> None:
        self._kind = kind
        self._names = [field.name for field in fields(kind)]
        vars(self).update(dict.fromkeys(self._names), **parts)

    def compute(self, **options: Any) -> Any:
        """The whole result, on this machine."""
        return self._kind(*dask.compute(*self._parts(), **options))

    def persist(self, **options: Any) -> "Lazy":
        """The same result, computed and left on the workers."""
        kept = dask.persist(*self._parts(), **options)
        return Lazy(self._kind, **dict(zip(self._names, kept, strict=True)))

    def _parts(self) -> list[object]:
        return [getattr(self, name) for name in self._names]

    def __repr__(self) -> str:
        return f"Lazy({self._kind.__name__})"


def on_host(chunk: Any) -> Array:
    """Chunks may be CuPy's, which refuse to convert themselves."""
    return np.asarray(chunk.get() if hasattr(chunk, "__cuda_array_interface__") else chunk)


def device_for(array: DaskArray, device: object) -> object:
    """By default, where the chunks live."""
    return "cuda" if device is None and hasattr(array._meta, "__cuda_array_interface__") else device


def chunked_by_rows(name: str, array: object, rank: int) -> DaskArray:
    chunked = da.asarray(array)
    if chunked.ndim != rank:
        raise motes.InvalidArgument(f"{name} must be {rank}-D, but its shape is {chunked.shape}")
    if np.isnan(chunked.shape).any():
        raise motes.InvalidArgument(
            f"{name} has chunks of unknown size; call compute_chunk_sizes()"
        )
    return chunked.rechunk(dict.fromkeys(range(1, rank), -1))


def chunks_of(array: DaskArray) -> list[Delayed]:
    return list(array.to_delayed().ravel())


def first_rows(array: DaskArray) -> list[int]:
    return np.cumsum([0, *array.chunks[0][:-1]]).tolist()  # type: ignore[no-any-return]


def runs_of_segments(lengths: Sequence[int], offsets: object) -> list[tuple[slice, Array]]:
    """Grows each chunk to the end of its last segment. Returns its rows, and its own offsets."""
    bounds = on_host(offsets)
    motes.sum(np.empty((sum(lengths), 0)), offsets=bounds)  # which checks them
    inner = np.searchsorted(bounds, np.cumsum(lengths)[:-1])
    cuts = [0, *sorted({*inner.tolist(), len(bounds) - 1} - {0} or {0})]
    return [
        (slice(int(bounds[first]), int(bounds[end])), bounds[first : end + 1] - bounds[first])
        for first, end in pairwise(cuts)
    ]


def field_of(
    results: Sequence[Delayed], name: str, lengths: Sequence[float], like: Array
) -> DaskArray:
    """One field of a result for each chunk, end to end. `like` has its type and its later axes."""
    return da.concatenate(
        [
            da.from_delayed(getattr(result, name), (length, *like.shape[1:]), like.dtype)
            for result, length in zip(results, lengths, strict=True)
        ]
    )
