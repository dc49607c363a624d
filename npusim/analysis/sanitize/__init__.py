"""Finds races by happens-before, and the other mistakes that a lucky schedule would hide."""

from npusim.analysis.sanitize.sanitizer import Sanitizer

__all__ = ["Sanitizer"]
