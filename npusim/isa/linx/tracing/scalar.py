"""One execution of a scalar instruction. Its variables are made only if a listener asks."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from npusim.core.access import AccessKind
from npusim.core.executed import Indices
from npusim.isa.linx.encoding import names
from npusim.isa.linx.scalar.floating import FloatUnit
from npusim.isa.linx.tracing.forms import Form
from npusim.isa.linx.tracing.state import PeInstruction, Pushed, State, slot_of
from npusim.isa.linx.tracing.variables import (
    NOTHING,
    Register,
    Strided,
    Typed,
    WholeRegister,
    bits_in,
    element_of,
    integer_format,
)
from npusim.isa.numerics.formats import U8, Array, Format
from npusim.memory.space import Space

Touch = tuple[int, int, bool]
"""The address and size of an access, and whether it is a run of bytes and not one number."""

_ALL = np.zeros(1, np.int64)


class ScalarInstruction(PeInstruction):
    """Its sources are its registers and then its loads. Its results are registers, then stores."""

    outputs: Sequence[int] | None = None
    """What it wrote to its registers, once it has run."""
    stored: Sequence[Touch] = ()

    def __init__(
        self, state: State, space: Space, fpu: FloatUnit, form: Form, inputs: Sequence[int]
    ) -> None:
        self.state, self.space, self.fpu, self.form, self.inputs = state, space, fpu, form, inputs
        self.site, self.is_move, self.converts = form.site, form.is_move, form.converts
        self.pushed: Pushed = state.pushed

    @cached_property
    def sources(self) -> list[Typed]:  # type: ignore[override]
        form, found = self.form, list[Typed]()
        for register, bits in zip(form.sources, self.inputs, strict=True):
            slot, is_address = slot_of(register, self.pushed), register in form.pointers
            is_data = form.operation == "store" and not is_address
            narrow = is_data and register not in (form.fields.get("left"), form.fields.get("right"))
            format = self._held(slot, form.fields["width"]) if narrow else form.source_format
            found.append(Register(names.SOURCES[register], self.state.holders[slot], bits, format))
            found[-1].is_address = is_address
        if form.loads:
            found += [self._memory("read", *each) for each in self._loads()]
        return found

    @property
    def results(self) -> list[Typed]:  # type: ignore[override]
        return [] if self.outputs is None else self._results

    @cached_property
    def _results(self) -> list[Typed]:
        form, storages = self.form, self.state.storages
        pushed = (self.pushed[0] + form.pushes[0], self.pushed[1] + form.pushes[1])
        found: list[Typed] = [
            WholeRegister(
                names.SOURCES[each], storages[slot_of(each, pushed)], bits, form.result_format
            )
            for each, bits in zip(form.results, self.outputs or (), strict=True)
        ]
        for index, touch in enumerate(self.stored):
            found.append(result := self._memory("write", *touch))
            if form.operation == "store":
                data = form.fields[("data", "data2")[index]]
                result.element = self._held(slot_of(data, self.pushed), touch[1])
        return found

    def _held(self, slot: int, size: int) -> Format:
        """Give the format of a register's low bytes: that of its number, if it is of that size."""
        format = self.state.formats[slot]
        return format if format.size == size else integer_format(size, signed=True)

    def _memory(self, kind: AccessKind, address: int, size: int, is_run: bool) -> Strided:
        if is_run:
            return Strided(self.space, kind, address, U8, ((size, 1),))
        format = integer_format(size, signed=bool(self.form.fields.get("signed", True)))
        return Strided(self.space, kind, address, format)

    def _loads(self) -> list[Touch]:
        """Run it on no memory, to see where it reads. Devices and wild addresses hold nothing."""
        touches: list[Touch] = []

        def load(address: int, size: int) -> int:
            touches.append((address, size, False))
            return 0

        def copy(_target: int, address: int, size: int) -> None:
            touches.append((address, size, True))

        self.form.function(*self.inputs, self.fpu, load, _ignore, copy, _ignore)
        return [each for each in touches if self._is_mapped(*each[:2])]

    def _is_mapped(self, address: int, size: int) -> bool:
        allocation = self.space.below(address)
        return allocation is not None and address < address + size <= allocation.end

    @property
    def evaluate(self) -> Any:  # type: ignore[override]
        failed = self.form.operation == "sc" and not self.stored
        return self._evaluate if self.form.is_pure and not failed else None

    def _evaluate(self, values: Sequence[Array]) -> list[Array]:
        form, results = self.form, self.results
        if not results:
            return []
        count, targets = len(form.sources), results[len(form.results) :]
        loaded, stored = iter(values[count:]), list[Array]()

        def load(_address: int, _size: int) -> int:
            return bits_in(next(loaded, NOTHING))

        def store(_address: int, _size: int, bits: int) -> None:
            stored.extend(element_of(bits, each.element) for each in targets[len(stored) :][:1])

        def copy(*_: int) -> None:
            stored.extend(loaded)

        def fill(_address: int, byte: int, _size: int) -> None:
            stored.extend(np.full(size, byte & 0xFF, np.uint8) for _, size, _ in self.stored)

        outputs = form.function(*map(bits_in, values[:count]), self.fpu, load, store, copy, fill)
        if targets and not stored:  # a compare-and-swap that would have failed
            stored.append(values[count].view(targets[0].element.dtype))
        return [*(np.array(bits, np.uint64) for bits in outputs), *stored]

    @property
    def depends(self) -> Any:  # type: ignore[override]
        return self._depends

    def _depends(self, result: int, indices: Indices) -> list[Indices]:
        sources = self.sources
        if not self.form.moves:
            return [_ALL] * len(sources)
        # Which register goes with which piece of memory shows when all of its bits are flipped.
        zeros = [np.zeros(each.shape, each.element.dtype) for each in sources]
        plain, found = self._evaluate(zeros)[result], []
        for number, source in enumerate(sources):
            flipped = ~zeros[number].view(source.element.raw)
            values = [*zeros[:number], flipped.view(zeros[number].dtype), *zeros[number + 1 :]]
            if source.is_address or self._evaluate(values)[result].tobytes() != plain.tobytes():
                found.append(indices if flipped.ndim else _ALL)
            else:
                found.append(NOTHING)
        return found


def _ignore(*_: int) -> None:
    pass
