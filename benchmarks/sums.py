"""Correctly rounded sums, beside sums that are not, and beside only reading the values."""

from collections.abc import Iterator
from functools import partial

import motes
import numpy as np

from benchmarks.harness import Contest, Row, native_contest, timed, timed_natively, torch_on_gpu
from benchmarks.workloads import summands

LARGE = 2**28


def from_cpp(name: str, dtype: str, device: str, seed: int) -> Contest:
    if device == "cuda":
        torch_on_gpu()  # before making 2 GB for nothing
    return native_contest(timed_natively("sum", device, summands(name, LARGE, dtype, seed)))


def beside_numpy(name: str, dtype: str, count: int, seed: int) -> Contest:
    values = summands(name, count, dtype, seed)
    numpy_rounding = 1e-2 if dtype == "float32" else 1e-9
    peer = {"numpy": lambda: timed(partial(np.sum, values), float)}
    return Contest(lambda: timed(partial(motes.sum, values), float), peer, numpy_rounding)


def rows() -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        yield Row(f"sum/cpu/read/normal-{dtype}", partial(from_cpp, "normal", dtype, "cpu"), 0.87)
        for name, on_cpu, on_gpu in (("normal", 1, 0.97), ("wide", 0.5, 0.95)):
            yield Row(
                f"sum/cpu/numpy/{name}-{dtype}", partial(beside_numpy, name, dtype, LARGE), on_cpu
            )
            yield Row(f"sum/gpu/{name}-{dtype}", partial(from_cpp, name, dtype, "cuda"), on_gpu)
    yield Row("sum/cpu/numpy/100-values", partial(beside_numpy, "normal", "float64", 100))
