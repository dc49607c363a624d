"""Counters between cores: FFTS in its three modes, and A5's flags inside a block."""

from collections.abc import Callable

from npusim.core.finding import Finding
from npusim.core.location import Location
from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import Counter, Meeting, Signal, Wait
from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.module import Module
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.sync.operands import ALL, pipe, pipe_or_all, require_id, static_id
from npusim.isa.pto.registry import Definition, OpTable, Step
from npusim.isa.pto.state import VECTORS_PER_BLOCK, AICore, Cluster, Device

ops = OpTable()

IDS = 16
"""For each core. The hardware keeps the low bits of a larger id."""
MAX_COUNT = 15

Route = Callable[[Site, str, AICore, int], Signal]
"""Makes the signal that a core sends on a pipe, given its id."""


def counter(core: AICore, number: int) -> Counter:
    """One of a core's FFTS counters; get it with `core.state(counter, number)`."""
    key, name = ("ffts", number), f"cross-core counter {number}"
    return Counter("cross-core", core, key, name, limit=MAX_COUNT, senders=core.partners)


def _intra_counter(core: AICore, number: int) -> Counter:
    cluster, name = core.cluster, f"intra-block flag {number}"
    sender = cluster.vectors[number // IDS] if core.kind == "cube" else cluster.cube
    return Counter("cross-core", core, ("intra", number), name, limit=MAX_COUNT, senders=[sender])


def pipe_ids(core: AICore) -> dict[int, Location]:
    """The ids on which a core's `tpush` and `tpop` wait, with where each pipe is set up."""
    return {}


def wait_for(site: Site, unit: str, core: AICore, number: int, *, intra: bool = False) -> Wait:
    """A kernel's own wait. Pipes use the intra-block flags on A5, and elsewhere the FFTS ones."""
    on_a5 = core.device.machine["generation"] == "a5"
    awaited = core.state(_intra_counter if intra else counter, number)
    if intra == on_a5 and (owner := core.state(pipe_ids).get(number % IDS)):
        message = f"a pipe waits on {awaited.name} too, so either can take the other's signal"
        hint = "use an id above the pipes', which take two for each direction from flag_base or 0"
        core.device.report(Finding("shared-id", "warning", message, (site.location, owner), hint))
    return Wait(site, wait_unit(core, unit), awaited)


def launch_meeting(device: Device, number: int, *kinds: str) -> Meeting:
    """Where all the launched cores of some kinds meet on an id."""
    return Meeting(device.peers(kinds, range(device.options.blocks)))


def vector_meeting(cluster: Cluster, *purpose: object) -> Meeting:
    """Where a block's vector cores meet."""
    return Meeting(cluster.device.peers(["vector"], [cluster.block]))


def _to_all(site: Site, unit: str, core: AICore, number: int) -> Signal:
    meeting = core.device.state(launch_meeting, number % IDS, core.kind)
    return Signal(site, unit, [core.state(counter, number % IDS)], meeting)


def _to_sibling(site: Site, unit: str, core: AICore, number: int) -> Signal:
    meeting = core.cluster.state(vector_meeting, _to_sibling, number % IDS)
    own = [core.state(counter, number % IDS)]
    return Signal(site, unit, own, meeting if core.kind == "vector" else None)


def _to_other_kind(site: Site, unit: str, core: AICore, number: int) -> Signal:
    cluster, number = core.cluster, number % IDS
    if core.kind == "cube":
        return Signal(site, unit, [each.state(counter, number) for each in core.partners])
    meeting = cluster.state(vector_meeting, _to_other_kind, number)
    return Signal(site, unit, [cluster.cube.state(counter, number)], meeting)


def _point_to_point(site: Site, unit: str, core: AICore, number: int) -> Signal:
    """The cube's ids from 16 on pair with the second vector core's from 0."""
    if core.kind == "cube":
        target = core.cluster.vectors[number // IDS].state(_intra_counter, number % IDS)
    else:
        target = core.cluster.cube.state(_intra_counter, core.index * IDS + number % IDS)
    return Signal(site, unit, [target])


_FFTS_MODES: dict[int, Route] = {0: _to_all, 1: _to_sibling, 2: _to_other_kind}


def wait_unit(core: AICore, unit: str) -> str:
    """Before A5, a wait for another core stops the scalar unit, whichever pipe it names."""
    return unit if core.device.machine["generation"] == "a5" and unit != ALL else SCALAR


def _is_intra_block(device: Device, module: Module, name: str) -> bool:
    """Until August 2026, `sync.set` and `sync.wait` meant intra-block flags on A5."""
    if device.machine["generation"] != "a5" or name.endswith("_cross_block"):
        return False
    if name.endswith("_intra_block"):
        return True
    meaning = device.machine["sync.set_and_wait"]
    if meaning != "infer":
        return meaning == "intra-block"
    uses = [op for op in module.root.walk() if op.name.startswith("pto.sync.")]
    ids = [word for op in uses for word in op.literals if isinstance(word, int)]
    return max(ids, default=0) >= IDS and not any("ffts_mode" in op.attributes for op in uses)


def _issue(out: Emitter, node: Node, make: Callable[[AICore, int, bool], Op]) -> None:
    """Translate to `make(core, id, whether the id is an intra-block flag's)`."""

    def checked(number: int) -> int:
        return require_id("cross-core id", number, IDS * VECTORS_PER_BLOCK)

    static, module = checked(static_id(node, 1)), out.translator.module

    def step(core: AICore, number: int = static) -> Op:
        return make(core, checked(number), core.device.state(_is_intra_block, module, node.name))

    out.translate(node, Definition("issue", lambda _: step, explicit_sync=False))


@ops.inline("pto.sync.set", "pto.set_cross_block", "pto.set_intra_block")
def set_(out: Emitter, node: Node) -> None:
    unit = pipe(node)
    route = node.choice("ffts_mode", _FFTS_MODES, 0 if node.name == "pto.set_cross_block" else 2)

    def make(core: AICore, number: int, intra: bool) -> Op:
        return (_point_to_point if intra else route)(node.site, unit, core, number)

    _issue(out, node, make)


@ops.inline("pto.sync.wait", "pto.wait_cross_block", "pto.wait_intra_block")
def wait(out: Emitter, node: Node) -> None:
    node.ignore("ffts_mode")
    unit = pipe_or_all(node)

    def make(core: AICore, number: int, intra: bool) -> Op:
        if not (intra and core.kind == "cube"):
            number %= IDS
        return wait_for(node.site, unit, core, number, intra=intra)

    _issue(out, node, make)


@ops.value("pto.set_ffts")
def set_ffts(node: Node) -> Step:
    """The counters here need no address."""
    return lambda core, address: None
