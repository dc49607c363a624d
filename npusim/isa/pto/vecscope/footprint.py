"""Turns the log of a run of a scope into its footprint."""

from collections.abc import Sequence
from hashlib import blake2b

from npusim.base.cache import BoundedCache
from npusim.core.access import Access
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.vecscope.access_log import UbAccess
from npusim.isa.pto.vecscope.fences import FenceChecker
from npusim.isa.pto.vecscope.unit import Entry

_MAX_REMEMBERED = 256


class _Remembered(BoundedCache[tuple[bool, bytes], list[Access]]):
    """The footprints of a device's recent logs. Most scopes touch the same bytes every time."""

    def __init__(self, device: Device) -> None:
        super().__init__(_MAX_REMEMBERED)


class FootprintBuilder:
    """Builds the footprint of one run of a scope, and reports its hazards if it is `checked`.

    A log that is too long to keep is followed as it comes if the footprint is sure to be `needed`,
    and otherwise given up.
    """

    def __init__(self, core: AICore, *, checked: bool, needed: bool) -> None:
        self._core = core
        self._checked = checked
        self._needed = needed
        self._overflowed = False
        self._checker: FenceChecker | None = None

    def drain(self, log: Sequence[Entry]) -> None:
        """Take a part of the log that cannot be kept."""
        self._overflowed = True
        if self._needed:
            self._feed(log)

    def footprint(self, log: Sequence[Entry]) -> list[Access]:
        """Take the rest of the log, and give the footprint of the whole run."""
        if self._overflowed:
            return self._feed(log).accesses() if self._needed else anything(self._core)
        remembered, key = self._core.device.state(_Remembered), (self._checked, _digest(log))
        if key not in remembered:
            remembered[key] = self._feed(log).accesses()
        space = self._core.space("ub")
        return [access._replace(space=space) for access in remembered[key]]

    def _feed(self, log: Sequence[Entry]) -> FenceChecker:
        if self._checker is None:
            report = self._core.device.report if self._checked else None
            self._checker = FenceChecker(self._core.space("ub"), report)
        self._checker.feed(log)
        return self._checker


def anything(core: AICore) -> list[Access]:
    """Give the footprint of a scope of which nothing is known."""
    space = core.space("ub")
    everything = Access(space, "read", 0, space.allocations[0].data.size)
    return [everything, everything._replace(kind="write")]


def _digest(log: Sequence[Entry]) -> bytes:
    digest = blake2b()
    for entry in log:
        digest.update(entry.encode() if isinstance(entry, str) else UbAccess(*entry).signature())
    return digest.digest()
