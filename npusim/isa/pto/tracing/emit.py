"""The traced translation of the functions that the scalar unit runs."""

from collections.abc import Sequence

from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.tracing.frame import Calls
from npusim.isa.pto.tracing.issued import FunctionFrame
from npusim.isa.pto.tracing.statements import Tracing
from npusim.isa.pto.translate.emit import Emitter, Translator
from npusim.isa.pto.vecscope.registers import is_register


class TracingTranslator(Translator):
    """Translates for a run with `Detail.INSTRUCTIONS`."""

    reports_all = False

    def emitter(self, function: Operation) -> Emitter:
        return _FunctionEmitter(self, function)


class FullTranslator(TracingTranslator):
    """Translates for a run that has `Detail.SCALARS` too."""

    reports_all = True


class _FunctionEmitter(Tracing):
    def is_left_out(self, value: Value) -> bool:
        return is_register(value)

    def own_region(self) -> list[Value]:
        parameters = self.function.regions[0].arguments
        calls, self.frame = f"core.state({self.bind(Calls)})", self.fresh()
        given = self.arguments(FunctionFrame, parameters, values=parameters)
        self.line(f"{self.frame} = {calls}.enter({given})")
        returned = super().own_region()
        self.line(f"{calls}.leave({self.arguments(returned, values=returned)})")
        return returned

    def issue(self, results: Sequence[Value], op: str) -> None:
        assert self.current is not None
        statement, execution = self.current
        statement.issues = True
        super().issue(results, f"{execution}.issue({op})")

    def issue_all(self, results: Sequence[Value], ops: str) -> None:
        assert self.current is not None
        statement, execution = self.current
        if not statement.is_control:
            statement.issues, ops = True, f"{execution}.issue_all({ops})"
        super().issue_all(results, ops)
