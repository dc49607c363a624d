"""Turns the recorded runs of a kernel into the steps and the needs that `pending` checks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from functools import cache, cached_property
from typing import Any

from npusim.core.op import SCALAR
from npusim.isa.pto.ir.sync_operands import ALL
from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.translate.entry import find_roles
from npusim.isa.pto.translate.registry import facts_of
from npusim.machines import Machine
from npusim.ordering.conflicts import Conflicts
from npusim.ordering.drift import drifting
from npusim.ordering.guards import runs_on_every_trip
from npusim.ordering.guesses import UNKNOWN, Guesser, space_of
from npusim.ordering.outline import BUFFER, Gap, Item, Outline, Position, Sync
from npusim.ordering.paths import Execution, Passage, Visits, follow
from npusim.ordering.pending import FENCE, Bits, Work
from npusim.ordering.programs import Parts, Shape, Trace, program, trace
from npusim.ordering.recorded import Action, Event, FlagKey, Recorder

_WORKING = ("work", "claim", "send", "take")
_MAX_STAGES = 16


def outline_of(
    source: PtoProgram, entry: Any, machine: Machine, recorders: Sequence[Recorder]
) -> Outline:
    """Make a fresh outline of a kernel, with an item for every op that issued anything."""
    issued = {each.key[-1] for r in recorders for events in r.events.values() for each in events}
    return Outline(source.module, find_roles(source.module, entry, machine), machine, issued)


class Model:
    """All that is known of a kernel: its work, what each must wait for, and the paths taken."""

    def __init__(
        self, outline: Outline, recorders: Sequence[Recorder], only: Set[Position] | None = None
    ) -> None:
        """Relate all the work in some runs, or `only` that of the ops at some positions."""
        self._only = only
        self.outline = outline
        self.visits = Visits()
        self.hidden_flags: set[FlagKey] = {key for each in recorders for key in each.hidden_flags}
        """The flags that ops use inside."""
        self.recorders = recorders
        self._guessers = {kind: Guesser(outline, kind) for kind in outline.bodies}
        self._kinds = {body: kind for kind, body in outline.bodies.items()}
        self._works: dict[tuple[Item, str, Action, int], Work] = {}
        self._inner: dict[Hashable, Gap] = {}
        self._shapes: dict[Item, dict[Shape, None]] = defaultdict(dict)
        self.paths = [
            follow(outline, core, events, self.visits)
            for recorder in recorders
            for core, events in recorder.events.items()
            if core.kind in outline.bodies
        ]
        self._stops = [[self._stop(stop) for stop in path.stops] for path in self.paths]
        self.runs = [list(_work_of(stops)) for stops in self._stops]
        """Each core's work in each run, in program order."""
        self.guessed = list(self._guess()) if only is None else []
        """The work of the lines that never ran."""
        self.works = list(self._works.values())
        reaches = {work: [*self._guesser(work).reaches(work.item)] for work in self.guessed}
        self._conflicts = Conflicts(self.works, self.runs, reaches, self._is_fixed, outline.machine)
        self.needs = self._needs()
        """For each work, what it must wait for on any path."""
        ages = [age for each in self._conflicts.ages.values() for n in each.values() for age in n]
        syncs = [sync for gap in (outline.syncs(), *self._inner.values()) for sync in gap]
        pipes = [pipe for sync in syncs for pipe in (sync.pipe, *sync.pair)]
        pipes = [pipe for pipe in dict.fromkeys(pipes) if pipe not in (ALL, FENCE, "", *BUFFER)]
        self.bits = Bits(self.works, max([1, *ages]) + 1, pipes)
        self.programs = [
            program(body, self._shapes, self.bits, {}) for body in outline.bodies.values()
        ]
        """The steps of each kind of core, with every path that the text allows."""

    @cached_property
    def has_ages(self) -> bool:
        """Whether some executions of one work need more than others, as with a double buffer."""
        return any(work.ages for work in self.works)

    @cached_property
    def has_handovers(self) -> bool:
        """Whether some order comes from other cores, or from the hardware."""
        return any(event.after for run in self.runs for _, event in run)

    def works_in(self, items: Iterable[Item], unit: str) -> Iterator[Work]:
        """Yield a pipe's work in some items, at any depth."""
        outer = set(items)
        return (w for w in self.works if w.unit == unit and not outer.isdisjoint(w.item.path))

    def _guesser(self, work: Work) -> Guesser:
        return self._guessers[self._kinds[work.item.path[0].block]]

    def _is_fixed(self, work: Work) -> bool:
        return self._guesser(work).has_fixed_shape(work.item)

    def _work(self, item: Item, unit: str, action: Action, stage: int = 0) -> Work:
        key = item, unit, action, stage
        if key not in self._works:
            self._works[key] = Work(len(self._works), item, unit, action)
        return self._works[key]

    def _parts(self, stop: Execution) -> Iterator[tuple[Work | Gap, Event]]:
        """Yield the work and the sync of an execution. Sync inside it starts a stage of work."""
        stage, is_wanted = 0, self._only is None or not self._only.isdisjoint(stop.item.positions)
        for event in stop.events:
            if not is_wanted and event.action in ("work", "claim"):
                continue
            if event.action in _WORKING:
                yield self._work(stop.item, event.unit, event.action, stage), event
            elif event.action != "idle":
                stage = min(stage + 1, _MAX_STAGES)
                yield self._inner_sync(event.action, event.unit, event.flag), event

    def _inner_sync(self, action: Action, unit: str, flag: FlagKey | None) -> Gap:
        if (action, unit, flag) not in self._inner:
            if flag:
                sync = Sync("set" if action == "set" else "wait", unit, flag[:2], flag[2])
                self.hidden_flags.add(flag)
            else:
                sync = Sync(
                    "barrier", FENCE if action == "fence" else ALL if unit == SCALAR else unit
                )
            self._inner[action, unit, flag] = Gap([sync])
        return self._inner[action, unit, flag]

    def _stop(self, stop: Passage | Execution) -> Passage | Parts:
        if isinstance(stop, Passage):
            return stop
        parts = list(self._parts(stop))
        self._shapes[stop.item][tuple(part for part, _ in parts)] = None
        return parts

    def _guess(self) -> Iterator[Work]:
        """Make work for each item that never ran, or that only ever had nothing to do."""
        used = {work for run in self.runs for work, event in run if event.footprint}
        idle = {work.item for work in self._works.values() if work.action == "work"}
        idle -= {work.item for work in used}
        pipes = {_signature(work.item): work.unit for work in used if work.action == "work"}
        for work in [each for each in self._works.values() if each.item in idle]:
            if work.action == "work" and work.item.operations[0].groups("outs"):
                yield work
        for body, kind in self._kinds.items():
            unrun = (block for block in body.walk() if block not in self.visits.blocks)
            for item in (item for block in unrun for item in block.items if item.form == "op"):
                unit = self._guessers[kind].pipe(item)
                unit = pipes.get(_signature(item), unit) if unit == UNKNOWN else unit
                facts = facts_of(item.operations[0].name).on(self.outline.machine)
                self.hidden_flags.update(facts.flags_before + facts.flags_after)
                self._shapes[item][self._work(item, unit, "work"),] = None
                yield self._work(item, unit, "work")

    def _needs(self) -> list[int]:
        """Take each pair's commonest age. The recorded paths show where a younger one matters.

        Work that a trip may skip, or that an outer loop moves, can use one buffer twice running.
        """
        conflicts, count = self._conflicts, len(self.works)
        needs = list(conflicts.steady)

        @cache
        def takes_turns(work: Work) -> bool:
            return runs_on_every_trip(work.item) and not self._guesser(work).lingers(work.item)

        for work in self.works:
            seen = conflicts.ages.get(work, {})
            ran = conflicts.preceded[work.number]
            loops = _loops(work.item)
            ages = {
                other: ran >> other.number & 1 if _loops(other.item) == loops else 0
                for other in conflicts.possible[work]
            }
            ages |= {other: max(sorted(n), key=n.__getitem__) for other, n in seen.items()}
            for other, usual in ages.items():
                age = usual if usual and takes_turns(other) else 0
                needs[work.number] |= 1 << other.number + age * count
                oldest = max([age, *seen.get(other, ())])
                other.ages |= sum(1 << other.number + n * count for n in range(1, oldest + 1))
        cores = [path.core.name for path in self.paths]
        unseen = *self._repeated_in_gm(), *self._guessed_in_gm(), *drifting(self.runs, cores)
        for first, second in unseen:
            needs[second.number] |= 1 << first.number
        return needs

    def _repeated_in_gm(self) -> Iterator[tuple[Work, Work]]:
        """Yield the conflicts in GM that another trip would bring, where addresses do not move."""
        stores = {
            work: None
            for work, event in (each for run in self.runs for each in run)
            if any(each.kind == "write" and not each.space.on_chip for each in event.footprint)
        }
        pairs = [(work, work) for work in stores if work.unit not in (SCALAR, "V")]
        pairs += ((later, work) for work, later in self._conflicts.in_gm if later.unit != SCALAR)
        for first, second in pairs:
            guesser = self._guesser(first)
            loops = [item for item in first.item.path if item.is_loop and item in second.item.path]
            fixed = [
                loop
                for loop in loops
                if all(guesser.is_fixed_in(work.item, loop) for work in {first, second})
            ]
            once = (loop.trips is None and max(self.visits.outcomes[loop]) == 1 for loop in fixed)
            if fixed and (fixed == loops or any(once)):
                yield first, second

    def _guessed_in_gm(self) -> Iterator[tuple[Work, Work]]:
        """Yield each pair, one of which never ran, that may write to the same GM argument."""
        if not self.guessed:
            return
        working = [work for work in self.works if work.action == "work"]
        buffers = {work: self._guesser(work).buffers(work.item) for work in working}
        buffers = {work: each for work, each in buffers.items() if each}
        for guessed in filter(buffers.__contains__, self.guessed):
            for work, theirs in buffers.items():
                shared = (
                    (writes or wrote)
                    for ours, writes in buffers[guessed].items()
                    for root, wrote in theirs.items()
                    if ours is root or None in (ours, root)
                )
                if any(shared):
                    pairs = (guessed, work), (work, guessed)
                    yield from (pair for pair in pairs if pair[0].unit != SCALAR)

    @cached_property
    def traces(self) -> list[Trace]:
        """The steps that were really taken, without repeats."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        owners = {core: each for each in self.recorders for core in each.events}
        for number, path in enumerate(self.paths):
            block = owners[path.core], path.core.block_key
            groups[block if self.has_handovers else number].append(number)
        traces = (
            trace([self._stops[n] for n in numbers], [self._exact(n) for n in numbers], self.bits)
            for numbers in groups.values()
        )
        return list({each.fingerprint: each for each in traces}.values())

    def _exact(self, run: int) -> Iterator[int]:
        """Yield what each execution in a run conflicts with."""
        count = len(self.works)
        for steady, aged in self._conflicts.exact[run]:
            yield steady | sum(1 << work.number + age * count for work, age in aged.items())


def _work_of(stops: Sequence[Passage | Parts]) -> Iterator[tuple[Work, Event]]:
    parts = (part for stop in stops if not isinstance(stop, Passage) for part in stop)
    return ((part, event) for part, event in parts if isinstance(part, Work))


def _loops(item: Item) -> list[Item]:
    return [each for each in item.path if each.is_loop]


def _signature(item: Item) -> Hashable:
    op = item.operations[0]
    return op.name, *map(space_of, op.operands)
