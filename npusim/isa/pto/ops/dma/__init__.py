"""DMA micro-instructions: copies of plain bytes, and the registers that steer them."""

from npusim.isa.pto.ops.dma import copies, registers

TABLES = (
    copies.ops,
    registers.ops,
)
