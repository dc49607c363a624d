"""Notes a run's ops on tapes, by standing between the cores' programs and the timing model."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any

from npusim.core.launch import Host, Launch, Ops, Stream
from npusim.core.observer import Detail, Notes, Observer
from npusim.core.op import Core, Op, Trip
from npusim.core.replay import Recorded, Replay, Replayed
from npusim.core.sync import Barrier, Poll, Signal, Wait
from npusim.machines import Machine
from npusim.tuning.tape import Blocks, Recording, Step, Tape

MAX_STEPS = 1_000_000
"""The most ops of a run whose remedies are simulated. That many take about 1 GB."""
SAMPLED_TRIPS = 4
SAMPLED_STEPS = 1500
"""A sample has the first `SAMPLED_TRIPS` trips of each loop, up to this many ops."""
SAMPLED_KERNELS = 64


class _Writer:
    """Writes one AICore's tape. An op becomes a step once it is done, when its work is known."""

    def __init__(self, recorder: "Recorder", tape: Tape, *, is_whole: bool) -> None:
        self._recorder, self._tape, self._is_whole = recorder, tape, is_whole
        self._pending: deque[tuple[Op | None, Step]] = deque()
        self._positions: Notes[int] = Notes()
        self._count = 0

    def follow(self, ops: Ops) -> Ops:
        """Pass a core's ops on, and their replies back."""
        core, reply, trip, is_wanted = self._tape.core, None, None, True
        while True:
            before = core.steps
            try:
                op = ops.send(reply)
            except StopIteration:
                return
            if core.trip is not trip:
                trip = core.trip
                is_wanted = self._is_whole or _is_early(trip)
            if is_wanted and (self._is_whole or self._count < SAMPLED_STEPS):
                self._add(op, core.steps - before, trip)
            reply = yield op

    def _add(self, op: Op, instructions: int, trip: Trip | None) -> None:
        if self._is_whole and self._recorder.is_full:
            return
        count = self._count
        if type(op) is Replay:
            for each in op.recorded:
                self._pending.append((None, _replayed(each, instructions + each.steps, trip)))
                instructions = 0
            self._count += len(op.recorded)
        else:
            earlier = (self._positions.get(each) for each in op.after)
            after = tuple(count - position for position in earlier if position is not None)
            self._pending.append((op, _step(op, instructions, trip, after)))
            self._positions[op] = count
            self._count += 1
        if self._is_whole:
            self._recorder.steps += self._count - count
            self._flush()

    def _flush(self) -> None:
        pending = self._pending
        while pending and (pending[0][0] is None or pending[0][0].done):
            op, step = pending.popleft()
            if op and step.kind == "work":
                footprint = partial(tuple, op.footprint()) if self._is_whole else op.footprint
                step = step._replace(work=op.work, footprint=footprint)
            self._tape.steps.append(step)

    def close(self) -> Tape:
        """Finish the tape, after the run."""
        self._flush()
        self._tape.share = self._count / max(self._tape.core.issued, 1)
        return self._tape


def _is_early(trip: Trip | None) -> bool:
    while trip and trip[1] < SAMPLED_TRIPS:
        trip = trip[2]
    return trip is None


def _step(op: Op, instructions: int, trip: Trip | None, after: tuple[int, ...]) -> Step:
    step = Step("work", op.site, op.unit, instructions, trip, after=after, essential=op.essential)
    if isinstance(op, Wait):
        counter = op.counter
        if not counter.local:
            return step._replace(kind="receive", counters=(counter,))
        spare = op.sets_before - op.ticket + counter.initial
        return step._replace(kind="wait", counters=(counter.key,), spare=spare)
    if isinstance(op, Signal):
        if op.meeting or not all(each.local for each in op.targets):
            return step._replace(kind="send", counters=tuple(op.targets), meeting=op.meeting)
        return step._replace(kind="set", counters=tuple(each.key for each in op.targets))
    if isinstance(op, Barrier | Poll):
        return step._replace(kind="barrier" if isinstance(op, Barrier) else "poll")
    return step


def _replayed(op: Recorded, instructions: int, trip: Trip | None) -> Step:
    where = op.site, op.unit, instructions, trip
    if op.flag:
        kind: Any = "wait" if op.kind is Wait else "set"
        return Step(kind, *where, counters=(op.flag.key,), spare=op.spare_sets)
    if op.kind is Barrier:
        return Step("barrier", *where)
    return Step("work", *where, op.work, Replayed(op, op.shift).footprint)


class Recorder(Observer):
    """Keeps a sample of each kernel of a run and, if it is to be `whole`, every op as well.

    Only a whole Linx run needs it among the observers, to learn what each poll waited for.
    """

    needs = Detail.NONE

    def __init__(self, machine: Machine, *, whole: bool) -> None:
        self._machine, self._whole = machine, whole
        self._script: list[Launch | Sequence[int] | float] = []
        self._blocks: dict[int, Blocks] = {}
        self._has_host = False
        self._sampled: set[Hashable] = set()
        self._samplers: list[_Writer] = []
        self._writers: list[_Writer] = []
        self._pes: list[Tape] = []
        self._copies: Notes[Op] = Notes()
        self.steps = 0
        """How many ops have been kept for the whole recording."""

    @property
    def is_full(self) -> bool:
        """Whether the run has more ops than a recording can hold."""
        return self.steps > MAX_STEPS

    def attach(self, launches: Sequence[Launch], host: Host | None) -> Host | None:
        """Start to follow the launches of a run, and return what stands for its host."""
        self._has_host = host is not None
        for launch in launches:
            self._note(launch)
        return host and map(self._note, host)

    def _note(self, request: Launch | Sequence[int] | float) -> Any:
        if self._whole:
            self._script.append(request)
        if isinstance(request, Launch):
            request.start = partial(self._start, request, request.start)
        return request

    def _start(self, launch: Launch, start: Any, block: int, slot: int) -> list[Stream]:
        streams: list[Stream] = start(block, slot)
        kernel = launch.kernel, launch.name
        if kernel not in self._sampled and len(self._sampled) < SAMPLED_KERNELS:
            self._sampled.add(kernel)
            streams = [self._followed(*each, kernel, is_whole=False)[0] for each in streams]
        if not self._whole:
            return streams
        followed = [self._followed(*each, kernel, is_whole=True) for each in streams]
        self._blocks.setdefault(launch.number, []).append([tape for _, tape in followed])
        return [stream for stream, _ in followed]

    def _followed(
        self, core: Core, ops: Ops, kernel: Hashable, *, is_whole: bool
    ) -> tuple[Stream, Tape]:
        tape = Tape(core, kernel, auto_sync=core.auto_sync)
        if core.kind != "pe":
            writer = _Writer(self, tape, is_whole=is_whole)
            (self._writers if is_whole else self._samplers).append(writer)
            return Stream(core, writer.follow(ops)), tape
        self._pes += () if is_whole else (tape,)
        follow: Any = self._all_blocks if is_whole else _first_blocks
        return Stream(core, follow(ops, tape)), tape

    def _all_blocks(self, ops: Ops, tape: Tape) -> Iterator[Op]:
        """Keep a copy of each of a PE's ops, as it is before it has been timed."""
        for op in ops:
            if not self.is_full:
                self.steps += 1
                tape.steps.append(copy(op))
                self._copies[op] = kept = tape.steps[-1]
                kept.after = self._kept(op.after)
            yield op

    def finished(self, op: Op) -> None:
        if isinstance(op, Poll) and op in self._copies:
            self._copies[op].after = self._kept([*op.after, *filter(None, [op.cause])])

    def _kept(self, ops: Sequence[Op]) -> list[Op]:
        return [self._copies[each] for each in ops if each in self._copies]

    @cached_property
    def samples(self) -> list[Tape]:
        """The tapes of the first block of each kernel, once the run is over."""
        return self._pes + [writer.close() for writer in self._samplers]

    def recording(self) -> Recording:
        """Give the whole run, once it is over."""
        for writer in self._writers:
            writer.close()
        return Recording(self._machine, self._script, self._blocks, self._has_host)


def _first_blocks(ops: Ops, tape: Tape) -> Iterator[Op]:
    """Keep the first few executions of each of a PE's transfers."""
    counts: Counter[int] = Counter()
    for op in ops:
        if op.unit == "tlsu" and counts[id(op.site)] < 2 * SAMPLED_TRIPS:
            counts[id(op.site)] += 1
            tape.steps.append(Step("work", op.site, op.unit, 0, None, op.work))
        yield op
