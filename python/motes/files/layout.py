"""Finds, in the first lines of a text table, its separator, its header and its first row."""

import csv
import re
from collections import Counter
from itertools import islice, takewhile

from motes.files import cells
from motes.files.cells import is_a
from motes.files.errors import counted
from motes.files.header import is_numbered_header, question_numbered_row, read_header
from motes.files.rows import SPACES, Layout, Row, rows_of
from motes.files.source import Bytes, Source, lines_of

# A comma comes last because beside any other separator it is a decimal comma.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**16


def find_layout(source: Source, text: Bytes) -> Layout:
    lines = _first_lines(text)
    separator = _separator(lines)
    rows = list(rows_of(lines, separator))
    source.limit_columns(max((len(row.cells) for row in rows), default=0))
    data = [row for row in rows if row.figures and not row.is_comment]
    if not data:
        return _header_alone(source, lines)
    shapes = Counter((len(row.cells), frozenset(row.figures)) for row in data)
    width, numeric = max(shapes, key=lambda shape: (shapes[shape] * len(shape[1]), -shape[0]))

    start = next(i for i, row in enumerate(rows) if row.figures >= numeric and not row.is_comment)
    above_start = (i for i in reversed(range(start)) if not is_a(cells.COMMENT, rows[i].cells[0]))
    damaged = takewhile(lambda i: _is_damaged_data(rows[i], width, numeric), above_start)
    start = min(damaged, default=start)
    rows[start + 1 :] = [row for row in rows[start + 1 :] if not row.is_comment]
    if is_numbered_header(rows[:start], rows[start], rows[start + 1 :]):
        start += 1
    layout = Layout(separator, width, rows[start].line)
    first = rows[start].cells[:width]
    layout.fractional = frozenset(i for i, cell in enumerate(first) if is_a(cells.FRACTION, cell))
    header = read_header(source, layout, lines, rows[:start], rows[start:])
    if header is None:
        question_numbered_row(source, rows[start:])
    above = [row for row in rows if row.line < layout.first_line and row is not header]
    if skipped := sum(not row.is_comment for row in above):
        source.notes.append(f"skipped {counted(skipped, 'line')} of titles or units")
    return layout


def _header_alone(source: Source, lines: list[str]) -> Layout:
    """A table with no rows: one line of names, and perhaps one of units."""
    filled = [line for line in lines if not is_a(rf"\s*|{cells.COMMENT}", line.rstrip())]
    separator = next((mark for mark in _SEPARATORS if filled and mark in filled[0]), SPACES)
    rows = [row for row in rows_of(filled, separator) if not row.is_units]
    if len(rows) != 1 or len(lines) > _SAMPLE_LINES or not rows[0].is_names:
        raise source.error("found no rows of numbers")
    source.notes.append("a header with no rows")
    return Layout(separator, len(rows[0].cells), len(lines) + 1, rows[0].cells)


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
            bare = re.sub(r'"[^"]*"', "0", line.strip(" \r\n")).replace("'", "")
            shapes.setdefault(sum(map(bare.count, _SEPARATORS)), []).append(bare)
    if not shapes:
        return SPACES
    line = shapes[max(shapes, key=lambda marks: (len(shapes[marks]), marks))][-1]
    # A mark that sets no number apart belongs to some text.
    possible = [
        mark
        for mark in _SEPARATORS
        if mark in line and any(is_a(cells.FIGURE, cell.strip()) for cell in line.split(mark))
    ]
    if not possible or (possible == [","] and _is_aligned(line, lines)):
        return SPACES
    sniffer = csv.Sniffer()
    sniffer.preferred = possible
    return sniffer.sniff(line, "".join(possible)).delimiter


def _is_aligned(line: str, lines: list[str]) -> bool:
    """Whether spaces separate the cells of a line that has commas."""

    def has_only_decimal_commas(line: str) -> bool:
        return all(is_a(cells.DECIMAL_COMMA, word) for word in line.split() if "," in word)

    words = re.split(" +", line)
    if len(words) > 1 and all(is_a(cells.FIGURE, word) for word in words):
        return True
    if len(words) < 2 or not has_only_decimal_commas(line):
        return False
    # `cell 1,5` is a name and a 5, unless it is padded or its header has no comma.
    rows = [other for other in lines if other.strip() and not other.startswith("#")]
    has_header = any("," not in row and len(row.split()) > 1 for row in rows)
    return "  " in line or (has_header and all(map(has_only_decimal_commas, rows)))


def _is_damaged_data(row: Row, width: int, numeric: frozenset[int]) -> bool:
    """Whether a row just above the first sound one is data too, and so must not be skipped."""
    values = [cell for index, cell in enumerate(row.cells) if index in numeric and cell]
    words = sum(not is_a(f"{cells.FIGURE}|{cells.MISSING}", cell) for cell in values)
    if row.is_units:
        return False
    if len(row.cells) != width:
        return bool(values) and words == 0
    return bool(values) and 2 * words <= len(values) and not (row.is_comment and words)
