"""L2 and HBM, through transfers whose times can be worked out by hand."""

import numpy as np
import pytest

from bench.writer import Function, module
from npusim.core.task import ScalarLoad, Task, copy
from npusim.core.work.aicore import Transfer
from npusim.memory.space import Space
from npusim.memory.window import Window
from tests.pipes.aicore.streams import SITE, new_core, run
from tests.support import load_text

SIZE = 1 << 16
PLAIN = {
    "transfer.gm_ub.latency": 0,
    "transfer.gm_ub.bytes": 64,
    "transfer.gm_ub.first_bytes": 64,
    "gm.core_bytes": 32,
    "gm.bytes": 128,
    "gm.latency": 0,
    "gm.load_cost": 0,
    "gm.start_cycles": 0,
    "gm.short_row_cost": 0,
    "gm.first_touch_cycles": 0,
    "transfer.ub_gm.latency": 0,
    "transfer.ub_gm.bytes": 1024,
    "transfer.ub_gm.first_bytes": 1024,
    "l2.write_bytes": 1024,
    "l2.read_bytes": 256,
    "l2.warm_size": 1,
}
HIT, MISS = SIZE / 64, SIZE / 32


@pytest.fixture
def gm():
    space = Space("gm")
    space.reserve("x", 0, 16 * SIZE)
    space.reserve("y", 16 * SIZE, 16 * SIZE)
    return space


def rows_at(gm, address, length, pitch):
    """SIZE bytes in all."""
    return Window(gm, address, np.dtype(np.uint8), ((SIZE // length, pitch), (length, 1)))


@pytest.fixture
def load(gm):
    def make(piece, target="ub", *, length=SIZE, pitch=SIZE, offset=0, uncached=False):
        source = rows_at(gm, piece * SIZE + offset, length, pitch)
        work = Transfer("gm", target, SIZE, uncached=uncached)
        return Task(SITE, "MTE2", work, copy, [source], [])

    return make


@pytest.fixture
def store(gm):
    def make(piece, *, uncached=False):
        work = Transfer("ub", "gm", SIZE, uncached=uncached)
        return Task(SITE, "MTE2", work, copy, [], [rows_at(gm, piece * SIZE, SIZE, SIZE)])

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


def test_misses_overlap_their_latency_and_hits_have_none(load):
    ops = [load(0), load(1), load(2)]
    assert durations(ops, gm_latency=300) == [MISS + 300] * 3
    assert ops[-1].end - ops[0].start == 3 * MISS + 300
    assert durations([load(0)], gm_latency=300, l2_warm_size=16 * SIZE) == [HIT]


def test_a_busy_hbm_slows_each_core_before_it_is_full(load):
    def last(cores):
        programs = [[load(8 * core + n) for n in range(8)] for core in range(cores)]
        return durations(*programs, gm_load_cost=0.5)[-1]

    # Three cores ask for three quarters of HBM, so none has to queue.
    assert MISS < last(1) < 1.05 * MISS < 1.15 * MISS < last(3) < 1.5 * MISS


def test_each_transfer_costs_hbm_a_start(load):
    programs = [[load(piece)] for piece in range(16)]
    assert max(durations(*programs, gm_start_cycles=10)) == 16 * (SIZE / 128 + 10)


def test_a_short_transfer_does_not_wait_for_all_the_long_ones(gm, load):
    line = Window(gm, 16 * SIZE, np.dtype(np.uint8), ((512, 1),))
    short = Task(SITE, "MTE2", Transfer("gm", "ub", 512), copy, [line], [])
    *long, own = durations(*[[load(piece)] for piece in range(16)], [short])
    assert own < max(long) / 10


@pytest.mark.parametrize(
    ("length", "offset", "factor"),
    [(512, 0, 1), (512, 32, 2), (2048, 2, 1.25), (256, 256, 1), (256, 258, 2)],
)
def test_a_row_pays_for_each_line_that_it_straddles(load, length, offset, factor):
    op = load(0, length=length, pitch=2 * length + length % 512 * 2, offset=offset)
    assert durations([op], l2_warm_size=16 * SIZE) == [HIT * factor]


def test_short_rows_fetch_whole_lines_which_their_neighbours_then_hit(load):
    left, right = (load(0, length=256, pitch=512, offset=offset) for offset in (0, 256))
    assert durations([left, right]) == [2 * MISS, HIT]


def test_an_uncached_read_never_hits_and_evicts_nothing(load):
    ops = [load(0), load(1, uncached=True), load(1, uncached=True), load(0)]
    assert durations(ops, l2_size=SIZE) == [MISS, MISS, MISS, HIT]


def test_writes_go_to_hbm_only_if_the_buffers_exceed_l2(load, store):
    kept, written_back = SIZE / 1024, SIZE / 128
    assert durations([store(0)], l2_size=32 * SIZE) == [kept]
    assert durations([store(0)], l2_size=8 * SIZE) == pytest.approx([0.75 * written_back], 1e-3)
    assert durations([store(0, uncached=True)], l2_size=32 * SIZE)[0] >= written_back


def test_an_input_that_bypasses_l2_leaves_room_for_the_output(load, store):
    def output(uncached):
        return durations([load(16, uncached=uncached), store(0)], l2_size=17 * SIZE)[1]

    assert output(uncached=True) == SIZE / 1024 < output(uncached=False) / 5


def test_cores_take_turns_on_the_same_uncached_lines(load):
    def slowest(pieces):
        programs = [[load(piece, uncached=True)] for piece in pieces]
        return max(durations(*programs, l2_same_line_cycles=100))

    assert (slowest([0, 1, 2]), slowest([0, 0, 0])) == (MISS, MISS + 200)


def test_a_core_waits_once_for_each_buffer(load):
    first, same, other = ops = [load(0), load(1), load(16)]
    durations(ops, gm_first_touch_cycles=1000)
    gaps = first.start - first.issued, same.start - first.end, other.start - same.end
    assert gaps == (1000, 0, 1000)


@pytest.mark.parametrize(("cached", "second"), [(True, 5), (False, 200)])
def test_the_scalar_cache_keeps_a_line(gm, cached, second):
    words = (Window(gm, address, np.dtype(np.int32), ()) for address in (0, 60, 64))
    ops = [ScalarLoad(SITE, word, cached=cached) for word in words]
    for op in ops:
        op.work = Transfer("gm", "scalar", 4)
    found = durations(ops, l2_warm_size=16 * SIZE, scalar_access_cycles=5)
    assert found == pytest.approx([200, second, 200], abs=3)


@pytest.mark.parametrize(
    ("hint", "bypasses"),
    [
        ("", False),
        ("{cache_policy = #pto.load_cache_policy<l2_bypass>}", True),
        ("{l2_hint = #pto.load_l2_hint<not_alloc_keep>}", True),
        ("{l2_hint = #pto.load_l2_hint<normal_last_victim>}", False),
    ],
)
def test_a_hint_on_a_tload_sends_it_to_hbm(hint, bypasses):
    k = Function("load", "vector", x="f32")
    k.op(
        "tload",
        [k.part(k.matrix("x", (8, 128)), (0, 0), (8, 128))],
        k.tile("vec", (8, 128), "f32"),
        hint,
    )
    assert depends_on_hbm(k) == bypasses


@pytest.mark.parametrize(("control", "bypasses"), [(0, False), (2, False), (4, True), (8, False)])
@pytest.mark.parametrize("stores", [False, True])
def test_a_cache_control_sends_a_dma_to_hbm(control, bypasses, stores):
    k, ub, gm = Function("copy", "vector", x="f32"), "!pto.ptr<f32, ub>", "!pto.ptr<f32>"
    zero, one, size, cache = (k.constant(number, "i64").name for number in (0, 1, 4096, control))
    k.line(f"%ub = pto.castptr {zero} : i64 -> {ub}")
    bursts, numbers = f"nburst({one}, {size}, {size})", ", i64" * 5
    if stores:
        k.line(
            f"pto.mte_ub_gm %ub, %x, {size} {bursts} l2_cache_ctl({cache}) : {ub}, {gm}{numbers}"
        )
    else:
        k.line(f"pto.mte_gm_ub %x, %ub, {cache}, {size} {bursts} : {gm}, {ub}{numbers}")
    assert depends_on_hbm(k) == bypasses


def depends_on_hbm(kernel):
    fast, slow = (
        load_text(module("a5", kernel), settings={"gm.bytes": rate})
        .run(np.zeros(1024, np.float32), values=False)
        .cycles
        for rate in (1000, 1)
    )
    return slow > fast
