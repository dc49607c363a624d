"""FP4 loads into L0 whose constant start column ptoas would halve."""

from collections.abc import Iterator
from contextlib import suppress

from npusim.base.finding import Finding
from npusim.core.blame import FAILURES
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.cube.l0_loads import DataLoad
from npusim.isa.pto.verify.code import Code


def check(code: Code) -> Iterator[Finding]:
    """Yield the warning that a run would give for each FP4 load with such a start column."""
    for op in code.operations:
        numbers = [code.known[value] for value in op.operands[2:] if value in code.known]
        if op.name in ("pto.mte_l1_l0a", "pto.mte_l1_l0b") and len(numbers) == len(op.operands) - 2:
            with suppress(*FAILURES):  # Translation reports a malformed op.
                yield from DataLoad(Node(op, code.machine, code.entry)).warnings(numbers)
