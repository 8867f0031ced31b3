"""The one way in: any supported file becomes a Table."""

import numpy as np
import pyarrow as pa

from motes.files.atoms import holds_atoms, read_atoms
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
    except (ValueError, EOFError) as error:
        raise source.error(f"cannot read the array ({error})") from error
    is_real = array.dtype.kind in "biuf" and array.itemsize <= 8
    if not is_real and not array.dtype.names:
        raise source.error(f"the array holds {array.dtype}, not real numbers of at most 64 bits")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _from_array(source: Source, array: Numbers) -> Table:
    names = list(array.dtype.names or ())
    if names:
        columns = [array[name] for name in names]
    else:
        columns = list(array.T) if array.ndim == 2 else [array]
    if not columns or any(column.ndim != 1 for column in columns):
        raise source.error(f"an array of shape {array.shape} is not a table")
    return Table(source, [pa.chunked_array([column]) for column in columns], names or None)


def _read_parquet(source: Source) -> Table:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(source.data)).read()
    except (pa.ArrowException, OSError) as error:
        raise source.error(f"cannot read the Parquet data ({error})") from error
    # pandas stores its index last, whereas in every other table it comes first.
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(table.column_names, key=lambda name: name not in stored)
    names = ["" if name.startswith("__index_level_") else name for name in order]
    if not names:
        raise source.error("the table has no columns")
    return Table(source, table.select(order).columns, names)
