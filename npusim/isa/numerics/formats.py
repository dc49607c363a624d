"""The element types of tiles, registers and scalars."""

from dataclasses import dataclass
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from npusim.core.task import Array as Array

Kind = Literal["float", "signed", "unsigned"]


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """A number format. There is one instance of each, so formats compare by identity."""

    name: str
    bits: int
    """The width of one stored element, which may pack several values."""
    kind: Kind
    storage: str
    """The name of the NumPy or ml_dtypes type that holds an element."""
    packed: int = 1
    """How many values one element holds."""
    part: str | None = None
    """The format of each value that an element packs, if those are whole bytes."""

    @cached_property
    def size(self) -> int:
        """Bytes in one element."""
        return max(1, self.bits // 8)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The array type of stored elements.

        The slow import of ml_dtypes waits until this is used.
        """
        if hasattr(np, self.storage):
            return np.dtype(self.storage)
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.storage))

    @cached_property
    def raw(self) -> np.dtype[Any]:
        """The unsigned type of the same size, for work on bit patterns."""
        return np.dtype(f"u{self.size}")

    @cached_property
    def is_float(self) -> bool:
        """Whether this is a floating-point format."""
        return self.kind == "float"

    @cached_property
    def integer_range(self) -> tuple[int, int]:
        """The least and the greatest value of an integer format."""
        count = 1 << (self.bits // self.packed)
        return (-count // 2, count // 2 - 1) if self.kind == "signed" else (0, count - 1)

    def __repr__(self) -> str:
        return self.name


_ALL = (
    Format("f64", 64, "float", "float64"),
    Format("f32", 32, "float", "float32"),
    Format("tf32", 32, "float", "float32"),
    Format("hf32", 32, "float", "float32"),
    Format("f16", 16, "float", "float16"),
    Format("bf16", 16, "float", "bfloat16"),
    Format("e4m3", 8, "float", "float8_e4m3fn"),
    Format("e5m2", 8, "float", "float8_e5m2"),
    Format("e8m0", 8, "float", "float8_e8m0fnu"),
    Format("hif8", 8, "float", "uint8"),
    Format("e3m2", 8, "float", "uint8"),
    Format("e2m3", 8, "float", "uint8"),
    Format("e6m2", 8, "float", "uint8"),
    Format("rcpe6m2", 8, "float", "uint8"),
    Format("e2m1x2", 8, "float", "uint8", packed=2),
    Format("e1m2x2", 8, "float", "uint8", packed=2),
    Format("bf16x2", 32, "float", "uint32", packed=2, part="bf16"),
    Format("hif8x2", 16, "float", "uint16", packed=2, part="hif8"),
    Format("i4x2", 8, "signed", "uint8", packed=2),
    Format("u4x2", 8, "unsigned", "uint8", packed=2),
    Format("i1", 1, "unsigned", "bool"),
    *(Format(f"i{bits}", bits, "signed", f"int{bits}") for bits in (8, 16, 32, 64)),
    *(Format(f"u{bits}", bits, "unsigned", f"uint{bits}") for bits in (8, 16, 32, 64)),
)

FORMATS = MappingProxyType({format.name: format for format in _ALL})

F64, F32, F16, BF16 = (FORMATS[name] for name in ("f64", "f32", "f16", "bf16"))
I8, I16, I32, I64 = (FORMATS[name] for name in ("i8", "i16", "i32", "i64"))
U8, U16, U32, U64 = (FORMATS[name] for name in ("u8", "u16", "u32", "u64"))


def plain_format(dtype: np.dtype[Any]) -> Format | None:
    """Find the format of a NumPy type's own values, and not one that is only stored in it."""
    alike = [each for each in _ALL if each.storage == dtype.name]
    return alike[-1 if dtype.kind == "u" else 0] if alike else None


@cache
def odd_integer(bits: int, *, signed: bool) -> Format:
    """The format of an integer whose width no array has. Its values are Python numbers only."""
    return Format(
        f"{'i' if signed else 'u'}{bits}", bits, "signed" if signed else "unsigned", "object_"
    )
