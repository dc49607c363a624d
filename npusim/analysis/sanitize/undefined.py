"""Follows undefined bytes through ops, and reports those that reach a result.

An on-chip byte is undefined if nothing has written it, or if an op has used it as scratch. Reading
one is harmless in itself, and compilers do it all the time:

    pto.tload    ... outs(%a)       writes 5 rows of 8
    pto.texp     ins(%a) outs(%b)   reads all 8 rows      the origin
    pto.trowsum  ins(%b) outs(%s)   3 sums are garbage
    pto.tstore   ins(%s) ...        5 sums: no finding.   6 sums: a finding at the texp

No op says how its results depend on its sources. Instead each undefined byte has a few variants,
which are other values that a card might hold there. An op that reads such a byte is run again on
each variant (`trials`). The bytes of its results that come out differently are undefined too, and
what came out are their variants. So the check is exact to the bit, whatever the op does, and an
op that reads only defined bytes costs one look-up for each access.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from npusim.analysis.sanitize.finding_log import FindingLog
from npusim.analysis.sanitize.op_access import OpAccess
from npusim.analysis.sanitize.origins import Origins
from npusim.analysis.sanitize.shadow_bytes import UNWRITTEN, Bytes, Labels, ShadowBytes, garbage
from npusim.analysis.sanitize.trials import Effect, Span, SteeredError, Substitute, Trials
from npusim.base.location import Location
from npusim.core.access import Access, MappedRange
from npusim.core.op import Op
from npusim.core.sync import SLOT
from npusim.core.work.aicore import ThreadWork

_STEERS = "decide which bytes are accessed"

Placed = Sequence[tuple[OpAccess, ShadowBytes | None]]
"""An op's accesses, each with the state of its buffer if that is on the chip."""
_Inputs = dict[int, list[Substitute]]
"""The undefined bytes that an op reads, by their label."""


class UndefinedBytes:
    """Is shown each op as it starts. Without `values`, any result may depend on any source."""

    def __init__(self, log: FindingLog, *, values: bool) -> None:
        self._log = log
        self._values = values
        self._origins = Origins()
        self._rings: dict[MappedRange, ShadowBytes] = {}
        """The buffers of GM through which a pipe has carried undefined bytes between cores."""

    def follow(self, op: Op, placed: Placed) -> None:
        """Pass the state of the bytes that an op reads on to those that it writes."""
        if self._rings:
            placed = [(each, shadow or self._ring(each.access)) for each, shadow in placed]
        inputs: _Inputs = {}
        for op_access, shadow in placed:
            if shadow and op_access.access.kind != "write":
                self._collect(op_access, shadow, inputs)
        for op_access, shadow in placed:
            access = op_access.access
            if shadow and access.scratch:
                shadow.spoil(access, self._origins.of_scratch(op_access))
            elif shadow and access.kind != "read":
                shadow.define(access)
        if inputs:
            self._pass_on(op, placed, inputs)

    def _ring(self, access: Access) -> ShadowBytes | None:
        mapped = access.space.below(access.extent[0])
        return self._rings.get(mapped) if mapped else None

    def _open_ring(self, access: Access) -> ShadowBytes:
        mapped = access.space.below(access.extent[0])
        assert mapped is not None
        if mapped not in self._rings:
            self._rings[mapped] = ShadowBytes(mapped, defined=True)
        return self._rings[mapped]

    def _collect(self, read: OpAccess, shadow: ShadowBytes, inputs: _Inputs) -> None:
        """Add the undefined bytes of one read to an op's inputs."""
        undefined = shadow.undefined(read.access)
        if undefined is None:
            return
        labels = shadow.labels[undefined]
        alike = labels.min() == labels.max()
        for label in (labels[:1] if alike else np.unique(labels)).tolist():
            offsets = undefined if alike else undefined[labels == label]
            if label > UNWRITTEN:
                known, variants = label, shadow.variants[:, offsets]
            else:
                known = self._origins.of_first_read(read, label, offsets)
                variants = garbage(offsets)
            inputs.setdefault(known, []).append(Substitute(Span(shadow.data, offsets), variants))

    def _pass_on(self, op: Op, placed: Placed, inputs: _Inputs) -> None:
        """Report an op's undefined inputs, or mark the bytes of its results that they change."""
        writes = [(each.access, shadow) for each, shadow in placed if each.access.kind != "read"]
        serial = placed[0][0].serial
        fate = _fate(op, [access for access, _ in writes])
        if fate and not (writes and isinstance(op.work, ThreadWork)):  # threads may drop them
            self._report(inputs, fate, op.site.location, serial)
            return
        outside = _unfollowed if fate else self._open_ring
        targets = [(shadow or outside(access), access) for access, shadow in writes]
        written = [Span(shadow.data, shadow.offsets(access)) for shadow, access in targets]
        if not written:
            return
        try:
            changed, variants, causes = self._effect(op, placed, written, inputs)
        except SteeredError as steered:
            self._report(steered.args or inputs, _STEERS, op.site.location, serial)
            return
        labels, end = self._labels(inputs, causes), 0
        for (shadow, access), (_, offsets) in zip(targets, written, strict=True):
            start, end = end, end + offsets.size
            at = start + np.flatnonzero(changed[start:end])
            if fate and not access.space.on_chip:
                if at.size:
                    self._report(np.unique(labels[at]).tolist(), fate, op.site.location, serial)
            elif not access.scratch:
                shadow.taint(offsets[at - start], labels[at], variants[:, at])

    def _effect(self, op: Op, placed: Placed, written: Sequence[Span], inputs: _Inputs) -> Effect:
        """Try an op on the variants. One that cannot be tried may change all that it writes."""
        stand_in = op.trial() if self._values else None
        if stand_in is None:
            offsets = np.concatenate([span.offsets for span in written])
            everywhere = np.ones(offsets.size, np.bool_)
            return Effect(everywhere, garbage(offsets), np.zeros(offsets.size, np.uint8))
        read = [
            Span(shadow.data, shadow.offsets(each.access))
            for each, shadow in placed
            if shadow and each.access.kind != "write"
        ]
        return Trials(stand_in, read, written).effect(inputs)

    def _labels(self, inputs: _Inputs, causes: Bytes) -> Labels:
        """Label each byte of an op's writes with the origins of the inputs that change it."""
        table = np.full(int(causes.max(initial=0)) + 1, self._origins.union(inputs), np.int32)
        if table.size > 1:
            for bits in (np.flatnonzero(np.bincount(causes)[1:]) + 1).tolist():
                chosen = (label for bit, label in enumerate(inputs) if bits >> bit & 1)
                table[bits] = self._origins.union(chosen)
        return table[causes]

    def _report(self, labels: Iterable[int], fate: str, end: Location, serial: int) -> None:
        for origin in self._origins[self._origins.union(labels)]:
            word = partial(origin.finding, fate, end)
            self._log.add(origin.kind, "warning", (origin.read.location,), serial, word)


def _unfollowed(access: Access) -> ShadowBytes:
    """Make a state for a buffer of GM that only serves to find its bytes, and so takes no room."""
    mapped = access.space.below(access.extent[0])
    assert mapped is not None
    return ShadowBytes(mapped, defined=False)


def _fate(op: Op, writes: Sequence[Access]) -> str | None:
    """Say how all that an op reads becomes a result, or return None if it stays on the chip."""
    if any(not (each.space.on_chip or (each.name or "").startswith(SLOT)) for each in writes):
        return "reach GM"
    return "reach the scalar unit" if not writes and op.trial() is None else None
