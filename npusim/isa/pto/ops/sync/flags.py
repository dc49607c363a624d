"""Flags between two pipes of one core."""

from npusim.base.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import Op, Site
from npusim.core.sync import EVENT_IDS, Counter, Signal, Wait
from npusim.isa.pto.hardware.flags import flag
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import pipe, require_id, static_id
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True, outside_vecscope=True, idempotent=True, repeatable=True)


@ops.issue("pto.set_flag", "pto.set_flag_dyn", "pto.record_event")
def set_flag(node: Node) -> Step:
    site, source, target, static = node.site, pipe(node, 0), pipe(node, 1), _static_event(node)

    def step(core: AICore, event: int = static) -> Op:
        counter = core.state(flag, source, target, event)
        if counter.sets > counter.tickets:
            _note_second_set(core, counter, site)
        return Signal(site, source, (counter,))

    return step


@ops.issue("pto.wait_flag", "pto.wait_flag_dyn", "pto.wait_event")
def wait_flag(node: Node) -> Step:
    site, source, target, static = node.site, pipe(node, 0), pipe(node, 1), _static_event(node)

    def step(core: AICore, event: int = static) -> Op:
        return Wait(site, target, core.state(flag, source, target, event))

    return step


def _doubled(core: AICore) -> list[Counter]:
    """Make the list of a core's flags that have been set twice."""
    return []


def _note_second_set(core: AICore, counter: Counter, site: Site) -> None:
    """Warn of a flag's first double set, unless the sanitizer is there to call it an error.

    The spare set makes every later one look doubled too.
    """
    if counter in core.state(_doubled) or counter.last_set is None:
        return
    core.state(_doubled).append(counter)
    if core.device.options.sanitize:
        return
    message = (
        f"{counter.name} is set twice with no wait between, so the card can hang, "
        "or end a later wait too early"
    )
    places = site.location.labelled("set again"), counter.last_set.site.location.labelled("set")
    hint = "wait for it between the two sets, or use another event id; --sanitize shows what races"
    core.device.report(Finding("invalid", "warning", message, places, hint))


def held_sets(core: AICore) -> Ops:
    """Put each second set that no wait has made room for back on its pipe, ahead of a barrier.

    Under `sync.second_set = hold` such a set has not ended, and the waits that could end it come
    after the barrier. So the core hangs, as the Ascend C manual says.
    """
    for counter in core.state(_doubled):
        spare = counter.last_set
        holds = core.device.options.timed and core.device.machine["sync.second_set"] == "hold"
        if holds and spare and counter.sets > counter.tickets + 1:
            counter.capacity = 1
            yield Signal(spare.site, spare.unit, (counter,))


def _static_event(node: Node) -> int:
    return require_id("event id", static_id(node, 2), EVENT_IDS)
