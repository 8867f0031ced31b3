"""Joins detections into trajectories, and lists the input with a particle column.

Particles count from 0, in the order of their first frame and then of their rows.
"""

from argparse import ArgumentParser, Namespace

import motes
from motes.cli import plots
from motes.cli.boundaries import add_boundary_options, boundaries
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import Keywords, add_file_options, count, flag, numbers
from motes.files.columns import chosen_columns, first_named, listing
from motes.files.errors import counted
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.table import Table

EXAMPLE = "motes link spots.csv --search-range 5 --memory 3 -o linked.csv"

KEYWORDS = Keywords(
    motes.link,
    memory=flag(count, "M", "for how many frames a track may be missing"),
)

_FRAME_NAMES = ("frame", "frame number", "first frame", "ImageNumber-0-0", "slice", "t", "time")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--search-range",
        type=numbers,
        required=True,
        metavar="R",
        help="the longest link, or one for each coordinate: X,Y,Z",
    )
    KEYWORDS.add_to(parser)
    add("--frame-column", metavar="COLUMN", help="the frame numbers (default: found by name)")
    add("--ambiguous", action="store_true", help="also list which links had a close rival")
    add_boundary_options(parser)
    add_file_options(parser, "detections: a table of coordinates and frame numbers")


def _frame_column(table: Table, wanted: str | None) -> int:
    column = chosen_columns(table, [wanted])[0] if wanted else first_named(table, *_FRAME_NAMES)
    if column is None:
        choices = listing(table, range(len(table.columns)))
        raise table.source.error(
            f"found no frame numbers; choose with --frame-column among {choices}"
        )
    return column


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    table = read_table(job.open(arguments.file))
    frame_column = _frame_column(table, arguments.frame_column)
    points = find_points(table, arguments.columns, excluded=[frame_column])
    frames = table.whole_numbers(frame_column)
    job.used(table, [*points.columns, frame_column])
    lengths = arguments.search_range
    options = {
        "device": arguments.device,
        **KEYWORDS.given(arguments),
        **boundaries(points, arguments),
    }
    with job.solving():
        found = motes.link(
            points.coordinates, frames, lengths[0] if len(lengths) == 1 else lengths, **options
        )

    added = [
        ("particle", found.track),
        *([("ambiguous", found.ambiguous)] if arguments.ambiguous else []),
    ]
    tracks = len(table) - found.link_count
    links = f"{counted(found.link_count, 'link')}, {found.ambiguous_count:,} ambiguous"
    return Outcome(
        f"{counted(tracks, 'track')} of {counted(len(table), 'detection')} ({links})",
        {
            "tracks": tracks,
            "detections": len(table),
            "links": found.link_count,
            "ambiguous": found.ambiguous_count,
        },
        lambda: [table.extended(added)],
        lambda figure: plots.trajectories(
            figure, points.coordinates, points.axis_names, frames, found.track
        ),
    )
