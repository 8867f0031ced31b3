"""What differs between NumPy, PyTorch, CuPy and JAX. None is imported until its arrays come."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from motes import _motes

Array: TypeAlias = Any
"""An array of the caller's kind."""

Allocate: TypeAlias = Callable[[tuple[int, ...], str], tuple[Array, int] | None]
"""Makes a GPU array of a shape and dtype, with its address. Gives None if memory is short."""

LEGACY_STREAM = 1  # DLPack's name for CUDA's stream 0


class Library:
    """NumPy, and the default for anything that follows its conventions."""

    def adopt(self, x: object) -> Array:
        if type(x) is np.ndarray:
            return x
        if isinstance(x, np.ma.MaskedArray) and x.mask.any():
            raise _motes.InvalidArgument(
                "masked arrays are not supported; fill or drop what is masked"
            )
        if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
            return np.from_dlpack(x)
        return np.asarray(x)

    def dtype_of(self, x: Array) -> str:
        return _numpy_name(x.dtype)

    def is_contiguous(self, x: Array) -> bool:
        return bool(x.flags.c_contiguous)

    def contiguous(self, x: Array, dtype: str) -> Array:
        x = np.asarray(x, dtype, order="C")
        return x if x.flags.aligned else x.copy()

    def flat(self, x: Array) -> Array:
        """The elements in any order, without a copy where that is possible."""
        return x.ravel("K")

    def strides(self, x: Array) -> Sequence[int]:
        return tuple(x.strides)

    def permuted(self, x: Array, axes: Sequence[int]) -> Array:
        return x.transpose(axes)

    def queue_of(self, x: Array) -> tuple[int, Allocate | None]:
        """The stream that `x` is being worked on in, and the allocator of its device."""
        return 0, None

    def lend(self, x: Array, other_stream: int | None) -> object:
        """`x` for the extension. With `other_stream`, that stream first waits for its values."""
        return x

    def receive(self, result: Array, like: Array) -> Array:
        """A result of the extension as this library's kind, on the device of `like`."""
        return result

    def receive_wide(self, result: Array, like: Array) -> Array:
        """The same for a result that must keep all of its 64 bits."""
        return self.receive(result, like)


@cache
def _numpy_name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # which takes microseconds


@cache
def _torch_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


class Torch(Library):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.to_dlpack = self.torch.utils.dlpack.to_dlpack
        # The public `current_stream` takes 5 µs to build an object round the same number.
        self.raw_stream = getattr(self.torch._C, "_cuda_getCurrentRawStream", self._public_stream)
        self.allocator = cache(self._allocator)

    def _public_stream(self, index: int) -> int:
        return int(self.torch.cuda.current_stream(index).cuda_stream)

    def _allocator(self, index: int) -> Allocate:
        torch, device = self.torch, self.torch.device("cuda", index)

        def allocate(shape: tuple[int, ...], dtype: str) -> tuple[Array, int] | None:
            try:
                # PyTorch parses the shape a third sooner as a keyword.
                made = torch.empty(size=shape, dtype=getattr(torch, dtype), device=device)
            except torch.OutOfMemoryError:
                return None
            return made, made.data_ptr()

        return allocate

    def adopt(self, x: Any) -> Array:
        return x.detach() if x.requires_grad else x

    def dtype_of(self, x: Array) -> str:
        return _torch_name(x.dtype)

    def is_contiguous(self, x: Array) -> bool:
        return bool(x.is_contiguous())

    def contiguous(self, x: Array, dtype: str) -> Array:
        wanted = getattr(self.torch, dtype)
        if x.dtype is wanted and x.is_contiguous() and not x.is_neg():
            return x
        return x.to(wanted).resolve_neg().contiguous()

    def flat(self, x: Array) -> Array:
        return (
            x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).reshape(-1)
            if x.ndim != 1
            else x
        )

    def strides(self, x: Array) -> Sequence[int]:
        return tuple(x.stride())

    def permuted(self, x: Array, axes: Sequence[int]) -> Array:
        return x.permute(axes)

    def queue_of(self, x: Array) -> tuple[int, Allocate | None]:
        if not x.is_cuda:
            return 0, None
        index = x.get_device()
        return self.raw_stream(index), self.allocator(index)

    def lend(self, x: Array, other_stream: int | None) -> object:
        if other_stream is not None and x.is_cuda:
            return x.__dlpack__(stream=other_stream or LEGACY_STREAM)
        return self.to_dlpack(x)

    def receive(self, result: Array, like: Array) -> Array:
        return self.torch.from_numpy(result) if type(result) is np.ndarray else result


class CuPy(Library):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def adopt(self, x: object) -> Array:
        return x

    def contiguous(self, x: Array, dtype: str) -> Array:
        with x.device:
            return x.astype(dtype, order="C", copy=False)

    def flat(self, x: Array) -> Array:
        return (x.T if x.flags.f_contiguous else x).ravel()

    def queue_of(self, x: Array) -> tuple[int, Allocate | None]:
        def allocate(shape: tuple[int, ...], dtype: str) -> tuple[Array, int] | None:
            try:
                with x.device:
                    made = self.cupy.empty(shape, dtype)
            except self.cupy.cuda.memory.OutOfMemoryError:
                return None
            return made, made.data.ptr

        return self.cupy.cuda.get_current_stream(x.device.id).ptr, allocate

    def lend(self, x: Array, other_stream: int | None) -> object:
        no_wait = -1
        with x.device:
            return x.__dlpack__(
                stream=no_wait if other_stream is None else other_stream or LEGACY_STREAM
            )


class Jax(Library):
    """JAX lends no stream or allocator, so calls run on stream 0 and are waited for."""

    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def _with_64_bits(self) -> AbstractContextManager[object]:
        return self.jax.enable_x64(True)  # type: ignore[no-any-return]

    def adopt(self, x: object) -> Array:
        if isinstance(x, self.jax.core.Tracer):
            raise TypeError(
                "motes cannot be traced; call it outside jit, or through jax.pure_callback"
            )
        return x

    def is_contiguous(self, x: Array) -> bool:
        return True

    def contiguous(self, x: Array, dtype: str) -> Array:
        if x.dtype == dtype:
            return x
        with self._with_64_bits():
            return x.astype(dtype)

    def flat(self, x: Array) -> Array:
        return x if x.ndim == 1 else x.ravel()

    def strides(self, x: Array) -> Sequence[int]:
        return range(x.ndim, 0, -1)

    def lend(self, x: Array, other_stream: int | None) -> object:
        return x.block_until_ready().__dlpack__()

    def _import(self, result: Array) -> Array:
        if type(result) is not np.ndarray:
            _motes.synchronize(result.__dlpack_device__()[1])
        with self._with_64_bits():
            return self.jax.dlpack.from_dlpack(result)

    def receive(self, result: Array, like: Array) -> Array:
        array = self._import(result)
        if self.jax.config.jax_enable_x64 or array.dtype.itemsize < 8:
            return array
        with self._with_64_bits():
            if array.dtype.kind == "f":
                return array.astype("float32")
            if array.size > 0 and int(abs(array).max()) >= 2**31:
                raise OverflowError("the result needs 64-bit integers; turn jax_enable_x64 on")
            return array.astype("int32")

    def receive_wide(self, result: Array, like: Array) -> Array:
        array = self._import(result)
        return array if self.jax.config.jax_enable_x64 else np.asarray(array)


class OtherGpuLibrary(Library):
    """Any other DLPack producer on a GPU. Its arrays must need no conversion."""

    def adopt(self, x: object) -> Array:
        return x

    def dtype_of(self, x: Array) -> str:
        return str(x.dtype).rpartition(".")[2]

    def is_contiguous(self, x: Array) -> bool:
        return True

    def contiguous(self, x: Array, dtype: str) -> Array:
        return x

    def flat(self, x: Array) -> Array:
        return x if len(x.shape) == 1 else x.reshape((-1,))

    def strides(self, x: Array) -> Sequence[int]:
        return range(len(x.shape), 0, -1)

    def permuted(self, x: Array, axes: Sequence[int]) -> Array:
        return x.__array_namespace__().permute_dims(x, tuple(axes))

    def lend(self, x: Array, other_stream: int | None) -> object:
        return x.__dlpack__(stream=other_stream or LEGACY_STREAM)

    def receive(self, result: Array, like: Array) -> Array:
        _motes.synchronize(result.__dlpack_device__()[1])
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        return result


NUMPY = Library()


@cache
def _library_for(kind: type) -> Library | None:
    known = {"torch": Torch, "cupy": CuPy, "cupyx": CuPy, "jax": Jax, "jaxlib": Jax}
    for ancestor in kind.__mro__:
        if made := known.get(ancestor.__module__.partition(".")[0]):
            return made()
    return NUMPY if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack_device__") else None


def library_of(x: Any) -> Library:
    dlpack_cuda = 2
    kind: type = type(x)
    return _library_for(kind) or (
        OtherGpuLibrary() if x.__dlpack_device__()[0] == dlpack_cuda else NUMPY
    )
