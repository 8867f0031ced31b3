import csv

import numpy as np
import pyarrow as pa
import pytest
from motes.files.errors import InputError
from motes.files.output import WRITERS, check_destination, write_table
from motes.files.reader import read_table
from motes.files.source import Source


@pytest.mark.parametrize("suffix", WRITERS)
def test_numbers_written_in_blocks_read_back_to_the_same_bits(tmp_path, rng, suffix):
    values = rng.integers(2**64, size=2000, dtype=np.uint64).view(np.float64)
    values = np.append(values[np.isfinite(values)], [-0.0, 5e-324, np.inf])
    path = str(tmp_path / f"out{suffix}")
    write_table((pa.table({"σ [µm]": part}) for part in np.split(values, [0, 7, 1500])), path)
    table = read_table(Source(path))
    assert table.names == ["σ [µm]"]
    assert table.numbers(0, "any").tobytes() == values.tobytes()


def test_formulas_are_escaped_and_other_text_is_kept(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", " =1\n+2"]
    plain = ["-1.5", 'say "a,b"', "a=b", "Zoë"]
    write_table([pa.table({"=name": formulas + plain})], str(tmp_path / "out.csv"))
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as stream:
        cells = [cell for (cell,) in csv.reader(stream)]
    assert cells == ["'" + text for text in ["=name", *formulas]] + plain


def test_lists_are_written_only_to_parquet(tmp_path):
    table = pa.table({"tags": [[1], [2, 3]]})
    with pytest.raises(InputError, match="column tags holds lists"):
        write_table([table], str(tmp_path / "out.csv"))
    write_table([table], str(tmp_path / "out.parquet"))
    assert read_table(Source(str(tmp_path / "out.parquet"))).columns[0].to_pylist() == [[1], [2, 3]]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def blocks():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(blocks(), str(path))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "is an input"),
        ("link.csv", "is an input"),
        ("out.xlsx", "must end in"),
        ("missing/out.csv", "no folder"),
        (".", "not a regular file"),
    ],
)
def test_bad_destinations_are_refused(tmp_path, name, message):
    (source := tmp_path / "in.csv").write_text("1")
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match=message):
        check_destination(str(tmp_path / name), WRITERS, [str(source)])
