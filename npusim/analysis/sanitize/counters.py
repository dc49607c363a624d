"""Flags that are set twice or left raised, and counters that overflow."""

from npusim.analysis.sanitize.clocks import Clock, Stamp
from npusim.analysis.sanitize.ledger import Ledger
from npusim.analysis.wording import ONE_BIT, iteration, plural
from npusim.core.finding import Finding
from npusim.core.sync import Counter, Signal, Wait

_TOO_FAR_AHEAD = "the sender is too far ahead; make it wait for an answer now and then"


class CounterChecks:
    """Follows the counters of one block."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._newest: dict[Counter, Signal | Wait] = {}
        self._takes: dict[tuple[Counter, int], Stamp] = {}
        """The latest waits on each counter that can overflow, by ticket."""

    def set_issued(self, signal: Signal) -> None:
        """Judged by program order, so that a producer may run ahead in time."""
        for counter in signal.targets:
            previous = self._newest.get(counter)
            if previous and counter.kind == "flag" and counter.sets > counter.tickets + 1:
                self._ledger.record(_doubled(counter, previous, signal))
            self._newest[counter] = signal

    def wait_issued(self, wait: Wait) -> None:
        """A buffer id is what a wait leaves behind."""
        if wait.counter.kind == "buffer":
            self._newest[wait.counter] = wait

    def sent(self, signal: Signal) -> None:
        """Check the counters that a signal has raised."""
        for counter in signal.targets:
            if counter.limit is not None and len(counter.tokens) > counter.limit:
                message = f"{counter.name} of {counter.core.name} passes {counter.limit}"
                where = signal.site.location.labelled(f"set by {signal.core.name}")
                self._ledger.record(Finding("invalid", "error", message, (where,), _TOO_FAR_AHEAD))

    def taken(self, wait: Wait, end: Stamp, known: Clock) -> None:
        """A token is sure to fit only if its senders knew that enough others had been taken."""
        counter, limit = wait.counter, wait.counter.limit or 0
        self._takes[counter, wait.ticket] = end
        earlier = self._takes.pop((counter, wait.ticket - limit), None)
        if earlier and known.get(earlier.lane, 0) < earlier.epoch:
            signal = wait.signals[-1]
            message = f"{counter.name} passes {limit} if {counter.core.name} falls behind"
            where = signal.site.location.labelled(f"set by {signal.core.name}")
            self._ledger.record(Finding("invalid", "warning", message, (where,), _TOO_FAR_AHEAD))

    def close(self) -> None:
        """The block has ended."""
        for counter, op in self._newest.items():
            surplus = len(counter.tokens) - counter.initial
            if surplus and counter.kind != "credit":
                message, hint = _leftover(counter, surplus)
                where = op.site.location.labelled(f"{op.unit} of {op.core.name}")
                self._ledger.record(Finding("leftover-flag", "warning", message, (where,), hint))


def _doubled(counter: Counter, first: Signal | Wait, second: Signal) -> Finding:
    message = f"{counter.name} is set again with no wait since {first.site.location.brief}"
    places = (
        second.site.location.labelled(f"set again{iteration(second.trip)}"),
        first.site.location.labelled(f"set{iteration(first.trip)}"),
    )
    return Finding("invalid", "error", message, places, ONE_BIT)


def _leftover(counter: Counter, surplus: int) -> tuple[str, str]:
    if counter.kind == "buffer":
        return f"{counter.name} is still held when the kernel ends", "release it with pto.rls_buf"
    if counter.kind == "queue":
        unread = plural(surplus, "tile")
        return f"{counter.core.name} ends with {unread} left in {counter.name}", "pop each push"
    state = "is still raised" if counter.kind == "flag" else f"still holds {surplus}"
    hint = "it would release a wait of the next kernel early; wait for it before returning"
    return f"{counter.name} {state} when {counter.core.name} ends", hint
