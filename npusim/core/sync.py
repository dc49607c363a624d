"""Synchronisation in one shape: signals post tokens to counters, and waits take them in order."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from npusim.core.access import Access
from npusim.core.op import SCALAR, Core, Op, Site, Trip
from npusim.core.task import Operand
from npusim.core.work.aicore import Duration, Work

CounterKind = Literal["flag", "buffer", "cross-core", "queue", "credit"]
"""The kinds of counter. A `queue` counts a pipe's entries, and a `credit` its free slots."""

EVENT_IDS = 8
"""How many flags an AICore has from any one pipe to another."""
CACHE_LINE = 64
"""Bytes in a line of the AICore's scalar cache."""
SLOT = "a slot of "
"""The start of the name that footprints give to the bytes that a push fills in another core."""


class Peer(NamedTuple):
    """A core that others count on, whether or not it ever starts."""

    name: str
    block: int


class Hold(NamedTuple):
    """A buffer id or a pipe's slot that a unit has taken."""

    site: Site
    unit: str
    blocks: bool = True
    """Whether it waited for its turn when it was taken. If not, its release will."""


class SyncCore(Core):
    """A core that waits on counters."""

    @cached_property
    def counters(self) -> list["Counter"]:
        """The counters that the core has used so far."""
        return []

    def may_spin(self, trip: Trip, op: Op) -> bool:
        """Whether an op's reads in a loop may be polling, as they can decide when it ends."""
        return False


class Counter:
    """A pipe flag, a buffer id, a cross-core counter or the credits of a queue."""

    def __init__(
        self,
        kind: CounterKind,
        core: SyncCore,
        key: tuple[str | int, ...],
        name: str,
        *,
        initial: int = 0,
        capacity: int | None = None,
        limit: int | None = None,
        senders: Sequence[Core] = (),
    ) -> None:
        self.kind = kind
        self.core = core
        """The core that waits on the counter."""
        self.key = key
        """What tells the counter from the core's others, such as (source pipe, target pipe, id)."""
        self.name = name
        self.local = kind in ("flag", "buffer")
        """Whether the counter only orders one core's pipes, which program order does by itself."""
        self.initial = initial
        self.capacity = capacity
        """The number of untaken tokens at which a further signal stalls its pipe."""
        self.limit = limit
        """The most untaken tokens that the hardware can count. More are an error."""
        self.senders = senders
        """The other cores that normally signal the counter."""
        self.sets = 0
        """How many signals have been issued, whether or not they have taken effect."""
        self.tickets = 0
        """How many waits have been issued."""
        self.posted = initial
        self.taken = 0
        self.tokens: dict[int, tuple[Signal, ...]] = dict.fromkeys(range(initial), ())
        """The untaken tokens by ticket, each as the signals that made it."""
        self.last_set: Signal | None = None
        self.last_taker: Wait | None = None
        self.holds: list[Hold] = []
        """The gets of a buffer id, or the pops of a queue, that the program has not released."""
        core.counters.append(self)

    def post(self, signals: tuple["Signal", ...]) -> None:
        """Add one token, made by these signals."""
        self.tokens[self.posted] = signals
        self.posted += 1

    def __repr__(self) -> str:
        return self.name


class Meeting:
    """Holds signals back until enough different cores have sent one each."""

    def __init__(self, expected: Sequence[Peer], quorum: int | None = None) -> None:
        self.expected = expected
        self.quorum = quorum or len(expected)
        self.arrivals: dict[Core, list[Signal]] = {}

    def arrive(self, signal: "Signal") -> tuple["Signal", ...]:
        """Add a signal, and return the signals that it releases: none, or one from each core."""
        self.arrivals.setdefault(signal.core, []).append(signal)
        if len(self.arrivals) < self.quorum:
            return ()
        released = tuple(signals.pop(0) for signals in self.arrivals.values())
        for each in released:
            each.company = released
        self.arrivals = {core: rest for core, rest in self.arrivals.items() if rest}
        return released


class Signal(Op):
    """Posts a token to each target once its unit's earlier work is done, and any meeting is met."""

    company: tuple["Signal", ...] = ()
    """The signals that this one's meeting released together, once it has been met."""

    def __init__(
        self, site: Site, unit: str, targets: Sequence[Counter], meeting: Meeting | None = None
    ) -> None:
        self.site = site
        self.unit = unit
        self.targets = targets
        self.meeting = meeting
        for target in targets:
            target.sets += 1
            target.last_set = self

    def send(self) -> Sequence[Counter]:
        """Take effect, and return the counters that gained a token."""
        signals: tuple[Signal, ...] = (self,)
        targets = self.targets
        if self.meeting is not None:
            signals = self.meeting.arrive(self)
            targets = list(dict.fromkeys(target for each in signals for target in each.targets))
        for target in targets:
            target.post(signals)
        return targets

    def detail(self) -> str:
        return self.targets[0].name if self.targets else ""


class Wait(Op):
    """Blocks its unit for a token. A counter's n-th wait in program order takes its n-th token."""

    signals: tuple[Signal, ...] = ()
    """The signals whose token this wait took."""

    def __init__(self, site: Site, unit: str, counter: Counter) -> None:
        self.site = site
        self.unit = unit
        self.counter = counter
        self.ticket = counter.tickets
        self.sets_before = counter.sets
        """How many signals had been issued when this wait was."""
        counter.tickets += 1

    def take(self) -> bool:
        """Take this wait's token if it has been posted, and return whether it had."""
        counter = self.counter
        signals = counter.tokens.pop(self.ticket, None)
        if signals is None:
            return False
        counter.taken += 1
        counter.last_taker = self
        self.signals = signals
        return True

    def detail(self) -> str:
        return self.counter.name


class Barrier(Op):
    """Ends a unit's earlier work before its later work starts.

    On `SCALAR`, it ends every unit's.
    """


class Poll(Op):
    """The scalar unit spins until memory satisfies a condition, and so acquires what it watched."""

    describe: Callable[[], str] | None = None
    """A function that says what memory holds now, for a deadlock report."""

    def __init__(
        self,
        site: Site,
        ready: Callable[[], bool],
        awaited: str,
        watched: Sequence[Access] = (),
        *,
        accepts: Callable[[int], bool] | None = None,
        arrival: Signal | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(site, SCALAR)
        self.ready = ready
        self.awaited = awaited
        """The condition in words, to follow "waits for" in a deadlock report."""
        self.watched = watched
        self.accepts = accepts
        """The condition on each watched signal word, which tells which `Update`s were needed."""
        self.arrival = arrival
        """This core's signal to the meeting, if the poll is part of a barrier made of memory."""
        self.remedy = remedy
        """Advice for a poll that never ends, where no missing write is to blame."""


class Update(Op):
    """The scalar unit changes a signal in memory atomically. That orders it after nothing."""

    essential = True
    replaced = 0
    """The value that the word held before the update. The stream is sent this too."""

    def __init__(
        self, site: Site, word: Operand, change: Callable[[int], int], work: Work | None = None
    ) -> None:
        super().__init__(site, SCALAR, work)
        self.word = word
        self.change = change

    def publish(self, staged: None) -> int:
        old = self.word.load()
        self.replaced = int(old)
        self.word.store(np.array(self.change(self.replaced)).astype(old.dtype))  # it wraps
        return self.replaced

    def footprint(self) -> Sequence[Access]:
        return self.word.accesses("atomic")


class Fence(Op):
    """Makes the scalar unit's earlier stores land before its later work."""

    def __init__(self, site: Site) -> None:
        super().__init__(site, SCALAR)


class CacheFlush(Op):
    """Writes back and drops the scalar cache's line at an address, or with None all of them."""

    def __init__(self, site: Site, address: int | None) -> None:
        super().__init__(site, SCALAR)
        self.address = address


class Claim(Op):
    """Takes no time and moves no data, but ideal sync orders it as if it made these accesses."""

    def __init__(self, site: Site, unit: str, accesses: Sequence[Access]) -> None:
        super().__init__(site, unit, Duration(0, 0))
        self.accesses = accesses

    def footprint(self) -> Sequence[Access]:
        return self.accesses
