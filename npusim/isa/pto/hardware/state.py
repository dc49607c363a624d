"""The machine as a running kernel sees it: a device, the cores of a block, and their buffers."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from npusim.base.errors import LimitError, UnsupportedError
from npusim.base.finding import Finding
from npusim.core.coverage import Visits
from npusim.core.launch import Occupancy
from npusim.core.observer import Detail
from npusim.core.op import SCALAR, Op, Site, Trip
from npusim.core.options import Options
from npusim.core.sync import Peer, SyncCore
from npusim.machines import Machine
from npusim.memory.host import HostArrays
from npusim.memory.space import Bytes, Space

T = TypeVar("T")
MAX_STEPS = 20_000_000
"""Scalar instructions and loop iterations, for each core."""
VECTORS_PER_BLOCK = 2


class Stateful:
    """Lets each op family keep its own registers, queues and counters here, made on first use."""

    def __init__(self) -> None:
        self._state: dict[Hashable, Any] = {}

    def state(self, make: Callable[..., T], *key: Hashable) -> T:
        """The one object that `make(self, *key)` gives."""
        found = self._state.get((make, key))
        if found is None:
            found = self._state[make, key] = make(self, *key)
        return found


class Device(Stateful):
    """What all the blocks of a launch share."""

    def __init__(
        self,
        machine: Machine,
        options: Options,
        gm: Space,
        ranks: int = 1,
        detail: Detail = Detail.NONE,
    ) -> None:
        super().__init__()
        self.machine = machine
        self.options = options
        self.detail = detail
        """What the run's observers need to be told."""
        self.checks_inside = Detail.INNER_CHECKS in detail
        self.gm = gm
        self.host = HostArrays(gm)
        self.rank = gm.rank
        self.prefix = f"rank {gm.rank} " if ranks > 1 else ""
        """What the names of its cores start with."""
        self.cubes = 0
        """Cube cores that run in each block."""
        self.vectors = 0
        """Vector cores that run in each block."""
        self.findings: list[Finding] = []
        self.output = bytearray()
        self.visits = Visits()
        self.on_chip: dict[Hashable, Bytes] = {}
        """The bytes of each physical core's buffers, which its blocks use in turn."""
        self._reported: set[Hashable] = set()

    @property
    def is_mixed(self) -> bool:
        """Whether each block has a whole AI core to itself, and not just one vector core."""
        return bool(self.cubes) or self.vectors > 1

    @property
    def occupies(self) -> Occupancy:
        """What each block takes of a chip that it shares with other launches."""
        if not self.is_mixed:
            return "vector"
        return "cluster" if self.vectors else "cube"

    def report(self, finding: Finding) -> None:
        """Add a finding that does not stop the run, unless its places already have one like it."""
        key = (finding.kind, finding.severity, finding.locations or finding.message)
        if key not in self._reported:
            self._reported.add(key)
            self.findings.append(finding)

    def peers(self, kinds: Collection[str], blocks: Iterable[int]) -> list[Peer]:
        """The cores of some kinds in some blocks. A kind that does not run still counts as one."""
        counts = {"cube": 1, "vector": max(self.vectors, 1)}
        return [
            Peer(self.prefix + core_name(block, kind, index), block)
            for block in blocks
            for kind in kinds
            for index in range(counts[kind])
        ]


class Cluster(Stateful):
    """One block: a cube core and two vector cores, whether or not all of them run."""

    def __init__(self, device: Device, block: int, slot: int) -> None:
        super().__init__()
        self.device = device
        self.block = block
        self.slot = slot
        self.cube = AICore(self, "cube", 0)
        self.vectors = [AICore(self, "vector", index) for index in range(VECTORS_PER_BLOCK)]

    @property
    def running_vectors(self) -> list["AICore"]:
        """The vector cores that the cube signals and hears from: at least the first."""
        return self.vectors[: max(self.device.vectors, 1)]


class AICore(SyncCore, Stateful):
    """One core of a block. Every step receives it as its first argument."""

    def __init__(self, cluster: Cluster, kind: str, index: int) -> None:
        device = cluster.device
        name = device.prefix + core_name(cluster.block, kind, index)
        SyncCore.__init__(
            self, name, kind, block=cluster.block, index=index, slot=cluster.slot, rank=device.rank
        )
        Stateful.__init__(self)
        if kind == "vector" and device.is_mixed:
            self.number = cluster.slot * VECTORS_PER_BLOCK + index
        self.cluster = cluster
        self.device = device
        self.max_steps = device.options.max_steps or MAX_STEPS
        self.marks = device.visits.marks
        self.spaces = {"gm": device.gm}
        self.dma_polls: set[Site] = set()
        """The loops that only poll, and do so by copying from GM."""
        self.data_loads: set[Site] = set()
        """The loads in an `scf.while` that have no say in when it ends."""
        self.exit_checks: list[Callable[[], None]] = []
        """What looks at the core's state once its program has run to the end."""

    @property
    def partners(self) -> list["AICore"]:
        """Its block's cores of the other kind."""
        return self.cluster.running_vectors if self.kind == "cube" else [self.cluster.cube]

    def finish(self) -> None:
        """Check the state in which the core's program has run to its end."""
        for check in self.exit_checks:
            check()

    def may_spin(self, trip: Trip, op: Op) -> bool:
        loop, *_ = trip
        if op.unit != SCALAR:
            return loop in self.dma_polls
        return loop.name == "scf.while" and op.site not in self.data_loads

    def space(self, name: str) -> Space:
        """GM or an on-chip buffer. The cube's buffers are the block's; its `ub` is vector 0's."""
        if name not in self.spaces:
            self.spaces[name] = self._open(name)
        return self.spaces[name]

    def memories(self) -> Mapping[str, Space]:
        """Give GM, and the buffers that the machine has for this kind of core."""
        buffers = self.device.machine.section("buffers")
        own = [name for name in buffers if (name == "ub") == (self.kind == "vector")]
        return {name: self.space(name) for name in ("gm", *own)} | self.spaces

    def _open(self, name: str) -> Space:
        vector = self if self.kind == "vector" else self.cluster.vectors[0]
        owner = vector if name == "ub" else self.cluster.cube
        if owner is not self:
            return owner.space(name)
        device = self.device
        place = device.occupies, self.slot, self.kind, self.index, name
        space = Space.buffer(name, capacity(device.machine, name), device.on_chip.get(place))
        device.on_chip[place] = space.allocations[0].data
        return space

    def exhausted(self) -> NoReturn:
        """Stop a run that is over its budget. That is no proof of a hang."""
        raise LimitError(
            f"{self.name} is still in this loop after {self.max_steps} steps",
            hint="if it is meant to run this long, raise the limit with --max-steps",
        )


def capacity(machine: Machine, space: str) -> int:
    """The size of an on-chip buffer."""
    if f"buffers.{space}" not in machine:
        raise UnsupportedError(f"{machine.name} has no buffer named '{space}'")
    return int(machine[f"buffers.{space}"])


def core_name(block: int, kind: str, index: int) -> str:
    """What reports call a core."""
    return f"block {block} cube" if kind == "cube" else f"block {block} vector {index}"
