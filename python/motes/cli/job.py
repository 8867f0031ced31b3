"""The steps that every command on a file shares: check, read, solve, write, report."""

import json
import math
import sys
import threading
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps

import pyarrow as pa

import motes
from motes.cli import canvas
from motes.cli.progress import Progress
from motes.files.columns import listing
from motes.files.errors import counted
from motes.files.output import WRITERS, check_destination, write_table
from motes.files.source import STANDARD_STREAM, Source
from motes.files.table import Table

_MOST_WARNINGS_SHOWN = 5
# Warnings are caught for the whole process, and a cluster's worker may have many threads.
_CATCHING = threading.RLock()


@contextmanager
def warnings_into(messages: list[str]) -> Iterator[None]:
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        for category in (motes.CrowdingWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        yield
    messages += dict.fromkeys(str(warning.message) for warning in caught)


@dataclass
class Outcome:
    """What a command found. The table and the picture are made only if they are wanted."""

    sentence: str
    summary: dict[str, object]
    blocks: Callable[[], Iterable[pa.Table]]
    draw: canvas.Drawing | None = None
    bare_answer: str | None = None
    """What to print in place of a table on standard output."""


@dataclass
class Job:
    arguments: Namespace
    progress: Progress
    seconds: float = 0.0
    columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _sources: list[Source] = field(default_factory=list)

    def protect(self, *paths: str) -> None:
        """Every input comes through here, so none can be overwritten."""
        if self.output:
            check_destination(self.output, WRITERS, paths)
        if self.arguments.plot:
            canvas.check(self.arguments.plot, paths)

    def open(self, path: str) -> Source:
        self.progress.begin("reading")
        self.protect(path)
        self._sources.append(Source(path))
        return self._sources[-1]

    @property
    def output(self) -> str | None:
        path: str | None = self.arguments.output
        return None if path == STANDARD_STREAM else path

    def used(self, table: Table, columns: list[int]) -> None:
        self.columns = [table.label(column) for column in columns]
        self.notes.append(f"column{'s' * (len(columns) > 1)} {listing(table, columns)}")

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start

    @contextmanager
    def solving(self) -> Iterator[None]:
        self.progress.begin("solving")
        with warnings_into(self.warnings), self.timed(), motes.progress(self.progress.report):
            yield

    def deliver(self, outcome: Outcome) -> None:
        if self.arguments.plot and outcome.draw:
            self.progress.begin("drawing")
            canvas.save(outcome.draw, self.arguments.plot)
        self.progress.begin("writing")
        if self.output:
            write_table(outcome.blocks(), self.output)
        elif not self.arguments.json:
            if sys.stdout.isatty():
                self.progress.close()
            if outcome.bare_answer is None:
                write_table(outcome.blocks(), None)
            else:
                print(outcome.bare_answer)

    def report(self, outcome: Outcome) -> None:
        notes = list(dict.fromkeys(note for source in self._sources for note in source.notes))
        device = self.arguments.device
        if self.arguments.json:
            summary = {name: _for_json(value) for name, value in outcome.summary.items()}
            if self.columns:
                summary["columns"] = self.columns
            summary |= {"notes": notes, "warnings": self.warnings}
            print(json.dumps({**summary, "device": device, "seconds": self.seconds}))
        sys.stdout.flush()
        notes += [f"warning: {message}" for message in self.warnings[:_MOST_WARNINGS_SHOWN]]
        if more := self.warnings[_MOST_WARNINGS_SHOWN:]:
            notes.append(f"{counted(len(more), 'more warning')}, which --json lists")
        parts = [outcome.sentence, *self.notes, *notes, f"{self.seconds:.3f} s on {device}"]
        print(" ".join("; ".join(parts).split()), file=sys.stderr)


def _for_json(value: object) -> object:
    """JSON has no infinity or NaN."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def set_threads(threads: int | None) -> None:
    if threads is not None:
        motes.set_threads(threads)
        pa.set_cpu_count(threads)


def file_command(solve: Callable[[Job, Namespace], Outcome]) -> Callable[[Namespace], int]:
    """Makes a command's `run` out of the part that is its own."""

    @wraps(solve)
    def run(arguments: Namespace) -> int:
        set_threads(arguments.threads)
        with Progress() as progress:
            job = Job(arguments, progress)
            outcome = solve(job, arguments)
            job.deliver(outcome)
        job.report(outcome)
        return 0

    return run
