"""Small files that claim, or unpack to, a great size are refused before they take it."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from memory_cap import spare_only
from motes.files.cost_formats import read_costs
from motes.files.errors import InputError
from motes.files.reader import read_table
from motes.files.source import Source

MARKET = b"%%MatrixMarket matrix "
TOO_LARGE = "over 64 MiB and 100 times the file's size"


def npy_claiming(*shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + bytes(64)


def parquet_repeating(value, rows):
    stream = io.BytesIO()
    column = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [value])
    pyarrow.parquet.write_table(pa.table({"x": column}), stream, store_schema=False)
    return stream.getvalue()


CLAIMS = {
    "rows.csv.gz": (lambda: gzip.compress(b"1,2\n" * 2**18) * 256, TOO_LARGE),
    "rows.parquet": (lambda: parquet_repeating(0.5, 10**7), TOO_LARGE),
    "text.parquet": (lambda: parquet_repeating("a" * 10**4, 10**4), TOO_LARGE),
    "long.npy": (lambda: npy_claiming(10**15, 3), "its header describes"),
    "longer.npy": (lambda: npy_claiming(10**30, 3), "its header describes"),
    "empty.npy": (lambda: npy_claiming(10**9, 0), TOO_LARGE),
    "sparse.mtx": (lambda: MARKET + b"coordinate real general\n99999999 9 1\n1 1 1", TOO_LARGE),
    "dense.mtx": (lambda: MARKET + b"array real general\n99999 99999\n1", "but 1 follow"),
    "sparse.txt": (lambda: b"99999999\n1 1 1\n", TOO_LARGE),
    "dense.txt": (lambda: b"99999999\n1 1\n", "but 2 follow"),
    "digits.txt": (lambda: b"9" * 10**5 + b"\n1 1\n", "line 1: 1 cell"),
    "digits.csv": (lambda: b"1,2\n" + b"9" * 10**5 + b"x,1\n", "is not a number"),
    "words.csv": (lambda: b"123456 " * 30 + b"x,1,nan\n", "is not a number"),
    "wide.csv": (lambda: b"1," * 10**5 + b"1\n", "100,001 columns"),
    "atoms.xyz": (lambda: b"1000000000000\n\nH 0 0 0\n", "fewer atoms than it says"),
    "columns.xyz": (lambda: b"1\nProperties=pos:R:999999999\n0 0 0\n", "over 50,000 columns"),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_great_size_is_refused(tmp_path, name):
    read = read_table if name.endswith(".xyz") else read_costs
    if read is read_table:
        pytest.importorskip("ase")
    content, message = CLAIMS[name]
    (tmp_path / name).write_bytes(content())
    # Most of the cap is for the address space that pyarrow's threads reserve.
    with spare_only(3 << 30), pytest.raises(InputError, match=f"{name}.*{message}"):
        read(Source(str(tmp_path / name)))


def test_a_wide_array_is_costs_but_no_table(tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((2, 60_000)))
    source = Source(str(tmp_path / "wide.npy"))
    assert read_costs(source).matrix.shape == (2, 60_000)
    with pytest.raises(InputError, match="give points as rows"):
        read_table(source)


def test_a_small_file_may_grow_any_number_of_times(tmp_path):
    (tmp_path / "same.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    assert len(read_table(Source(str(tmp_path / "same.gz")))) == 10**6
