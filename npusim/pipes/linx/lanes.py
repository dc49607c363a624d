"""How long the vector core takes over a SIMT body."""

import math
from collections.abc import Sequence

from npusim.core.work.linx import LaneProgram, LaneStep
from npusim.machines import Machine


def body_cycles(program: LaneProgram, machine: Machine) -> tuple[int, int]:
    """The cycles for which a body occupies the core, and the latency after them.

    Lane groups follow one another at the pace of the scarcest resource: the decoder, or one kind of
    issue port. Only so many are in flight, so a long chain of dependent steps can set the pace too.
    """
    decoded = _decode_times(program.steps, machine)
    path = _longest_path(program.steps, decoded, machine)
    pace = max(
        1, *decoded[-1:], *_port_cycles(program, machine).values(), path / machine["simt.groups"]
    )
    occupancy = math.ceil(program.groups * pace * program.stretch)
    drain = max(0, math.ceil((path - pace) * program.stretch))
    return occupancy, machine["simt.block_latency"] + drain


def _decode_times(steps: Sequence[LaneStep], machine: Machine) -> list[int]:
    """The cycle in which each step is decoded. A bundle ends with its line."""
    line_bytes, width = machine["simt.fetch_bytes"], machine["simt.decode_width"]
    times: list[int] = []
    cycle, room, line = 0, 0, None
    for step in steps:
        if room == 0 or step.pc // line_bytes != line:
            cycle, room, line = cycle + 1, width, step.pc // line_bytes
        room -= 1
        times.append(cycle)
    return times


def _longest_path(steps: Sequence[LaneStep], decoded: Sequence[int], machine: Machine) -> int:
    """When one group would finish if it had the core to itself, and ports to spare."""
    latencies = machine.section("simt.step_latency")
    done: list[int] = []
    for step, earliest in zip(steps, decoded, strict=True):
        start = max([earliest, *(done[index] for index in step.inputs)])
        from_memory = step.memory and step.unit == "load"
        done.append(start + (machine["tlsu.load_latency"] if from_memory else latencies[step.unit]))
    return max(done, default=0)


def _port_cycles(program: LaneProgram, machine: Machine) -> dict[str, float]:
    """The cycles that one group needs of each kind of issue port."""
    cycles = dict.fromkeys(("scalar", "alu", "access", "memory"), 0.0)
    for step in program.steps:
        if step.unit == "scalar":
            cycles["scalar"] += 1 / machine["simt.scalar_picks"]
        elif step.unit not in ("load", "store"):
            cycles["alu"] += 1 / machine["simt.alu_picks"]
        else:
            side_by_side = abs(step.lane_stride) <= step.width
            picks = machine["simt.access_picks" if side_by_side else "simt.scattered_picks"]
            cycles["access"] += 1 / picks
            if step.memory:
                cycles["memory"] += _memory_requests(step, program.lanes, machine)
    return cycles


def _memory_requests(step: LaneStep, lanes: int, machine: Machine) -> int:
    """How many lines the lanes of one access to memory lie in."""
    reach = (lanes - 1) * abs(step.lane_stride) + step.width
    return min(lanes, math.ceil(reach / int(machine["tlsu.line_bytes"])))
