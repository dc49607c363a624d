"""A run's ops as plain data, which can be edited and timed again."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from npusim.core.access import Access
from npusim.core.launch import Launch
from npusim.core.op import Core, Site, Trip
from npusim.core.sync import Meeting
from npusim.machines import Machine

Kind = Literal["work", "set", "wait", "send", "receive", "barrier", "poll", "nothing"]
"""`set` and `wait` order the pipes of one core, and `send` and `receive` order cores. A step that
has been edited into `nothing` is still issued, and does no more."""


class Step(NamedTuple):
    """One op of one core."""

    kind: Kind
    site: Site
    unit: str
    instructions: int
    """The scalar instructions since the step before it."""
    trip: Trip | None
    work: Any = None
    footprint: Callable[[], Sequence[Access]] = tuple
    after: tuple[int, ...] = ()
    """How many steps back each one lies that it must follow."""
    counters: tuple[Any, ...] = ()
    """What a set or a wait uses, by its key, or the `Counter`s of a send or a receive."""
    spare: int = 0
    """For a wait, how many of its flag's sets had been issued and not waited for."""
    meeting: Meeting | None = None
    essential: bool = False


@dataclass(eq=False)
class Tape:
    """The steps of one core's program. For Linx they are blocks."""

    core: Core
    kernel: Hashable
    """What tells its launch's kernel from the others of a run."""
    steps: list[Any] = field(default_factory=list)
    auto_sync: bool = False
    share: float = 1
    """The share of the core's ops that the tape holds, which is less than 1 in a sample."""

    def with_steps(self, steps: list[Any], **changes: Any) -> Self:
        """Copy the tape, with other steps."""
        return replace(self, steps=steps, **changes)

    def is_like(self, other: "Tape") -> bool:
        """Whether two tapes are of one kernel and one kind of core."""
        return self.kernel == other.kernel and self.core.kind == other.core.kind


Blocks = list[list[Tape]]
"""The tapes of each block of a launch."""


@dataclass(frozen=True)
class Recording:
    """All that is needed to time a run again."""

    machine: Machine
    script: Sequence[Launch | Sequence[int] | float]
    """The launches in order. Between a host's tasks are its waits and its own cycles."""
    blocks: dict[int, Blocks]
    """The blocks that ran, by the number of their launch."""
    has_host: bool

    @property
    def launches(self) -> list[Launch]:
        """The launches in order."""
        return [each for each in self.script if isinstance(each, Launch)]

    def tapes(self) -> Iterator[Tape]:
        """Go through the tapes of all cores."""
        return (tape for blocks in self.blocks.values() for block in blocks for tape in block)

    def edited(self, edit: Callable[[Tape], Tape], like: Tape | None = None) -> Self:
        """Edit each tape, or only those that are like a given one."""

        def each(tape: Tape) -> Tape:
            return edit(tape) if like is None or tape.is_like(like) else tape

        blocks = {n: [[*map(each, block)] for block in all_] for n, all_ in self.blocks.items()}
        return replace(self, blocks=blocks)


Edit = Callable[[Recording], Recording]
"""A function that takes a cause out of a recording."""


def set_of_each_wait(steps: Sequence[Step]) -> dict[int, tuple[int, Hashable]]:
    """Pair each wait, by its position, with the position of its set and their flag.

    A wait counts back from itself, so pairs stay right on a tape that leaves out whole trips. One
    that takes an initial token has no set.
    """
    sets: dict[Hashable, list[int]] = defaultdict(list)
    turns = []
    for position, step in enumerate(steps):
        if step.kind == "set":
            for flag in step.counters:
                sets[flag].append(position)
        elif step.kind == "wait":
            (flag,) = step.counters
            turns.append((position, flag, len(sets[flag]) - step.spare))
    return {at: (sets[flag][n], flag) for at, flag, n in turns if 0 <= n < len(sets[flag])}


def loops_of(trip: Trip | None) -> list[tuple[Site, int]]:
    """List the loops around a step, outermost first, each with its iteration."""
    loops = []
    while trip:
        site, iteration, trip = trip
        loops.append((site, iteration))
    return loops[::-1]


def trip_of(step: Step, loop: Site) -> int | None:
    """Give the iteration of a loop that a step is in, or None if it is outside the loop."""
    return next((iteration for site, iteration in loops_of(step.trip) if site is loop), None)


def merged(extents: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the ranges of addresses that overlap, and list the results in order."""
    joined: list[tuple[int, int]] = []
    for low, high in sorted(extents):
        if joined and low < joined[-1][1]:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined


def total_size(extents: Iterable[tuple[int, int]]) -> int:
    """Count the bytes that lie in any of some ranges."""
    return sum(high - low for low, high in merged(extents))
