"""Runs every engine on generated data, and checks each answer by other means."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import motes
from motes.cli import FAILED, canvas
from motes.cli.job import set_threads
from motes.cli.options import add_run_options
from motes.cli.progress import Progress
from motes.cli.trials import TRIALS, Trial

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

EXAMPLE = "motes demo --plot sheet.png"


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser, device=None)


def _best_device() -> str:
    return next((device for device in motes.devices() if device != "cpu"), "cpu")


def _draw_sheet(figure: "SubFigure", trials: dict[str, Trial]) -> None:
    """Pictures of two panels go in the second row."""
    drawings = {name: trial.draw for name, trial in trials.items() if trial.draw}
    wide = [drawings.pop(name) for name in ("hough", "tracks")]
    rows = figure.subfigures(2, 1, squeeze=False).flat
    for row, pictures in zip(rows, (list(drawings.values()), wide), strict=True):
        places = row.subfigures(1, len(pictures), squeeze=False).flat
        for place, draw in zip(places, pictures, strict=True):
            draw(place)


def _print_table(trials: dict[str, Trial], device: str) -> None:
    rows = [("engine", "input", "result", f"ms on {device}", "checked by", "")]
    for name, trial in trials.items():
        verdict = "ok" if trial.passed else "FAILED"
        rows.append(
            (name, trial.given, trial.result, f"{trial.seconds * 1e3:.2f}", trial.check, verdict)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<><<", widths, strict=True)
        )
        print("  ".join(padded).rstrip())


def run(arguments: Namespace) -> int:
    set_threads(arguments.threads)
    device = arguments.device or _best_device()
    if arguments.plot:
        canvas.check(arguments.plot)
    trials = {}
    with Progress() as progress:
        for name, attempt in TRIALS.items():
            progress.begin(name)
            trials[name] = attempt(np.random.default_rng(1), device)
        if arguments.plot:
            progress.begin("drawing")
            sheet = partial(_draw_sheet, trials=trials)
            canvas.save(sheet, arguments.plot, inches=(18, 8), dpi=80)
    if arguments.json:
        passed = {name: trial.passed for name, trial in trials.items()}
        seconds = sum(trial.seconds for trial in trials.values())
        print(json.dumps({"passed": passed, "device": device, "seconds": seconds}))
    else:
        _print_table(trials, device)
    return 0 if all(trial.passed for trial in trials.values()) else FAILED
