"""A table as it was read, and the exact conversion of its columns to numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from motes.files import cells
from motes.files.cells import first_true, is_a, is_text, which_are
from motes.files.errors import InputError
from motes.files.source import Source

Numbers: TypeAlias = NDArray[Any]
Allowed: TypeAlias = Literal["finite", "infinite", "any"]

_SAMPLE_ROWS = 100
_LONGEST_QUOTE = 40


def _row_of(row: int) -> str:
    return f"row {row + 1}"


@dataclass
class Table:
    """Columns from text stay text until asked for, so that a bad cell can be named and placed."""

    source: Source
    columns: list[pa.ChunkedArray]
    names: list[str] | None = None
    locate: Callable[[int], str] = _row_of
    decimal_commas: bool = False

    def __len__(self) -> int:
        return len(self.columns[0])

    def name(self, column: int) -> str:
        """The column's name, or the empty string."""
        return self.names[column] if self.names else ""

    def label(self, column: int) -> str:
        """The column as `--columns` would take it."""
        return self.name(column) or str(column + 1)

    def heading(self, column: int) -> str:
        """The column's name in output, which always has a header."""
        return self.name(column) or (
            "index" if self.names and not column else f"column_{column + 1}"
        )

    def error(self, row: int, column: int, cause: str) -> InputError:
        place = f", column {self.label(column)}" if self.names or len(self.columns) > 1 else ""
        return InputError(f"{self.source.name}, {self.locate(row)}{place}: {cause}")

    def is_numeric(self, column: int) -> bool:
        """Whether the column is meant to hold numbers. A few bad cells do not change that."""
        values = self.columns[column]
        if not is_text(values):
            return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))
        sample = [(cell or "").strip() for cell in values[:_SAMPLE_ROWS].to_pylist()]
        filled = [cell for cell in sample if cell and not is_a(cells.MISSING, cell)]
        return 2 * sum(is_a(cells.FIGURE, cell) for cell in filled) >= len(filled)

    def text(self, column: int) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self.columns[column].cast(pa.string()))

    def matrix(
        self, columns: Sequence[int], allowed: Allowed = "finite", *, integers: bool = False
    ) -> Numbers:
        """The columns side by side. With `integers`, text that is all integers gives int64."""
        parts = [self._converted(column, integers) for column in columns]
        dtype = np.result_type(*(part.type.to_pandas_dtype() for part in parts))
        matrix = np.empty((len(self), len(parts)), dtype)
        for column, part, place in zip(columns, parts, matrix.T, strict=True):
            if len(self):
                np.concatenate([chunk.to_numpy() for chunk in part.chunks], out=place)
            if dtype.kind == "f" and pa.types.is_integer(part.type):
                exact = part.to_numpy()
                inexact = (exact > 2**53) | (exact < -(2**53))
                self.refuse(inexact, column, "is too large to mix with fractions")
        if allowed != "any":
            sound = np.isfinite(matrix) if allowed == "finite" else ~np.isnan(matrix)
            if not sound.all():
                row, index = np.argwhere(~sound)[0].tolist()
                wanted = "finite number" if allowed == "finite" else "number"
                raise self._bad_cell(row, columns[index], f"is not a {wanted}")
        return matrix

    def numbers(
        self, column: int, allowed: Allowed = "finite", *, integers: bool = False
    ) -> Numbers:
        return self.matrix([column], allowed, integers=integers)[:, 0]

    def whole_numbers(self, column: int) -> Numbers:
        """As int64. They may be written like 3.0."""
        values = self.numbers(column, integers=True)
        if values.dtype.kind == "f":
            self.refuse(values != np.round(values), column, "is not a whole number")
            self.refuse(np.abs(values) > 2.0**53, column, "is too large to be exact with a point")
        return values.astype(np.int64, copy=False)

    def _converted(self, column: int, integers: bool) -> pa.ChunkedArray:
        values = self.columns[column]
        if values.null_count:
            self.refuse(values.is_null().to_numpy(), column, "is not a number")
        if is_text(values):
            return self._parse(column, integers)
        if not self.is_numeric(column):
            raise self.source.error(f"column {self.label(column)} holds {values.type}, not numbers")
        return values

    def extended(self, added: Sequence[tuple[str, Numbers]]) -> pa.Table:
        """The table for output, with more columns. A name that is taken gets a number."""
        own = [(self.heading(index), self._typed(index)) for index in range(len(self.columns))]
        columns: dict[str, object] = {}
        for name, values in (*own, *added):
            spellings = chain([name], (f"{name}_{number}" for number in count(2)))
            free = next(spelling for spelling in spellings if spelling not in columns)
            if free != name:
                self.source.notes.append(f"a second column {name} is written as {free}")
            columns[free] = values
        return pa.table(columns)

    def _typed(self, column: int) -> pa.ChunkedArray:
        """The column for output: numbers if nothing is lost that way, and otherwise as it was."""
        if not is_text(self.columns[column]):
            return self.columns[column]
        text = self.text(column)
        spelled = pc.if_else(pc.equal(text, ""), None, self._with_points(text))
        # Leading zeros and very long runs of digits mark identifiers.
        identifiers = which_are(r"\+?0[0-9]+|[+-]?[0-9]{19,}", spelled)
        if pc.any(identifiers).as_py() or not pc.all(which_are(cells.NUMBER, spelled)).as_py():
            return text
        if pc.all(which_are(cells.INTEGER, spelled)).as_py():
            return pc.utf8_ltrim(spelled, "+").cast(pa.int64())
        return spelled.cast(pa.float64())

    def _parse(self, column: int, integers: bool) -> pa.ChunkedArray:
        text = self._with_points(self.text(column))
        try:
            values = text.cast(pa.float64())
        except pa.ArrowInvalid:
            row = first_true(pc.invert(which_are(cells.NUMBER, text))) or 0
            raise self._bad_cell(row, column, "is not a number") from None
        if pc.any(infinite := pc.is_inf(values)).as_py():
            overflowed = pc.and_(infinite, pc.match_substring_regex(text, "[0-9]"))
            self.refuse(overflowed.to_numpy(), column, "is too large for float64")
        if integers and pc.all(which_are(cells.INTEGER, text)).as_py():
            self.refuse(np.abs(values.to_numpy()) >= 2.0**63, column, "is too large for int64")
            return pc.utf8_ltrim(text, "+").cast(pa.int64())
        return values

    def _with_points(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Decimal commas as points. Among them a point could group thousands, so it is spoilt."""
        if not self.decimal_commas:
            return text
        return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")

    def refuse(self, bad: NDArray[np.bool_], column: int, cause: str) -> None:
        if bad.any():
            raise self._bad_cell(int(bad.argmax()), column, cause)

    def _bad_cell(self, row: int, column: int, cause: str) -> InputError:
        cell = (self.text(column)[row].as_py() or "")[:_LONGEST_QUOTE]
        if not cell:
            cause = "the cell is empty"
        elif "." in cell and self.decimal_commas and is_a(cells.FIGURE, cell):
            cause = f"{cell!r} has a point among decimal commas; use one mark, and no grouping"
        elif is_a(cells.FIGURE, cell) and not is_a(cells.NUMBER, cell):
            cause = f"{cell!r} is not a plain number; write it like -1234.5"
        else:
            cause = f"{cell!r} {cause}"
        return self.error(row, column, cause)
