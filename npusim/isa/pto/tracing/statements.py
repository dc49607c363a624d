"""Writes the lines that tell a frame what each statement reads and defines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npusim.isa.numerics.formats import Format
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import For
from npusim.isa.pto.syntax.tree import TERMINATORS, Operation, Region, Value
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.tracing.frame import Statement
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import Definition


def written_terminator(region: Region, owner: Node | None) -> Operation | None:
    """Find the `scf.yield` or `return` that ends a region, if the text has one."""
    ends = [each for each in region.operations[-1:] if each.name in TERMINATORS]
    return next((e for e in ends if not owner or e.location != owner.site.location), None)


class Tracing(Emitter):
    """What the traced translations of a function and of a vector scope share."""

    frame: str
    """The local that holds the frame."""
    current: tuple[Statement, str] | None = None
    """The statement that is being translated, and the local that holds its execution."""

    @property
    def enclosing(self) -> Node | None:
        """The op that is being translated."""
        return self.current[0].node if self.current else None

    @property
    def reports_all(self) -> bool:
        """Whether integer arithmetic, declarations, control flow and sync are reported too."""
        return self.translator.reports_all  # type: ignore[attr-defined]

    def is_left_out(self, value: Value) -> bool:
        """Whether the translation has nothing for a value."""
        raise NotImplementedError

    def is_reported(self, value: Value) -> bool:
        """Whether the instructions that use or define a value are reported."""
        is_integer = isinstance(value.type, Format) and not value.type.is_float
        return self.reports_all or not (is_integer or BUFFER.holds(value.type))

    def arguments(self, *things: object, values: Sequence[Value] = ()) -> str:
        """Write an argument list: some objects, and then what some values hold."""
        return ", ".join([*map(self.bind, things), *self.names(values)])

    @contextmanager
    def statement(
        self,
        node: Node,
        operands: Sequence[Value] | None = None,
        results: Sequence[Value] | None = None,
    ) -> Iterator[Statement]:
        """Put a line before and after those that are written meanwhile, if they are needed."""
        operands = [e for e in operands or node.operands if not self.is_left_out(e)]
        results = [each for each in results or node.results if not self.is_left_out(each)]
        statement, execution = Statement(node, operands, results), self.fresh()
        is_call = node.name == "func.call"
        statement.is_control = bool(node.operation.regions) or is_call
        outer, first = self.current, len(self._lines)
        self.current = statement, execution
        self.line(f"{execution} = {self.frame}.begin({self.arguments(statement, values=operands)})")
        yield statement
        self.current = outer
        is_needed = statement.issues or is_call or self.reports_all
        if not (is_needed or any(map(self.is_reported, operands + results))):
            self._lines[first] = self._lines[first].partition(execution)[0] + "pass"
        elif statement.is_control and not statement.issues:
            self.line(f"{execution}.join()")
        else:
            statement.results = [] if statement.is_control else results
            self.line(f"{execution}.end({self.arguments(values=statement.results)})")

    def translate(self, node: Node, definition: Definition) -> None:
        with self.statement(node):
            super().translate(node, definition)
        if self.reports_all and definition.form in ("value", "inline") and not node.results:
            for value in node.operands:  # The op may have moved a tile, or changed its valid shape.
                if isinstance(value.type, TileType):
                    self.line(f"{self.frame}.define({self.arguments(value, values=[value])})")

    def move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = [pair for pair in zip(targets, sources, strict=True) if self.is_reported(pair[0])]
        if pairs:
            new, old = zip(*pairs, strict=True)
            self.line(f"{self.frame}.move({self.arguments(self.site, new, old, values=old)})")
        super().move(targets, sources)

    def region(self, region: Region) -> list[Value]:
        """Translate a region, whose values are in scope until its end if it is an op's own."""
        owner, outer = self.enclosing, self.fresh()
        self.line(f"{outer} = {self.frame}.names")
        if owner and owner.name == "scf.for":
            loop = For.of(owner.operation)
            self.line(f"{self.frame}.show({self.bind(loop.carried)})")
            if self.reports_all:
                lower, _, step = loop.bounds
                statement = Statement(owner, (lower, step), (loop.induction,))
                given = self.arguments(statement, values=(lower, step))
                self.line(f"{self.frame}.begin({given}).end({self.name(loop.induction)})")
        elif owner and region.arguments:
            self.line(f"{self.frame}.show({self.bind(region.arguments)})")
        yielded = super().region(region)
        if self.reports_all and (end := written_terminator(region, owner)):
            with self.statement(Node(end, self.translator.machine, self.function)):
                pass
        if owner and region in owner.operation.regions:
            self.line(f"{self.frame}.names = {outer}")
        return yielded
