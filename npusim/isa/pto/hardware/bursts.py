"""The DMA engines' one pattern: a burst of contiguous bytes, repeated by nested loops."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError
from npusim.core.access import coalesce
from npusim.core.op import Site
from npusim.core.task import Operand, Task, copy, flows
from npusim.core.work.aicore import BLOCK_BYTES, Transfer
from npusim.isa.numerics.formats import U8, Array
from npusim.isa.pto.hardware.gm_source import read_from
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Pointer, require_aligned
from npusim.memory.layout import round_up
from npusim.memory.window import Window, runs


class Repeat(NamedTuple):
    """One loop: how often it runs, and the bytes from one start to the next on each side."""

    times: int
    source: int
    target: int


class Padding(NamedTuple):
    """Elements that are written before and after each burst."""

    size: int
    """Bytes in one element."""
    left: int
    right: int
    value: bytes | None
    """None repeats each burst's first element."""


class Bursts(NamedTuple):
    """A copy of `length` bytes under `repeats`, innermost first."""

    source: Pointer
    target: Pointer
    length: int
    repeats: Sequence[Repeat]

    @classmethod
    def of_blocks(
        cls, source: Pointer, target: Pointer, blocks: int, gapped: Repeat, block: int = BLOCK_BYTES
    ) -> "Bursts":
        """A copy that is measured in blocks, with gaps between bursts rather than strides."""
        strides = (blocks + gapped.source) * block, (blocks + gapped.target) * block
        return cls(source, target, blocks * block, [Repeat(gapped.times, *strides)])

    def read(self, core: AICore) -> Window:
        """The source, with one axis for each loop and a last one for the bytes."""
        dims = [(repeat.times, repeat.source) for repeat in reversed(self.repeats)]
        return read_from(core, self.source, lambda start: _bytes_at(start, dims, self.length))

    def written(self, length: int | None = None) -> Window:
        """The target, whose bursts may have grown on the way."""
        dims = [(repeat.times, repeat.target) for repeat in reversed(self.repeats)]
        return _bytes_at(self.target, dims, self.length if length is None else length)

    @property
    def work(self) -> Transfer:
        """What the copy costs."""
        source, target = self.source.space.name, self.target.space.name
        reads = runs(self.length, tuple((each.times, each.source) for each in self.repeats))
        writes = runs(self.length, tuple((each.times, each.target) for each in self.repeats))
        count = reads if source == "gm" else writes if target == "gm" else max(reads, writes)
        size = self.length * prod(repeat.times for repeat in self.repeats)
        return Transfer(source, target, size, count)

    def task(self, core: AICore, site: Site, unit: str, target: Operand | None = None) -> Task:
        """The copy as an op."""
        return Task(site, unit, self.work, copy, [self.read(core)], [target or self.written()])

    def padded_task(self, core: AICore, site: Site, unit: str, padding: Padding) -> Task:
        """The copy with each burst padded, and filled up to a whole block if there is room."""
        width = self.length + (padding.left + padding.right) * padding.size
        inner = self.repeats[0]
        if inner.times == 1 or inner.target != width:
            width = round_up(width, BLOCK_BYTES)
        return Task(
            site, unit, self.work, _pad, [self.read(core)], [self.written(width)], [padding, width]
        )


def repeats_of(numbers: Sequence[int]) -> list[Repeat]:
    """The operands of an `nburst(...)` clause and of any `loop(...)` clauses."""
    if not numbers or len(numbers) % 3:
        raise InputError("nburst and each loop need a count, a source stride and a target stride")
    return [Repeat(*numbers[start : start + 3]) for start in range(0, len(numbers), 3)]


def _bytes_at(pointer: Pointer, dims: Sequence[tuple[int, int]], length: int) -> Window:
    if pointer.space.on_chip:
        require_aligned(pointer)
        _require_aligned_rows(pointer, dims, length)
    return pointer.window(U8, *dims, (length, 1))


def _require_aligned_rows(pointer: Pointer, dims: Sequence[tuple[int, int]], length: int) -> None:
    """On chip, each burst starts on a block, unless it carries on where the last one ended."""
    for times, stride in coalesce(length, tuple(dims))[1]:
        if length and times and stride % BLOCK_BYTES:
            raise KernelError(
                f"bursts of {length} bytes lie {stride} apart in {pointer.space.name.upper()}, "
                f"which is not a multiple of {BLOCK_BYTES}",
                kind="misaligned",
            )


@flows("move")
def _pad(bursts: Array, padding: Padding, width: int) -> Array:
    first = bursts[..., : padding.size]
    element = first if padding.value is None else np.frombuffer(padding.value, np.uint8)
    padded = np.zeros((*bursts.shape[:-1], width), np.uint8)
    if element.size:
        padded[...] = element.take(np.arange(width), axis=-1, mode="wrap")
    start = padding.left * padding.size
    padded[..., start : start + bursts.shape[-1]] = bursts
    return padded
