"""Every engine under many threads, many calls, interruption and a lack of memory."""

import ctypes
import gc
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import motes
import numpy as np
import pytest
from memory_cap import spare_only


@cache
def event():
    return motes.simulate_event(20, eta_max=0.2, z0_sigma=5)


# Each takes points of shape (n, 3), where n is a multiple of 20, and returns one array.
CALLS = {
    "sum": lambda x, **on: motes.sum(x, 0, **on),
    "neighbors": lambda x, **on: motes.neighbors(x, 0.1, cell=[1, 1, 1], sort=True, **on).indices,
    "nearest": lambda x, **on: motes.nearest(x, 3, **on).indices,
    "mean_shift": lambda x, **on: motes.mean_shift(x, 0.3, **on).labels,
    "hough_peaks": lambda x, **on: (
        motes.hough_peaks(x, rho_range=(0.5, 9), rho_bins=64, phi_bins=64, **on).votes
    ),
    "assign": lambda x, **on: motes.assign(x.reshape(20, -1), **on).col_of_row,
    "link": lambda x, **on: motes.link(x, np.arange(len(x)) % 4, 0.01, **on).track,
    "find_tracks": lambda x, **on: (
        motes.find_tracks(
            event().hits, detector=event().detector, eta_max=0.2, z0_max=20, **on
        ).qopt
    ),
}


def test_eight_threads_call_at_once(device, rng):
    points = rng.random((4000, 3))
    expected = {name: call(points) for name, call in CALLS.items()}
    names = rng.permutation(8 * list(CALLS))
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: CALLS[name](points, device=device), names)
        for name, result in zip(names, found, strict=True):
            assert np.array_equal(result, expected[name]), name


def test_eight_threads_call_on_their_own_streams(torch_cuda, rng):
    torch = torch_cuda
    points = rng.random((4000, 3))
    expected = {name: call(points).tolist() for name, call in CALLS.items()}

    def agrees(thread):
        with torch.cuda.stream(torch.cuda.Stream()):
            own = torch.as_tensor(points, device="cuda")
            return all(
                call(own, device="cuda").tolist() == expected[name]
                for name, call in 4 * list(CALLS.items())
            )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(8)))


def test_a_result_is_used_and_freed_on_a_side_stream(torch_cuda):
    torch = torch_cuda
    points, side = torch.rand(20_000, 3, device="cuda"), torch.cuda.Stream()
    indices = motes.neighbors(points, 0.05).indices
    expected = indices.sum()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        total = indices.sum()
        indices.record_stream(side)
        del indices
    motes.neighbors(points.flip(0), 0.05)
    side.synchronize()
    assert total == expected


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:.*worker processes")
def test_a_data_loader_calls_in_its_workers(rng):
    data = pytest.importorskip("torch.utils.data")
    clouds = list(rng.random((6, 20_000, 3)))
    expected = [motes.count_neighbors(cloud, 0.05) for cloud in clouds]
    loader = data.DataLoader(
        clouds,
        num_workers=2,
        multiprocessing_context="fork",
        collate_fn=lambda batch: motes.count_neighbors(batch[0], 0.05),
        timeout=60,
    )
    assert np.array_equal(list(loader), expected)


class HeapFigures(ctypes.Structure):
    _fields_ = (("figures", ctypes.c_size_t * 10),)


def allocated_host_bytes():
    """Not the resident size, which the kernel grows at will, and which a roomy heap keeps flat."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapFigures
    heap = mallinfo().figures
    mapped, in_use, smallest_object = heap[4], heap[7], 16
    return mapped + in_use + smallest_object * sys.getallocatedblocks()


def test_a_leak_would_be_seen():
    before = allocated_host_bytes()
    kept = [motes.sum(np.ones((2, 16)), 0) for _ in range(10_000)]
    assert allocated_host_bytes() - before > sum(part.nbytes for part in kept)


@pytest.mark.parametrize("engine", CALLS)
def test_memory_stays_flat_over_ten_thousand_calls(device, engine, rng):
    points = rng.random((60, 3))

    def in_use_after(calls):
        for _ in range(calls):
            CALLS[engine](points, device=device)
        free = pytest.importorskip("torch").cuda.mem_get_info()[0] if device == "cuda" else 0
        return np.array([allocated_host_bytes(), -free])

    before = in_use_after(500)
    assert (in_use_after(10_000) - before).max() < 1 << 20


@contextmanager
def little_memory(device):
    motes.release_cached_memory()
    if device == "cuda":
        torch = pytest.importorskip("torch")
        hoard = torch.empty(
            torch.cuda.mem_get_info()[0] - (4 << 30), dtype=torch.uint8, device=device
        )
        yield
        del hoard
        torch.cuda.empty_cache()
        return
    with spare_only(500 << 20):
        yield


def test_the_next_call_works_after_running_out_of_memory(device, rng):
    points = rng.random((60_000, 3), np.float32)
    expected = motes.neighbors(points, 0.01, sort=True, device=device).indices
    with little_memory(device):
        with pytest.raises(MemoryError):
            motes.neighbors(points, 0.9, device=device)  # three billion pairs
        with pytest.raises(MemoryError):
            motes.nearest(points, 20_000, device=device)
        assert np.array_equal(
            motes.neighbors(points, 0.01, sort=True, device=device).indices, expected
        )


def run_out_until_it_fits(engine):
    sizes = {"neighbors": 10_000, "mean_shift": 10_000, "link": 100_000}
    call, points = CALLS[engine], np.random.default_rng(7).random((sizes.get(engine, 400_000), 3))
    if engine == "find_tracks":
        points, detector = motes.simulate_event(3000).hits, event().detector

        def call(hits):
            return motes.find_tracks(hits, detector=detector).labels
    elif engine == "sum":
        call = partial(motes.sum, axis=1)

    call(points[:60])  # loads the library
    for failures in range(4095):
        with suppress(MemoryError), spare_only((failures + 1) << (18 + failures // 8)):
            found = call(points)
            break
    assert failures > 0
    assert np.array_equal(found, call(points))


@pytest.mark.parametrize("engine", CALLS)
def test_each_engine_survives_running_out_at_each_stage(engine):
    # A new process, since a roomy heap would serve any cap.
    program = f"import test_endurance; test_endurance.run_out_until_it_fits({engine!r})"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parent)


def _many(rng, *shape):
    return rng.random(shape, np.float32)


def _products_with_a_gap(rng, items, rows):
    cost = np.outer(rng.random(rows, np.float32), rng.random(rows - rows // 60, np.float32))
    cost[:, 7] = np.inf
    return [cost] * items


def _band_with_gaps(rng):
    sparse = pytest.importorskip("scipy.sparse")
    rows = np.repeat(np.arange(30_000), 11)
    columns = rows + np.tile(np.arange(-5, 6), 30_000)
    kept = (columns >= 0) & (columns < 30_000) & (rows % 997 != 5) & (columns % 1201 != 7)
    costs = rows + columns + 3 * rng.random(len(rows))
    return sparse.csr_array((costs[kept], (rows[kept], columns[kept])))


_assign_partly = partial(motes.assign, partial=True)

# Each would take many seconds, or far longer, on either device.
LONG_CALLS = {
    "large assign": lambda rng: (_assign_partly, _products_with_a_gap(rng, 8, 6000)),
    "batched assign": lambda rng: (_assign_partly, _products_with_a_gap(rng, 20, 3000)),
    "sparse assign": lambda rng: (_assign_partly, _band_with_gaps(rng)),
    "sum": lambda rng: (motes.sum, np.broadcast_to(_many(rng, 1000), (10**8, 1000))),
    "count_neighbors": lambda rng: (motes.count_neighbors, _many(rng, 3_000_000, 3), 0.9),
    "neighbors": lambda rng: (motes.neighbors, _many(rng, 1_000_000, 30), 0.5),
    "nearest": lambda rng: (motes.nearest, _many(rng, 1_000_000, 30), 2),
    "estimate_bandwidth": lambda rng: (motes.estimate_bandwidth, _many(rng, 3_000_000, 3)),
    "mean_shift": lambda rng: (motes.mean_shift, _many(rng, 1_000_000, 30), 2),
    "hough_peaks": lambda rng: (
        lambda hits, **on: motes.hough_peaks(
            hits, rho_range=(0.5, 9), rho_bins=65_536, phi_bins=65_536, threshold=10**6, **on
        ),
        _many(rng, 10_000_000, 3),
    ),
    "link": lambda rng: (motes.link, _many(rng, 2_000_000, 30), np.arange(2_000_000) % 2, 0.5),
    "find_tracks": lambda rng: (
        lambda hits, **on: motes.find_tracks(
            hits, detector=event().detector, pt_min=0.05, d0_max=20, z0_step=1, **on
        ),
        motes.simulate_event(30_000).hits,
    ),
}


@contextmanager
def ctrl_c_for_a_listener():
    """Presses Ctrl-C once one instruction has heard eight alarms. A deaf call hears just one."""
    heard = Counter()

    def hear(_, frame):
        heard[frame.f_code, frame.f_lasti] += 1
        if max(heard.values()) == 8:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("engine", LONG_CALLS)
def test_ctrl_c_stops_each_long_call(device, engine, rng):
    call, *arguments = LONG_CALLS[engine](rng)
    with pytest.raises(KeyboardInterrupt), ctrl_c_for_a_listener():
        call(*arguments, device=device)
    assert motes.sum([1.0, 2.0], device=device) == 3


def peak_resident_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="cannot reset the peak")
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_hard_rectangle_is_solved_in_place(order, rng):
    cost = np.array(np.outer(rng.random(3000), rng.random(2950)), order=order)
    motes.release_cached_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_resident_bytes()
    motes.assign(cost)
    assert peak_resident_bytes() - before < cost.nbytes / 2
