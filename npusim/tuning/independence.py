"""Decides whether the trips of a loop could each run on another core."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter

from npusim.core.access import Access, AddressSpace
from npusim.core.op import SCALAR, Core, Site
from npusim.tuning.evidence import Evidence
from npusim.tuning.order import Order
from npusim.tuning.tape import Tape, total_size, trip_of

_Trips = Sequence[int | None]
"""The iteration that each step of a tape is in, or None for those outside the loop."""
_Uses = list[tuple[Site, Access]]


def can_cut(evidence: Evidence, tape: Tape, loop: Site) -> bool:
    """Whether the loop runs once, with no other core, and nothing needs a result of its trips."""
    trips = [trip_of(step, loop) for step in tape.steps]
    runs = [trip for trip, _ in groupby(trips)]
    numbers = [trip for trip in runs if trip is not None]
    if numbers != sorted(set(numbers)) or None in runs[1:-1]:
        return False
    if any(step.kind in ("send", "receive", "poll") or step.essential for step in tape.steps):
        return False
    order = evidence.order(tape)
    if _carried_in_scalars(order, trips, loop) or _carried_on_chip(order, trips):
        return False
    parts = _uses_of_written_buffers(order, trips)
    if tape.share < 1 and not all(map(_reads_only_in_place, parts)):
        return False  # A trip that the sample lacks may read what another has written.
    return _lie_apart(parts) or not _share_bytes(parts, tape.core)


def _carried_in_scalars(order: Order, trips: _Trips, loop: Site) -> bool:
    """Whether the scalar unit stores anything, or loads what the loop may then pass on."""
    return any(
        access.kind != "read" or (loop.carries and trip is not None)
        for step, trip, accesses in zip(order.steps, trips, order.footprints, strict=True)
        if step.unit == SCALAR
        for access in accesses
    )


def _carried_on_chip(order: Order, trips: _Trips) -> bool:
    writers: dict[object, int | None] = {}
    for trip, accesses in zip(trips, order.footprints, strict=True):
        for access in accesses:
            for piece in order.pieces(access) if access.space.on_chip else ():
                if access.kind != "write" and writers.get(piece) not in (None, trip):
                    return True
                if access.kind != "read":
                    writers[piece] = trip
    return False


def _uses_of_written_buffers(order: Order, trips: _Trips) -> list[_Uses]:
    """List the accesses to such buffers in GM: before the loop, in each trip, and after it."""
    in_gm = [
        (trip, step.site, access, access.space.below(access.address))
        for step, trip, accesses in zip(order.steps, trips, order.footprints, strict=True)
        for access in accesses
        if not access.space.on_chip
    ]
    written = {buffer for *_, access, buffer in in_gm if access.kind != "read"}
    return [
        [(site, access) for _, site, access, buffer in uses if buffer in written]
        for _, uses in groupby(in_gm, itemgetter(0))
    ]


def _reads_only_in_place(uses: _Uses) -> bool:
    written = {access.pattern for _, access in uses if access.kind != "read"}
    return all(access.pattern in written for _, access in uses)


def _lie_apart(parts: Sequence[_Uses]) -> bool:
    """Whether the parts use separate ranges of addresses, which is usual and quick to see."""
    extents = [[access.extent for _, access in uses] for uses in parts]
    return total_size(chain(*extents)) == sum(map(total_size, extents))


def _share_bytes(parts: Sequence[_Uses], core: Core) -> bool:
    """Whether one part writes a byte that another uses. Atomic updates may meet each other."""
    from npusim.analysis.sanitize.clocks import Agent, Stamp
    from npusim.analysis.sanitize.history import History
    from npusim.analysis.sanitize.op_access import OpAccess

    histories: dict[tuple[AddressSpace, str], History] = defaultdict(History)
    agent, epoch = Agent(core, SCALAR), 0
    for uses in parts:
        if any(
            history.conflicts(access, {}, None)
            for _, access in uses
            for (space, kind), history in histories.items()
            if space is access.space and (kind != access.kind or kind == "write")
        ):
            return True
        for site, access in uses:
            epoch += 1
            recorded = OpAccess(access, site, agent, epoch, None, scalar=False)
            histories[access.space, access.kind].add(recorded, Stamp(agent, epoch, {}), 0)
    return False
