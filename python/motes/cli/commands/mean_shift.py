"""Clusters points round the modes of their density, and lists the input with a cluster column.

Clusters count from 0, heaviest first.
"""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

import motes
from motes.cli import plots
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import Keywords, add_file_options, add_frame_option, count, flag
from motes.files.atoms import Snapshot
from motes.files.columns import chosen_columns
from motes.files.errors import InputError, counted
from motes.files.points import find_points
from motes.files.reader import read_table

EXAMPLE = "motes mean-shift localizations.csv --bandwidth 50 --seeds bins -o clusters.csv"

KEYWORDS = Keywords(
    motes.mean_shift,
    bandwidth=flag(float, "H", "window radius, or sigma (default: estimated)"),
    kernel={"choices": ("flat", "gaussian"), "help": "how points in the window are weighted"},
    cutoff=flag(float, "C", "where the Gaussian ends, in bandwidths"),
    tol=flag(float, "T", "stop at a step this short, in bandwidths"),
    max_iter=flag(count, "N", "or after this many steps"),
)


def add_arguments(parser: ArgumentParser) -> None:
    KEYWORDS.add_to(parser)
    add = parser.add_argument
    add("--seeds", metavar="bins|FILE", help="start from a grid, or these (default: every point)")
    add("--weights", metavar="COLUMN", help="the column with each point's weight")
    add("--shifted", action="store_true", help="also list where each point ended")
    add_frame_option(parser)
    add_file_options(parser, "points: a table, an array or atoms")


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    if arguments.shifted and arguments.seeds:
        raise InputError("--shifted needs every point to be a seed, so it cannot go with --seeds")
    table = read_table(job.open(arguments.file), arguments.frame)
    weight_columns = chosen_columns(table, [arguments.weights] if arguments.weights else [])
    points = find_points(table, arguments.columns, excluded=weight_columns)
    weights = table.numbers(weight_columns[0]) if weight_columns else None
    seeds = arguments.seeds
    if seeds not in (None, "bins"):
        seeds = find_points(read_table(job.open(seeds)), arguments.columns).coordinates
    job.used(table, points.columns)
    if isinstance(table, Snapshot) and table.cell is not None:
        job.notes.append("the periodic cell is not used")

    options = {"seeds": seeds, "weights": weights, **KEYWORDS.given(arguments)}
    with job.solving():
        found = motes.mean_shift(points.coordinates, device=arguments.device, **options)
    if unconverged := int((~found.converged).sum()):
        job.notes.append(f"{counted(unconverged, 'seed')} stopped at --max-iter")

    def blocks() -> list[pa.Table]:
        added = [("cluster", found.labels)]
        if arguments.shifted:
            names = [f"shifted_{table.heading(column)}" for column in points.columns]
            added += zip(names, found.shifted.T, strict=True)
        return [table.extended(added)]

    clusters, bandwidth = len(found.centers), found.bandwidth
    sizes = f"{counted(clusters, 'cluster')} of {counted(len(table), 'point')}"
    return Outcome(
        f"{sizes} at bandwidth {bandwidth:g}",
        {
            "clusters": clusters,
            "points": len(table),
            "bandwidth": bandwidth,
            "unconverged": unconverged,
        },
        blocks,
        lambda figure: plots.clusters(figure, points.coordinates, points.axis_names, found),
    )
