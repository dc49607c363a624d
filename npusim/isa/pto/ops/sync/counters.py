"""Counters between cores: FFTS in its three modes, and A5's flags inside a block."""

from collections.abc import Callable

from npusim.base.finding import Finding
from npusim.core.op import SCALAR, Site
from npusim.core.sync import Counter, Meeting, Signal, Wait
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore, Cluster, Device
from npusim.isa.pto.ir.sync_operands import ALL, require_id
from npusim.isa.pto.ops.sync.core_ids import IDS, id_name, reserve

MAX_COUNT = 15

Route = Callable[[Site, str, AICore, int], Signal]
"""A route makes the signal that a core sends on a pipe, given its id."""


def counter(core: AICore, number: int, intra: bool) -> Counter:
    """An FFTS counter or an intra-block flag; get it with `core.state(counter, number, intra)`."""
    senders = core.partners
    if intra and core.kind == "cube":
        senders = [core.cluster.vectors[number // IDS]]
    key, name = ("intra" if intra else "ffts", number), id_name(number, intra)
    return Counter("cross-core", core, key, name, limit=MAX_COUNT, senders=senders)


def _ffts(core: AICore, number: int) -> Counter:
    return core.state(counter, number, False)


def launch_meeting(device: Device, number: int, *kinds: str) -> Meeting:
    """Where all the launched cores of some kinds meet on an id."""
    return Meeting(device.peers(kinds, range(device.options.blocks)))


def vector_meeting(cluster: Cluster, *purpose: object) -> Meeting:
    """Where a block's vector cores meet."""
    return Meeting(cluster.device.peers(["vector"], [cluster.block]))


def _to_all(site: Site, unit: str, core: AICore, number: int) -> Signal:
    meeting = core.device.state(launch_meeting, number, core.kind)
    return Signal(site, unit, [_ffts(core, number)], meeting)


def _to_sibling(site: Site, unit: str, core: AICore, number: int) -> Signal:
    meeting = core.cluster.state(vector_meeting, _to_sibling, number)
    return Signal(site, unit, [_ffts(core, number)], meeting if core.kind == "vector" else None)


def _to_other_kind(site: Site, unit: str, core: AICore, number: int) -> Signal:
    meeting = core.cluster.state(vector_meeting, _to_other_kind, number)
    targets = [_ffts(each, number) for each in core.partners]
    return Signal(site, unit, targets, meeting if core.kind == "vector" else None)


def _point_to_point(site: Site, unit: str, core: AICore, number: int) -> Signal:
    """Signal an intra-block flag. The cube's ids from 16 on pair with vector 1's from 0."""
    if core.kind == "cube":
        target = core.cluster.vectors[number // IDS].state(counter, number % IDS, True)
    else:
        target = core.cluster.cube.state(counter, core.index * IDS + number, True)
    return Signal(site, unit, [target])


FFTS_MODES: dict[int, Route] = {0: _to_all, 1: _to_sibling, 2: _to_other_kind}


def wait_unit(core: AICore, unit: str) -> str:
    """Return the unit that a wait for another core stops: before A5, always the scalar unit."""
    return unit if core.device.machine.is_a5 and unit != ALL else SCALAR


def require_any_id(number: int) -> int:
    """Refuse an id that no core has, and return any other."""
    return require_id("cross-core id", number, IDS * VECTORS_PER_BLOCK)


def own_id(site: Site, core: AICore, number: int, *, intra: bool) -> int:
    """Reduce an id to the bits that a core keeps, with a warning if that changes its meaning."""
    if require_any_id(number) < IDS or (intra and core.kind == "cube"):
        return number
    if not (intra and core.index):  # vector 1 may spell an id as the cube does
        core.device.report(_truncated(site, number))
    return number % IDS


def signal(site: Site, unit: str, core: AICore, number: int, *, intra: bool) -> Signal:
    """Signal the block's cores of the other kind: by an intra-block flag, or in FFTS mode 2."""
    return (_point_to_point if intra else _to_other_kind)(site, unit, core, number)


def take(site: Site, unit: str, core: AICore, number: int, *, intra: bool) -> Wait:
    """Make the kernel's own wait on one of a core's ids."""
    reserve(core, number, "the kernel", site.location, intra=intra)
    return Wait(site, wait_unit(core, unit), core.state(counter, number, intra))


def _truncated(site: Site, number: int) -> Finding:
    message = f"the id {number} counts as {number % IDS} here, where ids run from 0 to {IDS - 1}"
    hint = f"ids above {IDS - 1} are only for A5's intra-block flags between the cube and vector 1"
    return Finding("invalid", "warning", message, (site.location,), hint)
