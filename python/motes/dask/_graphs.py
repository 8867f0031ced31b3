"""Between Dask's collections and the engines' arguments and results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any, Self, TypeAlias
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

import motes
from motes._libraries import NUMPY, Array

DaskArray: TypeAlias = Any


class Lazy:
    """Mixed into an engine's result, the last base, whose fields are then Dask collections."""

    def compute(self, **options: Any) -> Any:
        """The engine's own result, on this machine."""
        return type(self).__bases__[-1](*dask.compute(*parts_of(self).values(), **options))

    def persist(self, **options: Any) -> Self:
        """The same result, computed and left on the workers."""
        return type(self)(*dask.persist(*parts_of(self).values(), **options))

    def __repr__(self) -> str:
        names = (name for name, part in parts_of(self).items() if part is not None)
        return f"{type(self).__name__}({', '.join(names)})"


def parts_of(result: Any) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _layer(
    function: Callable[..., object], calls: Iterable[Sequence[object]], rank: int = 1
) -> tuple[str, Any]:
    """The name and graph of a task for each call, keyed as the chunks of rows of an array."""
    name = f"{function.__name__.strip('_')}-{uuid4().hex}"
    sources = {}

    def argument(value: Any) -> object:
        if type(value) is list:
            return List(*map(argument, value))
        if not isinstance(value, Delayed):
            return DataNode(None, value)
        sources[value.__dask_layers__()] = value
        return TaskRef(value.key)

    layer = {}
    for index, call in enumerate(calls):
        key = (name, index, *[0] * (rank - 1))
        layer[key] = Task(key, function, *map(argument, call))
    return name, HighLevelGraph.from_collections(name, layer, list(sources.values()))


def tasks(function: Callable[..., object], calls: Iterable[Sequence[object]]) -> list[Delayed]:
    """`delayed(function)(*call)` for each, where a call may hold delayed values and lists of them.

    They share one layer. With a layer each, building a graph takes time in the square of its size.
    """
    name, graph = _layer(function, calls)
    return [Delayed(key, graph, layer=name) for key in graph.layers[name]]


def on_host(chunk: Any) -> Array:
    """Chunks may be CuPy's, which refuse to convert themselves."""
    return NUMPY.adopt(chunk.get() if hasattr(chunk, "__cuda_array_interface__") else chunk)


def device_for(array: DaskArray, device: object) -> object:
    """By default, where the chunks live."""
    return "cuda" if device is None and hasattr(array._meta, "__cuda_array_interface__") else device


def require_known(name: str, array: DaskArray, axes: Iterable[int]) -> None:
    if any(np.isnan(array.shape[axis]) for axis in axes):
        raise motes.InvalidArgument(
            f"{name} has chunks of unknown size; call compute_chunk_sizes()"
        )


def as_dask(array: object) -> DaskArray:
    """Dask takes its own collections and NumPy's likes, but not a pandas table or a tensor."""
    is_taken = dask.is_dask_collection(array) or isinstance(getattr(array, "dtype", 0), np.dtype)
    return da.asarray(array if is_taken else on_host(array))


def chunked_by_rows(name: str, array: object, rank: int) -> DaskArray:
    chunked = as_dask(array)
    if chunked.ndim != rank:
        raise motes.InvalidArgument(f"{name} must be {rank}-D, but its shape is {chunked.shape}")
    require_known(name, chunked, range(1, rank))
    return chunked.rechunk(dict.fromkeys(range(1, rank), -1))


def chunks_of(array: DaskArray) -> list[Delayed]:
    """Optimising would drop a persisted array's futures, and the workers would forget its data."""
    return list(array.to_delayed(optimize_graph=False).ravel())


def _joined(chunks: Sequence[Any]) -> Array:
    return np.concatenate([on_host(chunk) for chunk in chunks])


def gathered(array: Any) -> Any:
    """A Dask array as one delayed value. Anything else stays as it is."""
    if not isinstance(array, da.Array):
        return array
    return tasks(_joined, [[chunks_of(chunked_by_rows("an array", array, array.ndim))]])[0]


def _bounds(lengths: Sequence[int]) -> Array:
    return np.cumsum([0, *lengths])


def bounds_of(lengths: Sequence[object]) -> Delayed:
    return tasks(_bounds, [[lengths]])[0]


def row_bounds(array: DaskArray, chunks: Sequence[Delayed]) -> Delayed:
    """Each chunk's first row, and then the number of rows."""
    is_known = not np.isnan(array.shape[0])
    return bounds_of(array.chunks[0] if is_known else tasks(len, zip(chunks)))


def cut_at_segments(
    name: str, array: DaskArray, axis: int, offsets: object
) -> tuple[DaskArray, list[Array]]:
    """Grows each chunk to the end of its last segment. Also returns each chunk's own offsets."""
    require_known(name, array, [axis])
    bounds = on_host(offsets)
    motes.sum(np.empty((array.shape[axis], 0)), offsets=bounds)  # which checks them
    inner = np.searchsorted(bounds, np.cumsum(array.chunks[axis])[:-1])
    cuts = [0, *sorted({*inner.tolist(), len(bounds) - 1} - {0} or {0})]
    runs = [bounds[first : end + 1] - bounds[first] for first, end in pairwise(cuts)]
    return array.rechunk({axis: tuple(int(run[-1]) for run in runs)}), runs


def array_of(
    function: Callable[..., Array],
    calls: Iterable[Sequence[object]],
    lengths: Sequence[float],
    like: Array,
) -> DaskArray:
    """The results of `tasks`, end to end. `like` has their type and their later axes."""
    name, graph = _layer(function, calls, like.ndim)
    chunks = (tuple(lengths), *((extent,) for extent in like.shape[1:]))
    return da.Array(graph, name, chunks, meta=like)


def field_of(
    results: Sequence[Delayed], name: str, lengths: Sequence[float], like: Array
) -> DaskArray:
    return array_of(getattr, ((result, name) for result in results), lengths, like)
