"""A SIMT engine that tells its PE's listeners of each instruction of a body."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from npusim.core.op import Site
from npusim.core.work.linx import LaneProgram
from npusim.isa.linx.blocks import PeContext
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.lanes import Lanes
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt.body import Bodies, Segment
from npusim.isa.linx.simt.frame import Frame, Step
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.tracing.frames import Body, TracedFrame
from npusim.isa.linx.tracing.implicit import Implicit
from npusim.isa.linx.tracing.state import State
from npusim.isa.linx.tracing.threads import LaneForm, ThreadInstruction
from npusim.isa.linx.tracing.variables import Register


class _TracedBodies(Bodies):
    """Bodies whose instructions run one by one, each between two reports."""

    body: Body

    def run(self, entry: int, frame: Frame, in_order: bool) -> list[Segment]:
        traced = TracedFrame.of(frame, self.body)
        counters = [traced.register(each) for each in (*regs.COUNTERS, *regs.BOUNDS, regs.MASK)]
        self.body.state.report(Implicit(self.body.site, counters, origin="the block's lane grid"))
        return super().run(entry, traced, in_order)

    def _traced(self, instruction: LaneInstruction, run: Callable[[Frame], Any]) -> Any:
        form = LaneForm(instruction, self._code.locate(instruction.pc), self._zeroes)

        def traced(frame: TracedFrame) -> Any:
            execution, state = ThreadInstruction(form, frame), frame.body.state
            state.begin(execution)
            outcome = run(frame)
            execution.finish()
            state.end(execution)
            return outcome

        return traced

    def _fused(self, instructions: list[LaneInstruction], steps: list[Step]) -> dict[Step, int]:
        pairs = zip(instructions, steps, strict=False)
        return {self._traced(instruction, step): instruction.pc for instruction, step in pairs}

    def _translate(self, start: int) -> Segment:
        segment = super()._translate(start)
        if segment.taken:
            segment = replace(segment, taken=self._traced(segment.instructions[-1], segment.taken))
            self._segments[start] = segment
        return segment


class TracedLanes(Lanes):
    """Lanes that run a body every time, even if they know what it makes."""

    _bodies: _TracedBodies

    def __init__(self, code: Code, pe: PeContext, state: State, enter: Callable[[], None]) -> None:
        """`enter` reports the start of the block."""
        zeroes = pe.inferred["disabled_lanes"] == "zero"
        super().__init__(_TracedBodies(code, pe.max_steps, zeroes))
        self._state, self._enter = state, enter

    def __call__(self, call: Call) -> LaneProgram:
        self._enter()
        self._runs.clear()
        self._bodies.body = Body(self._state, call)
        self._state.depth += 1
        work = super().__call__(call)
        self._state.depth -= 1
        return work

    def output(self, site: Site, index: int, register: Register) -> Implicit:
        """Describe how one of the block's result registers gets its value."""
        source = self._bodies.body.outputs.get(regs.OUTPUTS.start + index)
        return Implicit(site, [register], [source] if source else [])
