"""How four PEs share the rows of a product that has a shared operand."""

from npusim.base.errors import KernelError
from npusim.isa.linx.blocks.cells import CELLS
from npusim.isa.linx.blocks.shared import PES
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import TileHeader


def is_group_product(header: TileHeader) -> bool:
    """Tell whether a block's lb0 counts the rows of all four PEs."""
    is_later = header.generation.since(Generation.EARLY)
    return is_later and header.kind == "CUBE" and bool(header.shared)


def share_layout(rows: int) -> str:
    """Give the smallest layout in which four PEs hold so many rows."""
    for layout in ("M16", "M32"):
        if 0 < rows <= PES * CELLS[layout].lines:
            return layout
    raise KernelError(f"four PEs share 1 to {PES * CELLS['M32'].lines} rows, not {rows}")


def own_rows(rows: int, pe: int) -> range:
    """Give one PE's rows. Each takes a full share in turn, so the last may get few or none."""
    share = CELLS[share_layout(rows)].lines
    return range(rows)[pe * share :][:share]
