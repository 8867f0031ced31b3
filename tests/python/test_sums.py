"""Sums from Python, against exact rational arithmetic."""

import math
import pickle
import tracemalloc
from fractions import Fraction

import motes
import numpy as np
import pytest


def nearest(exact, dtype):
    """Ties go to even."""
    guess = dtype(float(exact))
    around = [np.nextafter(guess, dtype(way)) for way in (-np.inf, np.inf)]
    is_odd = lambda x: int(x.view(f"u{x.itemsize}")) % 2  # noqa: E731
    return min([guess, *around], key=lambda x: (abs(Fraction(float(x)) - exact), is_odd(x)))


def rational_sums(x, axis, dtype):
    exact = np.vectorize(Fraction, [object])(x.astype(np.float64)).sum(axis)
    return np.vectorize(lambda total: nearest(total, dtype), [dtype])(exact)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 1), (0, 2), (2, 1), ()])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_axes_of_any_layout(device, rng, axis, dtype):
    x = (rng.normal(size=(5, 6, 14)) * 2.0 ** rng.integers(-20, 6, (5, 6, 14))).astype(dtype)
    for view in (x, x.T, x.transpose(1, 2, 0), x[::-1, :, ::2]):
        found = motes.sum(view, axis, device=device)
        assert found.dtype == dtype
        np.testing.assert_array_equal(found, rational_sums(view, axis, dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_dtype_rounds_once(device, rng, dtype):
    half = np.finfo(dtype).eps / 2
    x = np.column_stack(
        [np.ones(200), half * rng.integers(-9, 9, 200), rng.choice([-1e-30, 0, 1e-30], 200)]
    )
    np.testing.assert_array_equal(
        motes.sum(x, 1, dtype=dtype, device=device), rational_sums(x, 1, dtype)
    )


def test_each_library_gets_its_own_kind(kind, rng):
    x = rng.normal(size=(7, 5, 3)).astype(np.float32)
    given = kind.make(x)
    for axis in (1, (0, 2)):
        found = motes.sum(given, axis)
        assert type(found) is type(given)
        np.testing.assert_array_equal(kind.to_numpy(found), rational_sums(x, axis, np.float32))
    assert kind.to_numpy(motes.sum(given, dtype="float16")) == rational_sums(x, None, np.float16)
    assert kind.to_numpy(motes.sum(kind.make(np.full((3, 2), 100, np.int8)), 0)).tolist() == [
        300,
        300,
    ]
    assert motes.Accumulator().add(given) == motes.Accumulator().add(x)


def test_bfloat16(device):
    torch = pytest.importorskip("torch")
    x = torch.tensor([[1, 2**-8, 2**-60], [1, 2**-8, 0]], dtype=torch.bfloat16, device=device)
    assert motes.sum(x, 1).dtype == torch.bfloat16
    assert motes.sum(x.T, 0).tolist() == [1 + 2**-7, 1]
    assert motes.sum(x, dtype=torch.float64).item() == 2 + 2**-7


def test_a_neighbour_list_sums_for_each_point(device, rng):
    near = motes.neighbors(rng.random((300, 3)), 0.12, vectors=True)
    rows = np.split(near.vectors, near.offsets[1:-1])
    expected = [[math.fsum(column) for column in row.T] for row in rows]
    assert motes.sum(near.vectors, offsets=near.offsets, device=device).tolist() == expected
    assert motes.sum(near.vectors.T, 1, offsets=near.offsets, device=device).T.tolist() == expected


def test_integers_are_exact_or_raise(device):
    assert motes.sum([2**62, 2**62, -(2**62), 1], device=device) == 2**62 + 1
    assert motes.sum(np.array([2**63, 5], np.uint64), device=device) == 2**63 + 5
    assert motes.sum([2**62] * 4, dtype=float, device=device) == 2.0**64
    assert motes.sum([True, True], dtype=np.int8, device=device).dtype == np.int8
    for values, dtype in (([2**62] * 2, None), ([100, 100], np.int8), ([-1], np.uint64)):
        with pytest.raises(OverflowError):
            motes.sum(values, dtype=dtype, device=device)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": 2}, "does not exist"),
        ({"axis": (0, -2)}, "twice"),
        ({"offsets": [0, 1]}, "must end at"),
        ({"offsets": []}, "empty"),
        ({"axis": (0, 1), "offsets": [0, 2]}, "one axis"),
        ({"dtype": int}, "cannot be an integer"),
        ({"dtype": complex}, "dtype must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        motes.sum(np.ones((2, 2)), **options)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[::-1, ::2].T,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float16),
        lambda x: np.broadcast_to(x[0].astype(np.float64), x.shape),
    ],
)
def test_a_large_array_is_not_copied_whole(device, rng, view):
    x = view(rng.integers(200, size=(6000, 6000), dtype=np.uint8))
    tracemalloc.start()
    total = motes.sum(x, dtype=np.float64, device=device)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == x.sum(dtype=np.float64)
    assert peak < x.size


def test_empty_sums():
    assert motes.sum(np.empty((0, 2)), 0).tolist() == [0, 0]
    assert motes.sum(np.empty((0, 2)), 1).shape == (0,)
    assert not np.signbit(motes.sum([-0.0], offsets=[0, 0, 1])[0])
    assert not np.signbit(motes.Accumulator().add([]).value())
    assert np.signbit(motes.Accumulator().add([-0.0]).value())


def test_accumulators_merge_and_pickle_small(device, rng):
    x = rng.normal(size=9000) * 10.0 ** rng.integers(-300, 300, 9000)
    parts = [
        motes.Accumulator().add(part, device=device)
        for part in np.array_split(rng.permutation(x), 7)
    ]
    total = sum(map(pickle.loads, map(pickle.dumps, parts)), motes.Accumulator())
    assert total == motes.Accumulator().add(x)
    assert total.value() == math.fsum(x)
    assert len(pickle.dumps(total)) < 400
    assert motes.Accumulator().add([2**60]).add([0.5, 2.5]).value(np.int64) == 2**60 + 3
    with pytest.raises(ValueError, match="not a whole number"):
        motes.Accumulator().add([0.5]).value(int)


def test_version_1_of_the_accumulator_stays_readable():
    stored = b"msum\x01\x1c\x21\x01\x00\x00\x0a\x00"
    assert motes.Accumulator.from_bytes(stored).value() == -2.5
    assert (
        pickle.loads(b"\x80\x03cmotes._sum\n_restored\nC\x0c" + stored + b"\x85R.").value() == -2.5
    )
    for damaged, message in (
        (stored[:-1], "cut short"),
        (b"x" + stored, "not an"),
        (b"msum\x02" + stored[5:], "version 2"),
    ):
        with pytest.raises(ValueError, match=message):
            motes.Accumulator.from_bytes(damaged)
