"""The ways in which a load or a store asks to go round L2. None of them changes a value."""

from npusim.core.task import Task
from npusim.core.work.aicore import Transfer
from npusim.isa.pto.ir.node import Node

_POLICIES = {"default": False, "l2_bypass": True}
_HINTS = {
    **dict.fromkeys(("normal_first_victim", "normal_last_victim", "normal_persistent"), False),
    **dict.fromkeys(("not_alloc_keep", "not_alloc_clean", "not_alloc_drop"), True),
}
_NOT_ALLOCATING = range(4, 8)
"""The same hints as values of `l2_cache_ctl`, from PTOAS's `LdL2Cache` and `StL2Cache`."""


def bypasses_l2(node: Node) -> bool:
    """Read the hints of a `tload` or a `tstore`."""
    by_policy = node.choice("cache_policy", _POLICIES, "default")
    return node.choice("l2_hint", _HINTS, "normal_first_victim") or by_policy


def with_cache_control(task: Task, control: int) -> Task:
    """Apply a DMA instruction's `l2_cache_ctl` to its transfer."""
    if isinstance(task.work, Transfer) and isinstance(control, int) and control in _NOT_ALLOCATING:
        task.work = task.work._replace(uncached=True)
    return task
