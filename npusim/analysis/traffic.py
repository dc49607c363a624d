"""Turns the bytes that a timing model counted into rates and shares."""

from collections.abc import Sequence

from npusim.core.load import MemoryLoad
from npusim.core.profile import Traffic
from npusim.core.result import Result


def traffic_of(result: Result, memories: Sequence[MemoryLoad]) -> Traffic | None:
    """Add up the bytes of a run's devices. The shares of time are those of the busiest."""
    read = sum(each.read_bytes for each in memories)
    written = sum(each.written_bytes for each in memories)
    if not read + written:
        return None
    cycles = max(result.running_cycles, (result.drain_cycles or 0) - result.launch_cycles)
    nanoseconds = 1000 * cycles / result.clock_mhz
    traffic = Traffic(read, written, (read + written) / nanoseconds)
    if not memories[0].has_l2:
        return traffic
    in_hbm = sum(each.hbm_bytes for each in memories)
    return traffic._replace(
        l2_bytes=read + written - sum(each.uncached_bytes for each in memories),
        hbm_bytes=round(in_hbm),
        hbm_gb_per_s=in_hbm / nanoseconds,
        l2_hit_rate=1 - sum(each.missed_bytes for each in memories) / read if read else None,
        l2_busy=min(max(each.l2_cycles for each in memories) / cycles, 1),
        hbm_busy=min(max(each.hbm_cycles for each in memories) / cycles, 1),
    )
