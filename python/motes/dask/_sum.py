import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import motes
from motes._libraries import Array
from motes._sum import summed_axes
from motes.dask._graphs import DaskArray, as_dask, cut_at_segments, on_host

_MERGED_AT_ONCE = 32
# With fewer values in a chunk for each total, moving them costs less than an accumulator does.
_WORTH_AN_ACCUMULATOR = 4096


def _accumulators(
    chunk: Any, axis: Sequence[int], keepdims: bool, device: object, computing_meta: bool = False
) -> Array:
    if computing_meta:  # Dask's trial call, on the client
        return chunk
    shape = [1 if number in axis else extent for number, extent in enumerate(chunk.shape)]
    totals = np.empty(shape, object)
    for place in np.ndindex(*shape):
        run = tuple(slice(None) if number in axis else i for number, i in enumerate(place))
        totals[place] = motes.Accumulator().add(chunk[run], device=device)
    return totals


def _merged(totals: Array, axis: tuple[int, ...], keepdims: bool) -> Array:
    return np.asarray(totals.sum(axis, keepdims=keepdims))


def _values(totals: Array, axis: tuple[int, ...], keepdims: bool, result_type: Any) -> Array:
    merged = _merged(totals, axis, keepdims)
    values = [total.value(result_type) for total in merged.flat]
    return np.array(values, result_type).reshape(merged.shape)


def _sum_chunk(chunk: Any, offsets: Array = None, *, options: dict[str, Any]) -> Array:
    return on_host(motes.sum(chunk, offsets=offsets, **options))


def _by_segments(x: DaskArray, axis: int, offsets: object, each: object, meta: Array) -> DaskArray:
    x, runs = cut_at_segments("x", x, axis, offsets)
    bounds = da.from_array(np.concatenate(runs), (tuple(map(len, runs)),), name=False)
    counts = {axis: tuple(len(run) - 1 for run in runs)}
    axes = tuple(range(x.ndim))
    return da.blockwise(
        each, axes, x, axes, bounds, (axis,), adjust_chunks=counts, align_arrays=False, meta=meta
    )


def _has_long_runs(x: DaskArray, axes: Sequence[int]) -> bool:
    """Whether totals span chunks, each with many of their values or an unknown number."""
    chunks = math.prod(x.numblocks[axis] for axis in axes)
    length = math.prod(x.shape[axis] for axis in axes)
    return chunks > 1 and not length < _WORTH_AN_ACCUMULATOR * chunks


def sum(
    x: object,
    axis: int | Sequence[int] | None = None,
    *,
    offsets: object = None,
    dtype: object = None,
    device: object = None,
) -> DaskArray:
    """`motes.sum` of a Dask array, as a Dask array.

    Long totals merge an `Accumulator` from each chunk. For short ones, and for segments, the array
    is rechunked so that each total's values meet.

    >>> import dask.array as da, motes.dask
    >>> float(motes.dask.sum(da.from_array([1e100, 1.0, -1e100], chunks=1)))
    1.0
    """
    array = as_dask(x)
    result_type = motes.sum(np.empty(0, array.dtype), dtype=dtype).dtype
    axes = summed_axes(axis, array.ndim, offsets is not None)
    if array.size == 0:  # which Dask cannot rechunk
        nothing = np.empty(array.shape, array.dtype)
        return da.asarray(motes.sum(nothing, axis, offsets=offsets, dtype=dtype))
    each = partial(_sum_chunk, options={"axis": axes, "dtype": result_type, "device": device})
    if offsets is not None:
        return _by_segments(array, axes[0], offsets, each, np.empty((0,) * array.ndim, result_type))

    meta = np.empty((0,) * (array.ndim - len(axes)), result_type)
    if 0 < len(axes) == array.ndim or _has_long_runs(array, axes):
        return da.reduction(
            array,
            partial(_accumulators, device=device),
            partial(_values, result_type=result_type),
            tuple(axes),
            combine=_merged,
            split_every=_MERGED_AT_ONCE,
            dtype=result_type,
            name="sum",
            meta=meta,
        )
    split: dict[int, object] = {number: -1 for number in axes if array.numblocks[number] > 1}
    if split and not math.isnan(array.size):
        split = dict.fromkeys(range(array.ndim), "auto") | dict.fromkeys(axes, -1)
    return array.rechunk(split).map_blocks(each, drop_axis=axes, meta=meta)
