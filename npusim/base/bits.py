"""Sets of small numbers, kept as the bits of an integer."""

from collections.abc import Iterator


def set_bits(bits: int) -> Iterator[int]:
    """Yield the position of each bit that is set, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
