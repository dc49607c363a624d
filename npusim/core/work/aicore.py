"""How much an op of the AICore has to do."""

from collections.abc import Hashable
from typing import NamedTuple

from npusim.core.work.vector import PriceClass

Work = Hashable

BLOCK_BYTES = 32
"""Tiles, DMA and vector accesses start on a multiple of this in an on-chip buffer."""
VECTOR_BYTES = 256
"""What one repeat of A2 and A3, or one register of A5, holds."""
REGISTER_BITS = 8 * VECTOR_BYTES
BANK_GROUPS = 16
"""On A2 and A3, neighbouring blocks of UB lie in this many groups of banks in turn."""
BANK_SPAN = 1 << 16
"""On A2 and A3, each stretch of this many bytes of UB has its own bank in every group."""


class Transfer(NamedTuple):
    """Bytes moved from one space to another. A prefetch of its footprint goes to `l2`."""

    source: str
    target: str
    size: int
    bursts: int = 1
    """Contiguous runs on the side that has more of them; for GM, on the GM side."""
    reshapes: bool = False
    """Whether the layout changes on the way, as from ND to NZ."""
    uncached: bool = False
    """Whether a hint sends it round L2, straight to or from HBM."""


class Matmul(NamedTuple):
    """An (m, k) by (k, n) product on the cube."""

    m: int
    k: int
    n: int
    element: str
    """The name of the left operand's format."""
    accumulates: bool = False
    """Whether it adds to what the accumulator holds."""


class Placement(NamedTuple):
    """Where an operand lies among the banks of UB. On A5, only `block_stride` counts."""

    address: int
    pitch: int
    """Bytes from one row to the next."""
    block_stride: int = 1
    """Blocks from each block of a repeat to the next."""

    @classmethod
    def of(cls, address: int, pitch: int, block_stride: int = 1) -> "Placement":
        """Keep only what selects a bank, so that ops which cost the same compare equal."""
        turn = BANK_GROUPS * BLOCK_BYTES
        return cls(address - address % BANK_SPAN + address % turn, pitch % turn, block_stride)


class TileWork(NamedTuple):
    """One tile op on the vector unit."""

    pattern: str
    """`unary`, `binary`, `scalar`, `fill`, `convert`, `row_reduce`, `column_reduce`, `row_expand`,
    `column_expand`, `compare`, `select`, `transpose`, `gather`, `sort`, or `scalar_loop` for
    one element at a time on the scalar unit."""
    operation: str
    """The arithmetic at its heart, such as `add`, `exp`, `max` or `copy`."""
    element: str
    """The name of the source's format."""
    bits: int
    rows: int
    cols: int
    pitch: int
    """Elements from one row to the next. Rows that touch can be treated as one."""
    result_bits: int = 0
    """For a conversion: the width of a result."""
    precise: bool = False
    """Whether the op asks for high precision, which A5 gets by a long routine."""
    chain: tuple[PriceClass, ...] = ()
    """The instructions behind `operation`, each of which needs the one before it."""
    placement: tuple[Placement, ...] = ()
    """The result and then the sources of an elementwise op, as far as its banks are modelled."""

    @property
    def lanes(self) -> int:
        """How many elements a register holds, on the wider side of a conversion."""
        return REGISTER_BITS // max(self.bits, self.result_bits)


class ThreadWork(NamedTuple):
    """A SIMT launch."""

    issues: int
    """Instructions, counted once for each warp that ran them; 0 for a lone atomic."""
    gm_rounds: int
    """The loads, stores and atomics of GM that were executed, by all warps at once."""


class Duration(NamedTuple):
    """Work that is already priced, in cycles."""

    latency: float
    """From the op's start until its results are there."""
    occupancy: float
    """From the op's start until its unit can start the next."""
