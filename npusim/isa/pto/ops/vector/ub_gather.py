"""The gathers of A2 and A3, from later PTOAS's `VPTOUbOps.td`. Their offsets are bytes, in u32.

pto-isa's `TGather.hpp` and `TGatherB.hpp` show how many offsets each repeat takes.
"""

from collections.abc import Sequence

import numpy as np

from npusim.core.access import Access
from npusim.core.task import Task
from npusim.core.work.aicore import BLOCK_BYTES, TileWork
from npusim.isa.numerics.formats import U32, Array
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import (
    Buffer,
    Pointer,
    element_of,
    require_aligned,
    require_route,
)
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.vector.ub import RULES, Patch, active_patches, encoded, require_moving
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.isa.pto.vecscope.registers import BLOCKS
from npusim.memory.window import Window

ops = OpTable(explicit_sync=True, pipe="V", types="i16 u16 f16 bf16 i32 u32 f32", rules=RULES)


class Gather(Task):
    """Fills each result with the runs of `size` bytes that its offsets name, from `base` on."""

    def __init__(
        self,
        node: Node,
        work: TileWork,
        base: Pointer,
        size: int,
        offsets: Sequence[Window],
        results: Sequence[Window],
    ) -> None:
        super().__init__(node.site, node.pipe, work, self._fetch, offsets, results)
        self.base, self.size, self._dtype = base, size, element_of(node, 0).dtype
        self._offsets: list[Array] | None = None
        """The offsets behind each result, once they have been read."""

    def _fetch(self, *offsets: Array) -> Array | list[Array]:
        self._offsets = [each.astype(np.int64) for each in offsets]
        runs = list(map(self._runs, self._offsets))
        return runs[0] if len(runs) == 1 else runs

    def starts(self) -> list[Array]:
        """List the address of each run behind each result, once the op has read its offsets."""
        return [self.base.address + offsets for offsets in self._offsets or ()]

    def _runs(self, offsets: Array) -> Array:
        base, size = self.base, self.size
        starts = base.address + offsets
        for address in starts[starts % size != 0][:1]:
            require_aligned(base._replace(address=int(address)), size)
        ub = base.space.find(int(starts.min()), int(starts.max()) + size, base.name)
        octets = ub.data[(starts - ub.base)[..., np.newaxis] + np.arange(size)]
        return octets.reshape(*offsets.shape[:2], -1).view(self._dtype)

    def footprint(self) -> list[Access]:
        space, address, name = self.base
        if self._offsets is None:
            reads = [Access(space, "read", 0, space.allocations[0].data.size, name=name)]
        else:
            reads = [
                Access(space, "read", address, self.size, name=name, offsets=np.unique(offsets))
                for offsets in self._offsets
            ]
        return reads + super().footprint()


def _work(node: Node, repeats: int) -> TileWork:
    element = element_of(node, 0)
    lanes, kind = BLOCKS * BLOCK_BYTES // element.size, ("gather", node.facts.operation)
    return TileWork(*kind, element.name, element.bits, repeats, lanes, lanes, chain=node.price)


@ops.issue("pto.ub.vgather", operation="index", price="gather")
def vgather(node: Node) -> Step:
    """`dst[i]` is the element at UB byte `base + offsets[i]`, in each active lane."""
    require_route(node, "ub", "ub")
    element = element_of(node, 0)
    per_block = BLOCK_BYTES // element.size
    spread = max(U32.size // element.size, 1)

    def step(
        core: AICore, dst: Buffer, offsets: Buffer, base: int, stride: int, repeats: int
    ) -> Task:
        require_aligned(dst.pointer)
        require_aligned(offsets.pointer)
        stride, repeats = encoded(core, node, (stride, repeats))
        patches = [patch for patch in active_patches(core, repeats, per_block) if patch.repeats]
        rows = max((patch.repeats.stop for patch in patches), default=0)
        require_moving(rows, stride)
        return Gather(
            node,
            _work(node, rows),
            Pointer(dst.pointer.space, base % (1 << U32.bits)),
            element.size,
            [patch.window(offsets, U32, spread, spread * BLOCKS) for patch in patches],
            [patch.window(dst, element, 1, stride) for patch in patches],
        )

    return step


@ops.issue("pto.ub.vgatherb", operation="block", price="interleave")
def vgatherb(node: Node) -> Step:
    """Block `i` of `dst` is the 32 bytes at `offsets[i]` in `src`. The mask has no effect."""
    require_route(node, "ub", "ub", "ub")
    element = element_of(node, 0)

    def step(
        core: AICore,
        dst: Buffer,
        offsets: Buffer,
        src: Buffer,
        stride: int,
        block_stride: int,
        repeats: int,
    ) -> Task:
        require_aligned(dst.pointer)
        require_aligned(offsets.pointer)
        stride, block_stride, repeats = encoded(core, node, (stride, block_stride, repeats))
        require_moving(repeats, stride)
        whole = Patch(range(repeats), range(BLOCKS), range(BLOCK_BYTES // element.size))
        starts = offsets.pointer.window(U32, (repeats, BLOCK_BYTES), (BLOCKS, U32.size))
        sources, results = (
            ([starts], [whole.window(dst, element, block_stride, stride)]) if repeats else ([], [])
        )
        return Gather(node, _work(node, repeats), src.pointer, BLOCK_BYTES, sources, results)

    return step
