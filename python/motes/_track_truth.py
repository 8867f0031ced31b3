"""Events whose particles are known, and how well tracks match them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from motes import _motes
from motes._arrays import Argument, Caller, whole
from motes._detector import Detector
from motes._libraries import Array
from motes._tracks import Tracks

# As C++ lays its structures out.
_PARAMETERS = ("qopt", "phi", "eta", "z0", "d0", "vertex_radius")
_PARTICLE = np.dtype([*((name, np.float64) for name in _PARAMETERS), ("hit_count", np.int64)])
_COUNTS = 5


@dataclass(slots=True, repr=False, eq=False)
class Particles:
    """Charged particles, with a track's parameters. Each field is a NumPy array."""

    qopt: Array
    phi: Array
    eta: Array
    z0: Array
    d0: Array
    vertex_radius: Array
    """How far from the beam the particle was made."""
    hit_count: Array

    @classmethod
    def from_momenta(cls, vertex: Any, momentum: Any, charge: Any, hit_count: Any) -> Self:
        """From vertices and momenta of shape (n, 3), taking tracks to be straight near the beam."""
        (x, y, z), (px, py, pz) = np.asarray(vertex, float).T, np.asarray(momentum, float).T
        pt = np.hypot(px, py)
        with np.errstate(divide="ignore", invalid="ignore"):
            z0 = z - pz * (x * px + y * py) / pt**2
            eta, d0 = np.arcsinh(pz / pt), (y * px - x * py) / pt
            qopt = np.asarray(charge) / pt
        return cls(qopt, np.arctan2(py, px), eta, z0, d0, np.hypot(x, y), np.asarray(hit_count))

    def __len__(self) -> int:
        return len(self.qopt)

    def __repr__(self) -> str:
        return f"Particles({len(self):,})"


@dataclass(slots=True, repr=False, eq=False)
class Event:
    """What `simulate_event` made."""

    hits: Array
    """(n, 3), in random order."""
    layers: Array
    """(n,), each hit's index among the detector's layers."""
    particle_of_hit: Array
    """(n,), with -1 for noise."""
    particles: Particles
    detector: Detector

    def __repr__(self) -> str:
        return f"Event({len(self.particles):,} particles, {len(self.hits):,} hits)"


def simulate_event(
    particles: int = 1000,
    *,
    detector: Detector | None = None,
    field: float = 2.0,
    pt_range: tuple[float, float] = (0.5, 20.0),
    eta_max: float = 2.5,
    z0_sigma: float = 50.0,
    d0_max: float = 0.0,
    beam_spot: tuple[float, float] = (0.0, 0.0),
    efficiency: float = 0.99,
    noise: float = 0.05,
    seed: int = 0,
) -> Event:
    """Follows particles through the field, scatters them in each layer, and smears their hits.

    Args:
        particles: How many, of either charge.
        detector: By default, `Detector.example()`.
        field: The z component at the origin, in tesla.
        pt_range: In GeV. Between its ends, 1/pT is uniform.
        eta_max: η is uniform up to this.
        z0_sigma: z0 is normal, with this standard deviation in mm.
        d0_max: d0 is uniform up to this.
        beam_spot: The x and y of the line that the particles come from.
        efficiency: The chance that a crossing leaves a hit.
        noise: Hits of no particle, for each real one.
        seed: The same seed gives the same event.

    >>> motes.simulate_event(10, eta_max=0.5, efficiency=1, noise=0)
    Event(10 particles, 80 hits)
    """
    detector = detector or Detector.example()
    detector.check()
    (low, high), (beam_x, beam_y) = pt_range, beam_spot
    hits, layers, owners, truth = _motes.simulate_event(
        detector._fields(),
        (
            whole("particles", particles),
            float(field),
            (float(low), float(high)),
            *map(float, (eta_max, z0_sigma, d0_max)),
            (float(beam_x), float(beam_y)),
            float(efficiency),
            float(noise),
            whole("seed", seed, 64) % 2**64,
        ),
    )
    records = np.frombuffer(truth, _PARTICLE)
    return Event(
        np.frombuffer(hits).reshape(-1, 3),
        np.frombuffer(layers, np.int64),
        np.frombuffer(owners, np.int64),
        Particles(*(records[name].copy() for name in (*_PARAMETERS, "hit_count"))),
        detector,
    )


def _share(part: Any, total: Any) -> Any:
    return part / np.where(total > 0, total, math.nan)[()]


@dataclass(repr=False, eq=False)
class Rates:
    """Counts, or arrays of them for bins. A rate is NaN where there is nothing to count."""

    targets: Any
    found: Any
    tracks: Any
    fakes: Any
    duplicates: Any

    @property
    def efficiency(self) -> Any:
        return _share(self.found, self.targets)

    @property
    def fake_rate(self) -> Any:
        return _share(self.fakes, self.tracks)

    @property
    def duplicate_rate(self) -> Any:
        return _share(self.duplicates, self.tracks)

    def __repr__(self) -> str:
        return f"Rates({np.size(self.targets)} bins)"


@dataclass(repr=False, eq=False)
class Scores(Rates):
    """Particles are binned by their true values, and tracks by their fitted ones."""

    by_pt: Rates
    by_eta: Rates
    pt_edges: Array
    eta_edges: Array

    def __repr__(self) -> str:
        wrong = f"fakes {self.fake_rate:.2%}, duplicates {self.duplicate_rate:.2%}"
        return f"Scores(efficiency {self.efficiency:.2%} of {self.targets:,}, {wrong})"


def score_tracks(
    tracks: Tracks,
    particles: Event | Particles,
    particle_of_hit: object = None,
    *,
    pt_min: float = 1.0,
    vertex_radius_max: float = 1.0,
    min_particle_hits: int = 6,
    min_track_hits: int = 5,
    pt_edges: Sequence[float] = (0, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, math.inf),
    eta_edges: Sequence[float] = (-math.inf, -4, -3, -2, -1, 0, 1, 2, 3, 4, math.inf),
) -> Scores:
    """The efficiency, and the rates of fakes and duplicates, overall and against pT and η.

    Args:
        tracks: Of one event.
        particles: The truth. An `Event` brings its own `particle_of_hit`.
        particle_of_hit: (n,), each hit's index among the particles: -1 for noise, and -2 where that
            is not known. Without it, tracks are matched by their parameters.
        pt_min: With the next two, what makes a particle a target.
        vertex_radius_max: In mm.
        min_particle_hits: The fewest hits of a target.
        min_track_hits: Shorter tracks are not counted.
        pt_edges: The bins of `by_pt`.
        eta_edges: The bins of `by_eta`.

    >>> event = motes.simulate_event(50, pt_range=(2, 10), efficiency=1)
    >>> motes.score_tracks(motes.find_tracks(event.hits, detector=event.detector), event)
    Scores(efficiency 100.00% of 50, fakes 0.00%, duplicates 0.00%)
    """
    if tracks.set_offsets is not None and tracks.set_offsets.shape[0] != 2:
        raise _motes.InvalidArgument("tracks must be those of one event, not of a batch")
    if isinstance(particles, Event):
        particle_of_hit = particles.particle_of_hit if particle_of_hit is None else particle_of_hit
        particles = particles.particles
    records = np.empty(len(particles), _PARTICLE)
    for name in (*_PARAMETERS, "hit_count"):
        records[name] = getattr(particles, name)
    caller = Caller(Argument("hits", tracks.hits), None)
    columns = [caller.lend_indices(name, getattr(tracks, name)) for name in ("offsets", "hits")]
    columns += [
        caller.lend(Argument(name, getattr(tracks, name)), "float64") for name in _PARAMETERS[:4]
    ]
    edges = np.array(pt_edges, float), np.array(eta_edges, float)
    counted = _motes.score_tracks(
        columns,
        records.tobytes(),
        caller.lend_indices("particle_of_hit", particle_of_hit),
        (
            float(pt_min),
            float(vertex_radius_max),
            whole("min_particle_hits", min_particle_hits),
            whole("min_track_hits", min_track_hits),
            *(part.tolist() for part in edges),
        ),
        caller.setting,
    )
    overall, by_pt, by_eta = (
        np.frombuffer(part, np.int64).reshape(-1, _COUNTS).T for part in counted
    )
    fields: list[Any] = [*overall[:, 0].tolist(), Rates(*by_pt), Rates(*by_eta), *edges]
    return Scores(*fields)
