"""What the HTML report knows of a run besides its timeline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from npusim.base.location import Location

if TYPE_CHECKING:
    from npusim.core.result import Span

Interval = tuple[float, float]
SpanKind = Literal["work", "wait", "signal", "stuck", "cut"]
"""A `stuck` op can never end. One that is `cut` was under way when a fault ended the run."""


class UnitTrack(NamedTuple):
    """One unit of one physical core. Each of its sets of intervals includes the one before."""

    core: str
    unit: str
    name: str
    """What `Result.units` calls the unit."""
    busy: list[Interval]
    """The cycles that `Result.units` counts as busy."""
    running: list[Interval]
    """The cycles in which an op had started and not ended."""
    occupied: list[Interval]
    """The cycles in which an op was running, or was waiting for another."""


class SpanContext(NamedTuple):
    """Where and when in the program a span's op ran."""

    track: int
    """The position of its unit in `Activity.tracks`."""
    core: str
    """What findings call its core."""
    iteration: str
    """Its iteration of each loop, worded as in findings."""
    kind: SpanKind


@dataclass(frozen=True)
class Activity:
    """The ops of a run by physical core, and the code that they came from."""

    spans: list["Span"]
    """The timeline, and then the op that each unit had got to if the run did not finish."""
    contexts: list[SpanContext]
    """The context of each span."""
    tracks: list[UnitTrack]
    critical: list[int]
    """The spans of the critical path, in order."""
    texts: dict[str, str]
    """The text of each `.pto` kernel that ran, by its path, unless several share that."""
    code: list[Location]
    """The disassembly of the Linx functions that ran, in order of address."""
    capacities: dict[str, int]
    """The bytes of each buffer that `Result.lifetimes` may name, where the machine says."""
