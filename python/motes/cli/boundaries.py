"""The options that make space periodic."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from motes.cli.options import numbers
from motes.files.atoms import Snapshot
from motes.files.errors import InputError
from motes.files.points import Points

AXES = "xyz"


def add_boundary_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--cell",
        type=numbers,
        metavar="A,B,C",
        help="periodic cell: its edges, or its vectors in turn",
    )
    add(
        "--periodic",
        metavar="AXES",
        help="axes that repeat, such as xy, or none (default: all, or the file's)",
    )


def boundaries(points: Points, arguments: Namespace) -> dict[str, Any]:
    """The cell and its periodic axes, from the options or else from the file."""
    axes = AXES[: len(points.columns)]
    table = points.table
    if arguments.periodic == "none":
        return {}
    if arguments.cell:
        if len(arguments.cell) not in (len(axes), len(axes) ** 2):
            raise InputError(f"--cell needs {len(axes)} edges, or {len(axes) ** 2} components")
        shape = (len(axes),) if len(arguments.cell) == len(axes) else (len(axes), len(axes))
        cell, periodic = np.reshape(arguments.cell, shape), [True] * len(axes)
    elif isinstance(table, Snapshot) and table.cell is not None:
        if points.axis_names != list(AXES):
            raise InputError("the file's cell needs columns x,y,z; give --cell or --periodic none")
        cell, periodic = table.cell, list(table.periodic)
    elif arguments.periodic:
        raise InputError("--periodic needs a --cell")
    else:
        return {}
    if arguments.periodic:
        if not set() < set(arguments.periodic) - {","} <= set(axes):
            raise InputError(f"--periodic takes letters of {axes}, or none")
        periodic = [axis in arguments.periodic for axis in axes]
    return {"cell": cell, "periodic": periodic}
