"""Flags between two pipes of one core."""

from npusim.core.op import Op
from npusim.core.sync import EVENT_IDS, Signal, Wait
from npusim.isa.pto.hardware.flags import flag
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import pipe, require_id, static_id
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True, outside_vecscope=True, idempotent=True)


@ops.issue("pto.set_flag", "pto.set_flag_dyn", "pto.record_event")
def set_flag(node: Node) -> Step:
    site, source, target, static = node.site, pipe(node, 0), pipe(node, 1), _static_event(node)

    def step(core: AICore, event: int = static) -> Op:
        return Signal(site, source, (core.state(flag, source, target, event),))

    return step


@ops.issue("pto.wait_flag", "pto.wait_flag_dyn", "pto.wait_event")
def wait_flag(node: Node) -> Step:
    site, source, target, static = node.site, pipe(node, 0), pipe(node, 1), _static_event(node)

    def step(core: AICore, event: int = static) -> Op:
        return Wait(site, target, core.state(flag, source, target, event))

    return step


def _static_event(node: Node) -> int:
    return require_id("event id", static_id(node, 2), EVENT_IDS)
