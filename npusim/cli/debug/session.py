"""What the commands share: the debugger, the terminal, and how a stop is shown."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from npusim.api.debug.debugger import Debugger
from npusim.api.debug.expressions import Expression
from npusim.api.debug.names import Subject
from npusim.api.debug.stop import Stop
from npusim.api.job import Prepared
from npusim.api.rerun import Rerun
from npusim.api.session import make_options
from npusim.base.errors import InputError, suggestion
from npusim.base.location import Location
from npusim.core.access import AddressSpace
from npusim.core.op import iteration
from npusim.core.result import Result
from npusim.report.terminal import Terminal
from npusim.report.values import value_lines

MAX_SOURCE = 160


class Command(NamedTuple):
    """A row of the table of commands."""

    names: str
    """Its name, and then its other names and short forms."""
    usage: str
    summary: str
    run: Callable[["Session", str], None]
    completes: Literal["names", "places", "cores", "topics", "commands"] | None = None
    repeats: bool = False
    """Whether an empty line runs it again."""

    @property
    def name(self) -> str:
        """Its first name."""
        return self.names.split()[0]


class Session:
    """One kernel at the prompt."""

    def __init__(
        self, prepared: Prepared, terminal: Terminal, inputs: Sequence[str | Path]
    ) -> None:
        self.prepared = prepared
        self.terminal = terminal
        self.inputs = inputs
        """The files that no command may overwrite."""
        first = Rerun(prepared.kernel, prepared.args, prepared.options)
        subject = Subject(prepared.kernel, prepared.args, make_options(prepared.options))
        self.listing = subject.listing
        self.debugger = Debugger(
            subject, lambda observers: prepared.run(observers=observers), first.restore
        )
        self.displays: dict[str, Expression] = {}
        self.listed: tuple[Location, int] | None = None
        """The place that `list` started from, and how many lines past it the next one starts."""
        self._heading = ""
        self._printed: dict[int, int] = {}
        """How many bytes of each launch's output have been shown."""

    def close(self) -> None:
        """End the run."""
        self.debugger.close()

    def say(self, *lines: str) -> None:
        """Print some lines."""
        for line in lines:
            self.terminal.line(line)

    def show_value(self, expression: Expression, **style: bool) -> None:
        """Print an expression's value at the chosen core's stop."""
        stop = self.debugger.stop
        value, variable = expression.value(stop), expression.variable(stop)
        if variable and variable.points_into and not (value.ndim or variable.load().ndim):
            self.say(f"{expression.text} = {spelled_address(*stop.names.start_of(variable))}")
            return
        format = variable.format if variable else None
        self.say(*value_lines(expression.text, value, format, **style))
        self.say(*stop.names.remarks(variable, value))

    def show_move(self, *, verdict: bool = True) -> None:
        """Say where a move has ended, and why there."""
        debugger = self.debugger
        self._show_output()
        if debugger.position is None and verdict:
            self._show_end()
        for point in debugger.hit:
            self.terminal.line((point.title, "bold"), f" {point}")
            if point.problem:
                self.terminal.findings(point.problem.findings)
        self.show_stop(always=bool(debugger.hit) or debugger.position is None)
        for point in debugger.hit:
            with suppress(InputError):  # It may have been written from another scope.
                if point.watched:
                    self.show_value(point.watched)
        for expression in self.displays.values():
            with suppress(InputError):
                self.show_value(expression)

    def _show_output(self) -> None:
        paused = self.debugger.paused
        for number, state in enumerate(paused.state.states if paused.last else ()):
            output = state.launch.output
            if text := output[self._printed.get(number, 0) :].decode(errors="replace"):
                self.say(text.removesuffix("\n"))
            self._printed[number] = len(output)

    def _show_end(self) -> None:
        debugger = self.debugger
        if (result := debugger.paused.result) is not None:
            self.terminal.result(
                _without_tables(result), sanitized=debugger.subject.options.sanitize
            )
            if result.status != "ok" and result.findings:
                debugger.stand_at(next(iter(result.findings[0].locations), None))
        elif debugger.failure:
            self.terminal.findings(debugger.failure.findings)
            debugger.stand_at(next(iter(debugger.failure.findings[0].locations), None))

    def show_stop(self, *, always: bool = True) -> None:
        """Print the chosen core's line, under its core and iteration if those have changed."""
        self.listed = None
        stop = self.debugger.latest(self.debugger.core)
        if stop is None:
            self.say(f"{self.debugger.core or 'the kernel'} is at no instruction")
            return
        heading = stop.core + iteration(stop.instruction.trip)
        if always or heading != self._heading:
            self.terminal.line((heading, "bold"))
        self._heading = heading
        cycle = "" if stop.cycle is None else f"  (cycle {stop.cycle:,})"
        when = "after " if stop.is_after else "before"
        self.terminal.line((f"{when} {label(stop.location)}", "blue"), "  ", source(stop), cycle)
        if stop.location.origin:
            self.terminal.line(("  from ", "blue"), stop.location.abridged().origin or "")


def _without_tables(result: Result) -> Result:
    return replace(result, output="", units=[], buffers=[], traffic=None, profile=None)


def label(location: Location) -> str:
    """Give a line's number, or an address with its symbol."""
    return str(location if location.pc is not None else location.line)


def source(stop: Stop) -> str:
    """Give an instruction's text on one line."""
    return shortened(" ".join((stop.location.abridged().text or stop.name).split()))


def shortened(text: str) -> str:
    """Cut a line of code that would fill the screen."""
    return text if len(text) <= MAX_SOURCE else f"{text[:MAX_SOURCE]}..."


def spelled_address(space: AddressSpace, address: int) -> str:
    """Write an address as `x` takes it, with the name of what lies there."""
    if space.on_chip:
        return f"{space.name}+{address:#x}"
    mapped = space.below(address)
    name = space.name_of(address) or (mapped and f"{mapped.name}+{address - mapped.base:#x}")
    return f"{address:#x}" + (f" <{name}>" if name and not name.startswith("0x") else "")


def count_of(text: str, what: str = "a count", least: int = 1) -> int:
    """Read a whole number, which is 1 if it is left out."""
    if text and not (text.isdecimal() and len(text) < 19 and int(text) >= least):
        raise InputError(f"{what} must be a number from {least}, not '{text}'")
    return int(text or 1)


def unique(word: str, known: Iterable[str], what: str) -> str:
    """Find the one known word that is, or starts with, what was typed."""
    known = list(known)
    fits = [word] if word in known else [each for each in known if each.startswith(word)]
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise InputError(f"'{word}' could be {' or '.join(fits)}")
    hint = suggestion(word, known) or f"there are {', '.join(each for each in known if each[2:])}"
    raise InputError(f"there is no {what} '{word}'", hint=hint)
