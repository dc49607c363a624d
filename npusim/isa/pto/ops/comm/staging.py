"""Copies from GM to GM by way of UB, and the flags that ops use behind a kernel's back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import Barrier, Counter, Signal, Wait
from npusim.core.task import Operand, Task, copy
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.formats import U8
from npusim.isa.pto.hardware.flags import hand_over, hidden_flag
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, require_aligned


class Chunk(NamedTuple):
    """One load into UB, and the stores from there."""

    source: Operand
    stage: Operand
    targets: Sequence[Operand]
    event: int
    """The id of the flags that guard its stage."""
    size: int
    bursts: int = 1


def load(site: Site, chunk: Chunk) -> Op:
    """Make the op that loads a chunk into UB."""
    work = Transfer("gm", "ub", chunk.size, chunk.bursts)
    return Task(site, "MTE2", work, copy, [chunk.source], [chunk.stage])


def stores(site: Site, chunk: Chunk) -> list[Op]:
    """Make the ops that store a chunk from UB."""
    work = Transfer("ub", "gm", chunk.size, chunk.bursts)
    return [Task(site, "MTE3", work, copy, [chunk.stage], [target]) for target in chunk.targets]


def relay(core: AICore, site: Site, chunks: Iterable[Chunk], *, drains: bool = False) -> Ops:
    """Move chunks, overlapping those of different events, and return the last one's stores.

    If it `drains`, a barrier on all pipes comes between each load and its stores.
    """
    in_use: dict[int, Counter] = {}
    written: list[Op] = []
    for chunk in chunks:
        if core.steps > core.max_steps:
            core.exhausted()
        core.steps += 1
        if chunk.event in in_use:
            yield Wait(site, "MTE2", in_use[chunk.event])
        yield load(site, chunk)
        yield from hand_over(core, site, "MTE2", "MTE3", chunk.event)
        if drains:
            yield Barrier(site, SCALAR)
        written = stores(site, chunk)
        yield from written
        in_use[chunk.event] = hidden_flag(core, site, "MTE3", "MTE2", chunk.event)
        yield Signal(site, "MTE3", (in_use[chunk.event],))
    for counter in in_use.values():
        yield Wait(site, "MTE2", counter)
    return written


def byte_chunks(
    target: Pointer, source: Pointer, size: int, scratch: Pointer, room: int, event: int
) -> Iterator[Chunk]:
    """Cut contiguous bytes into chunks that fit a scratch buffer of `room` bytes."""
    require_aligned(scratch)
    for start in range(0, size, room):
        run = min(room, size - start), 1
        ends = [pointer.plus(start).window(U8, run) for pointer in (source, target)]
        yield Chunk(ends[0], scratch.window(U8, run), ends[1:], event, run[0])
