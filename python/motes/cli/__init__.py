"""The `motes` command. Nothing heavy is imported until a command has been chosen."""

import argparse
import atexit
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import motes
from motes.files.errors import InputError

# Each is a module in `commands`, with a docstring, an EXAMPLE, `add_arguments` and `run`.
COMMANDS = {
    "demo": "run every engine on generated data, and check the answers",
    "info": "show the instruction set, threads and GPUs in use",
    "sum": "add numbers exactly, and round once",
    "assign": "match rows with columns at the least total cost",
    "neighbors": "list all pairs of points within a radius",
    "mean-shift": "cluster points round the modes of their density",
    "hough": "find circles through the beam axis",
    "tracks": "find and fit the helices in collider events",
    "link": "join detections into trajectories",
}

FAILED = 1
BAD_INPUT = 2
# What a shell reports for a program that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="motes",
        description="Exact algorithms on points, on the CPU and on CUDA GPUs.",
        epilog="example:\n  motes neighbors points.csv --radius 0.5 -o pairs.csv",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"motes {motes.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, formatter_class=layout)
        if name == chosen:
            module = import_module(f"motes.cli.commands.{name.replace('-', '_')}")
            command.description = module.__doc__
            command.epilog = f"example:\n  {module.EXAMPLE}"
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def _with_negatives_attached(words: list[str]) -> list[str]:
    """argparse would take a value such as -1,0 or -1e3 for an option."""
    joined = [words[0]]
    for word in words[1:]:
        if re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(\.?\d|inf)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _complain(message: object, status: int) -> int:
    print("motes:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status. With no `argv`, it is the whole program."""
    status = FAILED
    if argv is None:
        atexit.register(lambda: _leave(status))
    status = _run(list(sys.argv[1:] if argv is None else argv) or ["--help"])
    return status


def _leave(status: int) -> NoReturn:
    """Ends the process after the libraries' exit handlers, but before Python is dismantled.

    Arrow's threads may let go of a file's bytes late, and abort the process if Python is gone.
    """
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def _run(words: list[str]) -> int:
    try:
        arguments = _parser(words[0]).parse_args(_with_negatives_attached(words))
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except SystemExit:  # --help and --version
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except InputError as error:
        return _complain(error, BAD_INPUT)
    except OSError as error:
        return _complain(
            f"{error.filename}: {error.strerror}" if error.filename else error, BAD_INPUT
        )
    except (motes.Infeasible, motes.DeviceError, MemoryError) as error:
        return _complain(str(error) or "out of memory", FAILED)
    except motes.InvalidArgument as error:
        return _complain(error, BAD_INPUT)
    return status
