"""Counters between cores: FFTS in its three modes, and A5's flags inside a block."""

from collections.abc import Callable

from npusim.base.finding import Finding
from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import Counter, Meeting, Signal, Wait
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore, Cluster, Device
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import ALL, pipe, pipe_or_all, require_id, static_id
from npusim.isa.pto.ops.sync.core_ids import IDS, id_name, reserve
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import Definition, OpTable, Step

ops = OpTable()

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


_FFTS_MODES: dict[int, Route] = {0: _to_all, 1: _to_sibling, 2: _to_other_kind}


def wait_unit(core: AICore, unit: str) -> str:
    """Return the unit that a wait for another core stops: before A5, always the scalar unit."""
    return unit if core.device.machine.is_a5 and unit != ALL else SCALAR


def _is_intra_block(device: Device, module: Module, name: str) -> bool:
    """Whether an op means intra-block flags, as A5's `sync.set` did until August 2026."""
    if not device.machine.is_a5 or name.endswith("_cross_block"):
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
        intra = core.device.state(_is_intra_block, module, node.name)
        if checked(number) >= IDS and not (intra and core.kind == "cube"):
            if not (intra and core.index):  # vector 1 may spell an id as the cube does
                core.device.report(_truncated(node.site, number))
            number %= IDS
        return make(core, number, intra)

    out.translate(node, Definition("issue", lambda _: step, node.facts))


def _truncated(site: Site, number: int) -> Finding:
    message = f"the id {number} counts as {number % IDS} here, where ids run from 0 to {IDS - 1}"
    hint = f"ids above {IDS - 1} are only for A5's intra-block flags between the cube and vector 1"
    return Finding("invalid", "warning", message, (site.location,), hint)


@ops.inline("pto.sync.set", "pto.set_cross_block", "pto.set_intra_block", outside_vecscope=True)
def set_(out: Emitter, node: Node) -> None:
    unit = pipe(node)
    route = node.choice("ffts_mode", _FFTS_MODES, 0 if node.name == "pto.set_cross_block" else 2)

    def make(core: AICore, number: int, intra: bool) -> Op:
        if intra:
            return _point_to_point(node.site, unit, core, number)
        if unit == SCALAR:
            message = f"{node.name} names PIPE_S, which cannot set a cross-core counter"
            hint = "name the pipe whose work the other core needs, after a flag from S if need be"
            core.device.report(Finding("invalid", "warning", message, (node.site.location,), hint))
        return route(node.site, unit, core, number)

    _issue(out, node, make)


@ops.inline("pto.sync.wait", "pto.wait_cross_block", "pto.wait_intra_block", outside_vecscope=True)
def wait(out: Emitter, node: Node) -> None:
    node.ignore("ffts_mode")
    unit = pipe_or_all(node)

    def make(core: AICore, number: int, intra: bool) -> Op:
        reserve(core, number, "the kernel", node.site.location, intra=intra)
        return Wait(node.site, wait_unit(core, unit), core.state(counter, number, intra))

    _issue(out, node, make)


@ops.value("pto.set_ffts")
def set_ffts(node: Node) -> Step:
    """`pto.set_ffts` does nothing, since the simulated counters need no address."""
    return lambda core, address: None
