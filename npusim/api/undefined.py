"""Finds the output bytes that come from on-chip memory which the kernel never wrote.

npusim's buffers start as zeros, but where a compiler puts each tile decides what such bytes hold.
So they may differ between two right forms of a kernel. Runs that start from other bytes show them.
"""

import numpy as np
from numpy.typing import NDArray

from npusim.api.trial import Run, Trial
from npusim.base.errors import Error
from npusim.core.access import AddressSpace
from npusim.core.observer import Observer
from npusim.core.op import Op

_LEFTOVERS = (0x5B, 0xDB)
"""Bytes that make a large positive and a large negative number in every format."""


class _Leftovers(Observer):
    """Fills each on-chip buffer just before its first use, as an earlier kernel might have."""

    def __init__(self, byte: int) -> None:
        self._byte = byte
        self._filled: set[AddressSpace] = set()

    def issued(self, op: Op) -> None:
        for space in {access.space for access in op.footprint()} - self._filled:
            self._filled.add(space)
            for mapped in space.allocations if space.on_chip else ():
                kept = [(part, mapped.data[part].copy()) for part in mapped.given]
                mapped.data.fill(self._byte)
                for part, data in kept:
                    mapped.data[part] = data


def undefined_elements(trial: Trial, usual: Run) -> dict[str, NDArray[np.bool_]]:
    """Mark, in each array's values, those that depend on what the on-chip buffers held."""
    marks: dict[str, NDArray[np.bool_]] = {}
    for byte in _LEFTOVERS:
        try:
            run = trial.functional(_Leftovers(byte))
        except Error:  # The leftovers steer the kernel, and then they show nothing.
            continue
        for name in trial.arrays if run.result.status == "ok" else ():
            ours, theirs = (trial.values(name, each.memory[name]) for each in (usual, run))
            differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
            marks[name] = differs | marks.get(name, False)
    return marks
