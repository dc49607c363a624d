"""Finds missing dependencies: two tasks use the same bytes of GM, and nothing orders them."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePath

from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import action, labelled
from npusim.analysis.sanitize.task_order import TaskOrder
from npusim.base.finding import Finding
from npusim.core.access import Access, AccessKind, describe_bytes

_CLASHES: dict[AccessKind, tuple[AccessKind, ...]] = {
    "read": ("write", "atomic"),
    "write": ("write", "atomic", "read"),
    "atomic": ("write", "read"),
}


class Dependencies:
    """Keeps the GM accesses of all tasks, each filed under its task's chain."""

    def __init__(self, log: FindingLog) -> None:
        self.order = TaskOrder()
        self._log = log
        self._histories = {kind: History() for kind in _CLASHES}

    def check(self, new: OpAccess, stamp: Stamp, position: int) -> None:
        """Report the unordered accesses of other tasks that clash with one, and then record it."""
        access, core = new.access, new.agent.core
        for old, source, shared in self._unordered(access, new.agent, polls=new.polling):
            kinds = old.access.kind, access.kind
            if not (
                old.polling or new.polling or (old.scalar and new.scalar and "atomic" in kinds)
            ):
                word = partial(_missing, old, new, shared)
                self._log.add("race", "error", (old.location, new.location), new.serial, word)
            elif new.polling:
                new.agent.acquire(source)
        place = self.order.places[core.launch]
        filed = new._replace(agent=place.chain, source=stamp)
        series = core.launch, core.block, core.index, position
        self._histories[access.kind].add(filed, Stamp(place.chain, place.epoch, {}), series)

    def observe(self, watched: Access, agent: Agent) -> None:
        """Order a poll after the writes of other tasks that it has seen."""
        for _, source, _ in self._unordered(watched, agent, polls=True):
            agent.acquire(source)

    def _unordered(
        self, access: Access, agent: Agent, *, polls: bool
    ) -> Iterator[tuple[OpAccess, Stamp, tuple[int, int]]]:
        """Yield clashing accesses that neither a dependency nor a flag in memory puts first."""
        places = self.order.places
        place = places[agent.core.launch]
        for kind in _CLASHES[access.kind]:
            found = self._histories[kind].conflicts(
                access, place.past.clock, place.chain, every=polls
            )
            for old, filed, shared in found:
                assert old.source is not None
                heard_from = (places[other.core.launch] for other in agent.clock)
                earlier = places[filed.epoch - 1]
                if not (agent.knows(old.source) or any(p.is_after(earlier) for p in heard_from)):
                    yield old._replace(agent=old.source.agent), old.source, shared


def _missing(old: OpAccess, new: OpAccess, shared: tuple[int, int]) -> Finding:
    first, second = sorted((old, new), key=lambda each: each.agent.core.launch)
    earlier, later = first.agent.core.task, second.agent.core.task
    message = (
        f"{later} ({_line(second)}) {action(second)} while {earlier} ({_line(first)}) "
        f"{action(first)}, at {describe_bytes(new.access.space, *shared)}: "
        "no dependency orders the two tasks"
    )
    hint = f"make {later} depend on {earlier}, or give each task its own bytes"
    return Finding("race", "error", message, (labelled(second), labelled(first)), hint)


def _line(op_access: OpAccess) -> str:
    where = op_access.location
    return f"{PurePath(where.path or '').name}:{where.line}"
