"""A picture of each engine's result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from motes.files.costs import Costs, SparseCosts
from motes.files.errors import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import SubFigure

    import motes
    from motes.cli.votes import Binning
    from motes.files.table import Numbers

_ACCENT = "#d62728"
# Beyond this many, markers hide each other and take long to draw, so points become pixels.
_MOST_MARKERS = 50_000
_PIXELS = 600
_MOST_NAMED_TICKS = 30
_MOST_ARCS = 40
_MOST_TRACKS = 300
_MOST_WRITTEN_COSTS = 12


def _marker_area(count: int) -> float:
    return float(np.clip(20_000 / max(count, 1), 1.5, 36))


def _plane(points: Numbers) -> tuple[Numbers, Numbers]:
    """The first two coordinates. Points on a line are spread out by their row."""
    y = points[:, 1] if points.shape[1] > 1 else np.arange(len(points))
    return points[:, 0].astype(np.float64), y.astype(np.float64)


def _cloud(
    axes: Axes, points: Numbers, values: Numbers, names: Sequence[str], **style: Any
) -> ScalarMappable:
    """Points coloured by value. Where they overlap, the last one shows."""
    x, y = _plane(points)
    axes.set(xlabel=names[0], ylabel=names[1] if len(names) > 1 else "row")
    drawn: ScalarMappable
    if len(points) <= _MOST_MARKERS or not (np.ptp(x) and np.ptp(y)):
        area = _marker_area(len(points))
        drawn = axes.scatter(x, y, area, values, linewidths=0, rasterized=True, **style)
    else:
        column, row = (((v - v.min()) / np.ptp(v) * (_PIXELS - 1)).astype(int) for v in (x, y))
        image = np.full((_PIXELS, _PIXELS), np.nan)
        image[row, column] = values
        extent = (x.min(), x.max(), y.min(), y.max())
        drawn = axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)
    similar_scales = len(x) and len(names) > 1 and np.ptp(x) / 5 < np.ptp(y) < np.ptp(x) * 5
    axes.set_aspect("equal" if similar_scales else "auto")
    return drawn


def _color_key(axes: Axes, drawn: ScalarMappable, label: str, **style: Any) -> None:
    axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.035, 1)), label=label, **style)


def neighbor_counts(
    figure: SubFigure, points: Numbers, names: Sequence[str], counts: Numbers, radius: float
) -> None:
    from matplotlib.colors import Normalize, SymLogNorm

    axes = figure.subplots()
    order = np.argsort(counts)
    # A few crowded spots would otherwise use up the whole scale.
    skewed = len(counts) and counts.max() > 10 * np.median(counts)
    most = counts.max(initial=1)
    norm = SymLogNorm(1, 0.3, vmin=0, vmax=most) if skewed else Normalize(0, most)
    drawn = _cloud(axes, points[order], counts[order], names, norm=norm)
    _color_key(axes, drawn, "neighbours", format="{x:g}")
    axes.set_title(f"{counted(len(points), 'point')}, radius {radius:g}")


def clusters(
    figure: SubFigure, points: Numbers, names: Sequence[str], found: motes.Clusters
) -> None:
    axes = figure.subplots()
    _cloud(axes, points, found.labels % 20, names, cmap="tab20", vmin=-0.5, vmax=19.5)
    centers = found.centers[:_MOST_MARKERS]
    area = _marker_area(20 * len(centers))
    if points.shape[1] > 1:
        axes.scatter(*_plane(centers), area, "black", marker="+", linewidths=area**0.5 / 5)
    else:
        axes.vlines(centers[:, 0], 0, len(points), "black", linewidth=0.7)
    axes.set_title(f"{counted(len(found.centers), 'cluster')} at bandwidth {found.bandwidth:.4g}")


def _paths(
    axes: Axes, x: Numbers, y: Numbers, path_of: Numbers, colors: Numbers, **style: Any
) -> ScalarMappable:
    """Joins successive points of the same path. `colors` has a value for each point."""
    from matplotlib.collections import LineCollection

    starts = np.flatnonzero(path_of[1:] == path_of[:-1])
    places = np.column_stack([x, y])
    width = float(np.clip(30 / max(len(starts), 1) ** 0.5, 0.3, 1.2))
    segments = np.stack([places[starts], places[starts + 1]], axis=1)
    lines = LineCollection(
        list(segments), array=colors[starts], linewidths=width, rasterized=True, **style
    )
    axes.add_collection(lines)
    axes.autoscale_view()
    return lines


def trajectories(
    figure: SubFigure, points: Numbers, names: Sequence[str], frames: Numbers, tracks: Numbers
) -> None:
    axes = figure.subplots()
    order = np.lexsort((frames, tracks))
    palette: dict[str, Any] = {"cmap": "tab10", "clim": (-0.5, 9.5)}
    if points.shape[1] == 1:
        points, names = np.column_stack([points, frames]), [*names, "frame"]
    points, tracks = points[order], tracks[order]
    _cloud(axes, points, tracks % 10, names, **palette)
    if len(points) <= 2 * _MOST_MARKERS:  # Beyond that, a step is shorter than a pixel.
        _paths(axes, *_plane(points), tracks, tracks % 10, **palette)
    found = counted(int(tracks.max(initial=-1)) + 1, "track")
    axes.set_title(f"{found} of {counted(len(points), 'detection')}")


def event(figure: SubFigure, hits: Numbers, tracks: motes.Tracks) -> None:
    """From along the beam, and from the side."""
    from matplotlib.colors import LogNorm

    end_on, side_on = figure.subplots(1, 2, width_ratios=(2, 3))
    x, y, z = hits.T
    # More would fill the picture. A fixed sample keeps their mix of momenta and directions.
    sample = np.random.default_rng(0).permutation(len(tracks))[:_MOST_TRACKS]
    shown = tracks.hits[np.isin(tracks.labels[tracks.hits], sample)]
    track_of = tracks.labels[shown]
    pt = np.clip(1 / np.maximum(np.abs(tracks.qopt), 1e-9), 0.5, 10)[track_of]
    style = {"cmap": "plasma", "norm": LogNorm(0.5, 10)}
    for axes, across, up, names in ((end_on, x, y, "xy"), (side_on, z, np.hypot(x, y), "zr")):
        places, labels = np.column_stack([across, up]), [f"{name} in mm" for name in names]
        _cloud(axes, places, np.zeros(len(hits)), labels, cmap="Greys", clim=(-1, 2))
        drawn = _paths(axes, across[shown], up[shown], track_of, pt, **style)
    side_on.set_aspect("auto")
    side_on.set_box_aspect(2 / 3)
    _color_key(side_on, drawn, "pT in GeV", ticks=(0.5, 1, 2, 5, 10), format="{x:g}")
    end_on.set_title(counted(len(hits), "hit"))
    part = f" ({len(sample)} drawn, at random)" if len(sample) < len(tracks) else ""
    side_on.set_title(counted(len(tracks), "track") + part)


def _cost_image(matrix: Numbers | SparseCosts) -> Numbers:
    """At most _PIXELS each way, with NaN for forbidden pairs."""
    steps = [-(-size // _PIXELS) or 1 for size in matrix.shape]
    if isinstance(matrix, SparseCosts):
        shape = [-(-size // step) for size, step in zip(matrix.shape, steps, strict=True)]
        image = np.full(shape, np.nan)
        image[matrix.rows // steps[0], matrix.indices // steps[1]] = matrix.data
    else:
        image = matrix[:: steps[0], :: steps[1]].astype(np.float64)
    return np.where(np.isfinite(image), image, np.nan)


def _write_costs(axes: Axes, costs: Numbers, rows: Numbers, columns: Numbers) -> None:
    """Each cost in its cell, and a frame round each match."""
    from matplotlib.patches import Rectangle

    for row, column in np.argwhere(~np.isnan(costs)).tolist():
        axes.text(column, row, f"{costs[row, column]:.6g}", ha="center", va="center", size=9)
    for row, column in zip(rows, columns, strict=True):
        axes.add_patch(
            Rectangle((column - 0.45, row - 0.45), 0.9, 0.9, fill=False, ec=_ACCENT, lw=2)
        )


def matching(
    figure: SubFigure, costs: Costs, rows: Numbers, columns: Numbers, total: float
) -> None:
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    axes = figure.subplots()
    height, width = (max(size, 1) for size in costs.matrix.shape)
    image = _cost_image(costs.matrix)
    drawn = axes.imshow(
        image,
        cmap=colormaps["Blues"].with_extremes(bad="0.8"),
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="equal" if height / 3 < width < height * 3 else "auto",
        alpha=0.6,
    )
    _color_key(axes, drawn, "cost (grey: forbidden)" if np.isnan(image).any() else "cost")
    if max(height, width) <= _MOST_WRITTEN_COSTS:
        _write_costs(axes, image, rows, columns)
    else:
        area = min(_marker_area(4 * len(rows)), 10_000 / max(len(rows), 1))
        axes.scatter(columns, rows, max(area, 0.3), _ACCENT, linewidths=0, rasterized=True)
    for axis, names, turn in (
        (axes.xaxis, costs.column_names, 90),
        (axes.yaxis, costs.row_names, 0),
    ):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
        if names is not None and len(names) <= _MOST_NAMED_TICKS:
            labels = [str(name)[:24] for name in names.to_pylist()]
            axis.set_ticks(range(len(names)), labels, rotation=turn)
    axes.set(
        xlabel="column", ylabel="row", title=f"{counted(len(rows), 'pair')}, total {total:.10g}"
    )


def circles(figure: SubFigure, hits: Numbers, binning: Binning, peaks: motes.HoughPeaks) -> None:
    """The event from along the beam, beside the slice that holds the highest peak."""
    event, accumulator = figure.subplots(1, 2)
    slices = binning.slices(hits)
    peak_slices = peaks.sector.astype(int) * binning.theta_bins + peaks.theta_bin
    shown = peak_slices[peaks.votes.argmax()] if len(peaks) else slices[:1].sum()
    order = np.argsort(slices == shown)
    _cloud(event, hits[order], (slices == shown)[order], "xy", cmap="coolwarm", vmin=-0.2, vmax=1)
    _arcs(event, hits, slices, peaks, peak_slices)
    event.set_title(f"{counted(len(hits), 'hit')} (red: the slice on the right)")

    inside = peak_slices == shown
    _accumulator(accumulator, binning, hits[slices == shown], peaks.phi[inside], peaks.rho[inside])
    sector, theta_bin = divmod(int(shown), binning.theta_bins)
    accumulator.set_title(f"Sector {sector}, θ bin {theta_bin}: {counted(inside.sum(), 'peak')}")


def _arcs(
    axes: Axes, hits: Numbers, slices: Numbers, peaks: motes.HoughPeaks, peak_slices: Numbers
) -> None:
    """The circle of the highest peak of each slice, out to the slice's farthest hit."""
    by_votes = np.argsort(-peaks.votes.astype(np.int64), kind="stable")
    best = by_votes[np.sort(np.unique(peak_slices[by_votes], return_index=True)[1])]
    for peak in best[:_MOST_ARCS]:
        x, y, _ = hits[slices == peak_slices[peak]].T
        spots, rho = x + 1j * y, peaks.rho[peak]
        center = rho * np.exp(1j * peaks.phi[peak])
        # A particle leaves the axis along only one half of its circle: the one in its sector.
        side = -np.sign(np.median((spots / center).imag))
        turn = np.linspace(0, 2 * np.arcsin(min(1, np.abs(spots).max(initial=0) / (2 * rho))), 40)
        arc = center * (1 - np.exp(1j * side * turn))
        axes.plot(arc.real, arc.imag, color="0.2", linewidth=0.5)


def _accumulator(axes: Axes, binning: Binning, hits: Numbers, phi: Numbers, rho: Numbers) -> None:
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import LogLocator, MaxNLocator

    votes = binning.votes(hits)
    phi_edges = np.linspace(0, 2 * np.pi, binning.phi_bins + 1)
    rho_edges = np.linspace(*binning.rho_range, binning.rho_bins + 1)
    norm = PowerNorm(0.5, vmin=0, vmax=votes.max(initial=1))
    drawn = axes.pcolormesh(phi_edges, rho_edges, votes, cmap="Greys", norm=norm, rasterized=True)
    axes.scatter(phi, rho, _marker_area(20 * len(phi)), "none", edgecolors=_ACCENT, linewidths=0.7)
    axes.set(xlabel="φ", ylabel="ρ", box_aspect=1)
    if rho_edges[0] > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    _color_key(axes, drawn, "votes", ticks=MaxNLocator(5, integer=True))
