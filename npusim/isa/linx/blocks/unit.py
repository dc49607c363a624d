"""Runs a tile block: fetches its operands, calls its operation and puts its results away."""

from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import replace

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.block import Block, TileResult
from npusim.core.sync import Poll
from npusim.core.work.linx import Sweep
from npusim.isa.linx.blocks import group, quarters
from npusim.isa.linx.blocks.call import Call, TileBlock
from npusim.isa.linx.blocks.cells import CELL_BYTES, CELLS
from npusim.isa.linx.blocks.context import PeContext
from npusim.isa.linx.blocks.hands import Hands
from npusim.isa.linx.blocks.masks import ROW_LAYOUTS, Mask
from npusim.isa.linx.blocks.operation import Run
from npusim.isa.linx.blocks.plan import Plan
from npusim.isa.linx.blocks.ranges import assembled, require_room, subview
from npusim.isa.linx.blocks.shared import Offer, Pending, includes
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.blocks.whole import Piece
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding.forms import WORD_MASK
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import Range, SharedTile, TileHeader
from npusim.isa.linx.watchdog import IdleTiles

MAX_DIMENSION = 0xFFFF

_MOST_PARTS = 512
"""A local tile has no more cells, so older parts than these have been written over."""
_REACH_MEMORY = ("TLSU", "MPAR", "MSEQ")

Registers = MutableSequence[int]
Step = Callable[[Registers], Block | Poll]


class TileUnit:
    """A tile unit runs the tile blocks of one PE, in program order."""

    def __init__(self, pe: PeContext, code: Code) -> None:
        self._pe = pe
        self._code = code
        self._idle = IdleTiles() if pe.max_steps is None else None
        self._lanes: Run | None = None
        self.hands = Hands(pe)

    def compile(self, header: TileHeader) -> Step:
        """Make a function of the registers that runs the block.

        It gives a `Poll` if another PE must get further first; call it again after that.
        """
        if header.placeholder and self._pe.inferred["placeholder"] == "push":
            header = replace(header, results=(TileResult(header.placeholder, 0),))
        plan = Plan(header)
        self._check_layout(header)
        run = plan.operation.run if plan.operation else self._simt()
        takes_part, is_group = self._takes_part(plan), group.is_group_product(header)

        def step(registers: Registers) -> Block | Poll:
            if not takes_part:
                return self._pass(plan)
            dims = _dimensions(plan, registers)
            if is_group and not group.own_rows(1 if dims[0] is None else dims[0], self._pe.number):
                return self._pass(plan)
            try:
                call = self._call(plan, dims, registers)
                work = run(call)
            except Pending as pending:
                return Poll(plan.code.site, pending.ready, pending.awaited)
            self._put_away(plan, call, registers)
            if self._idle:
                self._idle.count(tuple(call.scalars) if header.kind in _REACH_MEMORY else ())
            block = self._pe.latest = call.block
            block.work = work or Sweep(read_bytes=call.read_bytes, written_bytes=call.written_bytes)
            block.accesses = call.accesses
            return block

        return step

    def arrive(self) -> None:
        """Tell the shared tiles that this PE has come to a `sync.core`."""
        self._pe.cluster.whole.arrive()

    def _check_layout(self, header: TileHeader) -> None:
        layout = header.controls.layout
        as_rows = not header.generation.since(Generation.EARLY) and any(c in layout for c in CELLS)
        if as_rows and self._pe.inferred["cube_layouts"] == "refuse":
            raise UnsupportedError(f"no public source of its time defines the layout {layout}")

    def _simt(self) -> Run:
        from npusim.isa.linx.blocks.lanes import Lanes  # most kernels need neither
        from npusim.isa.linx.simt.body import Bodies

        zeroes = self._pe.inferred["disabled_lanes"] == "zero"
        self._lanes = self._lanes or Lanes(Bodies(self._code, self._pe.max_steps, zeroes))
        return self._lanes

    def _takes_part(self, plan: Plan) -> bool:
        header, number = plan.header, self._pe.number
        if plan.target:
            return number in self._pe.cluster.whole.writers(plan.target)
        collective = header.pe_mask != 0 and header.function in quarters.COLLECTIVE
        return collective or includes(header.pe_mask, number)

    def _pass(self, plan: Plan) -> Block:
        """Go by a block that other PEs run, and keep this PE's names in step with theirs."""
        if plan.header.pe_mask:
            for result in plan.results:
                self.hands.push(result.hand, Tile.blank(result.size))
            if plan.target:
                self._pe.cluster.whole.write(self._pe.number, plan.target, None)
        return Block(plan.code)

    def _call(self, plan: Plan, dims: list[int | None], registers: Registers) -> Call:
        """Fetch the operands. Every source is resolved before any result is pushed."""
        header = plan.header
        bounds = tuple(1 if dim is None else dim for dim in dims)
        block = TileBlock(plan.code, bounds, self._code.image)
        sources = [self.hands.resolve(source, header) for source in plan.sources]
        for index, view in header.views.items():
            sources[index] = subview(sources[index], start_of(view, registers), view.size)
        layouts = plan.layouts
        for tile in sources:
            if tile.later_parts:
                block.follow(tile.later_parts)
            if tile.unfinished and not header.inherits:
                message = f"{header.function} reads an assembly that has not had its last part"
                self._pe.remark("uninitialized", "warning", message, header)
            if header.kind == "TEPL" and layouts == (None, None):
                layouts = (tile.cells, tile.cells)
        scalars = [registers[register] for register in header.registers]
        call = Call(self._pe, header, block, sources, dims, scalars, layouts, plan.sizes)
        if plan.shares_whole:
            read = (each for each in header.shared if not each.is_result)
            call.shared = [self._shared(each, call, registers) for each in read]
        if plan.masked:
            call.mask = self._mask(plan, call, registers)
        return call

    def _shared(self, source: SharedTile, call: Call, registers: Registers) -> Tile:
        taken = self._pe.cluster.whole.read(self._pe.number, source.number)
        call.block.follow(taken.writers)
        if taken.overtaken:
            message = f"another PE wrote S{source.number} twice before this one read it"
            hint = "let every PE pass the block that writes it, or wait at a sync.core"
            self._pe.remark("race", "warning", message, call.header, hint)
        view = source.view
        return subview(taken.tile, start_of(view, registers), view.size) if view else taken.tile

    def _mask(self, plan: Plan, call: Call, registers: Registers) -> Mask:
        header = plan.header
        assert plan.operation is not None
        words = [call.scalar(index) for index in plan.operation.mask_registers(header)]
        carrier = words or call.sources.pop()
        layouts = (*call.layouts, *(tile.cells for tile in call.sources))
        layout = next((each for each in layouts if each and each in ROW_LAYOUTS), None)
        if layout is None or plan.shares_whole:
            raise call.unknown("takes an execution mask only on local tiles in M32 or M16")
        old: Tile | int | None = None
        if plan.merge_base:
            old = self.hands.resolve(plan.merge_base, header)
        elif plan.merges and plan.parents:
            raise call.unknown("cannot keep idle elements in a later part of an assembly")
        elif plan.merges and header.result_registers:
            old = registers[header.result_registers[0]]
        return Mask(carrier, layout, header.controls.inverts_mask, old)

    def _put_away(self, plan: Plan, call: Call, registers: Registers) -> None:
        header, tiles = plan.header, call.results
        if len(tiles) != len(plan.sizes):
            made = f"makes {len(tiles)} result tiles, and its header names {len(plan.sizes)}"
            raise call.unknown(made)
        if (
            header.generation.since(Generation.EARLY)
            and header.result_registers[len(call.outputs) :]
        ):
            raise call.unknown("writes no register, and its header names one")
        if plan.target:
            self._share(plan.target, call, registers)
        elif header.parts:
            tiles = self._assemble(plan, call, registers)
        self.hands.free(plan.freed, header)
        for result, tile in zip(plan.results, tiles, strict=False):
            self.hands.push(result.hand, tile)
        for register, value in zip(header.result_registers, call.outputs, strict=False):
            registers[register] = value

    def _share(self, target: SharedTile, call: Call, registers: Registers) -> None:
        offer = Offer(call.results[0], call.block)
        if call.part_start is not None:
            piece = Piece(offer, call.part_start, final=True)
        else:
            piece = Piece(offer, start_of(target.part.range, registers) if target.part else 0)
        if target.size:
            require_room(target.size, offer.tile, piece.start)
        if target.size and not piece.start:
            call.block.shared_result = (target.number, target.size)
        self._pe.cluster.whole.write(self._pe.number, target, piece)

    def _assemble(self, plan: Plan, call: Call, registers: Registers) -> list[Tile]:
        """Put each part into its whole tile, and give the tiles that are to be pushed."""
        pushed: list[Tile] = []
        for index, tile in enumerate(call.results):
            part = plan.header.parts.get(index)
            if part is None:
                pushed.append(tile)
                continue
            start = start_of(part.range, registers)
            if part.parent is None:
                whole = assembled(Tile.blank(plan.results[len(pushed)].size), tile, start)
                pushed.append(whole._replace(unfinished=not part.last))
            else:
                whole = assembled(self.hands.resolve(part.parent, plan.header), tile, start)
                writers = (*whole.later_parts[-_MOST_PARTS:], call.block)
                whole = whole._replace(later_parts=writers, unfinished=not part.last)
                self.hands.replace(part.parent, whole)
        return pushed


def start_of(extent: Range, registers: Sequence[int]) -> int:
    """Give the first byte of a range."""
    return ((registers[extent.register] + extent.constant) & WORD_MASK) * CELL_BYTES


def _dimensions(plan: Plan, registers: Sequence[int]) -> list[int | None]:
    dims = [
        None if dim is None else (registers[dim.register] + dim.constant) & WORD_MASK
        for dim in plan.header.dims
    ]
    for number, dim in enumerate(dims):
        if dim is not None and dim > MAX_DIMENSION and plan.operation:
            raise KernelError(f"lb{number} is {dim}, and cannot exceed {MAX_DIMENSION}")
    return dims
