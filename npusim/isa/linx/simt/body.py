"""Runs a body for all its lane groups at once, and parts them where they branch differently."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from npusim.base.errors import Error, KernelError, LimitError
from npusim.isa.linx.code import Code
from npusim.isa.linx.simt import translate
from npusim.isa.linx.simt.copies import copy, find_copies
from npusim.isa.linx.simt.frame import Frame, Reader, Step
from npusim.isa.linx.simt.instruction import LaneInstruction
from npusim.isa.linx.watchdog import HINT

MAX_STEPS = 1 << 23
"""The instructions that one group may execute in one block."""


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    """Instructions up to and including a branch, or up to the end of the body."""

    instructions: tuple[LaneInstruction, ...]
    steps: Mapping[Step, int]
    """The segment's steps in order, each with its address."""
    taken: Reader | None = None
    """Which groups take the branch at the segment's end. It is None if the body ends there."""
    target: int = 0
    following: int = 0


class Bodies:
    """The SIMT code of a program, translated as it is first reached."""

    def __init__(self, code: Code, max_steps: int | None, zeroes: bool) -> None:
        self._code = code
        self._limit = MAX_STEPS if max_steps is None else max_steps
        self._zeroes = zeroes
        self._segments: dict[int, Segment] = {}

    def run(self, entry: int, frame: Frame, in_order: bool) -> list[Segment]:
        """Run every group to the end, one after another if `in_order`. Gives the first's path."""
        groups = frame.shape[0]
        frames = (frame.subset(slice(n, n + 1)) for n in range(groups)) if in_order else [frame]
        paths = [self._run_together(entry, each) for each in frames]
        return paths[0]

    def _run_together(self, entry: int, frame: Frame) -> list[Segment]:
        path: list[Segment] = []
        waiting = [(entry, frame, 0)]
        while waiting:
            pc, frame, steps = waiting.pop()
            leads = not path
            while True:
                segment = self._segments.get(pc) or self._translate(pc)
                self._execute(segment.steps, frame)
                if leads:
                    path.append(segment)
                if segment.taken is None:
                    break
                steps += len(segment.instructions)
                if steps > self._limit:
                    message = f"a lane group is still running after {self._limit:,} instructions"
                    raise LimitError(message, self._code.locate(pc), hint=HINT)
                taken = segment.taken(frame)[:, 0]
                pc, other = segment.target, segment.following
                if not taken[0]:
                    pc, other = other, pc
                if len(taken) > 1 and not (with_first := taken == taken[0]).all():
                    waiting.append((other, frame.subset(~with_first), steps))
                    frame = frame.subset(with_first)
        return path

    def _execute(self, steps: Mapping[Step, int], frame: Frame) -> None:
        try:
            for step in steps:
                step(frame)
        except Error as error:
            raise error.at(self._code.locate(steps[step])) from None

    def _fused(self, instructions: list[LaneInstruction], steps: list[Step]) -> dict[Step, int]:
        """List the steps with their addresses, making one step of each unrolled copy."""
        placed = list(zip(steps, (each.pc for each in instructions), strict=False))
        for rows in sorted(find_copies(instructions), key=lambda rows: rows.start, reverse=True):
            one_by_one = partial(self._execute, dict(placed[rows]))
            placed[rows] = [(copy(instructions[rows], one_by_one), instructions[rows.start].pc)]
        return dict(placed)

    def _translate(self, start: int) -> Segment:
        instructions, steps, pc = [], [], start
        taken, target = None, 0
        while taken is None and (decoded := self._code.fetch(pc)).operation != "stop":
            try:
                if "BSTART" in decoded.mnemonic:
                    raise KernelError("a SIMT body runs into another block without an L.BSTOP")
                instruction = LaneInstruction.of(decoded)
                instructions.append(instruction)
                if (taken := translate.branch(instruction)) is None:
                    steps.append(translate.step(instruction, self._zeroes))
            except Error as error:
                raise error.at(self._code.locate(pc)) from None
            target, pc = decoded.fields.get("target", 0), pc + decoded.size
        if taken is not None and target < pc and not self._can_stop(start):
            message = "this SIMT body never ends: no branch from here leads to an L.BSTOP"
            raise LimitError(message, self._code.locate(start))
        segment = Segment(tuple(instructions), self._fused(instructions, steps), taken, target, pc)
        self._segments[start] = segment
        return segment

    def _can_stop(self, start: int) -> bool:
        """Tell whether some path from an address ends, if only in a word that is no instruction."""
        seen, waiting = set(), [start]
        while waiting:
            pc = waiting.pop()
            if pc in seen:
                continue
            seen.add(pc)
            instruction = self._code.decode(pc)
            if instruction is None or instruction.operation == "stop":
                return True
            if "target" in instruction.fields:
                waiting.append(instruction.fields["target"])
            if instruction.operation != "j":
                waiting.append(pc + instruction.size)
        return False
