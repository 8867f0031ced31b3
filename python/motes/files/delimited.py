"""Tables in text, with separators or aligned spaces."""

import csv
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from motes.files import cells
from motes.files.cells import is_a, is_text, which_are
from motes.files.errors import counted
from motes.files.layout import find_layout
from motes.files.rows import SPACES, Layout, Row, rows_of, single_spaced
from motes.files.source import Bytes, Source, lines_of
from motes.files.table import Table

# Arrow needs a whole row in one block, and is slow on many small blocks of a wide matrix.
_BLOCK_BYTES_PER_COLUMN = 2**13
_BLOCK_BYTES = range(2**20, 2**28)


def read_delimited(source: Source) -> Table:
    text = _without_trailer(source)
    try:
        layout = find_layout(source, text)
        table = _parse_clean(source, text, layout) or _parse_as_text(source, text, layout)
    except csv.Error as error:
        raise source.error(f"not a table ({error})") from error
    _drop_blank_columns(table)
    _check_last_row(table)
    return table


def _parse_clean(source: Source, text: Bytes, layout: Layout) -> Table | None:
    """Converts fractions as it parses, for speed. None if some cell needs a closer look."""
    if not layout.fractional:
        return None
    try:
        table = _parse(source, text, layout)
    except pa.ArrowInvalid:
        return None
    may_overflow = not all(
        math.isfinite(pc.sum(table.columns[i], min_count=0).as_py()) for i in layout.fractional
    )
    return None if may_overflow or table.decimal_commas else table


def _parse_as_text(source: Source, text: Bytes, layout: Layout) -> Table:
    try:
        table = _parse(source, text, replace(layout, fractional=frozenset()))
    except pa.ArrowInvalid as error:
        for row in _data_rows(text, layout):
            if len(row.cells) != layout.width:
                found = f"{counted(len(row.cells), 'cell')} from {row.cells[0][:40]!r} on"
                raise source.error(
                    f"{found}, where other rows have {layout.width}", row.line
                ) from error
        raise source.error(f"not a table ({error})") from error
    if table.decimal_commas:
        source.notes.append("decimal commas")
    return table


def _parse(source: Source, text: Bytes, layout: Layout) -> Table:
    def locate(index: int) -> str:
        # Stray quotes can make Arrow see more rows than Python does.
        row = next(islice(_data_rows(text, layout), index, None), None)
        return f"line {row.line}" if row else f"row {index + 1}"

    table = Table(source, _without_filler(_split(text, layout)).columns, layout.names, locate)
    table.decimal_commas = _has_decimal_commas(table, layout)
    return table


def _data_rows(text: Bytes, layout: Layout) -> Iterator[Row]:
    """The rows that `_parse` keeps, with the line numbers that Arrow does not give."""
    for row in rows_of(lines_of(text), layout.separator):
        is_comment = is_a(cells.COMMENT, row.cells[0])
        is_comment |= row.is_comment and len(row.cells) != layout.width
        if row.line >= layout.first_line and not is_comment:
            yield row


def _without_trailer(source: Source) -> Bytes:
    """Zeiss Elyra ends its table with a line of one NUL, and then lists settings."""
    end = source.text.find(b"\0")
    if end < 0:
        return source.text
    if source.text[end - 1 : end + 2].strip(b"\r\n") != b"\0" or b"\0" in source.text[end + 1 :]:
        raise source.error("not a text table, .npy or Parquet; save it as CSV")
    source.notes.append("skipped the settings after the table")
    return source.text[:end]


def _split(text: Bytes, layout: Layout) -> pa.Table:
    start = sum(len(line.encode()) for line in islice(lines_of(text), layout.first_line - 1))
    body = pa.py_buffer(text)[start:]
    if layout.separator == SPACES:
        body = single_spaced(text[start:])

    def skip_filler(row: pyarrow.csv.InvalidRow) -> str:
        content = row.text.strip(f' \t"{layout.separator}')
        return "skip" if not content or row.text.lstrip().startswith("#") else "error"

    names = [str(index) for index in range(layout.width)]
    types = {
        name: pa.float64() if int(name) in layout.fractional else pa.string() for name in names
    }
    block = min(max(layout.width * _BLOCK_BYTES_PER_COLUMN, _BLOCK_BYTES.start), _BLOCK_BYTES.stop)
    return pyarrow.csv.read_csv(
        pa.BufferReader(body or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=text.find(b'"', start) >= 0,
            invalid_row_handler=skip_filler,
        ),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[], check_utf8=False),
    )


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.ascii_trim_whitespace(column), "") if is_text(column) else column.is_null()


def _without_filler(table: pa.Table) -> pa.Table:
    """Drops the comments and the blank rows that happen to have the table's width."""
    first = table.column(0)
    # Blanks and "#" sort before digits, signs and letters, so one cheap pass clears most tables.
    if not is_text(first) or not pc.any(pc.less(first, "$")).as_py():
        return table
    comments = which_are(cells.COMMENT, first)
    blanks = reduce(pc.and_, map(_is_blank, table.columns))
    return table.filter(pc.invert(pc.or_(comments, blanks)))


def _holds_comma(column: pa.ChunkedArray) -> bool:
    """Searches the characters of all cells at once, which is many times faster than each."""
    return any(b"," in chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))


def _has_decimal_commas(table: Table, layout: Layout) -> bool:
    """Between commas, a quoted "1,234" alone does not settle it."""
    for index, column in enumerate(table.columns):
        if is_text(column) and _holds_comma(column) and table.is_numeric(index):
            text = table.text(index)
            decimal = which_are(cells.DECIMAL_COMMA, text)
            if layout.separator == ",":
                decimal = pc.and_not(decimal, which_are(cells.THOUSANDS_COMMA, text))
            if pc.any(decimal).as_py():
                return True
    return False


def _drop_blank_columns(table: Table) -> None:
    """Separators at the ends of lines leave columns with neither a name nor a value."""
    for edge in (-1, 0):
        while len(table.columns) > 1 and not table.name(edge):
            if not pc.all(_is_blank(table.columns[edge])).as_py():
                break
            del table.columns[edge]
            if table.names:
                del table.names[edge]


def _check_last_row(table: Table) -> None:
    last = len(table) - 1
    for index, column in enumerate(table.columns if last > 0 else ()):
        cell = column[last].as_py() if is_text(column) else ""
        if is_a(cells.TOTAL, cell.strip()) and pc.index(column, cell).as_py() == last:
            raise table.error(last, index, f"{cell!r} marks a row of totals; remove it")
        if cell.endswith(("\n", "\r")):
            raise table.error(last, index, "a quote is never closed")
