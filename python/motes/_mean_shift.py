"""Modes of a density, and the clusters round them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from motes import _motes
from motes._arrays import Argument, Caller, common_float_type, optional, whole
from motes._libraries import Array


@dataclass(slots=True, repr=False, eq=False)
class Clusters:
    """What `mean_shift` found."""

    labels: Array
    """(n,), each point's nearest centre. In a batch, counted from the first centre of its set."""
    centers: Array
    """(clusters, d), heaviest first."""
    counts: Array
    """(clusters,), the points with each label."""
    shifted: Array
    """(seeds, d), where each seed ended."""
    converged: Array
    """(seeds,), False where a seed ran into `max_iter`."""
    iterations: Array
    """(seeds,), the steps that each seed took before its last."""
    set_offsets: Array | None
    """For a batch, the bounds of each set's centres."""
    seed_offsets: Array | None
    """For a batch, the bounds of each set's seeds."""
    bandwidth: Array
    """A float; for a batch, a NumPy array with one for each set."""

    def __repr__(self) -> str:
        return f"Clusters({self.centers.shape[0]:,} clusters of {self.labels.shape[0]:,} points)"


def mean_shift(
    points: object,
    bandwidth: float | None = None,
    *,
    kernel: Literal["flat", "gaussian"] = "flat",
    cutoff: float = 3.0,
    seeds: object = None,
    weights: object = None,
    offsets: object = None,
    seed_offsets: object = None,
    tol: float = 1e-3,
    max_iter: int = 300,
    device: object = None,
) -> Clusters:
    """Moves seeds uphill to the modes of the points' density, and merges the modes into clusters.

    With the flat kernel the rules are scikit-learn's, and results have the same bits on every
    device. With the Gaussian, devices agree to about `tol` bandwidths.

    Args:
        points: (n, d).
        bandwidth: The window's radius, or the Gaussian's σ. By default, `estimate_bandwidth`.
        kernel: How points in the window are weighted.
        cutoff: Where the Gaussian ends, in bandwidths.
        seeds: None for every point, "bins" for a grid one bandwidth wide, or an array (seeds, d).
        weights: (n,), none negative. A whole weight acts as that many copies of its point.
        offsets: (sets + 1,), the bounds of independent sets in `points`.
        seed_offsets: The same for an array of seeds.
        tol: A seed stops when it moves at most this many bandwidths.
        max_iter: Or after this many steps and one more.
        device: Where to compute. By default, where `points` lives.

    >>> motes.mean_shift([[0.0], [1.0], [10.0], [11.0]], 2.0).centers.tolist()
    [[10.5], [0.5]]
    """
    problem = Problem(
        points,
        bandwidth,
        kernel,
        cutoff,
        seeds,
        weights,
        offsets,
        seed_offsets,
        tol,
        max_iter,
        device,
    )
    return problem.solve()[0]


class Problem(NamedTuple):
    """The arguments of `mean_shift`."""

    points: object
    bandwidth: float | None
    kernel: str
    cutoff: float
    seeds: object
    weights: object
    offsets: object
    seed_offsets: object
    tol: float
    max_iter: int
    device: object

    def solve(
        self, share: tuple[int, int] | None = None, modes: Sequence[Array] | None = None
    ) -> tuple[Clusters, list[Array]]:
        """Share (i, n) of the seeds gives modes in place of clusters. A last call merges those."""
        if self.kernel not in ("flat", "gaussian"):
            raise _motes.InvalidArgument(
                f"kernel must be 'flat' or 'gaussian', not {self.kernel!r}"
            )
        bins = isinstance(self.seeds, str)
        if bins and self.seeds != "bins":
            raise _motes.InvalidArgument(
                f"seeds must be None, 'bins' or an array, not {self.seeds!r}"
            )
        cloud = Argument("points", self.points)
        given = None if bins else optional("seeds", self.seeds)
        dtype = common_float_type(cloud, given)
        caller = Caller(cloud, self.device)
        *arrays, bandwidths, positions, masses = _motes.mean_shift(
            caller.lend(cloud, dtype),
            None if self.bandwidth is None else float(self.bandwidth),
            self.kernel == "gaussian",
            float(self.cutoff),
            bins,
            caller.lend(given, dtype),
            caller.lend(optional("weights", self.weights), "float64"),
            caller.lend_indices("offsets", self.offsets),
            caller.lend_indices("seed_offsets", self.seed_offsets),
            float(self.tol),
            whole("max_iter", self.max_iter),
            share,
            modes,
            caller.setting,
        )
        if bandwidths is not None and self.offsets is None:
            bandwidths = float(bandwidths[0])
        fields = [*caller.receive_all(arrays), bandwidths]
        return Clusters(*fields), [positions, masses]


def estimate_bandwidth(points: object, quantile: float = 0.3, *, device: object = None) -> float:
    """The mean distance from a point to its ⌊quantile · n⌋-th nearest, itself counted.

    It is exact, uses every point, and needs memory only in proportion to `points`, of shape (n, d).

    >>> motes.estimate_bandwidth([[0.0], [1.0], [3.0], [7.0]], quantile=0.5)
    2.0
    """
    cloud = Argument("points", points)
    caller = Caller(cloud, device)
    return _motes.estimate_bandwidth(
        caller.lend(cloud, cloud.float_type), float(quantile), caller.setting
    )
