"""Helices among the hits of a collider event."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass

from motes import _motes
from motes._arrays import Argument, Caller, whole
from motes._detector import Detector, pair
from motes._libraries import Array

_ENOUGH_FOR_A_TRACK = 500


@dataclass(slots=True, repr=False, eq=False)
class Tracks:
    """Track i is ``hits[offsets[i]:offsets[i + 1]]``, from the inside out. No two share a hit.

    The parameters hold at the closest approach to the beam, in mm and GeV.
    """

    offsets: Array
    hits: Array
    """Rows of the input."""
    labels: Array
    """(n,), the track of each row, or -1."""
    qopt: Array
    """The charge over the transverse momentum."""
    phi: Array
    eta: Array
    z0: Array
    d0: Array
    """The closest approach lies d0 · (-sin φ, cos φ) from the beam spot."""
    covariance: Array
    """(tracks, 5, 5), in the order qopt, phi, eta, z0, d0."""
    chi2: Array
    ndf: Array
    holes: Array
    """The layers that the track crosses without a hit, before its last."""
    set_offsets: Array | None
    """For a batch, the bounds of each event's tracks."""
    stray_hits: int
    """How many hits lie in no layer of the detector."""

    def __len__(self) -> int:
        return int(self.qopt.shape[0])

    def __repr__(self) -> str:
        return (
            f"Tracks({len(self):,} tracks, {self.hits.shape[0]:,} of {self.labels.shape[0]:,} hits)"
        )


def find_tracks(
    hits: object,
    layers: object = None,
    *,
    detector: Detector | None = None,
    field: float = 2.0,
    pt_min: float = 1.0,
    eta_max: float = 4.1,
    z0_max: float = 190.0,
    d0_max: float = 2.0,
    beam_spot: tuple[float, float] = (0.0, 0.0),
    offsets: object = None,
    min_layers: int | None = None,
    max_holes: int = 2,
    max_shared: int = 2,
    max_hit_chi2: float = 20.0,
    min_score: float | None = None,
    eta_step: float = 0.06,
    z0_step: float = 12.0,
    device: object = None,
) -> Tracks:
    """Finds and fits the tracks of charged particles in a field along z.

    Args:
        hits: (n, 3), as x, y and z in mm.
        layers: (n,), an integer label for each hit, which helps to learn the detector.
        detector: By default it is learned from the hits. A given one places hits by position.
        field: The z component at the origin, in tesla.
        pt_min: The least transverse momentum to look for, in GeV. Some softer tracks are kept.
        eta_max: The greatest |η|.
        z0_max: The greatest |z0|.
        d0_max: The greatest |d0|. Time grows with it.
        beam_spot: The x and y of the line that d0, z0 and φ refer to.
        offsets: (events + 1,), the bounds of the events in `hits`.
        min_layers: The fewest layers with a hit. By default 5, or 3 or 4 if there are no more.
        max_holes: The most layers that a track may cross without a hit, before its last hit.
        max_shared: The most hits that a track may lose to better ones.
        max_hit_chi2: The greatest χ² of a hit, against the track's prediction.
        min_score: The least log-likelihood ratio of a track, against a chance alignment. By
            default 10, and less where `min_layers` is below 5.
        eta_step: With `z0_step`, the size of the slices that vote. Lower them for busier events.
        z0_step: In mm.
        device: Where to compute. By default, where `hits` lives.

    >>> event = motes.simulate_event(50, pt_range=(2, 10), efficiency=1)
    >>> len(motes.find_tracks(event.hits, detector=event.detector))
    50
    """
    if not isinstance(detector, Detector | None):
        raise TypeError(f"detector must be a motes.Detector, not {detector!r}; see Detector.load")
    points = Argument("hits", hits)
    caller = Caller(points, device)
    with nullcontext() if detector is None else detector._lent() as described:
        arrays, stray_hits = _motes.find_tracks(
            caller.lend(points, points.float_type),
            caller.lend_indices("layers", layers),
            caller.lend_indices("offsets", offsets),
            described,
            (
                *map(float, (field, pt_min, eta_max, z0_max, d0_max)),
                pair("beam_spot", beam_spot),
                None if min_layers is None else whole("min_layers", min_layers),
                whole("max_holes", max_holes),
                whole("max_shared", max_shared),
                float(max_hit_chi2),
                None if min_score is None else float(min_score),
                float(eta_step),
                float(z0_step),
            ),
            caller.setting,
        )
    fields = [*caller.receive_all(arrays), stray_hits]
    tracks = Tracks(*fields)
    _warn_if_suspect(tracks, detector is not None)
    return tracks


def _warn_if_suspect(tracks: Tracks, has_detector: bool) -> None:
    hits = tracks.labels.shape[0]
    if has_detector and 2 * tracks.stray_hits > hits:
        message = f"{tracks.stray_hits:,} of the {hits:,} hits lie in no layer of the detector"
    elif not len(tracks) and hits >= _ENOUGH_FOR_A_TRACK:
        message = (
            f"no track among {hits:,} hits; check that they are in mm, and check the field, the "
            "cuts and the layers' resolutions"
        )
    else:
        return
    warnings.warn(message, RuntimeWarning, stacklevel=3)
