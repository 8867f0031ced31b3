"""Drop-ins for scikit-learn's mean shift. They need scikit-learn: ``pip install 'motes[sklearn]'``.

They differ on purpose where scikit-learn gives up: if no bin seed sees a point, the points become
the seeds. `n_jobs` is accepted and ignored; see `motes.set_threads`.
"""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

import motes

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils._param_validation import Interval
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("motes.sklearn needs scikit-learn: pip install 'motes[sklearn]'") from error

__all__ = ["MeanShift", "estimate_bandwidth", "get_bin_seeds", "mean_shift"]

_FLOATS = [np.float64, np.float32]


def estimate_bandwidth(
    X: Any,
    *,
    quantile: float = 0.3,
    n_samples: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    device: str | None = None,
) -> float:
    """The mean distance from a sample to its neighbour of rank `quantile`, as in scikit-learn."""
    points = check_array(X, dtype=_FLOATS)
    if n_samples is not None:
        points = points[check_random_state(random_state).permutation(len(points))[:n_samples]]
    return np.float64(motes.estimate_bandwidth(points, quantile, device=device))


def get_bin_seeds(X: Any, bin_size: float, min_bin_freq: int = 1) -> Any:
    """The grid nodes that at least `min_bin_freq` samples are nearest to, as in scikit-learn."""
    if bin_size == 0:
        return X
    bins = np.round(np.asarray(X) / bin_size) + 0.0
    _, first_rows, counts = np.unique(bins, axis=0, return_index=True, return_counts=True)
    kept = np.sort(first_rows[counts >= min_bin_freq])
    if len(kept) == len(X):
        warnings.warn(
            f"Binning data failed with provided bin_size={bin_size:f}, using data points as seeds.",
            stacklevel=2,
        )
        return X
    return bins[kept].astype(np.float32) * bin_size


class MeanShift(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """`sklearn.cluster.MeanShift`, with an extra `device`: None for the CPU, or "cuda".

    >>> motes.sklearn.MeanShift(bandwidth=2).fit_predict([[0], [1], [10]]).tolist()
    [0, 0, 1]
    """

    _parameter_constraints: ClassVar[dict[str, list[object]]] = {
        "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
        "seeds": ["array-like", None],
        "bin_seeding": ["boolean"],
        "min_bin_freq": [Interval(Integral, 1, None, closed="left")],
        "cluster_all": ["boolean"],
        "n_jobs": [Integral, None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "device": [str, None],
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: Any = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
        device: str | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter
        self.device = device

    def fit(self, X: Any, y: object = None) -> Self:
        """Finds the clusters of `X`, of shape (samples, features)."""
        self._validate_params()
        points = validate_data(self, X, dtype=_FLOATS)
        bandwidth = self.bandwidth or motes.estimate_bandwidth(points, device=self.device)
        try:
            # An estimate of 0 cannot be given, but is made again.
            found = motes.mean_shift(
                points,
                bandwidth or None,
                seeds=self._seeds(points, bandwidth),
                max_iter=self.max_iter,
                device=self.device,
            )
        except motes.InvalidArgument as error:
            if "of any seed" not in str(error):
                raise
            raise ValueError(
                f"No point was within bandwidth={bandwidth:f} of any seed. "
                "Try a different seeding strategy or increase the bandwidth."
            ) from None

        self.cluster_centers_ = found.centers.astype(points.dtype, copy=False)
        self.labels_ = found.labels
        self.n_iter_ = int(found.iterations.max())
        if not self.cluster_all:
            self.labels_[
                np.linalg.norm(points - found.centers[found.labels], axis=1) > bandwidth
            ] = -1
        return self

    def _seeds(self, points: NDArray[Any], bandwidth: float) -> object:
        if self.seeds is not None or not self.bin_seeding:
            return self.seeds
        return (
            "bins"
            if self.min_bin_freq == 1
            else get_bin_seeds(points, bandwidth, self.min_bin_freq)
        )

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The nearest centre to each sample."""
        check_is_fitted(self)
        points = validate_data(self, X, reset=False, dtype=_FLOATS)
        found = motes.nearest(
            self.cluster_centers_.astype(np.float64), 1, queries=points, device=self.device
        )
        return np.asarray(found.indices[:, 0], np.int64)


def mean_shift(
    X: Any,
    *,
    bandwidth: float | None = None,
    seeds: Any = None,
    bin_seeding: bool = False,
    min_bin_freq: int = 1,
    cluster_all: bool = True,
    max_iter: int = 300,
    n_jobs: int | None = None,
    device: str | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The centres and labels of `MeanShift`."""
    model = MeanShift(
        bandwidth=bandwidth,
        seeds=seeds,
        bin_seeding=bin_seeding,
        min_bin_freq=min_bin_freq,
        cluster_all=cluster_all,
        n_jobs=n_jobs,
        max_iter=max_iter,
        device=device,
    ).fit(X)
    return model.cluster_centers_, model.labels_
