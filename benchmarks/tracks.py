"""Tracks of a full TrackML event, from Python, with hits and results on the host."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import motes
import numpy as np
from motes.files.events import EventFile, read_event, read_particles, read_truth
from motes.files.source import Source

from benchmarks.harness import Contest, Row, Timing, Unavailable, data_file, timed
from benchmarks.workloads import Array

# The keywords, whether the detector file is used, and the milliseconds on a GPU.
SETTINGS: dict[str, tuple[dict[str, Any], bool, float]] = {
    "pt1": ({"d0_max": 0.2}, True, 0.7),
    "pt0.5": ({"d0_max": 0.2, "pt_min": 0.5}, True, 1.5),
    "defaults": ({}, False, 3),
    "defaults_moved": ({}, False, 3),
}
EVENTS_IN_BATCH = 96
HOST_THREADS = 4


@cache
def event_with_truth() -> tuple[EventFile, motes.Particles, Array]:
    def source(part: str) -> Source:
        return Source(str(data_file(f"tracks/event000021000-{part}.csv.gz")))

    event = read_event(source("hits"))
    identifiers, particles = read_particles(source("particles"))
    return event, particles, read_truth(source("pixeltruth"), event.hit_ids, identifiers)


def prepared(setting: str, device: str) -> tuple[Array, dict[str, Any]]:
    if device == "cuda" and (why := motes.why_no_gpu()):
        raise Unavailable(why)
    options, uses_file, _ = SETTINGS[setting]
    event = event_with_truth()[0]
    hits = (event.hits + np.array([setting.endswith("moved"), 0, 0])).astype(np.float32)
    detector = (
        motes.Detector.load("trackml")
        if uses_file
        else motes.Detector.from_hits(hits, event.layers)
    )
    return hits, {"detector": detector, "device": device, **options}


def single(setting: str, device: str, seed: int) -> Contest:
    hits, options = prepared(setting, device)
    work = partial(motes.find_tracks, hits, **options)
    scores = motes.score_tracks(work(), *event_with_truth()[1:], pt_min=options.get("pt_min", 1))
    return Contest(
        lambda: replace(
            timed(work, threads=1 if device == "cpu" else HOST_THREADS), note=repr(scores)
        )
    )


def batch(seed: int) -> Contest:
    hits, options = prepared("pt1", "cuda")
    offsets = np.arange(EVENTS_IN_BATCH + 1) * len(hits)
    work = partial(
        motes.find_tracks, np.tile(hits, (EVENTS_IN_BATCH, 1)), offsets=offsets, **options
    )

    def per_event() -> Timing:
        seconds = timed(work, threads=HOST_THREADS).seconds / EVENTS_IN_BATCH
        return Timing(seconds, note=f"{1 / seconds:,.0f} events/s")

    return Contest(per_event)


def rows() -> Iterator[Row]:
    for setting, (_, _, milliseconds) in SETTINGS.items():
        on_cpu = 0.15 if setting == "pt1" else None
        yield Row(f"tracks/cpu/{setting}", partial(single, setting, "cpu"), seconds=on_cpu)
        yield Row(
            f"tracks/gpu/{setting}", partial(single, setting, "cuda"), seconds=milliseconds / 1000
        )
    yield Row("tracks/gpu/batch", batch, seconds=1 / 2500)
