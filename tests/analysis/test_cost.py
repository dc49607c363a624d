"""The checks cost no more than the job. Work is counted rather than timed."""

import cProfile
import gc
import weakref
from functools import partial

import numpy as np
import pytest

import npusim
from npusim.analysis.sanitize import op_access
from npusim.core.observer import Observer
from tests.pto.sync.kernels import Sketch
from tests.sdma import kernels as sdma
from tests.support import load_text

COLUMNS = """%wide = pto.make_tensor_view %y, shape = [%c8, %c16384], strides = [%c16384, %c1] : !whole
    fill a\nflag V MTE3
    %blocks_i64 = pto.get_block_num
    %blocks = arith.index_cast %blocks_i64 : i64 to index
    scf.for %i = %block to %c400 step %blocks {
    %column = arith.muli %i, %c32 : index
    %strip = pto.partition_view %wide, offsets = [%c0, %column], sizes = [%c8, %c32] : !whole -> !part
    pto.tstore ins(%a : !tile) outs(%strip : !part)
    }"""


BARRIER = """scf.for %peer = %c0 to %ranks step %c1 {
    %entry = arith.addi %c4, %peer : index
    %address = pto.load_scalar %peers[%entry] : !p64 -> i64
    %theirs = pto.castptr %address : i64 -> !p32
    %there = pto.make_tensor_view %theirs, shape = [%c1], strides = [%c1] : !pto.tensor_view<1xi32>
    pto.comm.tnotify(%there, %i1 : !pto.tensor_view<1xi32>, i32) {notifyOp = #pto<notify_op atomic_add>}
    }
    %here = pto.make_tensor_view %word, shape = [%c1], strides = [%c1] : !pto.tensor_view<1xi32>
    %all = arith.index_cast %ranks : index to i32
    pto.comm.twait(%here, %all : !pto.tensor_view<1xi32>, i32) {cmp = #pto<wait_cmp ge>}"""
ON_ONE_WORD = """%here = pto.make_tensor_view %word, shape = [%c1], strides = [%c1] : !pto.tensor_view<1xi32>
    scf.for %round = %c1 to %c7 step %c1 {
    pto.comm.tnotify(%here, %i1 : !pto.tensor_view<1xi32>, i32) {notifyOp = #pto<notify_op atomic_add>}
    %total = arith.muli %round, %ranks : index
    %all = arith.index_cast %total : index to i32
    pto.comm.twait(%here, %all : !pto.tensor_view<1xi32>, i32) {cmp = #pto<wait_cmp ge>}
    }"""
RACING = {"sanitize": True, "sync": "explicit", "check": False}


class AtTheEnd(Observer):
    """Takes a measure while the sanitizer still holds all that it has kept."""

    def __init__(self, measure):
        self.measure, self.buffers = measure, weakref.WeakSet()

    def started(self, op):
        self.buffers.update(each.space for each in op.footprint() if each.space.on_chip)

    def conclude(self, result):
        gc.collect()
        self.value = self.measure(self)


def checked(body, measure=None, **options):
    sketch, end = Sketch(body), AtTheEnd(measure or (lambda _: None))
    sketch.y = np.zeros((8, 16384), np.float32)
    assert not sketch.problems(observers=[end], **options)
    return end.value


@pytest.mark.parametrize("sync", ["flag MTE3 MTE2", "hard aiv_only"])
def test_a_loop_that_runs_ten_times_longer_keeps_no_more(sync):
    def objects(trips):
        body = f"""repeat {trips} {{
            %even = arith.muli %i, %c2 : index\n%own = arith.addi %even, %block : index
            load a y %own\nflag MTE2 MTE3\nstore a y %own\n{sync}\n}}"""
        return checked(body, lambda _: len(gc.get_objects()), blocks=2)

    for _ in range(5):  # until the caches of functions hold none of an earlier test's
        objects(2)
    assert objects(200) - objects(20) < 100


def test_the_buffers_of_blocks_that_have_ended_are_let_go():
    body = "fill a\nflag V MTE3\nstore a y %block"
    assert checked(body, lambda end: len(end.buffers), blocks=40, settings={"cores": 1}) <= 2


@pytest.mark.parametrize("blocks", [4, 400])
def test_columns_are_not_each_compared_with_all_the_others(blocks, monkeypatch):
    compared, overlap = [], op_access.overlap
    monkeypatch.setattr("npusim.analysis.sanitize.history._LONG_SEARCH", 20)
    monkeypatch.setattr(op_access, "overlap", lambda *pair: compared.append(1) or overlap(*pair))
    checked(COLUMNS, blocks=blocks)
    assert len(compared) < 400


def calls(work):
    """Count the function calls of some work, which unlike its time do not vary."""
    profile = cProfile.Profile()
    profile.runcall(work)
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize(
    "body", ["peek v %c0\npoke %c0 1", "load a y 0\nflag MTE2 MTE3\naccumulate a y 0"]
)
def test_a_block_of_a_crowd_on_one_word_costs_little_more_than_one_of_a_few(body):
    few, many = (calls(partial(Sketch(body).problems, blocks=blocks)) for blocks in (20, 200))
    assert many < 15 * few


def test_racing_lines_are_not_each_compared_with_all_the_others():
    sketches = (Sketch("load a y 0\nadd a a a\nstore a y 0\n" * lines) for lines in (20, 100))
    few, many = (calls(partial(s.load().run, *s.args, **RACING)) for s in sketches)
    assert many < 6 * few


def test_a_barrier_of_ranks_costs_as_its_signals_do():
    text = sdma.kernel("%word: !p32, %peers: !p64, %ranks: index", BARRIER)

    def per_signal(ranks):
        args = npusim.Window(np.zeros((ranks, 1), np.int32)), npusim.PeerTable(), ranks
        return calls(partial(load_text(text, "a3").run, *args, sanitize=True)) / ranks**2

    assert per_signal(32) < 1.1 * per_signal(12)


def test_ranks_that_meet_on_one_word_do_not_each_join_the_clocks_of_all():
    text = sdma.kernel("%word: !p32, %ranks: index", ON_ONE_WORD)

    def per_rank(ranks):
        word = npusim.Window(np.zeros((ranks, 1), np.int32)).on(0)
        return calls(partial(load_text(text, "a3").run, word, ranks, sanitize=True)) / ranks

    per_rank(2)  # imports and caches
    assert per_rank(64) < 2 * per_rank(16)
