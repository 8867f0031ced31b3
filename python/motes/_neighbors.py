"""All pairs within a radius."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from motes import _motes
from motes._arrays import Argument, Caller, common_float_type, optional, whole
from motes._gradients import attach_gradients, needs_gradients
from motes._libraries import Array


@dataclass(slots=True, repr=False, eq=False)
class Neighbors:
    """Row i is entries ``offsets[i]:offsets[i + 1]``. Fields not asked for are None."""

    offsets: Array
    """(rows + 1,), int64."""
    indices: Array
    """(pairs,), int32: the row in `points` of each neighbour."""
    shifts: Array | None
    """(pairs, d), int32, with a cell: vector = points[j] - points[i] + shift @ cell."""
    distances: Array | None
    vectors: Array | None
    overflow: Array
    """Whether the list was cut short at `capacity`. With a capacity, a scalar array."""
    required: Array | None
    """With a capacity, the one that the whole list needs; -1 if a GPU met bad input."""
    first_row: int
    """The query of row 0. Nonzero only in blocks."""

    def pairs(self) -> Array:
        """The list as an int64 array (2, pairs) of i and j. Padding gives -1 in both."""
        indices = Argument("indices", self.indices)
        caller = Caller(indices, None)
        offsets = caller.lend_indices("offsets", self.offsets)
        return caller.receive(
            _motes.neighbor_pairs(
                offsets, caller.lend(indices, "int32"), self.first_row, caller.setting
            )
        )

    def __repr__(self) -> str:
        return f"Neighbors({self.offsets.shape[0] - 1:,} rows, {self.indices.shape[0]:,} entries)"


@dataclass(slots=True, repr=False, eq=False)
class Nearest:
    """A row for each query, nearest first, with ties by index."""

    indices: Array
    """(queries, k), int32."""
    distances: Array
    shifts: Array | None
    """(queries, k, d), with a cell, in which every periodic image counts as a point."""

    def __repr__(self) -> str:
        return f"Nearest({self.indices.shape[1]} for each of {self.indices.shape[0]:,} queries)"


class NearestOptions(TypedDict, total=False):
    queries: object
    cell: object
    periodic: bool | Sequence[bool]
    offsets: object
    query_offsets: object
    device: object


class CountOptions(NearestOptions, total=False):
    half: bool


class ListOptions(CountOptions, total=False):
    sort: bool
    distances: bool
    vectors: bool


class StepOptions(TypedDict, total=False):
    periodic: bool | Sequence[bool]
    offsets: object
    half: bool
    sort: bool
    distances: bool
    vectors: bool
    capacity: int | None
    device: object


def periodic_bits(periodic: Any, shape: Sequence[int] | None) -> int:
    """A bit for each axis. `shape` is that of the points, if it is known."""
    every_axis = 0xFF
    if periodic is True or np.ndim(periodic) == 0:
        return every_axis if periodic else 0
    if shape is not None and (len(periodic),) != tuple(shape[1:]):
        raise _motes.InvalidArgument(
            f"periodic has {len(periodic)} flags, but points has shape {tuple(shape)}"
        )
    return sum(1 << axis for axis, flag in enumerate(periodic) if flag) & every_axis


def _known(options: Mapping[str, object], accepted: type) -> Any:
    if unknown := options.keys() - accepted.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return options


class _Search:
    """The arguments of a search, ready for the extension."""

    __slots__ = ("arguments", "caller", "inputs")

    def __init__(
        self,
        points: object,
        radius: Any,
        queries: object = None,
        cell: object = None,
        periodic: bool | Sequence[bool] = True,
        offsets: object = None,
        query_offsets: object = None,
        half: bool = False,
        sort: bool = False,
        distances: bool = False,
        vectors: bool = False,
        capacity: int | None = None,
        device: object = None,
    ) -> None:
        cloud, asking = Argument("points", points), optional("queries", queries)
        radii = (
            None
            if isinstance(radius, float | int) or np.ndim(radius) == 0
            else Argument("radius", radius)
        )
        dtype = common_float_type(cloud, asking)
        self.caller = caller = Caller(cloud, device)
        self.inputs = (points, queries, cell, offsets)
        self.arguments = (
            caller.lend(cloud, dtype),
            float(radius) if radii is None else 0.0,
            caller.lend(radii, dtype),
            caller.lend(asking, dtype),
            caller.lend(optional("cell", cell), dtype),
            periodic_bits(periodic, cloud.array.shape),
            caller.lend_indices("offsets", offsets),
            caller.lend_indices("query_offsets", query_offsets),
            bool(half),
            bool(sort),
            bool(distances),
            bool(vectors),
            None if capacity is None else whole("capacity", capacity, 63),
        )

    def result(self, found: tuple[int, tuple[Array, ...]]) -> Neighbors:
        fields = [*self.caller.receive_all(found[1]), found[0]]
        result = Neighbors(*fields)
        if result.overflow is None:
            result.overflow = False
        if (result.distances is not None or result.vectors is not None) and needs_gradients(
            *self.inputs[:3]
        ):
            attach_gradients(result, *self.inputs)
        return result


def neighbors(
    points: object,
    radius: object,
    *,
    queries: object = None,
    cell: object = None,
    periodic: bool | Sequence[bool] = True,
    offsets: object = None,
    query_offsets: object = None,
    half: bool = False,
    sort: bool = False,
    distances: bool = False,
    vectors: bool = False,
    capacity: int | None = None,
    device: object = None,
) -> Neighbors:
    """For each point, every other one no farther away than `radius`.

    Args:
        points: (n, d).
        radius: A number, or (rows,) with one for each query.
        queries: (m, d), to search round instead of the points themselves.
        cell: (d,) edges, (d, d) with the cell vectors as rows, or (sets, d, d).
        periodic: Whether the cell repeats: one flag, or one for each cell vector.
        offsets: (sets + 1,), the bounds of independent systems in `points`.
        query_offsets: The same for `queries`.
        half: List each pair once.
        sort: Order each row by index and shift, which makes it the same on every device.
        distances: Also return the distances. In PyTorch they, and the vectors, are differentiable.
        vectors: Also return the vector from i to j.
        capacity: Give the per-pair arrays this length, padded with index -1. A GPU call then does
            not wait, and can be captured in a CUDA graph.
        device: Where to compute. By default, where `points` lives.

    >>> motes.neighbors([[0.0, 0.0], [0.5, 0.0], [2.0, 0.0]], 1.0).pairs().tolist()
    [[0, 1], [1, 0]]
    """
    search = _Search(
        points,
        radius,
        queries,
        cell,
        periodic,
        offsets,
        query_offsets,
        half,
        sort,
        distances,
        vectors,
        capacity,
        device,
    )
    return search.result(_motes.neighbors(search.arguments, search.caller.setting))


def count_neighbors(points: object, radius: object, **options: Unpack[CountOptions]) -> Array:
    """The length of each row of `neighbors`, as int64, with no pair stored.

    >>> motes.count_neighbors([[0.0], [0.5], [1.25]], 1.0).tolist()
    [1, 2, 1]
    """
    search = _Search(points, radius, **_known(options, CountOptions))
    return search.caller.receive(_motes.count_neighbors(search.arguments, search.caller.setting))


def nearest(points: object, k: int, **options: Unpack[NearestOptions]) -> Nearest:
    """Exactly the `k` nearest points to each query. Without `queries`, a point leaves itself out.

    >>> motes.nearest([[0.0], [1.0], [3.0]], 2).indices.tolist()
    [[1, 2], [0, 2], [1, 0]]
    """
    search = _Search(points, 0.0, **_known(options, NearestOptions))
    return Nearest(
        *search.caller.receive_all(
            _motes.nearest(search.arguments, whole("k", k), search.caller.setting)
        )
    )


def neighbor_blocks(
    points: object, radius: object, *, max_pairs: int, **options: Unpack[ListOptions]
) -> Iterator[Neighbors]:
    """Yields `neighbors` in runs of rows, each with at most `max_pairs` entries.

    A longer row is a block of its own. The inputs must not change until the last block is taken.

    >>> [block.first_row for block in motes.neighbor_blocks([[0.0]] * 4, 1.0, max_pairs=6)]
    [0, 2]
    """
    search = _Search(points, radius, **_known(options, ListOptions))
    blocks = _motes.NeighborBlocks(
        search.arguments, whole("max_pairs", max_pairs, 63), search.caller.setting
    )
    return (
        search.result(found) for found in iter(lambda: blocks.next(search.caller.setting), None)
    )


class NeighborList:
    """`neighbors` for time stepping, with the same keywords but `queries`.

    It keeps its grid until a point has moved more than half the `skin`, or the cell has changed,
    and reuses the memory of results that you have dropped.

    >>> stepper = motes.NeighborList(1.0, skin=0.2, half=True)
    >>> stepper.update([[0.0], [1.05]]), stepper.update([[0.0], [0.99]]), stepper.rebuilds
    (Neighbors(2 rows, 0 entries), Neighbors(2 rows, 1 entries), 1)
    """

    def __init__(self, radius: float, skin: float = 0.0, **options: Unpack[StepOptions]) -> None:
        self._native = _motes.NeighborList(float(radius), float(skin))
        self._radius, self._skin, self._options = radius, skin, _known(options, StepOptions)
        self._lock = threading.Lock()

    @property
    def rebuilds(self) -> int:
        """How many updates have built a new grid."""
        return self._native.rebuilds

    def update(self, points: object, cell: object = None) -> Neighbors:
        """Exactly the pairs within the radius now."""
        search = _Search(points, self._radius, cell=cell, **self._options)
        with self._lock:
            return search.result(self._native.update(search.arguments, search.caller.setting))

    def __repr__(self) -> str:
        return f"NeighborList(radius={self._radius}, skin={self._skin}, {self.rebuilds} rebuilds)"
