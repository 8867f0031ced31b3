"""Decides which of the lines above the data names the columns."""

import csv
import re
from itertools import pairwise

from motes.files import cells
from motes.files.cells import is_a
from motes.files.columns import plain_name
from motes.files.errors import counted
from motes.files.rows import SPACES, Layout, Row
from motes.files.source import Source

_ALIGNED_NAME = rf'"[^"]*"|\S+(?: {cells.BRACKETED})?'


def is_numbered_header(above: list[Row], row: Row, below: list[Row]) -> bool:
    """Names that are numbers can be told from data only by an empty corner above row names."""
    if row.cells[0] or not below or not all(other.cells[0] for other in below):
        return False
    if any(_has_axes(other.cells) and len(other.cells) == len(row.cells) for other in above):
        return False
    return 0 not in below[0].figures or cells.counts_up(row.cells[1:])


def question_numbered_row(source: Source, data: list[Row]) -> None:
    """pandas names columns 0, 1, 2, …, and people name them 1, 2, 3, …, which looks like data."""
    first = data[0]
    numbers = [first.cells[index] for index in sorted(first.figures)]
    if len(data) < 2 or len(numbers) < 2 or not cells.counts_up(numbers):
        return
    fractions = sum(is_a(cells.FRACTION, cell) for cell in data[1].cells)
    like_pandas = numbers[0] == "0" and fractions == len(numbers) > 2
    square_without_it = 0 not in first.figures and len(data) == len(numbers) + 1
    if like_pandas or square_without_it:
        raise source.error("this may be a header or data; name the columns with words", first.line)
    source.notes.append(f"line {first.line} is read as data")


def read_header(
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
    for row, names in named:
        words = re.split(r"[\s;|,]+", names[0]) if len(names) == 1 and not row.is_comment else []
        if _has_axes(words[:2]):
            raise source.error("the rows are not separated as this header is", row.line)
    named = [(row, names) for row, names in named if _has_axes(names)] or named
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
    too_narrow = any(len(row.cells) == 1 < layout.width and not row.is_units for row in below)
    if below and (too_narrow or not below[-1].is_units):
        layout.first_line = below[0].line
    return header


def _has_axes(names: list[str]) -> bool:
    """Whether x and y stand side by side, as they do in hardly any title."""
    return any({*pair} == {"x", "y"} for pair in pairwise(map(plain_name, names)))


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
    if row.is_comment or (layout.separator == SPACES and not _has_axes(names)):
        return
    split_decimals = layout.separator == "," and all(
        is_a(f"{cells.DECIMAL_COMMA}|{cells.INTEGER}", ",".join(other.cells)) for other in data
    )
    if len(names) > 1 or split_decimals:
        cause = f"the header has {counted(len(names), 'name')} but rows have {layout.width} cells"
        hint = "; are the commas decimal? Then use points" if layout.separator == "," else ""
        raise source.error(cause + (hint if layout.width > len(names) else ""), row.line)
