"""Replays the ops of a loop's earlier trips, in a run that only counts cycles.

A trace is some `repeatable` ops in a row, with no branch among them. Its operands, less the
addresses of its views, are its key. Once a core has met a key twice, it has a recording of the ops
that the steps gave, and from then on it issues copies of those, moved to the views' new addresses.

Whatever else a step could depend on is checked first: CTRL, the balance of each flag, and that each
access stays in its buffer. If any differs, the steps run as usual, and so raise or report as usual.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from npusim.base.cache import BoundedCache
from npusim.base.errors import Error
from npusim.core.access import Access
from npusim.core.blame import FAILURES, blame
from npusim.core.op import SCALAR, Op, Site
from npusim.core.replay import Recorded, Replay
from npusim.core.sync import Barrier, Counter, Signal, Wait
from npusim.core.task import Task
from npusim.isa.pto.hardware.ctrl import Control
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import View
from npusim.isa.pto.translate.registry import Step

_KEYS_KEPT = 64
"""How many keys a core remembers for each trace."""


class Call(NamedTuple):
    """One op of a trace."""

    site: Site
    step: Step
    is_sequence: bool
    steps: int
    """The scalar instructions since the op before it."""
    operands: Sequence[int]
    """Where its operands are among the trace's."""
    view: int | None
    """Where its view is among the trace's operands, if it has one."""


def _addresses_in_bounds(view: View, accesses: Sequence[Access]) -> range:
    """The addresses to which a view can move while its accesses stay in the same buffer."""
    if not accesses or any(each.offsets is not None for each in accesses):
        return range(0)  # It is on chip, or empty, or runs past its buffer and is padded.
    lows, highs = zip(*(each.extent for each in accesses), strict=True)
    buffer, address = view.base.space.below(min(lows)), view.base.address
    assert buffer is not None
    return range(address + buffer.base - min(lows), address + buffer.end - max(highs) + 1)


class _Recording:
    """What one core's steps gave for one key, and the conditions under which they would again."""

    def __init__(self, control: int) -> None:
        self.control = control
        self.recorded: list[Recorded] = []
        self.parts: Sequence[Replay | Recorded] = ()
        """Those ops once they are all there, joined into replays as far as they can be."""
        self.whole: Sequence[Op] = ()
        """The same, if it is one replay, which a stream can yield as it is."""
        self.steps = 0
        """The scalar instructions since the last op."""
        self.is_complete = True
        self._balances: dict[Counter, int] = {}
        """How many more sets than waits each flag had at the start."""
        self._moving: list[tuple[Recorded, int, int, range]] = []
        """Each op that has a view, with the view's position, address and possible addresses."""

    def add(self, op: Op, call: Call, operands: Sequence[Any]) -> None:
        """Record an op that has just been made."""
        if not isinstance(op, Task | Barrier | Signal | Wait) or op.essential or op.after:
            self.is_complete = False
            return
        recorded = Recorded(op, self.steps)
        self.recorded.append(recorded)
        self.steps = 0
        if flag := recorded.flag:
            change = 1 if recorded.kind is Signal else -1
            self._balances.setdefault(flag, flag.sets - flag.tickets - change)
        elif call.view is not None:
            view = operands[call.view]
            addresses = _addresses_in_bounds(view, recorded.in_gm)
            self._moving.append((recorded, call.view, view.base.address, addresses))

    def fits(self, control: int, operands: Sequence[Any]) -> bool:
        """Whether the steps would give the same ops now. If so, these have been moved to match."""
        for flag, balance in self._balances.items():
            if flag.sets - flag.tickets != balance or flag.capacity:
                return False
        for recorded, position, origin, addresses in self._moving:
            address = operands[position].base.address
            if type(address) is not int or address not in addresses:
                return False
            recorded.shift = address - origin
        return control == self.control


class _Recordings(BoundedCache[Hashable, _Recording | None]):
    """One core's recordings of one trace. A key that has been met only once has None."""

    def __init__(self, core: AICore, trace: "Trace") -> None:
        super().__init__(_KEYS_KEPT)
        self.control = core.state(Control)


class Trace:
    """Some repeatable ops in a row."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    def run(self, core: AICore, key: Hashable, operands: Sequence[Any]) -> Iterable[Op]:
        """Give the trace's ops: copies if there is a recording that fits, or else the steps'."""
        recordings = core.state(_Recordings, self)
        try:
            recording = recordings.get(key)
        except (Error, TypeError):  # An operand has no hash, such as one that is `UNKNOWN`.
            return self._step(core, operands, None)
        if recording and recording.fits(recordings.control.value, operands):
            return recording.whole or _replayed(core, recording.parts)
        if key in recordings:
            return self._record(core, key, operands, recordings)
        recordings[key] = None
        return self._step(core, operands, None)

    def _record(
        self, core: AICore, key: Hashable, operands: Sequence[Any], recordings: _Recordings
    ) -> Iterator[Op]:
        recording = _Recording(recordings.control.value)
        yield from self._step(core, operands, recording)
        is_whole = recording.is_complete and recording.recorded and not recording.steps
        if is_whole and recording.control == recordings.control.value:
            recording.parts = _joined(core, recording.recorded)
            if len(recording.parts) == 1 and isinstance(recording.parts[0], Replay):
                recording.whole = (recording.parts[0],)
            recordings[key] = recording

    def _step(
        self, core: AICore, operands: Sequence[Any], recording: _Recording | None
    ) -> Iterator[Op]:
        for call in self._calls:
            core.steps += call.steps
            if recording:
                recording.steps += call.steps
            try:
                made = call.step(core, *[operands[position] for position in call.operands])
                for op in made if call.is_sequence else (made,):
                    if recording:
                        recording.add(op, call, operands)
                    yield op
            except FAILURES as failure:
                raise blame(failure, call.site)  # noqa: B904 (blame sets the cause)


def _joined(core: AICore, recorded: Sequence[Recorded]) -> list[Replay | Recorded]:
    """Join ops into replays. One that holds up the stream, or needs ideal sync, stays by itself."""
    parts: list[Replay | Recorded] = []
    for is_alone, group in groupby(recorded, lambda op: core.auto_sync or op.unit == SCALAR):
        ops = list(group)
        parts += ops if is_alone else [Replay(ops)]
    return parts


def _replayed(core: AICore, parts: Sequence[Replay | Recorded]) -> Iterator[Op]:
    for part in parts:
        if isinstance(part, Recorded):
            core.steps += part.steps
            yield part.again()
        else:
            yield part
