"""Finds results that lie on their op's sources in a way that the device library cannot bear."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.access import Access, describe_bytes, overlap
from npusim.core.task import Operand, Task
from npusim.core.work.aicore import VECTOR_BYTES
from npusim.isa.pto.hardware.values import Tile
from npusim.isa.pto.ir.facts import Overlap
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.node import Node
from npusim.memory.window import Window


def overlaps(
    node: Node, operands: Sequence[Any], task: Task, rule: Overlap | tuple[Overlap, ...]
) -> Iterator[Finding]:
    """Check each result of a task against each source, by one rule or by one for each source."""
    rules = (rule,) * len(task.sources) if isinstance(rule, str) else rule
    for (source, allowed), result in product(zip(task.sources, rules, strict=False), task.results):
        if allowed == "any" or not (shared := shared_bytes(result, source)):
            continue
        exact = _patterns(result) == _patterns(source)
        forward = exact or _stays_behind(result, source)
        in_order = exact or (forward and _walked_by_row(node, result))
        if {"never": False, "exact": in_order, "forward": forward}[allowed]:
            continue
        written, read, place = shared
        message = f"{node.name} writes {written.name} over its source {read.name}, at {place}; "
        message += f"on {target_name(node)} it "
        may_survive = allowed == "exact" and forward
        message += "may overwrite" if may_survive else "overwrites"
        message += " elements that it has yet to read"
        hint = f"give {written.name} bytes of its own"
        hint += "" if allowed == "never" else f", or the address and row pitch of {read.name}"
        places = tile_places(node, operands, written.name, read.name)
        yield Finding("overlap", "warning" if may_survive else "error", message, places, hint)


def shared_bytes(first: Operand, second: Operand) -> tuple[Access, Access, str] | None:
    """Find an access of each operand that meet, and word the bytes where they do."""
    for ours, theirs in product(first.accesses("write"), second.accesses("read")):
        if ours.space is theirs.space and (span := overlap(ours, theirs)):
            return ours, theirs, describe_bytes(ours.space, *span)
    return None


def tile_places(node: Node, operands: Sequence[Any], *names: str | None) -> tuple[Location, ...]:
    """List an op's location, and then where each of its tiles with these names was made."""
    made = {
        tile.name: value.owner.location.labelled(f"{tile.name} is at byte {tile.address}")
        for value, tile in zip(node.operands, operands, strict=True)
        if isinstance(tile, Tile) and value.owner
    }
    return node.site.location, *[made[name] for name in dict.fromkeys(names) if name in made]


def _patterns(operand: Operand) -> list[object]:
    return [access.pattern for access in operand.accesses("read")]


def _walked_by_row(node: Node, result: Operand) -> bool:
    """Whether each row is sure to end before the next begins.

    A2 and A3 may instead do the first 256 bytes of every row, then the next, and so on.
    """
    assert isinstance(result, Window)
    row_size = result.shape[-1] * result.dtype.itemsize
    return node.machine.is_a5 or result.shape[0] == 1 or row_size <= VECTOR_BYTES


def _stays_behind(result: Operand, source: Operand) -> bool:
    """Whether no element of a result lies later than the source element at the same index."""
    if not (isinstance(result, Window) and isinstance(source, Window)):
        return False
    if len(result.dims) != len(source.dims) or result.address > source.address:
        return False
    steps = zip(result.dims, source.dims, strict=True)
    return all(
        count == 1 or (count <= others and ours <= theirs)
        for (count, ours), (others, theirs) in steps
    )
