"""Signals: words of GM, often in a peer's window, that one core sets and another waits on."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.core.action import Action, lasting
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Op
from npusim.core.sync import Barrier, CacheFlush, Fence, Poll, Update
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import I32, Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import View
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.comm.rules import static_views, tensor_views, value_is_i32
from npusim.isa.pto.ops.comm.views import view_type
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.window import Window

ops = OpTable(pipe=SCALAR, types="i32", rules=(tensor_views, static_views, value_is_i32))

_COMPARISONS = {
    "eq": (operator.eq, "equal to"),
    "ne": (operator.ne, "other than"),
    "gt": (operator.gt, "above"),
    "ge": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "le": (operator.le, "at most"),
}
_ADDS = {"set": False, "atomic_add": True}


def _require_signal(node: Node) -> None:
    if view_type(node, 0).element != I32:
        raise KernelError(f"{node.name} needs a signal of i32")


def _reach(core: AICore, words: Window) -> float:
    """The cycles that one scalar access to a signal takes."""
    machine = core.device.machine
    is_remote = any(access.space is not core.device.gm for access in words.accesses("read"))
    return machine["scalar.access_cycles"] + (machine["link.latency"] if is_remote else 0)


@ops.sequence("pto.comm.tnotify")
def tnotify(node: Node) -> Step:
    """Set the signal's first word, or add to it. The barrier comes after the store."""
    _require_signal(node)
    site, adds = node.site, node.choice("notifyOp", _ADDS)

    def step(core: AICore, signal: View, value: Any) -> Ops:
        word, amount = signal.base.window(I32), int(value)

        def change(old: int) -> int:
            return old + amount if adds else amount

        if node.machine["sdma.notify_drains"]:
            yield Barrier(site, SCALAR)
        yield CacheFlush(site, word.address)
        yield Update(site, word, change, lasting(_reach(core, word)))
        yield Fence(site)
        yield Barrier(site, SCALAR)

    return step


@ops.issue("pto.comm.twait")
def twait(node: Node) -> Step:
    """Spin until every word of the signal passes the comparison, without resetting it."""
    _require_signal(node)
    compare, relation = node.choice("cmp", _COMPARISONS)

    def step(core: AICore, signal: View, value: Any) -> Op:
        words, value = signal.window(), int(value)

        def accepts(held: Any) -> bool:
            return bool(np.all(compare(held, value)))

        awaited = f"{words.name or 'its signal'} to be {relation} {value}"
        if not core.device.options.values:
            awaited += " (this cycles-only run skips the writes of DMA)"
        watched = words.accesses("read")
        poll = Poll(node.site, lambda: accepts(words.load()), awaited, watched, accepts=accepts)
        poll.describe = lambda: _first_failure(words.load().ravel(), compare, value)
        return poll

    return step


def _first_failure(words: Array, compare: Callable[[Any, int], Any], value: int) -> str:
    index = int(np.argmin(compare(words, value)))
    return f"word {index} holds {words[index]}" if words.size > 1 else f"it holds {words[0]}"


@ops.issue("pto.comm.ttest", loads=True)
def ttest(node: Node) -> Step:
    """Whether every word of the signal passes the comparison now."""
    _require_signal(node)
    compare, _ = node.choice("cmp", _COMPARISONS)

    def step(core: AICore, signal: View, value: Any) -> Op:
        words, value = signal.window(), int(value)

        def test() -> Any:
            return UNKNOWN if words.stale else int(compare(words.load(), value).all())

        return Action(node.site, test, words.accesses("read"), lasting(_reach(core, words)))

    return step
