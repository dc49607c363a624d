"""Runs an unrolled copy between memory and a tile as one load and one store.

The compiler writes such a copy as a load and a store for each row, which differ only in their
displacements. A tile and memory never share a byte, so all the loads can go first.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from math import prod

from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.address import Addressing
from npusim.isa.linx.simt.frame import Frame, Step, queue_slot, result_queue
from npusim.isa.linx.simt.instruction import LaneInstruction

MIN_ROWS = 8
"""A shorter copy is quicker one instruction at a time."""
MAX_ELEMENTS = 1 << 16
"""A wider copy is quicker one instruction at a time, and its offsets would take much memory."""


def find_copies(instructions: Sequence[LaneInstruction]) -> Iterator[slice]:
    """Find the copies in code without a branch."""
    for first in (0, 1):
        starts = range(first, len(instructions) - 1, 2)
        for form, run in groupby(starts, lambda start: _form(*instructions[start : start + 2])):
            rows = list(run)
            if form is not None and len(rows) >= MIN_ROWS:
                yield slice(rows[0], rows[-1] + 2)


def _form(load: LaneInstruction, store: LaneInstruction) -> Hashable:
    """Give what the rows of one copy have in common, or None if a pair is no such row."""
    pair = (load, store)
    if (load.operation, store.operation) != ("load", "store"):
        return None
    if any(each.uniform or "imm" not in each.fields for each in pair):
        return None
    queue = result_queue(load.register("dest"))
    sizes = {load.fields["size"], load.size("dest"), store.size("data"), store.fields["size"]}
    moves_its_value = queue_slot(store.register("data")) == (queue, 0) and len(sizes) == 1
    bases = [queue_slot(each.register("base")) for each in pair]
    keeps_its_bases = all(slot is None or slot[0] != queue for slot in bases)
    if not (moves_its_value and keeps_its_bases) or load.fields["local"] == store.fields["local"]:
        return None
    return tuple(field for each in pair for field in each.fields.items() if field[0] != "imm")


def copy(instructions: Sequence[LaneInstruction], one_by_one: Step) -> Step:
    """Make a copy's step. Under a mask or out of bounds, the instructions run `one_by_one`."""
    loads, stores = instructions[0::2], instructions[1::2]
    source, target = Addressing(loads, "read"), Addressing(stores, "write")
    queue = result_queue(loads[0].register("dest"))
    assert queue is not None

    def step(frame: Frame) -> None:
        suits = frame.active is None and len(loads) * prod(frame.shape) <= MAX_ELEMENTS
        found = source.locate_whole(frame) if suits else None
        placed = None if found is None else target.locate_whole(frame)
        if found is None or placed is None:
            one_by_one(frame)
            return
        (elements, read), (places, written) = found, placed
        values = elements[read.indices]
        places[written.indices] = values.view(places.dtype)
        rows = values.reshape(len(loads), *frame.shape)
        frame.queues[queue].extendleft(rows[-regs.DEPTH :])

    return step
