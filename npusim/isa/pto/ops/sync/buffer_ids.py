"""A5's buffer ids: each is a lock that a core's pipes take in program order."""

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.sync import Counter, Hold, Signal, Wait
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import pipe, require_id, static_id
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True, outside_vecscope=True)

BUFFER_IDS = 32
_GET_BLOCKS = {0: True, 1: False}
"""Whether a get waits for the id's earlier users, by mode. In mode 1 the release does."""


def _lock(core: AICore, number: int) -> Counter:
    require_id("buffer id", number, BUFFER_IDS)
    return Counter("buffer", core, (number,), f"buffer id {number}", initial=1)


def _operands(node: Node) -> tuple[str, int, bool]:
    if not node.machine.is_a5:
        hint = "on A2 and A3, order the pipes with pto.set_flag and pto.wait_flag"
        raise KernelError(f"{node.name} needs A5, which alone has buffer ids", hint=hint)
    static = require_id("buffer id", static_id(node, 1), BUFFER_IDS)
    rest = node.literals[1 if node.operands else 2 :]
    mode = node.attribute("mode", rest[0] if rest else 0)
    return pipe(node), static, node.choose("mode", mode, _GET_BLOCKS)


@ops.sequence("pto.get_buf", "pto.get_buf_dyn")
def get_buf(node: Node) -> Step:
    unit, static, blocks = _operands(node)
    hold = Hold(node.site, unit, blocks)

    def step(core: AICore, number: int = static) -> Ops:
        lock = core.state(_lock, number)
        lock.holds.append(hold)
        if blocks:
            yield Wait(node.site, unit, lock)

    return step


@ops.sequence("pto.rls_buf", "pto.rls_buf_dyn")
def rls_buf(node: Node) -> Step:
    unit, static, _ = _operands(node)

    def step(core: AICore, number: int = static) -> Ops:
        lock = core.state(_lock, number)
        hold = next((each for each in reversed(lock.holds) if each.unit == unit), None)
        if hold is None:  # the run goes on, to show what hangs for want of the right one
            core.device.report(_not_held(node.site, unit, number))
            return
        if len(lock.holds) > 1 and not _hangs(lock.holds, hold):
            core.device.report(_nested(lock))
        lock.holds.remove(hold)
        if not hold.blocks:
            yield Wait(node.site, unit, lock)
        yield Signal(node.site, unit, (lock,))

    return step


def _hangs(holds: list[Hold], released: Hold) -> bool:
    """Whether a release is behind a get that waits for a later one. The deadlock then says so."""
    return released is holds[-1] and all(each.blocks for each in holds)


def _not_held(site: Site, unit: str, number: int) -> Finding:
    message = f"{unit} releases buffer id {number}, which it does not hold"
    hint = f'put pto.get_buf "PIPE_{unit}", {number}, 0 before the work that it guards'
    return Finding("invalid", "error", message, (site.location,), hint)


def _nested(lock: Counter) -> Finding:
    outer, inner = lock.holds[-2:]
    message = f"{inner.unit} takes {lock.name} while {outer.unit} holds it, which is undefined"
    places = tuple(each.site.location.labelled(f"{each.unit} takes it") for each in (inner, outer))
    return Finding("invalid", "warning", message, places, "release it before it is taken again")
