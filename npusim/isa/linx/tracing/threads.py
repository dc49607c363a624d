"""One execution of a SIMT instruction, by all the lane groups that are at it."""

from collections import ChainMap, deque
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from npusim.core.executed import Indices, Instruction, Variable
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt import across
from npusim.isa.linx.simt.address import tile_at
from npusim.isa.linx.simt.frame import (
    Frame,
    Surroundings,
    reinterpret,
    result_queue,
)
from npusim.isa.linx.tracing.frames import LaneValue, TracedFrame
from npusim.isa.linx.tracing.lane_forms import KEEP_FORMAT, SPARE, LaneForm
from npusim.isa.linx.tracing.variables import (
    WORD,
    Flags,
    Scattered,
    Storage,
    Typed,
    integer_format,
    sandbox,
    sharing_addresses,
)
from npusim.isa.numerics.formats import U8, Array, Format

_NEWEST = (*(hand * regs.HAND_STRIDE for hand in regs.VECTOR_RESULTS), regs.T_SOURCE, regs.U_SOURCE)
"""The source that names the newest result of each hand."""


class _InTile(Typed):
    """The element of a tile that each lane names."""

    def __init__(
        self,
        name: str,
        key: Hashable,
        data: Storage,
        places: Indices,
        element: Format,
        mask: Flags | None,
    ) -> None:
        self.name, self.storage, self.element, self.mask = name, key, element, mask
        self.data, self._places, self.shape = data, places, places.shape

    def load(self) -> Array:
        return self.data.get(self)

    def addresses(self) -> Indices:
        return self._places


class ThreadInstruction(Instruction):
    """Its sources are its registers, the mask if that leaves out lanes, and then its memory.

    Its results are its memory and then its register. Both are made only if a listener asks.
    """

    def __init__(self, form: LaneForm, frame: TracedFrame) -> None:
        self._form, self._live, self._frame = form, frame, frame.copy()
        self._after: TracedFrame | None = None
        self.site, self.op = form.site, frame.body.op
        self.is_move, self.converts = form.is_move, form.converts

    def visible(self) -> Mapping[str, Variable]:
        own, outer = self._live.visible(), self._live.body.state.visible()
        hidden = {name.upper(): outer[name] for name in own if "#" in name and name in outer}
        return ChainMap(own, hidden, outer)

    @cached_property
    def sources(self) -> list[Typed]:  # type: ignore[override]
        form, frame = self._form, self._frame
        found = [self._operand(name) for name in form.fields]
        if self._is_masked or form.operation in ("b.z", "b.nz"):
            found.append(frame.register(regs.MASK))
            found[-1].is_address = self._is_masked
        return [*found, self._memory] if form.access != "write" and self._memory else found

    @property
    def _is_masked(self) -> bool:
        return self._frame.active is not None and not self._form.instruction.uniform

    def _operand(self, name: str) -> Typed:
        form, instruction = self._form, self._form.instruction
        size = instruction.size(name)
        if name == "data":
            size = min(size, instruction.fields["size"])
        source = self._frame.register(instruction.register(name), form.source_format, size)
        source.is_address = name in form.pointers
        return source

    def _element(self) -> Format:
        """Give the format of what it loads or stores: the data's or the tile's, if that fits."""
        form, frame = self._form, self._frame
        known = None
        if form.access == "write":
            known = frame.format_of(form.instruction.register("data"))
        elif (data := frame.around.tiles.get(form.base)) is not None:
            known = frame.body.format_in(data)
        return known if known and known.bits == form.element.bits else form.element

    @cached_property
    def _memory(self) -> Scattered | _InTile | None:
        form, frame = self._form, self._frame
        if not (form.access and (found := form.locator.find(frame))):
            return None
        (place, start), (groups, lanes) = found, frame.shape
        pattern, format = place.pattern, self._element()
        shape = (groups, pattern.indices.shape[1] if form.instruction.uniform else lanes)
        offsets = np.broadcast_to(start + pattern.indices * pattern.step, shape).ravel()
        mask = None if pattern.active is None else np.broadcast_to(pattern.active, shape).ravel()
        if not form.instruction.fields["local"]:
            return Scattered(frame.around.memory, form.access, place.base + offsets, format, mask)
        home = frame.body.home_of(place.data)
        data, name = Storage(place.data, home.offset), regs.TILES[tile_at(place.base)]
        return _InTile(name, home.key, data, home.offset + offsets, format, mask)

    def finish(self) -> None:
        """Note the format of what the instruction has written."""
        form, frame = self._form, self._live
        if form.access == "write" and (data := frame.around.tiles.get(form.base)) is not None:
            frame.body.state.stored[data] = self._element()
        if (value := _result(frame, form.result)) is None:
            self._after = self._frame
            return
        known = [self._element() if form.access else form.result_format]
        if form.operation in KEEP_FORMAT:
            known += [each.element for each in self.sources if each.element.is_float]
        fits = (each for each in known if each and each.size == value.itemsize)
        format = next(fits, None) or integer_format(value.itemsize, signed=True)
        if form.queue is not None:
            frame.push(form.queue, format)
        elif form.result != regs.MASK:
            name = regs.SCALAR_RESULTS[form.result]
            frame.body.outputs[form.result] = self._output = frame.value(name, name, value, format)
        self._after = frame.copy()

    @property
    def results(self) -> list[Typed]:  # type: ignore[override]
        return [] if self._after is None else self._results

    @cached_property
    def _results(self) -> list[Typed]:
        form, frame = self._form, self._after
        assert frame is not None
        found: list[Typed] = [self._memory] if form.access != "read" and self._memory else []
        if form.queue is not None:
            found.append(frame.register(_NEWEST[form.queue]))
        elif form.result == regs.MASK:
            found.append(frame.register(regs.MASK))
        elif form.result != regs.ZERO:
            found.append(self._output)
        return found

    @property
    def evaluate(self) -> Any:  # type: ignore[override]
        return self._evaluate

    @property
    def depends(self) -> Any:  # type: ignore[override]
        return self._depends

    def split_idle_lanes(self) -> "ThreadInstruction | None":
        """Leave it to an implicit twin to write the floats that disabled lanes compute, if any."""
        form, active = self._form, self._frame.active
        computes = form.result_format and form.result in regs.VECTOR_RESULTS and not form.zeroes
        if active is None or not computes:
            return None
        result, twin = self.results[0], copy(self)
        twin.is_implicit, twin._results = True, [copy(result)]
        result.mask = np.broadcast_to(active, self._frame.shape).ravel()
        twin.results[0].mask = ~result.mask
        return twin

    def _evaluate(self, values: Sequence[Array]) -> list[Array]:
        if not self.results:
            return []
        form, groups = self._form, self._frame.shape[0]
        named = self._frame.named.copy()
        for register, name, value in zip(SPARE, form.fields, values, strict=False):
            named[register] = value.reshape((groups, -1) if value.ndim else (1, 1))
            if name in form.pointers:
                named[register] = self._frame.raw(form.instruction.register(name))
        around, storage = self._sandbox(values, named)
        frame = Frame(
            around=around,
            numbers=self._frame.numbers,
            present=self._frame.present,
            active=self._frame.active,
            named=named,
            queues=[deque() for _ in _NEWEST],
            patterns={},
        )
        with np.errstate(all="ignore"):
            form.step(frame)
        made = _result(frame, form.result)
        return [
            each.rows(made)
            if isinstance(each, LaneValue) and made is not None
            else storage.get(each)
            for each in self.results
        ]

    def _sandbox(
        self, values: Sequence[Array], named: dict[int, Array]
    ) -> tuple[Surroundings, Storage]:
        """Make surroundings whose memory holds only the given values, and give that memory."""
        memory, access = self._memory, self._form.access
        space, storage = sandbox(
            memory if isinstance(memory, Scattered) and access != "read" else None
        )
        around = replace(self._frame.around, memory=space, accesses=None, outputs={})
        around.strides, around.pitches = {}, {}
        if access == "read":
            lanes = values[-1] if memory else np.zeros(self.results[0].size, np.uint64)
            start = space.map("lanes", WORD, np.ascontiguousarray(lanes).view(np.uint8)).base
            places = start + np.arange(lanes.size) * lanes.itemsize
            named[SPARE[0]] = places.reshape(self._frame.shape[0], -1)
        elif isinstance(memory, _InTile):
            tile, storage = (
                memory.data.data,
                Storage(np.zeros_like(memory.data.data), memory.data.base),
            )
            around.tiles = {
                n: storage.data if each is tile else each for n, each in around.tiles.items()
            }
        elif memory and access == "atomic":
            storage.put(memory, values[-1])
        return around, storage

    def _depends(self, result: int, indices: Indices) -> list[Indices]:
        form, variable, memory = self._form, self.results[result], self._memory
        groups, lanes = self._frame.shape
        rows, width = indices, variable.size // groups
        enabled = np.broadcast_to(
            True if self._frame.active is None else self._frame.active, (groups, lanes)
        )
        if form.folds:
            rows = np.add.outer(indices * lanes, np.arange(lanes))[enabled[indices]]
            width = lanes
        elif memory and form.access != "read":
            rows = sharing_addresses(memory, indices)
            if form.access == "write":  # The last lane at each address wins.
                rows = rows[::-1][np.unique(memory.addresses()[rows[::-1]], return_index=True)[1]]
        elif form.zeroes_idle:
            rows = indices[enabled.ravel()[indices]]
        found = [_of_rows(each, rows, width, groups) for each in self.sources]
        if self._is_masked:
            found[len(form.fields)] = indices * groups // variable.size
        if form.operation in (*across.SHUFFLES, "psel"):
            for number, name in enumerate(form.fields):
                if name != "third" and not self.sources[number].is_address:
                    found[number] = self._taken(number, rows)
        return found

    def _taken(self, number: int, rows: Indices) -> Indices:
        """Run a shuffle or a `psel` on zeros and on lane numbers, to see what some lanes take."""
        source, (groups, lanes) = self.sources[number], self._frame.shape
        values, width = [each.load() for each in self.sources], max(source.size // groups, 1)
        outcomes = []
        for marks in np.zeros(source.size), np.arange(source.size) % width + 1:
            values[number] = marks.astype(source.element.raw).reshape(source.shape)
            outcomes.append(reinterpret(self._evaluate(values)[0], U8.dtype)[rows])
        taking = outcomes[0] != outcomes[1]
        if self._form.operation != "psel" and width > 1:
            return (rows - rows % lanes + outcomes[1] - 1)[taking]
        return _of_rows(source, rows[taking], self.results[0].size // groups, groups)


def _result(frame: Frame, register: int) -> Array | None:
    """Give the value that has just been written to a destination."""
    if (queue := result_queue(register)) is not None:
        return frame.queues[queue][0]
    return frame.named[register] if register == regs.MASK else frame.around.outputs.get(register)


def _of_rows(source: Typed, rows: Indices, width: int, groups: int) -> Indices:
    """Give the elements of a source that some lanes read, of groups of `width` lanes."""
    if not source.shape:
        return np.zeros(min(rows.size, 1), np.int64)
    return rows if source.size == groups * width else np.unique(rows // width)
