"""Times tapes, on the same runner and timing model as the run that they were taken from."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from npusim.core.block import BlockCore
from npusim.core.launch import Launch, Ops, Stream
from npusim.core.op import Op
from npusim.core.options import Options
from npusim.core.sync import Barrier, Counter, Meeting, Poll, Signal, SyncCore, Wait
from npusim.machines import Machine
from npusim.run import execute
from npusim.tuning.tape import Blocks, Recording, Step, Tape, set_of_each_wait


class _Work(Op):
    """Takes a step's time, and has its footprint."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.site, step.unit, step.work)
        self._step = step

    def footprint(self) -> Sequence[Any]:
        return self._step.footprint()


class _Player:
    """Makes the ops of one playback. What cores share is made anew when it is first needed."""

    def __init__(self) -> None:
        self._shared: dict[Any, Any] = {}

    def launch(self, original: Launch, blocks: Blocks) -> Launch:
        """Make a launch that is scheduled as the original was, and plays some blocks."""
        start = partial(self._start, blocks)
        return replace(original, start=start, blocks=len(blocks), epilogue=[], when=None)

    def _start(self, blocks: Blocks, block: int, slot: int) -> list[Stream]:
        tapes, streams = blocks[block], []
        for tape in tapes:
            was = tape.core
            make = BlockCore if was.kind == "pe" else SyncCore
            core = make(was.name, was.kind, block=block, index=was.index, slot=slot, rank=was.rank)
            if was.kind == "vector" and len(tapes) > 1:
                core.number += slot  # a cluster has two
            core.auto_sync = tape.auto_sync
            is_aicore = isinstance(core, SyncCore)
            ops: Any = self.ops(tape.steps, core, {}) if is_aicore else self._blocks(tape.steps)
            streams.append(Stream(core, ops))
        return streams

    def ops(self, steps: Sequence[Step], core: Any, kept: dict[int, Op | None]) -> Ops:
        """Make an AICore's ops. Those whose positions are in `kept` are left there."""
        waits, sets = {}, defaultdict(list)
        for wait, (its_set, flag) in set_of_each_wait(steps).items():
            waits[wait] = Counter("flag", core, (), str(flag))
            sets[its_set].append(waits[wait])
        kept |= {at - back: None for at, step in enumerate(steps) for back in step.after}
        for at, step in enumerate(steps):
            core.steps += step.instructions
            op = self._op(step, core, sets.pop(at, ()), waits.pop(at, None))
            if op is None:
                core.steps += 1
                continue
            if step.after:
                op.after = [earlier for back in step.after if (earlier := kept[at - back])]
            if at in kept:
                kept[at] = op
            yield op

    def _op(
        self, step: Step, core: SyncCore, posted: Sequence[Counter], awaited: Counter | None
    ) -> Op | None:
        site, unit = step.site, step.unit
        match step.kind:
            case "work":
                return _Work(step)
            case "barrier":
                return Barrier(site, unit)
            case "set":
                return Signal(site, unit, posted)
            case "wait" if awaited:
                return Wait(site, unit, awaited)
            case "send":
                meeting = step.meeting and self._anew(step.meeting, core)
                return Signal(site, unit, [self._anew(c, core) for c in step.counters], meeting)
            case "receive":
                return Wait(site, unit, self._anew(step.counters[0], core))
        return None

    def _anew(self, old: Counter | Meeting, core: SyncCore) -> Any:
        if old not in self._shared:
            self._shared[old] = (
                Meeting(old.expected, old.quorum)
                if isinstance(old, Meeting)
                else Counter(old.kind, core, (), "", initial=old.initial, capacity=old.capacity)
            )
        return self._shared[old]

    def _blocks(self, steps: Sequence[Op]) -> Iterator[Op]:
        """Make a PE's ops. Each waits until those that it follows on other PEs have been timed."""
        for step in steps:
            if isinstance(step, Poll):
                yield self._poll(step)
                continue
            if not self._are_timed(step.after):
                yield self._poll(step)
            op = self._shared[step] = copy(step)
            op.after = [self._shared[each] for each in step.after]
            yield op

    def _poll(self, step: Op) -> Poll:
        def ready() -> bool:
            if is_ready := self._are_timed(step.after):
                poll.after = [self._shared[each] for each in step.after]
            return is_ready

        poll = Poll(step.site, ready, "another PE")
        return poll

    def _are_timed(self, steps: Sequence[Hashable]) -> bool:
        return all(each in self._shared and self._shared[each].done for each in steps)


def play(recording: Recording) -> float | None:
    """Time a recording. None means that it did not run to its end."""
    player = _Player()
    script = [
        player.launch(each, recording.blocks.get(each.number, []))
        if isinstance(each, Launch)
        else each
        for each in recording.script
    ]
    launches: Any = [] if recording.has_host else script
    host = iter(script) if recording.has_host else None
    outcome = execute(launches, recording.machine, Options(values=False), host=host)
    return outcome.cycles if outcome.status == "ok" else None


def play_alone(tape: Tape, machine: Machine) -> tuple[float | None, dict[int, Any]]:
    """Time an AICore's tape with the chip to itself. Also give its ops, by their positions."""
    core = SyncCore(tape.core.name, tape.core.kind)
    core.auto_sync = tape.auto_sync
    ops: dict[int, Op | None] = dict.fromkeys(range(len(tape.steps)))
    stream = Stream(core, _Player().ops(tape.steps, core, ops))
    outcome = execute([Launch(start=lambda *_: [stream])], machine, Options(values=False))
    cycles = (outcome.cycles or 0) - outcome.launch_cycles
    return cycles if outcome.status == "ok" else None, ops
