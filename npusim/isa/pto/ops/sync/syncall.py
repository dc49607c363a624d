"""A barrier among all the cores of a launch: in hardware, or on a word of GM."""

from typing import Any

from npusim.core.errors import InputError, KernelError
from npusim.core.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Site
from npusim.core.sync import Barrier, Meeting, Poll, Signal, Update
from npusim.isa.numerics.formats import I32, Format
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.sync.cross_core import counter, launch_meeting, wait_for
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore, Device
from npusim.isa.pto.values import Buffer

ops = OpTable()

_KINDS = {"aiv_only": ("vector",), "aic_only": ("cube",), "mix": ("cube", "vector")}
_CUBE_ID, _MIXED_VECTOR_ID, _VECTOR_ID = 11, 13, 14
"""The FFTS counters that pto-isa's SyncAll.hpp waits on. A kernel's own flags can collide."""


@ops.sequence("pto.syncall")
def syncall(node: Node) -> Step:
    node.ignore("mode", "core_type")
    kinds = node.choose("core type", node.operation.option("core_type"), _KINDS)
    build = node.choose("mode", node.operation.option("mode"), {"hard": _hard, "soft": _soft})
    meet = build(node, kinds)

    def step(core: AICore, *operands: Any) -> Ops:
        if core.kind in kinds:
            yield Barrier(node.site, SCALAR)
            yield from meet(core, *operands)

    return step


def _hard(node: Node, kinds: tuple[str, ...]) -> Step:
    node.require_operands(0)
    ids = {"cube": _CUBE_ID, "vector": _MIXED_VECTOR_ID if "cube" in kinds else _VECTOR_ID}

    def meet(core: AICore) -> Ops:
        if len(kinds) == 1:
            yield from _require_mixed_launch(node.site, core.device)
        own = core.state(counter, ids[core.kind])
        meeting = core.device.state(launch_meeting, ids[kinds[0]], *kinds)
        yield Signal(node.site, SCALAR, [own], meeting)
        yield wait_for(node.site, SCALAR, core, ids[core.kind])

    return meet


def _require_mixed_launch(site: Site, device: Device) -> Ops:
    """On A2 and A3, only a mixed launch turns the sync unit on (pto-isa's SYNCALL.md)."""
    if device.machine["generation"] == "a5":
        return
    if not device.vectors:
        awaited = "the sync unit, which is off in a launch of cube cores alone"
        remedy = "add an empty pto.section.vector to make the kernel a mixed one, or use soft mode"
        yield Poll(site, lambda: False, awaited, remedy=remedy)
    elif not device.cubes:
        message = "a hard pto.syncall hangs unless the host launches this kernel as a mixed one"
        hint = "declare it with PTO_SYNCALL_AIV_KERNEL_META, or use soft mode"
        device.report(Finding("launch", "note", message, (site.location,), hint))


def _soft(node: Node, kinds: tuple[str, ...]) -> Step:
    """The older form has on-chip workspaces between the GM one and the count. They go unused."""
    if not node.operands:
        raise InputError("a soft pto.syncall needs a workspace in GM")
    has_count = isinstance(node.operands[-1].type, Format)

    def meet(core: AICore, workspace: Buffer, *rest: Any) -> Ops:
        word = workspace.pointer.window(I32)
        if word.space.on_chip:
            raise KernelError("the first workspace of a soft pto.syncall has to be in GM")
        used = int(rest[-1]) if has_count else 0
        if used < 0:
            raise KernelError(f"pto.syncall is told that {used} cores take part")
        meeting = core.device.state(_attendance, word.address, used, *kinds)
        arrival = Signal(node.site, SCALAR, (), meeting)
        yield arrival
        arrived = yield Update(node.site, word, lambda count: count + 1)
        goal = (arrived // meeting.quorum + 1) * meeting.quorum
        awaited = f"the count in {word.name or 'its workspace'} to reach {goal}"
        watched = word.accesses("read")
        yield Poll(node.site, lambda: int(word.load()) >= goal, awaited, watched, arrival=arrival)

    return meet


def _attendance(device: Device, address: int, used: int, *kinds: str) -> Meeting:
    return Meeting(device.peers(kinds, range(device.options.blocks)), used)
