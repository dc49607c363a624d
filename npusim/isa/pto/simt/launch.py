"""A launch as the runner sees it: one op, led up to by more if its threads wait for other cores.

    a stretch of the launch, a `Poll` of the GM that it stalled on, ..., the launch's last stretch

A stretch runs at its start, and takes its stores back until its end.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.access import Access, describe_bytes
from npusim.core.observer import Detail
from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import Poll
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import as_lanes
from npusim.isa.pto.arith.locals import Local
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.simt import schedule
from npusim.isa.pto.simt.compiler import STEPS_PER_INSTRUCTION
from npusim.isa.pto.simt.schedule import Code, Stall, Stretch
from npusim.isa.pto.simt.threads import Dims, Registers, Threads, check_dims
from npusim.isa.pto.simt.undo_log import Cells
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.emit import Translator

Stores = list[tuple[Cells, Array]]
_LONGER, _SPARE_ISSUES = 4, 1000
"""A trial may issue so many times the real run's instructions, and so many more."""
_REMEDY = f"check that some core makes this write before it waits or ends; {schedule.ONE_WARP}"


class SimtFunction(NamedTuple):
    """The code of a launch, with what its text tells about it."""

    site: Site
    unit: str
    code: Code
    parameters: Sequence[Value]
    pauses: bool = False
    polls: frozenset[Location] = frozenset()
    """The loads and atomics with which its threads wait for memory to change."""
    branches: bool = False
    data_dependent: bool = False
    """Whether its cycles depend on data."""
    indirect: bool = False
    """Whether its addresses depend on data."""
    source: tuple[Translator, Operation, Region] | None = None
    """What compiled the code, from which function and region, so that tracing can do so again."""


class _StretchOp(Op):
    """A stretch of a launch that has already run, and whose stores have been taken back."""

    _stretch: Stretch | None = None
    _stores: Stores
    _polls: frozenset[Location]

    def hold(self, stretch: Stretch, polls: frozenset[Location]) -> None:
        """Take back a stretch's stores. Its atomics stay, with the GM that a fence puts first."""
        log, self._stretch, self._polls, self.work = stretch.undo_log, stretch, polls, stretch.work
        to_ub, to_gm = (log.contents("write", on_chip=each) for each in (True, False))
        in_ub, in_gm = (log.contents("atomic", on_chip=each) for each in (True, False))
        log.undo()
        is_released = stretch.fenced and bool(in_gm)
        self._stores = to_ub if is_released else to_ub + to_gm
        self.publish(in_ub + in_gm + (to_gm if is_released else []))

    def polled(self) -> list[Access]:
        """List the accesses to GM with which the stretch waited."""
        accesses = self._stretch.undo_log.accesses() if self._stretch else []
        return list(filter(self._is_poll, accesses))

    def _is_poll(self, access: Access) -> bool:
        return access.location in self._polls and not access.space.on_chip

    def read(self) -> Stores:
        return self._stores

    def publish(self, staged: Stores) -> None:
        for cells, values in staged:
            cells.put(values)

    def footprint(self) -> Sequence[Access]:
        """List the accesses, but for the loads that poll, which are meant to meet a write."""
        accesses = self._stretch.undo_log.accesses() if self._stretch else []
        return [each for each in accesses if each.kind != "read" or not self._is_poll(each)]


class SimtLaunch(_StretchOp):
    """One launch of threads; or its last stretch, if others lead up to that."""

    traced: Callable[..., Iterator[Stretch]] | None = None
    """What runs it in place of `run`, if its instructions are reported."""
    _has_stalled = False

    def __init__(self, function: SimtFunction, core: AICore, dims: Dims, *arguments: Any) -> None:
        super().__init__(function.site, function.unit)
        check_dims(dims)
        self.function = function
        self.aicore = core
        self.dims = dims
        self.arguments = arguments
        self._polls = function.polls
        if function.pauses:
            self.preludes = self._lead_up()

    def apply(self) -> None:
        if self._stretch:
            super().apply()
        else:
            self._stretch = self._whole(undoable=self.function.pauses)
            self.work = self._stretch.work

    def read(self) -> Stores:
        if not self._stretch:
            self.hold(self._whole(undoable=True), self._polls)
        return self._stores

    def skip(self) -> None:
        if self.function.data_dependent or (self._lacks_an_argument and self.function.branches):
            UNKNOWN.refuse()
        self._stretch = self._whole(dry=True)
        self.work = self._stretch.work

    def footprint(self) -> Sequence[Access]:
        """List the accesses. Before the run, those are all of UB and of the given buffers."""
        if self._stretch:
            return super().footprint()
        pointers = [each.pointer for each in self.arguments if hasattr(each, "pointer")]
        places = [(each.space, each.space.below(each.address)) for each in pointers]
        if self.unit != SCALAR:
            ub = self.aicore.space("ub")
            places.append((ub, ub.allocations[0]))
        return [Access(space, "write", near.base, near.data.size) for space, near in places if near]

    def trial(self) -> Op | None:
        """Give a stand-in, if the launch ran in one go and has no effect but its plain stores."""
        if self._stretch is None or self._has_stalled or self.unit == SCALAR:
            return None
        if (
            self.aicore.state(Registers).slots
            or any(type(each) is Local for each in self.arguments)
            or any(each.kind == "atomic" for each in self.footprint())
        ):
            return None
        return _Trial(self, _LONGER * self._stretch.work.issues + _SPARE_ISSUES)

    def run(self, make_threads: Callable[[], Threads]) -> Iterator[Stretch]:
        """Run the launch's code on threads that a function makes."""
        return schedule.run(self.function.code, make_threads, self._lifted_arguments())

    def _lifted_arguments(self) -> list[Any]:
        pairs = zip(self.function.parameters, self.arguments, strict=True)
        return [_lifted(*pair) for pair in pairs]

    @property
    def _lacks_an_argument(self) -> bool:
        return any(argument is UNKNOWN for argument in self.arguments)

    def _stretches(self, *, dry: bool = False, undoable: bool = False) -> Iterator[Stretch]:
        device = self.aicore.device
        checked = Detail.INNER_CHECKS in device.detail
        if checked and dry and (self.function.indirect or self._lacks_an_argument):
            message = "these addresses may depend on skipped values, so they were not checked"
            places = (self.site.location,)
            device.report(Finding("coverage", "note", message, places, "run with values"))
            checked = False
        how = {"dry": dry, "undoable": undoable, "checked": checked}
        if self.traced:
            return self.traced(self._lifted_arguments(), **how)
        return self.run(partial(Threads, self.aicore, self.dims, **how))

    def _whole(self, *, dry: bool = False, undoable: bool = False) -> Stretch:
        """Run the launch in one go."""
        stretch = next(self._stretches(dry=dry, undoable=undoable))
        if stretch.stall:
            raise schedule.stuck(self.aicore, stretch.stall)
        return stretch

    def _lead_up(self) -> Iterator[Op]:
        """Run each stretch when it is asked for, and yield all that comes before the last."""
        earlier: list[Op] = []
        for stretch in self._stretches(undoable=True):
            op = _StretchOp(self.site, self.unit) if stretch.stall else self
            wait = _wait_for_change(stretch.stall) if stretch.stall else None
            if wait:  # The loop may poll in a function that it calls.
                self._polls |= {each.location for each in wait.watched if each.location}
            op.hold(stretch, self._polls)
            op.after, earlier = [*op.after, *earlier], [op]
            if seen := op.polled():  # What the stretch did follows the writes that it saw.
                yield Poll(self.site, lambda: True, "its flags", seen)
            if wait is None:
                return
            self._has_stalled = True
            yield op
            yield wait


class _Trial(_StretchOp):
    """An unchecked run of a launch, which takes its stores back even if it fails."""

    _polls = frozenset()

    def __init__(self, launch: SimtLaunch, max_issues: int) -> None:
        super().__init__(launch.site, launch.unit)
        self._launch = launch
        self._max_steps = max_issues * STEPS_PER_INSTRUCTION

    def read(self) -> Stores:
        try:
            self._stretch = next(self._launch.run(self._make_threads))
            if self._stretch.stall:
                raise schedule.stuck(self._launch.aicore, self._stretch.stall)
            log = self._stretch.undo_log
            return log.contents("write", on_chip=True) + log.contents("write", on_chip=False)
        finally:
            self._threads.undo_log.undo()

    def _make_threads(self) -> Threads:
        core, dims = self._launch.aicore, self._launch.dims
        self._threads = Threads(core, dims, dry=False, undoable=True, checked=False)
        self._threads.max_steps = self._max_steps
        return self._threads


def _wait_for_change(stall: Stall) -> Poll:
    """Make the op that ends when the GM that a stalled launch polls holds something else."""
    seen = [
        each for kind in ("read", "atomic") for each in stall.polled.contents(kind, on_chip=False)
    ]
    accesses = stall.polled.accesses()
    watched = [each for each in accesses if each.kind != "write" and not each.space.on_chip]
    places = dict.fromkeys(describe_bytes(each.space, *each.extent) for each in watched)

    def changed() -> bool:
        return any(cells.get().tobytes() != values.tobytes() for cells, values in seen)

    return Poll(stall.site, changed, f"a write to {' or '.join(places)}", watched, remedy=_REMEDY)


def _lifted(parameter: Value, argument: Any) -> Any:
    if isinstance(parameter.type, Format | VectorType):
        return as_lanes(0 if argument is UNKNOWN else argument, parameter.type)
    return argument
