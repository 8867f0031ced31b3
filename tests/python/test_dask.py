"""motes.dask gives what one machine does, on worker processes too."""

import gc
import os
import signal
import time
from dataclasses import fields

import motes
import numpy as np
import pandas as pd
import pytest

da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
motes_dask = pytest.importorskip("motes.dask")


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


def assert_same(found, expected):
    for field in fields(expected):
        np.testing.assert_array_equal(
            getattr(found, field.name), getattr(expected, field.name), field.name, strict=True
        )


def cut_at_random(rng, x, parts):
    """Some chunks may be empty."""
    lengths = np.diff([0, *np.sort(rng.integers(len(x) + 1, size=parts - 1)), len(x)])
    return da.from_array(
        x,
        (tuple(lengths.tolist()), *[1] * (x.ndim - 1))
        if x.size < 3000
        else (tuple(lengths.tolist()), *x.shape[1:]),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": np.float32},
        {"axis": 0},
        {"axis": -1},
        {"offsets": [0, 0, 7, 8, 90, 100, 100]},
        {"axis": 1, "offsets": [0, 1, 3]},
    ],
)
def test_sum(device, rng, options):
    x = rng.normal(size=(100, 3)) * 10.0 ** rng.integers(-20, 20, (100, 3))
    found = motes_dask.sum(cut_at_random(rng, x, 14), device=device, **options).compute()
    np.testing.assert_array_equal(found, motes.sum(x, **options), strict=True)


def of_unknown_sizes(chunked):
    return chunked[da.ones(len(chunked), dtype=bool, chunks=chunked.chunks[:1])]


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), (1, 2), ()])
@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2), (40, 3, 2), (20_000, 3, 2)])
def test_sum_of_any_shape(rng, shape, axis):
    x = rng.normal(size=shape).astype(np.float32)
    chunked = da.from_array(x, (shape[0] // 3 + 1, 2, 1))
    for given in (chunked, of_unknown_sizes(chunked)) if x.size else (chunked,):
        found = motes_dask.sum(given, axis).compute()
        np.testing.assert_array_equal(found, motes.sum(x, axis), strict=True)


def test_long_columns_are_summed_where_they_lie(monkeypatch):
    monkeypatch.setattr(da.Array, "rechunk", None)
    assert motes_dask.sum(da.ones((50_000, 2), chunks=5000), 0).compute().tolist() == [50_000] * 2


@pytest.mark.parametrize("seed", range(10))
def test_segments_fall_anywhere_among_the_chunks(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(6, 2)[: 1 + seed % 2])
    offsets = [0, *np.sort(rng.integers(7, size=seed)), 6]
    found = motes_dask.sum(cut_at_random(rng, x, 5), offsets=offsets).compute()
    np.testing.assert_array_equal(found, motes.sum(x, offsets=offsets), strict=True)


def test_chunks_of_unknown_size_and_tables(rng):
    points, costs = rng.random((200, 2)), rng.random((9, 3, 4))
    expected = motes.neighbors(points, 0.2, sort=True)
    for given in (of_unknown_sizes(cut_at_random(rng, points, 9)), pd.DataFrame(points)):
        assert_same(motes_dask.neighbors(given, 0.2, sort=True).compute(), expected)
        assert_same(motes_dask.mean_shift(given, 0.2).compute(), motes.mean_shift(points, 0.2))
    batch = of_unknown_sizes(da.from_array(costs, 4))
    assert_same(motes_dask.assign(batch).compute(), motes.assign(costs))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        motes_dask.sum(batch, offsets=[0, 9])


def test_dask_computes_and_persists_results(rng):
    points = rng.random((50, 2))
    (kept,) = dask.persist(motes_dask.neighbors(da.from_array(points, 20), 0.2, sort=True))
    (found,) = dask.compute(kept.persist())
    np.testing.assert_array_equal(found.pairs(), motes.neighbors(points, 0.2, sort=True).pairs())


@pytest.mark.parametrize("lengths", [(0, 1, 3), (0, 0, 4), (2, 0, 2), (4, 0), (0,)])
def test_empty_chunks_anywhere(lengths):
    points = np.ones((sum(lengths), 1))
    found = motes_dask.neighbors(da.from_array(points, (lengths, 1)), 0, sort=True)
    assert_same(found.compute(), motes.neighbors(points, 0, sort=True))


def test_many_chunks_make_a_modest_graph(rng):
    points, options = rng.random((900, 2)), {"cell": [1, 1], "sort": True}
    found = motes_dask.neighbors(cut_at_random(rng, points, 41), 0.1, **options)
    assert_same(found.compute(), motes.neighbors(points, 0.1, **options))
    assert len(motes_dask.count_neighbors(da.ones((400, 1), chunks=1), 1).dask) < 400**2 / 4


CELLS = {
    "open": {},
    "box": {"cell": [3.0, 4.0, 0.5]},
    "slab": {"cell": [[3, 0, 1], [0, 0, 0], [-1, 2, 2]], "periodic": [True, False, True]},
    "sheared": {"cell": [[4, 0, 0], [3, 2, 0], [1, -2, 5]]},
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(("dtype", "half"), [(np.float32, True), (np.float64, False)])
def test_neighbors(device, rng, cell, dtype, half):
    # On a lattice, so that many pairs lie at just the radius, and on the cuts.
    points = (rng.integers(-30, 30, (1200, 3)) / 10 + 1000).astype(dtype)
    options = {"half": half, **CELLS[cell]}
    chunked = cut_at_random(rng, points, 7)
    contents = {"sort": True, "distances": True, "vectors": True}
    expected = motes.neighbors(points, 0.6, **options, **contents)
    assert_same(
        motes_dask.neighbors(chunked, 0.6, device=device, **options, **contents).compute(), expected
    )
    counts = motes_dask.count_neighbors(chunked, 0.6, device=device, **options)
    assert counts.chunks[0] == chunked.chunks[0]
    np.testing.assert_array_equal(counts.compute(), np.diff(expected.offsets))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_clustered_cloud_is_shared_evenly(rng, monkeypatch, dtype):
    points = np.concatenate([rng.normal(0, 1, (30_000, 3)), rng.normal(500, 100, (2000, 3))])
    points = points.astype(dtype)
    points[0] = 1e7
    sizes, count = [], motes.count_neighbors
    monkeypatch.setattr(
        motes,
        "count_neighbors",
        lambda part, *a, **k: sizes.append(len(part)) or count(part, *a, **k),
    )
    motes_dask.count_neighbors(da.from_array(points, (4000, 3)), 0.02).compute()
    assert len(sizes) == 8
    assert max(sizes) < 1.25 * len(points) / 8


@pytest.mark.parametrize("seeds", [None, "bins", "given"])
@pytest.mark.parametrize(
    ("dtype", "bandwidth", "width"),
    [(np.float32, 0.8, 2), (np.float64, None, 3), (np.float64, 4.5, 11)],
)
def test_mean_shift(device, rng, seeds, dtype, bandwidth, width):
    points = (rng.normal(size=(600, width)) + 4 * rng.integers(3, size=(600, 1))).astype(dtype)
    options = {
        "seeds": points[::9] if seeds == "given" else seeds,
        "weights": bandwidth and rng.integers(3, size=600),
    }
    found = motes_dask.mean_shift(
        cut_at_random(rng, points, 5), bandwidth, device=device, **options
    )
    assert_same(found.compute(), motes.mean_shift(points, bandwidth, **options))


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
def test_each_share_of_the_seeds_lies_together(rng, monkeypatch, kernel):
    points, problem = rng.integers(40, size=(2000, 2)), motes._mean_shift.Problem
    expected = motes.mean_shift(points, 2, kernel=kernel)
    lazy = motes_dask.mean_shift(da.from_array(points, 500), 2, kernel=kernel)
    seeds, solve = [], problem.solve
    monkeypatch.setattr(
        problem, "solve", lambda p, *a, **k: seeds.append(p.seeds) or solve(p, *a, **k)
    )
    assert_same(lazy.compute(), expected)
    assert np.ptp(seeds[0][:400], axis=0).max() < 25


def test_assign_names_a_bad_item(rng):
    costs, sizes = rng.random((20, 6, 9)), rng.integers(7, size=(20, 2))
    chunked = cut_at_random(rng, costs, 4)
    assert_same(
        motes_dask.assign(chunked, sizes=sizes, partial=True).compute(),
        motes.assign(costs, sizes=sizes, partial=True),
    )
    costs[13, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"from item 10: .*item 3"):
        motes_dask.assign(da.from_array(costs, 10)).compute()


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="radius must be"):
        motes_dask.neighbors(da.ones((4, 2)), -1)
    with pytest.raises(ValueError, match="nan at row 3"):
        motes_dask.count_neighbors(da.from_array([[0], [1], [2], [np.nan]], 2), 1).compute()
    with pytest.raises(ValueError, match="pt_min"):
        motes_dask.find_tracks([], pt_min=0)
    with pytest.raises(ValueError, match="masked"):
        motes_dask.count_neighbors(da.ma.masked_equal(da.ones((4, 2)), 1), 1).compute()
    with pytest.raises(ValueError, match="event 1: hits has NaN"):
        motes_dask.find_tracks([np.ones((1, 3)), np.full((1, 3), np.nan)])[1].compute()


def test_events_on_worker_processes(client, rng, tmp_path):
    events = [motes.simulate_event(n, seed=n).hits for n in (80, 0, 150, 60)]
    options = {"detector": motes.Detector.example(), "eta_max": 2.6}
    np.save(tmp_path / "last.npy", events[-1])
    lazy = motes_dask.find_tracks(
        [events[0], events[1], dask.delayed(events[2]), tmp_path / "last.npy"], **options
    )
    for found, hits in zip(dask.compute(*lazy, scheduler=client), events, strict=True):
        assert_same(found, motes.find_tracks(hits, **options))
    for alone in (events[-1], str(tmp_path / "last.npy")):
        assert_same(motes_dask.find_tracks(alone, **options).compute(), lazy[-1].compute())
    hits, offsets = np.concatenate(events), np.cumsum([0, *map(len, events)])
    batch = motes_dask.find_tracks(da.from_array(hits, 500), offsets=offsets)
    assert_same(batch.compute(scheduler=client), motes.find_tracks(hits, offsets=offsets))


@pytest.mark.parametrize(
    "job",
    [
        lambda m, x: m.sum(x),
        lambda m, x: m.sum(x, offsets=[0, 5, 300]),
        lambda m, x: m.count_neighbors(x, 50),
        lambda m, x: m.mean_shift(x, 200).labels,
        lambda m, x: m.assign(x[:, None]).total,
        lambda m, x: m.find_tracks(x, detector=motes.Detector.example()).labels,
        lambda m, x: m.find_tracks(x, offsets=[0, 300]).labels,
    ],
)
def test_a_result_keeps_its_persisted_input_alive(client, job):
    hits = motes.simulate_event(100, seed=1).hits[:300]
    with client.as_current(), dask.config.set(scheduler=client):
        lazy = job(motes_dask, da.from_array(hits, (100, 3), name=False).persist())
        gc.collect()
        time.sleep(0.1)  # for the client to release what is no longer held
        np.testing.assert_array_equal(lazy.compute(), job(motes, hits))


@pytest.mark.parametrize("kind", ["numpy-cpu", "cupy-cuda"], indirect=True)
@pytest.mark.parametrize(
    "job",
    [
        lambda m, x: m.sum(x),
        lambda m, x: m.sum(x, 1),
        lambda m, x: m.sum(x, offsets=[0, 5, 900]),
        lambda m, x: m.neighbors(x, 50, sort=True).indices,
        lambda m, x: m.mean_shift(x, 200).labels,
        lambda m, x: m.assign(x.reshape(-1, 5, 3)).col_of_row,
        lambda m, x: m.find_tracks(x, detector=motes.Detector.example()).labels,
    ],
)
def test_workers_compute_where_their_chunks_live(client, kind, job):
    hits = motes.simulate_event(200, seed=1).hits[:900]
    chunked = da.from_array(hits, (300, 3)).map_blocks(kind.make, meta=kind.make(hits[:0]))
    found = job(motes_dask, chunked).compute(scheduler=client)
    np.testing.assert_array_equal(found, job(motes, hits), strict=True)


def test_the_command_uses_a_cluster(client, device, tmp_path, capsys):
    from motes.cli import main

    files = [str(tmp_path / f"{seed}.npy") for seed in range(3)]
    for seed, file in enumerate(files):
        np.save(file, motes.simulate_event(100, seed=seed).hits)
    printed = []
    for where in ([], ["--scheduler", client.scheduler.address], ["--workers", "2"]):
        assert main(["tracks", *files, "--device", device, *where]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0].startswith("event,hit_id,track_id\n0,0,")
    assert printed[0] == printed[1] == printed[2]


def test_the_answer_survives_a_killed_worker(client, rng, tmp_path):
    marker = tmp_path / "killed"

    def fatal_once(chunk, block_id=None):
        if block_id[0] == 5 and not marker.exists():
            time.sleep(0.5)  # so that this worker holds finished tasks
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    points = rng.random((8000, 3))
    chunked = da.from_array(points, (1000, 3)).map_blocks(fatal_once, meta=points[:0])
    found = motes_dask.neighbors(chunked, 0.05, cell=[1, 1, 1], sort=True).compute(scheduler=client)
    assert marker.exists()
    assert_same(found, motes.neighbors(points, 0.05, cell=[1, 1, 1], sort=True))
    assert motes_dask.sum(chunked).compute(scheduler=client) == motes.sum(points)
    assert_same(
        motes_dask.mean_shift(chunked, 0.3).compute(scheduler=client), motes.mean_shift(points, 0.3)
    )
