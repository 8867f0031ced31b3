"""The demo's problems. Each is solved by an engine, and checked without one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.random import Generator

import motes
from motes.cli import plots
from motes.cli.canvas import Drawing
from motes.cli.votes import Binning
from motes.files.costs import Costs
from motes.files.table import Numbers

Result = TypeVar("Result")


@dataclass
class Trial:
    given: str
    result: str
    seconds: float
    check: str
    passed: bool
    draw: Drawing | None = None


def _timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """Times the second call, since the first starts the threads or the GPU."""
    call()
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _squared_distances(these: Numbers, those: Numbers) -> Numbers:
    dx, dy = (these[:, axis, None] - those[:, axis] for axis in (0, 1))
    return np.asarray(dx * dx + dy * dy)


def _sum(random: Generator, device: str) -> Trial:
    # The large values cancel, and take every digit of an ordinary sum with them.
    large = random.normal(size=400_000) * 1e20
    values = random.permutation(np.concatenate([large, -large, random.random(200_000)]))
    total, seconds = _timed(lambda: float(motes.sum(values, device=device)))
    passed = total == math.fsum(values.tolist())
    return Trial(f"{len(values):,} values", repr(total), seconds, "math.fsum", passed)


def _assign(random: Generator, device: str) -> Trial:
    workers, jobs = (places[np.argsort(places[:, 0])] for places in random.random((2, 300, 2)))
    cost = np.rint(1000 * np.sqrt(_squared_distances(workers, jobs))).astype(np.int32)
    found, seconds = _timed(lambda: motes.assign(cost, device=device))
    rows, columns, total = np.arange(len(cost)), found.col_of_row, int(found.total)
    slack = cost - np.add.outer(np.asarray(found.row_duals), np.asarray(found.col_duals))
    passed = (
        np.array_equal(np.sort(columns), rows)
        and total == cost[rows, columns].sum()
        and slack.min() >= 0
        and not slack[rows, columns].any()
    )
    return Trial(
        f"{len(workers)} × {len(jobs)} costs",
        f"total {total:,}",
        seconds,
        "its dual proof",
        bool(passed),
        lambda figure: plots.matching(figure, Costs(cost), rows, columns, total),
    )


def _neighbors(random: Generator, device: str) -> Trial:
    radius = 0.05
    reach = random.random(5000)
    spiral = reach * np.exp(1j * (7 * reach + np.pi * random.integers(2, size=len(reach))))
    points = np.column_stack([spiral.real, spiral.imag]) + random.normal(0, 0.05, (len(reach), 2))
    found, seconds = _timed(lambda: motes.neighbors(points, radius, sort=True, device=device))
    near = np.vstack(
        [_squared_distances(part, points) <= radius * radius for part in np.split(points, 50)]
    )
    np.fill_diagonal(near, False)
    passed = np.array_equal(found.pairs(), np.nonzero(near))
    return Trial(
        f"{len(points):,} points",
        f"{len(found.indices) // 2:,} pairs",
        seconds,
        "every distance",
        passed,
        lambda figure: plots.neighbor_counts(figure, points, "xy", np.diff(found.offsets), radius),
    )


def _mean_shift(random: Generator, device: str) -> Trial:
    bandwidth = 1.0
    blobs = 3.0 * np.indices((4, 4)).reshape(2, -1).T + random.uniform(-0.4, 0.4, (16, 2))
    points = np.repeat(blobs, 600, axis=0) + random.normal(0, 0.4, (600 * len(blobs), 2))
    found, seconds = _timed(lambda: motes.mean_shift(points, bandwidth, device=device))
    squared = _squared_distances(found.centers, points)
    window_means = np.array([points[row <= bandwidth**2].mean(axis=0) for row in squared])
    passed = (
        len(found.centers) == len(blobs)
        and _squared_distances(blobs, found.centers).min(axis=1).max() < (bandwidth / 5) ** 2
        and np.abs(window_means - found.centers).max() < bandwidth / 100
        and np.array_equal(found.labels, squared.argmin(axis=0))
    )
    return Trial(
        f"{len(points):,} points",
        f"{len(found.centers)} clusters",
        seconds,
        "the planted modes",
        bool(passed),
        lambda figure: plots.clusters(figure, points, "xy", found),
    )


def _event(random: Generator, particles: int) -> Numbers:
    """The hits, in mm, of particles that curve away from the origin through twelve layers."""
    layers = np.linspace(80, 1000, 12)
    bend = random.choice([-1, 1], (particles, 1)) / random.uniform(700, 2500, (particles, 1))
    azimuth = random.uniform(0, 2 * np.pi, (particles, 1)) + np.arcsin(layers * bend / 2)
    z = layers * random.uniform(-1, 1, (particles, 1))
    return np.stack([layers * np.cos(azimuth), layers * np.sin(azimuth), z], axis=-1).reshape(-1, 3)


def _local_maxima(votes: Numbers, threshold: int) -> Numbers:
    is_peak = votes >= threshold
    for axis in (0, 1):
        is_peak &= (votes > np.roll(votes, 1, axis)) & (votes >= np.roll(votes, -1, axis))
    is_peak[[0, -1]] = False
    return np.argwhere(is_peak)


def _hough(random: Generator, device: str) -> Trial:
    threshold = 8
    binning = Binning(
        sectors=4, theta_bins=16, rho_bins=64, phi_bins=1024, rho_range=(500.0, 5000.0)
    )
    hits = _event(random, 40).astype(np.float32)
    found, seconds = _timed(
        lambda: motes.hough_peaks(hits, threshold=threshold, device=device, **vars(binning))
    )
    slices = binning.slices(hits)
    expected = []
    for index in np.unique(slices):
        votes = binning.votes(hits[slices == index])
        place = divmod(index, binning.theta_bins)
        expected += [(*place, *cell, votes[*cell]) for cell in _local_maxima(votes, threshold)]
    fields = (found.sector, found.theta_bin, found.rho_bin, found.phi_bin, found.votes)
    passed = np.array_equal(np.column_stack(fields), expected)
    return Trial(
        f"{len(hits):,} hits",
        f"{len(found):,} peaks",
        seconds,
        "a full accumulator",
        passed,
        lambda figure: plots.circles(figure, hits, binning, found),
    )


def _tracks(random: Generator, device: str) -> Trial:
    event = motes.simulate_event(200, pt_range=(1, 20), seed=int(random.integers(1000)))
    detector = motes.Detector.from_hits(event.hits)
    found, seconds = _timed(lambda: motes.find_tracks(event.hits, detector=detector, device=device))
    scores = motes.score_tracks(found, event)
    return Trial(
        f"{len(event.hits):,} hits",
        f"{len(found):,} tracks",
        seconds,
        "the simulated truth",
        bool(scores.efficiency > 0.98 and scores.fakes == scores.duplicates == 0),
        lambda figure: plots.event(figure, event.hits, found),
    )


def _link(random: Generator, device: str) -> Trial:
    # Steps are under a third of the particles' distance, so every true link is the nearest.
    starts = 6.0 * np.indices((8, 8)).reshape(2, -1).T - 21
    turns = np.exp(0.02j * np.arange(40))[:, None]
    places = (starts @ [1, 1j]) * turns
    points = np.stack([places.real, places.imag], axis=-1) + random.uniform(
        -0.3, 0.3, (*places.shape, 2)
    )
    frames, particles = np.indices(places.shape).reshape(2, -1)
    order = random.permutation(len(frames))
    points, frames, particles = points.reshape(-1, 2)[order], frames[order], particles[order]
    found, seconds = _timed(lambda: motes.link(points, frames, 2.0, device=device))
    pairings = set(zip(particles.tolist(), found.track.tolist(), strict=True))
    return Trial(
        f"{len(points):,} detections",
        f"{found.track.max() + 1} tracks",
        seconds,
        "the planted paths",
        len(pairings) == len(starts) == int(found.track.max()) + 1,
        lambda figure: plots.trajectories(figure, points, "xy", frames, found.track),
    )


TRIALS: dict[str, Callable[[Generator, str], Trial]] = {
    "sum": _sum,
    "assign": _assign,
    "neighbors": _neighbors,
    "mean-shift": _mean_shift,
    "hough": _hough,
    "tracks": _tracks,
    "link": _link,
}
