"""VPAR, MPAR, VSEQ and MSEQ blocks: gives a body its tiles and registers, and runs it."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from npusim.base.cache import BoundedCache
from npusim.base.errors import KernelError, LimitError, UnsupportedError
from npusim.core.work.linx import LaneProgram
from npusim.isa.linx.blocks.call import Call
from npusim.isa.linx.blocks.tiles import Lines, Tile
from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding.names import SPILL, ZERO
from npusim.isa.linx.simt.address import tile_base
from npusim.isa.linx.simt.body import Bodies, Segment
from npusim.isa.linx.simt.frame import Frame, Grid, Surroundings, reinterpret, uniform
from npusim.isa.linx.simt.profile import lane_steps
from npusim.isa.numerics.formats import U64

MAX_SCRATCH_BYTES = 1 << 28
PRICED_STEPS = 1 << 15
"""A longer path is a loop, whose time is scaled from that of its first steps."""

_KEPT_GRIDS = 32
_KEPT_PROGRAMS = 256
_KEPT_RUNS, _LARGEST_KEPT_RUN = 1024, 32 << 10


class _Run(NamedTuple):
    """A run keeps what a body made."""

    tiles: list[Tile]
    outputs: list[int]
    work: LaneProgram


class Lanes:
    """Lanes are the SIMT engine of one PE."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        self._grid = lru_cache(_KEPT_GRIDS)(Grid)
        self._bases = {register: uniform(tile_base(register)) for register in regs.TILES}
        self._programs: dict[Hashable, LaneProgram] = BoundedCache(_KEPT_PROGRAMS)
        self._runs: dict[Hashable, _Run] = BoundedCache(_KEPT_RUNS)
        """The runs of bodies that read only registers: kernels make the same offsets many times."""

    def __call__(self, call: Call) -> LaneProgram:
        header = call.header
        call.results += [Tile.blank(each.size) for each in header.results if each.hand != SPILL]
        if header.body is None or not call.block.dims[0]:
            return LaneProgram(steps=(), groups=0, lanes=0)
        key = (header, call.block.dims, *call.scalars)
        if (run := self._runs.get(key)) is not None:
            call.results[:] = run.tiles
            call.outputs += run.outputs
            return run.work
        work, reached_memory = self._run(call, header.body)
        size = sum(tile.data.size for tile in call.results)
        if not (call.sources or reached_memory or size > _LARGEST_KEPT_RUN):
            self._runs[key] = _Run(call.results, call.outputs, work)
        return work

    def _run(self, call: Call, body: int) -> tuple[LaneProgram, bool]:
        """Give the body's work, and whether it reached memory."""
        header, (across, *others) = call.header, call.block.dims
        bounds = (across, *(max(1, bound) for bound in others))
        grid = self._grid(bounds)
        around = _surroundings(call, grid.groups)
        registers = zip(header.registers, call.scalars, strict=True)
        given = [uniform(value) for register, value in registers if register != ZERO]
        inputs = dict(zip(regs.INPUTS, given, strict=False))
        inputs |= {register: self._bases[register] for register in around.tiles}
        frame = Frame.start(grid, around, inputs)
        path = self._bodies.run(body, frame, in_order=header.kind.endswith("SEQ"))
        call.outputs += _outputs(call, around, grid.groups)
        call.results[:] = [_with_lines(tile, around, bounds) for tile in call.results]
        call.block.loaded, call.block.stored = around.loaded, around.stored
        if around.overrun:
            if call.pe.inferred["tile_overrun"] == "fault":
                raise KernelError(around.overrun, kind="out-of-bounds")
            message = f"{around.overrun}; those outside it are ignored"
            call.pe.remark("tile-overrun", "warning", message, header)
        return self._program(bounds, path if call.pe.timed else [], around), around.reached_memory

    def _program(
        self, bounds: tuple[int, ...], path: list[Segment], around: Surroundings
    ) -> LaneProgram:
        """Give the work of a path, which is the same object each time that path is taken."""
        key, grid = (bounds, tuple(path)), self._grid(bounds)
        if key not in self._programs:
            steps = tuple(islice(lane_steps(path, around.strides), PRICED_STEPS))
            stretch = max(1, sum(len(segment.instructions) for segment in path) / PRICED_STEPS)
            work = LaneProgram(steps=steps, groups=grid.groups, lanes=grid.lanes, stretch=stretch)
            self._programs[key] = work
        return self._programs[key]


def _surroundings(call: Call, groups: int) -> Surroundings:
    """The header gives the size of one group's share of the scratch tile."""
    header = call.header
    if len(call.sources) > len(regs.SOURCE_TILES) or len(header.results) > len(regs.RESULT_TILES):
        raise KernelError(
            f"a SIMT block has at most {len(regs.SOURCE_TILES)} source tiles "
            f"and {len(regs.RESULT_TILES)} result tiles"
        )
    around = Surroundings(
        memory=call.pe.memory, tiles={}, accesses=call.accesses if call.pe.footprints else None
    )
    if size := sum(result.size for result in header.results if result.hand == SPILL):
        if groups * size > MAX_SCRATCH_BYTES:
            raise LimitError(f"the scratch tiles exceed the limit of {MAX_SCRATCH_BYTES} bytes")
        around.spill, around.spill_size = regs.SCRATCH_TILE, size
        around.tiles[regs.SCRATCH_TILE] = np.zeros(groups * size, np.uint8)
    free = [register for register in regs.RESULT_TILES if register != around.spill]
    for registers, tiles in ((regs.SOURCE_TILES, call.sources), (free, call.results)):
        around.tiles.update(zip(registers, (tile.data for tile in tiles), strict=False))
    return around


def _with_lines(tile: Tile, around: Surroundings, bounds: tuple[int, ...]) -> Tile:
    """Keep the pitch at which a body stored a result, for the blocks that name none."""
    for register, (counter, pitch) in around.pitches.items():
        if around.tiles[register] is tile.data:
            return tile._replace(lines=Lines(bounds[counter], pitch))
    return tile


def _outputs(call: Call, around: Surroundings, groups: int) -> list[int]:
    if around.outputs and groups > 1:
        raise UnsupportedError(
            "no public source says what a result register holds when several lane groups write it"
        )
    values = [around.outputs.get(register) for register in regs.OUTPUTS]
    wanted = values[: len(call.header.result_registers)]
    return [0 if value is None else reinterpret(value, U64.dtype).item() for value in wanted]
