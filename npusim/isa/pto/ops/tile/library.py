"""The former home of `pad_value`."""

from npusim.isa.pto.library import pad_value

__all__ = ["pad_value"]
