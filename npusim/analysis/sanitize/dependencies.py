"""Finds missing dependencies: two tasks use the same bytes of GM, and nothing orders them."""

from collections.abc import Iterator, Sequence
from functools import partial

from npusim.analysis.sanitize.cache import SHARED_LINE, whole_line
from npusim.analysis.sanitize.clocks import Agent, Stamp
from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.history import History
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import UNKNOWN_INDICES, Verdict, action, labelled
from npusim.analysis.sanitize.task_order import TaskOrder
from npusim.base.finding import Finding
from npusim.core.access import Access, AccessKind, describe_bytes
from npusim.core.sync import CACHE_LINE

_UNORDERED = Verdict("error", "no dependency orders the two tasks", "give each task its own bytes")
_MAY_OVERLAP = Verdict("warning", f"{_UNORDERED.reason}; {UNKNOWN_INDICES}", "run with values")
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
        self._dirty_lines = History()
        """The whole cache lines that scalar stores have written to."""

    def check(self, new: OpAccess, stamp: Stamp, position: int) -> None:
        """Report the unordered accesses of other tasks that clash with one, and then record it."""
        access = new.access
        for old, source, shared in self._unordered(
            self._clashing(access), access, new.agent, polls=new.polling
        ):
            kinds = old.access.kind, access.kind
            if not (
                old.polling or new.polling or (old.scalar and new.scalar and "atomic" in kinds)
            ):
                is_unsure = old.access.whole_table or access.whole_table
                self._report(old, new, shared, _MAY_OVERLAP if is_unsure else _UNORDERED)
            elif new.polling:
                new.agent.acquire(source)
        self._file(self._histories[access.kind], new, stamp, position)
        if access.cached and access.kind == "write":
            line = new._replace(access=whole_line(access, access.address // CACHE_LINE))
            for old, _, shared in self._unordered([self._dirty_lines], line.access, new.agent):
                self._report(old, new, shared, SHARED_LINE)
            self._file(self._dirty_lines, line, stamp, position)

    def observe(self, watched: Access, agent: Agent) -> None:
        """Order a poll after the writes of other tasks that it has seen."""
        for _, source, _ in self._unordered(self._clashing(watched), watched, agent, polls=True):
            agent.acquire(source)

    def _report(
        self, old: OpAccess, new: OpAccess, shared: tuple[int, int], verdict: Verdict
    ) -> None:
        word = partial(_missing, old, new, shared, verdict)
        self._log.add("race", verdict.severity, (old.location, new.location), new.serial, word)

    def _clashing(self, access: Access) -> list[History]:
        return [self._histories[kind] for kind in _CLASHES[access.kind]]

    def _file(self, history: History, new: OpAccess, stamp: Stamp, position: int) -> None:
        core = new.agent.core
        _, chain, epoch = self.order.places[core.launch]
        series = core.launch, core.block, core.index, position
        history.add(new._replace(agent=chain, source=stamp), Stamp(chain, epoch, {}), series)

    def _unordered(
        self, histories: Sequence[History], access: Access, agent: Agent, *, polls: bool = False
    ) -> Iterator[tuple[OpAccess, Stamp, tuple[int, int]]]:
        """Yield clashing accesses that neither a dependency nor a flag in memory puts first."""
        places = self.order.places
        place = places[agent.core.launch]
        for history in histories:
            found = history.conflicts(access, place.past.clock, place.chain, every=polls)
            for old, filed, shared in found:
                assert old.source is not None
                heard_from = (places[other.core.launch] for other in agent.clock)
                earlier = places[filed.epoch - 1]
                if not (agent.knows(old.source) or any(p.is_after(earlier) for p in heard_from)):
                    yield old._replace(agent=old.source.agent), old.source, shared


def _missing(old: OpAccess, new: OpAccess, shared: tuple[int, int], verdict: Verdict) -> Finding:
    first, second = sorted((old, new), key=lambda each: each.agent.core.launch)
    earlier, later = first.agent.core.task, second.agent.core.task
    message = (
        f"{later} ({second.location.in_file}) {action(second)} while "
        f"{earlier} ({first.location.in_file}) {action(first)}, "
        f"at {describe_bytes(new.access.space, *shared)}: {verdict.reason}"
    )
    hint = f"make {later} depend on {earlier}, or {verdict.fix}"
    return Finding("race", verdict.severity, message, (labelled(second), labelled(first)), hint)
