"""Flags, barriers, buffer ids, and sync between cores."""

from npusim.isa.pto.ops.sync import (
    barriers,
    buffer_ids,
    cores,
    cross_core,
    flags,
    pipes,
    syncall,
)

TABLES = (
    flags.ops,
    barriers.ops,
    buffer_ids.ops,
    cores.ops,
    cross_core.ops,
    syncall.ops,
    pipes.ops,
)
