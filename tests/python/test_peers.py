"""The engines beside the libraries whose answers they promise."""

import math

import motes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.source import Source
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import cKDTree
from sklearn.cluster import MeanShift, estimate_bandwidth
from sklearn.datasets import make_blobs


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e300, 1e300), max_size=200))
def test_sum_is_fsum(values):
    assert motes.sum(np.array(values)) == math.fsum(values)


@pytest.mark.parametrize("shape", [(300, 300), (50, 700), (700, 50)])
@pytest.mark.parametrize("maximize", [False, True])
def test_assign_is_scipys(device, shape, maximize, rng):
    cost = rng.normal(size=shape)
    rows, columns = linear_sum_assignment(cost, maximize)
    found = motes.assign(cost, maximize=maximize, device=device)
    np.testing.assert_array_equal(found.col_of_row[rows], columns)
    assert found.total == math.fsum(cost[rows, columns])


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_large_sparse_assignment_is_scipys(device, dtype, rng):
    n = 4000
    columns = np.column_stack([rng.permutation(n), rng.integers(0, n, (n, 5))]).ravel()
    cost = scipy.sparse.coo_array(
        ((1 + 999 * rng.random(6 * n)).astype(dtype), (np.repeat(np.arange(n), 6), columns))
    )
    found = motes.assign(cost, device=device)
    summed = cost.tocsr()
    assert found.total == math.fsum(summed[min_weight_full_bipartite_matching(summed)].tolist())
    entries = summed.tocoo()
    assert (
        found.row_duals[entries.row] + found.col_duals[entries.col] <= entries.data + 1e-9
    ).all()


def test_a_large_sparse_problem_without_a_full_matching_is_refused(device, rng):
    n = 20_000
    columns = np.column_stack([np.arange(n), rng.integers(0, n, (n, 4))])
    columns[-3:] = [0, 1, 0, 1, 0]
    cost = scipy.sparse.csr_array(
        (rng.random(5 * n), columns.ravel(), 5 * np.arange(n + 1)), (n, n)
    )
    with pytest.raises(motes.Infeasible):
        motes.assign(cost, device=device)


def test_a_list_of_matrices_is_padded(device):
    found = motes.assign(
        [np.array([[1, 0], [0, 1]]), np.zeros((0, 3)), np.float32([[5, 4, 6]])], device=device
    )
    assert found.col_of_row.tolist() == [[1, 0], [-1, -1], [1, -1]]
    assert found.total.tolist() == [0, 0, 4]


def test_a_room_scan_has_scipys_neighbours(device, data):
    points = np.load(data / "neighbors/room_scan1.npy").astype(float)
    tree = cKDTree(points)
    counts = tree.query_ball_point(points, 0.02, return_length=True) - 1
    found = motes.neighbors(points, 0.02, sort=True, device=device)
    np.testing.assert_array_equal(np.diff(found.offsets), counts)
    for row in range(0, len(points), 997):
        listed = found.indices[found.offsets[row] : found.offsets[row + 1]].tolist()
        assert listed == sorted(set(tree.query_ball_point(points[row], 0.02)) - {row})
    np.testing.assert_allclose(
        motes.nearest(points, 5, device=device).distances,
        tree.query(points, 6)[0][:, 1:],
        rtol=1e-15,
    )


@pytest.mark.parametrize("name", ["extended.xyz", "lysozyme.gro", "nacl.lammpstrj"])
def test_periodic_snapshots_have_ases_neighbours(device, data, name):
    ase = pytest.importorskip("ase")
    from ase.neighborlist import neighbor_list

    snapshot = read_table(Source(str(data / "neighbors" / name)))
    atoms = ase.Atoms(positions=find_points(snapshot).coordinates, cell=snapshot.cell, pbc=True)
    radius = 5.0001  # no pair in these files is at exactly this, which ASE would leave out
    found = motes.neighbors(
        atoms.positions, radius, cell=atoms.cell.array, sort=True, device=device
    )
    expected = np.column_stack(neighbor_list("ijS", atoms, radius))
    np.testing.assert_array_equal(
        np.column_stack([*found.pairs(), found.shifts]), np.unique(expected, axis=0)
    )


def test_a_list_too_large_for_memory_is_refused_with_its_size(device):
    with pytest.raises(MemoryError, match=r"entries and needs 4000 GB.*neighbor_blocks"):
        motes.neighbors(np.zeros((5, 1)), 1.0, capacity=10**12, device=device)


@pytest.mark.parametrize(("features", "seeds"), [(2, None), (3, "bins"), (20, None)])
def test_mean_shift_is_scikit_learns(device, features, seeds):
    points = make_blobs(400, n_features=features, centers=6, random_state=features)[0]
    found = motes.mean_shift(points, seeds=seeds, device=device)
    assert found.bandwidth == pytest.approx(estimate_bandwidth(points), rel=1e-12)
    model = MeanShift(bandwidth=found.bandwidth / 2, bin_seeding=seeds == "bins").fit(points)
    found = motes.mean_shift(points, found.bandwidth / 2, seeds=seeds, device=device)
    np.testing.assert_array_equal(found.labels, model.labels_)
    np.testing.assert_allclose(found.centers, model.cluster_centers_, atol=1e-12)


def test_localisations_form_the_published_clusters(device, data):
    points = np.loadtxt(
        data / "mean_shift/thunderstorm_ecoli_storm.csv", delimiter=",", skiprows=1, usecols=(2, 3)
    )
    assert len(motes.mean_shift(points, 50, seeds="bins", device=device).centers) == 586


def test_a_large_event_has_the_published_peaks(device, data):
    peaks = motes.hough_peaks(
        np.loadtxt(data / "hough/hits-100000.txt.gz", usecols=(0, 1, 2)), device=device
    )
    assert (len(peaks), peaks.votes.sum()) == (172_758, 1_637_701)


@pytest.mark.parametrize("cell_shape", [(3,), (3, 3), (2, 3, 3)])
def test_distances_and_vectors_are_differentiable(device, cell_shape):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    points = torch.rand(6, 3, dtype=torch.float64).to(device).requires_grad_()
    cell = torch.ones(3) if cell_shape == (3,) else torch.eye(3) + 0.1 * torch.rand(cell_shape)
    cell = cell.double().to(device).requires_grad_()

    def search(points, cell):
        found = motes.neighbors(
            points, 0.8, cell=cell, offsets=[0, 2, 6], sort=True, distances=True, vectors=True
        )
        return found.distances, found.vectors

    assert torch.equal(search(points, cell)[0], search(points.detach(), cell.detach())[0])
    assert torch.autograd.gradcheck(search, (points, cell), fast_mode=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(search, (points, cell), fast_mode=True, nondet_tol=1e-12)
