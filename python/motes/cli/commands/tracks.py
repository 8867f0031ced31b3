"""Finds and fits the tracks in collider events, and lists hit_id,track_id.

Units are mm, GeV and tesla. A hit in no track has track -1. With several files, a first column
counts the events from 0.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import motes
from motes.cli import plots
from motes.cli.cluster import add_cluster_options, map_files
from motes.cli.job import Job, Outcome, file_command, warnings_into
from motes.cli.options import Keywords, add_file_options, count, flag, names, pair
from motes.cli.scoring import add_scoring_options, score
from motes.files.errors import InputError, counted
from motes.files.events import EventFile, read_event
from motes.files.output import WRITERS, check_destination, write_table
from motes.files.source import Source
from motes.files.table import Numbers

EXAMPLE = "motes tracks event-hits.csv.gz --detector trackml --parameters fits.csv -o tracks.csv"

_PARAMETERS = ("qopt", "phi", "eta", "z0", "d0")


KEYWORDS = Keywords(
    motes.find_tracks,
    field=flag(float, "B", "the field along z, at the origin"),
    pt_min=flag(float, "PT", "the least transverse momentum"),
    eta_max=flag(float, "ETA", "the greatest |eta|"),
    z0_max=flag(float, "Z", "the greatest |z0|"),
    d0_max=flag(float, "D", "the greatest |d0|"),
    beam_spot=flag(pair, "X,Y", "where the beam lies"),
    min_layers=flag(count, "N", "the fewest layers with a hit (default: 5, or all of 3 or 4)"),
    max_holes=flag(count, "N", "the most layers crossed without a hit"),
    max_shared=flag(count, "N", "the most hits lost to better tracks"),
    max_hit_chi2=flag(float, "C", "the greatest chi-squared of a hit"),
    min_score=flag(float, "S", "the least log-likelihood ratio (default: 10, less below 5 layers)"),
    eta_step=flag(float, "STEP", "the size of a slice in eta"),
    z0_step=flag(float, "STEP", "and in z0"),
)


def add_arguments(parser: ArgumentParser) -> None:
    KEYWORDS.add_to(parser)
    add = parser.add_argument
    add("--detector", metavar="FILE|trackml", help="the detector (default: learned from each file)")
    add("--save-detector", metavar="FILE", help="write the detector that was used, as .json")
    add("--layers", type=names, metavar="A,B", help="the columns that label the layers")
    add("--parameters", metavar="FILE", help="write the fits, as .csv, .parquet or .npy")
    add_scoring_options(parser)
    add_cluster_options(parser)
    add_file_options(parser, "events: tables or arrays of x, y and z", many=True)


@dataclass
class _Solved:
    hit_ids: Numbers
    tracks: motes.Tracks
    warnings: list[str]


def _solve(event: EventFile, options: dict[str, Any]) -> _Solved:
    warnings: list[str] = []
    try:
        with warnings_into(warnings):
            tracks = motes.find_tracks(event.hits, event.layers, **options)
    except motes.InvalidArgument as error:
        raise event.table.source.error(str(error)) from None
    return _Solved(event.hit_ids, tracks, warnings)


def _solve_file(
    path: str, columns: list[str] | None, layers: list[str] | None, options: dict[str, Any]
) -> _Solved:
    source = Source(path)
    solved = _solve(read_event(source, columns, layers), options)
    # One of many files that needed interpreting would otherwise pass unnoticed.
    solved.warnings += source.notes
    return solved


def _is_alone(arguments: Namespace) -> bool:
    return len(arguments.file) == 1 and not (arguments.workers or arguments.scheduler)


def _check_files(job: Job, arguments: Namespace) -> None:
    if arguments.truth and not arguments.particles:
        raise InputError("--truth needs --particles")
    for option in ("particles", "plot", "save_detector"):
        if getattr(arguments, option) and not _is_alone(arguments):
            raise InputError(
                f"--{option.replace('_', '-')} goes only with one file, and no cluster"
            )
    inputs = [
        *arguments.file,
        *filter(None, [arguments.detector, arguments.truth, arguments.particles]),
    ]
    job.protect(*inputs)
    for path, suffixes in ((arguments.parameters, WRITERS), (arguments.save_detector, [".json"])):
        if path:
            check_destination(path, suffixes, inputs)
    if (
        arguments.parameters
        and job.output
        and Path(arguments.parameters).resolve() == Path(job.output).resolve()
    ):
        raise InputError("--parameters and -o name the same file")


def _by_event(tables: Sequence[dict[str, Numbers]]) -> Iterator[pa.Table]:
    for event, columns in enumerate(tables):
        numbering = {"event": np.full(len(columns["track_id"]), event)} if len(tables) > 1 else {}
        yield pa.table(numbering | columns)


def _fits(tracks: motes.Tracks) -> dict[str, Numbers]:
    columns = {"track_id": np.arange(len(tracks)), "hits": np.diff(tracks.offsets)}
    columns |= {name: getattr(tracks, name) for name in (*_PARAMETERS, "chi2", "ndf", "holes")}
    for (i, first), (j, second) in combinations_with_replacement(enumerate(_PARAMETERS), 2):
        columns[f"cov_{first}_{second}"] = tracks.covariance[:, i, j]
    return columns


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    _check_files(job, arguments)
    detector = motes.Detector.load(arguments.detector) if arguments.detector else None
    options = {"detector": detector, "device": arguments.device, **KEYWORDS.given(arguments)}
    draw = None
    if _is_alone(arguments):
        event = read_event(job.open(arguments.file[0]), arguments.columns, arguments.layers)
        job.used(event.table, event.columns)
        with job.solving():
            solved = [_solve(event, options)]
        if arguments.save_detector:
            detector = detector or motes.Detector.from_hits(event.hits, event.layers)
        draw = partial(plots.event, hits=event.hits, tracks=solved[0].tracks)
    else:
        work = partial(
            _solve_file, columns=arguments.columns, layers=arguments.layers, options=options
        )
        job.progress.begin("solving")
        with job.timed():
            solved = map_files(work, arguments.file, arguments, job.progress.report)

    tracks = sum(len(one.tracks) for one in solved)
    hits = sum(len(one.hit_ids) for one in solved)
    for path, one in zip(arguments.file, solved, strict=True):
        job.warnings += [f"{path}: {message}" for message in one.warnings]
    stray = sum(one.tracks.stray_hits for one in solved)
    if stray and not any("in no layer" in message for message in job.warnings):
        job.notes.append(f"{counted(stray, 'hit')} in no layer")
    scores = score(job, solved[0].hit_ids, solved[0].tracks) if arguments.particles else {}
    if arguments.parameters:
        write_table(_by_event([_fits(one.tracks) for one in solved]), arguments.parameters)
    if arguments.save_detector and detector is not None:
        detector.save(arguments.save_detector)
    return Outcome(
        f"{counted(tracks, 'track')} from {counted(hits, 'hit')}"
        + (f" of {len(solved):,} events" if len(solved) > 1 else ""),
        {"tracks": tracks, "hits": hits, "events": len(solved), "stray_hits": stray, **scores},
        lambda: _by_event(
            [{"hit_id": one.hit_ids, "track_id": one.tracks.labels} for one in solved]
        ),
        draw,
    )
