"""What can be worked out about a tile block before it runs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from npusim.base.errors import UnsupportedError
from npusim.core.block import ACCUMULATOR, BlockCode, Engine, TileSource
from npusim.isa.linx.blocks import (
    atomics,
    axes,
    bytewise,
    convolution,
    cube,
    indexed,
    predicates,
    quarters,
    rearrange,
    transfer,
    vector,
)
from npusim.isa.linx.blocks.call import layouts_of
from npusim.isa.linx.blocks.operation import Choice, Operation
from npusim.isa.linx.blocks.pipes import vector_pipe
from npusim.isa.linx.dtypes import format_of
from npusim.isa.linx.encoding.names import SIMT_KINDS, SPILL, ZERO
from npusim.isa.linx.generation import KNOWN_UP_TO, Generation
from npusim.isa.linx.header import TileHeader

OPERATIONS: Mapping[str, Operation | Choice] = {
    **transfer.OPERATIONS,
    **quarters.OPERATIONS,
    **indexed.OPERATIONS,
    **atomics.OPERATIONS,
    **convolution.OPERATIONS,
    **cube.OPERATIONS,
    **vector.OPERATIONS,
    **axes.OPERATIONS,
    **predicates.OPERATIONS,
    **rearrange.OPERATIONS,
    **bytewise.OPERATIONS,
}

_ENGINES: Mapping[str, Engine] = {"TLSU": "tlsu", "CUBE": "cube"}


class Plan:
    """A plan holds a block's operation and static operands. Making one refuses unknown forms."""

    def __init__(self, header: TileHeader) -> None:
        self.header = header
        self.layouts = layouts_of(header)
        self.operation = None if header.kind in SIMT_KINDS else _operation(header)
        """What it computes, unless a SIMT body says."""
        self.masked = self.operation is not None and self.operation.is_masked(header)
        self.shares_whole = bool(header.shared) and header.generation.since(Generation.EARLY)
        self.target = next((s for s in header.shared if s.is_result and self.shares_whole), None)
        """The whole shared tile that it writes."""
        self.results = tuple(result for result in header.results if result.hand != SPILL)
        self.parents = [part.parent for part in header.parts.values() if part.parent]
        if self.operation and header.generation.since(Generation.EARLY):
            self._refuse_unknown(self.operation)

    def _refuse_unknown(self, operation: Operation) -> None:
        header, target = self.header, self.target
        surplus = operation.surplus(header)
        if target and target.part is None and target.pe_mask.bit_count() > 1:
            surplus = "several PEs that write a shared tile without a B.ASSEMBLE"
        elif header.kind == "TLSU" and (len(header.shared) > 1 or (target and header.results)):
            surplus = "a shared tile and another of its kind"
        elif header.kind == "CUBE" and target:
            surplus = "a shared result"
        elif "NK" in self.layouts and header.function != "TLOAD":
            surplus = f"the layout {header.controls.layout}"
        elif len(self.parents) > 1:
            surplus = "later parts of two assemblies"
        if surplus:
            message = f"{header.function} with {surplus} is not supported; {KNOWN_UP_TO}"
            raise UnsupportedError(message, header.location)

    @cached_property
    def sizes(self) -> list[int]:
        """List the bytes in each tile that the operation makes, which may be part of a larger."""
        if self.target:
            return [self.target.part.range.size if self.target.part else self.target.size]
        sizes = [result.size for result in self.results]
        for index, part in sorted(self.header.parts.items()):
            sizes[index : index + part.first] = [part.range.size]
        return sizes

    @cached_property
    def merges(self) -> bool:
        """Tell whether the elements outside its execution mask keep their old values."""
        return self.masked and not self.header.controls.zeroes_idle

    @cached_property
    def merge_base(self) -> TileSource | None:
        """Name the tile that idle elements take their values from, unless that is a parent."""
        return TileSource(self.results[0].hand, 1) if self.merges and self.results else None

    @cached_property
    def sources(self) -> tuple[TileSource, ...]:
        """List the operation's source tiles, with the accumulator where it is implied."""
        header = self.header
        if header.function == "ACCCVT":
            return (TileSource(ACCUMULATOR, 1, last_use=True), *header.sources)
        if header.function.endswith(".ACC") and any(r.hand == ACCUMULATOR for r in self.results):
            return (TileSource(ACCUMULATOR, 1), *header.sources)
        if not header.generation.since(Generation.LATE):
            return header.sources
        kept = {source for source in (*header.sources, *self.parents) if not source.last_use}
        return tuple(
            plain if (plain := replace(source, last_use=False)) in kept else source
            for source in header.sources
        )

    @cached_property
    def freed(self) -> list[TileSource]:
        """List the sources that may not be read again. June's compiler does not keep to that."""
        is_late = self.header.generation.since(Generation.LATE)
        return [source for source in self.sources if source.last_use and is_late]

    @cached_property
    def code(self) -> BlockCode:
        """Describe the block for the timing model."""
        header = self.header
        dim_registers = _mask(dim.register for dim in header.dims if dim)
        reads = [*header.registers, *(each.register for each in header.ranges)]
        return BlockCode(
            location=header.location,
            opcode=header.function,
            engine=_ENGINES.get(header.kind, "vector"),
            dtype=header.dtype,
            instructions=header.instructions,
            reads=_mask([*reads, *(header.result_registers if self.merges else ())])
            | dim_registers,
            writes=_mask(header.result_registers),
            dim_registers=dim_registers,
            pipe=vector_pipe(header.function),
            sources=(*self.sources, *filter(None, [self.merge_base]), *self.parents),
            results=self.results,
            inherits=header.inherits,
            assembles=bool(self.parents),
        )


def _operation(header: TileHeader) -> Operation:
    found = OPERATIONS[header.function]
    if header.shared and not header.generation.since(Generation.EARLY):
        found = quarters.IN_QUARTERS.get(header.function, found)
    operation = found if isinstance(found, Operation) else found(header)
    is_pair = header.dtype and format_of(header.dtype).packed > 1
    has_no_codes = header.dtype == "rcpe6m2" and header.kind == "TEPL" and header.function != "TCVT"
    if (is_pair and not operation.takes_pairs) or has_no_codes:
        message = f"{header.function} on {header.dtype} is not supported"
        raise UnsupportedError(message, header.location)
    return operation


def _mask(registers: Iterable[int]) -> int:
    return sum(1 << register for register in set(registers) - {ZERO})
