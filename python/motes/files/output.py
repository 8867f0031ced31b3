"""Writes result tables."""

import csv
import io
import os
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from motes.files import cells
from motes.files.errors import InputError
from motes.files.source import STANDARD_STREAM
from motes.files.table import Numbers
from motes.files.whole import whole_file

_FORMULA = r"(?s:\s*[=+@-].*|[\t\r].*)"


def check_destination(path: str, suffixes: Collection[str], inputs: Iterable[str]) -> None:
    """Refuses, before any work is done, a path that could not or must not be written."""
    target = Path(path)
    if target.exists():
        if any(_is_same_file(target, source) for source in inputs):
            raise InputError(f"{path} is an input, and will not be replaced")
        if not target.is_file():
            raise InputError(f"{path} is not a regular file")
    if target.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
    if not target.resolve().parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {target.parent}")


def _is_same_file(target: Path, source: str) -> bool:
    with suppress(OSError):  # An input that is missing is reported when it is read.
        status = os.stat(sys.stdin.fileno() if source == STANDARD_STREAM else source)
        return os.path.samestat(status, target.stat())
    return False


def write_table(blocks: Iterable[pa.Table], path: str | None) -> None:
    """Writes one or more runs of rows to `path`, or as CSV to standard output."""
    blocks = iter(blocks)
    first = next(blocks)
    blocks = chain([first], blocks)
    writer = _write_csv if path is None else WRITERS[Path(path).suffix.lower()]
    nested = [field.name for field in first.schema if pa.types.is_nested(field.type)]
    if nested and writer is not _write_parquet:
        raise InputError(f"column {nested[0]} holds lists or records, which need -o FILE.parquet")
    if path is None:
        writer(first.schema, blocks, sys.stdout.buffer)
        return
    with whole_file(path) as stream:
        writer(first.schema, blocks, stream)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if pa.types.is_dictionary(column.type) or pa.types.is_binary(column.type):
        column = column.cast(pa.string())
    if not cells.is_text(column):
        return column
    text = column.cast(pa.string())
    runs = pc.and_not(cells.which_are(_FORMULA, text), cells.which_are(cells.NUMBER, text))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _write_csv(schema: pa.Schema, blocks: Iterable[pa.Table], stream: IO[bytes]) -> None:
    # Arrow would quote every name.
    header = io.StringIO()
    csv.writer(header).writerow(_inert(pa.chunked_array([schema.names])).to_pylist())
    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=2**14)
    for block in blocks:
        inert = pa.table([_inert(column) for column in block.columns], names=schema.names)
        pyarrow.csv.write_csv(inert, stream, options)


def _write_parquet(schema: pa.Schema, blocks: Iterable[pa.Table], stream: IO[bytes]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(stream, schema, use_dictionary=False) as writer:
        for block in blocks:
            writer.write_table(block)


def _as_field(column: pa.ChunkedArray) -> Numbers:
    values: Numbers = column.to_numpy()
    return values.astype(str) if values.dtype == object else values


class _AsciiName(str):
    """The header of a .npy file is the repr of a dict, in Latin-1."""

    def __repr__(self) -> str:
        return ascii(str(self))


def _write_npy(schema: pa.Schema, blocks: Iterable[pa.Table], stream: IO[bytes]) -> None:
    """A structured array, so that each column keeps its name and type."""
    rows = 0
    for block in blocks:
        fields = [_as_field(column) for column in block.columns]
        dtype = np.dtype(
            [(name, field.dtype) for name, field in zip(schema.names, fields, strict=True)]
        )
        rows += len(block)
        descr = [(_AsciiName(name), dtype[name].str) for name in schema.names]
        # NumPy pads the header so that the length can grow in place.
        header = {"descr": descr, "fortran_order": False, "shape": (rows,)}
        stream.seek(0)
        np.lib.format.write_array_header_2_0(stream, header)
        stream.seek(0, os.SEEK_END)
        stream.write(np.rec.fromarrays(fields, dtype=dtype).tobytes())


WRITERS: dict[str, Callable[[pa.Schema, Iterable[pa.Table], IO[bytes]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
}
