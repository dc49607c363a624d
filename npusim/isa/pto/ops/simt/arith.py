"""Arithmetic in SIMT code: each function of arrays runs for all the threads at once."""

import numpy as np

from npusim.isa.pto.arith import arrays
from npusim.isa.pto.arith.constants import CONSTANTS, constant_value
from npusim.isa.pto.arith.locals import LOCAL
from npusim.isa.pto.arith.scalars import on_one_lane
from npusim.isa.pto.ir.kinds import ANY, BUFFER, INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import spelling
from npusim.isa.pto.ops.simt import maths, memory
from npusim.isa.pto.simt.select import select
from npusim.isa.pto.simt.threads import ThreadStep
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(flow="aligned")


def _not_fp8(node: Node) -> str | None:
    is_fp8 = spelling(node.results[0].type).endswith(("e4m3", "e5m2"))
    return "cannot make an fp8 value in SIMT code; pto.convert can" if is_fp8 else None


@ops.thread(*CONSTANTS, rules=(_not_fp8,))
def constant(node: Node) -> ThreadStep:
    value = arrays.as_lanes(constant_value(node), node.results[0].type)
    return lambda threads: value


@ops.thread(*arrays.ops.names("arrays"))
def shared_arithmetic(node: Node) -> ThreadStep:
    """Run an op of `arith` or `math`. A select and a cast also work on pointers."""
    if any(BUFFER.holds(each.type) or LOCAL.holds(each.type) for each in node.results):
        if node.name == "arith.select":
            node.takes(INTEGER, ANY, ANY)
            return lambda threads, *operands: select(node.results[0], *operands)
        if node.name == "builtin.unrealized_conversion_cast":
            return memory.castptr(node)
    return _for_threads(arrays.lanewise(node))


@ops.thread(*maths.ops.names("arrays"))
def own_arithmetic(node: Node) -> ThreadStep:
    """Run an op that only the SIMT unit has."""
    return _for_threads(_own_function(node))


@ops.value(*maths.ops.names("arrays"))
def own_arithmetic_on_scalars(node: Node) -> Step:
    """Let the scalar unit run such an op too, as one thread."""
    return on_one_lane(node, _own_function(node))


def _own_function(node: Node) -> arrays.Function:
    return maths.ops.definitions["arrays", node.name].build(node)


def _for_threads(function: arrays.Function) -> ThreadStep:
    return lambda threads, *operands: function(*map(np.asarray, operands))
