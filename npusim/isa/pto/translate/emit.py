"""Translates a function, once, into a Python generator of ops.

SSA values become locals and `scf` becomes Python's own control flow. Only numbers and names made
here reach the source; everything else is bound to a global of the generated code.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from npusim.base.errors import KernelError, LimitError, UnsupportedError, suggestion
from npusim.base.finding import Finding
from npusim.core.blame import FAILURES, blame
from npusim.core.coverage import Stretch
from npusim.core.op import Site
from npusim.isa.pto.ir import structure
from npusim.isa.pto.ir.facts import Facts
from npusim.isa.pto.ir.legality import check_legality
from npusim.isa.pto.ir.module import MAX_CALL_DEPTH, Module
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value
from npusim.isa.pto.translate import signatures
from npusim.isa.pto.translate.function import INDENT, Source, compile_function, compile_generator
from npusim.isa.pto.translate.placement import place
from npusim.isa.pto.translate.registry import Definition, Step, definitions, lookup
from npusim.machines import Machine

if TYPE_CHECKING:
    from npusim.isa.pto.translate.deferred import Rebuilder
    from npusim.isa.pto.translate.traces import TraceBuilder

MAX_LOOP_DEPTH = 16
"""CPython compiles at most 20 nested loops."""
STEPS_KEPT = 8192
"""After so many, the steps outside loops are `deferred`."""


Override = Callable[[Operation, Sequence[Operation]], Definition | None]
"""Is shown an op and the rest of its region, and may give a definition in place of the usual."""


class Translator:
    """Translates an entry function and its callees for one kind of core, each at most once."""

    def __init__(
        self,
        module: Module,
        machine: Machine,
        kind: str,
        entry: Operation,
        problems: list[Finding] | None = None,
        override: Override = lambda operation, upcoming: None,
        *,
        replays: bool = False,
    ) -> None:
        self.module = module
        self.machine = machine
        self.kind = kind
        self.entry = entry
        self.problems = problems
        """If there is such a list, an op that cannot be translated is noted in it and left out."""
        self.override = override
        self.replays = replays
        """Whether loops may replay their earlier trips' ops, which then have no values."""
        self.findings: list[Finding] = []
        """What the text shows to be wrong with the ops that have been translated."""
        self.stretches: dict[Region, Stretch] = {}
        """The regions that leave a mark in `core.marks` when they run."""
        self._done: dict[Operation, Step] = {}
        self._callers: list[Operation] = []
        self._sets_mode = False

    @cached_property
    def addresses(self) -> dict[Operation, int]:
        """The address of each allocation that the text gives none."""
        return place(self.module, self.entry, self.machine)

    def function(self, function: Operation) -> Step:
        """Translate a function into a generator function of the core and its arguments."""
        if function in self._done:
            return self._done[function]
        if function in self._callers:
            raise KernelError("a kernel cannot call itself", function.location)
        if len(self._callers) > MAX_CALL_DEPTH:
            raise LimitError(f"calls nest deeper than the limit of {MAX_CALL_DEPTH}")
        self._callers.append(function)
        try:
            self._done[function] = self._translate(function)
        except RecursionError:
            message = "regions and calls, taken together, nest too deeply"
            raise LimitError(message, self.entry.location) from None
        finally:
            self._callers.pop()
        return self._done[function]

    def finish(self, node: Node) -> None:
        """Check an op that has been built against its facts, and keep what was found."""
        node.finish()
        check_legality(node)
        self.findings += node.findings
        self._sets_mode |= node.facts.sets_mode

    def _translate(self, function: Operation) -> Step:
        if self.problems is None and (faults := list(structure.sections(self.module, function))):
            raise KernelError.of(faults)
        out = self.emitter(function)
        out.line("yield from ()")
        returned = out.own_region()
        if function is self.entry and self._sets_mode:
            out.line("core.finish()")
        out.line(f"return {out.pack(out.names(returned))}")
        return compile_generator(out.source, out.names(function.regions[0].arguments))

    def emitter(self, function: Operation) -> "Emitter":
        """Make what writes one function."""
        return Emitter(self, function)


class Emitter:
    """Writes the source of one Python function, whose first parameter is `core`."""

    def __init__(self, translator: Translator, function: Operation) -> None:
        self.translator = translator
        self.function = function
        self.site = Site(function.name, function.location)
        """The op that is being translated."""
        self.upcoming: deque[Operation] = deque()
        """The rest of its region. An inline builder may take ops from here, or add some."""
        self._lines: list[str] = []
        self._sites: list[Site] = []
        self._names: dict[Value, str] = {}
        self._globals: dict[str, Any] = {}
        self._indent = INDENT
        self._loops = 0
        self._locals = 0
        self._steps = 0
        self._log = ""
        self._trace: TraceBuilder | None = None
        self._rebuilder: Rebuilder | None = None

    def fresh(self) -> str:
        """Make up the name of a new local."""
        self._locals += 1
        return f"v{self._locals}"

    def name(self, value: Value) -> str:
        """The expression that stands for an SSA value."""
        if value not in self._names:
            self._names[value] = self.fresh()
        return self._names[value]

    def names(self, values: Sequence[Value]) -> list[str]:
        """The expressions for several values."""
        return [self.name(value) for value in values]

    def alias(self, value: Value, expression: str) -> None:
        """Let a value be a literal, or a name that is never reassigned while the value lives."""
        self._names[value] = expression

    def bind(self, thing: Any) -> str:
        """Make any Python object visible to the source, and return the expression for it."""
        if type(thing) is int:
            return f"({thing})"
        name = f"k{len(self._globals)}"
        self._globals[name] = thing
        return name

    @staticmethod
    def pack(expressions: Sequence[str]) -> str:
        """Join expressions as a step would return them: None, one value or a tuple."""
        return ", ".join(expressions) or "None"

    def line(self, code: str) -> None:
        """Add a statement."""
        self._lines.append(" " * self._indent + code)
        self._sites.append(self.site)

    def assign(self, values: Sequence[Value], expression: str) -> None:
        """Evaluate an expression into no, one or several values."""
        self.line(f"{self.pack(self.names(values))} = {expression}" if values else expression)

    def move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Give values to the arguments of a region, or to the results of an op."""
        if targets:
            self.assign(targets, self.pack(self.names(sources)))

    def count(self, steps: int = 1) -> None:
        """Charge scalar instructions to the core. They are added up until the next op or branch."""
        self._steps += steps

    def flush(self) -> None:
        """Bring the core's step count up to date."""
        self._end_trace()
        if self._steps:
            self.line(f"core.steps += {self._steps}")
            self._steps = 0

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Open an indented block, such as the arm of an `if`."""
        self.flush()
        self.line(header)
        self._indent += 1
        self.line("pass")
        yield
        self.flush()
        self._indent -= 1

    @contextmanager
    def loop(self, header: str, iteration: str) -> Iterator[None]:
        """Open a loop that keeps `core.trip` and the step limit. `iteration` counts from 0."""
        if self._loops == MAX_LOOP_DEPTH:
            raise LimitError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")
        outer = self.fresh()
        self.line(f"{outer} = core.trip")
        self._loops += 1
        with self.block(header):
            self.line(f"core.trip = {self.bind(self.site)}, {iteration}, {outer}")
            self.line("if core.steps > core.max_steps: core.exhausted()")
            self.count()
            yield
        self._loops -= 1
        self.line(f"core.trip = {outer}")

    @contextmanager
    def recording(self, log: str) -> Iterator[None]:
        """Make the ops translated meanwhile that read memory append (op, reply) to a list."""
        outer, self._log = self._log, log
        yield
        self._log = outer

    def own_region(self) -> list[Value]:
        """Translate the function's own region, and return what it returns."""
        return self.region(self.function.regions[0])

    def region(self, region: Region) -> list[Value]:
        """Translate a region in place, and return the operands of its terminator."""
        outer, self.upcoming = self.upcoming, deque(region.operations)
        while self.upcoming and self.upcoming[0].name not in TERMINATORS:
            self.operation(self.upcoming.popleft())
        self._end_trace()
        self.upcoming = outer
        return region.yielded

    def operation(self, operation: Operation) -> None:
        """Translate one op."""
        node = Node(operation, self.translator.machine, self.function)
        with self.blaming(node):
            signatures.check_clauses(node)
            self.translate(node, self.definition(node))
            self.translator.finish(node)

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        """Attribute the lines written meanwhile to an op, and any failure to translate too."""
        outer, self.site = self.site, node.site
        nesting = self._indent, self._loops, self.upcoming
        try:
            yield
        except FAILURES as failure:
            if self.translator.problems is None:
                raise blame(failure, node.site)  # noqa: B904 (blame sets the cause)
            self.translator.problems += blame(failure, node.site).findings
            self._indent, self._loops, self.upcoming = nesting
        self.site = outer

    def definition(self, node: Node) -> Definition:
        """Find what an op means here, or refuse it as unknown."""
        found = self.translator.override(node.operation, self.upcoming) or lookup(node.name)
        if found is None:
            known = (name for name, _ in definitions())
            raise UnsupportedError(f"unknown op {node.name}", hint=suggestion(node.name, known))
        return found

    def translate(self, node: Node, definition: Definition) -> None:
        """Write the Python for an op."""
        if definition.form == "inline":
            if node.operation.regions or not _may_overtake(definition.facts):
                self._end_trace()
            definition.inline(self, node)
            return
        step = definition.build(node)
        if definition.form != "value" and self._is_replayed(node):
            signatures.check_step(node, step)
            self._hold_back(node, step, is_sequence=definition.form == "sequence")
            return
        if definition.form != "value" or not (node.results and _may_overtake(node.facts)):
            self._end_trace()
        if len(self._globals) > STEPS_KEPT and self._runs_once and _may_overtake(node.facts):
            signatures.check_step(node, step)
            step = self._deferred(node, definition)
        call = self.call(node, step)
        if definition.form == "value":
            self.count()
            self.assign(node.results, call)
        elif definition.form == "sequence":
            self.issue_all(node.results, call)
        elif self._log and (node.facts.loads or node.facts.copies_in):
            op = self.fresh()
            self.issue(node.results, f"({op} := {call})")
            self.line(f"{self._log}.append(({op}, {self.pack(self.names(node.results))}))")
        else:
            self.issue(node.results, call)

    @property
    def _runs_once(self) -> bool:
        return self.function is self.translator.entry and not self._loops

    def _deferred(self, node: Node, definition: Definition) -> Step:
        from npusim.isa.pto.translate.deferred import DeferredStep, Rebuilder

        self._rebuilder = self._rebuilder or Rebuilder(self.translator.machine, self.function)
        return DeferredStep(self._rebuilder, definition, node)

    def _is_replayed(self, node: Node) -> bool:
        is_plain = node.facts.repeatable and not (node.results or self._log)
        return self.translator.replays and is_plain and not self._runs_once

    def _hold_back(self, node: Node, step: Step, *, is_sequence: bool) -> None:
        from npusim.isa.pto.translate.traces import TraceBuilder

        self._trace = self._trace or TraceBuilder(self.name)
        self._trace.add(node, step, self._steps, is_sequence=is_sequence)
        self._steps = 0

    def _end_trace(self) -> None:
        if self._trace:
            for site, statement in self._trace.statements(self.bind):
                self.line(statement)
                self._sites[-1] = site
            self._trace = None

    def issue(self, results: Sequence[Value], op: str) -> None:
        """Hand the op that an expression gives to the runner. Its reply becomes the results."""
        self._yield(results, f"yield {op}")

    def issue_all(self, results: Sequence[Value], ops: str) -> None:
        """Hand a generator's ops to the runner. What it returns becomes the results."""
        self._yield(results, f"yield from {ops}")

    def _yield(self, results: Sequence[Value], expression: str) -> None:
        self.flush()
        self.assign(results, expression)

    def call(self, node: Node, step: Step) -> str:
        """The expression that applies a step to an op's operands."""
        signatures.check_step(node, step)
        return f"{self.bind(step)}({', '.join(['core', *self.names(node.operands)])})"

    def compile(self, parameters: Sequence[Value]) -> Callable[..., Any]:
        """Finish the function. Whatever fails inside it is blamed on the op that was running."""
        return compile_function(self.source, self.names(parameters))

    @property
    def source(self) -> Source:
        """What has been written so far."""
        return Source(self._lines, self._sites, self._names, self._globals)


def _may_overtake(facts: Facts) -> bool:
    """Whether an op that only gives values may run before the ops that a trace is holding back."""
    return facts.pure or facts.repeatable
