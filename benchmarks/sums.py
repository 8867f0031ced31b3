"""Correctly rounded sums, beside sums that are not, and beside only reading the values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import motes
import numpy as np

from benchmarks.harness import (
    Contest,
    Row,
    native_contest,
    timed,
    timed_natively,
    timed_on_gpu,
    torch_on_gpu,
)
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


def beside_xsum(name: str, seed: int) -> Contest:
    import xsum

    def with_xsum() -> Any:
        total = xsum.xsum_large()
        total.add(values)
        return total.round()

    values = summands(name, LARGE, "float64", seed)
    return Contest(
        lambda: timed(partial(motes.sum, values), float), {"xsum": lambda: timed(with_xsum, float)}
    )


def along_axis(shape: tuple[int, int], axis: int, dtype: str, seed: int) -> Contest:
    values = summands("normal", shape[0] * shape[1], dtype, seed).reshape(shape)
    peer = {"numpy": lambda: timed(partial(np.sum, values, axis))}
    return Contest(lambda: timed(partial(motes.sum, values, axis)), peer)


def beside_torch(shape: tuple[int, ...], axis: int | None, dtype: str, seed: int) -> Contest:
    torch = torch_on_gpu()
    torch.manual_seed(seed)
    values = torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")
    peer = {"torch": lambda: timed_on_gpu(partial(torch.sum, values, axis))}
    return Contest(
        lambda: timed_on_gpu(partial(motes.sum, values, axis)), peer, isolate_peers=False
    )


def in_segments(dtype: str, seed: int) -> Contest:
    torch_on_gpu()
    return native_contest(
        timed_natively("segments", "cuda", summands("normal", 50_000_000, dtype, seed), 50)
    )


def rows() -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        yield Row(f"sum/cpu/read/normal-{dtype}", partial(from_cpp, "normal", dtype, "cpu"), 0.87)
        for name, on_cpu, on_gpu in (("normal", 1, 0.97), ("wide", 0.5, 0.95)):
            yield Row(
                f"sum/cpu/numpy/{name}-{dtype}", partial(beside_numpy, name, dtype, LARGE), on_cpu
            )
            yield Row(f"sum/gpu/{name}-{dtype}", partial(from_cpp, name, dtype, "cuda"), on_gpu)
        yield Row(
            f"sum/gpu/small-{dtype}",
            partial(beside_torch, (2**20,), None, dtype),
            extra_seconds=10e-6,
        )
        yield Row(f"sum/gpu/segments-{dtype}", partial(in_segments, dtype), 1 / 1.5)
        for axis in (0, 1):
            yield Row(
                f"sum/gpu/axis{axis}-{dtype}",
                partial(beside_torch, (2**14, 2**14), axis, dtype),
                1 / 1.5,
            )
            for shape in ((4096, 4096), (4_000_000, 3), (300_000, 50)):
                name = f"sum/cpu/axes/{shape[0]}x{shape[1]}-axis{axis}-{dtype}"
                yield Row(name, partial(along_axis, shape, axis, dtype))
    yield Row("sum/cpu/xsum/normal", partial(beside_xsum, "normal"), 2)
    yield Row("sum/cpu/xsum/wide", partial(beside_xsum, "wide"), 1)
    yield Row(
        "sum/cpu/numpy/100-values",
        partial(beside_numpy, "normal", "float64", 100),
        extra_seconds=2e-6,
    )
