import numpy as np
import pytest
from motes.files.cost_formats import read_costs
from motes.files.costs import SparseCosts
from motes.files.errors import InputError
from motes.files.source import Source

INF = np.inf
MARKET = "%%MatrixMarket matrix "


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None):
        (path := tmp_path / "costs.txt").write_bytes(text.encode())
        return read_costs(Source(str(path)), columns)

    return read


def dense(matrix):
    if not isinstance(matrix, SparseCosts):
        return matrix.tolist()
    full = np.full(matrix.shape, INF)
    full[np.repeat(np.arange(len(full)), np.diff(matrix.indptr)), matrix.indices] = matrix.data
    return full.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,inf\n", [[1, 2], [3, INF]]),
        ("worker  p\nA  0,5\nB  2,5\n", [[0.5], [2.5]]),
        ("worker p\nA 0,5\nB 2,5\n", [[0.5], [2.5]]),
        ("worker,p\nA 0,5\nB 2,6\n", [[5], [6]]),
        ("3\n1\n2\n", [[3], [1], [2]]),
        (" 2\r\n 1 2 3\r\n 4\r\n", [[1, 2], [3, 4]]),
        ("2\n1 2 7\n2 1 8\n", [[INF, 7], [8, INF]]),
        ("row,column,cost\na,p,1\nb,q,2\n", [[1, INF], [INF, 2]]),
        (MARKET + "array real general\n% note\n2 3\n1\n2\n3\n4\n5\n6\n", [[1, 3, 5], [2, 4, 6]]),
        (MARKET + "array integer symmetric\n2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        (MARKET + "array real skew-symmetric\n2 2\n5\n", [[0, -5], [5, 0]]),
        (MARKET + "coordinate real general\n2 2 2\n2 1 0\n1 2 .5\n", [[INF, 0.5], [0, INF]]),
        (MARKET + "coordinate real symmetric\n2 2 2\n1 1 3\n2 1 4\n", [[3, 4], [4, INF]]),
        (MARKET + "coordinate pattern general\n1 2 1\n1 2\n", [[INF, 1]]),
    ],
)
def test_each_form_of_costs(read, text, expected):
    assert dense(read(text).matrix) == expected


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("worker,weld,paint\nA,1,2\nB,3,4\n", ["A", "B"], ["weld", "paint"]),
        ("Hours\n\n;101;205\nA;1;2\nB;3;4\n", ["A", "B"], ["101", "205"]),
        (",p,q\n007,1,2\n009,3,4\n", ["007", "009"], ["p", "q"]),
        ("   p  q\nA  1  2\nB  3  4\n", ["A", "B"], ["p", "q"]),
    ],
)
def test_names_of_rows_and_columns(read, text, rows, columns):
    costs = read(text)
    assert costs.matrix.tolist() == [[1, 2], [3, 4]]
    assert (costs.row_names.to_pylist(), costs.column_names.to_pylist()) == (rows, columns)


def test_integers_keep_every_digit(read):
    assert read(f"{2**62 + 1},1\n2,3\n").matrix[0, 0] == 2**62 + 1


def test_chosen_columns_settle_a_column_of_row_numbers(read):
    text = "worker,p,q\n1,5,6\n2,7,8\n3,9,9\n4,1,1\n"
    with pytest.raises(InputError, match="may be row numbers or costs"):
        read(text)
    assert read(text, ["p", "q"]).row_names.to_pylist() == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,nan\n", "line 2, column 2: 'nan' is not a number"),
        (f"{2**62 + 1},0.5\n2,3\n", "line 1, column 1: .* too large to mix"),
        (f"{2**64},1\n2,3\n", "line 1, column 1: .* too large for int64"),
        ("worker,1,2\nA,5,1\nB,1,5\n", "line 1: this may be a header or data"),
        (",p,remarks\nA,1,fine\n", "column remarks holds text"),
        (",p,Total\nA,1,1\n", "holds totals"),
        ("2\n1 2\n3\n", "calls for 4 numbers, but 3 follow"),
        ("2\n1 2\n\n3 x\n", "line 4: 'x' is not a number"),
        (MARKET + "coordinate complex general\n1 1 0\n", "line 1: costs must be"),
        (MARKET + "coordinate real general\n2 2 1\n1 3 5\n", "line 3, column 2: '3' is not an"),
        (MARKET + "coordinate real general\n2 2 2\n1 1 5\n1 1 6\n", "line 4.* listed twice"),
    ],
)
def test_broken_costs_are_placed_and_explained(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
