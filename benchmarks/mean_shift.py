"""Mean shift, beside scikit-learn, mlpack, and a dense PyTorch version on the GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import motes
import numpy as np

from benchmarks.harness import Contest, Row, Timing, many_threads, timed, timed_on_gpu, torch_on_gpu
from benchmarks.workloads import Array, clusters

# The ratio over scikit-learn on one thread, and its sample of seeds where all would take minutes.
CPU_TARGETS = {
    "blobs_10k": (1000, None),
    "blobs_100k": (1000, 1000),
    "photo": (10_000, 40),
    "blobs_8d": (200, 2000),
    "blobs_128d": (20, 700),
}
GPU_MILLISECONDS = {"blobs_10k": 1.5, "blobs_100k": 5, "blobs_1m": 50, "photo": 150, "blobs_8d": 4}


def labels(found: Any) -> Array:
    return np.asarray(found.labels.tolist())


def with_sklearn(
    points: Array, bandwidth: float, sample: int | None = None, **options: Any
) -> Timing:
    from sklearn.cluster import MeanShift

    if sample is None:
        return timed(
            lambda: MeanShift(bandwidth=bandwidth, **options).fit(points), lambda fit: fit.labels_
        )
    seeds = points[np.random.default_rng(0).choice(len(points), sample, replace=False)]

    def fit(some: Array) -> Timing:
        return timed(
            lambda: MeanShift(bandwidth=bandwidth, seeds=some).fit(points), lambda fit: fit.labels_
        )

    whole, fixed = fit(seeds), fit(seeds[:1]).seconds
    if not np.array_equal(whole.answer, motes.mean_shift(points, bandwidth, seeds=seeds).labels):
        return Timing(whole.seconds, answer=[-1])
    return Timing(
        fixed + (whole.seconds - fixed) * len(points) / sample, note=f"scaled from {sample} seeds"
    )


def with_mlpack(points: Array, bandwidth: float) -> Timing:
    import mlpack

    return timed(
        lambda: mlpack.mean_shift(
            input_=points,
            radius=bandwidth,
            max_iterations=300,
            labels_only=True,
            copy_all_inputs=True,
        )
    )


def with_torch(points: Any, bandwidth: float) -> Any:
    """The usual dense version, in float32, with seeds leaving as they converge."""
    torch = torch_on_gpu()
    points = points.float()
    seeds, masses = points.clone(), torch.zeros(len(points), device="cuda")
    live = torch.arange(len(points), device="cuda")
    while len(live) > 0:
        moving = []
        for chunk in live.split(max(2**28 // len(points), 1)):
            window = (torch.cdist(seeds[chunk], points) <= bandwidth).float()
            masses[chunk] = window.sum(1)
            means = window @ points / masses[chunk, None]
            moving.append(chunk[(means - seeds[chunk]).norm(dim=1) > 1e-3 * bandwidth])
            seeds[chunk] = means
        live = torch.cat(moving)
    modes, centres = seeds[masses.argsort(descending=True)], []
    while len(modes) > 0:
        centres.append(modes[0])
        modes = modes[(modes - modes[0]).norm(dim=1) > bandwidth]
    return torch.cdist(points, torch.stack(centres)).argmin(1)


def on_cpu(name: str, seed: int) -> Contest:
    points, bandwidth = clusters(name, seed)
    peer = partial(with_sklearn, points, bandwidth, CPU_TARGETS[name][1])
    return Contest(
        lambda: timed(lambda: motes.mean_shift(points, bandwidth), labels), {"scikit-learn": peer}
    )


def bin_seeds(name: str, peer: str, seed: int) -> Contest:
    points, bandwidth = clusters(name, seed)
    rival = (
        partial(with_mlpack, points, bandwidth)
        if peer == "mlpack"
        else partial(with_sklearn, points, bandwidth, bin_seeding=True)
    )
    return Contest(
        lambda: timed(lambda: motes.mean_shift(points, bandwidth, seeds="bins"), labels),
        {peer: rival},
    )


def threaded(seed: int) -> Contest:
    threads, work = many_threads(), partial(motes.mean_shift, *clusters("blobs_100k", seed))
    return Contest(
        lambda: timed(work, labels, threads),
        {"one thread": lambda: timed(work, labels)},
        isolate_peers=False,
    )


def estimate_on_cpu(seed: int) -> Contest:
    from sklearn.cluster import estimate_bandwidth

    points = clusters("blobs_10k", seed)[0]
    peer = {"scikit-learn": lambda: timed(lambda: estimate_bandwidth(points), float)}
    return Contest(lambda: timed(lambda: motes.estimate_bandwidth(points), float), peer, 1e-12)


def uploaded(name: str, seed: int) -> tuple[Any, float]:
    torch = torch_on_gpu()
    points, bandwidth = clusters(name, seed)
    return torch.as_tensor(points, device="cuda"), bandwidth


def on_gpu(name: str, seed: int, **options: Any) -> Contest:
    points, bandwidth = uploaded(name, seed)
    ours = partial(
        timed_on_gpu,
        lambda: motes.mean_shift(points, bandwidth, **options),
        lambda found: len(found.centers),
    )
    peer = partial(
        timed_on_gpu, lambda: with_torch(points, bandwidth), lambda found: int(found.max()) + 1
    )
    return Contest(ours, {"PyTorch": peer} if name == "blobs_128d" else {}, isolate_peers=False)


def estimate_on_gpu(seed: int) -> Contest:
    points = uploaded("blobs_100k", seed)[0]
    return Contest(lambda: timed_on_gpu(lambda: motes.estimate_bandwidth(points)))


def batch_on_gpu(seed: int) -> Contest:
    sets = [uploaded("blobs_5d", 256 * seed + index) for index in range(256)]
    points, offsets = torch_on_gpu().cat([one[0] for one in sets]), np.arange(257) * 2000

    def peer() -> Timing:
        some = timed_on_gpu(lambda: [with_torch(*one) for one in sets[::16]])
        return Timing(16 * some.seconds, note="scaled from 16 sets")

    return Contest(
        lambda: timed_on_gpu(lambda: motes.mean_shift(points, sets[0][1], offsets=offsets)),
        {"PyTorch loop": peer},
        isolate_peers=False,
    )


def rows() -> Iterator[Row]:
    for name, (ratio, _) in CPU_TARGETS.items():
        yield Row(f"mean_shift/cpu/{name}", partial(on_cpu, name), ratio)
    for name in ("blobs_100k", "blobs_8d", "photo"):
        yield Row(f"mean_shift/cpu/bins/{name}", partial(bin_seeds, name, "scikit-learn"), 50)
        yield Row(f"mean_shift/cpu/bins-mlpack/{name}", partial(bin_seeds, name, "mlpack"), 3)
    yield Row("mean_shift/cpu/estimate_10k", estimate_on_cpu, 50)
    yield Row("mean_shift/threads/blobs_100k", threaded, 8)
    for name, milliseconds in GPU_MILLISECONDS.items():
        yield Row(f"mean_shift/gpu/{name}", partial(on_gpu, name), seconds=milliseconds / 1e3)
    yield Row("mean_shift/gpu/blobs_128d", partial(on_gpu, "blobs_128d"), 2)
    yield Row(
        "mean_shift/gpu/gaussian_100k",
        partial(on_gpu, "blobs_100k", kernel="gaussian", cutoff=1),
        seconds=35e-3,
    )
    yield Row("mean_shift/gpu/estimate_100k", estimate_on_gpu, seconds=50e-3)
    yield Row("mean_shift/gpu/sets_256x2000", batch_on_gpu, 10)
