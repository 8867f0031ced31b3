"""A file appears whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def whole_file(path: str) -> Iterator[IO[bytes]]:
    target = Path(path).resolve()
    partial = target.with_name(f".motes-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot be written: {error.strerror or error}", path) from error
    finally:
        partial.unlink(missing_ok=True)
