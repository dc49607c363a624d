"""The numbers of a function that can be worked out without running it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from npusim.core.blame import FAILURES
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.constants import constant_value
from npusim.isa.pto.arith.scalars import one_lane
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.translate.registry import lookup
from npusim.machines import Machine


def fold(
    function: Operation, machine: Machine, given: Mapping[Value, Any] | None = None
) -> dict[Value, Any]:
    """Every scalar that follows from constants and from the given values."""
    known = dict(given or {})
    for op in function.walk():
        if len(op.results) != 1 or not isinstance(op.results[0].type, Format):
            continue
        # What is wrong with an op is reported when it is translated.
        with suppress(*FAILURES), np.errstate(all="ignore"):
            if op.name == "arith.constant":
                known[op.results[0]] = constant_value(Node(op, machine, function))
            elif lookup(op.name, "arrays") and all(value in known for value in op.operands):
                step = one_lane(Node(op, machine, function))
                known[op.results[0]] = step(None, *[known[value] for value in op.operands])
    return known
