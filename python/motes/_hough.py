"""Circles through the beam axis."""

from dataclasses import dataclass

from motes import _motes
from motes._arrays import Argument, Caller, whole
from motes._libraries import Array


@dataclass(slots=True, repr=False, eq=False)
class HoughPeaks:
    """One entry for each peak, sorted by set and then by the first four fields."""

    sector: Array
    theta_bin: Array
    rho_bin: Array
    phi_bin: Array
    votes: Array
    rho: Array
    """The circle's radius: the centre of its bin."""
    phi: Array
    """The direction of the circle's centre."""
    set_offsets: Array | None
    """For a batch, the bounds of each set's peaks."""

    def __len__(self) -> int:
        return int(self.votes.shape[0])

    def __repr__(self) -> str:
        return f"HoughPeaks({len(self):,} peaks)"


def hough_peaks(
    hits: object,
    *,
    sectors: int = 4,
    theta_bins: int = 16,
    rho_bins: int = 1024,
    phi_bins: int = 1024,
    rho_range: tuple[float, float] = (500.0, 100000.0),
    threshold: int = 4,
    offsets: object = None,
    device: object = None,
) -> HoughPeaks:
    """Finds circles through the z axis, as the local maxima of a Hough transform.

    Args:
        hits: (n, 3), as x, y and z.
        sectors: Equal parts of the azimuth. Each sector and polar bin votes on its own.
        theta_bins: Equal parts of the polar angle.
        rho_bins: Bins of the circle's radius.
        phi_bins: Bins of the direction of its centre.
        rho_range: The radii to count, in the units of the hits; the lower end is left out.
        threshold: The fewest votes in a peak.
        offsets: (sets + 1,), the bounds of independent events in `hits`.
        device: Where to compute. By default, where `hits` lives.

    >>> on_a_circle = [[x, 2000 - (2000**2 - x**2) ** 0.5, x] for x in (100, 200, 300, 400, 500)]
    >>> peaks = motes.hough_peaks(on_a_circle, threshold=5)
    >>> print(f"radius {peaks.rho[0]:.0f}, towards {peaks.phi[0]:.2f}")
    radius 2006, towards 1.57
    """
    nearest, farthest = rho_range
    points = Argument("hits", hits)
    caller = Caller(points, device)
    found = _motes.hough_peaks(
        caller.lend(points, points.float_type),
        whole("sectors", sectors),
        whole("theta_bins", theta_bins),
        whole("rho_bins", rho_bins),
        whole("phi_bins", phi_bins),
        (float(nearest), float(farthest)),
        whole("threshold", threshold),
        caller.lend_indices("offsets", offsets),
        caller.setting,
    )
    return HoughPeaks(*caller.receive_all(found))
