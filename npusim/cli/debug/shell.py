"""Reads a line as a command, and runs it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from npusim.api.debug.debugger import HaltedError
from npusim.base.errors import Error, InputError, LimitError, UnexpectedError
from npusim.base.finding import Table
from npusim.base.location import Location
from npusim.cli.debug import info, looking, moving, stopping, why
from npusim.cli.debug.session import Command, Session, unique
from npusim.core.blame import FAILURES

PROMPT = "(npusim) "


def _help(session: Session, text: str) -> None:
    if text:
        command = find_command(text)
        name, *others = command.names.split()
        session.say(f"{name} {command.usage}".rstrip(), f"  {command.summary}")
        session.say(*([f"  Also: {', '.join(others)}"] if others else []))
        return
    rows = tuple((", ".join(each.names.split()[:2]), each.summary) for each in COMMANDS)
    session.terminal.table(Table("", ("command", "does"), rows), indent=0)
    session.say("`help COMMAND` shows what a command takes.")


QUIT = Command("quit q exit", "", "Leave the debugger", lambda *_: None)
COMMANDS = (
    *moving.COMMANDS,
    *stopping.COMMANDS,
    *looking.COMMANDS,
    *why.COMMANDS,
    *info.COMMANDS,
    Command("help h ?", "[COMMAND]", "List the commands, or describe one", _help, "commands"),
    QUIT,
)


def find_command(word: str) -> Command:
    """Find a command by any of its names, or by the start of its first."""
    word = word.lower()
    named = {each.name: each for each in COMMANDS}
    exact = [each for each in COMMANDS if word in each.names.split()]
    return exact[0] if exact else named[unique(word, named, "command")]


def split_command(line: str) -> tuple[str, str]:
    """Split a line into a command's name and the rest, which may start with `/x`."""
    match = re.fullmatch(r"\s*([\w-]+|\S?)(.*)", line, re.DOTALL)
    assert match is not None
    return match[1], match[2].strip()


class Shell:
    """Runs commands on a session. A wrong one gets a message, and changes nothing."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.has_quit = False
        self.has_failed = False
        """Whether a command of a script was wrong."""
        self._again = ""

    def open(self, finding: str | None) -> None:
        """Go to the first instruction, or to a finding. What prevents any run is raised."""
        debugger = self.session.debugger
        debugger.start()
        if debugger.failure and not debugger.paused.last:
            raise debugger.failure
        if finding is None:
            self.session.show_move()
        else:
            moving.open_at_finding(self.session, finding)

    def run_script(self, lines: Iterable[str], name: str | None) -> None:
        """Run and echo each line, but for empty ones and comments."""
        for number, line in enumerate(() if self.has_quit else lines, 1):
            if (line := line.strip()) and not line.startswith("#"):
                self.session.terminal.line((PROMPT, "bold"), line)
                place = Location(path=name, line=number) if name else None
                self.has_failed |= not self.run(line, place)
                if self.has_quit:
                    return

    def run(self, line: str, place: Location | None = None) -> bool:
        """Run one line, and say whether it was right. An empty one repeats a move."""
        word, rest = split_command(re.sub(r"(^|\s)#.*", "", line.strip() or self._again))
        self._again = ""
        try:
            if word:
                self._execute(find_command(word), rest)
        except HaltedError:
            self.session.say("Interrupted.")
            self.session.show_move()
        except Error as error:
            findings = error.findings
            if place and isinstance(error, InputError):
                findings = [replace(each, locations=(place,)) for each in findings]
            self.session.terminal.findings(findings)
            return False
        return True

    def _execute(self, command: Command, rest: str) -> None:
        if rest and not command.usage:
            raise InputError(f"{command.name} takes nothing after it")
        if not rest and command.usage[:1] not in ("", "["):
            raise InputError(
                f"{command.name} needs an argument", hint=f"write {command.name} {command.usage}"
            )
        self.has_quit = command is QUIT
        try:
            command.run(self.session, rest)
        except MemoryError as why:
            raise LimitError.out_of_memory(why) from None
        except FAILURES as why:  # A bug in npusim need not cost the user the breakpoints.
            raise why if isinstance(why, Error) else UnexpectedError.outside_any_op(why) from None
        if command.repeats:
            self._again = command.name
