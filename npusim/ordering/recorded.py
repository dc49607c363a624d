"""The observer that keeps each core's ops from a functional run, in program order."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from npusim.analysis.sanitize.races import keeps_order
from npusim.base.errors import LimitError
from npusim.core.access import Access
from npusim.core.observer import Notes, Observer
from npusim.core.op import Core, Op, Site, Trip
from npusim.core.sync import Barrier, CacheFlush, Claim, Fence, Poll, Signal, SyncCore, Update, Wait
from npusim.core.work.aicore import Transfer
from npusim.ordering.outline import BUFFER, Key, position

MAX_EVENTS = 2_000_000
"""The most ops in one recorded run."""

Action = Literal["work", "claim", "set", "wait", "barrier", "fence", "send", "take", "idle"]
"""What an op does. `set` and `wait` stay inside a core; `send` and `take` involve another."""
FlagKey = tuple[str, str, int]
"""A flag's source pipe, target pipe and id."""


class Event(NamedTuple):
    """One op that a core has run."""

    key: Key
    site: Site
    trip: Trip | None
    steps: int
    """The core's count of scalar instructions, which the ops of one instruction share."""
    serial: int
    """The op's place in an order of all cores' ops in which each wait follows its signals."""
    unit: str
    action: Action
    footprint: Sequence[Access] = ()
    keeps_order: bool = False
    flag: FlagKey | None = None
    after: tuple[int, ...] = ()
    """The serials of the ops that it follows by other means than its core's flags."""


class Recorder(Observer):
    """Keeps the events of each cube and vector core."""

    def __init__(self, limit: int = MAX_EVENTS) -> None:
        self.events: dict[Core, list[Event]] = defaultdict(list)
        self.hidden_flags: set[FlagKey] = set()
        """The flags that the device library uses inside ops that issue no set for them."""
        self.polls = False
        """Whether any core waits for a signal in memory."""
        self._limit = limit
        self._serial = 0
        self._serials: Notes[int] = Notes()

    def finished(self, op: Op) -> None:
        self._serial += 1
        if self._serial > self._limit:
            message = f"the run has more than {self._limit} ops, which is the limit for a repair"
            raise LimitError(message, hint="give smaller arguments, or fewer --blocks")
        self._serials[op] = self._serial
        action, flag, earlier = _describe(op)
        self.polls |= isinstance(op, Poll | Update)
        site, core = op.site, op.core
        self.events[core].append(
            Event(
                tuple([position(each.location) for each in (*core.calls, site)]),
                site,
                op.trip,
                core.steps,
                self._serial,
                op.unit,
                action,
                op.footprint() if action in ("work", "claim", "send") else (),
                keeps_order(op.work),
                flag,
                tuple(filter(None, map(self._serials.get, earlier))) if earlier else (),
            )
        )

    def retired(self, core: Core) -> None:
        for counter in core.counters if isinstance(core, SyncCore) else ():
            if counter.kind == "flag" and not (counter.sets or counter.tickets):
                self.hidden_flags.add(counter.key)  # type: ignore[arg-type]


def _describe(op: Op) -> tuple[Action, FlagKey | None, Sequence[Op]]:
    """Say what an op does, to which flag, and after which other ops."""
    if isinstance(op, Signal | Wait):
        is_wait = isinstance(op, Wait)
        counter = op.counter if isinstance(op, Wait) else next(iter(op.targets), None)
        if counter and counter.local:
            key = counter.key if counter.kind == "flag" else (*BUFFER, *counter.key)
            return "wait" if is_wait else "set", key, ()  # type: ignore[return-value]
        return ("take", None, op.signals) if isinstance(op, Wait) else ("send", None, ())
    if isinstance(op, Barrier | Fence | Claim):
        return _ACTIONS[type(op)], None, ()
    if isinstance(op, Poll):
        return "take", None, ()
    if op.essential or isinstance(op, CacheFlush):
        return "send", None, op.after
    is_prefetch = isinstance(op.work, Transfer) and op.work.target == "l2"
    return "idle" if is_prefetch else "work", None, op.after


_ACTIONS: dict[type[Op], Action] = {Barrier: "barrier", Fence: "fence", Claim: "claim"}
