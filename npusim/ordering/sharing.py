"""Finds the order inside a core that other cores, engines or the scalar cache may rely on.

What a core tells others may promise that its work on shared bytes has ended, and what it hears may
allow such work. No sync is added for that unless a run shows a race, but neither is any removed.
"""

from collections import defaultdict
from collections.abc import Sequence

from npusim.core.access import Access
from npusim.core.op import SCALAR, Core
from npusim.ordering.model import Model
from npusim.ordering.pending import Work
from npusim.ordering.recorded import Recorder


def wishes(model: Model) -> list[int]:
    """Give, for each work, what it may have to wait for besides its conflicts in its own core."""
    works, found = model.works, [0] * len(model.works)
    loops = (item for block in model.outline.blocks for item in block.items)
    polls = any(each.polls for each in model.recorders) or any(i.form == "while" for i in loops)
    accesses = [(work, each) for run in model.runs for work, e in run for each in e.footprint]
    cached = {work for work, access in accesses if access.cached}
    if not (polls or cached or any(work.action in ("send", "take") for work in works)):
        return found
    buffers = _shared_buffers(model.recorders)
    accesses = [(work, access) for work, access in accesses if _buffer(access) in buffers]
    shared = {work for work, _ in accesses}
    writers = {work for work, each in accesses if each.kind != "read" and not each.space.on_chip}
    sources = _set_of([w for w in shared if w.unit != SCALAR or w in writers - cached])
    heard = _set_of([work for work in works if work.action == "take" and work.unit != SCALAR])
    for work in works:
        others = ~model.bits.on[work.unit]
        if work.action == "send" or (work in cached and work in shared):
            found[work.number] = (sources | heard) & others
        elif polls and work in writers:  # Its own pipe's earlier stores may be the data.
            found[work.number] = sources | heard & others
        elif work in shared:
            found[work.number] = heard & others
    return found


def _shared_buffers(recorders: Sequence[Recorder]) -> set[int]:
    """Find the buffers that are written, and that several cores use, or a core and its cache."""
    users: dict[int, set[tuple[Core, bool]]] = defaultdict(set)
    written = set()
    for core, events in (each for recorder in recorders for each in recorder.events.items()):
        for access in (access for event in events for access in event.footprint):
            users[buffer := _buffer(access)].add((core, access.cached))
            if access.kind != "read":
                written.add(buffer)
    return {buffer for buffer in written if len(users[buffer]) > 1}


def _buffer(access: Access) -> int:
    return id(access.space.below(access.address))


def _set_of(works: Sequence[Work]) -> int:
    return sum(1 << work.number for work in works)
