"""Finds flags that are set twice or left raised, and counters that overflow or change mode."""

from collections.abc import Iterable
from typing import NamedTuple

from npusim.analysis.sanitize.clocks import Clock, Stamp
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.wording import ONE_BIT
from npusim.base.finding import Finding, Severity
from npusim.base.text import plural
from npusim.core.op import SCALAR, Core, iteration
from npusim.core.sync import Counter, Hold, Signal, SyncCore, Wait


class _Take(NamedTuple):
    """A wait that has ended."""

    end: Stamp
    signal: Signal
    """The last of the signals that made the wait's token."""

    def is_unknown_to(self, clock: Clock) -> bool:
        return clock.get(self.end.agent, 0) < self.end.epoch


class CounterChecks:
    """Checks the flags, buffer ids and cross-core counters of one block."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self._last_sets: dict[Counter, Signal] = {}
        self._doubled: dict[Counter, Finding] = {}
        """Each flag's first double set. The spare set makes every later one look doubled too."""
        self._takes: dict[tuple[Counter, int], _Take] = {}
        """The latest waits on each counter that can overflow, by ticket."""

    def set_issued(self, signal: Signal) -> None:
        """Report a flag that is set twice in program order. A producer may run ahead in time."""
        for counter in signal.targets:
            if counter.kind == "flag" and counter.sets > counter.tickets + 1:
                if counter not in self._doubled:
                    self._doubled[counter] = _doubled(counter, self._last_sets[counter], signal)
                self._log.record(self._doubled[counter])
            self._last_sets[counter] = signal

    def sent(self, signal: Signal) -> None:
        """Report each counter that a signal has raised past its limit."""
        for counter in signal.targets:
            if counter.limit is not None and len(counter.tokens) > counter.limit:
                message = f"{counter.name} of {counter.core.name} passes {counter.limit}"
                self._log.record(_overflow(signal, "error", message))

    def taken(self, wait: Wait, end: Stamp, known: Clock) -> None:
        """Warn if a wait's counter could overflow, or be set in two modes, under another schedule.

        A token is sure to fit only if its senders knew that enough others had been taken.
        """
        counter, limit, signal = wait.counter, wait.counter.limit or 0, wait.signals[-1]
        self._takes[counter, wait.ticket] = _Take(end, signal)
        oldest = self._takes.pop((counter, wait.ticket - limit), None)
        if oldest and oldest.is_unknown_to(known):
            message = f"{counter.name} passes {limit} if {counter.core.name} falls behind"
            self._log.record(_overflow(signal, "warning", message))
        last = self._takes.get((counter, wait.ticket - 1))
        if last and _differ_in_mode(last.signal, signal) and last.is_unknown_to(known):
            self._log.record(_changed_mode(counter, last.signal, signal))

    def close(self, cores: Iterable[Core]) -> None:
        """Report what a block that has ended still holds or has left raised."""
        for core in cores:
            for counter in core.counters if isinstance(core, SyncCore) else ():
                for hold in counter.holds:
                    self._log.record(_unreleased(counter, hold))
        for counter, signal in self._last_sets.items():
            if len(counter.tokens) > counter.initial and counter.kind != "credit":
                self._log.record(_leftover(counter, signal))


def _doubled(counter: Counter, first: Signal, second: Signal) -> Finding:
    message = f"{counter.name} is set twice with no wait between"
    places = (
        second.site.location.labelled(f"set again{iteration(second.trip)}"),
        first.site.location.labelled(f"set{iteration(first.trip)}"),
    )
    return Finding("invalid", "error", message, places, ONE_BIT)


def _overflow(signal: Signal, severity: Severity, message: str) -> Finding:
    where = signal.site.location.labelled(f"set by {signal.core.name}")
    hint = "the sender is too far ahead; make it wait for an answer now and then"
    return Finding("invalid", severity, message, (where,), hint)


def _differ_in_mode(one: Signal, other: Signal) -> bool:
    """Whether two signals use different cross-core modes, each of which has its own meeting.

    Signals from S do not count: only a barrier sends them, and its ids are known.
    """
    return one.meeting is not other.meeting and SCALAR not in (one.unit, other.unit)


def _changed_mode(counter: Counter, first: Signal, second: Signal) -> Finding:
    message = f"{counter.name} of {counter.core.name} can be set in two modes at once"
    places = tuple(
        each.site.location.labelled(f"set by {each.core.name}") for each in (second, first)
    )
    hint = "use another id, or wait for the sets of one mode before the other starts"
    return Finding("invalid", "warning", message, places, hint)


def _unreleased(counter: Counter, hold: Hold) -> Finding:
    core = counter.core.name
    places = (hold.site.location.labelled(f"{hold.unit} of {core}"),)
    if counter.kind == "buffer":
        message = f"{counter.name} is still held when {core} ends"
        return Finding("leftover-flag", "warning", message, places, "release it with pto.rls_buf")
    message = f"{core} ends without freeing this entry of {counter.name}"
    hint = "add its pto.tfree: on a device the producer may wait for it, even after its last push"
    return Finding("unfreed-slot", "warning", message, places, hint)


def _leftover(counter: Counter, signal: Signal) -> Finding:
    core, surplus = counter.core.name, len(counter.tokens)
    if counter.kind == "queue":
        message = f"{core} ends with {plural(surplus, 'tile')} left in {counter.name}"
        hint = "pop each push"
    else:
        state = "is still raised" if counter.kind == "flag" else f"still holds {surplus}"
        message = f"{counter.name} {state} when {core} ends"
        hint = "it would release a wait of the next kernel early; wait for it before returning"
    where = signal.site.location.labelled(f"{signal.unit} of {signal.core.name}")
    return Finding("leftover-flag", "warning", message, (where,), hint)
