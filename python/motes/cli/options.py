"""Options that several commands share."""

import inspect
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

_LARGEST_COUNT = 2**31 - 1


def count(text: str) -> int:
    if not text.isdecimal() or int(text) > _LARGEST_COUNT:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 to {_LARGEST_COUNT:,}")
    return int(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def pair(text: str) -> tuple[float, ...]:
    if len(both := tuple(numbers(text))) != 2:
        raise ArgumentTypeError(f"{text!r} is not two numbers with a comma between them")
    return both


def flag(kind: object, metavar: str, meaning: str) -> dict[str, Any]:
    return {"type": kind, "metavar": metavar, "help": meaning}


def add_run_options(
    parser: ArgumentParser, *, device: str | None = "cpu", plot: bool = True
) -> None:
    group = parser.add_argument_group("running and reporting")
    default = device or "the best present"
    group.add_argument("--device", default=device, help=f"cpu, cuda or cuda:N (default: {default})")
    group.add_argument("--threads", type=count, metavar="N", help="CPU threads (default: all)")
    group.add_argument("--json", action="store_true", help="print a summary instead of the table")
    parser.set_defaults(plot=None)
    if plot:
        group.add_argument("--plot", metavar="FILE", help="draw the result in a .png, .svg or .pdf")


def add_file_options(
    parser: ArgumentParser, content: str, *, plot: bool = True, many: bool = False
) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="+" if many else None, help=f"{content}; - is standard input"
    )
    group = parser.add_argument_group("files")
    group.add_argument(
        "--columns", type=names, metavar="A,B,C", help="columns to use, by name or counted from 1"
    )
    group.add_argument("-o", "--output", metavar="FILE", help="write a .csv, .parquet or .npy")
    add_run_options(parser, plot=plot)


def add_frame_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--frame", type=count, metavar="N", help="frame of a trajectory of atoms (default: 0)"
    )


class Keywords:
    """Flags for an engine's keywords. Their defaults come from the engine's signature."""

    def __init__(self, engine: Callable[..., object], **flags: dict[str, Any]) -> None:
        parameters = inspect.signature(engine).parameters
        self.defaults = {name: parameters[name].default for name in flags}
        self._flags = flags

    def add_to(self, parser: ArgumentParser) -> None:
        for name, settings in self._flags.items():
            default = self.defaults[name]
            added = parser.add_argument(f"--{name.replace('_', '-')}", default=default, **settings)
            if default not in (None, False):
                typed = ",".join(map(str, default)) if isinstance(default, tuple) else default
                added.help = f"{added.help} (default: {typed})"

    def given(self, arguments: Namespace) -> dict[str, Any]:
        return {name: getattr(arguments, name) for name in self._flags}
