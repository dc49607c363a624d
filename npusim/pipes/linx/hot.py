"""Reuses the timing of hot traces of scalar blocks.

With no tile block in flight, a ROB's future follows from a small `_State`, whose times are counted
from the decoder's cycle. So a trace that meets the same state and branch predictions again takes
the same cycles, and leads to the same state. While traces keep doing so, the ROB is left alone. It
is brought up to date before the next block that has to be stepped. The times are exactly the same.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from npusim.base.cache import BoundedCache
from npusim.base.errors import Error
from npusim.core.block import Block, BlockCode, ScalarRun, ScalarTrace
from npusim.core.launch import Ops
from npusim.core.op import Core, Op
from npusim.core.path import Link, PathObserver
from npusim.core.rob import Entry
from npusim.pipes.linx.rob import BlockRob

_KEPT = 32768
"""How many states, and how many transitions, are remembered."""


class _State:
    """The blocks in flight, and the decoder's place in its cycle. There is one object for each.

    A `slot` numbers an op that a later block may be held up by: first those in flight, then others.
    """

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.phase, self.cause_slot, self.slots, *self.entries = key
        """Each entry is a code, its start, end and commit, and the slot that decides the commit."""
        self.last_code: BlockCode = self.entries[-1][0]


@dataclass(frozen=True, eq=False)
class _Transition:
    """What one trace does in one state."""

    trace: ScalarTrace
    state: _State
    """The state that it leads to."""
    cycles: float
    successors: dict[BlockCode, BlockCode]
    """The predictions that it leaves."""
    use: Sequence[float]
    """What it adds to the scalar core's account."""
    links: Sequence[Link]
    """Each block's link, with relative times and a source in place of the link before it."""
    sources: Sequence[int]
    """The source of each slot of the new state: a block's position, or `~slot` of the old state."""


class HotTraces:
    """Stands between one PE's stream and its ROB, and times the runs that it can by itself."""

    def __init__(self, core: Core, rob: BlockRob, path: PathObserver | None) -> None:
        self._core, self._rob, self._path = core, rob, path
        self._states = BoundedCache[tuple[Any, ...], _State](_KEPT)
        self._transitions = BoundedCache[tuple[Any, ...], _Transition](_KEPT)
        self._state: _State | None = None
        """The state after the last run, if it is known."""
        self._now: float = 0
        self._slots: list[Op | None] = []
        """The ops in the slots of the state that the ROB is in."""
        self._skipped: list[_Transition] = []
        """What the runs since then have done."""
        self._starts: list[float] = []
        """The cycle at which each of those began."""
        self._runs = deque[ScalarRun](maxlen=rob.capacity)
        """The last of those, which may have blocks in flight."""

    def blocks(self, ops: Ops) -> Iterator[Op]:
        """Give the ops that the ROB has to step. It must dispatch each before it takes the next."""
        try:
            for op in ops:
                if type(op) is not ScalarRun:
                    self._catch_up()
                    self._state = None
                    yield op
                elif not self._skip(op):
                    self._catch_up()
                    yield from self._step(op)
        except Error:
            self._catch_up()
            raise
        self._catch_up()

    def _key(self, state: _State, trace: ScalarTrace) -> tuple[Any, ...]:
        predicted = self._rob.decoder.successors.get
        return state, trace, predicted(state.last_code), *map(predicted, trace.branches)

    def _skip(self, run: ScalarRun) -> bool:
        """Time a run from memory, if its trace has been stepped in this state before."""
        if self._state is None and run.trace.is_hot:
            self._look()
        if self._state is None:
            return False
        transition = self._transitions.get(self._key(self._state, run.trace))
        if transition is None:
            return False
        self._skipped.append(transition)
        self._starts.append(self._now)
        self._runs.append(run)
        self._rob.decoder.successors.update(transition.successors)
        self._state, self._now = transition.state, self._now + transition.cycles
        return True

    def _look(self) -> None:
        """Find the state that the ROB is in, if it has only scalar blocks in flight."""
        decoder, entries = self._rob.decoder, self._rob.scalar_tail()
        self._state, self._now = None, decoder.now
        if not entries:
            return
        ops = [*(each.block for each in entries), *(each.last for each in entries), decoder.cause]
        self._slots = list(dict.fromkeys(ops))
        slot, now = {op: number for number, op in enumerate(self._slots)}, self._now
        key: tuple[Any, ...] = (
            *(decoder.phase, slot[decoder.cause], len(slot)),
            *[
                (block.code, max(block.start - now, 0), block.end - now, commit - now, slot[last])
                for block, commit, last in [(e.block, e.commit, e.last) for e in entries]
            ],
        )
        self._state = self._states.get(key)
        if self._state is None:
            self._state = self._states[key] = _State(key)

    def _step(self, run: ScalarRun) -> Iterator[Block]:
        """Have a run stepped, and remember what it did if its trace is hot."""
        blocks, state, now, engine = (
            run.blocks(),
            self._state,
            self._now,
            self._rob.engines["scalar"],
        )
        if state is None or not run.trace.is_hot:
            self._state = None
            yield from blocks
            return
        key, use, slots = self._key(state, run.trace), engine.use, self._slots
        sources = {id(self._link(op)): ~slot for slot, op in enumerate(slots)}
        yield from blocks
        self._look()
        assert self._state is not None
        sources |= {id(block.link): position for position, block in enumerate(blocks)}
        branches = [state.last_code, *(block.code for block in blocks[:-1])]
        self._transitions[key] = _Transition(
            run.trace,
            self._state,
            self._now - now,
            {
                code: after.code
                for code, after in zip(branches, blocks, strict=True)
                if code.branches
            },
            [new - old for new, old in zip(engine.use, use, strict=True)],
            [_moved(b.link, sources[id(b.link[0])], -now) for b in blocks if self._path],
            [sources[id(self._link(op))] for op in self._slots if self._path],
        )

    def _link(self, op: Op | None) -> Link | None:
        if self._path is None:
            return None
        return op.link if op and op.link else self._path.track(self._core, "scalar").first

    def _catch_up(self) -> None:
        """Put the ROB into the state that the skipped runs have led to."""
        if not self._skipped:
            return
        state, now, counts = self._state, self._now, Counter(self._skipped)
        assert state is not None
        links = self._links(counts) if self._path else [None] * state.slots
        blocks = self._newest(len(state.entries))
        others = [Block(state.last_code) for _ in range(state.slots - len(blocks))]
        self._slots = [*blocks, *others]
        for block, link in zip([*blocks, *others], links, strict=True):
            block.core, block.done, block.link = self._core, True, link
        entries = [Entry(0, block) for block in blocks]
        for entry, (_, start, end, commit, last) in zip(entries, state.entries, strict=True):
            entry.block.issued, entry.block.start, entry.block.end = now, now + start, now + end
            entry.commit, entry.last = now + commit, (*blocks, *others)[last]
        uses = [[figure * count for figure in each.use] for each, count in counts.items()]
        use = [sum(figures) for figures in zip(*uses, strict=True)]
        traces = reversed(dict.fromkeys([each.trace for each in reversed(self._skipped)]))
        self._rob.resume(entries, use, [code for trace in traces for code in trace.writers])
        self._rob.decoder.resume(now, state.phase, self._slots[state.cause_slot])
        self._core.issued += int(use[0])
        self._skipped, self._starts = [], []
        self._runs.clear()
        if self._path:
            last, track = max(reversed(blocks), key=_end), self._path.track(self._core, "scalar")
            track.idle_since, track.last = last.end, last.link
            self._path.shorten(track, last.link)

    def _newest(self, count: int) -> list[Block]:
        """List the last few blocks, from the skipped runs and, if need be, from before them."""
        newest = deque[Block]()
        for run in reversed(self._runs):
            if len(newest) >= count:
                break
            newest.extendleft(reversed(run.blocks()))
        return [*self._rob.newest_blocks(count - len(newest)), *newest][-count:]

    def _links(self, counts: Counter[_Transition]) -> list[Link]:
        """Count the skipped blocks, and make the chains that lead to the last state's slots."""
        assert self._path is not None
        for transition, count in counts.items():
            for _, tally, _, _, start, end, _ in transition.links:
                tally.ops += count
                tally.cycles += count * (end - start)
        made = {(-1, slot): self._link(op) for slot, op in enumerate(self._slots)}
        last = len(self._skipped) - 1
        links = [self._chain(last, source, made) for source in self._skipped[last].sources]
        self._path.track(self._core, "scalar").links += len(made)
        return links

    def _chain(self, number: int, source: int, made: dict[tuple[int, int], Any]) -> Link:
        """Make the links behind a source in one of the skipped runs, as far as they are missing."""
        missing = []
        while (number, source) not in made:
            if source >= 0:
                missing.append((number, source))
                source = self._skipped[number].links[source][0]
            else:
                number -= 1
                source = self._skipped[number].sources[~source] if number >= 0 else ~source
        link = made[number, source]
        for place in reversed(missing):
            transition, now = self._skipped[place[0]], self._starts[place[0]]
            link = made[place] = _moved(transition.links[place[1]], link, now)
        return link


def _moved(link: Link, before: Any, cycles: float) -> Link:
    _, tally, kind, issued, start, end, _ = link
    return [before, tally, kind, issued + cycles, start + cycles, end + cycles, inf]


def _end(block: Block) -> float:
    return block.end
