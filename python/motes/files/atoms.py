"""Snapshots of atoms, with their cells, through ASE."""

import io
import re
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeAlias

import pyarrow as pa

from motes.files import cells
from motes.files.errors import require_extra
from motes.files.source import MOST_COLUMNS, Source, lines_of
from motes.files.table import Numbers, Table

_FORMATS = {".xyz": "xyz", ".extxyz": "xyz", ".gro": "gro", ".lammpstrj": "lammps"}
_LAMMPS_START = b"ITEM: "
_TOO_FEW_ATOMS = "it has fewer atoms than it says"

# ASE's Atoms, and the columns that say what each one is.
_Frame: TypeAlias = tuple[Any, dict[str, Any]]


@dataclass
class Snapshot(Table):
    cell: Numbers | None = None
    periodic: tuple[bool, ...] = ()


def _format(source: Source) -> str | None:
    if source.starts_with(_LAMMPS_START):
        return "lammps"
    # Scanners also call a plain table of points .xyz. Chemistry's begins with a count.
    if source.suffix == ".xyz":
        first_line = next(lines_of(source.text), "").strip()
        return "xyz" if cells.is_a(cells.INTEGER, first_line) else None
    return _FORMATS.get(source.suffix)


def holds_atoms(source: Source) -> bool:
    return _format(source) is not None


def read_atoms(source: Source, frame: int) -> Snapshot:
    require_extra("ase", "ase", f"reading {source.name}")
    kind = _format(source)
    lines = [line.rstrip() for line in source.text[:].decode().rstrip().splitlines()]
    read = {"xyz": _read_xyz, "gro": _read_gro, "lammps": _read_lammps}[str(kind)]
    try:
        atoms, labels = read(lines, frame)
    except StopIteration:
        raise source.error(f"there is no frame {frame}") from None
    except Exception as error:  # ASE's parsers let through whatever a bad line happens to raise.
        raise source.error(f"cannot read frame {frame} as {kind} ({error})") from error

    source.notes.append(f"frame {frame}" + (", nm converted to Å" if kind == "gro" else ""))
    columns = labels | dict(zip("xyz", atoms.positions.T, strict=True))
    snapshot = Snapshot(source, pa.table(columns).columns, list(columns))
    if atoms.pbc.any():
        snapshot.cell = atoms.cell.complete().array
        snapshot.periodic = tuple(atoms.pbc.tolist())
    return snapshot


def _parse(lines: list[str], format: str, frame: int = 0) -> Any:
    import ase.io

    return ase.io.read(io.StringIO("\n".join([*lines, ""])), index=frame, format=format)


def _read_xyz(lines: list[str], frame: int) -> _Frame:
    # ASE would count up to any number that a frame claims, of atoms or of columns.
    rest = (line for line in lines if not line.lstrip().startswith("VEC"))
    for _ in range(frame + 1):
        count = int(next(rest))
        comment, *rows = list(islice(rest, count + 1)) or [""]
        if len(rows) < count:
            raise ValueError(_TOO_FEW_ATOMS)
    if sum(map(int, re.findall(r":[RISL]:(\d+)", comment))) > MOST_COLUMNS:
        raise ValueError(f"its Properties have over {MOST_COLUMNS:,} columns")
    atoms = _parse(lines, "extxyz", frame)
    return atoms, {"symbol": atoms.get_chemical_symbols()}


def _read_gro(lines: list[str], frame: int) -> _Frame:
    """ASE takes the whole of a file for one frame: a title, a count, the atoms and the box."""
    rest = iter(lines)
    for _ in range(frame + 1):
        title, count = next(rest), next(rest)
        body = list(islice(rest, int(count) + 1))
    if len(body) <= int(count):
        raise ValueError("the file ends before the box")
    atoms = _parse([title, count, *body], "gromacs")
    return atoms, {"residue": atoms.arrays["residuenames"], "atom": atoms.arrays["atomtypes"]}


def _read_lammps(lines: list[str], frame: int) -> _Frame:
    """Atoms come in the order of their ids, if they have any."""
    starts = [index for index, line in enumerate(lines) if line.startswith("ITEM: TIMESTEP")]
    start, end = next(islice(pairwise([*starts, len(lines)]), frame, None))
    table = next(i for i in range(start, end) if lines[i].startswith("ITEM: ATOMS"))
    preamble, header, rows = lines[start:table], lines[table], lines[table + 1 : end]
    if len(rows) < int(preamble[preamble.index("ITEM: NUMBER OF ATOMS") + 1]):
        raise ValueError(_TOO_FEW_ATOMS)
    names = header.split()
    # ASE insists on elements, which no engine needs and a dump need not have.
    if "element" not in names:
        header, rows = f"{header} element", [f"{row} X" for row in rows]
    atoms = _parse([*preamble, header, *rows], "lammps-dump-text")
    # ASE measures scaled coordinates from the corner of the box.
    if "x" not in names and {"xs", "xsu"} & set(names):
        atoms.positions += atoms.get_celldisp().ravel()
    labels = {"type": atoms.arrays["type"]} if "type" in atoms.arrays else {}
    return atoms, labels | ({"symbol": atoms.get_chemical_symbols()} if "element" in names else {})
