"""The seam: a front end yields ops, and everything else consumes them."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.base.location import Location
from npusim.core.access import Access, AddressSpace
from npusim.core.work.aicore import Work

if TYPE_CHECKING:
    from npusim.core.executed import Instruction, OpTracer
    from npusim.core.observer import Observer

SCALAR = "S"
"""The name of the scalar unit. An op on it holds up the stream, and may return a value."""


class Site(NamedTuple):
    """A static instruction. Every op that it yields shares this one object."""

    name: str
    location: Location
    dtype: str | None = None
    """The data type that a Linx block names."""
    carries: bool = False
    """For a loop, whether it passes values from each trip to the next."""


Trip = tuple[Site, int, "Trip | None"]
"""A loop, its iteration counted from 0, and the trip of the loop around it."""
Extent = tuple[AddressSpace, bool, int, int]
"""A space, whether an access writes to it, its first byte, and the one after its last."""
BlockKey = tuple[int, int, int]
"""A launch, a rank and a block number, which together name one block of a run."""


def iteration(trip: Trip | None) -> str:
    """Word which iteration of each loop an op was in, from 0, as the end of a sentence."""
    parts = []
    while trip is not None:
        site, number, trip = trip
        parts.append(f"iteration {number} of the loop at {site.location.brief}")
    return f" in {', '.join(parts)}" if parts else ""


class Core:
    """One instruction stream's processor. Front ends subclass it to hold their state."""

    steps = 0
    """How many scalar instructions the core has executed so far."""
    issued = 0
    """How many ops the core has yielded so far."""
    trip: Trip | None = None
    calls: tuple[Site, ...] = ()
    """The calls of `.pto` functions that the core is inside, outermost first."""
    auto_sync = False
    """Whether ops are ordered as if a compiler had inserted ideal sync."""
    launch = 0
    """Which of the run's launches it belongs to, counted from 0. The runner sets this."""
    follows: int | None = None
    """The launch whose end, or the end of one of whose blocks, let this core's block start."""
    task: str | None = None
    """The task that it runs, where several share the chip."""
    source: tuple[str, str] | None = None
    """The path and the text of its kernel, if that is a text, for reports."""
    listeners: Sequence["Observer"] = ()
    """The observers that need to be told of each instruction. The runner sets this."""
    begun: "Instruction | None" = None
    """The instruction that a traced front end took up last, until an op stands for it."""

    def __init__(
        self, name: str, kind: str, *, block: int = 0, index: int = 0, slot: int = 0, rank: int = 0
    ) -> None:
        self.name = name
        self.kind = kind
        """The kind of core: `cube`, `vector`, `pe` or `sdma`."""
        self.block = block
        self.index = index
        """Which of its block's cores of that kind this is."""
        self.slot = slot
        """The physical place that the block runs in."""
        self.rank = rank
        self.number = slot + index
        """The physical core, among those of its kind."""
        self.track = name
        """The core's row in a timeline: its name, or the physical core if tasks share the chip."""

    @property
    def place(self) -> tuple[int, str, int]:
        """The identity of its physical core, which blocks and launches take turns on."""
        return self.rank, self.kind, self.number

    @property
    def block_key(self) -> BlockKey:
        """The identity of its block, which differs between launches and between ranks."""
        return self.launch, self.rank, self.block

    def unit_name(self, unit: str) -> str:
        """Name one of the core's units for a summary: `cube MTE2`, or just `tlsu` on a PE."""
        return unit if self.kind == "pe" else f"{self.kind} {unit}"

    def memories(self) -> Mapping[str, AddressSpace]:
        """Give the address spaces that the core can reach, by name."""
        return {}

    def position(self) -> Location | None:
        """Say where the core's program has got to. This base knows only the innermost loop."""
        return self.trip[0].location if self.trip else None

    def __repr__(self) -> str:
        return self.name


_RUNNERS_FIELDS = (
    *("core", "trip", "cause", "issued", "start", "end", "done", "left"),
    *("after", "link", "notes", "signals"),
)


class Op:
    """Work for one unit. This base takes time and touches nothing."""

    work: Work | None = None
    after: Sequence["Op"] = ()
    """Earlier ops that the hardware, or ideal sync, makes this one wait for."""
    essential = False
    """Whether it takes effect even when only cycles are wanted, as ringing a doorbell must."""
    documented_unit: str | None = None
    """The unit that a manual names for it, where the compiler puts it on another."""
    preludes: Iterator["Op"] | None = None
    """The ops that its unit runs first, if it can stop part-way to wait. Each is asked for only
    when the one before it has ended, and this op is the rest of the work."""
    prelude_of: "Op | None" = None
    """The op that this one leads up to, with which it was issued."""
    tracer: "OpTracer | None" = None
    """What reports its instructions, in a run with `Detail.INSTRUCTIONS`."""

    # The runner fills in the rest. It clears `after` and `cause` once observers have seen them.
    core: Core
    trip: Trip | None = None
    issued: float = 0
    start: float = 0
    end: float = 0
    done = False
    left: float = inf
    """When it left its unit's queue, which is once it and all before it there had ended."""
    cause: "Op | None" = None
    """The op that this one was last held up by: a link of the critical path."""
    link: Any = None
    """The critical path as far as this op. It has a field of its own, since most runs keep it."""
    notes: dict[object, Any] | None = None
    """The values that observers keep on this op through `observer.Notes`."""

    def __init__(self, site: Site, unit: str, work: Work | None = None) -> None:
        self.site = site
        self.unit = unit
        self.work = work

    def __init_subclass__(cls) -> None:
        """Show CPython the runner's fields on a class's first instance.

        It keeps attributes in a compact form only if it has seen their names that early. Ops are
        made long before they run, so each would otherwise pay for a dictionary of its own.
        """
        first = object.__new__(cls)
        for name in _RUNNERS_FIELDS:
            setattr(first, name, None)

    def next_prelude(self) -> "Op | None":
        """Take the next of the op's `preludes`, as if it had been issued with the op."""
        prelude = next(self.preludes, None) if self.preludes else None
        if prelude:
            prelude.core, prelude.trip, prelude.unit = self.core, self.trip, self.unit
            prelude.issued, prelude.prelude_of = self.start, self
            prelude.after = [*self.after, *prelude.after]
        return prelude

    def read(self) -> Any:
        """Take the inputs and work out the results at the op's start, changing nothing."""
        return None

    def publish(self, staged: Any) -> Any:
        """Write what `read` gave, at the op's end. A scalar op returns its stream's reply."""
        return None

    def apply(self) -> Any:
        """Read and publish at once, as functional mode does."""
        return self.publish(self.read())

    def skip(self) -> Any:
        """Stand in for `read` and `publish` when only cycles are wanted."""
        return None

    def footprint(self) -> Sequence[Access]:
        """List the op's accesses. Before `read`, a gather lists all that it might touch."""
        return ()

    def extents(self) -> Sequence[Extent]:
        """List the range of addresses that each of the op's accesses lies in."""
        return [(each.space, each.kind != "read", *each.extent) for each in self.footprint()]

    def trial(self) -> "Op | None":
        """Give a stand-in for a started op, which an analysis may run again on other bytes.

        Its `read` and `publish` change nothing outside its footprint. None means there is none.
        """
        return None

    def detail(self) -> str:
        """Describe the op's decoded controls for a timeline."""
        return ""

    def __repr__(self) -> str:
        return f"<{self.site.name} on {self.unit} at {self.site.location.brief}>"
