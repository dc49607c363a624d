"""A SIMT engine that tells its PE's listeners of each instruction of a body."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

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
from npusim.isa.linx.tracing.lane_forms import LaneForm
from npusim.isa.linx.tracing.state import State
from npusim.isa.linx.tracing.threads import ThreadInstruction


class _TracedBodies(Bodies):
    """Bodies whose instructions run one by one, each between two reports."""

    body: Body

    def run(self, entry: int, frame: Frame, in_order: bool) -> list[Segment]:
        traced = TracedFrame.of(frame, self.body)
        counters = [traced.register(each) for each in (*regs.COUNTERS, *regs.BOUNDS, regs.MASK)]
        self.body.state.report(Implicit(self.body.site, counters, origin="the lane grid"))
        return super().run(entry, traced, in_order)

    def _traced(self, instruction: LaneInstruction, run: Callable[[Frame], Any]) -> Any:
        form = LaneForm(instruction, self._code.locate(instruction.pc), self._zeroes)

        def traced(frame: TracedFrame) -> Any:
            execution, state = ThreadInstruction(form, frame), frame.body.state
            state.begin(execution)
            outcome = run(frame)
            execution.finish()
            if twin := execution.split_idle_lanes():
                state.report(twin)
            state.end(execution)
            return outcome

        def unreported(frame: TracedFrame) -> Any:
            outcome = run(frame)
            if form.queue is not None:
                frame.push(form.queue, None)
            return outcome

        return unreported if form.is_minor and not self.body.state.reports_all else traced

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
    """For listeners that need every instruction, these run a body even if they know its results."""

    _bodies: _TracedBodies

    def __init__(self, code: Code, pe: PeContext, state: State, enter: Callable[[], None]) -> None:
        """`enter` reports the start of the block."""
        zeroes = pe.inferred["disabled_lanes"] == "zero"
        super().__init__(_TracedBodies(code, pe.max_steps, zeroes))
        self._state, self._enter = state, enter

    def __call__(self, call: Call) -> LaneProgram:
        self._enter()
        if self._state.reports_all:
            self._runs.clear()
        self._bodies.body = Body(self._state, call)
        self._state.depth += 1
        work = super().__call__(call)
        self._state.depth -= 1
        return work

    def report_outputs(self, registers: Sequence[int]) -> None:
        """Report how a block's result registers take what its body wrote to ro0, ro1 and so on."""
        body = self._bodies.body
        for output, number in zip(regs.OUTPUTS, registers, strict=False):
            sources = [body.outputs[output]] if output in body.outputs else []
            self._state.report(Implicit(body.site, [self._state.written(number)], sources))
