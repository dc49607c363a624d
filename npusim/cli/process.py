"""What a command needs of its process: streams that take any text, and an orderly stop."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from npusim.base.errors import InputError


class _Pipe(io.FileIO):
    """Drops its output once the reader has left, so that files and the exit code still follow."""

    _failed = False

    def write(self, data: Any) -> int:
        if not self._failed:
            try:
                return super().write(data)
            except OSError as why:
                self._failed = True
                if not isinstance(why, BrokenPipeError):
                    raise InputError(f"cannot write the output: {why.strerror}") from None
        return len(data)


def _tolerant(stream: TextIO | None) -> TextIO:
    if stream is None:  # the shell closed it
        return io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    if not any(stream is own for own in (sys.__stdout__, sys.__stderr__)):
        return stream
    if stream.isatty() and isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
        return stream
    stream.flush()
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    is_log = stream is sys.__stderr__
    return io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=is_log)


def _hang_up(number: int, _frame: object) -> None:
    """Stop once. The shell and the terminal both send SIGHUP, and the second would cut tidying."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def prepared_process() -> Iterator[None]:
    """Set up the process so that no closed pipe or narrow encoding stops the block.

    SIGTERM and SIGHUP also act as Ctrl-C does while the block runs, unless `nohup` is in force.
    """
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(_tolerant(sys.stdout)))
        stack.enter_context(redirect_stderr(_tolerant(sys.stderr)))
        if threading.current_thread() is threading.main_thread():
            handlers: dict[int, Any] = {signal.SIGTERM: signal.default_int_handler}
            if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
                handlers[signal.SIGHUP] = _hang_up
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
