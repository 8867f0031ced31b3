"""Matches rows with columns at the least total cost, and lists row,column,cost.

A cost of inf, or a pair that a sparse file leaves out, is forbidden.
"""

from argparse import ArgumentParser, Namespace

import numpy as np
import pyarrow as pa

import motes
from motes.cli import plots
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import Keywords, add_file_options, flag
from motes.files.cost_formats import read_costs
from motes.files.errors import counted
from motes.files.table import Numbers

EXAMPLE = "motes assign costs.csv --cost-limit 40 -o matches.csv"

KEYWORDS = Keywords(
    motes.assign,
    maximize={"action": "store_true", "help": "find the greatest total instead"},
    partial={"action": "store_true", "help": "match as many as the forbidden pairs allow"},
    cost_limit=flag(float, "C", "make no match that is worse than this"),
)


def add_arguments(parser: ArgumentParser) -> None:
    KEYWORDS.add_to(parser)
    add_file_options(parser, "costs: a table, an array, OR-Library or Matrix Market")


def _named(indices: Numbers, names: pa.Array | None) -> pa.Array:
    return pa.array(indices) if names is None else names.take(indices)


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    costs = read_costs(job.open(arguments.file), arguments.columns)
    with job.solving():
        found = motes.assign(costs.matrix, device=arguments.device, **KEYWORDS.given(arguments))
    rows = np.flatnonzero(found.col_of_row >= 0)
    columns = found.col_of_row[rows]
    total = found.total.item()
    height, width = costs.matrix.shape

    def blocks() -> list[pa.Table]:
        pairs = {
            "row": _named(rows, costs.row_names),
            "column": _named(columns, costs.column_names),
        }
        return [pa.table({**pairs, "cost": costs.matrix[rows, columns]})]

    return Outcome(
        f"total {total} for {counted(len(rows), 'pair')} in {height:,} × {width:,} costs",
        {"total": total, "matches": len(rows), "shape": [height, width]},
        blocks,
        lambda figure: plots.matching(figure, costs, rows, columns, total),
    )
