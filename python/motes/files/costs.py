"""Cost matrices, dense or sparse, with the names of their rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motes.files import cells
from motes.files.columns import ask_for_columns, chosen_columns, is_identifier, plain_name
from motes.files.table import Numbers, Table


class SparseCosts:
    """CSR with as much of SciPy's interface as `motes.assign` uses, so that SciPy is not needed."""

    has_canonical_format = True

    def __init__(
        self, shape: tuple[int, int], rows: Numbers, columns: Numbers, values: Numbers
    ) -> None:
        order = np.lexsort((columns, rows))
        self.shape = shape
        self.rows, self.indices, self.data = rows[order], columns[order], values[order]
        self.indptr = np.searchsorted(self.rows, np.arange(shape[0] + 1))
        repeats = order[1:][np.diff(self._keys(self.rows, self.indices)) == 0]
        self.first_repeat = int(repeats.min()) if len(repeats) else None

    def tocsr(self) -> Self:
        return self

    def __getitem__(self, pairs: tuple[Numbers, Numbers]) -> Numbers:
        """The costs of pairs that are stored."""
        stored = self._keys(self.rows, self.indices)
        return self.data[np.searchsorted(stored, self._keys(*pairs))]

    def _keys(self, rows: Numbers, columns: Numbers) -> Numbers:
        return rows.astype(np.int64) * self.shape[1] + columns


@dataclass
class Costs:
    matrix: Numbers | SparseCosts
    row_names: pa.Array | None = None
    column_names: pa.Array | None = None


def sparse_costs(
    table: Table, shape: tuple[int, int], rows: Numbers, columns: Numbers, values: Numbers
) -> SparseCosts:
    """Entry k comes from row k of `table`, and any later entries mirror those."""
    matrix = SparseCosts(shape, rows, columns, values)
    if matrix.first_repeat is not None:
        raise table.error(min(matrix.first_repeat, len(table) - 1), 0, "this pair is listed twice")
    return matrix


def costs_of_table(table: Table, wanted: Sequence[str] | None) -> Costs:
    if not wanted and list(map(plain_name, table.names or ())) == ["row", "column", "cost"]:
        return _from_pairs(table)
    if wanted:
        columns = chosen_columns(table, wanted)
        has_row_names = 0 not in columns and (_names_rows(table) or _counts_rows(table))
    else:
        has_row_names = len(table.columns) > 1 and _names_rows(table)
        columns = list(range(has_row_names, len(table.columns)))
        if not has_row_names and _counts_rows(table) and len(columns) != len(table):
            raise ask_for_columns(table, f"column {table.label(0)} may be row numbers or costs")
        if table.names and (texts := [i for i in columns if not table.is_numeric(i)]):
            raise ask_for_columns(table, f"column {table.label(texts[0])} holds text, not costs")
        if cells.is_a(cells.TOTAL, table.name(columns[-1])):
            raise ask_for_columns(table, f"column {table.label(columns[-1])} holds totals")
    return Costs(
        table.matrix(columns, "infinite", integers=True),
        table.text(0).combine_chunks() if has_row_names else None,
        pa.array([table.label(column) for column in columns]) if table.names else None,
    )


def _names_rows(table: Table) -> bool:
    return is_identifier(table, 0) or not table.is_numeric(0)


def _counts_rows(table: Table) -> bool:
    """Whether a named first column is 0, 1, 2, … or 1, 2, 3, …"""
    return bool(table.names) and len(table) > 2 and cells.counts_up(table.text(0).to_pylist())


def _from_pairs(table: Table) -> Costs:
    rows, columns = (pc.dictionary_encode(table.text(side).combine_chunks()) for side in (0, 1))
    matrix = sparse_costs(
        table,
        (len(rows.dictionary), len(columns.dictionary)),
        rows.indices.to_numpy(),
        columns.indices.to_numpy(),
        table.numbers(2, "infinite", integers=True),
    )
    return Costs(matrix, rows.dictionary, columns.dictionary)
