"""The flags by which one pipe of a core waits for another."""

from npusim.core.sync import EVENT_IDS, Counter
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.sync_operands import require_id


def flag(core: AICore, source: str, target: str, event: int) -> Counter:
    """One of a core's flags; get it with `core.state(flag, source, target, event)`."""
    require_id("event id", event, EVENT_IDS)
    capacity = 1 if core.device.machine["sync.second_set"] == "stall" else None
    name = f"flag {source}->{target} EVENT_ID{event}"
    return Counter("flag", core, (source, target, event), name, capacity=capacity)
