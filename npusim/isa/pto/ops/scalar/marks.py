"""Writes the marks from which `Result.coverage` tells what never ran."""

from npusim.core.coverage import Stretch
from npusim.isa.pto.ir.scf import walk
from npusim.isa.pto.syntax.tree import JUMPS, TERMINATORS, Operation, Region
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import facts_of


def mark(out: Emitter, owner: Operation, region: Region, trip: str | None = None) -> None:
    """Record that a region runs. For a loop's body, `trip` is the local that counts from 0.

    A region of pure arithmetic is left out. It hides no access, and a mark would slow it.
    """
    working = (op for op in walk(region.operations) if op.name not in (*TERMINATORS, *JUMPS))
    if all(facts_of(op.name).pure for op in working):
        return
    lines = [line for op in region.operations for line in op.span if line] or owner.span
    stretch = Stretch(owner.location, min(lines), max(lines), is_loop=trip is not None)
    out.translator.stretches[region] = stretch
    if trip is None:
        out.line(f"core.marks.add({out.bind((region, 0))})")
    else:
        out.line(f"if {trip} < 2: core.marks.add(({out.bind(region)}, {trip}))")
