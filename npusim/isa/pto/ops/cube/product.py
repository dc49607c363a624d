"""The cube's one operation, which serves tile ops and micro-instructions alike."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from npusim.base.errors import InputError
from npusim.core.op import Site
from npusim.core.task import Operand, Task, flows
from npusim.core.work.aicore import Matmul
from npusim.isa.numerics.convert import decode, encode
from npusim.isa.numerics.formats import F32, FORMATS, Array, Format
from npusim.isa.pto.hardware.ctrl import NO_SATURATION, TF32, TF32_ROUNDS_AWAY
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.unit_flags import CHECK, obey_unit_flags
from npusim.isa.tile.matmul import matmul, mx_matmul
from npusim.memory.matrix import FractalMatrix, Sum

MAX_SIZE = 4095
"""The most that M, K or N can be."""


class Product(NamedTuple):
    """`left @ right`, with MX scales if it is `scaled`, added to an accumulator or a bias."""

    site: Site
    left: Format
    right: Format
    scaled: bool

    def require_result(self, result: Format) -> None:
        """Refuse formats that the cube cannot combine."""
        floats = {format.is_float for format in (self.left, self.right, result)}
        widths = {format.bits // format.packed for format in (self.left, self.right)}
        if len(floats) > 1 or len(widths) > 1 or result.size != F32.size:
            raise InputError(f"the cube cannot multiply {self.left} by {self.right} into {result}")

    def task(
        self,
        core: AICore,
        work: Matmul,
        sources: Sequence[Operand],
        result: Operand,
        control: int,
        unit_flag: int,
    ) -> Task:
        """Make the op, whose sources are two operands, any two sets of scales, and any addend."""
        target = result
        in_place = sources[-1] is result and not self._saturates(control)
        if in_place and isinstance(result, FractalMatrix):
            sources, target = sources[:-1], Sum(result)
        task = Task(self.site, "M", work, partial(self._compute, control), sources, (target,))
        if unit_flag >= CHECK:
            obey_unit_flags(core, task, result, unit_flag)
        return task

    def _saturates(self, control: int) -> bool:
        return self.left.is_float and not NO_SATURATION.of(control)

    @flows("product")
    def _compute(self, control: int, left: Array, right: Array, *others: Array) -> Array:
        saturates = self._saturates(control)
        if saturates:
            left, right = _finite(left, self.left), _finite(right, self.right)
        if self.left is F32 and TF32.of(control):
            left, right = _to_tf32(left, control), _to_tf32(right, control)
        if self.scaled:
            result = mx_matmul(left, right, self.left, self.right, *others[:2])
        else:
            result = matmul(left, right, self.left, self.right)
        for addend in others[2:] if self.scaled else others:
            result += addend
        return _finite(result, F32) if saturates else result


def _finite(stored: Array, format: Format) -> Array:
    """Replace infinities by the format's extremes, and NaN by zero."""
    return stored if format.packed > 1 else encode(decode(stored, format), format, saturate=True)


def _to_tf32(values: Array, control: int) -> Array:
    return encode(values, FORMATS["tf32"], "round" if TF32_ROUNDS_AWAY.of(control) else "rint")
