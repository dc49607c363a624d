"""A barrier among all the cores of a launch: in hardware, or on a word of GM."""

from math import prod
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.base.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Site
from npusim.core.sync import CACHE_LINE, Barrier, Meeting, Poll, Signal, Update, Wait
from npusim.isa.numerics.formats import I32, U32, Format
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.hardware.values import Buffer
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.sync.core_ids import reserve
from npusim.isa.pto.ops.sync.counters import counter, launch_meeting
from npusim.isa.pto.syntax.types import PointerType, ViewType
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(outside_vecscope=True)

_KINDS = {"aiv_only": ("vector",), "aic_only": ("cube",), "mix": ("cube", "vector")}
_ALL_CUBES, _VECTORS_TO_CUBE, _CUBE_TO_VECTORS, _ALL_VECTORS = 11, 12, 13, 14
"""The ids that pto-isa's SyncAll.hpp waits on. A kernel's own flags can collide with them."""


def _workspace(node: Node) -> str | None:
    """Ask for a soft barrier's one workspace: a cache line of 32-bit integers in GM."""
    buffers = [value for value in node.operands if not isinstance(value.type, Format)]
    if not buffers:
        return None
    type, name = buffers[0].type, buffers[0].name
    if len(buffers) > 1:
        return "takes one workspace, in GM; those on chip are of an older ptoas"
    is_in_gm = isinstance(type, ViewType) or (isinstance(type, PointerType) and type.space == "gm")
    if not (is_in_gm and isinstance(type, ViewType | PointerType) and type.element in (I32, U32)):
        return f"needs {name} to be a pointer or a tensor view of i32 in GM"
    shape = type.shape if isinstance(type, ViewType) else (None,)
    if None not in shape and (words := prod(size or 0 for size in shape)) * I32.size < CACHE_LINE:
        return f"needs {CACHE_LINE // I32.size} words in {name}, a whole cache line, not {words}"
    return None


def _count_is_i32(node: Node) -> str | None:
    counts = [value for value in node.operands if isinstance(value.type, Format)]
    return None if all(each.type == I32 for each in counts) else "needs its count of cores as i32"


@ops.sequence("pto.syncall", rules=(_workspace, _count_is_i32))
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
    """Build a hard barrier. A mixed one's three steps are one meeting, on each core's last id."""
    node.require_operands(0)
    site, is_mixed = node.site, len(kinds) > 1
    ids = {"cube": _ALL_CUBES, "vector": _CUBE_TO_VECTORS if is_mixed else _ALL_VECTORS}

    def meet(core: AICore) -> Ops:
        if not is_mixed:
            yield from _require_mixed_launch(site, core)
        elif core.kind == "cube":
            reserve(
                core, _VECTORS_TO_CUBE, site.name, site.location, intra=core.device.machine.is_a5
            )
        number = ids[core.kind]
        intra = number == _CUBE_TO_VECTORS and core.device.machine.is_a5
        reserve(core, number, site.name, site.location, intra=intra)
        own = core.state(counter, number, intra)
        yield Signal(site, SCALAR, [own], core.device.state(launch_meeting, ids[kinds[0]], *kinds))
        yield Wait(site, SCALAR, own)

    return meet


def _require_mixed_launch(site: Site, core: AICore) -> Ops:
    """Hang unless the sync unit is on: before A5, only in a mixed launch (SYNCALL.md)."""
    if core.device.machine.is_a5:
        return
    device = core.device
    if not device.vectors:
        awaited = "the sync unit, which is off in a launch of cube cores alone"
        remedy = "add an empty pto.section.vector to make the kernel a mixed one, or use soft mode"
        yield Poll(site, lambda: False, awaited, remedy=remedy)
    elif not device.is_mixed:
        message = "a hard pto.syncall hangs unless the host launches this kernel as a mixed one"
        hint = "declare it with PTO_SYNCALL_AIV_KERNEL_META, or use soft mode"
        device.report(Finding("launch", "note", message, (site.location,), hint))


def _soft(node: Node, kinds: tuple[str, ...]) -> Step:
    """Build a barrier on a word of GM. The older form's on-chip workspaces go unused."""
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
        _check_count(node.site, core, meeting, used, kinds)
        arrival = Signal(node.site, SCALAR, (), meeting)
        yield arrival
        arrived = yield Update(node.site, word, lambda count: count + 1)
        goal = (arrived // meeting.quorum + 1) * meeting.quorum
        awaited = f"the count in {word.name or 'its workspace'} to reach {goal}"
        watched = word.accesses("read")
        yield Poll(node.site, lambda: int(word.load()) >= goal, awaited, watched, arrival=arrival)

    return meet


def _check_count(
    site: Site, core: AICore, meeting: Meeting, used: int, kinds: tuple[str, ...]
) -> None:
    device, callers = core.device, core.device.state(_callers, meeting)
    callers.add(core.name)
    if 0 < used < len(callers):
        message = f"{site.name} is told that {used} cores take part, and more than that call it"
        hint = "pass the number of cores that get here, or keep the others away"
        device.report(Finding("invalid", "warning", message, (site.location,), hint))
    elif not used and len(kinds) > 1 and device.vectors > 1:
        message = "unless the build says otherwise, pto-isa's cube counts one vector core a block"
        hint = f"pass the number of cores, here {len(meeting.expected)}, as the last operand"
        device.report(Finding("launch", "note", message, (site.location,), hint))


def _callers(device: Device, meeting: Meeting) -> set[str]:
    return set()


def _attendance(device: Device, address: int, used: int, *kinds: str) -> Meeting:
    return Meeting(device.peers(kinds, range(device.options.blocks)), used)
