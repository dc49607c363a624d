"""What a tile block can reach besides its own operands."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from npusim.base.errors import Error, KernelError, UnsupportedError
from npusim.base.finding import Finding, Kind, Severity
from npusim.core.block import Block
from npusim.isa.linx.blocks.shared import SharedTiles
from npusim.isa.linx.blocks.tiles import UNDEFINED_SIZE, Tile
from npusim.isa.linx.blocks.whole import WholeTiles
from npusim.isa.linx.detection import Evidence
from npusim.isa.linx.generation import KNOWN_UP_TO, Generation
from npusim.isa.linx.header import TileHeader
from npusim.memory.space import Space


class Cluster:
    """A cluster holds the tiles that the PEs of one run have in common."""

    def __init__(self, pes: int = 1) -> None:
        self.quarters = SharedTiles(pes)
        self.whole = WholeTiles(pes)


@dataclass(kw_only=True)
class PeContext:
    """A context gives one PE's blocks the memory, the other PEs and the run's findings."""

    number: int
    memory: Space
    cluster: Cluster
    findings: list[Finding]
    timed: bool
    footprints: bool = False
    """Whether SIMT blocks collect their footprints."""
    inferred: Mapping[str, str]
    """The machine's `inferred.*` options."""
    evidence: Evidence = "stated"
    """How the program's generation is known."""
    max_steps: int | None = None
    latest: Block | None = None
    """The last tile block that this PE has run."""
    _said: set[Hashable] = field(default_factory=set)

    def remark(
        self,
        kind: Kind,
        severity: Severity,
        message: str,
        header: TileHeader,
        hint: str | None = None,
    ) -> None:
        """Add a finding: a note once in a run, and anything worse once for each block or body."""
        key = message if severity == "note" else (kind, header.body or header)
        if key in self._said:
            return
        self._said.add(key)
        if severity != "note" or all(message != each.message for each in self.findings):
            self.findings.append(Finding(kind, severity, message, (header.location,), hint))

    def doubt_generation(self, message: str, header: TileHeader, other: Generation) -> None:
        """Note that a block would give other values if the file were of another generation."""
        hint = f"name the generation with --encoding {header.generation} or --encoding {other}"
        self.remark("unverified", "note", message, header, hint)

    def unknown(self, message: str, header: TileHeader) -> Error:
        """Give the error for operands that do not suit their operation.

        They are a fault in code of a finished generation. A later compiler may mean something by
        them, so they are unsupported in any code that one could have written.
        """
        if header.generation.since(Generation.EARLY) or self.evidence == "open":
            return UnsupportedError(f"{message}; {KNOWN_UP_TO}")
        return KernelError(message)

    def unwritten(self, name: str, header: TileHeader) -> Tile:
        """Stand in for a tile that is read before any block has written it."""
        message = f"{header.function} reads {name} before any block has written it"
        if self.inferred["unwritten_tile"] == "fault":
            raise KernelError(message, kind="uninitialized")
        self.remark("uninitialized", "warning", message, header)
        return Tile.blank(UNDEFINED_SIZE)
