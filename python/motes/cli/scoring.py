"""Scores tracks against the files that hold the truth."""

import math
from argparse import ArgumentParser

import motes
from motes.cli.job import Job
from motes.cli.options import Keywords, count, flag
from motes.files.errors import counted
from motes.files.events import read_particles, read_truth
from motes.files.table import Numbers

_KEYWORDS = Keywords(
    motes.score_tracks,
    vertex_radius_max=flag(float, "R", "score particles made this near the beam"),
    min_particle_hits=flag(count, "N", "and with this many hits"),
    min_track_hits=flag(count, "N", "score tracks with this many hits"),
)


def add_scoring_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--particles", metavar="FILE", help="score against these particles, in TrackML's layout")
    add("--truth", metavar="FILE", help="hit_id,particle_id (default: match by parameters)")
    _KEYWORDS.add_to(parser)


def score(job: Job, hit_ids: Numbers, tracks: motes.Tracks) -> dict[str, object]:
    """Adds the scores to the job's notes, and returns them for its summary."""
    arguments = job.arguments
    particle_ids, particles = read_particles(job.open(arguments.particles))
    truth = None
    if arguments.truth:
        truth = read_truth(job.open(arguments.truth), hit_ids, particle_ids)
    cuts = {"pt_min": arguments.pt_min, **_KEYWORDS.given(arguments)}
    scores = motes.score_tracks(tracks, particles, truth, **cuts)
    found = f"efficiency {scores.efficiency:.2%} of {counted(scores.targets, 'target')}"
    wrong = f"fakes {scores.fake_rate:.2%}, duplicates {scores.duplicate_rate:.2%}"
    if not scores.targets:
        found = (
            f"no particle passes --pt-min {arguments.pt_min:g}, --vertex-radius-max "
            f"{arguments.vertex_radius_max:g} and --min-particle-hits {arguments.min_particle_hits}"
        )
    if not scores.tracks:
        wrong = f"no track passes --min-track-hits {arguments.min_track_hits}"
    job.notes.append(f"{found}, {wrong}, matched by {'parameters' if truth is None else 'hits'}")
    summary: dict[str, object] = {"targets": scores.targets}
    for name in ("efficiency", "fake_rate", "duplicate_rate"):
        rate = float(getattr(scores, name))
        summary[name] = None if math.isnan(rate) else rate
    return summary
