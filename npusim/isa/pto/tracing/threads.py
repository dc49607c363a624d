"""One instruction of SIMT code, for all the threads that are active.

Its step runs with its stores kept for later. So the instruction is known whole before it has
changed anything, and can be run again on other values.
"""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.core.access import AccessKind
from npusim.core.op import Site
from npusim.isa.numerics.formats import U64, Array
from npusim.isa.pto.arith.arrays import Element, element_shape, format_of
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.ir.kinds import BUFFER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.simt import undo_log
from npusim.isa.pto.simt.threads import Threads, ThreadStep
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.tracing.frame import Frame
from npusim.isa.pto.tracing.lanes import HeldStores, LaneInstruction
from npusim.isa.pto.tracing.private import private_cells
from npusim.isa.pto.tracing.variables import Cells, Register, Typed, is_number
from npusim.isa.pto.translate.registry import facts_of


class Defined(np.ndarray):
    """A value that knows its storage, and so is followed through regions and calls for nothing."""

    storage: Hashable = None
    threads: Array | None = None
    """The threads that it has been given to."""


def defined(held: Any, storage: Hashable, threads: Array | None) -> Any:
    """Give a number, or each thread's, a storage."""
    if not isinstance(held, np.ndarray | np.generic):
        return held
    array = np.asarray(held).view(Defined)
    array.storage, array.threads = storage, threads
    return array


class PerThread(Register):
    """A value with a row for each thread, or with no such axis if they all agree."""

    _count: int | None = None

    def __init__(self, value: Value, held: Any, threads: Array | None) -> None:
        plain = np.asarray(held) if isinstance(held, Defined) else held
        super().__init__(
            value, plain, getattr(held, "storage", None) if plain is not held else None
        )
        self._threads = threads

    def elements(self, held: Any) -> Array:
        if BUFFER.holds(self.value.type):
            return np.asarray(held.pointer.address).astype(U64.dtype)
        return np.asarray(held)

    def restore(self, stored: Array) -> Any:
        return self.held if BUFFER.holds(self.value.type) else stored

    def load(self) -> Array:
        array = super().load()
        return array[: self._count] if array.ndim > self._rank else array

    def active(self) -> Array | None:
        array = self.load()
        if self._threads is None or array.ndim <= self._rank:
            return None
        rows = self._threads[: self._count].reshape(-1, *[1] * self._rank)
        return np.broadcast_to(rows, array.shape)

    def first(self, count: int) -> "PerThread":
        """Leave out the rows of the threads that only fill up the last warp."""
        self._count = count
        return self

    @property
    def _rank(self) -> int:
        """How many axes the value of one thread has."""
        return len(element_shape(self.value.type))


class _Tap:
    """Stands for the cells of an access. It keeps what they held, and what is put there."""

    def __init__(self, kind: AccessKind, cells: undo_log.Cells, threads: Array) -> None:
        self.kind, self.cells, self.threads = kind, cells, threads
        self.offsets = cells.offsets
        self.old: Array | None = None
        self.new: Array | None = None

    def get(self) -> Array:
        if self.old is None:
            self.old = self.cells.get()
        return self.old

    def put(self, values: Array) -> bool:
        self.new = values
        return False

    def rows(self, values: Array, element: Element, count: int) -> Array:
        """Lay the cells' values out with a row for each thread."""
        rows = np.zeros(count, values.dtype)
        rows[self.threads] = values
        return element.values(rows.view(np.uint8).reshape(count, -1))

    def variable(self, values: Array, value: Value, name: str, count: int) -> Cells:
        """Describe the cells as elements of a value's type."""
        format, buffer = format_of(value.type), self.cells.allocation
        rows = self.rows(values, Element.of(value.type), count)
        starts, live = np.zeros(count, np.int64), np.zeros(rows.shape, np.bool_)
        starts[self.threads], live[self.threads] = buffer.base + self.offsets, True
        addresses = np.add.outer(starts, np.arange(0, self.cells.size, format.size))
        return Cells(
            name, format, buffer.space, addresses.reshape(rows.shape), rows, live, self.kind
        )


class TracedThreads(Threads):
    """Threads whose accesses go to taps, while an instruction's step runs."""

    frame: Frame
    held: HeldStores | None = None
    taps: list[_Tap]
    replayed: Iterator[_Tap] | None = None
    """The taps to hand out in place of memory, when a step is run again."""
    returned: Any = None

    def locate(self, site: Site, kind: AccessKind, pointer: Pointer, size: int) -> list[Any]:
        if self.replayed is None:
            self.taps = [_Tap(kind, *each) for each in super().locate(site, kind, pointer, size)]
        return [(each, each.threads) for each in self.taps]

    def alone(self, node: Node, step: ThreadStep, operands: Sequence[Any]) -> Any:
        self.returned = StaticInstruction(node, step).run(self, {}, *operands)
        return np.asarray(self.returned) if node.results else None


class _Run(NamedTuple):
    """What it takes to run an instruction again."""

    threads: TracedThreads
    operands: Sequence[PerThread]
    sources: Sequence[Typed]
    made: Sequence[PerThread]


class StaticInstruction:
    """A built SIMT op."""

    def __init__(self, node: Node, step: ThreadStep) -> None:
        self.node = node
        self.step = step
        self.flow = node.facts.flow or facts_of(node.name, "simt").flow
        self._moved = next(iter(node.results + node.operands), None)
        """The value whose type an access has."""

    def run(self, threads: TracedThreads, values: dict[Value, Any], *given: Any) -> Any:
        """Run the op and report it. Returns what its step does, with a storage for each result."""
        node, mask = self.node, threads.mask
        operands = [PerThread(*pair, mask) for pair in zip(node.operands, given, strict=True)]
        threads.taps = []
        returned = self.step(threads, *[each.held for each in operands])
        outputs = [returned] if len(node.results) == 1 else returned if node.results else ()
        outputs = [defined(each, object(), mask) for each in outputs]
        made = [PerThread(*pair, mask) for pair in zip(node.results, outputs, strict=True)]
        instruction = ThreadInstruction(node.site, threads, values)
        stores = self._describe(instruction, threads, operands, made)
        instruction.before()
        if threads.held:
            threads.held.save([each for each in stores if each.kind == "write"])
        for tap in threads.taps:
            if tap.new is not None:
                threads.changes += tap.cells.put(tap.new)
        instruction.values.update(zip(node.results, outputs, strict=True))
        instruction.after()
        return outputs[0] if len(outputs) == 1 else outputs or returned

    def _describe(
        self,
        instruction: "ThreadInstruction",
        threads: TracedThreads,
        operands: Sequence[PerThread],
        made: Sequence[PerThread],
    ) -> list[Cells]:
        """Fill in an instruction's variables, and return the memory among its results."""
        taps, count = threads.taps, threads.ids.size
        name = next((each.name for each in operands if BUFFER.holds(each.value.type)), "")
        loads, stores = [], []
        for tap in taps:
            assert self._moved is not None
            if tap.old is not None:
                loads.append(tap.variable(tap.old, self._moved, name, count))
            if tap.new is not None:
                stores.append(tap.variable(tap.new, self._moved, name, count).keep_last())
        results = [each for each in made if each.has_elements]
        if private := private_cells(self.node, operands, made, threads):
            instruction.sources, instruction.results = private
            instruction.flow, instruction.evaluate = "move", lambda sources: list(sources[:1])
            return []
        plain = bool(taps) and taps[0].kind != "atomic"
        gives_numbers = bool(taps) or any(is_number(each.value.type) for each in made)
        sources: list[Typed] = [*loads]
        for place, each in enumerate(operands):
            is_data = gives_numbers and is_number(each.value.type) and not (plain and place)
            sources += [each if is_data else each.as_address()] if each.has_elements else []
        instruction.sources, instruction.results = sources, [*results, *stores]
        instruction.flow, instruction.converts = self.flow, self.flow == "convert"
        if instruction.results and not all(each.is_address for each in sources):
            instruction.evaluate = partial(
                self._again, _Run(copy(threads), operands, sources, made)
            )
        if instruction.is_move:
            picks = range(1, len(sources)) if self.flow == "gather" else ()
            chooses = [n for n, e in enumerate(sources) if e.format == "i1" and not e.is_address]
            instruction.fixed = instruction.by_lane = {*picks, *chooses}
        return stores

    def _again(self, run: _Run, sources: Sequence[Array]) -> list[Array]:
        threads, arrays = copy(run.threads), iter(zip(run.sources, sources, strict=True))
        threads.taps, threads.replayed = [copy(each) for each in threads.taps], iter(())
        for tap in threads.taps:
            if tap.old is not None:
                rows = np.ascontiguousarray(next(arrays)[1]).reshape(threads.ids.size, -1)
                tap.old = rows.view(tap.old.dtype)[tap.threads, 0]
        given = []
        for each in run.operands:
            source, stored = next(arrays) if each.has_elements else (None, None)
            is_kept = source is None or source.is_address
            given.append(each.held if is_kept else each.restore(np.asarray(stored)))
        returned = self.step(threads, *given)
        pairs = zip(run.made, returned if len(run.made) > 1 else [returned], strict=False)
        results = [each.elements(held) for each, held in pairs if each.has_elements]
        for tap in threads.taps:
            if tap.new is not None and self._moved:
                results.append(tap.rows(tap.new, Element.of(self._moved.type), threads.ids.size))
        return results


class ThreadInstruction(LaneInstruction):
    """An instruction that can name the values of its threads."""

    def __init__(self, site: Site, threads: TracedThreads, values: dict[Value, Any]) -> None:
        super().__init__(site, threads.frame)
        self.values = dict(values)
        self._count = prod(threads.dims)

    def visible(self) -> dict[str, Any]:
        own = (
            PerThread(value, held, getattr(held, "threads", None))
            for value, held in self.values.items()
        )
        found = {each.name: each.first(self._count) for each in own if each.has_elements}
        return {**super().visible(), **found}
