"""Lets SIMT threads run those ops of the scalar unit whose facts say that they are `uniform`."""

from typing import Any

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.simt.threads import Threads, ThreadStep
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate import signatures
from npusim.isa.pto.translate.registry import Definition


def on_scalar_unit(node: Node, definition: Definition) -> ThreadStep:
    """Run an op once for all the threads, which have to agree on its operands."""
    step = definition.build(node)
    signatures.check_step(node, step)

    def scalar(threads: Threads, operand: Value, value: Any) -> Any:
        if not isinstance(operand.type, Format):
            return value
        given = threads.each(np.asarray(value))[threads.mask]
        if (given != given[0]).any():
            raise UnsupportedError(f"{node.name} needs the same {operand.name} in every thread")
        return as_scalar(np.asarray(given[0]), operand.type)

    def run(threads: Threads, *operands: Any) -> Any:
        pairs = zip(node.operands, operands, strict=True)
        result = step(threads.core, *[scalar(threads, *pair) for pair in pairs])
        return as_lanes(result, node.results[0].type) if isinstance(result, int) else result

    return run
