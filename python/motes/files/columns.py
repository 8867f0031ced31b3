"""Decides which columns are wanted, from their names."""

import re
from collections.abc import Iterable, Sequence

from motes.files import cells
from motes.files.cells import is_a
from motes.files.errors import InputError
from motes.files.table import Table

_POSITION_WORD = r"pos|position|coord|coordinates?|centroid|cent(?:er|re)|loc|location"
_RAPIDSTORM_AXES = {"position-0-0": "x", "position-1-0": "y", "position-2-0": "z"}
_IDENTIFIER = r"|.*\bid|index|idx|unnamed 0|name|label|row|no|nr"
_MOST_LISTED = 12


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(cells.BRACKETED, " ", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def _unit(name: str) -> str | None:
    words = re.findall(r"[^\W_]+", re.sub("[µμ]", "u", name.lower()))
    return next((word for word in words[1:] if is_a(cells.LENGTH_UNIT, word)), None)


def plain_name(name: str) -> str:
    """The name without case, punctuation, units or words for position: `Position X [nm]` is `x`."""
    if name.lower() in _RAPIDSTORM_AXES:
        return _RAPIDSTORM_AXES[name.lower()]
    words = _words(name)
    if len(words) > 1 and is_a(cells.LENGTH_UNIT, words[-1]):
        words.pop()
    return " ".join([word for word in words if not is_a(_POSITION_WORD, word)] or words)


def is_identifier(table: Table, column: int) -> bool:
    """Whether the header marks the column as one that names the rows."""
    name = plain_name(table.name(column))
    return table.names is not None and is_a(_IDENTIFIER, name) and (bool(name) or column == 0)


def value_columns(table: Table) -> list[int]:
    every = range(len(table.columns))
    return [i for i in every if table.is_numeric(i) and not is_identifier(table, i)]


def listing(table: Table, columns: Iterable[int]) -> str:
    labels = [table.label(column) for column in columns]
    more = f" and {len(labels) - _MOST_LISTED:,} more" if len(labels) > _MOST_LISTED else ""
    return ", ".join(labels[:_MOST_LISTED]) + more


def ask_for_columns(table: Table, cause: str) -> InputError:
    choices = listing(table, range(len(table.columns)))
    return table.source.error(f"{cause}; choose with --columns among {choices}")


def _lookup(table: Table, wanted: str, *, exact_first: bool) -> int | None:
    names = table.names or []
    matches = [i for i, name in enumerate(names) if exact_first and name == wanted]
    if not matches:
        alike = [i for i, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
        matches = [i for i in alike if names[i] and _unit(wanted) in (None, _unit(names[i]))]
    if len(matches) > 1:
        places = " and ".join(f"{i + 1} ({names[i]})" for i in matches)
        raise table.source.error(f"{wanted!r} could be column {places}; choose with --columns")
    return matches[0] if matches else None


def chosen_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """Each is a name, or failing that a position counted from 1."""
    found = []
    for name in wanted:
        column = _lookup(table, name, exact_first=True)
        if column is None and name.isdecimal() and 1 <= int(name) <= len(table.columns):
            column = int(name) - 1
        if column is None:
            choices = listing(table, range(len(table.columns)))
            raise table.source.error(f"there is no column {name!r}, only {choices}")
        found.append(column)
    return found


def first_named(table: Table, *names: str) -> int | None:
    """The column with the first of these usual names that the table has."""
    found = (_lookup(table, name, exact_first=True) for name in names)
    return next((column for column in found if column is not None), None)


def axis_columns(table: Table) -> list[int]:
    """The columns for x, y and perhaps z, or none if the table names no axis."""
    found = {axis: _lookup(table, axis, exact_first=False) for axis in "xyz"}
    columns = [column for column in found.values() if column is not None]
    missing = [axis for axis in "xy" if found[axis] is None]
    if columns and missing and sorted(columns) != value_columns(table):
        raise ask_for_columns(table, f"found no column for {missing[0]}")
    if len({_unit(table.name(column)) for column in columns} - {None}) > 1:
        raise ask_for_columns(table, f"{listing(table, columns)} differ in their units")
    return columns
