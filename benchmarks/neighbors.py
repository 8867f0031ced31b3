"""Neighbour search, beside SciPy, vesin, matscipy and pykdtree."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import motes
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness import (
    Contest,
    Row,
    Timing,
    Unavailable,
    data_file,
    many_threads,
    native_contest,
    timed,
    timed_natively,
    timed_on_gpu,
    torch_on_gpu,
)
from benchmarks.workloads import Array, cloud

# The ratio on one CPU thread, and milliseconds on an H100.
TARGETS = {
    "uniform_1m": (15, 0.8),
    "periodic_100k": (15, 0.18),
    "triclinic_100k": (15, 0.22),
    "clustered_300k": (15, 0.95),
    "outlier_100k": (10, 0.2),
    "sparse_80k": (6, 0.09),
    "small_1k": (5, 0.04),
    "systems_1024x100": (10, 0.3),
    "room_scan": (5, 1),
}


class Scene:
    def __init__(self, name: str, seed: int, distances: bool = False) -> None:
        self.distances = distances
        if name == "room_scan":
            self.points, self.radius, self.cell = (
                np.load(data_file("neighbors/room_scan1.npy")).astype(float),
                0.02,
                None,
            )
        else:
            self.points, self.radius, self.cell = cloud(name, seed)
        self.set_size = 100 if name.startswith("systems") else len(self.points)

    def search(self, points: Any) -> Callable[..., Any]:
        offsets = (
            np.arange(0, len(points) + 1, self.set_size) if self.set_size < len(points) else None
        )
        return partial(
            motes.neighbors,
            points,
            self.radius,
            cell=self.cell,
            offsets=offsets,
            distances=self.distances,
        )

    def loop(self, count_entries: Callable[[Array], int]) -> Timing:
        systems = list(self.points.reshape(-1, self.set_size, 3))
        return timed(lambda: sum(map(count_entries, systems)), int)


def entries(found: Any) -> int:
    return len(found.indices)


# SciPy lists each pair once, its only fast way, and is not charged for the other direction.
def with_scipy(scene: Scene) -> Timing:
    if scene.cell is not None and not np.array_equal(scene.cell, np.eye(3)):
        raise Unavailable("no triclinic cells")
    build = partial(
        cKDTree,
        boxsize=None if scene.cell is None else 1.0,
        balanced_tree=False,
        compact_nodes=False,
    )

    def with_distances(points: Array) -> int:
        tree = build(points)
        found = tree.sparse_distance_matrix(tree, scene.radius, output_type="ndarray")
        return len(found) - len(points)

    if scene.distances:
        return scene.loop(with_distances)
    return scene.loop(
        lambda points: 2 * len(build(points).query_pairs(scene.radius, output_type="ndarray"))
    )


def with_vesin(scene: Scene) -> Timing:
    import vesin

    calculator = vesin.NeighborList(cutoff=scene.radius, full_list=True, n_threads=1)
    periodic = scene.cell is not None
    box = np.zeros((3, 3)) if scene.cell is None else scene.cell
    wanted = "P" + "S" * periodic + "d" * scene.distances
    return scene.loop(
        lambda points: len(calculator.compute(points, box, periodic, wanted, copy=False)[0])
    )


def with_matscipy(scene: Scene) -> Timing:
    from matscipy.neighbours import neighbour_list

    periodic = scene.cell is not None
    options = {"cutoff": scene.radius, "cell": scene.cell, "pbc": [periodic] * 3}
    wanted = "ij" + "S" * periodic + "d" * scene.distances
    return scene.loop(lambda points: len(neighbour_list(wanted, positions=points, **options)[0]))


def on_cpu(name: str, seed: int, distances: bool = False) -> Contest:
    scene = Scene(name, seed, distances)
    peers = {"scipy": with_scipy, "vesin": with_vesin, "matscipy": with_matscipy}
    return Contest(
        lambda: timed(scene.search(scene.points), entries),
        {peer: partial(run, scene) for peer, run in peers.items()},
    )


def threaded(seed: int) -> Contest:
    threads, scene = many_threads(), Scene("uniform_1m", seed)
    work = scene.search(scene.points)
    return Contest(
        lambda: timed(work, entries, threads),
        {"one thread": lambda: timed(work, entries)},
        isolate_peers=False,
    )


def from_cpp(name: str, dtype: str, seed: int) -> Contest:
    scene = Scene(name, seed)
    cell = [] if scene.cell is None else scene.cell.ravel().tolist()
    return native_contest(
        timed_natively(
            "neighbors", "cuda", scene.points.astype(dtype), scene.radius, scene.set_size, *cell
        )
    )


def from_python(name: str, seed: int) -> Contest:
    torch, scene = torch_on_gpu(), Scene(name, seed)
    points = torch.as_tensor(scene.points, device="cuda")

    def peer() -> Timing:
        import vesin

        if name in ("outlier_100k", "systems_1024x100"):
            raise Unavailable("cannot do this row")
        calculator = vesin.NeighborList(cutoff=scene.radius, full_list=True)
        periodic = scene.cell is not None
        box = torch.as_tensor(np.zeros((3, 3)) if scene.cell is None else scene.cell, device="cuda")
        try:
            return timed_on_gpu(
                lambda: calculator.compute(
                    points, box, periodic, "PS" if periodic else "P", copy=False
                ),
                lambda found: len(found[0]),
            )
        except RuntimeError as error:
            raise Unavailable(str(error)) from error

    cell = None if scene.cell is None else torch.as_tensor(scene.cell, device="cuda")
    return Contest(
        lambda: timed_on_gpu(partial(scene.search(points), cell=cell), entries),
        {"vesin": peer},
        isolate_peers=False,
    )


def rows() -> Iterator[Row]:
    for name, (ratio, milliseconds) in TARGETS.items():
        yield Row(f"neighbors/cpu/{name}", partial(on_cpu, name), ratio)
        yield Row(
            f"neighbors/gpu/c++/{name}",
            partial(from_cpp, name, "float64"),
            seconds=milliseconds / 1e3,
        )
        yield Row(f"neighbors/gpu/python/{name}", partial(from_python, name), 2)
    for name in ("uniform_100k", "periodic_100k", "systems_1024x100"):
        yield Row(f"neighbors/cpu/distances/{name}", partial(on_cpu, name, distances=True), 2)
    yield Row("neighbors/threads/uniform_1m", threaded, 5)
    yield Row(
        "neighbors/gpu/c++/uniform_1m-float32",
        partial(from_cpp, "uniform_1m", "float32"),
        seconds=0.65e-3,
    )
    yield Row(
        "neighbors/gpu/c++/uniform_30m", partial(from_cpp, "uniform_30m", "float64"), seconds=30e-3
    )
