"""Runs a SIMT launch so that each instruction is reported once, and none is taken back.

A launch that might not get through in lockstep is first tried in silence.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim.core.executed import Indices
from npusim.core.op import Site
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import LOOPS
from npusim.isa.pto.simt import schedule
from npusim.isa.pto.simt.compiler import Compiler, Statement
from npusim.isa.pto.simt.launch import SimtFunction, SimtLaunch
from npusim.isa.pto.simt.schedule import Code, Running, Stretch
from npusim.isa.pto.simt.threads import Threads
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.tracing.dependence import NOTHING, aligned
from npusim.isa.pto.tracing.frame import Execution, Move
from npusim.isa.pto.tracing.scopes import CompoundTracer
from npusim.isa.pto.tracing.statements import written_terminator
from npusim.isa.pto.tracing.threads import (
    PerThread,
    StaticInstruction,
    ThreadInstruction,
    TracedThreads,
    defined,
)
from npusim.isa.pto.tracing.variables import Register, is_number

Values = dict[Value, Any]


class LaunchTracer(CompoundTracer):
    """Makes a launch run the traced code."""

    def __init__(self, execution: Execution, launch: SimtLaunch) -> None:
        function, operands = launch.function, execution.statement.operands
        given = operands[len(operands) - len(launch.arguments) :] if operands else None
        self._given = function.parameters if given is None else given
        super().__init__(execution, launch, dict(zip(self._given, launch.arguments, strict=True)))
        self._launch = launch
        self._is_call = given is not None and function.source is not None
        self._code = function.code
        self._threads: TracedThreads
        if function.source:
            self._code = execution.statement.compiled(_translate, function)
        else:
            self._is_written, self.held = False, None
        launch.traced = self._run

    def result(self, value: Value, held: Any) -> Register:
        """Give the result of an op that the scalar unit has run as the first thread."""
        return Register(value, held, self._threads.returned.storage)

    def _run(self, arguments: Sequence[Any], **how: bool) -> Iterator[Stretch]:
        launch, code = self._launch, self._launch.function.code
        self.begin()
        if self._is_call:
            self.frame.names = None
        silent = partial(Threads, launch.aicore, launch.dims, **how)
        lockstep = not launch.function.pauses or schedule.fits_lockstep(code, silent(), arguments)
        storages = [self.frame.registers[value].storage for value in self._given]
        given = [defined(*pair, None) for pair in zip(arguments, storages, strict=True)]
        for stretch in schedule.run(self._code, partial(self._make, how), given, lockstep=lockstep):
            if self.held and not stretch.stall:
                self.held.ran()
            yield stretch

    def _make(self, how: dict[str, bool]) -> TracedThreads:
        self._threads = threads = TracedThreads(self._launch.aicore, self._launch.dims, **how)
        threads.frame, threads.held = self.frame, self.held
        return threads


def _translate(function: SimtFunction) -> Code:
    assert function.source is not None
    translator, owner, region = function.source
    return _TracingCompiler(translator, owner).region(region)


class _TracingCompiler(Compiler):
    """Makes every op a statement that is given the values in scope."""

    _owner: Node | None = None
    """The op whose regions are being translated."""

    def statement(self, node: Node) -> Statement:
        outer, self._owner = self._owner, node
        _, run, is_control = super().statement(node)
        self._owner = outer
        if is_control:
            return Statement(node, partial(_lead, node, run), is_control=True)
        instruction = StaticInstruction(node, run)

        def execute(threads: TracedThreads, values: Values, *operands: Any) -> Running:
            returned = instruction.run(threads, values, *operands)
            yield from ()
            return [returned] if len(node.results) == 1 else returned or []

        return Statement(node, execute, is_control=True)

    def region(self, region: Region) -> Code:
        owner = self._owner
        code: Code = partial(_within, written_terminator(region, owner), super().region(region))
        if owner and owner.name in LOOPS and region is owner.operation.regions[0]:
            return partial(_iterate, owner, region, code)
        return code

    def merge(self, node: Node, threads: Any, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
        merged = super().merge(node, threads, new, old)
        for number, value in enumerate(node.results):
            if is_number(value.type) and new[number] is not old[number]:
                pair = new[number], old[number]
                merged[number] = _merged(node.site, threads, value, merged[number], *pair)
        return merged


def _pass(operation: Operation, threads: TracedThreads, values: Values) -> None:
    """Report an op that computes nothing."""
    if threads.frame.reports_all:
        instruction = ThreadInstruction(Site(operation.name, operation.location), threads, values)
        registers = [PerThread(each, values[each], threads.mask) for each in operation.operands]
        instruction.sources = [each.as_address() for each in registers if each.has_elements]
        instruction.report()


def _within(
    end: Operation | None,
    code: Code,
    threads: TracedThreads,
    values: Values,
    arguments: Sequence[Any],
) -> Running:
    """Run a region, whose own values are out of scope after it."""
    values = dict(values)
    yielded = yield from code(threads, values, arguments)
    if end:
        _pass(end, threads, values)
    return yielded


def _lead(node: Node, run: Any, threads: TracedThreads, values: Values, *operands: Any) -> Running:
    """Report a branch, a loop, a call or a barrier, and run it.

    Warps take turns while it pauses, so each puts its own place back when it goes on.
    """
    frame = threads.frame
    _pass(node.operation, threads, values)
    outer = frame.trip, frame.depth
    frame.depth += node.name == "func.call"
    running = run(threads, values, *operands)
    while True:
        try:
            pause = next(running)
        except StopIteration as stop:
            frame.trip, frame.depth = outer
            return stop.value
        inner = frame.trip, frame.depth
        frame.trip, frame.depth = outer
        yield pause
        frame.trip, frame.depth = inner


def _iterate(
    loop: Node,
    region: Region,
    code: Code,
    threads: TracedThreads,
    values: Values,
    arguments: Sequence[Any],
) -> Running:
    """Count a loop's trip, and define the index of a counted one."""
    frame = threads.frame
    trip = frame.trip
    is_next = trip is not None and trip[0] is loop.site
    frame.trip = (loop.site, trip[1] + 1, trip[2]) if trip and is_next else (loop.site, 0, trip)
    if loop.name == "scf.for":
        lower, _, step = loop.operands[:3]
        index = defined(arguments[0], object(), threads.mask)
        instruction = ThreadInstruction(loop.site, threads, values | {region.arguments[0]: index})
        instruction.sources = [
            PerThread(each, values[each], threads.mask) for each in (lower, step)
        ]
        instruction.results = [PerThread(region.arguments[0], index, threads.mask)]
        instruction.report()
        arguments = [index, *arguments[1:]]
    return code(threads, values, arguments)


def _merged(
    site: Site, threads: TracedThreads, value: Value, merged: Any, new: Any, old: Any
) -> Any:
    """Report that the active threads take a new value, and the others keep the old."""
    mask, had = threads.mask, getattr(old, "threads", None)
    everyone = np.ones_like(mask) if had is None else had | mask
    merged = defined(merged, object(), everyone)
    sources = [PerThread(value, new, mask), PerThread(value, old, everyone & ~mask)]
    move = Move(site, threads.frame, sources, [PerThread(value, merged, everyone)])
    shape, shapes = merged.shape, (np.shape(new), np.shape(old))
    takes_new = np.broadcast_to(mask.reshape(-1, *[1] * (len(shape) - 1)), shape)

    def evaluate(sources: Sequence[Array]) -> list[Array]:
        return [np.where(takes_new, *sources)]

    def depends(result: int, indices: Indices) -> list[Indices]:
        is_new = takes_new.ravel()[indices]
        pairs = zip((indices[is_new], indices[~is_new]), shapes, strict=True)
        return [aligned(shape, own, each) if own.size else NOTHING for own, each in pairs]

    move.evaluate, move.depends = evaluate, depends
    move.report()
    return merged
