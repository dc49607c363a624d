"""L2 and HBM, through transfers whose times can be worked out by hand."""

import numpy as np
import pytest

from npusim.core.task import Task, copy
from npusim.core.work.aicore import Transfer
from npusim.memory.space import Space
from npusim.memory.window import Window
from tests.pipes.aicore.streams import SITE, new_core, run

SIZE = 1 << 16
PLAIN = {
    "transfer.gm_ub.latency": 0,
    "transfer.gm_ub.bytes": 64,
    "transfer.gm_ub.first_bytes": 64,
    "gm.core_bytes": 32,
    "gm.bytes": 128,
    "l2.read_bytes": 256,
    "l2.warm_size": 1,
}
HIT, MISS = SIZE / 64, SIZE / 32


@pytest.fixture
def load():
    gm = Space("gm")
    gm.reserve("x", 0, 16 * SIZE)

    def make(piece, target="ub"):
        source = Window(gm, piece * SIZE, np.dtype(np.uint8), ((SIZE, 1),))
        return Task(SITE, "MTE2", Transfer("gm", target, SIZE), copy, [source], [])

    return make


def durations(*programs, **settings):
    figures = PLAIN | {key.replace("_", ".", 1): value for key, value in settings.items()}
    run({new_core(n): ops for n, ops in enumerate(programs)}, settings=figures, values=False)
    return [op.end - op.start for ops in programs for op in ops]


def test_a_second_read_hits(load):
    assert durations([load(0), load(0), load(1)]) == [MISS, HIT, MISS]


def test_a_small_buffer_starts_in_l2(load):
    assert durations([load(0)], l2_warm_size=16 * SIZE) == [HIT]


def test_the_oldest_lines_leave_first_however_recently_they_were_used(load):
    pieces = [0, 1, 0, 2, 1, 0]
    found = durations([load(piece) for piece in pieces], l2_size=2 * SIZE)
    assert found == [MISS, MISS, HIT, MISS, HIT, MISS]


def test_a_prefetch_warms_l2(load):
    assert durations([load(3, "l2"), load(3)])[1] == HIT


def test_misses_share_hbm(load):
    assert max(durations(*[[load(piece)] for piece in range(16)])) == 16 * SIZE / 128


def test_hits_share_l2(load):
    found = durations(*[[load(0)] for _ in range(16)], l2_warm_size=16 * SIZE)
    assert (min(found), max(found)) == (HIT, 16 * SIZE / 256)


def test_a_line_on_its_way_is_fetched_once_and_waited_for(load):
    assert durations(*[[load(0)] for _ in range(6)]) == [MISS] * 6
