"""What a thread knows of itself; and the barrier and fences that order threads."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import (
    numbers,
)
from npusim.isa.pto.ops.simt.rules import (
    OUTSIDE,
    in_simt_code,
)
from npusim.isa.pto.simt.schedule import Pause
from npusim.isa.pto.simt.threads import (
    WARP,
    Threads,
    ThreadStep,
)
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()


def _bit(threads: Threads) -> Array:
    return 1 << threads.ids % WARP


def _coordinate(axis: int) -> Callable[[Threads], Array]:
    return lambda threads: threads.ids // prod(threads.dims[:axis]) % threads.dims[axis]


def _core_number(threads: Threads) -> int:
    core = threads.core
    return core.slot * VECTORS_PER_BLOCK + core.index if core.device.is_mixed else core.slot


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


def _word_sized(node: Node) -> str | None:
    return numbers("i64" if node.name == "pto.get_clock64" else "i32")(node)


@ops.thread(*_QUERIES, rules=(_word_sized,))
def query(node: Node) -> ThreadStep:
    answer, dtype = _QUERIES[node.name], node.result_type(Format).dtype
    return lambda threads: np.asarray(answer(threads)).astype(dtype)


@ops.thread("pto.syncthreads", pauses=True, rules=(in_simt_code,))
def syncthreads(node: Node) -> ThreadStep:
    """Wait for every warp that has not ended."""
    node.takes()
    return lambda threads: Pause(node.site, "barrier")


@ops.thread("pto.threadfence", "pto.threadfence_block", rules=(in_simt_code,))
def fence(node: Node) -> ThreadStep:
    """Pass a fence, which decides when other cores see stores, and what counts as a race."""
    is_global = node.name == "pto.threadfence"

    def run(threads: Threads) -> None:
        threads.fenced |= is_global
        if threads.races:
            threads.races.fence()

    return run


@ops.value("pto.syncthreads", "pto.threadfence", "pto.threadfence_block", outside_vecscope=True)
@ops.value("pto.keep", "pto.resume")
def without_threads(node: Node) -> Step:
    """Refuse an op that has no meaning on the scalar unit."""
    raise KernelError(f"{node.name} {OUTSIDE}", kind="illegal")
