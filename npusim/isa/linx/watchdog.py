"""Tells an endless loop from a long run, without waiting for the step limit."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from npusim.base.errors import LimitError

MAX_STEPS = 200_000_000
MAX_TIMED_STEPS = 50_000_000
"""A scalar block costs the host ten times as much when it goes through the ROB."""
MAX_IDLE_TILE_BLOCKS = 50_000
"""Tile blocks in a row, none of which names an address for the first time."""

MEMORY = 1 << 32
"""In a set of registers, this stands for all of memory."""
HINT = "it may be in an endless loop; if not, raise --max-steps"


class Flow(NamedTuple):
    """How a block hands over. Register sets are masks."""

    successors: tuple[int, ...] | None
    """None if the code does not say, or if the block may end the program."""
    steering: int = 0
    """What the choice among them is computed from."""
    writes: int = 0
    link: int | None = None
    """For a call, where the callee comes back to."""
    returns: bool = False


def has_no_way_out(flows: Mapping[int, Flow], alone: bool) -> bool:
    """Whether a PE that has run each of these blocks, and is back at one, can never leave them.

    A branch to the outside stays untaken if nothing writes what its condition is computed from.
    """
    written = 0 if alone else MEMORY
    for flow in flows.values():
        written |= flow.writes

    def stays(flow: Flow) -> bool:
        if flow.successors is None:
            return flow.returns and has_caller
        settled = not flow.steering & written
        return settled or all(successor in flows for successor in flow.successors)

    has_caller = _has_caller_that_never_returns(flows)
    return all(map(stays, flows.values()))


def _has_caller_that_never_returns(flows: Mapping[int, Flow]) -> bool:
    """If so, every return among these blocks is from its callees, and comes back to them."""
    links = {flow.link for flow in flows.values() if flow.link is not None}
    if not links <= flows.keys():
        return False
    earlier = defaultdict(list)
    for pc, flow in flows.items():
        for successor in (flow.successors or ()) if flow.link is None else (flow.link,):
            earlier[successor].append(pc)
    returning = [pc for pc, flow in flows.items() if flow.returns]
    for pc in returning:  # which grows
        returning += earlier.pop(pc, ())
    return bool(links.difference(returning))


class IdleTiles:
    """Counts the tile blocks since a PE last moved on to other data."""

    def __init__(self) -> None:
        self._places: set[int] = set()
        self._idle = 0

    def count(self, addresses: tuple[int, ...]) -> None:
        """Count a block, with the registers that say where in memory it works."""
        place = hash(addresses)
        self._idle = self._idle + 1 if place in self._places else 0
        self._places.add(place)
        if self._idle > MAX_IDLE_TILE_BLOCKS:
            message = f"the last {MAX_IDLE_TILE_BLOCKS:,} tile blocks have reached no new address"
            raise LimitError(message, hint=HINT)
