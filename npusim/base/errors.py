"""Every exception that npusim raises. Each carries findings and the command's exit code."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from enum import IntEnum
from pathlib import PurePath
from typing import Self

from npusim.base.finding import KINDS, Finding, Kind
from npusim.base.location import Location


class ExitCode(IntEnum):
    """What the `npusim` command returns."""

    CLEAN = 0
    WRONG = 1
    USAGE = 2
    DEADLOCK = 3
    UNSUPPORTED = 4


class Error(Exception):
    """The base of all npusim's exceptions."""

    kind: Kind = "invalid"
    exit_code = ExitCode.WRONG

    def __init__(
        self,
        message: str,
        *locations: Location,
        kind: Kind | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.findings = [Finding(kind or self.kind, "error", message, locations, hint)]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Self:
        """An error that carries findings made elsewhere."""
        error = cls("")
        error.findings = list(findings)
        return error

    def at(self, location: Location) -> Self:
        """Give a place to the findings that were raised by code that knew none."""
        self.findings = [
            finding if finding.locations else replace(finding, locations=(location,))
            for finding in self.findings
        ]
        return self

    def __str__(self) -> str:
        return "\n".join(str(f) for f in self.findings if f.severity == "error")


class InputError(Error):
    """A file cannot be read, or the request makes no sense."""

    kind = "input"
    exit_code = ExitCode.USAGE


class UnexpectedError(InputError):
    """npusim failed in a way that no check foresaw. Each is a missing check, or a bug in npusim."""

    @classmethod
    def outside_any_op(cls, cause: Exception) -> Self:
        """Describe an exception that no op can be the reason for, with the line that raised it."""
        from traceback import extract_tb

        frame = extract_tb(cause.__traceback__)[-1]
        place = f"{PurePath(frame.filename).name}:{frame.lineno}"
        hint = "this is a bug in npusim, and says nothing about the kernel"
        return cls(f"npusim failed: {cause!r} in {frame.name} at {place}", hint=hint)


class UnsupportedError(Error):
    """The kernel may well be right, but it uses something that npusim does not model."""

    kind = "unsupported"
    exit_code = ExitCode.UNSUPPORTED


class LimitError(Error):
    """The input or the run exceeds a stated limit."""

    kind = "limit"
    exit_code = ExitCode.UNSUPPORTED

    @classmethod
    def out_of_memory(cls, cause: MemoryError) -> Self:
        """The limit is the host's."""
        return cls("this host has too little memory for the job", hint=str(cause) or None)


class KernelError(Error):
    """The kernel is wrong. Raised while it runs, this ends the run with status `fault`."""


class DeadlockError(KernelError):
    """Nothing can move."""

    kind = "deadlock"
    exit_code = ExitCode.DEADLOCK


def exit_code_of(findings: Iterable[Finding]) -> ExitCode:
    """The code for the errors among findings: a wrong kernel, else bad input, else a limit."""
    refusals: list[type[Error]] = [InputError, UnsupportedError, LimitError]
    codes = {each.kind: each.exit_code for each in refusals}
    errors = [finding for finding in findings if finding.severity == "error"]
    return min((codes.get(each.kind, ExitCode.WRONG) for each in errors), default=ExitCode.CLEAN)


def kind_named(name: str) -> Kind:
    """A user's name for a kind of finding, in any letter case."""
    for kind in KINDS:
        if kind == name.lower().replace("_", "-"):
            return kind
    hint = suggestion(name.lower(), KINDS) or f"the kinds are {', '.join(KINDS)}"
    raise InputError(f"there is no kind of finding named '{name}'", hint=hint)


def suggestion(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the known word closest to a misspelt one."""
    close = get_close_matches(word[:200], list(known), n=1)
    return f"did you mean '{close[0]}'?" if close else None
