"""A processing element that tells its listeners of each instruction."""

from collections.abc import Sequence
from copy import copy
from types import FunctionType

from npusim.core.block import Block, BlockCode
from npusim.core.launch import Ops
from npusim.core.observer import Detail
from npusim.core.options import Options
from npusim.isa.linx.blocks import PeContext
from npusim.isa.linx.encoding.forms import Instruction
from npusim.isa.linx.pe import BlockFunction, ProcessingElement
from npusim.isa.linx.scalar.translate import Translation, translate
from npusim.isa.linx.tracing.forms import Form, TracedSource
from npusim.isa.linx.tracing.outside import Outside
from npusim.isa.linx.tracing.scalar import ScalarInstruction
from npusim.isa.linx.tracing.state import PeInstruction, State
from npusim.isa.linx.tracing.unit import TracedUnit

_DEEPEST_CALL = 1 << 16
"""Calls beyond so many that have not returned are not counted."""


class TracedPe(ProcessingElement):
    """Its scalar blocks call `before` and `after` around each instruction."""

    def __init__(self, context: PeContext, state: State, outside: Outside) -> None:
        tiles = TracedUnit(context, outside.code, state)
        super().__init__(context.number, outside.code, outside.system, tiles)
        state.core, state.registers, state.hands = self, self.registers, tiles.hands
        self._state, self._outside, self._space = state, outside, context.memory
        self._forms: list[Form] = []
        self._names |= {"forms": self._forms, "before": self._before, "after": self._after}
        self._names["unreported"] = state.keep
        self._stored = outside.bus.stored
        self._rounding = copy(self._fpu)
        """The float unit as it is configured now, which instructions keep."""
        self._returns: list[int] = []
        """The return address of each call that is under way."""
        self._current: ScalarInstruction

    def run(self, options: Options, detail: Detail, *, alone: bool) -> Ops:
        self._state.reports_all = Detail.SCALARS in detail
        self._outside.report_loading(self._state, self.position())
        yield from super().run(options, detail, alone=alone)

    def _translate(self, block: Sequence[Instruction]) -> tuple[Translation, BlockFunction]:
        source = TracedSource(self._code, self._forms, reports_all=self._state.reports_all)
        scalar = translate(block, self._code, source)
        function = FunctionType(scalar.function, self._names)
        state, returns = self._state, self._returns
        link, may_return = block[0].fields.get("link", scalar.flow.link), not scalar.flow.successors

        def run(registers: list[int]) -> int:
            following: int = function(registers)
            state.pushed = (0, 0)
            if link is not None:
                if following != link and len(returns) < _DEEPEST_CALL:
                    returns.append(link)
            elif may_return and (following in returns[-1:] or following in returns):
                while returns.pop() != following:  # as after a `longjmp`
                    pass
            state.depth = len(returns)
            return following

        return scalar, run

    def _before(self, form: Form, inputs: Sequence[int]) -> None:
        state = self._state
        instruction = ScalarInstruction(state, self._space, self._rounding, form, inputs)
        self._current = instruction
        if not form.is_pure:
            self._outside.before(instruction)
        state.begin(instruction)

    def _after(self, outputs: Sequence[int]) -> None:
        instruction, state = self._current, self._state
        form, instruction.outputs = instruction.form, outputs
        if self._stored:
            instruction.stored = self._stored.copy()
            self._stored.clear()
        state.keep(form, outputs, is_reported=True)
        if not form.is_pure:
            self._rounding = copy(self._fpu)
            self._outside.after(instruction)
        state.end(instruction)

    def _arrive(self, barrier: BlockCode) -> Block:
        instruction = PeInstruction()
        instruction.state, instruction.site = self._state, barrier.site
        instruction.op = block = super()._arrive(barrier)
        self._state.report(instruction)
        return block
