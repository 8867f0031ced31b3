from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

import motes
from motes._libraries import Array
from motes._mean_shift import Problem
from motes.dask._graphs import Lazy, chunked_by_rows, device_for, field_of, gathered, tasks
from motes.dask._space import SAMPLES_PER_PART, cut_up, route

_Share: TypeAlias = tuple[motes.Clusters, list[Array]]
_PER_SEED = ("shifted", "converged", "iterations")


class LazyClusters(Lazy, motes.Clusters):
    pass


def _by_region(seeds: Array, count: int) -> Array:
    """An order in which each of `count` runs lies together."""
    places, no_reach = seeds.astype(np.float64), np.zeros(seeds.shape[1])
    cuts = cut_up(places[:: 1 + len(places) // (SAMPLES_PER_PART * count)], count, no_reach)
    return np.concatenate(list(route(cuts, places, np.arange(len(places)), no_reach)))


def _planned(
    points: Array, seeds: Any, weights: Any, template: Problem, count: int
) -> tuple[Problem, Array | None]:
    """The problem to share, and the order that its seeds were put in, if any."""
    problem = template._replace(points=points, seeds=seeds, weights=weights)
    if problem.bandwidth is None and weights is None and len(points):
        # Estimated once, not in each share. Zero cannot be given, so that is left to them.
        bandwidth = motes.estimate_bandwidth(points, device=problem.device)
        problem = problem._replace(bandwidth=bandwidth or None)
    if seeds is None and (weights is None or weights.all()):  # a point of no weight is no seed
        seeds = points
    if not (problem.bandwidth and isinstance(seeds, np.ndarray) and np.isfinite(seeds).all()):
        return problem, None
    # Seeds that lie close share most of their work, which scattered shares would each repeat.
    order = _by_region(seeds, count)
    return problem._replace(seeds=seeds[order]), order


def _climbed(plan: tuple[Problem, Array | None], share: tuple[int, int]) -> _Share:
    return plan[0].solve(share)


def _merged(plan: tuple[Problem, Array | None], shares: Sequence[_Share]) -> motes.Clusters:
    problem, order = plan
    climbs, modes = zip(*shares, strict=True)
    clusters = problem.solve(modes=[np.concatenate(part) for part in zip(*modes, strict=True)])[0]
    back = slice(None) if order is None else np.argsort(order)
    for name in _PER_SEED:
        setattr(clusters, name, np.concatenate([getattr(climb, name) for climb in climbs])[back])
    return clusters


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
    count = cloud.numblocks[0]
    (plan,) = tasks(_planned, [(*map(gathered, (cloud, seeds, weights)), template, count)])
    shares = tasks(_climbed, ((plan, (index, count)) for index in range(count)))
    merged = tasks(_merged, [(plan, shares)])
    lengths = {"labels": cloud.shape[0]} | dict.fromkeys(("centers", "counts", *_PER_SEED), np.nan)
    return LazyClusters(
        **{name: field_of(merged, name, [n], getattr(empty, name)) for name, n in lengths.items()},
        bandwidth=merged[0].bandwidth,
        set_offsets=None,
        seed_offsets=None,
    )
