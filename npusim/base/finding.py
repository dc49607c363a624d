"""What the simulator has to say about a kernel, as data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from npusim.base.location import Location

Severity = Literal["error", "warning", "note"]
_Fault = Literal["deadlock", "out-of-bounds", "misaligned", "invalid", "trap"]
_Card = Literal["illegal", "library", "device", "overlap", "scratch", "leftover-mode"]
_Hazard = Literal["race", "uninitialized", "overwritten", "layout", "unflushed"]
_Sync = Literal["leftover-flag", "unfreed-slot", "shared-id", "unit-flag", "launch", "auto-sync"]
_Queue = Literal["queue-overrun", "never-rung", "shared-channel", "failed-post", "remote-write"]
_Session = Literal["invalid-template", "scratch-collision", "event-collision"]
_Linx = Literal["bare-tmov", "tile-spill", "tile-overrun", "unverified", "host-file", "no-data"]
_Comparison = Literal["mismatch", "diff", "regression", "cycles", "budget", "expectation", "exit"]
_Refusal = Literal["input", "arguments", "unsupported", "limit", "interrupted", "timeout", "crash"]
_Doubt = Literal["coverage", "golden", "non-finite", "sync"]
Kind = Literal[
    _Fault, _Card, _Hazard, _Sync, _Queue, _Session, _Linx, _Comparison, _Refusal, _Doubt
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Cell = str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Table:
    """Evidence for a finding, such as a ROB dump. Reports show it without interpreting it."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]

    def __post_init__(self) -> None:
        """Store the rows as plain tuples, since named tuples would reach JSON as objects."""
        object.__setattr__(self, "rows", tuple(map(tuple, self.rows)))


class WaitFor(NamedTuple):
    """An edge of a deadlock's wait-for graph, between short names such as `block 0 cube MTE1`."""

    waiter: str
    awaited: str
    reason: str


class Insertion(NamedTuple):
    """A sync op to add to a kernel: as a line of its own, or within a line of several ops."""

    before_line: int
    """The line that it goes above. Several for one line keep their order."""
    text: str
    column: int | None = None
    """If set, it goes into that line instead, before this column and with a space on each side."""


@dataclass(frozen=True, slots=True)
class MissingFlag:
    """The `pto.set_flag` and `pto.wait_flag` that would order two pipes of one core."""

    source: str
    """The pipe that sets the flag, such as `MTE2`."""
    target: str
    """The pipe that waits for the flag."""
    after: Location
    """The line that the set goes after."""
    before: Location
    """The line that the wait goes before."""
    crosses_iterations: bool
    """Whether the wait is an iteration later, so that the loop also needs a set before it and a
    wait after it."""
    kind: Literal["flag"] = "flag"
    """The tag that tells the kinds of fix apart in JSON."""
    insertions: tuple[Insertion, ...] = ()
    """The lines to add. Their event id fits the kernel, and the other fixes of the same run."""


@dataclass(frozen=True, slots=True)
class MissingBarrier:
    """The `pto.barrier` that would make a pipe end one op before it starts a later one."""

    pipe: str
    after: Location
    """The op that has to end first."""
    before: Location | None = None
    """The op that has to wait. If it is not known, the barrier goes straight after the first."""
    kind: Literal["barrier"] = "barrier"
    """The tag that tells the kinds of fix apart in JSON."""
    insertions: tuple[Insertion, ...] = ()
    """The line to add."""


@dataclass(frozen=True, slots=True)
class MissingFence:
    """The `pto.mem_bar` that would order two accesses inside a vector scope."""

    order: str
    """The kinds of access that it keeps apart, such as `VST_VLD`."""
    after: Location
    before: Location
    kind: Literal["mem_bar"] = "mem_bar"
    """The tag that tells the kinds of fix apart in JSON."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem or remark, with the places that it concerns, most important first."""

    kind: Kind
    severity: Severity
    message: str
    locations: tuple[Location, ...] = ()
    hint: str | None = None
    """Advice on what to change in the kernel or the command."""
    tables: tuple[Table, ...] = ()
    count: int = 1
    """How many times the finding occurred at these places."""
    graph: tuple[WaitFor, ...] = ()
    fix: MissingFlag | MissingBarrier | MissingFence | None = None
    """The sync that a race lacks, if one flag or barrier would do. `hint` is worded from it."""
    also_cured: tuple["Finding", ...] = ()
    """The other races that the same fix cures, which are shown only as part of this one."""

    def __str__(self) -> str:
        place = f"{self.locations[0]}: " if self.locations else ""
        return place + self.message + (f" ({self.hint})" if self.hint else "")
