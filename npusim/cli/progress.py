"""The progress bar of a long run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from npusim.core.launch import Progress
from npusim.core.observer import Monitor, Observer

QUIET_SECONDS = 1.0
"""How long a run lasts before its bar appears."""
REFRESH_SECONDS = 0.2


class _Bar(Monitor):
    """Looks at the run from a thread of its own, so that the run does nothing for it."""

    def __init__(self) -> None:
        self._ended = Event()
        self._thread: Thread | None = None

    def watch(self, look: Callable[[], Progress]) -> None:
        self._thread = Thread(target=self._show, args=(look,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join()

    def _show(self, look: Callable[[], Progress]) -> None:
        if self._ended.wait(QUIET_SECONDS):
            return
        from rich import progress
        from rich.console import Console

        columns = (progress.BarColumn(20), progress.TimeElapsedColumn(), "{task.description}")
        console = Console(file=sys.stderr)
        with progress.Progress(
            *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        ) as bar:
            task = bar.add_task("", total=None)
            while not self._ended.is_set():
                now = look()
                total = now.blocks if now.blocks_done else None  # until then, the bar pulses
                bar.update(task, description=str(now), completed=now.blocks_done, total=total)
                self._ended.wait(REFRESH_SECONDS)


@contextmanager
def progress_bar() -> Iterator[list[Observer]]:
    """Yield the observers that draw a bar on standard error: none, unless that is a terminal."""
    bar = _Bar()
    try:
        yield [bar] if sys.stderr.isatty() else []
    finally:
        bar.close()
