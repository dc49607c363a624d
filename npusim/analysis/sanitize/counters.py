"""Flags that are set twice or left raised, and counters that overflow."""

from npusim.analysis.sanitize.ledger import Ledger
from npusim.analysis.wording import iteration, plural
from npusim.core.finding import Finding
from npusim.core.sync import Counter, Signal, Wait


class CounterChecks:
    """Follows the counters of one block."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._newest: dict[Counter, Signal | Wait] = {}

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
                hint = "the sender is too far ahead; make it wait for an answer now and then"
                where = signal.site.location.labelled(f"set by {signal.core.name}")
                self._ledger.record(Finding("invalid", "error", message, (where,), hint))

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
    hint = "a flag is one bit; wait for it between the two sets, or use another event id"
    return Finding("invalid", "error", message, places, hint)


def _leftover(counter: Counter, surplus: int) -> tuple[str, str]:
    if counter.kind == "buffer":
        return f"{counter.name} is still held when the kernel ends", "release it with pto.rls_buf"
    if counter.kind == "queue":
        unread = plural(surplus, "tile")
        return f"{counter.core.name} ends with {unread} left in {counter.name}", "pop each push"
    state = "is still raised" if counter.kind == "flag" else f"still holds {surplus}"
    hint = "it would release a wait of the next kernel early; wait for it before returning"
    return f"{counter.name} {state} when {counter.core.name} ends", hint
