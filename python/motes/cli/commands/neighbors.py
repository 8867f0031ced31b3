"""Lists each pair of points within a radius once, as i,j,distance. Rows count from 0.

With a periodic cell, the shifts follow: the vector is points[j] - points[i] + shift @ cell.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

import motes
from motes.cli import plots
from motes.cli.boundaries import AXES, add_boundary_options, boundaries
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import Keywords, add_file_options, add_frame_option
from motes.files.atoms import Snapshot
from motes.files.errors import counted
from motes.files.points import Points, find_points
from motes.files.reader import read_table

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

EXAMPLE = "motes neighbors scan.npy --radius 0.02 -o pairs.parquet"

KEYWORDS = Keywords(
    motes.neighbors,
    sort={"action": "store_true", "help": "order the pairs of each i, alike on every device"},
    vectors={"action": "store_true", "help": "also list the vector from i to j"},
)

_DIMENSIONS = range(1, len(AXES) + 1)
# Pairs are found and written in blocks, so a list need not fit in memory.
BLOCK_PAIRS = 2**21


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--radius", type=float, required=True, metavar="R", help="the greatest distance")
    add("--queries", metavar="FILE", help="search round these points, which i then counts")
    add_boundary_options(parser)
    KEYWORDS.add_to(parser)
    add_frame_option(parser)
    add_file_options(parser, "points: a table, an array, or atoms with their cell")


def _pair_table(block: motes.Neighbors) -> pa.Table:
    i, j = block.pairs()
    columns = {"i": i, "j": j, "distance": block.distances}
    for prefix, values in (("shift_", block.shifts), ("d", block.vectors)):
        if values is not None:
            columns |= {prefix + axis: part for axis, part in zip(AXES, values.T, strict=False)}
    return pa.table(columns)


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    def read(path: str) -> Points:
        table = read_table(job.open(path), arguments.frame)
        return find_points(table, arguments.columns, dimensions=_DIMENSIONS)

    points = read(arguments.file)
    queries = read(arguments.queries).coordinates if arguments.queries else None
    cloud, radius, half = points.coordinates, arguments.radius, queries is None
    search = {"queries": queries, "device": arguments.device, **boundaries(points, arguments)}
    job.used(points.table, points.columns)
    if "cell" in search:
        repeating = [axis for axis, flag in zip(AXES, search["periodic"], strict=False) if flag]
        job.notes.append(f"periodic in {''.join(repeating)}")
    elif isinstance(points.table, Snapshot):
        job.notes.append("not periodic")
    with job.solving():
        pairs = int(motes.count_neighbors(cloud, radius, half=half, **search).sum())

    def blocks() -> Iterator[pa.Table]:
        options = {**search, **KEYWORDS.given(arguments), "half": half, "distances": True}
        if pairs <= BLOCK_PAIRS:
            with job.timed():
                found = motes.neighbors(cloud, radius, **options)
            yield _pair_table(found)
            return
        remaining = motes.neighbor_blocks(cloud, radius, max_pairs=BLOCK_PAIRS, **options)
        written = 0
        while written < pairs:
            with job.timed():
                found = next(remaining)
            yield _pair_table(found)
            written += len(found.indices)
            job.progress.report(written / pairs)

    def draw(figure: "SubFigure") -> None:
        counts = motes.count_neighbors(cloud, radius, **search)
        centers = cloud if queries is None else queries
        plots.neighbor_counts(figure, centers, points.axis_names, counts, radius)

    return Outcome(
        f"{counted(pairs, 'pair')} within {radius:g} among {counted(len(cloud), 'point')}",
        {"pairs": pairs, "points": len(cloud)},
        blocks,
        draw,
    )
