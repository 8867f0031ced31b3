"""Hough peaks of ATLAS hits, from C++, beside the dense accumulator that the tests use."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Contest, Row, data_file, native_contest, timed_natively


def contest(file: str, device: str, seed: int) -> Contest:
    hits = np.loadtxt(data_file(f"hough/{file}"), usecols=(0, 1, 2), dtype=np.float32)
    return native_contest(timed_natively("hough", device, hits))


def rows() -> Iterator[Row]:
    yield Row("hough/cpu/5000", partial(contest, "hits-5000.txt", "cpu"), 100, 2e-3)
    yield Row("hough/cpu/100000", partial(contest, "hits-100000.txt.gz", "cpu"), 30, 35e-3)
    yield Row("hough/gpu/5000", partial(contest, "hits-5000.txt", "cuda"), seconds=35e-6)
    yield Row("hough/gpu/100000", partial(contest, "hits-100000.txt.gz", "cuda"), seconds=130e-6)
