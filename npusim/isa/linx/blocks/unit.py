"""The tile file of one PE, and the running of a block against it."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence
from dataclasses import replace

from npusim.base.errors import KernelError, UnsupportedError
from npusim.core.block import (
    ACCUMULATOR,
    HAND_DEPTH,
    Block,
    BlockCode,
    Engine,
    TileResult,
    TileSource,
)
from npusim.core.sync import Poll
from npusim.core.work.linx import BlockWork, Sweep
from npusim.isa.linx.blocks import cube, indexed, rearrange, transfer, vector
from npusim.isa.linx.blocks.call import Call, Operation, PeContext, TileBlock
from npusim.isa.linx.blocks.pipes import vector_pipe
from npusim.isa.linx.blocks.shared import Pending, includes
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.code import Code
from npusim.isa.linx.dtypes import format_of
from npusim.isa.linx.encoding.forms import WORD_MASK
from npusim.isa.linx.encoding.names import SIMT_KINDS, SPILL, ZERO
from npusim.isa.linx.header import TileHeader
from npusim.isa.linx.watchdog import IdleTiles

MAX_DIMENSION = 0xFFFF

OPERATIONS: Mapping[str, Operation] = {
    **transfer.OPERATIONS,
    **indexed.OPERATIONS,
    **cube.OPERATIONS,
    **vector.OPERATIONS,
    **rearrange.OPERATIONS,
}

_TAKE_PAIRS = {*transfer.OPERATIONS, *cube.OPERATIONS, "TCVT", "TTRANS", "TCONCAT"}
_TAKE_PAIRS |= {"TEXTRACT", "TINSERT"}
"""The operations that are defined on 4-bit types."""

_ENGINES: Mapping[str, Engine] = {"TLSU": "tlsu", "CUBE": "cube"}
_REACH_MEMORY = ("TLSU", "MPAR", "MSEQ")

Step = Callable[[MutableSequence[int]], Block | Poll]


def describe(header: TileHeader) -> BlockCode:
    """The static side of a block, with the accumulator among the sources where it is implied."""
    sources = header.sources
    results = tuple(result for result in header.results if result.hand != SPILL)
    if header.function == "ACCCVT":
        sources = (TileSource(ACCUMULATOR, 1, last_use=True), *sources)
    elif header.function.endswith(".ACC") and any(each.hand == ACCUMULATOR for each in results):
        sources = (TileSource(ACCUMULATOR, 1), *sources)
    dim_registers = _mask(dim.register for dim in header.dims if dim)
    return BlockCode(
        location=header.location,
        opcode=header.function,
        engine=_ENGINES.get(header.kind, "vector"),
        dtype=header.dtype,
        instructions=header.instructions,
        reads=_mask(header.registers) | dim_registers,
        writes=_mask(header.result_registers),
        dim_registers=dim_registers,
        pipe=vector_pipe(header.function),
        sources=sources,
        results=results,
        inherits=header.inherits,
    )


def _mask(registers: Iterable[int]) -> int:
    return sum(1 << register for register in set(registers) - {ZERO})


class TileUnit:
    """Runs the tile blocks of one PE, in program order."""

    def __init__(self, pe: PeContext, code: Code) -> None:
        self._pe = pe
        self._code = code
        self._idle = IdleTiles() if pe.max_steps is None else None
        self._lanes: Operation | None = None
        self._hands: dict[str, deque[Tile]] = defaultdict(lambda: deque(maxlen=HAND_DEPTH))

    def compile(self, header: TileHeader) -> Step:
        """A function of the registers that runs the block.

        It gives a `Poll` if another PE must get further first; call it again after that.
        """
        if header.placeholder and self._pe.inferred["placeholder"] == "push":
            header = replace(header, results=(TileResult(header.placeholder, 0),))
        code, operation = describe(header), self._operation(header)
        enabled = includes(header.pe_mask, self._pe.number)
        runs = enabled or (header.pe_mask != 0 and header.function in transfer.COLLECTIVE)

        def step(registers: MutableSequence[int]) -> Block | Poll:
            if not runs:
                blanks = [Tile.blank(result.size) for result in code.results]
                self._push(code, blanks if header.pe_mask else [])
                return Block(code)
            call = self._call(header, code, registers)
            try:
                work = operation(call)
            except Pending as pending:
                return Poll(code.site, pending.ready, pending.awaited)
            if len(call.results) != len(code.results):
                raise KernelError(
                    f"{header.function} makes {len(call.results)} result tiles, "
                    f"and its header names {len(code.results)}"
                )
            self._push(code, call.results)
            for register, value in zip(header.result_registers, call.outputs, strict=False):
                registers[register] = value
            if self._idle:
                self._idle.count(tuple(call.scalars) if header.kind in _REACH_MEMORY else ())
            self._pe.latest = _completed(call, work)
            return call.block

        return step

    def _operation(self, header: TileHeader) -> Operation:
        if header.kind in SIMT_KINDS:
            from npusim.isa.linx.blocks.lanes import Lanes  # most kernels need neither
            from npusim.isa.linx.simt.body import Bodies

            zeroes = self._pe.inferred["disabled_lanes"] == "zero"
            self._lanes = self._lanes or Lanes(Bodies(self._code, self._pe.max_steps, zeroes))
            return self._lanes
        if header.function not in OPERATIONS:
            raise UnsupportedError(f"the tile operation {header.function} is not supported")
        packed = header.dtype is not None and format_of(header.dtype).packed > 1
        if packed and header.function not in _TAKE_PAIRS:
            raise UnsupportedError(f"{header.function} on {header.dtype} is not supported")
        return OPERATIONS[header.function]

    def _call(self, header: TileHeader, code: BlockCode, registers: Sequence[int]) -> Call:
        """Every source is resolved before any result is pushed."""
        dims = [
            None if dim is None else (registers[dim.register] + dim.constant) & WORD_MASK
            for dim in header.dims
        ]
        for number, dim in enumerate(dims):
            if dim is not None and dim > MAX_DIMENSION and header.kind not in SIMT_KINDS:
                raise KernelError(f"lb{number} is {dim}, and cannot exceed {MAX_DIMENSION}")
        sources = [self._resolve(header, source) for source in code.sources]
        scalars = [registers[register] for register in header.registers]
        bounds = tuple(1 if dim is None else dim for dim in dims)
        block = TileBlock(code, bounds, self._code.image)
        return Call(self._pe, header, block, sources, dims, scalars)

    def _resolve(self, header: TileHeader, source: TileSource) -> Tile:
        hand = self._hands[source.hand]
        if source.distance <= len(hand):
            return hand[source.distance - 1]
        return self._pe.unwritten(str(source), header)

    def _push(self, code: BlockCode, tiles: list[Tile]) -> None:
        for result, tile in zip(code.results, tiles, strict=False):
            self._hands[result.hand].appendleft(tile)


def _completed(call: Call, work: BlockWork | None) -> TileBlock:
    """A call's block, with what the call has done."""
    block = call.block
    block.work = work or Sweep(read_bytes=call.read_bytes, written_bytes=call.written_bytes)
    block.accesses = call.accesses
    return block
