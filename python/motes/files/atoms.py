"""Snapshots of atoms, with their cells, through ASE."""

import io
from dataclasses import dataclass

import pyarrow as pa

from motes.files import cells
from motes.files.errors import require_extra
from motes.files.source import Source, lines_of
from motes.files.table import Numbers, Table

_FORMATS = {
    ".xyz": "extxyz",
    ".extxyz": "extxyz",
    ".gro": "gromacs",
    ".lammpstrj": "lammps-dump-text",
    ".lammpsdump": "lammps-dump-text",
}
_LAMMPS_START = b"ITEM: "


@dataclass
class Snapshot(Table):
    cell: Numbers | None = None
    periodic: tuple[bool, ...] = ()


def _format(source: Source) -> str | None:
    if source.data.startswith(_LAMMPS_START):
        return _FORMATS[".lammpstrj"]
    # Scanners also call a plain table of points .xyz. Chemistry's begins with a count.
    if source.suffix == ".xyz":
        first_line = next(lines_of(source.text), "").strip()
        return "extxyz" if cells.is_a(cells.INTEGER, first_line) else None
    return _FORMATS.get(source.suffix)


def holds_atoms(source: Source) -> bool:
    return _format(source) is not None


def read_atoms(source: Source, frame: int) -> Snapshot:
    require_extra("ase", "ase", f"reading {source.name}")
    import ase.io

    kind = _format(source)
    stream = io.StringIO(source.text.decode(), newline=None)
    try:
        atoms = ase.io.read(stream, index=frame, format=kind)
    except Exception as error:  # ASE's parsers let through whatever a bad line happens to raise.
        cause = str(error) or "there is no such frame"
        raise source.error(f"ASE cannot read frame {frame} as {kind} ({cause})") from error

    source.notes.append(f"frame {frame}" + (", nm converted to Å" if kind == "gromacs" else ""))
    columns = [atoms.get_chemical_symbols(), *atoms.positions.T]
    snapshot = Snapshot(source, [pa.chunked_array([column]) for column in columns])
    snapshot.names = ["symbol", "x", "y", "z"]
    if atoms.pbc.any():
        snapshot.cell = atoms.cell.complete().array
        snapshot.periodic = tuple(atoms.pbc.tolist())
    return snapshot
