"""The one way in: any supported file becomes a Table."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motes.files.atoms import holds_atoms, read_atoms
from motes.files.cells import is_text
from motes.files.delimited import read_delimited
from motes.files.source import Source
from motes.files.table import Numbers, Table

_NPY_MAGIC = b"\x93NUMPY"
_PARQUET_MAGIC = b"PAR1"


def is_binary(source: Source) -> bool:
    return source.starts_with(_NPY_MAGIC) or source.starts_with(_PARQUET_MAGIC)


def read_table(source: Source, frame: int | None = None) -> Table:
    if holds_atoms(source):
        return read_atoms(source, frame or 0)
    if frame is not None:
        raise source.error("--frame goes only with xyz, gro and LAMMPS files")
    if (array := read_array(source)) is not None:
        return _from_array(source, array)
    if source.starts_with(_PARQUET_MAGIC):
        return _read_parquet(source)
    return read_delimited(source)


def read_array(source: Source) -> Numbers | None:
    """The content of a .npy file, or None for any other kind."""
    if not source.starts_with(_NPY_MAGIC):
        return None
    try:
        array: Numbers = np.load(pa.BufferReader(source.data), allow_pickle=False)
    except Exception as error:  # A bad header, or a huge shape in it, may raise nearly anything.
        raise source.error(f"cannot read the array that its header describes ({error})") from error
    is_real = array.dtype.kind in "biuf" and array.itemsize <= 8
    if not is_real and not array.dtype.names:
        raise source.error(f"the array holds {array.dtype}, not real numbers of at most 64 bits")
    source.limit_shape(array.shape)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_array(source: Source, array: Numbers) -> Table:
    names = list(array.dtype.names or ())
    if names:
        columns = [array[name] for name in names]
    else:
        source.limit_columns(array.shape[1] if array.ndim == 2 else 1)
        columns = list(array.T) if array.ndim == 2 else [array]
    if not columns or any(column.ndim != 1 for column in columns):
        raise source.error(f"an array of shape {array.shape} is not a table")
    return Table(source, [pa.chunked_array([column]) for column in columns], names or None)


def _is_coded_text(part: pa.Array) -> bool:
    return pa.types.is_dictionary(part.type) and is_text(part.dictionary)


def _unpack_parquet(source: Source) -> pa.Table:
    """Sizes each step before taking it, since a run of one value is stored in a few bytes."""
    from pyarrow.parquet import ParquetFile

    limit = partial(source.limit_growth, subject="its content", remedy="save it as CSV or .npy")
    file = ParquetFile(pa.BufferReader(source.data))
    schema = file.schema_arrow
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    parts = [group.column(i) for group in groups for i in range(group.num_columns)]
    limit(sum(max(8 * part.num_values, part.total_uncompressed_size) for part in parts))
    texts = [field.name for field in schema if is_text(field)]
    table = ParquetFile(pa.BufferReader(source.data), read_dictionary=texts).read()
    coded = [part for column in table.columns for part in column.chunks if _is_coded_text(part)]
    lengths = (pc.binary_length(part.dictionary).take(part.indices) for part in coded)
    limit(sum(pc.sum(length, min_count=0).as_py() for length in lengths))
    return table.cast(schema)


def _read_parquet(source: Source) -> Table:
    try:
        table = _unpack_parquet(source)
    except (pa.ArrowException, OSError) as error:
        raise source.error(f"cannot read the Parquet data ({error})") from error
    # pandas stores its index last, whereas in every other table it comes first.
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(table.column_names, key=lambda name: name not in stored)
    names = ["" if name.startswith("__index_level_") else name for name in order]
    if not names:
        raise source.error("the table has no columns")
    return Table(source, table.select(order).columns, names)
