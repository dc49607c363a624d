"""Translates SIMT code into closures, once. Divergent control flow runs under masks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import KernelError, LimitError, UnsupportedError, suggestion
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.blame import FAILURES, blame
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.arith.constants import CONSTANTS
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import Branch, For, While
from npusim.isa.pto.simt.schedule import Code, Frame, Pause, Running
from npusim.isa.pto.simt.select import place_of, select
from npusim.isa.pto.simt.threads import MAX_THREADS, Threads, ThreadStep
from npusim.isa.pto.simt.uniform import on_scalar_unit
from npusim.isa.pto.syntax.tree import PLAIN_REGIONS, TERMINATORS, Operation, Region
from npusim.isa.pto.translate.emit import Translator
from npusim.isa.pto.translate.polling import deciding, is_spin
from npusim.isa.pto.translate.registry import Definition, definitions, facts_of, lookup

MAX_NESTING = 48
"""The limit on the depth of regions and calls, taken together."""
STEPS_PER_INSTRUCTION = 10
"""What an instruction counts towards the step limit, since it costs the host about as much."""

_LAUNCHES = ("pto.section.simt", "pto.simt_launch", "pto.store_vfsimt_info")
_LIMITS = {"pto.simt_max_threads": MAX_THREADS, "pto.simt_max_regs": 128}
"""The attributes that tell the compiler about a SIMT entry, and the greatest value of each."""

Control = Callable[..., Running]
"""An op that may pause, as a function of the threads, the frame and its operands."""


class Statement(NamedTuple):
    """A built op. It runs as a `Control`, or else as a `ThreadStep`."""

    node: Node
    run: Callable[..., Any]
    is_control: bool


class Compiler:
    """Translates the regions of one function, and the functions that those call."""

    def __init__(self, translator: Translator, function: Operation) -> None:
        self.translator = translator
        translator.findings += wrong_limits(function)
        self.pauses = False
        """Whether any code so far could pause."""
        self.polls: set[Location] = set()
        """The loads and atomics so far that stand in a loop which waits for memory to change."""
        self._callers = [function]
        self._nesting = 0
        self._functions: dict[tuple[Operation, int], Code] = {}
        self._controls: dict[str, Callable[[Node], Control]] = {
            "scf.if": self._branch,
            "scf.index_switch": self._branch,
            "scf.for": self._for,
            "scf.while": self._while,
            "func.call": self._call,
            **dict.fromkeys(_LAUNCHES, _nested_launch),
            **dict.fromkeys(PLAIN_REGIONS, self._once),
        }

    def region(self, region: Region) -> Code:
        """Translate a region."""
        body = [each for each in region.operations if each.name not in TERMINATORS]
        yielded = region.yielded
        if self._nesting == MAX_NESTING:
            raise LimitError(f"SIMT regions and calls nest deeper than the limit of {MAX_NESTING}")
        self._nesting += 1
        statements = [self._translate(operation) for operation in body]
        self._nesting -= 1
        cost = sum(operation.name not in CONSTANTS for operation in body) + 1

        def run(threads: Threads, frame: Frame, arguments: Sequence[Any]) -> Running:
            threads.issues += cost * threads.warps
            threads.steps += cost * STEPS_PER_INSTRUCTION
            if threads.steps > threads.max_steps:
                threads.core.exhausted()
            frame.update(zip(region.arguments, arguments, strict=True))
            for node, execute, is_control in statements:
                try:
                    operands = [frame[each] for each in node.operands]
                    if is_control:
                        results = yield from execute(threads, frame, *operands)
                    elif len(node.results) == 1:
                        frame[node.results[0]] = execute(threads, *operands)
                        continue
                    else:
                        results = execute(threads, *operands) or ()
                    frame.update(zip(node.results, results, strict=True))
                except FAILURES as failure:
                    raise blame(failure, node.site)  # noqa: B904 (blame sets the cause)
            return [frame[value] for value in yielded]

        return run

    def _translate(self, operation: Operation) -> Statement:
        node = Node(operation, self.translator.machine, self._callers[-1])
        try:
            statement = self.statement(node)
            self.translator.finish(node)
        except FAILURES as failure:
            raise blame(failure, node.site)  # noqa: B904 (blame sets the cause)
        return statement

    def statement(self, node: Node) -> Statement:
        """Build one op."""
        if node.name in self._controls:
            return Statement(node, self._controls[node.name](node), is_control=True)
        step = thread_definition(node.name).build(node)
        if node.facts.pauses:
            return Statement(node, self._pausing(step), is_control=True)
        return Statement(node, step, is_control=False)

    def merge(
        self, node: Node, threads: Threads, new: Sequence[Any], old: Sequence[Any]
    ) -> list[Any]:
        """Merge an op's results: new for the active threads, and old for the rest."""
        return [
            select(result, threads.mask, a, b)
            for result, a, b in zip(node.results, new, old, strict=True)
        ]

    def _branch(self, node: Node) -> Control:
        """Run each arm in turn, for the threads that take it."""
        branch = Branch.of(node.operation)
        branch.check(node)
        arms = [self.region(arm) for arm in branch.arms]

        def conditions(selector: Array) -> Sequence[Array]:
            if branch.cases is None:
                return selector, ~selector
            cases = list(branch.cases)
            return [~np.isin(selector, cases), *(selector == case for case in cases)]

        def run(threads: Threads, frame: Frame, selector: Array) -> Running:
            entered, results = threads.mask, None
            for arm, taken in zip(arms, conditions(selector), strict=True):
                if threads.narrow(entered, taken):
                    given = yield from arm(threads, frame, ())
                    results = (
                        given if results is None else self.merge(node, threads, given, results)
                    )
            threads.activate(entered)
            return results or []

        return run

    def _for(self, node: Node) -> Control:
        loop = For.of(node.operation)
        loop.check(node)
        body = self.region(loop.body)

        def run(
            threads: Threads, frame: Frame, index: Array, upper: Array, step: Array, *initial: Any
        ) -> Running:
            entered, carried = threads.mask, list(initial)
            if (entered & (step <= 0)).any():
                raise KernelError("the loop's step must be positive")
            while threads.narrow(threads.mask, index < upper):
                given = yield from body(threads, frame, [index, *carried])
                all_ran = threads.mask is entered
                carried = given if all_ran else self.merge(node, threads, given, carried)
                index = np.asarray(index + step)
            threads.activate(entered)
            return carried

        return run

    def _while(self, node: Node) -> Control:
        """Translate a loop. It pauses after an iteration that changed nothing, until others do."""
        loop = While.of(node.operation)
        loop.check(node)
        before, after = self.region(loop.before), self.region(loop.after)
        self.pauses = True
        needed = deciding(node.operation)
        steering = [place for place, value in enumerate(loop.after.arguments) if value in needed]
        if is_spin(node.operation):
            loads = (op for op in node.operation.walk() if facts_of(op.name, "simt").loads)
            self.polls.update(op.location for op in loads)

        def run(threads: Threads, frame: Frame, *initial: Any) -> Running:
            entered = threads.mask
            condition, *results = yield from before(threads, frame, initial)
            while threads.narrow(threads.mask, condition):
                previous, changes = results, threads.changes
                carried = yield from after(threads, frame, previous)
                condition, *forwarded = yield from before(threads, frame, carried)
                results = self.merge(node, threads, forwarded, previous)
                repeats = all(_is_same(results[place], previous[place]) for place in steering)
                idle = repeats and threads.changes == changes
                if idle and not (threads.mask & ~condition).any():
                    yield Pause(node.site, "poll")
            threads.activate(entered)
            return results

        return run

    def _pausing(self, step: ThreadStep) -> Control:
        self.pauses = True

        def run(threads: Threads, frame: Frame, *operands: Any) -> Running:
            yield step(threads, *operands)
            return []

        return run

    def _once(self, node: Node) -> Control:
        node.ignore("no_inline")
        (region,) = node.operation.regions
        node.require_passable(region.yielded, node.results)
        body = self.region(region)
        return lambda threads, frame: body(threads, frame, ())

    def _call(self, node: Node) -> Control:
        node.ignore("no_inline")
        callee = self.translator.module.callee(self._callers[-1], node.attribute("callee"))
        node.require_passable(node.operands, callee.regions[0].arguments)
        key = callee, self._nesting
        if key not in self._functions:
            self._callers.append(callee)
            self._functions[key] = self.region(callee.regions[0])
            self._callers.pop()
        body = self._functions[key]
        return lambda threads, frame, *arguments: body(threads, {}, arguments)


def _nested_launch(node: Node) -> Control:
    message = f"{node.name} cannot stand in SIMT code, since threads cannot launch threads"
    raise KernelError(message, kind="illegal")


def wrong_limits(function: Operation) -> Iterator[Finding]:
    """Yield an error for each of a function's SIMT limits that `ptoas` refuses."""
    for name, most in _LIMITS.items():
        if (limit := function.attributes.get(name)) is None:
            continue
        if "pto.simt_entry" not in function.attributes or limit not in range(1, most + 1):
            message = f"{name} must be from 1 to {most}, on a function marked pto.simt_entry"
            yield Finding("illegal", "error", message, (function.location,))


def thread_definition(name: str) -> Definition:
    """Find what an op without regions means for SIMT threads, or refuse it."""
    if found := lookup(name, "simt"):
        return found
    if (scalar := lookup(name)) and scalar.facts.uniform:
        return Definition("thread", partial(on_scalar_unit, definition=scalar))
    hint = suggestion(name, (known for known, _ in definitions("simt")))
    raise UnsupportedError(f"{name} is not supported in SIMT code", hint=hint)


def _is_same(new: Any, old: Any) -> bool:
    if isinstance(new, np.ndarray | np.generic):
        return np.broadcast_to(old, new.shape).tobytes() == new.tobytes()
    return bool(np.all(place_of(new) == place_of(old)))
