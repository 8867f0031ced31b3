"""Collider events, and what is known of their particles, in TrackML's layout or plainer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

import motes
from motes.files import cells
from motes.files.cells import which_are
from motes.files.columns import chosen_columns, first_named
from motes.files.points import find_points
from motes.files.reader import read_table
from motes.files.source import Source
from motes.files.table import Numbers, Table

_NOISE, _UNKNOWN = -1, -2


@dataclass
class EventFile:
    table: Table
    columns: list[int]
    hits: Numbers
    hit_ids: Numbers
    """The rows' numbers, if the file has no identifiers."""
    layers: Numbers | None


def _identifiers(table: Table, column: int) -> Numbers:
    numbers = table.whole_numbers(column)
    is_repeat = np.ones(len(numbers), bool)
    is_repeat[np.unique(numbers, return_index=True)[1]] = False
    table.refuse(is_repeat, column, "has appeared before")
    return numbers


def _labels(table: Table, column: int) -> Numbers:
    """Whole numbers, or names such as BPix1."""
    text = table.text(column).fill_null("")
    if pc.all(which_are(cells.FIGURE, text), min_count=0).as_py():
        return table.whole_numbers(column)
    table.refuse(which_are(f"|nan|{cells.MISSING}", text).to_numpy(), column, "names no layer")
    return np.asarray(pc.rank(text, tiebreaker="dense"))


def read_event(
    source: Source, columns: Sequence[str] | None = None, layer_columns: Sequence[str] | None = None
) -> EventFile:
    table = read_table(source)
    points = find_points(table, columns, dimensions=range(3, 4))
    identifier = first_named(table, "hit_id")
    if layer_columns:
        labelled = chosen_columns(table, layer_columns)
    else:
        named = first_named(table, "volume_id", "volume"), first_named(table, "layer_id", "layer")
        labelled = [column for column in named if column is not None]
    layers = None
    for column in labelled:
        values, codes = np.unique(_labels(table, column), return_inverse=True)
        layers = codes if layers is None else layers * len(values) + codes
    return EventFile(
        table,
        points.columns + labelled,
        points.coordinates,
        np.arange(len(table)) if identifier is None else _identifiers(table, identifier),
        layers,
    )


def read_particles(source: Source) -> tuple[Numbers, motes.Particles]:
    """Their identifiers, and their parameters."""
    table = read_table(source)
    identifier, charge, hits = chosen_columns(table, ["particle_id", "q", "nhits"])
    vertex, momentum = (
        table.matrix(chosen_columns(table, [kind + axis for axis in "xyz"])) for kind in "vp"
    )
    particles = motes.Particles.from_momenta(
        vertex, momentum, table.numbers(charge), table.whole_numbers(hits)
    )
    return _identifiers(table, identifier), particles


def _places(wanted: Numbers, among: Numbers) -> Numbers:
    """The index of each, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among)
    places = order[np.minimum(np.searchsorted(among, wanted, sorter=order), len(among) - 1)]
    return np.where(among[places] == wanted, places, -1)


def read_truth(source: Source, hit_ids: Numbers, particle_ids: Numbers) -> Numbers:
    """The particle of each hit. A hit that is left out is unknown, and particle 0 is noise."""
    table = read_table(source)
    hit_column, particle_column = chosen_columns(table, ["hit_id", "particle_id"])
    if len(hit_ids) and not len(table):
        raise source.error("it has no rows, so no hit's particle is known")
    rows = _places(_identifiers(table, hit_column), hit_ids)
    table.refuse(rows < 0, hit_column, "is not a hit of the event")
    owner_ids = table.whole_numbers(particle_column)
    owners = _places(owner_ids, particle_ids)
    table.refuse((owners < 0) & (owner_ids != 0), particle_column, "is not among the particles")
    particle_of_hit = np.full(len(hit_ids), _UNKNOWN)
    particle_of_hit[rows] = np.where(owners < 0, _NOISE, owners)
    return particle_of_hit
