"""Remembers which op first read each undefined byte, and words the finding for that op."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.races import labelled
from npusim.analysis.sanitize.shadow_bytes import UNWRITTEN, Offsets
from npusim.base.finding import Finding, Kind
from npusim.base.location import Location
from npusim.core.access import describe_bytes


@dataclass(eq=False)
class Origin:
    """One line's read of bytes that no op had given a value."""

    read: OpAccess
    """The latest such read."""
    count: int
    extent: tuple[int, int]
    spoiler: OpAccess | None
    """The write that used the bytes as scratch. None means that nothing has written them."""

    @property
    def kind(self) -> Kind:
        """The kind of its finding."""
        return "scratch" if self.spoiler else "uninitialized"

    def finding(self, fate: str, end: Location) -> Finding:
        """Word the warning, given what the bytes go on to do and the line where they do it."""
        access, spoiler = self.read.access, self.spoiler
        name = access.name or "a buffer"
        places = [labelled(self.read)]
        if spoiler:
            state = f"{spoiler.location.brief} has used as scratch"
            hint = f"give that op scratch bytes of its own, or write {name} after it"
            places.append(spoiler.location.labelled("overwrites them"))
        else:
            state = "nothing has written"
            hint = "on a card they hold leftovers; fill them first, or narrow the valid shape"
        message = (
            f"{self.read.agent.unit} reads {self.count} bytes of {name} that {state}, "
            f"in {describe_bytes(access.space, *self.extent)}, and some {fate}"
        )
        if end.key != self.read.location.key:
            message += f" at {end.brief}"
            places.append(end.labelled(f"they {fate}"))
        return Finding(self.kind, "warning", message, tuple(places), hint)


class Origins:
    """Numbers the ways in which a byte can be undefined, so that arrays can hold them.

    A byte that no op has read yet has `UNWRITTEN`, or a negative label for the op that used it as
    scratch. A byte that was computed from such bytes has a positive label, for a set of origins.
    """

    def __init__(self) -> None:
        self._labels: dict[Hashable, int] = {}
        self._spoilers: dict[int, OpAccess] = {}
        self._sets: dict[int, tuple[Origin, ...]] = {}

    def __getitem__(self, label: int) -> tuple[Origin, ...]:
        return self._sets[label]

    def of_scratch(self, write: OpAccess) -> int:
        """Give the label of the bytes that an op uses as scratch."""
        label = -self._number(write.location.key)
        self._spoilers.setdefault(label, write)
        return label

    def of_first_read(self, read: OpAccess, label: int, offsets: Offsets) -> int:
        """Give the label that unwritten or scratch bytes have from the op that reads them on."""
        extent = int(offsets[0]), int(offsets[-1]) + 1
        number = self._number((read.location.key, read.access.name, label, offsets.size, extent))
        if number in self._sets:
            self._sets[number][0].read = read
        else:
            spoiler = None if label == UNWRITTEN else self._spoilers[label]
            self._sets[number] = (Origin(read, offsets.size, extent, spoiler),)
            self._labels[frozenset(self._sets[number])] = number
        return number

    def union(self, labels: Iterable[int]) -> int:
        """Give the label of bytes that were computed from bytes with all of some labels."""
        origins = dict.fromkeys(origin for label in labels for origin in self._sets[label])
        number = self._number(frozenset(origins))
        self._sets.setdefault(number, tuple(origins))
        return number

    def _number(self, key: Hashable) -> int:
        return self._labels.setdefault(key, len(self._labels) + 1)
