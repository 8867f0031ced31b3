"""Linking through DataFrames, beside trackpy, or SciPy's sparse solver where trackpy gives up."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import motes
import motes.trackpy
import numpy as np

from benchmarks.harness import Contest, Row, Timing, data_file, timed, timed_on_gpu, torch_on_gpu
from benchmarks.workloads import Array, brownian


def first_rows(linked: Any) -> Array:
    """The first row of each row's track, which does not depend on how tracks are numbered."""
    _, firsts, tracks = np.unique(
        linked.sort_index().particle, return_index=True, return_inverse=True
    )
    return np.asarray(firsts[tracks])


def beside_trackpy(table: Any, search_range: float, memory: int = 0) -> Contest:
    def with_trackpy() -> Timing:
        import trackpy

        trackpy.quiet()
        trackpy.link(table[table.frame < 2].head(2000), search_range)  # compiles its numba code
        return timed(partial(trackpy.link, table, search_range, memory=memory), first_rows)

    ours = partial(motes.trackpy.link, table, search_range, memory=memory)
    return Contest(lambda: timed(ours, first_rows), {"trackpy": with_trackpy})


def diffusing(n: int, frames: int, seed: int) -> Contest:
    from pandas import DataFrame

    positions, numbers, _, search_range = brownian(n, frames, 1, seed)
    return beside_trackpy(
        DataFrame({"x": positions[:, 0], "y": positions[:, 1], "frame": numbers}), search_range
    )


def bulk_water(seed: int) -> Contest:
    from pandas import read_csv

    return beside_trackpy(read_csv(data_file("link/bulk_water_100f.csv")), 5, 3)


def crowded(seed: int) -> Contest:
    """SciPy is given the candidates, and a column for each source to go unlinked in."""
    from pandas import DataFrame
    from scipy import sparse

    warnings.simplefilter("ignore", motes.CrowdingWarning)
    n = 100_000
    positions, frames, _, search_range = brownian(n, 2, 5, seed)
    near = motes.neighbors(positions[n:], search_range, queries=positions[:n], distances=True)
    assert near.distances is not None
    # SciPy takes a zero for no edge, so every cost is raised by 1.
    links = sparse.csr_array((near.distances**2 + 1, near.indices, near.offsets), (n, n))
    graph = sparse.hstack([links, (search_range**2 + 1) * sparse.eye_array(n)], format="csr")
    solve = partial(sparse.csgraph.min_weight_full_bipartite_matching, graph)
    table = DataFrame({"x": positions[:, 0], "y": positions[:, 1], "frame": frames})
    return Contest(
        lambda: timed(
            partial(motes.trackpy.link, table, search_range),
            lambda linked: 2 * n - linked.particle.nunique(),
        ),
        {"scipy": lambda: timed(solve, lambda found: int((found[1] < n).sum()))},
    )


def on_gpu(seed: int) -> Contest:
    torch, steps = torch_on_gpu(), 4
    positions, frames, _, search_range = brownian(1_000_000, steps + 1, 1, seed)
    work = partial(
        motes.link, torch.as_tensor(positions).cuda(), torch.as_tensor(frames).cuda(), search_range
    )

    def per_frame() -> Timing:
        whole = timed_on_gpu(work)
        return replace(whole, seconds=whole.seconds / steps, note="for each linked frame")

    return Contest(per_frame)


def rows() -> Iterator[Row]:
    for name, n, frames in (("1k", 1000, 50), ("10k", 10_000, 10), ("100k", 100_000, 4)):
        yield Row(f"link/cpu/brownian_{name}", partial(diffusing, n, frames), 100)
    yield Row("link/cpu/bulk_water", bulk_water, 50)
    yield Row("link/cpu/10000_frames_of_10", partial(diffusing, 10, 10_000), 10)
    yield Row("link/cpu/crowded_100k", crowded, 30)
    yield Row("link/gpu/brownian_1m", on_gpu, seconds=5e-3)
