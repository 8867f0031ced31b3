"""motes.dask on two single-thread worker processes, beside one."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import motes
import numpy as np
from motes.cli.cluster import LOCAL_CLUSTER

from benchmarks.harness import Contest, Row, Timing, many_threads

Work: TypeAlias = Callable[[], object]
_POINTS = 1_000_000


def events(seed: int) -> Work:
    import dask
    import motes.dask

    detector = motes.Detector.example()
    made = [dask.delayed(motes.simulate_event)(3000, seed=seed + i).hits for i in range(96)]
    found = motes.dask.find_tracks(dask.persist(*made), detector=detector)
    return lambda: [len(tracks) for tracks in dask.compute(*found)]


def batches(seed: int) -> Work:
    """The distances between two sets of 256 points, 4,096 times over."""
    import dask.array as da
    import motes.dask

    shape = (2, 4096, 256, 1, 2)
    start, end = da.random.default_rng(seed).random(shape, np.float32, chunks=(2, 128, -1, -1, -1))
    step = start - end.swapaxes(1, 2)
    found = motes.dask.assign(da.hypot(step[..., 0], step[..., 1]).persist())
    return lambda: found.compute().total.sum()


def climbs(seed: int) -> Work:
    import dask.array as da
    import motes.dask

    points = da.random.default_rng(seed).random((150_000, 2), chunks=(18_750, -1))
    return partial(np.asarray, motes.dask.mean_shift(points.persist(), 0.03).centers)


def tiny_tasks(seed: int) -> Work:
    import dask.array as da
    import motes.dask

    return partial(float, motes.dask.sum(da.arange(1000, chunks=1).persist()))


def cloud(chunks: int, seed: int) -> Work:
    """Uniform and in no order, with 30 neighbours each. The list stays on the workers."""
    import dask.array as da
    import motes.dask

    points = da.random.default_rng(seed).random((_POINTS, 3), chunks=(_POINTS // chunks, -1))
    found = motes.dask.neighbors(points.persist(), (30 / _POINTS * 3 / (4 * np.pi)) ** (1 / 3))
    return partial(int, found.indices.sum())


def counters(dask_worker: Any) -> tuple[int, int]:
    """The tasks that a worker has run, and the bytes that it has sent."""
    return dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total


def on_workers(job: Callable[[int], Work], workers: int, seed: int) -> Timing:
    """The faster of two runs after a first, with the input on the workers already."""
    from distributed import Client

    with Client(n_workers=workers, **LOCAL_CLUSTER) as client:
        client.run(motes.set_threads, 1)
        work, runs = job(seed), []
        answer = work()
        for _ in range(2):
            before, start = list(client.run(counters).values()), time.perf_counter()
            work()
            seconds = time.perf_counter() - start
            after = list(client.run(counters).values())
            runs.append((seconds, *(np.sum(after, 0) - np.sum(before, 0))))
    seconds, tasks, moved = min(runs)
    note = f"{tasks:,} tasks, {1e3 * seconds / tasks:.2f} ms each; {moved / 1e6:.1f} MB moved"
    return Timing(seconds, answer, note if workers > 1 else "")


def contest(job: Callable[[int], Work], seed: int) -> Contest:
    many_threads(2)
    peer = {"one worker": partial(on_workers, job, 1, seed)}
    return Contest(partial(on_workers, job, 2, seed), peer, isolate_peers=False)


def rows() -> Iterator[Row]:
    yield Row("dask/events", partial(contest, events), 1.7)
    yield Row("dask/batches", partial(contest, batches), 1.7)
    yield Row("dask/mean_shift", partial(contest, climbs))
    yield Row("dask/1000_tasks", partial(contest, tiny_tasks))
    for chunks in (8, 40):
        yield Row(f"dask/neighbors_1m_in_{chunks}", partial(contest, partial(cloud, chunks)))
