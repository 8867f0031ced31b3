"""Every array library gets its own kind back, with the same values."""

import tracemalloc

import motes
import numpy as np
import pytest

CALLS = {
    "neighbors": (
        lambda x: motes.neighbors(x, 0.3, cell=[1, 1, 1], sort=True, distances=True),
        ["offsets", "indices", "shifts", "distances"],
    ),
    "nearest": (lambda x: motes.nearest(x, 3), ["indices", "distances"]),
    "mean_shift": (
        lambda x: motes.mean_shift(x, 0.3),
        ["labels", "centers", "counts", "shifted", "converged"],
    ),
    "hough_peaks": (
        lambda x: motes.hough_peaks(x, rho_range=(0.5, 100), theta_bins=1),
        ["rho_bin", "votes", "phi"],
    ),
    "assign": (motes.assign, ["col_of_row", "row_of_col", "status"]),
}


@pytest.mark.parametrize("engine", CALLS)
def test_results_are_of_the_callers_kind(kind, engine, rng):
    call, fields = CALLS[engine]
    points = rng.random((200, 3), dtype=np.float32)
    given = kind.make(points)
    found, expected = call(given), call(points)
    for field in fields:
        result = getattr(found, field)
        assert type(result) is type(given)
        assert result.device == given.device
        assert result.shape[:1] != (0,)
        np.testing.assert_array_equal(kind.to_numpy(result), getattr(expected, field))
    assert len(repr(found)) < 60
    np.testing.assert_array_equal(kind.to_numpy(given), points)


def test_sums_totals_and_pairs(kind):
    assert float(motes.sum(kind.make(np.float32([[1, 2**-24], [2**-80, 0]])))) == 1 + 2**-23
    found = motes.assign(kind.make(np.int32([[2**31 - 1, 2**31 - 2], [2**31 - 2, 2**31 - 1]])))
    assert int(found.total) == 2**32 - 4
    assert found.status == motes.Status.OPTIMAL
    pairs = motes.neighbors(kind.make(np.float32([[0], [1], [5]])), 1.0).pairs()
    assert kind.to_numpy(pairs).tolist() == [[0, 1], [1, 0]]


def test_empty_input_gives_empty_results(kind):
    empty = kind.make(np.zeros((0, 3), np.float32))
    assert float(motes.sum(empty)) == 0
    assert motes.neighbors(empty, 1.0).indices.shape == (0,)
    assert tuple(motes.mean_shift(empty, 1.0).centers.shape) == (0, 3)
    assert len(motes.hough_peaks(empty)) == 0
    assert kind.to_numpy(motes.assign(empty).row_of_col).tolist() == [-1, -1, -1]


def test_other_layouts_and_types_are_converted(kind, rng):
    values = rng.integers(0, 50, (40, 60)).astype(np.int16)
    expected = int(motes.assign(values.astype(np.int64)[::2].T.copy()).total)
    assert int(motes.assign(kind.make(values)[::2].T).total) == expected
    assert int(motes.assign(kind.make(values[::2].astype(np.float16)).T).total) == expected
    assert float(motes.sum(kind.make(values.astype(np.float32)).T[::2])) == values.T[::2].sum()


def test_host_arrays_can_be_sent_to_a_device(device, rng):
    points = rng.random((3000, 2))
    found = motes.neighbors(points, 0.05, sort=True, device=device)
    assert type(found.indices) is np.ndarray
    np.testing.assert_array_equal(found.indices, motes.neighbors(points, 0.05, sort=True).indices)


@pytest.mark.parametrize("order", ["C", "F"])
def test_contiguous_input_is_not_copied(order, rng):
    cost = np.array(rng.random((700, 700)), order=order)
    cost.flags.writeable = False
    motes.assign(cost[:2, :2])
    tracemalloc.start()
    motes.assign(cost)
    motes.sum(cost)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cost.nbytes / 10


def test_batches_may_be_nested_lists():
    assert motes.assign([[[1, 0], [0, 1]], [[5, 4, 6]]]).total.tolist() == [0, 4]
    assert motes.assign([]).total.tolist() == []


def test_gradients_pass_over_padding_without_points():
    points = pytest.importorskip("torch").zeros(0, 3, requires_grad=True)
    motes.neighbors(points, 1.0, distances=True, capacity=4).distances.sum().backward()
    assert points.grad.shape == (0, 3)


def test_odd_numpy_arrays():
    assert motes.sum(np.array([1.5, 2.0], ">f8")) == 3.5
    assert motes.sum(np.frombuffer(b"\0" + np.float64([1, 2]).tobytes(), np.float64, offset=1)) == 3
    assert motes.sum(2.5) == 2.5
    assert type(motes.sum(np.ones(3, np.float32))) is np.float32


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: motes.sum([1j]), TypeError, "real numbers"),
        (lambda: motes.sum(["1"]), TypeError, "real numbers"),
        (lambda: motes.sum(np.ma.array([1.0, 2.0], mask=[0, 1])), ValueError, "masked"),
        (lambda: motes.sum([1.0], device="gpu"), ValueError, "'cpu', 'cuda'"),
        (lambda: motes.sum([1.0], device="cuda:99"), motes.DeviceError, "GPU|CUDA"),
        (lambda: motes.neighbors([[2**53 + 1]], 1), ValueError, r"beyond 2\*\*53"),
        (
            lambda: motes.neighbors([1.0, 2.0], 1),
            ValueError,
            r"points must be 2-D, but its shape is \(2\)",
        ),
        (lambda: motes.neighbors([[1.0]], 1, offsets=[0.0, 1.0]), TypeError, "integers"),
        (
            lambda: motes.neighbors([[1.0]], 1, cell=[2], periodic=[True, False]),
            ValueError,
            "2 flags",
        ),
        (lambda: motes.count_neighbors([[1.0]], 1, capacity=3), TypeError, "capacity"),
        (lambda: motes.mean_shift([[1.0]], 1, kernel="box"), ValueError, "'flat' or 'gaussian'"),
        (lambda: motes.assign(np.uint64([[2**63]])), ValueError, r"beyond 2\*\*63"),
        (lambda: motes.nearest([[1.0]], 2.0), TypeError, "k must be an integer"),
        (
            lambda: motes.mean_shift([[1.0]], 1, max_iter=2**40),
            ValueError,
            "max_iter must be below",
        ),
        (lambda: motes.neighbors([[1.0]], 1, cell=1.0), ValueError, r"cell must have shape \(d,\)"),
        (lambda: motes.assign([np.eye(2)], sizes=[[1, 1]]), ValueError, "sizes goes only"),
        (lambda: motes.assign([1, 2]), ValueError, "2-D, or 3-D"),
        (lambda: motes.assign([[np.inf]]), motes.Infeasible, "infeasible"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()
