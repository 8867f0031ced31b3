"""A progress bar that appears only on a terminal, and only once work has taken a second."""

import sys
import threading
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

PATIENCE_SECONDS = 1.0


class Progress:
    def __init__(self) -> None:
        self._stage = ""
        self._share: float | None = None
        self._live: Live | None = None
        self._timer = threading.Timer(PATIENCE_SECONDS, self._appear)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self, stage: str) -> None:
        self._stage, self._share = stage, None

    def report(self, share: float) -> None:
        self._share = share

    def close(self) -> None:
        self._timer.cancel()
        if self._timer.is_alive():
            self._timer.join()
        if self._live is not None:
            self._live.stop()

    def _appear(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._line,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start(refresh=True)

    def _line(self) -> "Table":
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        share = self._share
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=40)
        line = Table.grid(padding=(0, 1))
        line.add_row(self._stage, bar, "" if share is None else f"{share:.0%}")
        return line
