"""PyPTO's element types, and tensors as views of buffers."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import KernelError
from npusim.isa.numerics.formats import FORMATS, Array, Format

MAX_DIMS = 5
_TYPES = {
    "FLOAT32": ("f32", "fp32"),
    "FLOAT16": ("f16", "fp16"),
    "BFLOAT16": ("bf16", "bfloat16"),
    **{f"INT{bits}": (f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": (f"u{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)},
    "BOOL": ("i1", "bool"),
    "FP8E4M3FN": ("e4m3", "fp8e4m3fn"),
    "FP8E5M2": ("e5m2", "fp8e5m2"),
    "FP8E8M0": ("e8m0", "fp8e8m0"),
    "FP4E2M1": ("e2m1x2", "fp4"),
}
"""For each of the runtime's data types, npusim's name and the compiler's."""

DATA_TYPES = {name: FORMATS[ours] for name, (ours, _) in _TYPES.items()}
"""The runtime's data types, in the order of their numbers in the header."""

_SPELLINGS = {
    **{each.storage: each for each in DATA_TYPES.values() if each.packed == 1},
    **{theirs: FORMATS[ours] for ours, theirs in _TYPES.values()},
    "float4_e2m1fn_x2": FORMATS["e2m1x2"],
    "index": FORMATS["i64"],
    "fp64": FORMATS["f64"],
}


def format_named(name: str) -> Format | None:
    """Find the format that PyPTO, torch or NumPy means by a type's name."""
    return _SPELLINGS.get(name.lower().removeprefix("torch."))


def from_bits(bits: int, element: Format) -> Any:
    """Read the low end of 64 bits as a Python number of a format."""
    return np.array([bits], np.uint64).view(element.dtype)[0].item()


@dataclass(eq=False)
class Buffer:
    """One allocation: an argument of the program, or a tensor that its orchestration creates."""

    name: str
    element: Format
    data: Array
    """Its elements in one dimension."""


class View(NamedTuple):
    """A strided part of a buffer. The offset and the strides count elements."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_tracked: bool = True
    """Whether the runtime derives dependencies from it, which `manual_dep` turns off."""

    @property
    def end(self) -> int:
        """The offset just past its last element."""
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.offset + last + 1 if prod(self.shape) else self.offset

    def from_start(self) -> Array:
        """Give the buffer from the view's first element on, which is all that a kernel is told."""
        if self.offset >= self.buffer.data.size > 0:
            message = f"a view starts at element {self.offset} of {self.buffer.name}, past its end"
            raise KernelError(message, kind="out-of-bounds")
        return self.buffer.data[self.offset :]

    def only(self, offset: int) -> "View":
        """Give a view of one element of the buffer, in this one's layout."""
        return self._replace(offset=offset, shape=(1,) * len(self.shape))
