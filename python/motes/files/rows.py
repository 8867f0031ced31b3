"""Rows of a text table, and how they are laid out."""

import csv
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from motes.files import cells
from motes.files.cells import is_a

SPACES = " "


@dataclass
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def figures(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if is_a(cells.FIGURE, cell)}

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    @property
    def is_names(self) -> bool:
        return len(self.filled) > 1 and all(cell[0].isalpha() for cell in self.filled)

    @property
    def is_units(self) -> bool:
        units = sum(is_a(cells.UNIT, cell) for cell in self.filled)
        return 2 * units > len(self.filled) and not self.figures


@dataclass
class Layout:
    separator: str
    width: int
    first_line: int
    names: list[str] | None = None
    fractional: frozenset[int] = frozenset()
    """The columns that begin with a decimal fraction, and so hold neither labels nor integers."""


def single_spaced(line: bytes) -> bytes:
    return b" ".join(line.split())


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, with their line numbers."""
    if separator == SPACES:
        lines = (single_spaced(line.encode()).decode() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for record in reader:
        row = Row(line, [cell.strip() for cell in record])
        line = reader.line_num + 1
        if "".join(record).strip(string.whitespace):
            yield row
