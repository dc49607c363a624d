"""The ROB settles times at dispatch. This checks it against a loop that steps every cycle."""

from dataclasses import dataclass, field

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.pipes.linx import blocks

WIDTH, COMMIT_WIDTH = 4, 2
LATENCY = {"load": 7, "add": 3, "scalar": 1}


@dataclass
class Item:
    kind: str
    cycles: int
    instructions: int
    distances: list
    last_use: bool
    reads: int
    writes: int
    needs: list = field(default_factory=list)
    frees: int = 0
    live: bool = True
    served: int = 0
    decoded: int = 0
    start: int | None = None
    end: int | None = None
    issued: int | None = None

    @property
    def tiles(self):
        return self.cycles if self.kind != "scalar" else 0

    def block(self):
        common = {"instructions": self.instructions, "reads": self.reads}
        if self.kind == "scalar":
            return blocks.scalar(writes=self.writes, **common)
        size = 128 * self.cycles
        if self.kind == "load":
            return blocks.load(rows=self.cycles, size=size, **common)
        names = [f"t#{distance}{'!' * self.last_use}" for distance in self.distances]
        return blocks.add(*names, size=size, **common)


def link(items):
    """Work out, in program order, what each item needs and how much room its commit frees."""
    hand, writers = [], {}
    for item in items:
        item.needs = [writers[bit] for bit in (1, 2, 4) if item.reads & bit and bit in writers]
        if item.kind == "scalar":
            writers |= {bit: item for bit in (1, 2, 4) if item.writes & bit}
            continue
        distances = item.distances if item.kind == "add" else []
        sources = [hand[-distance] for distance in distances if distance <= len(hand)]
        item.needs += sources
        hand.append(item)
        for tile in (sources if item.last_use else []) + hand[:-16]:
            item.frees += tile.tiles * tile.live
            tile.live = False


def serve(rob, now):
    """One cycle of the engines: each takes its oldest ready block. Returns whether any had one."""
    taken = set()
    for item in rob:
        ready = all(need.end is not None and need.end <= now for need in item.needs)
        if item.end is not None or item.issued > now or not ready or item.kind in taken:
            continue
        item.start = now if item.start is None else item.start
        if item.kind == "scalar":
            item.end = now + LATENCY["scalar"]
            continue
        taken.add(item.kind)
        item.served += 1
        if item.served == item.cycles:
            item.end = now + 1 + LATENCY[item.kind]
    return bool(taken)


def reference(items, depth, queue_depth, room):
    """The cycle of the last commit, or None if the machine stops for good."""
    link(items)
    waiting, rob, now, idle = list(items), [], 0, 0
    while idle < 100:
        idle = 0 if serve(rob, now) else idle + 1
        for _ in range(COMMIT_WIDTH):
            if rob and rob[0].end is not None and rob[0].end <= now:
                room += rob.pop(0).frees
        if not waiting and not rob:
            return now
        for _ in range(WIDTH):
            if not waiting:
                break
            item = waiting[0]
            if item.decoded == 0:
                queued = sum(each.kind == item.kind and each.start is None for each in rob)
                queue_full = item.kind != "scalar" and queued >= queue_depth
                if len(rob) >= depth or queue_full or item.tiles > room:
                    break
                room -= item.tiles
            item.decoded, idle = item.decoded + 1, 0
            if item.decoded == item.instructions:
                item.issued = now + 1
                rob.append(waiting.pop(0))
        now += 1
    return None


ITEMS = st.builds(
    Item,
    kind=st.sampled_from(list(LATENCY)),
    cycles=st.integers(1, 9),
    instructions=st.integers(1, 7),
    distances=st.lists(st.integers(1, 4), max_size=2),
    last_use=st.booleans(),
    reads=st.integers(0, 7),
    writes=st.integers(0, 7),
)


@settings(max_examples=150)
@given(
    items=st.lists(ITEMS, min_size=6, max_size=30),
    depth=st.integers(1, 12),
    queue_depth=st.integers(1, 4),
    room=st.sampled_from([20, 40, 80, 1000]),
)
def test_every_block_has_the_times_of_a_cycle_by_cycle_machine(items, depth, queue_depth, room):
    result = blocks.run(
        [item.block() for item in items],
        rob__depth=depth,
        rob__commit_width=COMMIT_WIDTH,
        tlsu__queue_depth=queue_depth,
        vector__queue_depth=queue_depth,
        tlsu__load_latency=LATENCY["load"],
        vector__sweep_latency=LATENCY["add"],
        tiles__bytes=128 * room,
    )
    finish = reference(items, depth, queue_depth, room)
    got = [(span.issued, span.start, span.end) for span in result.timeline]
    assert got == [(item.issued, item.start, item.end) for item in items if item.end is not None]
    assert result.status == ("deadlock" if finish is None else "ok")
    assert finish is None or result.cycles == finish
