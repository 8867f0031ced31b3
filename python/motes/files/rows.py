"""Rows of a text table, and how they are laid out."""

import csv
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from motes.files import cells
from motes.files.cells import is_a

SPACES = " "
_PLAIN_BLANKS = bytes.maketrans(b"\t\v\f\r", b"   \n")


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


def single_spaced(text: bytes) -> memoryview:
    """Leaves one space between the words of each line. It makes no object for a line or a word."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    codes = np.frombuffer(text.translate(_PLAIN_BLANKS), np.uint8)
    # A space goes if a blank comes before it, and then if one comes after.
    for own, beside in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        is_spare = codes == ord(" ")
        if is_spare.any():
            is_spare[own] &= is_spare[beside] | (codes[beside] == ord("\n"))
            codes = codes[~is_spare]
    return codes.data


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, with their line numbers."""
    if separator == SPACES:
        lines = (b" ".join(line.encode().split()).decode() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for record in reader:
        row = Row(line, [cell.strip() for cell in record])
        line = reader.line_num + 1
        if "".join(record).strip(string.whitespace):
            yield row
