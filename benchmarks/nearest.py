"""The 16 nearest, beside SciPy, pykdtree, scikit-learn and PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import motes
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness import Contest, Row, Timing, timed, timed_on_gpu, torch_on_gpu
from benchmarks.neighbors import Scene
from benchmarks.workloads import Array

K = 16
SHAPES = {"6d_50k": (50_000, 6), "32d_10k": (10_000, 32), "128d_5k": (5_000, 128)}


def points_of(name: str, seed: int) -> Array:
    if name in SHAPES:
        return np.random.default_rng(seed).random(SHAPES[name])
    return np.asarray(Scene(name, seed).points)


def farthest(distances: Any) -> Array:
    return np.array(distances[::1000, -1].tolist())


def on_cpu(name: str, seed: int) -> Contest:
    points = points_of(name, seed)

    def with_scipy() -> Timing:
        build = partial(cKDTree, points, balanced_tree=False)
        return timed(lambda: build().query(points, K + 1)[0], farthest)

    def with_pykdtree() -> Timing:
        from pykdtree.kdtree import KDTree

        return timed(lambda: KDTree(points).query(points, K + 1)[0], farthest)

    def with_sklearn() -> Timing:
        from sklearn.neighbors import NearestNeighbors

        finder = NearestNeighbors(n_neighbors=K + 1, algorithm="brute")
        return timed(lambda: finder.fit(points).kneighbors(points)[0], farthest)

    trees = {"pykdtree": with_pykdtree, "scipy": with_scipy}
    return Contest(
        lambda: timed(lambda: motes.nearest(points, K).distances, farthest),
        trees if points.shape[1] < 10 else {"scikit-learn": with_sklearn},
        1e-12,
    )


def few_queries(count: int, dimensions: int, power: int, seed: int) -> Contest:
    """The 8 nearest of a million. A `power` of 0 is uniform, and higher ones are clustered."""
    rng, shape = np.random.default_rng(seed), (1_000_000, dimensions)
    points = rng.normal(size=shape) ** power if power else rng.random(shape)
    queries = points[rng.integers(0, len(points), count)] + 1e-4

    def with_pykdtree() -> Timing:
        from pykdtree.kdtree import KDTree

        return timed(lambda: KDTree(points).query(queries, 8)[0], farthest)

    return Contest(
        lambda: timed(lambda: motes.nearest(points, 8, queries=queries).distances, farthest),
        {"pykdtree": with_pykdtree},
        1e-12,
    )


def on_gpu(name: str, seed: int) -> Contest:
    torch = torch_on_gpu()
    points = torch.as_tensor(points_of(name, seed), device="cuda")

    def densely() -> Any:
        parts = (torch.cdist(part, points) for part in points.split(10_000))
        return torch.cat([part.topk(K + 1, largest=False).values for part in parts])

    return Contest(
        lambda: timed_on_gpu(lambda: motes.nearest(points, K).distances, farthest),
        {"torch": lambda: timed_on_gpu(densely, farthest)} if name in SHAPES else {},
        1e-12,
        isolate_peers=False,
    )


def rows() -> Iterator[Row]:
    yield Row("nearest/cpu/uniform_1m", partial(on_cpu, "uniform_1m"), 4)
    yield Row("nearest/gpu/uniform_1m", partial(on_gpu, "uniform_1m"), seconds=3e-3)
    for count in (10, 100, 1000):
        yield Row(f"nearest/cpu/few/6d/{count}", partial(few_queries, count, 6, 0))
    yield Row("nearest/cpu/few/clustered/10000", partial(few_queries, 10_000, 3, 3))
    for name in ("room_scan", *SHAPES):
        yield Row(f"nearest/cpu/{name}", partial(on_cpu, name))
        yield Row(f"nearest/gpu/{name}", partial(on_gpu, name))
