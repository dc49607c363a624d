"""Describes the path of a lane group to the timing model."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from npusim.core.work.linx import LaneAccess, LaneStep, LaneUnit
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding import simt_rows
from npusim.isa.linx.simt import across, floats
from npusim.isa.linx.simt.body import Segment
from npusim.isa.linx.simt.frame import queue_slot, result_queue
from npusim.isa.linx.simt.instruction import LaneInstruction

_UNITS: Mapping[str, LaneUnit | LaneAccess] = {
    **dict.fromkeys([*floats.OPERATIONS, *floats.TESTS], "float"),
    **dict.fromkeys(floats.CONVERTS, "convert"),
    **dict.fromkeys([*across.INTEGER_REDUCTIONS, *across.FLOAT_REDUCTIONS], "reduce"),
    **dict.fromkeys(("mul", "madd"), "multiply"),
    **dict.fromkeys(("div", "rem", "fdiv", "fsqrt"), "divide"),
    **dict.fromkeys(("fexp", "frecip"), "special"),
    **{f"atomic.{name}": "load" for name in simt_rows.ATOMICS.values()},
    "load": "load",
    "store": "store",
}


def lane_steps(path: Iterable[Segment], strides: Mapping[int, int]) -> Iterator[LaneStep]:
    """List each instruction on a path, with the earlier ones that it depends on."""
    producers: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=regs.DEPTH))
    instructions = (instruction for segment in path for instruction in segment.instructions)
    for index, instruction in enumerate(instructions):
        fields = instruction.fields
        registers = map(instruction.register, instruction.sources)
        slots = [queue_slot(register) or (register, 0) for register in registers]
        inputs = {producers[key][back] for key, back in slots if back < len(producers[key])}
        operands = [name for name in (*instruction.sources, "dest") if name in fields]
        yield LaneStep(
            unit=_unit(instruction),
            pc=instruction.pc,
            inputs=tuple(sorted(inputs)),
            width=fields.get("size") or max(map(instruction.size, operands), default=8),
            lane_stride=strides.get(instruction.pc, 0),
            memory=not fields.get("local", True),
        )
        if "dest" in fields:
            register = instruction.register("dest")
            queue = result_queue(register)
            if queue is not None or register == regs.MASK:
                producers[register if queue is None else queue].appendleft(index)


def _unit(instruction: LaneInstruction) -> LaneUnit | LaneAccess:
    return "scalar" if instruction.uniform else _UNITS.get(instruction.operation, "alu")
