"""What the user can put right: a file, an option or a missing extra."""

from importlib.util import find_spec


class InputError(ValueError):
    """Its message is one line that says where the trouble is, and why."""


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}: pip install 'motes[{extra}]'")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
