"""Structured control flow and calls."""

from npusim.core.errors import KernelError
from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node, constant
from npusim.isa.pto.registry import OpTable

ops = OpTable()


def _trips(lower: int, upper: int, step: int) -> "enumerate[int]":
    if step <= 0:
        raise KernelError(f"the loop's step is {step}, and must be positive")
    return enumerate(range(lower, upper, step))


@ops.inline("scf.for")
def for_(out: Emitter, node: Node) -> None:
    bounds, initial = out.names(node.operands[:3]), out.names(node.operands[3:])
    body = node.operation.regions[0]
    index, *carried = body.arguments
    if carried:
        out.assign(carried, out.pack(initial))
    trip = out.fresh()
    trips = f"{out.bind(_trips)}({out.pack(bounds)})"
    with out.loop(f"for {trip}, {out.name(index)} in {trips}:", trip):
        yielded = out.region(body)
        if carried:
            out.assign(carried, out.pack(yielded))
    if carried:
        out.assign(node.results, out.pack(out.names(carried)))


@ops.inline("scf.if")
def if_(out: Emitter, node: Node) -> None:
    condition = node.operands[0]
    known = constant(condition)
    arms = [(f"if {out.name(condition)}:", True), ("else:", False)]
    out.count()
    for (header, taken_when), region in zip(arms, node.operation.regions, strict=False):
        with out.block(header):
            if known is None or bool(known) == taken_when:
                yielded = out.region(region)
                if node.results:
                    out.assign(node.results, out.pack(yielded))


@ops.inline("func.call")
def call(out: Emitter, node: Node) -> None:
    """A function for the other kind of core is that core's to run."""
    translator = out.translator
    callee = translator.module.callee(out.function, node.attribute("callee"))
    if translator.module.kind(callee) in (None, translator.kind):
        out.flush()
        out.assign(node.results, f"yield from {out.call(node, translator.function(callee))}")
