"""Structured control flow and calls."""

from collections.abc import Iterator, Sequence

from npusim.core.errors import InputError, KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node, constant
from npusim.isa.pto.ops.scalar import spin
from npusim.isa.pto.registry import OpTable, lookup
from npusim.isa.pto.syntax.tree import Region, Value

ops = OpTable()
_LOOP_HINTS = ("unroll", "unroll_factor", "llvm_loop_annotation")


def _trips(lower: int, upper: int, step: int) -> "enumerate[int]":
    if step <= 0:
        raise KernelError(f"the loop's step is {step}, and must be positive")
    return enumerate(range(lower, upper, step))


def _unsigned_trips(bits: int, *bounds: int) -> Iterator[tuple[int, int]]:
    half = 1 << bits - 1
    for trip, index in _trips(*[bound % (2 * half) for bound in bounds]):
        yield trip, (index + half) % (2 * half) - half


def _pass_on(out: Emitter, expressions: Sequence[str], targets: Sequence[Value]) -> None:
    if len(expressions) != len(targets):
        raise InputError(f"{out.site.name} is given {len(expressions)} values for {len(targets)}")
    if targets:
        out.assign(targets, out.pack(expressions))


def _arm(out: Emitter, node: Node, header: str, region: Region, *, dead: bool = False) -> None:
    with out.block(header):
        if not dead:
            _pass_on(out, out.region(region), node.results)


@ops.inline("scf.for")
def for_(out: Emitter, node: Node) -> None:
    node.ignore(*_LOOP_HINTS)
    bounds, initial = out.names(node.operands[:3]), out.names(node.operands[3:])
    body = node.operation.regions[0]
    index, *carried = body.arguments
    _pass_on(out, initial, carried)
    trip = out.fresh()
    trips = f"{out.bind(_trips)}({out.pack(bounds)})"
    if node.attribute("unsignedCmp"):
        bits = node.operand_type(0, Format).bits
        trips = f"{out.bind(_unsigned_trips)}({bits}, {out.pack(bounds)})"
    with out.loop(f"for {trip}, {out.name(index)} in {trips}:", trip):
        _pass_on(out, out.region(body), carried)
    _pass_on(out, out.names(carried), node.results)


@ops.inline("scf.while")
def while_(out: Emitter, node: Node) -> None:
    before, after = node.operation.regions
    _pass_on(out, out.names(node.operands), before.arguments)
    trip = out.fresh()
    out.line(f"{trip} = -1")
    with out.loop("while True:", f"({trip} := {trip} + 1)"), spin.watch(out, node):
        condition, *forwarded = out.region(before) or [""]
        if not condition:
            raise InputError("the first region of scf.while must end with scf.condition")
        with out.block(f"if not {condition}:"):
            _pass_on(out, forwarded, node.results)
            out.line("break")
        _pass_on(out, forwarded, after.arguments)
        _pass_on(out, out.region(after), before.arguments)


@ops.inline("scf.if")
def if_(out: Emitter, node: Node) -> None:
    """An arm that a constant rules out is not translated, so it may hold anything."""
    node.require_operands(1)
    known = constant(node.operands[0])
    taken, otherwise = node.operation.regions
    out.count()
    _arm(
        out, node, f"if {out.name(node.operands[0])}:", taken, dead=known is not None and not known
    )
    _arm(out, node, "else:", otherwise, dead=bool(known))


@ops.inline("scf.index_switch")
def index_switch(out: Emitter, node: Node) -> None:
    node.require_operands(1)
    default, *regions = node.operation.regions
    cases, selector = node.attribute("cases", []), out.name(node.operands[0])
    if len(set(cases)) != len(regions):
        raise InputError("each case of scf.index_switch needs a value of its own")
    out.count()
    for case, region in zip(cases, regions, strict=True):
        _arm(out, node, f"if {selector} == {out.bind(case)}:", region)
    _arm(out, node, f"if {selector} not in {out.bind(tuple(cases))}:", default)


@ops.inline("scf.execute_region", "memref.alloca_scope", "pto.fusion_region")
def execute_region(out: Emitter, node: Node) -> None:
    node.ignore("no_inline")
    _pass_on(out, out.region(node.operation.regions[0]), node.results)


@ops.inline("func.call")
def call(out: Emitter, node: Node) -> None:
    """A function for the other kind of core is that core's to run."""
    node.ignore("no_inline")
    translator = out.translator
    callee = translator.module.callee(out.function, node.attribute("callee"))
    if "pto.simt_entry" in callee.attributes:
        launch = lookup("pto.simt_launch")
        assert launch is not None
        launch.build(out, node)
    elif translator.module.kind(callee) in (None, translator.kind):
        out.flush()
        out.line("if core.steps > core.max_steps: core.exhausted()")
        out.count()
        out.assign(node.results, f"yield from {out.call(node, translator.function(callee))}")
