"""The bytes and the text of a file or of standard input."""

import gzip
import io
import mmap
import sys
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import numpy as np
import pyarrow as pa

from motes.files.errors import InputError

Bytes: TypeAlias = bytes | mmap.mmap

STANDARD_STREAM = "-"

_GZIP_MAGIC = b"\x1f\x8b"
# A table has too few letters to tell one code page from another, so only one is on offer.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# Measured numbers shrink less than tenfold in any format, and a run of one row about 1000-fold.
_MOST_GROWTH = 100
_FREE_GROWTH_BYTES = 2**26
# Each column costs time and memory, even with no rows.
MOST_COLUMNS = 50_000


class Source:
    """One input, unzipped. Readers add to `notes` whatever they skip or interpret."""

    def __init__(self, path: str) -> None:
        piped = path == STANDARD_STREAM
        self.name = "standard input" if piped else path
        self.suffix = Path(path.lower().removesuffix(".gz")).suffix
        self.notes: list[str] = []
        self.data: Bytes = sys.stdin.buffer.read() if piped else _content(Path(path))
        if self.starts_with(_GZIP_MAGIC):
            try:
                self.data = self._unzipped()
            except (OSError, EOFError, zlib.error) as error:
                raise self.error(f"damaged gzip data ({error})") from error
        if not self.data:
            raise self.error("the file is empty")

    def starts_with(self, magic: bytes) -> bool:
        return self.data[: len(magic)] == magic

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if line is None else f', line {line}'}: {cause}")

    def limit_growth(self, size: int, subject: str, remedy: str, read: int | None = None) -> None:
        """Refuses to make `size` bytes out of far fewer: those `read` so far, or else all."""
        if size > max(_FREE_GROWTH_BYTES, _MOST_GROWTH * (read or len(self.data))):
            limit = f"{_FREE_GROWTH_BYTES // 2**20} MiB and {_MOST_GROWTH} times the file's size"
            raise self.error(f"{subject} would take over {limit}; {remedy}")

    def limit_shape(self, shape: tuple[int, ...]) -> None:
        """A sparse or empty matrix may claim any size, and each row and column needs an index."""
        claim = " × ".join(f"{size:,}" for size in shape)
        self.limit_growth(8 * sum(shape), f"a size of {claim}", "is its header right?")

    def limit_columns(self, count: int) -> None:
        if count > MOST_COLUMNS:
            raise self.error(
                f"it has {count:,} columns, and a table may have {MOST_COLUMNS:,}; "
                "give points as rows, and wider costs as .npy"
            )

    def _unzipped(self) -> bytes:
        packed, unpacked = pa.BufferReader(self.data), io.BytesIO()
        with gzip.GzipFile(fileobj=packed) as stream:
            while unpacked.write(stream.read(2**20)):
                self.limit_growth(unpacked.tell(), "its content", "unzip it first", packed.tell())
        return unpacked.getvalue()

    @cached_property
    def text(self) -> Bytes:
        """The content as UTF-8."""
        # ASCII is UTF-8 already, and decoding it would take longer than parsing it.
        if np.frombuffer(self.data, np.int8).min() > 0:
            return self.data
        matches = charset_normalizer.from_bytes(self.data[:], cp_isolation=_ENCODINGS, threshold=1)
        # Their ranking suits prose, and may put garbled Windows-1252 above sound UTF-8.
        match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
        if match is None:
            raise self.error("not text in UTF-8, UTF-16 or Windows-1252, nor .npy or Parquet")
        if match.encoding == "cp1252":
            self.notes.append("read as Windows-1252")
        return str(match).encode()


def _content(path: Path) -> Bytes:
    with path.open("rb") as file:
        if path.is_file() and path.stat().st_size:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return file.read()


def lines_of(text: Bytes) -> Iterator[str]:
    """Each line with its own line end, of whichever kind, without a copy of the whole."""
    return io.TextIOWrapper(pa.BufferReader(text), encoding="utf-8", newline="")
