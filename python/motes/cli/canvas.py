"""Turns a drawing into a file. matplotlib is imported only then."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from motes.files.errors import require_extra
from motes.files.output import check_destination
from motes.files.whole import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

Drawing: TypeAlias = Callable[["SubFigure"], None]

_SUFFIXES = (".png", ".svg", ".pdf")


def check(path: str, inputs: Iterable[str] = ()) -> None:
    require_extra("matplotlib", "plot", "--plot")
    check_destination(path, _SUFFIXES, inputs)


def save(draw: Drawing, path: str, inches: tuple[float, float] = (10, 6.5), dpi: int = 130) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Labels come from the user's file, and a pair of dollar signs in one is not mathematics.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=inches, dpi=dpi, layout="constrained")
        draw(figure.add_subfigure(figure.add_gridspec()[0]))
        with whole_file(path) as stream:
            figure.savefig(stream, format=Path(path).suffix.lower()[1:], bbox_inches="tight")
