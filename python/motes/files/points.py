"""Coordinates out of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from motes.files.columns import ask_for_columns, axis_columns, chosen_columns, value_columns
from motes.files.errors import counted
from motes.files.table import Numbers, Table


@dataclass
class Points:
    table: Table
    columns: list[int]
    coordinates: Numbers

    @property
    def axis_names(self) -> list[str]:
        return [self.table.name(column) or f"column {column + 1}" for column in self.columns]


def find_points(
    table: Table,
    wanted: Sequence[str] | None = None,
    *,
    dimensions: range | None = None,
    excluded: Sequence[int] = (),
) -> Points:
    """Takes the `wanted` columns, or else x, y and z, or else every column of values."""
    if wanted:
        columns = chosen_columns(table, wanted)
    else:
        columns = axis_columns(table) or [i for i in value_columns(table) if i not in excluded]
        # With only one dimension possible, a bare table such as `x y z r phi` leaves no doubt.
        if dimensions and len(dimensions) == 1 and not table.names:
            columns = columns[: dimensions[0]]
    if not columns:
        raise ask_for_columns(table, "found no column of numbers")
    if dimensions and len(columns) not in dimensions:
        needed = " to ".join(map(str, sorted({dimensions[0], dimensions[-1]})))
        raise ask_for_columns(
            table, f"needs {needed} coordinates, not {counted(len(columns), 'column')}"
        )
    return Points(table, columns, table.matrix(columns))
