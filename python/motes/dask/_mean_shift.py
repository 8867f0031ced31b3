from collections.abc import Sequence
from operator import getitem
from typing import Any, Literal

import numpy as np

import motes
from motes._libraries import Array
from motes._mean_shift import Problem
from motes.dask._graphs import Lazy, chunked_by_rows, device_for, field_of, gathered, tasks

_PER_SEED = ("shifted", "converged", "iterations")


class LazyClusters(Lazy, motes.Clusters):
    pass


def _problem(points: Array, seeds: Any, weights: Any, template: Problem) -> Problem:
    problem = template._replace(points=points, seeds=seeds, weights=weights)
    if problem.bandwidth is not None or weights is not None or not len(points):
        return problem
    # Estimated once, not in each share. Zero cannot be given, so that is left to them.
    return problem._replace(
        bandwidth=motes.estimate_bandwidth(points, device=problem.device) or None
    )


def _merged(problem: Problem, modes: Sequence[Sequence[Array]]) -> motes.Clusters:
    return problem.solve(modes=[np.concatenate(part) for part in zip(*modes, strict=True)])[0]


def mean_shift(
    points: object,
    bandwidth: float | None = None,
    *,
    kernel: Literal["flat", "gaussian"] = "flat",
    cutoff: float = 3.0,
    seeds: Any = None,
    weights: object = None,
    tol: float = 1e-3,
    max_iter: int = 300,
    device: object = None,
) -> LazyClusters:
    """`motes.mean_shift`, with the seeds shared among as many tasks as `points` has chunks.

    Every worker holds all the points.

    >>> import dask.array as da, motes.dask
    >>> points = da.from_array([[0.0], [1.0], [10.0], [11.0]], chunks=1)
    >>> motes.dask.mean_shift(points, 2.0).compute().centers.tolist()
    [[10.5], [0.5]]
    """
    cloud = chunked_by_rows("points", points, 2)
    nothing = np.empty((0, cloud.shape[1]), cloud.dtype)
    no_seeds = seeds
    if seeds is not None and not isinstance(seeds, str):
        seeds = chunked_by_rows("seeds", seeds, 2)
        no_seeds = nothing.astype(seeds.dtype)
    template = Problem(
        nothing, bandwidth, kernel, cutoff, no_seeds, None, None, None, tol, max_iter, None
    )
    empty = template.solve()[0]  # which checks the options, and shows the result's types

    weights = None if weights is None else chunked_by_rows("weights", weights, 1)
    template = template._replace(device=device_for(cloud, device))
    (problem,) = tasks(_problem, [(*map(gathered, (cloud, seeds, weights)), template)])
    count = cloud.numblocks[0]
    shares = tasks(Problem.solve, ((problem, (index, count)) for index in range(count)))
    climbed, modes = (tasks(getitem, ((share, part) for share in shares)) for part in (0, 1))
    (merged,) = tasks(_merged, [(problem, modes)])
    return LazyClusters(
        labels=field_of([merged], "labels", cloud.shape[:1], empty.labels),
        centers=field_of([merged], "centers", [np.nan], empty.centers),
        counts=field_of([merged], "counts", [np.nan], empty.counts),
        bandwidth=merged.bandwidth,
        set_offsets=None,
        seed_offsets=None,
        **{
            name: field_of(climbed, name, [np.nan] * count, getattr(empty, name))
            for name in _PER_SEED
        },
    )
