"""Finds circles through the z axis, and lists the peaks of their Hough transform.

The columns are sector,theta_bin,rho_bin,phi_bin,votes,rho,phi.
"""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

import motes
from motes.cli import plots
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import Keywords, add_file_options, count, flag, pair
from motes.cli.votes import Binning
from motes.files.errors import counted
from motes.files.points import find_points
from motes.files.reader import read_table

EXAMPLE = "motes hough hits.txt --threshold 6 --plot event.png -o peaks.csv"

_FIELDS = ("sector", "theta_bin", "rho_bin", "phi_bin", "votes", "rho", "phi")


KEYWORDS = Keywords(
    motes.hough_peaks,
    sectors=flag(count, "N", "equal parts of the azimuth"),
    theta_bins=flag(count, "N", "equal parts of the polar angle"),
    rho_bins=flag(count, "N", "bins of the circle's radius"),
    phi_bins=flag(count, "N", "bins of the direction of its centre"),
    rho_range=flag(pair, "LOW,HIGH", "the radii to count"),
    threshold=flag(count, "N", "the fewest votes in a peak"),
)


def add_arguments(parser: ArgumentParser) -> None:
    KEYWORDS.add_to(parser)
    parser.add_argument("--max-hits", type=count, metavar="N", help="use only the first N rows")
    add_file_options(parser, "hits: a table or an array of x, y and z")


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    table = read_table(job.open(arguments.file))
    points = find_points(table, arguments.columns, dimensions=range(3, 4))
    job.used(table, points.columns)
    hits = points.coordinates[: arguments.max_hits]
    if len(hits) < len(table):
        job.notes.append(f"the first of {len(table):,} rows")
    options = KEYWORDS.given(arguments)
    with job.solving():
        peaks = motes.hough_peaks(hits, device=arguments.device, **options)
    return Outcome(
        f"{counted(len(peaks), 'peak')} from {counted(len(hits), 'hit')}",
        {"peaks": len(peaks), "hits": len(hits), "votes": int(peaks.votes.sum())},
        lambda: [pa.table({name: getattr(peaks, name) for name in _FIELDS})],
        lambda figure: plots.circles(figure, hits, Binning.of(options), peaks),
    )
