"""Adds the numbers of a file exactly, and rounds once, to the nearest float64."""

from argparse import ArgumentParser, Namespace

import numpy as np
import pyarrow as pa

import motes
from motes.cli.job import Job, Outcome, file_command
from motes.cli.options import add_file_options
from motes.files.columns import ask_for_columns, chosen_columns, value_columns
from motes.files.errors import counted
from motes.files.reader import read_array, read_table
from motes.files.table import Numbers

EXAMPLE = 'motes sum localizations.csv --columns "x [nm]"'


def add_arguments(parser: ArgumentParser) -> None:
    add_file_options(parser, "a table or an array", plot=False)


def _read_values(job: Job, arguments: Namespace) -> Numbers:
    source = job.open(arguments.file)
    array = None if arguments.columns else read_array(source)
    if array is not None and not array.dtype.names:
        return array
    table = read_table(source)
    if arguments.columns:
        columns = chosen_columns(table, arguments.columns)
    else:
        columns = value_columns(table) if len(table.columns) > 1 else [0]
        if not columns or (table.names and len(columns) > 1):
            raise ask_for_columns(table, f"it has {counted(len(columns), 'column')} of numbers")
    job.used(table, columns)
    return table.matrix(columns, "any")


@file_command
def run(job: Job, arguments: Namespace) -> Outcome:
    values = _read_values(job, arguments)
    with job.solving():
        total = float(motes.sum(values, dtype=np.float64, device=arguments.device))
    return Outcome(
        f"sum of {counted(values.size, 'value')}",
        {"total": total, "values": values.size},
        lambda: [pa.table({"total": [total]})],
        bare_answer=repr(total),
    )
