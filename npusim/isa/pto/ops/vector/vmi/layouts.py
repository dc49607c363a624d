"""Where the lanes of a VMI value lie in physical registers, as `VMI.cpp` defines its layouts."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.base.errors import InputError
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.syntax.types import OtherType, VectorType
from npusim.isa.pto.vecscope.registers import BLOCKS

_LAYOUT = re.compile(
    r"#pto\.vmi\.layout<(?:contiguous|(?P<kind>(?:block_)?deinterleaved|num_groups)"
    r"=(?P<factor>\d{1,4}))(?P<options>(?:,(?:slots|lane_stride|block_elems)=\d{1,4})*)>",
    re.ASCII,
)


class Layout(NamedTuple):
    """A `#pto.vmi.layout<...>`."""

    kind: str
    """One of `contiguous`, `deinterleaved`, `block_deinterleaved` and `num_groups`."""
    factor: int = 1
    """The number of parts that the lanes are dealt to, or the number of groups."""
    slots: int = 0
    """The number of groups whose results share a register, or 0 if they lie contiguously."""
    lane_stride: int = 1
    block_elems: int = 1

    def flaw(self) -> str | None:
        """Say what makes the layout meaningless, if anything does."""
        if self.kind.endswith("deinterleaved") and self.factor not in (2, 4):
            return "deinterleaves by another factor than 2 or 4"
        if not (self.factor and self.lane_stride):
            return "has a count or a stride of zero"
        strided_blocks = self.kind == "block_deinterleaved" and self.lane_stride != 1
        if self.block_elems != 1 or strided_blocks or (self.slots and self.kind != "num_groups"):
            return f"has an option that {self.kind} does not take"
        return None

    def places(self, lanes: int, per_register: int) -> Array:
        """Find each logical lane among the lanes of all the physical registers, end to end."""
        lane = np.arange(lanes)
        if self.slots:
            return lane // self.slots * per_register + lane % self.slots * self.lane_stride
        if self.kind == "num_groups":
            return lane
        size = per_register // BLOCKS if self.kind == "block_deinterleaved" else 1
        turn, part = np.divmod(lane // size, self.factor)
        within = (turn * size + lane % size) * self.lane_stride
        registers = np.zeros(self.factor, np.int64)
        np.maximum.at(registers, part, within // per_register + 1)
        return (registers.cumsum() - registers)[part] * per_register + within


def layout_of(value: Value) -> Layout | None:
    """Read the layout of a VMI vector or mask. The compiler assigns them, so most have none."""
    type = value.type
    if isinstance(type, OtherType):
        return _parsed(",".join(map(str, type.parameters[1:])))
    return _parsed(type.layout) if isinstance(type, VectorType) else None


@lru_cache(maxsize=64)
def _parsed(text: str) -> Layout | None:
    if not text:
        return None
    if not (found := _LAYOUT.fullmatch(text)):
        raise InputError(f"'{text[:80]}' is not a layout", hint="try #pto.vmi.layout<contiguous>")
    options = {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", found["options"])}
    return Layout(found["kind"] or "contiguous", int(found["factor"] or 1), **options)
