"""Structured control flow and calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npusim.base.errors import KernelError, LimitError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.module import name_of
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.scf import Branch, For, While, control_flow, loop_range
from npusim.isa.pto.ops.scalar import spin
from npusim.isa.pto.ops.scalar.marks import mark
from npusim.isa.pto.syntax.tree import PLAIN_REGIONS, TERMINATORS, Region, Value
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, lookup

ops = OpTable()
STEPS_PER_OP = 100
"""What an op that an `scf.while` issues is worth, since it costs the host about as much."""
_RAISE_THE_LIMIT = "if it is meant to run this long, raise the limit with --max-steps"


def _least_steps(region: Region) -> int:
    """The instructions that one iteration is sure to run."""
    steps = 1
    for op in region.operations:
        if isinstance(loop := control_flow(op), For):
            bounds = [constant(bound) for bound in loop.bounds]
            if all(isinstance(bound, int) for bound in bounds) and bounds[-1] > 0:
                steps += loop_range(*bounds)[1] * _least_steps(loop.body)
        steps += op.name not in ("arith.constant", *TERMINATORS)
    return steps


def _trips(core: AICore, cost: int, lower: int, upper: int, step: int) -> "enumerate[int]":
    """Number a loop's indices. Nothing leaves it early, so one too long is refused at once."""
    indices, count = loop_range(lower, upper, step)
    if count * cost > core.max_steps:
        raise LimitError(
            f"the {count} iterations of this loop take more than the limit of "
            f"{core.max_steps} steps",
            hint=_RAISE_THE_LIMIT,
        )
    return enumerate(indices)


def _unsigned_trips(core: AICore, cost: int, bits: int, *bounds: int) -> Iterator[tuple[int, int]]:
    half = 1 << bits - 1
    for trip, index in _trips(core, cost, *[bound % (2 * half) for bound in bounds]):
        yield trip, (index + half) % (2 * half) - half


def _limit_ops(core: AICore, issued_before: int) -> None:
    limit = core.max_steps // STEPS_PER_OP
    if core.issued - issued_before > limit:
        message = f"{core.name} is still in this loop after issuing {limit} ops in it"
        raise LimitError(message, hint=_RAISE_THE_LIMIT)


def pass_on(out: Emitter, values: Sequence[Value], targets: Sequence[Value]) -> None:
    """Give values to the arguments of a region, or to the results of an op."""
    out.move(targets, values)


@contextmanager
def open_ended_loop(out: Emitter, header: str, *, limited: bool = True) -> Iterator[str]:
    """Open a loop of unknown length, limit the ops that it issues, and yield its trip's local."""
    trip, issued = out.fresh(), out.fresh()
    out.line(f"{trip}, {issued} = -1, core.issued")
    with out.loop(header, f"({trip} := {trip} + 1)"):
        if limited:
            out.line(f"{out.bind(_limit_ops)}(core, {issued})")
        yield trip


def _arm(out: Emitter, node: Node, header: str, region: Region, *, dead: bool = False) -> None:
    with out.block(header):
        if not dead:
            mark(out, node.operation, region)
            pass_on(out, out.region(region), node.results)


@ops.inline("scf.for", pure=True)
def for_(out: Emitter, node: Node) -> None:
    loop = For.of(node.operation)
    loop.check(node)
    pass_on(out, loop.initial, loop.carried)
    trip, cost, bounds = out.fresh(), _least_steps(loop.body), out.pack(out.names(loop.bounds))
    trips = f"{out.bind(_trips)}(core, {cost}, {bounds})"
    if node.attribute("unsignedCmp"):
        bits = node.operand_type(0, Format).bits
        trips = f"{out.bind(_unsigned_trips)}(core, {cost}, {bits}, {bounds})"
    with out.loop(f"for {trip}, {out.name(loop.induction)} in {trips}:", trip):
        if any(constant(bound) is None for bound in loop.bounds):
            mark(out, node.operation, loop.body, trip)
        pass_on(out, out.region(loop.body), loop.carried)
    pass_on(out, loop.carried, loop.results)


@ops.inline("scf.while")
def while_(out: Emitter, node: Node) -> None:
    loop = While.of(node.operation)
    loop.check(node)
    pass_on(out, loop.initial, loop.before.arguments)
    polls = spin.only_polls(node.operation)  # It may have to wait long for another core.
    with open_ended_loop(out, "while True:", limited=not polls) as trip, spin.watch(out, node):
        out.region(loop.before)
        with out.block(f"if not {out.name(loop.condition)}:"):
            pass_on(out, loop.forwarded, loop.results)
            out.line("break")
        if not polls:
            mark(out, node.operation, loop.after, trip)
        pass_on(out, loop.forwarded, loop.after.arguments)
        pass_on(out, out.region(loop.after), loop.before.arguments)


@ops.inline("scf.if", "scf.index_switch", pure=True)
def branch(out: Emitter, node: Node) -> None:
    """Run one arm. One that a constant rules out is not translated, so it may hold anything."""
    flow = Branch.of(node.operation)
    flow.check(node)
    selector = out.name(flow.selector)
    out.count()
    if flow.cases is None:
        known, (taken, otherwise) = constant(flow.selector), flow.arms
        _arm(out, node, f"if {selector}:", taken, dead=known == 0)
        _arm(out, node, "else:", otherwise, dead=bool(known))
        return
    for case, arm in flow.cases.items():
        _arm(out, node, f"if {selector} == {out.bind(case)}:", flow.arms[arm])
    _arm(out, node, f"if {selector} not in {out.bind(flow.cases)}:", flow.arms[0])


@ops.inline(*PLAIN_REGIONS)
def execute_region(out: Emitter, node: Node) -> None:
    node.ignore("no_inline")
    (region,) = node.operation.regions
    node.require_passable(region.yielded, node.results)
    pass_on(out, out.region(region), node.results)


@ops.inline("func.call")
def call(out: Emitter, node: Node) -> None:
    """Call a function, unless it is for the other kind of core, which runs it instead."""
    node.ignore("no_inline")
    translator = out.translator
    callee = translator.module.callee(out.function, node.attribute("callee"))
    node.require_passable(node.operands, callee.regions[0].arguments)
    if "pto.simt_entry" in callee.attributes:
        launch = lookup("pto.simt_launch")
        assert launch is not None
        launch.inline(out, node)
    elif translator.module.kind(callee) in (None, translator.kind):
        mark(out, callee, callee.regions[0])
        out.flush()
        out.line("if core.steps > core.max_steps: core.exhausted()")
        out.line(f"core.calls += {out.bind((node.site,))}")
        out.issue_all(node.results, out.call(node, translator.function(callee)))
        out.line("core.calls = core.calls[:-1]")
        out.count()
    elif node.results:
        raise KernelError(f"{name_of(callee)} runs on another core, and cannot return a value here")
