"""A5's buffer ids: each is a lock that a core's pipes take in program order."""

from collections import defaultdict

from npusim.core.errors import KernelError
from npusim.core.finding import Finding
from npusim.core.launch import Ops
from npusim.core.sync import Counter, Signal, Wait
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.sync.operands import pipe, require_id, static_id
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore

ops = OpTable(explicit_sync=True)

BUFFER_IDS = 32
_GET_BLOCKS = {0: True, 1: False}
"""By mode. In mode 1 it is the release that waits for the id's earlier users."""


class _Lock:
    def __init__(self, core: AICore, number: int) -> None:
        require_id("buffer id", number, BUFFER_IDS)
        self.counter = Counter("buffer", core, (number,), f"buffer id {number}", initial=1)
        self.holders: dict[str, list[bool]] = defaultdict(list)
        """Each pipe's gets that it has not released, and whether each has waited yet."""


def _operands(node: Node) -> tuple[str, int, bool]:
    if node.machine["generation"] != "a5":
        hint = "on A2 and A3, order the pipes with pto.set_flag and pto.wait_flag"
        raise KernelError(f"{node.name} needs A5, which alone has buffer ids", hint=hint)
    static = require_id("buffer id", static_id(node, 1), BUFFER_IDS)
    rest = node.literals[1 if node.operands else 2 :]
    mode = node.attribute("mode", rest[0] if rest else 0)
    return pipe(node), static, node.choose("mode", mode, _GET_BLOCKS)


@ops.sequence("pto.get_buf", "pto.get_buf_dyn")
def get_buf(node: Node) -> Step:
    unit, static, blocks = _operands(node)

    def step(core: AICore, number: int = static) -> Ops:
        lock = core.state(_Lock, number)
        lock.holders[unit].append(blocks)
        if blocks:
            yield Wait(node.site, unit, lock.counter)

    return step


@ops.sequence("pto.rls_buf", "pto.rls_buf_dyn")
def rls_buf(node: Node) -> Step:
    unit, static, _ = _operands(node)

    def step(core: AICore, number: int = static) -> Ops:
        lock = core.state(_Lock, number)
        if not lock.holders[unit]:  # the run goes on, to show what hangs for want of the right one
            message = f"{unit} releases buffer id {number}, which it does not hold"
            hint = f'put pto.get_buf "PIPE_{unit}", {number}, 0 before the work that it guards'
            core.device.report(Finding("invalid", "error", message, (node.site.location,), hint))
            return
        if not lock.holders[unit].pop():
            yield Wait(node.site, unit, lock.counter)
        yield Signal(node.site, unit, (lock.counter,))

    return step
