"""The prompt in a terminal: line editing, completion, history and Ctrl-C."""

import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

from npusim.api.debug.expressions import FUNCTIONS, STANDING
from npusim.base.errors import Error
from npusim.cli.debug.info import TOPICS
from npusim.cli.debug.session import Session
from npusim.cli.debug.shell import COMMANDS, PROMPT, Shell, find_command, split_command
from npusim.report.text import printable


class _LineDroppedError(Exception):
    """Ctrl-C at the prompt. A `KeyboardInterrupt` there is SIGTERM or SIGHUP, which end it."""


class _Words(Completer):
    """Completes a command, and then what that command takes."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterable[Completion]:
        line = document.text_before_cursor.lstrip()
        word, rest = split_command(line)
        kind: str | None = "commands"
        with suppress(Error):
            if word != line:
                kind = "names" if " if " in line else find_command(word).completes
                word = rest if kind == "cores" else re.split(r"[^\w%#.$]", line)[-1]
            for each in sorted(self._candidates(kind)):
                is_start = each.startswith((word, f"%{word}"))
                if is_start and printable(each) == each:
                    yield Completion(each, -len(word))

    def _candidates(self, kind: str | None) -> set[str]:
        debugger, listing = self._session.debugger, self._session.listing
        match kind:
            case "commands":
                return {each.name for each in COMMANDS}
            case "topics":
                return set(TOPICS)
            case "cores":
                return {core.name for core in debugger.cores}
            case "places":
                return {*listing.labels(), "after"}
            case "names":
                return {*debugger.stop.names.all(), *listing.values(), *FUNCTIONS, *STANDING}
        return set()


def _history() -> History:
    """Keep the commands from one session to the next, if the user has a folder for that."""
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "npusim"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "debug_history").open("a").close()
    except (OSError, RuntimeError):
        return InMemoryHistory()
    return FileHistory(folder / "debug_history")


def interact(shell: Shell) -> None:
    """Read and run commands until `quit` or Ctrl-D. Ctrl-C stops only what is under way."""
    debugger, is_pressed = shell.session.debugger, False
    editor: PromptSession[str] = PromptSession(
        PROMPT,
        history=_history(),
        completer=_Words(shell.session),
        complete_style=CompleteStyle.READLINE_LIKE,
        output=create_output(always_prefer_tty=True),
        interrupt_exception=_LineDroppedError,
    )

    def on_ctrl_c(*_: object) -> None:
        nonlocal is_pressed
        if debugger.is_moving:
            debugger.halt()
        else:
            is_pressed = True
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        while not shell.has_quit:
            try:
                for line in editor.prompt().split("\n"):  # several, if they were pasted
                    if not shell.has_quit:
                        shell.run(line)
            except _LineDroppedError:
                pass
            except EOFError:
                return
            except KeyboardInterrupt:
                if not is_pressed:
                    raise
                is_pressed = False
                shell.session.say("Interrupted.")
    finally:
        signal.signal(signal.SIGINT, usual)
