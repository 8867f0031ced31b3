from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

import motes
from motes._sum import summed_axes
from motes.dask._graphs import DaskArray, chunks_of, on_host, runs_of_segments

_MERGED_AT_ONCE = 32


def _total_of(chunk: object, device: object) -> motes.Accumulator:
    return motes.Accumulator().add(chunk, device=device)


def _value_of(total: motes.Accumulator, dtype: object) -> Any:
    return np.asarray(total.value(dtype), dtype)


def _sum_chunk(chunk: Any, **options: Any) -> Any:
    return on_host(motes.sum(chunk, **options))


def _segment_sums(x: DaskArray, axis: int, offsets: Any, **options: Any) -> DaskArray:
    meta = np.empty((0,) * x.ndim, options["dtype"])
    parts = []
    for rows, bounds in runs_of_segments(x.chunks[axis], offsets):
        run = x[(slice(None),) * axis + (rows,)].rechunk({axis: -1})
        chunks = [*run.chunks[:axis], (len(bounds) - 1,), *run.chunks[axis + 1 :]]
        each = partial(_sum_chunk, axis=axis, offsets=bounds, **options)
        parts.append(run.map_blocks(each, chunks=chunks, meta=meta))
    return da.concatenate(parts, axis)


def sum(
    x: object,
    axis: int | Sequence[int] | None = None,
    *,
    offsets: object = None,
    dtype: object = None,
    device: object = None,
) -> DaskArray:
    """`motes.sum` of a Dask array, as a Dask array.

    The sum of everything merges an `Accumulator` from each chunk. Along axes or segments, the array
    is rechunked so that each total's values meet.

    >>> import dask.array as da, motes.dask
    >>> float(motes.dask.sum(da.from_array([1e100, 1.0, -1e100], chunks=1)))
    1.0
    """
    array = da.asarray(x)
    result_type = motes.sum(np.empty(0, array.dtype), dtype=dtype).dtype
    axes = summed_axes(axis, array.ndim, offsets is not None)
    if offsets is not None:
        return _segment_sums(array, axes[0], offsets, dtype=result_type, device=device)
    if len(axes) < array.ndim:
        whole = array.rechunk(
            {number: -1 if number in axes else "auto" for number in range(array.ndim)}
        )
        each = partial(_sum_chunk, axis=axes, dtype=result_type, device=device)
        meta = np.empty((0,) * (array.ndim - len(axes)), result_type)
        return whole.map_blocks(each, drop_axis=axes, meta=meta)

    totals = [delayed(_total_of)(chunk, device) for chunk in chunks_of(array)]
    while len(totals) > 1:
        starts = range(0, len(totals), _MERGED_AT_ONCE)
        totals = [delayed(reduce)(add, totals[start : start + _MERGED_AT_ONCE]) for start in starts]
    return da.from_delayed(delayed(_value_of)(totals[0], result_type), (), result_type)
