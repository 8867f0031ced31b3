"""The inputs that the speed targets name. The targets hold for any seed."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

Array: TypeAlias = NDArray[Any]

MAIN_COSTS = (
    "ints_narrow",
    "ints",
    "ints_wide",
    "uniform",
    "sq_euclidean",
    "euclidean",
    "product",
    "product_noise",
)
AWKWARD_COSTS = (
    "constant",
    "column_offsets",
    "row_offsets",
    "repeated_rows",
    "repeated_columns",
    "zero_padded",
    "clusters",
    "integer_grid",
    "iou_like",
    "gated",
    "log_normal",
    "line",
    "easy",
)
BATCH_SHAPES = ((4096, 32, 32), (256, 128, 128), (48, 900, 50))


def cost_matrix(family: str, n: int, seed: int) -> Array:
    """An n × n matrix, int32 or float32."""
    rng = np.random.default_rng(seed)

    def ints(high: int) -> Array:
        return rng.integers(0, high, (n, n), dtype=np.int32)

    def uniform() -> Array:
        return rng.random((n, n))

    def distances(draw: Callable[[], Array], metric: str = "euclidean") -> Array:
        return np.asarray(cdist(draw(), draw(), metric))

    def plane() -> Array:
        return rng.random((n, 2))

    def clumps() -> Array:
        return rng.random((8, 2))[rng.integers(0, 8, n)] + rng.normal(0, 0.005, (n, 2))

    def product() -> Array:
        return np.outer(rng.permutation(n) + 1, rng.permutation(n) + 1).astype(np.int32)

    families: dict[str, Callable[[], Array]] = {
        "ints_narrow": lambda: ints(n // 10),
        "ints": lambda: ints(n),
        "ints_wide": lambda: ints(10 * n),
        "uniform": uniform,
        "sq_euclidean": lambda: distances(plane, "sqeuclidean"),
        "euclidean": lambda: distances(plane),
        "product": product,
        "product_noise": lambda: product() + ints(1000),
        "constant": lambda: np.ones((n, n)),
        "column_offsets": lambda: uniform() + 1e3 * rng.random(n),
        "row_offsets": lambda: uniform() + 1e3 * rng.random((n, 1)),
        "repeated_rows": lambda: uniform()[rng.integers(0, 20, n)],
        "repeated_columns": lambda: uniform()[:, rng.integers(0, 20, n)],
        "zero_padded": lambda: uniform() * (np.arange(n) < n // 2)[:, None],
        "clusters": lambda: distances(clumps, "sqeuclidean"),
        "integer_grid": lambda: distances(lambda: rng.integers(0, 16, (n, 2)), "cityblock"),
        "iou_like": lambda: np.minimum(1, distances(plane) / 0.02),
        "gated": lambda: np.where(uniform() < 0.003, uniform(), 1e6),
        "log_normal": lambda: np.exp(8 * rng.normal(size=(n, n))),
        "line": lambda: abs(rng.random((n, 1)) - rng.random(n)),
        "easy": lambda: uniform() + 1 - np.eye(n)[rng.permutation(n)],
    }
    cost = families[family]()
    return np.ascontiguousarray(cost, np.int32 if cost.dtype == np.int32 else np.float32)


def cost_batch(family: str, shape: tuple[int, int, int], seed: int) -> Array:
    """A batch of "uniform" or "euclidean" float32 matrices."""
    rng = np.random.default_rng(seed)
    items, rows, columns = shape
    if family == "uniform":
        return rng.random(shape, dtype=np.float32)
    gaps = rng.random((items, rows, 1, 2)) - rng.random((items, 1, columns, 2))
    return np.asarray(np.linalg.norm(gaps, axis=-1), np.float32)


def radius_for(neighbours: float, density: float) -> float:
    return float((neighbours / (density * 4 / 3 * np.pi)) ** (1 / 3))


def cloud(name: str, seed: int) -> tuple[Array, float, Array | None]:
    """Points, radius and cell vectors. Uniform clouds have about 50 neighbours a point."""
    rng = np.random.default_rng(seed)
    if name == "sparse_80k":
        return 9 * rng.random((80_000, 3)), 0.072, None
    if name == "clustered_300k":  # 30 Plummer spheres
        n = 300_000
        centres, scales = rng.random((30, 3)), 0.004 * 10 ** rng.random(30)
        home = rng.integers(0, 30, n)
        distance = scales[home] / np.sqrt((0.98 * rng.random(n)) ** (-2 / 3) - 1)
        direction = rng.normal(size=(n, 3))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        return centres[home] + direction * distance[:, None], 0.0035, None
    if name == "systems_1024x100":
        return rng.random((102_400, 3)), radius_for(40, 100), np.eye(3)
    n = {"1k": 10**3, "100k": 10**5, "1m": 10**6, "30m": 30 * 10**6}[name.rpartition("_")[2]]
    points = rng.random((n, 3))
    if name == "outlier_100k":
        points[777] = 1e4
    cell = {
        "periodic_100k": np.eye(3),
        "triclinic_100k": np.array([[1, 0, 0], [0.3, 1, 0], [0.2, -0.25, 1]]),
    }.get(name)
    return points if cell is None else points @ cell, radius_for(50, n), cell


def clusters(name: str, seed: int) -> tuple[Array, float]:
    """Points and bandwidth."""
    from sklearn.datasets import load_sample_image, make_blobs

    if name == "photo":
        return load_sample_image("china.jpg").reshape(-1, 3).astype(float), 20.0
    if name == "blobs_8d":
        return make_blobs(20_000, n_features=8, centers=20, random_state=seed)[0], 3.5
    if name == "blobs_128d":
        return make_blobs(7000, n_features=128, centers=30, random_state=seed)[0], 18.0
    if name == "blobs_5d":
        return make_blobs(2000, n_features=5, centers=8, random_state=seed)[0], 3.0
    n = {"blobs_10k": 10**4, "blobs_100k": 10**5, "blobs_1m": 10**6}[name]
    return make_blobs(n, centers=10, center_box=(-20, 20), random_state=seed)[0], 2.0


def summands(name: str, n: int, dtype: Any, seed: int) -> Array:
    """Values that are "normal", or "wide" ones that span nearly every exponent."""
    rng = np.random.default_rng(seed)
    values: Array = rng.standard_normal(n, dtype=dtype)
    if name == "wide":
        info = np.finfo(dtype)
        values = np.ldexp(values, rng.integers(info.minexp, info.maxexp - 24, n, dtype=np.int32))
    return values


def brownian(n: int, frames: int, crowding: float, seed: int) -> tuple[Array, Array, Array, float]:
    """Positions, frames, true particles and the range, within which `crowding` others lie."""
    rng = np.random.default_rng(seed)
    search_range = 4.0
    side = np.sqrt(n * np.pi * search_range**2 / crowding)
    points, movie, particles = side * rng.random((n, 2)), [], []
    for _ in range(frames):
        particles.append(rng.permutation(n))
        movie.append(points[particles[-1]])
        points = side - abs(side - abs(points + rng.normal(size=(n, 2))))
    return (
        np.concatenate(movie),
        np.repeat(np.arange(frames), n),
        np.concatenate(particles),
        search_range,
    )
