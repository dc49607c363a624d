"""A second name for `npusim.base.location`, which released programs import."""

from npusim.base.location import Location

__all__ = ["Location"]
