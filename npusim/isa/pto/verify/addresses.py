"""Constant addresses that are misaligned or past the end of their buffer."""

from collections.abc import Iterator

from npusim.base.finding import Finding
from npusim.core.blame import FAILURES
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.pto.hardware.state import capacity
from npusim.isa.pto.hardware.values import holds_scales
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import PointerType, TileType
from npusim.isa.pto.translate.placement import extent_of
from npusim.isa.pto.verify.code import Code

_ALIGNED_USERS = ("pto.mte_", "pto.copy_", "pto.mad")


def check(code: Code) -> Iterator[Finding]:
    """Check the addresses of tiles, and the on-chip pointers of DMA and cube instructions."""
    used = {value for op in code.operations for value in op.operands}
    for op in code.named("pto.alloc_"):
        if used.intersection(op.results):
            yield from _tile(code, op)
    pointers = _constant_pointers(code)
    for op in code.named(*_ALIGNED_USERS):
        for value in op.operands:
            if value in pointers:
                yield from _bytes(code, op, value, *pointers[value], 1)


def _tile(code: Code, op: Operation) -> Iterator[Finding]:
    """Check a tile's address. Only its valid part is touched, so the rest may pass the end."""
    tile, address = op.results[0], next(map(code.known.get, op.group("addr").values), None)
    try:
        space, size = extent_of(tile.type)
    except FAILURES:
        return  # Translation reports it.
    type = tile.type
    if isinstance(type, TileType) and (type.valid_rows, type.valid_cols) != (type.rows, type.cols):
        size = 1
    if address is not None:
        yield from _bytes(code, op, tile, space, address, size)


def _constant_pointers(code: Code) -> dict[Value, tuple[str, int]]:
    addresses: dict[Value, tuple[str, int]] = {}
    for op in code.named("pto.castptr", "pto.addptr"):
        type = op.results[0].type if op.results and op.operands else None
        if not isinstance(type, PointerType) or type.space == "gm":
            continue
        source, *offsets = op.operands
        base = addresses[source][1] if source in addresses else code.known.get(source)
        if base is not None and all(offset in code.known for offset in offsets):
            moved = sum(code.known[offset] for offset in offsets) * type.step
            addresses[op.results[0]] = type.space, base + moved
    return addresses


def _bytes(
    code: Code, op: Operation, value: Value, space: str, address: int, size: int
) -> Iterator[Finding]:
    if space == "fb" and (not isinstance(value.type, TileType) or holds_scales(value.type)):
        return  # A pointer's high bits choose among several tables, and MX scales lie elsewhere.
    start = f"{value.name} starts at byte {address} of {space.upper()}"
    limit = capacity(code.machine, space)
    if address % BLOCK_BYTES:
        message = f"{start}, which is not a multiple of {BLOCK_BYTES}"
        yield Finding("misaligned", code.severity(op), message, (op.location,))
    elif address < 0 or address + size > limit:
        message = start + (f" and takes {size} bytes" if size > 1 else "")
        message += f", but {code.machine.name}'s {space.upper()} holds {limit}"
        yield Finding("out-of-bounds", code.severity(op), message, (op.location,))
