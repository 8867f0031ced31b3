"""Correctly rounded sums."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from motes import _motes
from motes._arrays import Argument, Caller, optional
from motes._libraries import NUMPY, Array, Library

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_COMPUTED = ("float32", "float64", "int64", "uint64")
# Up to this many values, setting a call up takes longer than adding them.
_FEW = 4096
# A NumPy array that must be converted or gathered goes in pieces that stay in the cache.
_PIECE = 2**17
_SCALAR_TYPES = {np.dtype(kind): kind for kind in (np.float32, np.float64)}


def type_name(dtype: Any) -> str:
    """The name of a result's type, given as any of the array libraries would."""
    text = str(dtype).removeprefix("torch.")
    name = text if text in _FLOATS else np.dtype(text if text in _INTEGERS else dtype).name
    if name not in _FLOATS and name not in _INTEGERS:
        raise TypeError(f"dtype must be a float or integer type of at most 64 bits, not {name}")
    return name


def _computed_type(name: str) -> str:
    return name if name in _FLOATS or name == "uint64" else "int64"


def _narrowed(library: Library, totals: Array, name: str) -> Array:
    """The extension has rounded floats already, so only an integer can fail to fit."""
    if name in _INTEGERS and 0 not in totals.shape:
        limits = np.iinfo(name)
        if not limits.min <= int(totals.min()) <= int(totals.max()) <= limits.max:
            raise _motes.Overflow(f"a sum does not fit in {name}")
    return library.contiguous(totals, name)


def _goes_in_pieces(values: Argument) -> bool:
    x = values.array
    if values.library is not NUMPY or x.size <= 4 * _PIECE:
        return False
    is_dense = x.transpose(np.argsort(x.strides)).flags.f_contiguous
    return not (is_dense and x.flags.aligned and x.dtype == values.summand_type)


def summed_axes(axis: int | Sequence[int] | None, rank: int, has_offsets: bool) -> list[int]:
    if axis is None and not has_offsets:
        return list(range(rank))
    given = [0] if axis is None else axis if isinstance(axis, Sequence) else [axis]
    numbers = [operator.index(number) for number in given]
    if not all(-rank <= number < rank for number in numbers):
        raise _motes.InvalidArgument(f"axis {axis or 0} does not exist in {rank} dimensions")
    axes = [number % rank for number in numbers]
    if len(set(axes)) < len(axes):
        raise _motes.InvalidArgument(f"axis {axis} names an axis twice")
    if has_offsets and len(axes) != 1:
        raise _motes.InvalidArgument(f"offsets cut one axis, not {len(axes)}")
    return axes


def _arrange(values: Argument, summed: list[int]) -> tuple[list[int], list[int]]:
    """Puts the axes in the order of memory, with the summed ones side by side.

    Returns the other axes that come before them, and after.
    """
    strides = values.library.strides(values.array)
    in_memory = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
    end = max((place + 1 for place, axis in enumerate(in_memory) if axis in summed), default=0)
    before, after = [axis for axis in in_memory[:end] if axis not in summed], in_memory[end:]
    order = [*before, *(axis for axis in in_memory if axis in summed), *after]
    if order != sorted(order):
        values.array = values.library.permuted(values.array, order)
    return before, after


def sum(
    x: object,
    axis: int | Sequence[int] | None = None,
    *,
    offsets: object = None,
    dtype: object = None,
    device: object = None,
) -> Array:
    """Exact sums, each rounded once, to nearest with ties to even.

    A result has the same bits for any order of the values, any number of threads and any device.

    Args:
        x: Floats or integers, of any shape.
        axis: The axis or axes to sum. By default all, or with `offsets` the first.
        offsets: (segments + 1,), which cut the axis into runs that each get a total.
        dtype: The result's type. By default that of `x`, or int64 for integers. A total that does
            not fit an integer type raises `Overflow`.
        device: Where to compute. By default, where `x` lives.

    >>> float(motes.sum([1e308, 1e308, -1e308]))
    1e+308
    >>> motes.sum([[1, 2], [3, 4], [5, 6]], offsets=[0, 2, 3]).tolist()
    [[4, 6], [5, 6]]
    """
    is_whole = axis is None and offsets is None
    if is_whole and type(x) is np.ndarray and dtype is None and device is None and x.size <= _FEW:
        scalar, flags = _SCALAR_TYPES.get(x.dtype), x.flags
        if scalar is not None and flags.c_contiguous and flags.aligned:
            return scalar(_motes.sum_of_few(x))

    values = Argument("x", x)
    name = _computed_type(values.dtype) if dtype is None else type_name(dtype)
    if not is_whole:
        return _sum_along(values, axis, optional("offsets", offsets), name, device)
    library = values.library
    if (name in _FLOATS or values.is_integer) and _goes_in_pieces(values):
        return np.dtype(name).type(Accumulator().add(x, device=device).value(name))
    flat = values.array = library.flat(values.array)
    total = _totals(values, (1, flat.shape[0], 1), None, name, [], device)
    return total[()] if library is NUMPY else total


def _sum_along(
    values: Argument,
    axis: int | Sequence[int] | None,
    bounds: Argument | None,
    name: str,
    device: object,
) -> Array:
    library, extents = values.library, values.array.shape
    summed = summed_axes(axis, len(extents), bounds is not None)
    before, after = _arrange(values, summed)
    layout = [math.prod([extents[axis] for axis in part]) for part in (before, summed, after)]
    order = [*before, *(summed if bounds else ()), *after]
    segments = math.prod(bounds.array.shape) - 1 if bounds else 0
    shape = [segments if axis in summed else extents[axis] for axis in order]
    totals = _totals(values, layout, bounds, name, shape, device)
    if order != sorted(order):
        totals = library.permuted(totals, [order.index(axis) for axis in sorted(order)])
    return totals[()] if library is NUMPY else totals


def _totals(
    values: Argument,
    layout: Sequence[int],
    bounds: Argument | None,
    name: str,
    shape: list[int],
    device: object,
) -> Array:
    """Sums the middle axis of `layout`, into an array of that `shape` and type `name`."""
    caller = Caller(values, device)
    outer, length, inner = layout
    found = _motes.sum(
        caller.lend(values, values.summand_type),
        outer,
        length,
        inner,
        caller.lend(bounds, "int64"),
        _computed_type(name),
        shape,
        caller.setting,
    )
    totals = caller.receive_wide(found) if name == "float64" else caller.receive(found)
    return totals if name in _COMPUTED else _narrowed(caller.library, totals, name)


class Accumulator:
    """An exact running total. Any split and order of the same values gives the same bits.

    >>> first, second = motes.Accumulator().add([1e100, 1.0]), motes.Accumulator().add([-1e100])
    >>> float((first + second).value())
    1.0
    """

    __slots__ = ("_native",)

    def __init__(self) -> None:
        self._native = _motes.Accumulator()

    def add(self, x: object, *, device: object = None) -> Self:
        """Adds all of `x`, from any device, and returns the accumulator."""
        values = Argument("x", x)
        caller, dtype = Caller(values, device), values.summand_type
        pieces: Iterable[Array]
        if _goes_in_pieces(values):
            flags: Any = ["external_loop", "buffered"]
            pieces = np.nditer(values.array, flags, op_dtypes=[dtype], buffersize=_PIECE)
        else:
            pieces = [values.library.flat(values.array)]
        total = _motes.Accumulator()  # so that an interrupted call adds nothing
        for piece in pieces:
            values.array = piece
            total.merge(_motes.Accumulator.of(caller.lend(values, dtype), caller.setting))
        self._native.merge(total)
        return self

    def value(self, dtype: object = np.float64) -> Any:
        """The total, rounded once, as a NumPy scalar. An integer type needs a whole total."""
        name = type_name(dtype)
        total = self._native.value(_computed_type(name))
        if name == "bfloat16":  # which NumPy lacks, and float32 holds exactly
            return np.float32(total)
        return _narrowed(NUMPY, np.asarray(total), name)[()]

    def to_bytes(self) -> bytes:
        """A versioned form of a few bytes, which C++ reads too."""
        return self._native.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        total = cls()
        total._native = _motes.Accumulator.from_bytes(bytes(data))
        return total

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        total = Accumulator()
        total._native.merge(self._native)
        total._native.merge(other._native)
        return total

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Accumulator) and self.to_bytes() == other.to_bytes()

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Accumulator({float(self.value())!r})"


def _restored(data: bytes) -> Accumulator:
    """Stored pickles call this by its name and module."""
    return Accumulator.from_bytes(data)
