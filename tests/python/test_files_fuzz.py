"""Whatever a file holds, it gives the right result or an InputError that says where and why.

MOTES_FUZZ_EXAMPLES sets the number of examples for each test.
"""

import io
import os
import re
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from motes.files.cost_formats import read_costs
from motes.files.costs import SparseCosts
from motes.files.errors import InputError
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.source import Source

fuzz = settings(
    max_examples=int(os.environ.get("MOTES_FUZZ_EXAMPLES", "150")),
    derandomize=True,
    deadline=10_000,
    suppress_health_check=list(HealthCheck),
)
one_of = st.sampled_from

MARKET = "%%MatrixMarket matrix "
TITLES = ["Run 7", "Positions; second try, 2020", "rows,3", "# note, 1, 2", "", "2020-05-01", "µ"]
JUNK = ["", "?", "n/a", "#N/A", "x", "1.2.3", "4-", '"', "nan", "1e999"]
PIECES = [
    *',,,;;\t|  \n\n\n\n\r""\'#%.-+e0011223\0\x0c\x1c\xa0\u2028²٣ſ',
    *["x", "y", "x,y\n", "1,2\n", "1.5", "inf", "nan", "nm", "(nm)", "Total", "id", "\r\n"],
    *["row,column,cost\n", "9" * 20],
]
BANNERS = [
    f"{MARKET}{storage} {field} {symmetry}\n"
    for storage in ("array", "coordinate")
    for field in ("real", "pattern")
    for symmetry in ("general", "symmetric", "skew-symmetric")
]
values = st.integers(-3, 12) | st.integers(-9999, 9999).map(lambda eighths: eighths / 8)


def source_of(content):
    data = content.encode() if isinstance(content, str) else content
    with mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(data))):
        return Source("-")


@contextmanager
def or_refused():
    try:
        yield
    except InputError as error:
        if not re.fullmatch(r"standard input(, .+)?: .+", str(error), re.DOTALL):
            raise


def matrices(widths):
    rows = widths.map(lambda width: st.lists(values, min_size=width, max_size=width))
    return rows.flatmap(lambda row: st.lists(row, min_size=1, max_size=5))


@st.composite
def untidy(draw, rows, header):
    """The rows as someone might save them."""
    separator = draw(one_of([",", ", ", ";", "\t", "|", "  "]))
    point = "." if "," in separator else draw(one_of(".,"))
    quote = draw(one_of(["", '"']))
    end = "" if separator == "  " else draw(one_of(["", separator]))
    lines = [separator.join(str(cell).replace(".", point) for cell in row) + end for row in rows]
    for filler in draw(st.lists(one_of(["", " ", "# note", "# 1, 2"]), max_size=2)):
        lines.insert(draw(st.integers(0, len(lines))), filler)
    if header:
        units = [separator.join(["nm"] * len(header))] * draw(st.booleans())
        names = separator.join(quote + name + quote for name in header) + end
        lines = [*draw(st.lists(one_of(TITLES), max_size=2)), names, *units, *lines]
    newline = draw(one_of(["\n", "\r\n", "\r"]))
    text = newline.join(lines) + draw(one_of(["", newline]))
    return text.encode(draw(one_of(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


@st.composite
def edited(draw, texts):
    text = draw(texts)
    for piece in draw(st.lists(one_of(["", *PIECES]), max_size=3)):
        place = draw(st.integers(0, len(text)))
        text = text[:place] + piece + text[place + draw(st.integers(0, 2)) :]
    return text


@st.composite
def cost_files(draw):
    """A matrix, and a file of it in a format that states its size."""
    matrix = np.array(draw(matrices(st.integers(1, 4))), float)
    form = draw(one_of(["array", "coordinate", "or-library"]))
    if form == "or-library":
        matrix = matrix[: min(matrix.shape), : min(matrix.shape)]
        head, entries = str(len(matrix)), [" ".join(map(str, row)) for row in matrix]
    else:
        head = f"{MARKET}{form} real general\n{len(matrix)} {matrix.shape[1]}"
        entries = list(map(str, matrix.T.flat))
    if form == "coordinate":
        matrix[matrix < 0] = np.inf
        entries = [f"{i + 1} {j + 1} {matrix[i, j]}" for i, j in np.argwhere(matrix < np.inf)]
        head, entries = f"{head} {len(entries)}", draw(st.permutations(entries))
    return matrix.tolist(), "\n".join([head, *entries, ""])


def dense(costs):
    if not isinstance(costs.matrix, SparseCosts):
        return costs.matrix.tolist()
    full = np.full(costs.matrix.shape, np.inf)
    full[costs.matrix.rows, costs.matrix.indices] = costs.matrix.data
    return full.tolist()


@fuzz
@given(st.data(), matrices(st.integers(2, 3)), st.booleans())
def test_untidy_points_are_not_misread(data, rows, has_header):
    content = data.draw(untidy(rows, "xyz"[: len(rows[0]) * has_header]))
    with or_refused():
        assert find_points(read_table(source_of(content))).coordinates.tolist() == rows


@fuzz
@given(st.data(), matrices(st.integers(2, 3)), one_of(JUNK))
def test_a_bad_cell_is_never_passed_over(data, rows, junk):
    row = data.draw(one_of(rows))
    row[data.draw(st.integers(0, len(row) - 1))] = junk
    content = data.draw(untidy(rows, "xyz"[: len(row)]))
    with or_refused():
        found = find_points(read_table(source_of(content)))
        raise AssertionError(f"{content} gave {found.coordinates.tolist()}")


@fuzz
@given(st.data(), matrices(st.integers(1, 4)), st.booleans())
def test_untidy_costs_are_not_misread(data, rows, has_row_names):
    header = ["worker"] * has_row_names + [f"job{i}" for i in range(len(rows[0]))]
    named = [[f"w{i}"] * has_row_names + row for i, row in enumerate(rows)]
    content = data.draw(untidy(named, header))
    with or_refused():
        assert dense(read_costs(source_of(content))) == rows


@fuzz
@given(cost_files())
def test_cost_files_are_read(case):
    matrix, text = case
    assert dense(read_costs(source_of(text))) == matrix


soup = st.lists(one_of(PIECES), max_size=25).map("".join)
sound = one_of(
    ["x,y\n1.5,2\n3,4\n", "id;x;y\n1;1,5;2\n2;3;4\n", "x y\n1 2\n3 4\n", ",p,q\na,1,2\n"]
)
sized = st.builds(str.__add__, one_of(BANNERS), one_of(["0 0\n", "2 2 1\n2 1 5\n", "2 2\n1 2 3\n"]))


@fuzz
@given(soup | edited(sound | sized | cost_files().map(lambda case: case[1])) | st.binary())
def test_any_content_raises_nothing_else(content):
    with or_refused():
        table = read_table(source_of(content))
        table.extended([])
        assert np.isfinite(find_points(table).coordinates).all()
    with or_refused():
        assert read_costs(source_of(content)).matrix.shape
