"""Synchronisation in one shape: signals post tokens to counters, and waits take them in order."""

from collections.abc import Callable, Sequence
from typing import Literal

from npusim.core.access import Access
from npusim.core.op import SCALAR, Core, Op, Site

CounterKind = Literal["flag", "buffer", "cross-core", "queue", "barrier"]


class Counter:
    """A pipe flag, a buffer id, a cross-core counter or the credits of a queue."""

    def __init__(
        self,
        kind: CounterKind,
        core: Core,
        key: tuple[str | int, ...],
        name: str,
        *,
        initial: int = 0,
        capacity: int | None = None,
    ) -> None:
        self.kind = kind
        self.core = core
        """The core that waits on it."""
        self.key = key
        """What tells it from the core's others, such as (source pipe, target pipe, id)."""
        self.name = name
        self.local = kind in ("flag", "buffer")
        """Whether it only orders one core's pipes, which program order does by itself."""
        self.initial = initial
        self.capacity = capacity
        """With this many tokens untaken, a further signal stalls its pipe."""
        self.posted = initial
        self.tickets = 0
        self.taken = 0
        self.tokens: dict[int, tuple[Signal, ...]] = dict.fromkeys(range(initial), ())
        """The untaken tokens by ticket, each as the signals that made it."""

    def post(self, signals: tuple["Signal", ...]) -> None:
        """Add one token."""
        self.tokens[self.posted] = signals
        self.posted += 1

    def __repr__(self) -> str:
        return self.name


class Meeting:
    """Holds signals back until enough different cores have sent one each."""

    def __init__(self, name: str, quorum: int, expected: Callable[[], Sequence[str]]) -> None:
        self.name = name
        self.quorum = quorum
        self.expected = expected
        """The names of the cores that should come, some of which may never have started."""
        self.arrivals: dict[Core, list[Signal]] = {}

    def arrive(self, signal: "Signal") -> tuple["Signal", ...]:
        """The signals that this one releases: none, or one from each core."""
        self.arrivals.setdefault(signal.core, []).append(signal)
        if len(self.arrivals) < self.quorum:
            return ()
        released = tuple(signals.pop(0) for signals in self.arrivals.values())
        self.arrivals = {core: rest for core, rest in self.arrivals.items() if rest}
        return released


class Signal(Op):
    """Posts a token to each target once its unit's earlier work is done, and any meeting is met."""

    def __init__(
        self, site: Site, unit: str, targets: Sequence[Counter], meeting: Meeting | None = None
    ) -> None:
        self.site = site
        self.unit = unit
        self.targets = targets
        self.meeting = meeting

    def send(self) -> Sequence[Counter]:
        """Take effect, and return the counters that gained a token."""
        if self.meeting is None:
            signals, targets = (self,), self.targets
        else:
            signals = self.meeting.arrive(self)
            targets = list(dict.fromkeys(target for each in signals for target in each.targets))
        for target in targets:
            target.post(signals)
        return targets


class Wait(Op):
    """Blocks its unit for a token. A counter's n-th wait in program order takes its n-th token."""

    signals: tuple[Signal, ...] = ()
    """The signals whose token it took."""

    def __init__(self, site: Site, unit: str, counter: Counter) -> None:
        self.site = site
        self.unit = unit
        self.counter = counter
        self.ticket = counter.tickets
        counter.tickets += 1

    def take(self) -> bool:
        """Take the token if it is there."""
        signals = self.counter.tokens.pop(self.ticket, None)
        if signals is None:
            return False
        self.counter.taken += 1
        self.signals = signals
        return True


class Barrier(Op):
    """Its unit's earlier work ends before its later work starts. On `SCALAR`, every unit's does."""


class Poll(Op):
    """The scalar unit spins until memory satisfies a condition, and so acquires what it watched."""

    def __init__(
        self, site: Site, ready: Callable[[], bool], awaited: str, watched: Sequence[Access] = ()
    ) -> None:
        super().__init__(site, SCALAR)
        self.ready = ready
        self.awaited = awaited
        """The condition in words, to follow "waits for" in a deadlock report."""
        self.watched = watched
