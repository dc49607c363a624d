"""Flags, barriers, buffer ids, and sync between cores."""

from npusim.isa.pto.ops.sync import flags, sections

TABLES = (
    flags.ops,
    flags.barriers,
    sections.ops,
)
