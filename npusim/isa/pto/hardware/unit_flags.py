"""Unit flags, which let the hardware order the cube and the fixpipe with no flag in the program.

Each part of L0C has a flag. A flagged matmul waits until it is clear, and a flagged writeback until
it is set; either may then flip it.
"""

from npusim.base.finding import Finding
from npusim.core.op import Op
from npusim.core.task import Operand
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node

OFF, CHECK, CHECK_AND_FLIP = 0, 2, 3
PHASES = {"unspecified": OFF, "partial": CHECK, "final": CHECK_AND_FLIP}
"""What tile ops call the modes."""
_PART_BYTES = 1024


class UnitFlags:
    """The flags in program order, and the last flagged op on each part."""

    def __init__(self, core: AICore) -> None:
        self.raised: set[int] = set()
        self.last: dict[int, Op] = {}


def unit_flag_mode(node: Node, attribute: str) -> int:
    """Read a tile op's mode. An op that uses the flags changes them, and so cannot be replayed."""
    mode = node.choice(attribute, PHASES, "unspecified")
    if mode:
        node.facts = node.facts._replace(repeatable=False)
    return mode


def obey_unit_flags(core: AICore, op: Op, accumulator: Operand, mode: int) -> None:
    """Make a flagged op on M or FIX follow the other pipe's flagged ops on the same parts."""
    flags = core.state(UnitFlags)
    parts = sorted(
        {
            part
            for access in accumulator.accesses("read")
            for start in access.starts().tolist()
            for part in range(start // _PART_BYTES, (start + access.size - 1) // _PART_BYTES + 1)
        }
    )
    reads = op.unit == "FIX"
    if any((part in flags.raised) != reads for part in parts):
        core.device.report(_never_flipped(op, reads))
    earlier = dict.fromkeys(flags.last[part] for part in parts if part in flags.last)
    op.after = [*op.after, *earlier]
    if mode == CHECK_AND_FLIP:
        flags.last.update(dict.fromkeys(parts, op))
        flags.raised.difference_update(parts)
        flags.raised.update(() if reads else parts)


def _never_flipped(op: Op, reads: bool) -> Finding:
    other = "matmul has set" if reads else "writeback has cleared"
    return Finding(
        "unit-flag",
        "warning",
        f"{op.site.name} waits for a unit flag that no earlier {other}; hardware may hang here",
        (op.site.location,),
    )
