"""Carries arrays to the extension and results back, converting only where nothing is lost."""

from collections.abc import Iterable
from typing import Any

from motes._libraries import Array, library_of
from motes._motes import InvalidArgument
from motes._runtime import progress_listener

_SINGLE = ("float32", "float16", "bfloat16")
_SMALL_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32")
_INTEGERS = (*_SMALL_INTEGERS, "uint32", "int64", "uint64")
_SUMMAND_TYPES = {
    **dict.fromkeys(_SINGLE, "float32"),
    **dict.fromkeys(_SMALL_INTEGERS, "int32"),
    **dict.fromkeys(("uint32", "int64"), "int64"),
    "uint64": "uint64",
    "float64": "float64",
}


class Argument:
    """An array, or something array-like, and the name to blame it by."""

    __slots__ = ("array", "dtype", "library", "name")

    def __init__(self, name: str, value: object) -> None:
        self.name = name
        self.library = library_of(value)
        self.array = self.library.adopt(value)
        self.dtype = self.library.dtype_of(self.array)
        if self.dtype not in _SUMMAND_TYPES:
            raise TypeError(f"{name} must hold real numbers of at most 64 bits, not {self.dtype}")

    @property
    def is_integer(self) -> bool:
        return self.dtype in _INTEGERS

    @property
    def float_type(self) -> str:
        return "float32" if self.dtype in _SINGLE else "float64"

    @property
    def cost_type(self) -> str:
        return "int64" if self.dtype == "uint64" else self.summand_type

    @property
    def summand_type(self) -> str:
        return _SUMMAND_TYPES[self.dtype]

    def as_type(self, dtype: str) -> Array:
        if self.dtype != dtype and 0 not in self.array.shape:
            self._require_fit(dtype)
        return self.library.contiguous(self.array, dtype)

    def _require_fit(self, dtype: str) -> None:
        if dtype in _INTEGERS and not self.is_integer:
            raise TypeError(f"{self.name} must hold integers, not {self.dtype}")
        bits = {"float64": 53, "int32": 31, "int64": 63}.get(dtype)
        if bits is None or self.dtype not in ("int64", "uint64"):
            return
        # PyTorch has few operations on uint64, and in int64 what does not fit turns negative.
        signed = self.library.contiguous(self.array, "int64")
        least, most = int(signed.min()), int(signed.max())
        if max(most, -least) > 2**bits - (dtype != "float64") or (
            self.dtype == "uint64" and least < 0
        ):
            raise InvalidArgument(
                f"{self.name} has integers beyond 2**{bits}, which {dtype} cannot hold"
            )


def whole(name: str, value: Any, bits: int = 31) -> int:
    """An argument that must be an integer, as one that the extension can take."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if abs(number := int(value)) >> bits:
        raise InvalidArgument(f"{name} must be below 2**{bits}, not {number}")
    return number


def optional(name: str, value: object) -> Argument | None:
    return None if value is None else Argument(name, value)


def common_float_type(first: Argument, second: Argument | None) -> str:
    return "float64" if second is not None and second.float_type == "float64" else first.float_type


class Caller:
    """One call into the extension. Its main input decides the stream and the results' kind."""

    __slots__ = ("library", "like", "setting", "stream")

    def __init__(self, main: Argument, device: object) -> None:
        self.library = main.library
        self.like = main.array
        self.stream, allocate = main.library.queue_of(main.array)
        self.setting = (
            None if device is None else str(device),
            self.stream,
            allocate,
            progress_listener.get(),
        )

    def lend(self, argument: Argument | None, dtype: str) -> Any:
        if argument is None:
            return None
        other_stream = None if argument.library is self.library else self.stream
        return argument.library.lend(argument.as_type(dtype), other_stream)

    def lend_indices(self, name: str, value: object) -> Any:
        return None if value is None else self.lend(Argument(name, value), "int64")

    def receive(self, result: Array) -> Array:
        return None if result is None else self.library.receive(result, self.like)

    def receive_all(self, results: Iterable[Array]) -> list[Array]:
        return [
            None if result is None else self.library.receive(result, self.like)
            for result in results
        ]

    def receive_wide(self, result: Array) -> Array:
        return None if result is None else self.library.receive_wide(result, self.like)
