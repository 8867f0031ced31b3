"""Finds, in the first lines of a text table, its separator, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from motes.files import cells
from motes.files.cells import is_a
from motes.files.errors import counted
from motes.files.source import Bytes, Source, lines_of

SPACES = " "

# A comma comes last because beside any other separator it is a decimal comma.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**16
_ALIGNED_NUMBERS = rf"{cells.FIGURE}(?: +{cells.FIGURE})+"
_ALIGNED_NAME = rf'"[^"]*"|\S+(?: {cells.BRACKETED})?'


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


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, with their line numbers."""
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for record in reader:
        row = Row(line, [cell.strip() for cell in record])
        line = reader.line_num + 1
        if row.filled:
            yield row


def find_layout(source: Source, text: Bytes) -> Layout:
    lines = _first_lines(text)
    separator = _separator(lines)
    rows = list(rows_of(lines, separator))
    data = [row for row in rows if row.figures and not row.is_comment]
    if not data:
        raise source.error("found no rows of numbers")
    shapes = Counter((len(row.cells), frozenset(row.figures)) for row in data)
    width, numeric = max(shapes, key=lambda shape: (shapes[shape] * len(shape[1]), -shape[0]))

    start = next(i for i, row in enumerate(rows) if row.figures >= numeric and not row.is_comment)
    while start and _is_damaged_data(rows[start - 1], width, numeric):
        start -= 1
    if _is_numbered_header(rows[start], rows[start + 1 :]):
        start += 1
    layout = Layout(separator, width, rows[start].line)
    first = rows[start].cells[:width]
    layout.fractional = frozenset(i for i, cell in enumerate(first) if is_a(cells.FRACTION, cell))
    header = _read_header(source, layout, lines, rows[:start], rows[start:])
    above = [row for row in rows if row.line < layout.first_line and row is not header]
    if skipped := sum(not row.is_comment for row in above):
        source.notes.append(f"skipped {counted(skipped, 'line')} of titles or units")
    return layout


def _first_lines(text: Bytes) -> list[str]:
    """Enough lines to pass the titles, but only a few rows of a wide matrix."""
    lines: list[str] = []
    size = 0
    for line in islice(lines_of(text), 100 * _SAMPLE_LINES):
        if line.strip() and not line.startswith("#"):
            size += max(len(line), _SAMPLE_BYTES // _SAMPLE_LINES)
        lines.append(line)
        if size > _SAMPLE_BYTES and len(lines) > 8:
            break
    return lines


def _separator(lines: list[str]) -> str:
    """Sniffs a line of the commonest shape, as titles and broken rows would mislead."""
    shapes: dict[int, list[str]] = {}
    for line in lines:
        if re.search(r"\d", line) and not line.lstrip().startswith("#"):
            bare = re.sub(r'"[^"]*"|\'', "", line.strip(" \r\n"))
            shapes.setdefault(sum(map(bare.count, _SEPARATORS)), []).append(bare)
    marks = max(shapes, key=lambda marks: (len(shapes[marks]), marks), default=0)
    if marks == 0 or is_a(_ALIGNED_NUMBERS, shapes[marks][-1]):
        return SPACES
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    return sniffer.sniff(shapes[marks][-1], _SEPARATORS).delimiter


def _is_damaged_data(row: Row, width: int, numeric: frozenset[int]) -> bool:
    """Whether a row just above the first sound one is data too, and so must not be skipped."""
    if is_a(cells.COMMENT, row.cells[0]):
        return False
    values = [cell for index, cell in enumerate(row.cells) if index in numeric and cell]
    words = sum(not is_a(f"{cells.FIGURE}|{cells.MISSING}", cell) for cell in values)
    if row.is_units:
        return False
    if len(row.cells) != width:
        return bool(values) and words == 0
    return bool(values) and 2 * words <= len(values) and not (row.is_comment and words)


def _is_numbered_header(row: Row, below: list[Row]) -> bool:
    """Names that are numbers can be told from data only by an empty corner above row names."""
    if row.cells[0] or not below or not all(other.cells[0] for other in below):
        return False
    return 0 not in below[0].figures or cells.counts_up(row.cells[1:])


def _read_header(
    source: Source, layout: Layout, lines: list[str], above: list[Row], data: list[Row]
) -> Row | None:
    """Fills in `layout.names` from the row that it returns."""
    if not above:
        return None
    # rapidSTORM lists its columns in a comment of XML.
    fields = re.findall(r'<field identifier="([^"]+)"', lines[above[-1].line - 1])
    if len(fields) == layout.width:
        layout.names = fields
        return above[-1]

    block = _last_block(above)
    candidates = [row for row in block if not row.is_units] or block
    named = [(row, _names(row, lines[row.line - 1], layout, data)) for row in candidates]
    fitting = [(row, names) for row, names in named if len(names) == layout.width]
    if not fitting:
        _require_title(source, layout, *named[-1], data)
        return None
    # Titles and rows of group names have fewer distinct cells than the header.
    header, names = max(fitting, key=lambda pair: len(set(pair[1]) - {""}))
    if 2 * sum(map(bool, names)) < layout.width:
        return None
    layout.names = names
    # Only units, and other names above units as TrackMate writes them, may precede the data.
    below = [row for row in block if row.line > header.line]
    if below and not below[-1].is_units:
        layout.first_line = below[0].line
    return header


def _last_block(rows: list[Row]) -> list[Row]:
    """The last run of adjacent lines. A comment counts only if there is nothing else."""
    rows = [row for row in rows if not row.is_comment] or rows[-1:]
    first = len(rows) - 1
    while first and rows[first - 1].line == rows[first].line - 1:
        first -= 1
    return rows[first:]


def _names(row: Row, line: str, layout: Layout, data: list[Row]) -> list[str]:
    names = row.cells
    if layout.separator == SPACES:
        line = line.strip().lstrip("# ")
        names = re.split(r"\s{2,}", line)
        if len(names) != layout.width:
            names = [name.strip('"') for name in re.findall(_ALIGNED_NAME, line)]
    elif len(names) == 1 and layout.width > 1:
        # ThunderSTORM may quote its whole header a second time.
        names = next(csv.reader(names, delimiter=layout.separator))
    if row.is_comment and names:
        names = [names[0].lstrip("# ") or names[0], *names[1:]]
    while len(names) > layout.width and not names[-1]:
        names = names[:-1]
    if len(names) == layout.width - 1 and not row.is_comment:
        if not any(other.cells[-1] for other in data):
            return [*names, ""]
        # R gives its column of row names no cell in the header.
        row_names = [other.cells[0] for other in data]
        if len(names) > 1 and (0 not in data[0].figures or cells.counts_up(row_names)):
            return ["", *names]
    return names


def _require_title(
    source: Source, layout: Layout, row: Row, names: list[str], data: list[Row]
) -> None:
    """A line that does not fit the data is a title, unless it hints at a misread."""
    if row.is_comment or layout.separator == SPACES:
        return
    split_decimals = layout.separator == "," and all(
        is_a(f"{cells.DECIMAL_COMMA}|{cells.INTEGER}", ",".join(other.cells)) for other in data
    )
    if len(names) > 1 or split_decimals:
        cause = f"the header has {counted(len(names), 'name')} but rows have {layout.width} cells"
        hint = "; are the commas decimal? Then use points" if layout.separator == "," else ""
        raise source.error(cause + (hint if layout.width > len(names) else ""), row.line)
