"""One execution of a SIMT instruction, by all the lane groups that are at it."""

from collections import ChainMap, deque
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.base.errors import Error
from npusim.core.executed import Indices, Instruction, Variable
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.simt import across, floats
from npusim.isa.linx.simt.address import tile_at
from npusim.isa.linx.simt.frame import (
    Frame,
    Surroundings,
    raw_reader,
    reinterpret,
    result_queue,
)
from npusim.isa.linx.tracing.frames import LaneValue, TracedFrame
from npusim.isa.linx.tracing.lane_forms import SPARE, LaneForm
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

_POINTERS = ("base", "index")
_KEEP_FORMAT = ("mov", "psel", "csel", *across.SHUFFLES)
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

    Its results are its memory and then its register.
    """

    def __init__(self, form: LaneForm, frame: TracedFrame) -> None:
        self._form, self._frame = form, frame
        self.site, self.op, self.is_move = form.site, frame.body.op, form.is_move
        self.converts = form.operation in floats.CONVERTS
        self._active, self._named = frame.active, frame.named.copy()
        self.sources: list[Typed] = []
        self.results: list[Typed] = []
        self._memory: Scattered | _InTile | None = None
        self._pointers: dict[int, Array] = {}
        self._mask: int | None = None
        """The source that is `p`, where no field names it."""
        try:
            self._read_registers()
            if form.access:
                self._locate()
        except Error:  # The instruction is about to fault.
            return
        if self._memory and form.access != "write":
            self.sources.append(self._memory)
        self.evaluate, self.depends = self._evaluate, self._depends

    def visible(self) -> Mapping[str, Variable]:
        own, outer = self._frame.visible(), self._frame.body.state.visible()
        hidden = {name.upper(): outer[name] for name in own if "#" in name and name in outer}
        return ChainMap(own, hidden, outer)

    def _read_registers(self) -> None:
        form, frame = self._form, self._frame
        instruction = form.instruction
        for index, name in enumerate(form.fields):
            register, size = instruction.register(name), instruction.size(name)
            if name == "data":
                size = min(size, instruction.fields["size"])
            self.sources.append(source := frame.register(register, form.source_format, size))
            if name in _POINTERS or (form.operation in across.SHUFFLES and name != "left"):
                source.is_address, self._pointers[index] = True, raw_reader(register)(frame)
        is_masked = frame.active is not None and not instruction.uniform
        if is_masked or form.operation in ("b.z", "b.nz"):
            self._mask = len(self.sources)
            self.sources.append(frame.register(regs.MASK))
            self.sources[-1].is_address = is_masked

    def _locate(self) -> None:
        form, frame = self._form, self._frame
        state, locator, size = frame.body.state, form.locator, form.instruction.fields["size"]
        locator.found = None
        quiet = replace(frame.around, strides={}, pitches={})
        locator.locate(self._plain(quiet, self._named, frame.queues, frame.patterns))
        if locator.found is None:
            return
        (place, start), locator.found = locator.found, None
        pattern = place.pattern
        groups, lanes = frame.shape
        shape = (groups, pattern.indices.shape[1] if form.instruction.uniform else lanes)
        offsets = np.broadcast_to(start + pattern.indices * pattern.step, shape).ravel()
        mask = None if pattern.active is None else np.broadcast_to(pattern.active, shape).ravel()
        format = integer_format(size, signed=bool(form.instruction.fields["signed"]))
        if form.access == "write" and "data" in form.fields:
            data = self.sources[form.fields.index("data")].element
            format = data if data.size == size else format
        if not form.instruction.fields["local"]:
            assert form.access is not None
            self._memory = Scattered(quiet.memory, form.access, place.base + offsets, format, mask)
            return
        tile = frame.body.tile(place.data)
        if form.access == "write":
            state.stored[tile.data] = format
        elif own := tile.descriptor.format if tile.descriptor else state.stored.get(tile.data):
            format = own if own.bits == format.bits else format
        home, name = state.homes.of(tile), regs.TILES[tile_at(place.base)]
        data = Storage(tile.data, home.offset)
        self._memory = _InTile(name, home.key, data, home.offset + offsets, format, mask)

    def _plain(
        self,
        around: Surroundings,
        named: dict[int, Array],
        queues: list[deque[Array]],
        patterns: dict[Any, Any],
    ) -> Frame:
        """Make another frame for the same lanes."""
        frame = self._frame
        return Frame(
            around=around,
            numbers=frame.numbers,
            present=frame.present,
            active=self._active,
            named=named,
            queues=queues,
            patterns=patterns,
        )

    def finish(self) -> None:
        """Note the results, once the instruction has run."""
        form, frame = self._form, self._frame
        if self._memory and form.access != "read":
            self.results.append(self._memory)
        if (value := _result(frame, form.result)) is None:
            return
        known = [form.result_format, self._memory and self._memory.element]
        if form.operation in _KEEP_FORMAT:
            known += [each.element for each in self.sources if each.element.is_float]
        fits = (each for each in known if each and each.size == value.itemsize)
        format = next(fits, None) or integer_format(value.itemsize, signed=True)
        if (queue := result_queue(form.result)) is not None:
            frame.push(queue, format)
            result = frame.register(_NEWEST[queue])
        elif form.result == regs.MASK:
            result = frame.register(regs.MASK)
        else:
            name = regs.SCALAR_RESULTS[form.result]
            result = frame.body.outputs[form.result] = frame.value(name, name, value, format)
        self.results.append(result)

    def split_idle_lanes(self) -> "ThreadInstruction | None":
        """Leave it to an implicit twin to write the floats that disabled lanes compute, if any."""
        form, active = self._form, self._active
        computes = form.result_format and form.result in regs.VECTOR_RESULTS and not form.zeroes
        if active is None or not computes:
            return None
        twin, result = copy(self), self.results[0]
        twin.is_implicit, twin.results = True, [copy(result)]
        result.mask = np.broadcast_to(active, self._frame.shape).ravel()
        twin.results[0].mask = ~result.mask
        return twin

    def _evaluate(self, values: Sequence[Array]) -> list[Array]:
        if not self.results:
            return []
        form, groups = self._form, self._frame.shape[0]
        named = self._named.copy()
        for index, value in enumerate(values[: len(form.fields)]):
            shaped = value.reshape((groups, -1) if value.ndim else (1, 1))
            named[SPARE[index]] = self._pointers.get(index, shaped)
        around, storage = self._sandbox(values, named)
        frame = self._plain(around, named, [deque() for _ in _NEWEST], {})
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
        enabled = np.broadcast_to(True if self._active is None else self._active, (groups, lanes))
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
        if self._mask is not None:
            found[self._mask] = indices * groups // variable.size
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
