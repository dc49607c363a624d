"""What the cube's micro-instructions expect of their operands."""

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.hardware.state import AICore
from npusim.memory.layout import FRACTAL_ROW_BYTES, FRACTAL_ROWS, Layout, fractal, nz


def operand_layout(core: AICore, space: str, height: int, cols: int, element: Format) -> Layout:
    """L0A or L0B by row (M or N) and K, with room for `height` rows. Before A5, L0A is ZZ."""
    width = FRACTAL_ROW_BYTES // element.size
    if space == "l0a" and not core.device.machine.is_a5:
        box = FRACTAL_ROWS, width
        return fractal((height, cols), box, element.size, boxes_by_row=True, elements_by_row=True)
    return nz(height, width, element.size)


def require_fits(name: str, value: int, bits: int) -> None:
    """Fault on a control that its field in the instruction cannot hold."""
    if not 0 <= value < 1 << bits:
        raise KernelError(f"{name} is {value}, which does not fit its field of {bits} bits")
