"""The flags by which one pipe of a core waits for another."""

from npusim.base.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.core.sync import EVENT_IDS, Counter, Signal, Wait
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.sync_operands import require_id


def flag(core: AICore, source: str, target: str, event: int) -> Counter:
    """One of a core's flags; get it with `core.state(flag, source, target, event)`."""
    require_id("event id", event, EVENT_IDS)
    capacity = 1 if core.device.machine["sync.second_set"] == "stall" else None
    name = f"flag {source}->{target} EVENT_ID{event}"
    return Counter("flag", core, (source, target, event), name, capacity=capacity)


def hidden_flag(core: AICore, site: Site, source: str, target: str, event: int) -> Counter:
    """Get a flag for an op's own use, and report it if the kernel is holding that flag."""
    counter = core.state(flag, source, target, event)
    holder = counter.last_set if counter.sets > counter.tickets else None
    if counter.sets != counter.tickets and not (holder and holder.site is site):
        places = [site.location.labelled("uses it inside")]
        places += [holder.site.location.labelled("the kernel's own set")] if holder else []
        message = f"{site.name} uses {counter.name} itself, while the kernel has it in use"
        hint = "move the kernel's flag, or the session's sync id, to an id that is free"
        core.device.report(Finding("event-collision", "error", message, tuple(places), hint))
    return counter


def hand_over(core: AICore, site: Site, source: str, target: str, event: int) -> Ops:
    """Make one pipe's later work follow another's earlier work, with a hidden flag."""
    counter = hidden_flag(core, site, source, target, event)
    yield Signal(site, source, (counter,))
    yield Wait(site, target, counter)
