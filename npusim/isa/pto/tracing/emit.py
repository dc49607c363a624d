"""Translations that say what each statement reads and defines."""

from collections.abc import Sequence

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import For
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.tracing.frame import Calls, Statement
from npusim.isa.pto.tracing.issued import FunctionFrame
from npusim.isa.pto.translate.emit import Emitter, Translator
from npusim.isa.pto.translate.registry import Definition
from npusim.isa.pto.vecscope.registers import is_register


class TracingTranslator(Translator):
    """Translates functions with a `TracingEmitter`."""

    reports_all = False
    """Whether integer arithmetic, declarations, control flow and sync are reported too."""

    def emitter(self, function: Operation) -> Emitter:
        return TracingEmitter(self, function)


class FullTranslator(TracingTranslator):
    """Translates for a run with `Detail.SCALARS`."""

    reports_all = True


class Tracing(Emitter):
    """What the traced translations of a function and of a vector scope share."""

    translator: TracingTranslator
    frame: str
    """The local that holds the frame."""
    _enclosing: Node | None = None
    """The op that is being translated."""

    def is_reported(self, value: Value) -> bool:
        """Whether the instructions that define a value are reported."""
        if self.translator.reports_all:
            return True
        is_integer = isinstance(value.type, Format) and not value.type.is_float
        return not (is_integer or BUFFER.holds(value.type))

    def arguments(self, *things: object, values: Sequence[Value] = ()) -> str:
        """Write an argument list: some objects, and then what some values hold."""
        return ", ".join([*map(self.bind, things), *self.names(values)])

    def move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = [pair for pair in zip(targets, sources, strict=True) if self.is_reported(pair[0])]
        if pairs:
            new, old = zip(*pairs, strict=True)
            self.line(f"{self.frame}.move({self.arguments(self.site, new, old, values=old)})")
        super().move(targets, sources)

    def region(self, region: Region) -> list[Value]:
        """Translate a region, whose values are in scope until its end if it is an op's own."""
        owner, outer = self._enclosing, self.fresh()
        self.line(f"{outer} = {self.frame}.names")
        if owner and owner.name == "scf.for":
            loop = For.of(owner.operation)
            self.line(f"{self.frame}.show({self.bind(loop.carried)})")
            if self.translator.reports_all:
                lower, _, step = loop.bounds
                statement = Statement(owner, (lower, step), (loop.induction,))
                values = loop.induction, lower, step
                self.line(f"{self.frame}.step({self.arguments(statement, values=values)})")
        elif owner and region.arguments:
            self.line(f"{self.frame}.show({self.bind(region.arguments)})")
        yielded = super().region(region)
        if owner and region in owner.operation.regions:
            self.line(f"{self.frame}.names = {outer}")
        return yielded


class TracingEmitter(Tracing):
    """Writes a function that the scalar unit runs."""

    _statement: Statement
    _execution: str

    def own_region(self) -> list[Value]:
        parameters = self.function.regions[0].arguments
        calls, self.frame = f"core.state({self.bind(Calls)})", self.fresh()
        given = self.arguments(FunctionFrame, parameters, values=parameters)
        self.line(f"{self.frame} = {calls}.enter({given})")
        returned = super().own_region()
        self.line(f"{calls}.leave({self.arguments(returned, values=returned)})")
        return returned

    def translate(self, node: Node, definition: Definition) -> None:
        operands, results = (
            [each for each in values if not is_register(each)]
            for values in (node.operands, node.results)
        )
        statement, execution = Statement(node, operands, results), self.fresh()
        statement.is_control = bool(node.operation.regions) or node.name == "func.call"
        outer = self._enclosing, getattr(self, "_statement", None), getattr(self, "_execution", "")
        self._enclosing, self._statement, self._execution = node, statement, execution
        first = len(self._lines)
        self.line(f"{execution} = {self.frame}.begin({self.arguments(statement, values=operands)})")
        super().translate(node, definition)
        self._enclosing, self._statement, self._execution = outer  # type: ignore[assignment]
        is_needed = statement.issues or node.name == "func.call"
        if not (is_needed or self.translator.reports_all or any(map(self.is_reported, results))):
            self._lines[first] = self._lines[first].partition(execution)[0] + "pass"
        elif statement.is_control and not statement.issues:
            self.line(f"{execution}.join()")
        else:
            statement.results = [] if statement.is_control else results
            self.line(f"{execution}.end({self.arguments(values=statement.results)})")
            if definition.form in ("value", "inline") and not results:
                self._redefine_tiles(operands)

    def _redefine_tiles(self, operands: Sequence[Value]) -> None:
        """Look again at tiles that an op may have given another address or valid shape."""
        for value in operands:
            if isinstance(value.type, TileType) and self.translator.reports_all:
                self.line(f"{self.frame}.define({self.arguments(value, values=[value])})")

    def issue(self, results: Sequence[Value], op: str) -> None:
        self._statement.issues = True
        super().issue(results, f"{self._execution}.issue({op})")

    def issue_all(self, results: Sequence[Value], ops: str) -> None:
        if not self._statement.is_control:
            self._statement.issues = True
            ops = f"{self._execution}.issue_all({ops})"
        super().issue_all(results, ops)
