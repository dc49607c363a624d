"""Structured control flow and calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npusim.base.errors import InputError, KernelError, LimitError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.kinds import ANY, INTEGER
from npusim.isa.pto.ir.module import name_of
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ops.scalar import spin
from npusim.isa.pto.syntax.tree import PLAIN_REGIONS, TERMINATORS, Region, Value
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, lookup

ops = OpTable()
_LOOP_HINTS = ("unroll", "unroll_factor", "llvm_loop_annotation")
STEPS_PER_OP = 100
"""What an op that an `scf.while` issues is worth, since it costs the host about as much."""
_RAISE_THE_LIMIT = "if it is meant to run this long, raise the limit with --max-steps"


def loop_range(lower: int, upper: int, step: int) -> tuple[range, int]:
    """The indices of an `scf.for`, and how many they are."""
    if step <= 0:
        raise KernelError(f"the loop's step is {step}, and must be positive")
    return range(lower, upper, step), max(0, -((lower - upper) // step))


def check_control(node: Node) -> None:
    """Refuse a loop or branch whose values do not fit where they are passed."""
    regions = node.operation.regions
    if node.name == "scf.while":
        _check_while(node, *regions)
        return
    if node.name == "scf.for":
        node.ignore(*_LOOP_HINTS)
        node.takes(INTEGER, INTEGER, INTEGER, *[ANY] * len(node.results))
        node.require_passable(node.operands[3:], regions[0].arguments[1:])
    else:
        node.takes(INTEGER)
    for region in regions:
        node.require_passable(region.yielded, node.results)


def _check_while(node: Node, before: Region, after: Region) -> None:
    if not before.yielded:
        raise InputError("the first region of scf.while must end with scf.condition")
    condition, *forwarded = before.yielded
    node.require(condition, INTEGER)
    node.require_passable(node.operands, before.arguments)
    node.require_passable(after.yielded, before.arguments)
    node.require_passable(forwarded, after.arguments)
    node.require_passable(forwarded, node.results)


def switch_cases(node: Node) -> dict[int, int]:
    """The number of the region for each case of an `scf.index_switch`. The default is region 0."""
    arms = {case: arm for arm, case in enumerate(node.attribute("cases", []), 1)}
    if len(arms) != len(node.operation.regions) - 1:
        raise InputError("each case of scf.index_switch needs a value of its own")
    return arms


def _least_steps(region: Region) -> int:
    """The instructions that one iteration is sure to run."""
    steps = 1
    for op in region.operations:
        bounds = [constant(bound) for bound in op.operands[:3]] if op.name == "scf.for" else []
        if bounds and all(isinstance(bound, int) for bound in bounds) and bounds[-1] > 0:
            steps += loop_range(*bounds)[1] * _least_steps(op.regions[0])
        steps += op.name not in ("arith.constant", *TERMINATORS)
    return steps


def _trips(core: AICore, cost: int, lower: int, upper: int, step: int) -> "enumerate[int]":
    """Nothing leaves an `scf.for` early, so one that is too long is refused as it starts."""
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
    if targets:
        out.assign(targets, out.pack(out.names(values)))


@contextmanager
def open_ended_loop(out: Emitter, header: str, *, limited: bool = True) -> Iterator[None]:
    """A loop whose length is not known as it starts, with a limit on the ops that it issues."""
    trip, issued = out.fresh(), out.fresh()
    out.line(f"{trip}, {issued} = -1, core.issued")
    with out.loop(header, f"({trip} := {trip} + 1)"):
        if limited:
            out.line(f"{out.bind(_limit_ops)}(core, {issued})")
        yield


def _arm(out: Emitter, node: Node, header: str, region: Region, *, dead: bool = False) -> None:
    with out.block(header):
        if not dead:
            pass_on(out, out.region(region), node.results)


@ops.inline("scf.for")
def for_(out: Emitter, node: Node) -> None:
    check_control(node)
    body, bounds = node.operation.regions[0], out.pack(out.names(node.operands[:3]))
    index, *carried = body.arguments
    pass_on(out, node.operands[3:], carried)
    trip, cost = out.fresh(), _least_steps(body)
    trips = f"{out.bind(_trips)}(core, {cost}, {bounds})"
    if node.attribute("unsignedCmp"):
        bits = node.operand_type(0, Format).bits
        trips = f"{out.bind(_unsigned_trips)}(core, {cost}, {bits}, {bounds})"
    with out.loop(f"for {trip}, {out.name(index)} in {trips}:", trip):
        pass_on(out, out.region(body), carried)
    pass_on(out, carried, node.results)


@ops.inline("scf.while")
def while_(out: Emitter, node: Node) -> None:
    check_control(node)
    before, after = node.operation.regions
    pass_on(out, node.operands, before.arguments)
    polls = spin.only_polls(node.operation)  # It may have to wait long for another core.
    with open_ended_loop(out, "while True:", limited=not polls), spin.watch(out, node):
        condition, *forwarded = out.region(before)
        with out.block(f"if not {out.name(condition)}:"):
            pass_on(out, forwarded, node.results)
            out.line("break")
        pass_on(out, forwarded, after.arguments)
        pass_on(out, out.region(after), before.arguments)


@ops.inline("scf.if")
def if_(out: Emitter, node: Node) -> None:
    """An arm that a constant rules out is not translated, so it may hold anything."""
    check_control(node)
    known = constant(node.operands[0])
    taken, otherwise = node.operation.regions
    out.count()
    _arm(out, node, f"if {out.name(node.operands[0])}:", taken, dead=known == 0)
    _arm(out, node, "else:", otherwise, dead=bool(known))


@ops.inline("scf.index_switch")
def index_switch(out: Emitter, node: Node) -> None:
    check_control(node)
    arms, regions = switch_cases(node), node.operation.regions
    selector = out.name(node.operands[0])
    out.count()
    for case, arm in arms.items():
        _arm(out, node, f"if {selector} == {out.bind(case)}:", regions[arm])
    _arm(out, node, f"if {selector} not in {out.bind(arms)}:", regions[0])


@ops.inline(*PLAIN_REGIONS)
def execute_region(out: Emitter, node: Node) -> None:
    node.ignore("no_inline")
    (region,) = node.operation.regions
    node.require_passable(region.yielded, node.results)
    pass_on(out, out.region(region), node.results)


@ops.inline("func.call")
def call(out: Emitter, node: Node) -> None:
    """A function for the other kind of core is that core's to run."""
    node.ignore("no_inline")
    translator = out.translator
    callee = translator.module.callee(out.function, node.attribute("callee"))
    node.require_passable(node.operands, callee.regions[0].arguments)
    if "pto.simt_entry" in callee.attributes:
        launch = lookup("pto.simt_launch")
        assert launch is not None
        launch.build(out, node)
    elif translator.module.kind(callee) in (None, translator.kind):
        out.flush()
        out.line("if core.steps > core.max_steps: core.exhausted()")
        out.count()
        out.assign(node.results, f"yield from {out.call(node, translator.function(callee))}")
    elif node.results:
        raise KernelError(f"{name_of(callee)} runs on another core, and cannot return a value here")
