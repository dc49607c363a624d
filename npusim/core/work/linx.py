"""How much a Linx tile block has to do."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LaneUnit = Literal["scalar", "alu", "multiply", "float", "convert", "divide", "special", "reduce"]
LaneAccess = Literal["load", "store"]
ScalarUnit = Literal["alu", "multiply", "divide", "load"]
VectorPipe = Literal["integer", "multiply", "special"]


class ScalarStep(NamedTuple):
    """One instruction of a scalar block. Floating-point arithmetic counts as a multiply."""

    unit: ScalarUnit
    registers: tuple[int, ...] = ()
    """The registers that it takes from earlier blocks."""
    inputs: tuple[int, ...] = ()
    """The earlier steps whose results it reads, by index."""
    results: tuple[int, ...] = ()
    """The registers that it writes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    """The work of a TLSU block."""

    kind: Literal["load", "store", "move", "gather", "scatter"]
    rows: int
    """Contiguous runs in memory: one for each element of a gather or scatter, one for a move."""
    row_bytes: int
    stride: int = 0
    """Bytes from one row to the next."""
    address: int = 0
    """Of the first row; for a gather or scatter, the lowest that it touches."""
    span: int = 0
    """Bytes from `address` to the end of the last one touched."""
    addresses: NDArray[np.int64] | None = field(default=None, compare=False)
    """The address of each active element of a gather or scatter, in lane order."""
    atomic: bool = False
    """It combines its values with those in memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Matmul:
    """The work of a cube block that multiplies. A packed pair counts as one 8-bit element."""

    m: int
    n: int
    k: int
    element_bytes: int
    scaled: bool = False
    """An MX form, which also reads a tile of scales for each operand."""
    packed: bool = False
    """Each element is a pair of 4-bit values."""
    shared_bytes: int = 0
    """How much this PE reads from shared tiles, scales included. `m` is its own share too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    """The work of a TEPL block or of ACCCVT: one pass over the valid part of its tiles."""

    read_bytes: int
    """Of the largest source."""
    written_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LaneStep:
    """One instruction of a SIMT body, as a lane group runs it."""

    unit: LaneUnit | LaneAccess
    """Anything uniform is "scalar"; rem and sqrt are "divide"; exp and the like are "special"."""
    pc: int = 0
    inputs: tuple[int, ...] = ()
    """The earlier steps whose results it reads, by index."""
    width: int = 4
    """Bytes in a lane: of the element for a load or store, else of the widest operand."""
    lane_stride: int = 0
    """A load's or store's bytes from lane 0 to lane 1, in the first group."""
    memory: bool = False
    """A load or store that goes to memory and not to a tile."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LaneProgram:
    """The work of a VPAR or MPAR block. Reuse the object: its cost is cached by identity."""

    steps: tuple[LaneStep, ...]
    """The path of the first lane group, loops unrolled, without the final L.BSTOP."""
    groups: int
    lanes: int
    """Active lanes of the first group."""
    stretch: float = 1
    """If `steps` is only the start of a very long path, how many times longer the whole is."""


BlockWork = Transfer | Matmul | Sweep | LaneProgram
