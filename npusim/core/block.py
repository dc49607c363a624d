"""What a Linx front end tells the timing model about each block.

A `BlockCode` is worked out once for each address. A `Block` is one execution of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from npusim.base.location import Location
from npusim.core.access import AddressSpace
from npusim.core.op import Core, Op, Site
from npusim.core.work.linx import BlockWork, ScalarStep, VectorPipe

ACCUMULATOR = "acc"
"""The hand of the cube's accumulator. The hands of the tile file are "t", "u", "m" and "n"."""

HAND_DEPTH = 16
"""How many results back a source can reach in its hand."""

Engine = Literal["scalar", "tlsu", "vector", "cube"]
ENGINES: tuple[Engine, ...] = get_args(Engine)


@dataclass(frozen=True, slots=True)
class TileSource:
    """A tile that a block reads: `t#1` is the newest result of hand "t"."""

    hand: str
    distance: int
    last_use: bool = False
    """Whether the encoding frees the tile after this read (June 2026, without `.reuse`)."""

    def __str__(self) -> str:
        return f"{self.hand}#{self.distance}"


@dataclass(frozen=True, slots=True)
class TileResult:
    """A tile that a block pushes onto a hand."""

    hand: str
    size: int
    """The tile's size in bytes."""


def registers_in(mask: int) -> tuple[int, ...]:
    """The numbers of the registers in a set."""
    return tuple(number for number in range(mask.bit_length()) if (mask >> number) & 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class BlockCode:
    """The static side of a block. Register sets are masks, with bit n for register n."""

    location: Location
    """The block's first instruction: its pc, symbol and disassembly."""
    opcode: str
    """The block's kind, such as "STD", "FENTRY", "TLOAD", "TMATMUL.ACC", "TADD" or "VPAR"."""
    engine: Engine = "scalar"
    dtype: str | None = None
    instructions: int = 1
    """How many instructions the block has, counting its header but not a SIMT body."""
    branches: bool = False
    """Whether the next block is known only once this one has run."""
    reads: int = 0
    """Registers whose values come from earlier blocks."""
    writes: int = 0
    constants: int = 0
    """The registers in `writes` that end up holding an immediate."""
    dim_registers: int = 0
    """Registers that B.DIM reads, other than zero."""
    loads: int = 0
    """How many scalar loads the block holds."""
    stores: int = 0
    steps: tuple[ScalarStep, ...] = ()
    """The instructions of a scalar block, as if it had no jumps."""
    pipe: VectorPipe = "integer"
    """The pipe of the vector core that a TEPL block runs on."""
    sources: tuple[TileSource, ...] = ()
    results: tuple[TileResult, ...] = ()
    inherits: bool = False
    """Whether it is a TMOV with neither B.DATR nor B.DIM, which uses its source's descriptor."""
    assembles: bool = False
    """Whether it is a later part of an assembly, which writes into its last source tile."""
    drains: bool = False
    """A barrier: it starts once every older block has committed, and other PEs follow it."""

    @cached_property
    def site(self) -> Site:
        """The site that every execution of the block shares."""
        return Site(self.opcode, self.location, self.dtype)

    @cached_property
    def read_registers(self) -> tuple[int, ...]:
        """The numbers of the registers in the mask `reads`."""
        return registers_in(self.reads)

    @cached_property
    def written_registers(self) -> tuple[int, ...]:
        """The numbers of the registers in the mask `writes`."""
        return registers_in(self.writes)


Extent = tuple[int, int]
"""A range of addresses: the first byte touched, and the one after the last."""


def widened(extent: Extent | None, low: int, high: int) -> Extent:
    """Widen an extent so that it also covers the bytes from `low` up to `high`."""
    if extent is None:
        return low, high
    return (low if low < extent[0] else extent[0]), (high if high > extent[1] else extent[1])


class BlockCore(Core):
    """A PE, which can show its code to a report."""

    memory: AddressSpace | None = None

    def around(self, pc: int, before: int, after: int) -> list[Location]:
        """Disassemble the instruction at `pc`, with `before` and `after` more around it."""
        return []


class Block(Op):
    """One execution of a block. It has already taken effect: only its time is still open.

    A front end sets `after` to the blocks of other PEs whose tiles this one took.
    """

    work: BlockWork | None
    shared_result: tuple[int, int] | None = None
    """The number of the shared tile that this PE writes, and how many bytes it allocates."""
    turns: tuple[tuple[int, float, float], ...] = ()
    """The identity of each port that has served the block, and from when until when."""

    def __init__(
        self,
        code: BlockCode,
        dims: tuple[int, ...] = (),
        work: BlockWork | None = None,
        *,
        loaded: Extent | None = None,
        stored: Extent | None = None,
    ) -> None:
        self.code = code
        self.site = code.site
        self.unit = code.engine
        self.dims = dims
        """The values of lb0, lb1 and lb2."""
        self.work = work
        self.loaded = loaded
        """The memory that the block read, other than by a `Transfer`."""
        self.stored = stored

    def detail(self) -> str:
        if self.code.inherits:
            return "no descriptor"
        shape = "x".join(str(dim) for dim in self.dims)
        return " ".join(part for part in (self.code.dtype, shape) if part)


Touched = tuple[int, bool, int, int]
"""A block's position in a trace, whether it stored, and the address and size of the access."""


class ScalarTrace:
    """Some scalar blocks in the order in which they ran. Every such run shares this object."""

    is_hot = False
    """Whether they have run in this order before."""

    def __init__(self, codes: Sequence[BlockCode]) -> None:
        self.codes = codes
        self.instructions = sum(code.instructions for code in codes)
        self.branches = [code for code in dict.fromkeys(codes) if code.branches]
        self.writers = [code for code in dict.fromkeys(reversed(codes)) if code.writes][::-1]
        """The blocks that write registers, in the order in which each last ran."""


class ScalarRun(Op):
    """Stands in a lone PE's stream for the blocks of a trace, if no observer needs every op."""

    def __init__(self, trace: ScalarTrace, touched: Sequence[Touched]) -> None:
        self.site = trace.codes[0].site
        self.unit = "scalar"
        self.trace = trace
        self.touched = touched

    def blocks(self) -> list[Block]:
        """Make the op of each block."""
        blocks = [Block(code) for code in self.trace.codes]
        for position, is_store, address, size in self.touched:
            if size and position < len(blocks):  # which leaves out a block that failed
                block = blocks[position]
                if is_store:
                    block.stored = widened(block.stored, address, address + size)
                else:
                    block.loaded = widened(block.loaded, address, address + size)
        return blocks
