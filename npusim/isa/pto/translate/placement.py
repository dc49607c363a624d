"""Gives addresses to the tiles and FIFOs whose text has none, as `ptoas` does below level 3.

Tiles share bytes only when their buffer is too small to keep them apart, because sharing orders
ops that have nothing to do with each other.
"""

from collections.abc import Iterable
from itertools import chain
from math import prod
from typing import NamedTuple

from npusim.base.errors import InputError, KernelError, LimitError, UnsupportedError
from npusim.base.finding import Finding, Table
from npusim.core.blame import FAILURES, blame
from npusim.core.op import Site
from npusim.isa.pto.hardware.state import capacity
from npusim.isa.pto.hardware.values import alignment_of, holds_scales, layout_of
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.node import constant
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.syntax.type_reader import SPACES
from npusim.isa.pto.syntax.types import MemRefType, MultiTileType, TileType, Type
from npusim.isa.pto.translate.liveness import ALWAYS, Lifetime, lifetimes
from npusim.machines import Machine
from npusim.memory.layout import round_up

MAX_SHARING_TILES = 4096
"""How many tiles of one buffer are searched for bytes to share."""
_NAMED_IN_FINDING = 4


class Block(NamedTuple):
    """Bytes that one op asks for."""

    op: Operation
    space: str
    size: int
    lifetime: Lifetime = ALWAYS


Placed = dict[Block, int]


def extent_of(type: Type) -> tuple[str, int]:
    """The buffer that a tile, a multi-tile or a memref lives in, and its size in bytes."""
    if isinstance(type, MultiTileType):
        return type.tile.space, type.count * slot_stride(type.tile)
    if isinstance(type, TileType):
        return type.space, _tile_bytes(type)
    if isinstance(type, MemRefType) and type.space != "gm" and None not in type.shape:
        return type.space, prod(size or 0 for size in type.shape) * type.element.size
    raise UnsupportedError("only tiles and on-chip memrefs of a static shape can be allocated")


def slot_stride(type: TileType) -> int:
    """The bytes from one slot of a multi-tile to the next."""
    return _aligned(_tile_bytes(type), type.space)


def _tile_bytes(type: TileType) -> int:
    """A tile's size, up to the end of its last box, since a fractal tile takes whole boxes."""
    axes = zip(layout_of(type), (type.rows, type.cols), strict=True)
    return type.element.size + sum(axis.offset(round_up(n, axis.box) - 1) for axis, n in axes)


def reserved_bases(function: Operation) -> dict[Operation, int]:
    """Where each `pto.reserve_buffer` of a function starts. Its peer can work this out too."""
    placed = _given(function.walk())
    _reserve(function.walk(), placed)
    return {block.op: base for block, base in placed.items() if _is_reservation(block.op)}


def place(module: Module, entry: Operation, machine: Machine) -> dict[Operation, int]:
    """The address for each allocation that has none, in an entry function and its callees."""
    reachable = list(module.reachable(entry))
    fixed = _given(reachable)
    for function in (op for op in reachable if op.name == "func.func"):
        fixed |= {_reservation(op): base for op, base in reserved_bases(function).items()}
    spans = lifetimes(module, entry, machine)
    blocks = [_block(op, spans[op]) for op in spans if not op.group("addr").values]
    addresses: dict[Operation, int] = {}
    for space in dict.fromkeys(block.space for block in blocks):
        taken = {block: base for block, base in fixed.items() if block.space == space}
        wanted = [block for block in blocks if block.space == space]
        placed = _fit([b for b in wanted if not _is_scales(b)], taken, capacity(machine, space))
        for block in filter(_is_scales, wanted):
            placed[block] = _lowest(block._replace(lifetime=ALWAYS), taken | placed)
        addresses |= {block.op: placed[block] for block in wanted}
    return addresses


def _block(op: Operation, lifetime: Lifetime = ALWAYS) -> Block:
    try:
        return Block(op, *extent_of(op.results[0].type), lifetime)
    except FAILURES as failure:
        raise blame(failure, Site(op.name, op.location)) from None


def _is_scales(block: Block) -> bool:
    """Whether an op allocates MX scales, which are declared in FB but live beside L0A or L0B."""
    type = block.op.results[0].type
    return isinstance(type, TileType) and type.space == "fb" and holds_scales(type)


def _is_reservation(op: Operation) -> bool:
    return op.name == "pto.reserve_buffer"


def _reservation(op: Operation) -> Block:
    space, size = SPACES.get(str(op.option("location")).lower()), op.option("size")
    if space is None or not isinstance(size, int) or size <= 0:
        raise InputError("pto.reserve_buffer needs a location and a positive size", op.location)
    return Block(op, space, size)


def _given(operations: Iterable[Operation]) -> Placed:
    """The blocks whose address is a constant of the text."""
    placed = {}
    for op in operations:
        if _is_reservation(op) and isinstance(op.option("base"), int):
            placed[_reservation(op)] = op.option("base")
        elif op.name.startswith("pto.alloc_") and op.results:
            for address in map(constant, op.group("addr").values):
                if isinstance(address, int):
                    placed[_block(op)] = address
    return placed


def _reserve(operations: Iterable[Operation], placed: Placed) -> None:
    for block in map(_reservation, filter(_is_reservation, operations)):
        if block not in placed:
            placed[block] = _lowest(block, placed)


def _aligned(address: int, space: str) -> int:
    return round_up(address, alignment_of(space))


def _lowest(block: Block, placed: Placed, start: int = 0) -> int:
    """The first address from `start` on that is clear of all that is live with the block."""
    rivals = sorted(
        (base, base + other.size)
        for other, base in placed.items()
        if other.space == block.space and other.lifetime.overlaps(block.lifetime)
    )
    address = _aligned(start, block.space)
    for base, end in rivals:
        if address + block.size <= base:
            break
        address = max(address, _aligned(end, block.space))
    return address


def _fit(blocks: list[Block], fixed: Placed, size: int) -> Placed:
    """Place blocks side by side; or else round and round the buffer; or else packed by lifetime."""
    placed, cursor = {}, 0
    for block in blocks:
        placed[block] = _lowest(block._replace(lifetime=ALWAYS), fixed, cursor)
        cursor = placed[block] + block.size
    if cursor <= size:
        return placed
    if len(blocks) > MAX_SHARING_TILES:
        message = f"over {MAX_SHARING_TILES} tiles need to share {blocks[0].space.upper()}"
        raise LimitError(message, blocks[0].op.location, hint="give them addresses")
    in_time = sorted(blocks, key=lambda block: block.lifetime)
    by_size = sorted(in_time, key=lambda block: -block.size)
    by_length = sorted(by_size, key=lambda block: block.lifetime.first - block.lifetime.last)
    sweeps = (_sweep(in_time, fixed, wrap_at) for wrap_at in (size, 0))
    for placed in chain(sweeps, (_pack(order, fixed) for order in (by_size, by_length))):
        if all(placed[block] + block.size <= size for block in blocks):
            return placed
    raise _overflow([*fixed, *blocks], size)


def _sweep(in_time: list[Block], fixed: Placed, wrap_at: int) -> Placed:
    """Place each block after the one before, or low again if that would pass `wrap_at`."""
    placed, live, cursor = {}, dict(fixed), 0
    for block in in_time:
        live = {other: live[other] for other in live if other.lifetime.overlaps(block.lifetime)}
        address = _lowest(block, live, cursor)
        if address + block.size > wrap_at:
            address = _lowest(block, live)
        placed[block] = live[block] = address
        cursor = address + block.size
    return placed


def _pack(blocks: list[Block], fixed: Placed) -> Placed:
    placed = dict(fixed)
    for block in blocks:
        placed[block] = _lowest(block, placed)
    return placed


def _overflow(blocks: list[Block], size: int) -> KernelError:
    def live_with(block: Block) -> list[Block]:
        moment = Lifetime(block.lifetime.first, block.lifetime.first)
        return [other for other in blocks if other is block or other.lifetime.overlaps(moment)]

    live = max(map(live_with, blocks), key=lambda found: sum(block.size for block in found))
    live.sort(key=lambda block: -block.size)
    needed, space = sum(block.size for block in live), live[0].space.upper()
    rows = tuple((_name(block), block.size, block.op.location.line) for block in live)
    named = live[:_NAMED_IN_FINDING]
    names = ", ".join(map(_name, named)) + (" and others" if len(live) > len(named) else "")
    message = f"the tiles do not fit in the {size} bytes of {space}: "
    message += f"{names} are live together and need" if len(live) > 1 else f"{names} needs"
    message += f" {needed}" if needed > size else f" {needed}, and gaps between tiles take the rest"
    locations = tuple(block.op.location.labelled(f"{block.size} bytes") for block in named)
    table = Table(f"Live in {space}", ("tile", "bytes", "line"), rows)
    hint = "make the tiles smaller, or finish with one before using the next"
    return KernelError.of([Finding("out-of-bounds", "error", message, locations, hint, (table,))])


def _name(block: Block) -> str:
    return block.op.results[0].name if block.op.results else block.op.name
