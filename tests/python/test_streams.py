"""GPU calls keep to the caller's stream, and some can be captured in a graph."""

import signal
import threading

import motes
import numpy as np
import pytest

CALLS = {
    "sum": motes.sum,
    "neighbors": lambda x: motes.neighbors(x, 0.05, sort=True).indices,
    "mean_shift": lambda x: motes.mean_shift(x, 0.2).labels,
    "hough_peaks": lambda x: motes.hough_peaks(x, rho_range=(0.5, 100)).votes,
    "assign": lambda x: motes.assign(x.reshape(300, 300)).col_of_row,
    "sum_along": lambda x: motes.sum(x, 0),
    "link": lambda x: motes.link(x[:, :2], (x[:, 2] * 5).long(), 0.003).track,
}


@pytest.mark.parametrize("engine", CALLS)
def test_work_follows_a_busy_side_stream(torch_cuda, engine):
    torch = torch_cuda
    points = torch.rand(30_000, 3, device="cuda", dtype=torch.float64)
    expected = CALLS[engine](points)
    late = torch.full_like(points, torch.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        late.copy_(points)
        assert torch.equal(CALLS[engine](late), expected)


def test_a_batch_of_events_follows_a_busy_side_stream(torch_cuda):
    torch = torch_cuda
    event = motes.simulate_event(300)
    expected = motes.find_tracks(event.hits, detector=event.detector).qopt
    hits = torch.as_tensor(np.tile(event.hits, (5, 1)), device="cuda")
    late = torch.full_like(hits, torch.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        late.copy_(hits)
        found = motes.find_tracks(
            late, detector=event.detector, offsets=np.arange(6) * len(event.hits)
        )
        assert found.qopt.tolist() == 5 * expected.tolist()


def test_ctrl_c_spares_the_work_queued_before(torch_cuda):
    torch = torch_cuda
    costs = torch.rand(12, 1500, 1, device="cuda") * torch.rand(12, 1, 1500, device="cuda")
    expected = motes.assign(costs).col_of_row
    for _ in range(2):  # in the second round, both calls get the same scratch memory
        queued = motes.assign(costs, check=False)
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            motes.assign(costs)
        assert torch.equal(queued.col_of_row, expected)


def test_cupy_streams_are_followed(torch_cuda):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        values = cupy.zeros(1 << 26)
        for _ in range(50):
            values += 1
        assert float(motes.sum(values)) == 50 << 26


def test_results_come_from_the_callers_allocator(torch_cuda):
    points = torch_cuda.rand(10_000, 3, device="cuda")
    before = torch_cuda.cuda.memory_allocated()
    found = motes.neighbors(points, 0.1)
    assert torch_cuda.cuda.memory_allocated() - before >= found.indices.nbytes


def test_calls_that_do_not_wait_can_be_captured(torch_cuda):
    torch = torch_cuda
    points, costs = torch.rand(5000, 3, device="cuda"), torch.rand(8, 30, 20, device="cuda")
    cell, sizes = (
        torch.ones(3, device="cuda"),
        torch.tensor([[30, 20 - k] for k in range(8)], device="cuda"),
    )
    offsets = torch.tensor([0, 2000, 5000], device="cuda")

    def step():
        pairs = motes.neighbors(
            points, 0.1, cell=cell, offsets=offsets, sort=True, distances=True, capacity=200_000
        )
        matched = motes.assign(costs, sizes=sizes, check=False)
        return (
            pairs.indices,
            pairs.distances,
            pairs.overflow,
            matched.col_of_row,
            matched.status,
            motes.sum(points),
        )

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for _ in range(2):
        points.uniform_()
        costs.uniform_()
        costs[3, 0, 0] = torch.nan
        graph.replay()
        assert all(torch.equal(a, b) for a, b in zip(captured, step(), strict=True))
    assert not captured[2]
    assert captured[4].tolist() == [0, 0, 0, motes.Status.INVALID, 0, 0, 0, 0]
    points[7, 1] = torch.nan
    graph.replay()
    assert captured[2]


def test_sparse_costs_stay_on_the_gpu(torch_cuda):
    cupy = pytest.importorskip("cupy")
    dense = np.array([[1.0, 5, 0], [5, 1, 0], [0, 9, 2]])
    tensor = torch_cuda.as_tensor(dense, device="cuda")
    for cost in (
        tensor.to_sparse(),
        tensor.to_sparse_csr(),
        pytest.importorskip("cupyx.scipy.sparse").coo_matrix(cupy.asarray(dense)),
    ):
        found = motes.assign(cost)
        assert float(found.total) == 4
        assert found.col_of_row.__dlpack_device__()[0] == 2


def test_more_than_two_to_the_31_costs(torch_cuda):
    torch, n = torch_cuda, 47_000
    if torch.cuda.mem_get_info()[0] < 12 * n * n:
        pytest.skip("the GPU has too little memory")
    cost, planted = torch.rand(n, n, device="cuda") + 1, torch.randperm(n, device="cuda")
    cost[torch.arange(n, device="cuda"), planted] = 0.5
    assert torch.equal(motes.assign(cost).col_of_row, planted)
    assert float(motes.sum(cost.fill_(1))) == np.float32(n * n)
