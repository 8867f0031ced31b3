"""Assignment, beside SciPy, lap, lapx and lapjv, and torch-linear-assignment on the GPU."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import motes
import motes.scipy
import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from benchmarks.harness import (
    Contest,
    Contestant,
    Row,
    Timing,
    many_threads,
    timed,
    timed_on_gpu,
    torch_on_gpu,
    use_peer_folder,
)
from benchmarks.workloads import (
    AWKWARD_COSTS,
    BATCH_SHAPES,
    MAIN_COSTS,
    Array,
    cost_batch,
    cost_matrix,
)

ROUNDING = 1e-12
GPU_MILLISECONDS = dict(zip(MAIN_COSTS, (0.6, 1.8, 3, 5, 20, 40, 70, 70), strict=True))


def total_of(cost: Array, rows: Array, columns: Array) -> float:
    return math.fsum(cost[rows, columns].tolist())


def solver_of(peer: str, is_square: bool) -> Callable[[Array], Any]:
    """A function from costs to the column of each row, or to a tuple of rows and columns."""
    if peer == "scipy":
        return linear_sum_assignment  # type: ignore[no-any-return]
    use_peer_folder(peer)
    if peer == "lapjv":
        import lapjv

        return lambda cost: lapjv.lapjv(cost, force_doubles=True)[0]
    import lap

    if peer == "lapx" and not is_square:
        return lambda cost: lap.lapjvs(
            cost, extend_cost=True, return_cost=False, prefer_float32=False
        )
    return lambda cost: lap.lapjv(cost, extend_cost=not is_square, return_cost=False)[0]


def cpu_peers(costs: Array) -> dict[str, Contestant]:
    """Peers are given float64, which they work in, and loop over a batch."""
    is_square = costs.shape[1] == costs.shape[2]

    def totals(found: list[Any]) -> list[float]:
        pairs = [
            one if isinstance(one, tuple) else (np.flatnonzero(one >= 0), one[one >= 0])
            for one in found
        ]
        return [total_of(cost, *pair) for cost, pair in zip(costs, pairs, strict=True)]

    def contestant(peer: str) -> Timing:
        solve, doubles = solver_of(peer, is_square), list(costs.astype(np.float64))
        if len(doubles) == 1:
            return timed(partial(solve, doubles[0]), lambda found: totals([found]))
        return timed(lambda: [solve(cost) for cost in doubles], totals)

    return {
        peer: partial(contestant, peer)
        for peer in ("scipy", "lap", "lapx", "lapjv")[: 4 if is_square else 3]
    }


def our_totals(found: Any) -> list[float]:
    return found.total.reshape(-1).tolist()  # type: ignore[no-any-return]


def on_cpu(make: Callable[[int], Array], seed: int) -> Contest:
    cost = make(seed)
    return Contest(
        lambda: timed(lambda: motes.assign(cost), our_totals),
        cpu_peers(cost.reshape(-1, *cost.shape[-2:])),
        ROUNDING,
    )


def drop_in(n: int, seed: int) -> Contest:
    cost = cost_matrix("uniform", n, seed).astype(np.float64)
    work = partial(motes.scipy.linear_sum_assignment, cost)
    return Contest(
        lambda: timed(work, lambda found: [total_of(cost, *found)]), cpu_peers(cost[None]), ROUNDING
    )


def threaded(make: Callable[[int], Array], seed: int) -> Contest:
    threads, work = many_threads(), partial(motes.assign, make(seed))
    return Contest(
        lambda: timed(work, our_totals, threads),
        {"one thread": lambda: timed(work, our_totals)},
        isolate_peers=False,
    )


def sparse(spare_columns: int, tied_share: float, seed: int) -> Contest:
    n, rng = 100_000, np.random.default_rng(seed)
    columns = np.column_stack([rng.permutation(n), rng.integers(0, n + spare_columns, (n, 9))])
    costs = np.maximum(rng.random(10 * n), tied_share)
    cost = scipy.sparse.csr_array((costs, (np.repeat(np.arange(n), 10), columns.ravel())))
    return beside_scipy(cost)


def sparse_band(seed: int) -> Contest:
    """Costs that fall along both sides, and tie."""
    n = 100_000
    rows, columns = scipy.sparse.diags_array(
        [1.0] * 11, offsets=range(-5, 6), shape=(n, n)
    ).nonzero()
    costs = 2.0 * n - rows - columns + np.random.default_rng(seed).integers(1, 4, len(rows))
    return beside_scipy(scipy.sparse.csr_array((costs, (rows, columns))))


def sparse_grid(seed: int) -> Contest:
    """Costs that fall along the columns, and tie."""
    n, steps = 30_000, (-173, -1, 0, 1, 173)
    rows, columns = scipy.sparse.diags_array([1.0] * 5, offsets=steps, shape=(n, n)).nonzero()
    costs = float(n) - columns // 10 - np.random.default_rng(seed).integers(1, 4, len(rows))
    return beside_scipy(scipy.sparse.csr_array((costs, (rows, columns))), is_partial=True)


def beside_scipy(cost: scipy.sparse.csr_array, is_partial: bool = False) -> Contest:
    return Contest(
        lambda: timed(
            lambda: motes.assign(cost, partial=is_partial), lambda found: float(found.total)
        ),
        {
            "scipy": lambda: timed(
                lambda: min_weight_full_bipartite_matching(cost),
                lambda found: total_of(cost, *found),
            )
        },
        ROUNDING,
    )


def on_gpu(make: Callable[[int], Array], seed: int) -> Contest:
    torch = torch_on_gpu()
    cost = torch.as_tensor(make(seed), device="cuda")
    through_host = {
        "motes on one core": lambda: timed_on_gpu(
            lambda: motes.assign(cost, device="cpu"), our_totals
        )
    }
    return Contest(
        lambda: timed_on_gpu(lambda: motes.assign(cost), our_totals),
        through_host,
        ROUNDING,
        isolate_peers=False,
    )


def huge_on_gpu(seed: int) -> Contest:
    torch = torch_on_gpu()
    cost = torch.rand(
        50_000, 50_000, device="cuda", generator=torch.Generator("cuda").manual_seed(seed)
    )
    return Contest(lambda: timed_on_gpu(lambda: motes.assign(cost)))


def batch_on_gpu(make: Callable[[int], Array], seed: int) -> Contest:
    costs = torch_on_gpu().as_tensor(make(seed), device="cuda")

    def totals(columns: Any) -> list[float]:
        picked = costs.gather(2, columns.clamp(min=0).unsqueeze(-1)).squeeze(-1).double()
        return (picked * (columns >= 0)).sum(1).tolist()  # type: ignore[no-any-return]

    def peer() -> Timing:
        use_peer_folder("torch-linear-assignment")
        from torch_linear_assignment import batch_linear_assignment

        return timed_on_gpu(lambda: batch_linear_assignment(costs), totals)

    float32_rounding = 1e-5  # the peer's precision
    ours = partial(timed_on_gpu, lambda: motes.assign(costs), our_totals)
    return Contest(ours, {"torch-linear-assignment": peer}, float32_rounding, isolate_peers=False)


def rectangle(shape: tuple[int, int], seed: int) -> Array:
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def nearly_square(family: str, is_tall: bool, seed: int) -> Array:
    cost = cost_matrix(family, 2000, seed)[:1950]
    return np.ascontiguousarray(cost.T) if is_tall else cost


def rows() -> Iterator[Row]:
    for n in (1024, 4096, 8192):
        for family in MAIN_COSTS + (AWKWARD_COSTS if n < 8192 else ()):
            make = partial(cost_matrix, family, n)
            group = "main" if family in MAIN_COSTS else "awkward"
            ratio = (
                1
                if group == "awkward"
                else 4
                if n == 1024
                else 6
                if family == "ints_narrow"
                else 10
            )
            yield Row(f"assign/cpu/{group}/{n}/{family}", partial(on_cpu, make), ratio)
            if n > 1024:
                seconds = (
                    GPU_MILLISECONDS[family] / 1e3 * (1 if n == 4096 else 3.5)
                    if group == "main"
                    else None
                )
                yield Row(
                    f"assign/gpu/{group}/{n}/{family}",
                    partial(on_gpu, make),
                    None if seconds else 1,
                    seconds,
                )
    for n in (4, 8, 16, 32, 64, 128, 256):
        yield Row(f"assign/cpu/drop-in/{n}", partial(drop_in, n), 2 if n >= 32 else None)
    yield Row("assign/cpu/wide", partial(on_cpu, partial(rectangle, (1000, 20_000))), 3)
    yield Row("assign/cpu/tall", partial(on_cpu, partial(rectangle, (20_000, 1000))), 3)
    for family in ("euclidean", "product", "product_noise", "clusters", "line"):
        for layout in ("wide", "tall"):
            make = partial(nearly_square, family, layout == "tall")
            yield Row(f"assign/cpu/nearly-square/{layout}/{family}", partial(on_cpu, make), 2)
    yield Row("assign/cpu/sparse/square", partial(sparse, 0, 0), 10)
    yield Row("assign/cpu/sparse/wide", partial(sparse, 100, 0), 2)
    yield Row("assign/cpu/sparse/tied", partial(sparse, 0, 0.5), 2)
    yield Row("assign/cpu/sparse/band", sparse_band, 2)
    yield Row("assign/cpu/sparse/partial-grid", sparse_grid)
    yield Row("assign/gpu/huge", huge_on_gpu, seconds=0.5)
    for family in ("uniform", "euclidean"):
        for shape in BATCH_SHAPES:
            name, make = (
                f"batch/{family}/{'x'.join(map(str, shape))}",
                partial(cost_batch, family, shape),
            )
            yield Row(f"assign/cpu/{name}", partial(on_cpu, make), 2.5)
            yield Row(f"assign/threads/{name}", partial(threaded, make), 10)
            yield Row(
                f"assign/gpu/{name}",
                partial(batch_on_gpu, make),
                1.3 if (family, shape[1]) == ("euclidean", 128) else 2,
            )
