"""Pipe flags."""

from npusim.core.op import SCALAR
from npusim.core.sync import Barrier, Counter, Signal, Wait
from npusim.isa.pto.node import Node
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore

ops = OpTable(explicit_sync=True)

PIPES = {f"PIPE_{unit}": unit for unit in (SCALAR, "V", "M", "MTE1", "MTE2", "MTE3", "FIX")}
EVENTS = {f"EVENT_ID{number}": number for number in range(8)}


def flag(core: AICore, source: str, target: str, event: int) -> Counter:
    """One of a core's flags; get it with `core.state(flag, source, target, event)`."""
    capacity = 1 if core.device.machine["sync.second_set"] == "stall" else None
    name = f"{source}->{target} EVENT_ID{event}"
    return Counter("flag", core, (source, target, event), name, capacity=capacity)


def _key(node: Node) -> tuple[str, str, int]:
    source, target, event = node.literals
    pipes = node.choose("pipe", source, PIPES), node.choose("pipe", target, PIPES)
    return *pipes, node.choose("event", event, EVENTS)


@ops.issue("pto.set_flag")
def set_flag(node: Node) -> Step:
    site, key = node.site, _key(node)
    return lambda core: Signal(site, key[0], (core.state(flag, *key),))


@ops.issue("pto.wait_flag")
def wait_flag(node: Node) -> Step:
    site, key = node.site, _key(node)
    return lambda core: Wait(site, key[1], core.state(flag, *key))


barriers = OpTable()


@barriers.issue("pto.barrier")
def barrier(node: Node) -> Step:
    unit = node.choose("pipe", node.literals[0], PIPES | {"PIPE_ALL": SCALAR})
    return lambda core: Barrier(node.site, unit)
