"""What a thread knows of itself, and keeps from one launch to the next."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.simt.schedule import Pause
from npusim.isa.pto.simt.threads import (
    MAX_THREADS,
    WARP,
    Registers,
    Threads,
    ThreadStep,
)
from npusim.isa.pto.translate.registry import OpTable

ops = OpTable()
SLOTS = 123


def _bit(threads: Threads) -> Array:
    return 1 << threads.ids % WARP


def _coordinate(axis: int) -> Callable[[Threads], Array]:
    return lambda threads: threads.ids // prod(threads.dims[:axis]) % threads.dims[axis]


def _core_number(threads: Threads) -> int:
    core = threads.core
    return core.slot * VECTORS_PER_BLOCK + core.index if core.device.cubes else core.slot


def _clock(threads: Threads) -> int:
    threads.changes += 1  # A loop that watches the clock is not stuck.
    return threads.core.steps + threads.issues


_QUERIES: dict[str, Callable[[Threads], Any]] = {
    "pto.get_tid_x": _coordinate(0),
    "pto.get_tid_y": _coordinate(1),
    "pto.get_tid_z": _coordinate(2),
    "pto.get_block_dim_x": lambda threads: threads.dims[0],
    "pto.get_block_dim_y": lambda threads: threads.dims[1],
    "pto.get_block_dim_z": lambda threads: threads.dims[2],
    # No launch sets the grid's registers, and upstream's simulator reads them as zero.
    "pto.get_grid_dim_x": lambda threads: 0,
    "pto.get_grid_dim_y": lambda threads: 0,
    "pto.get_grid_dim_z": lambda threads: 0,
    "pto.get_block_idx_x": lambda threads: threads.core.block,
    "pto.get_block_idx_y": lambda threads: 0,
    "pto.get_block_idx_z": lambda threads: 0,
    "pto.get_veccoreid": _core_number,
    "pto.get_clock32": _clock,
    "pto.get_clock64": _clock,
    "pto.get_laneid": lambda threads: threads.ids % WARP,
    "pto.get_lanemask_eq": _bit,
    "pto.get_lanemask_lt": lambda threads: _bit(threads) - 1,
    "pto.get_lanemask_le": lambda threads: 2 * _bit(threads) - 1,
    "pto.get_lanemask_ge": lambda threads: -_bit(threads),
    "pto.get_lanemask_gt": lambda threads: -2 * _bit(threads),
}


@ops.thread(*_QUERIES)
def query(node: Node) -> ThreadStep:
    answer, dtype = _QUERIES[node.name], node.result_type(Format).dtype
    return lambda threads: np.asarray(answer(threads)).astype(dtype)


@ops.thread("pto.syncthreads", pauses=True, outside_vecscope=True)
def syncthreads(node: Node) -> ThreadStep:
    """Wait for every warp that has not ended."""
    node.takes()
    return lambda threads: Pause(node.site, "barrier")


@ops.thread("pto.threadfence", "pto.threadfence_block", outside_vecscope=True)
def fence(node: Node) -> ThreadStep:
    """Pass a fence. A thread's accesses already run in order, so only the race check sees it."""

    def run(threads: Threads) -> None:
        if threads.races:
            threads.races.fence()

    return run


def _slot(node: Node) -> int:
    slot = node.attribute("slot")
    if slot not in range(SLOTS):
        raise InputError(f"{node.name} needs a slot from 0 to {SLOTS - 1}")
    return slot


@ops.thread("pto.keep")
def keep(node: Node) -> ThreadStep:
    slot, raw = _slot(node), node.operand_type(0, Format).raw

    def run(threads: Threads, value: Array) -> None:
        slots = threads.core.state(Registers).slots
        kept = slots[slot] = np.array(slots.get(slot, np.zeros(MAX_THREADS, np.uint64)))
        np.copyto(kept[: threads.ids.size], value.view(raw), where=threads.mask)

    return run


@ops.thread("pto.resume", loads=True)
def resume(node: Node) -> ThreadStep:
    slot, format = _slot(node), node.result_type(Format)

    def run(threads: Threads) -> Array:
        kept = threads.core.state(Registers).slots.get(slot)
        if kept is None:
            raise KernelError(f"no earlier launch has kept a value in slot {slot}")
        return kept[: threads.ids.size].astype(format.raw).view(format.dtype)

    return run
