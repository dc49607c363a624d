"""How long the vector core takes over a SIMT body."""

import heapq
import math
from collections.abc import Sequence

from npusim.core.work.linx import LaneProgram, LaneStep
from npusim.machines import Machine

_STEADY_STEPS = 256
"""A short body is repeated to about this length, so that the issue queue fills."""


def body_cycles(program: LaneProgram, machine: Machine) -> tuple[int, int]:
    """Return the cycles for which a body occupies the core, and the latency after them.

    Lane groups follow one another at the pace of the scarcest resource: the decoder, or one kind of
    issue port. Only so many groups are in flight, and only so many instructions can wait in the
    issue queue, so a long chain of dependent steps can set the pace too.
    """
    decoded = _decode_times(program.steps, machine)
    latencies = _latencies(program.steps, machine)
    path = _longest_path(program.steps, decoded, latencies)
    pace = max(
        1,
        *decoded[-1:],
        *_port_cycles(program, machine).values(),
        path / machine["simt.groups"],
        _queue_cycles(program, latencies, machine),
    )
    occupancy = math.ceil(program.groups * pace * program.stretch)
    drain = max(0, math.ceil((path - pace) * program.stretch))
    return occupancy, machine["simt.block_latency"] + drain


def _decode_times(steps: Sequence[LaneStep], machine: Machine) -> list[int]:
    """Return the cycle in which each step is decoded. A bundle ends with its line."""
    line_bytes, width = machine["simt.fetch_bytes"], machine["simt.decode_width"]
    times: list[int] = []
    cycle, room, line = 0, 0, None
    for step in steps:
        if room == 0 or step.pc // line_bytes != line:
            cycle, room, line = cycle + 1, width, step.pc // line_bytes
        room -= 1
        times.append(cycle)
    return times


def _latencies(steps: Sequence[LaneStep], machine: Machine) -> list[int]:
    by_unit, memory = machine.section("simt.step_latency"), machine["tlsu.load_latency"]
    return [memory if step.memory and step.unit == "load" else by_unit[step.unit] for step in steps]


def _longest_path(
    steps: Sequence[LaneStep], decoded: Sequence[int], latencies: Sequence[int]
) -> int:
    """Return when one group would finish if it had the core to itself, and ports to spare."""
    done: list[int] = []
    for step, earliest, latency in zip(steps, decoded, latencies, strict=True):
        done.append(max([earliest, *(done[index] for index in step.inputs)]) + latency)
    return max(done, default=0)


def _queue_cycles(program: LaneProgram, latencies: Sequence[int], machine: Machine) -> float:
    """Return the pace that the issue queue allows, where steps wait in it for their inputs.

    A few groups are decoded side by side, each with an equal share of the queue.
    """
    abreast = max(1, min(program.groups, machine["simt.decoded_groups"]))
    share = max(1, machine["simt.queue_depth"] // abreast)
    rounds = 1 + _STEADY_STEPS // (len(program.steps) + 1)
    waiting: list[int] = []
    now = 0
    for _ in range(rounds):
        done: list[int] = []
        for step, latency in zip(program.steps, latencies, strict=True):
            queues = step.unit not in ("scalar", "load", "store")
            if queues and len(waiting) >= share:
                now = max(now, heapq.heappop(waiting))
            start = max([now, *(done[index] for index in step.inputs)])
            done.append(start + latency)
            if queues:
                heapq.heappush(waiting, start + 1)
    return float(now / rounds / abreast)


def _port_cycles(program: LaneProgram, machine: Machine) -> dict[str, float]:
    """Return the cycles that one group needs of each kind of issue port."""
    cycles = dict.fromkeys(("scalar", "alu", "convert", "access", "memory"), 0.0)
    for step in program.steps:
        if step.unit == "scalar":
            cycles["scalar"] += 1 / machine["simt.scalar_picks"]
        elif step.unit == "convert":
            cycles["convert"] += 1 / machine["simt.convert_picks"]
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
    """Count the lines that the lanes of one access to memory lie in."""
    reach = (lanes - 1) * abs(step.lane_stride) + step.width
    return min(lanes, math.ceil(reach / int(machine["tlsu.line_bytes"])))
