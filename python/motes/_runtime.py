"""Devices, threads, memory and progress."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import threadpoolctl

from motes import _motes

progress_listener: ContextVar[Callable[[float], object] | None] = ContextVar(
    "progress", default=None
)


def devices() -> list[str]:
    """The devices that can be used, such as ``["cpu", "cuda:0"]``."""
    return _motes.devices()


def why_no_gpu() -> str | None:
    """Why `devices` lists no GPU, or None if it lists one."""
    return _motes.why_no_gpu() or None


def instruction_set() -> str:
    """What the CPU back ends run: "avx512", "avx2" or "baseline". MOTES_ISA overrides it."""
    return _motes.instruction_set()


def get_threads() -> int:
    """The number of CPU threads that a call may use."""
    return _motes.get_threads()


def set_threads(n: int) -> None:
    """Sets the number of CPU threads for the whole process. Results never depend on it."""
    _motes.set_threads(operator.index(n))


def release_cached_memory() -> None:
    """Gives back the host and GPU memory that motes keeps for later calls."""
    _motes.release_cached_memory()


@contextmanager
def progress(listener: Callable[[float], object]) -> Iterator[None]:
    """Inside this block, long calls tell `listener` about 20 times a second what share is done.

    >>> with motes.progress(lambda share: print(f"{share:.0%}")):
    ...     total = motes.sum([1.0, 2.0])
    """
    token = progress_listener.set(listener)
    try:
        yield
    finally:
        progress_listener.reset(token)


class _ThreadController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "motes"
    filename_prefixes = ("_motes",)
    check_symbols = ("motes_get_threads",)

    def get_num_threads(self) -> int:
        return get_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_threads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_ThreadController)
