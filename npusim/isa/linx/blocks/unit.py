"""The tile file of one PE, and the running of a block against it."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence

from npusim.core.access import Access
from npusim.core.block import (
    ACCUMULATOR,
    HAND_DEPTH,
    Block,
    BlockCode,
    Engine,
    Extent,
    LaneProgram,
    Sweep,
    TileSource,
    Work,
)
from npusim.core.errors import KernelError, UnsupportedError
from npusim.core.finding import Finding
from npusim.core.location import Location
from npusim.core.sync import Poll
from npusim.isa.linx.blocks import cube, indexed, rearrange, transfer, vector
from npusim.isa.linx.blocks.call import UNDEFINED_SIZE, Call, Operation, Pe
from npusim.isa.linx.blocks.shared import Pending, SharedTiles, includes
from npusim.isa.linx.blocks.tiles import Tile
from npusim.isa.linx.dtypes import format_of
from npusim.isa.linx.encoding.forms import WORD_MASK, Instruction
from npusim.isa.linx.encoding.names import SIMT_KINDS, SPILL, ZERO
from npusim.isa.linx.header import TileHeader
from npusim.memory.space import Space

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

Step = Callable[[MutableSequence[int]], Block | Poll]


class TileBlock(Block):
    """A block that knows which bytes of memory it touched."""

    accesses: Sequence[Access] = ()

    def footprint(self) -> Sequence[Access]:
        return self.accesses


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
        sources=sources,
        results=results,
        inherits=header.inherits,
    )


def _mask(registers: Iterable[int]) -> int:
    return sum(1 << register for register in set(registers) - {ZERO})


class TileUnit:
    """Runs the tile blocks of one PE, in program order."""

    def __init__(
        self,
        memory: Space,
        fetch: Callable[[int], Instruction],
        pe: int = 0,
        shared: SharedTiles | None = None,
        findings: list[Finding] | None = None,
        timed: bool = False,
        locate: Callable[[int], Location] = lambda pc: Location(pc=pc),
    ) -> None:
        self._pe = Pe(
            number=pe,
            memory=memory,
            shared=shared or SharedTiles(),
            findings=[] if findings is None else findings,
            timed=timed,
        )
        self._fetch, self._locate = fetch, locate
        self._lanes: Operation | None = None
        self._hands: dict[str, deque[Tile]] = defaultdict(lambda: deque(maxlen=HAND_DEPTH))

    def compile(self, header: TileHeader) -> Step:
        """A function of the registers that runs the block.

        It gives a `Poll` if another PE must get further first; call it again after that.
        """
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
                registers[register] = value if register != ZERO else 0
            return _block(code, call, work)

        return step

    def _operation(self, header: TileHeader) -> Operation:
        if header.kind in SIMT_KINDS:
            from npusim.isa.linx.blocks.lanes import Lanes  # most kernels need neither
            from npusim.isa.linx.simt.body import Bodies

            self._lanes = self._lanes or Lanes(Bodies(self._fetch, self._locate))
            return self._lanes
        if header.function not in OPERATIONS:
            raise UnsupportedError(f"the tile operation {header.function} is not supported")
        if (
            header.dtype
            and format_of(header.dtype).packed > 1
            and header.function not in _TAKE_PAIRS
        ):
            raise UnsupportedError(f"{header.function} on {header.dtype} is not supported")
        return OPERATIONS[header.function]

    def _call(self, header: TileHeader, code: BlockCode, registers: Sequence[int]) -> Call:
        """Every source is resolved before any result is pushed."""
        dims = [
            None if dim is None else registers[dim.register] + dim.constant & WORD_MASK
            for dim in header.dims
        ]
        for number, dim in enumerate(dims):
            if dim is not None and dim > MAX_DIMENSION and header.kind not in SIMT_KINDS:
                raise KernelError(f"lb{number} is {dim}, and cannot exceed {MAX_DIMENSION}")
        sources = [self._resolve(header, source) for source in code.sources]
        scalars = [registers[register] for register in header.registers]
        return Call(self._pe, header, sources, dims, scalars)

    def _resolve(self, header: TileHeader, source: TileSource) -> Tile:
        hand = self._hands[source.hand]
        if source.distance <= len(hand):
            return hand[source.distance - 1]
        message = f"{header.function} reads {source} before any block has written it"
        self._pe.remark("uninitialized", "warning", message, header)
        return Tile.blank(UNDEFINED_SIZE)

    def _push(self, code: BlockCode, tiles: list[Tile]) -> None:
        for result, tile in zip(code.results, tiles, strict=False):
            self._hands[result.hand].appendleft(tile)


def _block(code: BlockCode, call: Call, work: Work | None) -> Block:
    if work is None:
        work = Sweep(read_bytes=call.read_bytes, written_bytes=call.written_bytes)
    block = TileBlock(code, tuple(1 if dim is None else dim for dim in call.dims), work)
    block.accesses = call.accesses
    if call.accesses and isinstance(work, LaneProgram):
        block.loaded, block.stored = (_extent(call.accesses, kind) for kind in ("read", "write"))
    return block


def _extent(accesses: list[Access], kind: str) -> Extent | None:
    extents = [access.extent for access in accesses if access.kind == kind]
    return (min(low for low, _ in extents), max(high for _, high in extents)) if extents else None
