"""Reads costs: OR-Library and Matrix Market files here, and anything else as a table."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motes.files.cells import is_a
from motes.files.costs import Costs, costs_of_table, sparse_costs
from motes.files.reader import is_binary, read_array, read_table
from motes.files.rows import Row
from motes.files.source import Source, lines_of
from motes.files.table import Numbers, Table

_MARKET_BANNER = (
    r"%%matrixmarket matrix (array|coordinate) (real|double|integer|pattern)"
    r" (general|symmetric|skew-symmetric)"
)


def read_costs(source: Source, wanted: Sequence[str] | None = None) -> Costs:
    if not wanted:
        if is_binary(source):
            array = read_array(source)
            if array is not None and array.ndim == 2:
                return Costs(array)
        elif source.suffix == ".mtx" or source.text[:14].lower() == b"%%matrixmarket":
            return _read_matrix_market(source)
        elif _is_or_library(source):
            return _read_or_library(source)
    return costs_of_table(read_table(source), wanted)


def _rows(source: Source) -> Iterator[Row]:
    rows = (Row(number, line.split()) for number, line in enumerate(lines_of(source.text), 1))
    return (row for row in rows if row.cells and not row.cells[0].startswith(("#", "%")))


def _words_after(source: Source, header: Row) -> pa.ChunkedArray:
    lines = pa.array(source.text[:].splitlines()[header.line :], pa.string())
    lines = pc.utf8_trim_whitespace(lines)
    lines = lines.filter(pc.match_substring_regex(lines, "^[^#%]"))
    return pa.chunked_array([pc.utf8_split_whitespace(lines).flatten()])


def _entries(source: Source, words: pa.ChunkedArray, count: int, width: int) -> Table:
    """`count` entries of `width` numbers each, wherever the lines break."""
    if len(words) != count * width:
        raise source.error(
            f"its size calls for {count * width:,} numbers, but {len(words):,} follow"
        )

    def locate(entry: int) -> str:
        lines = (row.line for row in islice(_rows(source), 1, None) for _ in row.cells)
        return f"line {next(islice(lines, entry * width, None))}"

    columns = [words.take(np.arange(first, len(words), width)) for first in range(width)]
    return Table(source, columns, locate=locate)


def _indices(entries: Table, shape: tuple[int, int]) -> list[Numbers]:
    """The first two columns, which the files count from 1, counted from 0."""
    sides = [entries.numbers(side) for side in (0, 1)]
    for side, (numbers, size) in enumerate(zip(sides, shape, strict=True)):
        bad = (numbers < 1) | (numbers > size) | (numbers % 1 != 0)
        entries.refuse(bad, side, f"is not an index from 1 to {size}")
    return [numbers.astype(np.int64) - 1 for numbers in sides]


def _is_size(row: Row, length: int) -> bool:
    return len(row.cells) == length and all(is_a("[0-9]{1,18}", cell) for cell in row.cells)


def _is_or_library(source: Source) -> bool:
    """A lone size on the first line, unless the file is simply a column of numbers."""
    rows = _rows(source)
    header = next(rows, None)
    if header is None or not _is_size(header, 1):
        return False
    size = int(header.cells[0])
    return any(len(row.cells) > 1 for row in rows) or len(_words_after(source, header)) == size**2


def _read_or_library(source: Source) -> Costs:
    """After the size n come either n² costs, or a line `i j cost` for each allowed pair."""
    rows = _rows(source)
    header = next(rows)
    size = int(header.cells[0])
    words = _words_after(source, header)
    if len(words) != size**2 and all(len(row.cells) == 3 for row in rows):
        source.limit_shape((size, size))
        entries = _entries(source, words, len(words) // 3, 3)
        values = entries.numbers(2, "infinite", integers=True)
        i, j = _indices(entries, (size, size))
        return Costs(sparse_costs(entries, (size, size), i, j, values))
    values = _entries(source, words, size**2, 1).numbers(0, "infinite", integers=True)
    return Costs(values.reshape(size, size))


def _read_matrix_market(source: Source) -> Costs:
    banner = re.fullmatch(_MARKET_BANNER, " ".join(next(lines_of(source.text), "").lower().split()))
    if banner is None:
        raise source.error("costs must be a %%MatrixMarket matrix: real, integer or pattern", 1)
    storage, field, symmetry = banner.groups()
    is_dense = storage == "array"
    header = next(_rows(source), Row(1, []))
    if not _is_size(header, 2 if is_dense else 3):
        raise source.error("expected the size of the matrix", header.line)
    height, width, *stored = map(int, header.cells)
    if symmetry != "general" and height != width:
        raise source.error(f"a {symmetry} matrix must be square", header.line)
    source.limit_shape((height, width))
    words = _words_after(source, header)
    sign = -1 if symmetry == "skew-symmetric" else 1
    if is_dense:
        return Costs(_market_array(source, words, (height, width), symmetry, sign))

    entries = _entries(source, words, stored[0], 2 if field == "pattern" else 3)
    rows, columns = _indices(entries, (height, width))
    if field == "pattern":
        values = np.ones(len(entries), np.int64)
    else:
        values = entries.numbers(2, "infinite", integers=True)
    if symmetry != "general":
        mirrored = rows != columns
        rows, columns = np.append(rows, columns[mirrored]), np.append(columns, rows[mirrored])
        values = np.append(values, sign * values[mirrored])
    return Costs(sparse_costs(entries, (height, width), rows, columns, values))


def _market_array(
    source: Source, words: pa.ChunkedArray, shape: tuple[int, int], symmetry: str, sign: int
) -> Numbers:
    """Values run down the columns. With a symmetry, only the lower triangle is stored."""
    height, width = shape
    count = height * width if symmetry == "general" else height * (height + sign) // 2
    values = _entries(source, words, count, 1).numbers(0, "infinite", integers=True)
    if symmetry == "general":
        return values.reshape(width, height).T
    matrix = np.zeros(shape, values.dtype)
    columns, rows = np.triu_indices(height, k=int(sign < 0))
    matrix[rows, columns], matrix[columns, rows] = values, sign * values
    return matrix
