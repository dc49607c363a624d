"""The state of lane groups that run a body together.

Every value is an array of groups by lanes. An axis along which it does not vary has length one,
so a uniform value costs no more than a scalar. A value keeps the type that its producer gave it,
and each reader takes its bits as the type that the instruction names.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from npusim.base.cache import BoundedCache
from npusim.base.errors import KernelError, LimitError
from npusim.core.access import Access
from npusim.core.block import Extent
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.numerics.formats import Array
from npusim.isa.tile.masks import pack_mask, unpack_mask
from npusim.memory.layout import blocks
from npusim.memory.space import Bytes, Space

MAX_LANES = 1 << 22
"""One block's lb0 x lb1 x lb2 may be at most this."""

DType = np.dtype[Any]
Reader = Callable[["Frame"], Array]
Writer = Callable[["Frame", Array], None]
Step = Callable[["Frame"], None]

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_T_QUEUE, _U_QUEUE = len(regs.VECTOR_HANDS), len(regs.VECTOR_HANDS) + 1


_KEPT = 64
"""Patterns, and places, in one frame."""


def _cache() -> dict[Any, Any]:
    return BoundedCache(_KEPT)


def uniform(number: int) -> Array:
    """Make a 64-bit number that is the same in every lane of every group."""
    return np.array(sign_extend(number, 64), np.int64, ndmin=2)


def reinterpret(value: Array, dtype: DType) -> Array:
    """Read the low bits of a value as another type. Bits that it lacks are zero."""
    if value.itemsize >= dtype.itemsize and value.dtype.kind in "iu" and dtype.kind in "iu":
        return value.astype(dtype) if value.itemsize > dtype.itemsize else value.view(dtype)
    if value.itemsize != dtype.itemsize:
        value = value.view(_UNSIGNED[value.itemsize]).astype(_UNSIGNED[dtype.itemsize])
    return value.view(dtype)


def to_bits(flags: Array) -> Array:
    """Pack each group's flags into one 64-bit mask."""
    padded = np.zeros((len(flags), regs.LANES), np.bool_)
    padded[:, : flags.shape[1]] = flags
    return pack_mask(padded).view(np.uint64)


class Grid:
    """The lanes of a block. A group holds up to 64 values of lc0, at one lc1 and lc2."""

    def __init__(self, bounds: tuple[int, ...]) -> None:
        across, rows, planes = bounds
        if across * rows * planes > MAX_LANES:
            raise LimitError(f"the block has more than the limit of {MAX_LANES} lanes")
        per_row = blocks(across, regs.LANES)
        self.lanes = min(across, regs.LANES)
        self.groups = per_row * rows * planes
        group = np.arange(self.groups)[:, np.newaxis]
        first = group % per_row * regs.LANES if per_row > 1 else uniform(0)
        counters = (
            first + np.arange(self.lanes),
            group // per_row % rows if rows > 1 else uniform(0),
            group // (per_row * rows) if planes > 1 else uniform(0),
        )
        self.numbers = group
        self.named: dict[int, Array] = {regs.ZERO: uniform(0)}
        self.named.update(zip(regs.COUNTERS, counters, strict=True))
        self.named.update(zip(regs.BOUNDS, map(uniform, bounds), strict=True))
        self.present = counters[0] < across
        self.named[regs.MASK] = to_bits(self.present)
        self.active = None if self.present.all() else self.present
        self.patterns = _cache()
        """The address patterns worked out while every lane was active."""


@dataclass(kw_only=True)
class Surroundings:
    """What all the groups of one run of a block share."""

    memory: Space
    tiles: dict[int, Bytes]
    """The tiles, by the register that holds each one's base."""
    spill: int | None = None
    """The register of the scratch tile, of which each group has its own share."""
    spill_size: int = 0
    outputs: dict[int, Array] = field(default_factory=dict)
    accesses: list[Access] | None = None
    """The footprint in memory, which is collected only if it is needed."""
    loaded: Extent | None = None
    stored: Extent | None = None
    strides: dict[int, int] = field(default_factory=dict)
    """The bytes from lane 0 to lane 1, by the address of each load and store."""
    pitches: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The counter that numbers each stored tile's lines and the bytes between them, by register."""
    reached_memory: bool = False
    overrun: str | None = None
    """What the first access that left its tile did."""


@dataclass(kw_only=True, slots=True)
class Frame:
    """The registers of some groups that are all at the same instruction."""

    around: Surroundings
    numbers: Array
    """Which groups of the grid these are."""
    present: Array
    """The lanes that are inside the grid."""
    active: Array | None
    """The lanes that `p` enables, or None for every one."""
    named: dict[int, Array]
    queues: list[deque[Array]]
    patterns: dict[Any, Any]
    places: dict[Any, Any] = field(default_factory=_cache)
    """This and `patterns` are what `address.py` has worked out since the mask last changed."""

    @classmethod
    def start(cls, grid: Grid, around: Surroundings, inputs: dict[int, Array]) -> Self:
        """Make the frame of all the groups of a grid, at the first instruction."""
        nothing = [grid.named[regs.ZERO]] * regs.DEPTH
        return cls(
            around=around,
            numbers=grid.numbers,
            present=grid.present,
            active=grid.active,
            named=grid.named | inputs,
            queues=[deque(nothing, regs.DEPTH) for _ in range(_U_QUEUE + 1)],
            patterns=grid.patterns,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of groups, and of lanes in each."""
        return len(self.numbers), self.present.shape[1]

    def subset(self, groups: Array | slice) -> "Frame":
        """Make a frame for some of these groups, which go their own way from here."""

        def part(value: Array) -> Array:
            return value if len(value) == 1 else value[groups]

        return Frame(
            around=self.around,
            numbers=self.numbers[groups],
            present=part(self.present),
            active=None if self.active is None else part(self.active),
            named={register: part(value) for register, value in self.named.items()},
            queues=[deque(map(part, queue), regs.DEPTH) for queue in self.queues],
            patterns={},
        )

    def flags(self, bits: Array) -> Array:
        """Give each lane its bit of a 64-bit mask."""
        return unpack_mask(bits, self.shape[1])

    def set_mask(self, value: Array) -> None:
        """Write `p`."""
        bits = self.named[regs.MASK] = reinterpret(value, np.dtype(np.uint64))
        active = self.flags(bits) & self.present
        was_whole, self.active = self.active is None, None if active.all() else active
        if not (was_whole and self.active is None):
            self.patterns, self.places = _cache(), _cache()


def queue_slot(register: int) -> tuple[int, int] | None:
    """Give the queue that a source reads and how far back, or None if it has a fixed name."""
    if register in regs.VECTOR_SOURCES:
        return divmod(register % (1 << regs.INDEX_BITS), regs.HAND_STRIDE)
    if regs.T_SOURCE <= register < regs.U_SOURCE + regs.DEPTH:
        queue, back = divmod(register - regs.T_SOURCE, regs.DEPTH)
        return _T_QUEUE + queue, back
    return None


def result_queue(register: int) -> int | None:
    """Give the queue that a result is pushed onto, or None if it has a fixed name."""
    if register in regs.VECTOR_RESULTS:
        return register
    return {regs.PUSH_T: _T_QUEUE, regs.PUSH_U: _U_QUEUE}.get(register)


def constant(value: Array) -> Reader:
    """Make a reader that gives the same value in any frame."""
    return lambda frame: value


def raw_reader(register: int) -> Reader:
    """Make a reader that gives a register as its producer left it."""
    if (slot := queue_slot(register)) is not None:
        queue, back = slot
        return lambda frame: frame.queues[queue][back]

    def read(frame: Frame) -> Array:
        try:
            return frame.named[register]
        except KeyError:
            name = (regs.SCALAR_SOURCES | regs.SPECIAL_SOURCES)[register]
            raise KernelError(f"the body reads {name}, which the header does not give") from None

    return read


def reader(register: int, dtype: DType) -> Reader:
    """Make a reader that gives a register as a type."""
    raw, slot = raw_reader(register), queue_slot(register)
    queue, back = slot or (0, 0)
    last: list[Any] = [None, None]

    def read(frame: Frame) -> Array:
        value = frame.queues[queue][back]
        return value if value.dtype is dtype else reinterpret(value, dtype)

    def read_named(frame: Frame) -> Array:
        """Read a register that seldom changes, such as a lane counter, converting it only once."""
        value = raw(frame)
        if value is not last[0]:
            last[:] = value, reinterpret(value, dtype)
        return last[1]

    return read if slot else read_named


def writer(register: int, masked: bool) -> Writer:
    """Make a writer of a result. If it is `masked`, the lanes that `p` disables get zero."""
    queue = result_queue(register)
    if queue is None:
        if register == regs.MASK:
            return Frame.set_mask
        if register == regs.ZERO:
            return lambda frame, value: None
        return lambda frame, value: frame.around.outputs.update({register: value})
    if not masked or register not in regs.VECTOR_RESULTS:
        return lambda frame, value: frame.queues[queue].appendleft(value)

    def write(frame: Frame, value: Array) -> None:
        if frame.active is not None:
            value = value.view(_UNSIGNED[value.itemsize]) * frame.active
        frame.queues[queue].appendleft(value)

    return write
