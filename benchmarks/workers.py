"""motes.dask on two single-thread worker processes, beside one."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import motes
import numpy as np

from benchmarks.harness import Contest, Row, Timing, many_threads


def events(seed: int) -> Callable[[], object]:
    import dask
    import motes.dask

    detector = motes.Detector.example()
    made = [dask.delayed(motes.simulate_event)(3000, seed=seed + i).hits for i in range(24)]
    return partial(dask.compute, motes.dask.find_tracks(dask.persist(*made), detector=detector))


def batches(seed: int) -> Callable[[], object]:
    import dask.array as da
    import motes.dask

    costs = da.random.default_rng(seed).random((4096, 128, 128), np.float32, chunks=(256, -1, -1))
    return motes.dask.assign(costs.persist()).compute


def tiny_tasks(seed: int) -> Callable[[], Any]:
    import dask.array as da
    import motes.dask

    return motes.dask.sum(da.ones(1000, chunks=1).persist()).compute  # type: ignore[no-any-return]


def cloud(seed: int) -> Callable[[], Any]:
    import dask.array as da
    import motes.dask

    points = da.random.default_rng(seed).random((2_000_000, 3), chunks=(250_000, -1)).persist()
    found = motes.dask.neighbors(points, (30 / 2e6 * 3 / (4 * np.pi)) ** (1 / 3))
    return vars(found)["indices"].max().compute  # type: ignore[no-any-return]


def on_workers(job: Callable[[int], Callable[[], object]], workers: int, seed: int) -> Timing:
    """The fastest of three runs, with the input on the workers already."""
    from distributed import Client

    with Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        client.run(motes.set_threads, 1)
        work, seconds = job(seed), []
        for _ in range(3):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
    return Timing(min(seconds))


def contest(job: Callable[[int], Callable[[], object]], seed: int) -> Contest:
    many_threads(2)
    peer = {"one worker": partial(on_workers, job, 1, seed)}
    return Contest(partial(on_workers, job, 2, seed), peer, isolate_peers=False)


def rows() -> Iterator[Row]:
    yield Row("dask/events", partial(contest, events), 1.7)
    yield Row("dask/batches", partial(contest, batches), 1.7)
    yield Row("dask/1000_tasks", partial(contest, tiny_tasks))
    yield Row("dask/neighbors_2m", partial(contest, cloud))
