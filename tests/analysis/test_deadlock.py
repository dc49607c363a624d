"""A hang is reported at its root."""

import pytest

from tests.analysis.kernels import SPIN
from tests.pto.sync.kernels import Sketch, lines, sections
from tests.support import both_modes


def hang(body, target="a5", **options):
    sketch = Sketch(body, target)
    result = sketch.run(**{"timing": True} | options)
    assert result.status == "deadlock"
    (finding,) = [each for each in result.findings if each.kind == "deadlock"]
    return sketch, finding


@pytest.mark.parametrize("stray", ["set MTE2 V 1", "set V MTE2 0", "set MTE3 V 0"])
def test_the_nearest_miss_is_named_and_the_queue_behind_is_not(stray):
    body = f"{stray}  // stray\nwait MTE2 V 0  // root\nflag V MTE3\nbarrier ALL"
    sketch, finding = hang(body)
    assert lines(finding) == sketch.marked("root", "stray")
    assert "0 sets and 0 waits" in finding.message
    assert {row[1] for row in finding.tables[0].rows} == {"S", "V", "MTE3"}


def test_a_long_loop_that_fills_the_queues_names_its_iteration():
    body = "repeat 3 {\nset MTE2 V 0\nwait MTE2 V 0\n}\nrepeat 2000 {\nwait MTE2 V 0  // root\nfill a\n}"
    sketch, finding = hang(body)
    assert lines(finding)[0] == sketch.marked("root")[0]
    assert "3 sets and 3 waits" in finding.message
    assert "iteration 0" in finding.locations[0].label


def test_a_flag_that_is_not_primed():
    body = "repeat 2 {\nwait V MTE2 0  // root\nflag MTE2 V\nset V MTE2 0  // set\n}"
    sketch, finding = hang(body)
    assert lines(finding)[:2] == sketch.marked("root", "set")
    assert "before the loop" in finding.hint


@pytest.mark.parametrize("wrong", [0, 2])
def test_a_double_buffer_that_is_primed_with_the_wrong_id(wrong):
    half = "wait V MTE2 {0}  // half {0}\nflag MTE2 V\nset V MTE2 {0}\n"
    body = f"set V MTE2 0\nset V MTE2 {wrong}  // stray\nrepeat 2 {{\n{half.format(0)}{half.format(1)}}}"
    sketch, finding = hang(body + "\nwait V MTE2 0\nwait V MTE2 1")
    assert lines(finding)[:2] == sketch.marked("half 1", "stray")


@pytest.mark.parametrize("settings", [None, {"sync.second_set": "stall"}])
@pytest.mark.parametrize("pause", ["", "flag V S"])
def test_a_second_set_before_a_barrier(settings, pause):
    body = f"set V MTE2 0  // one\nset V MTE2 0  // two\n{pause}\nbarrier ALL\nwait V MTE2 0\nwait V MTE2 0"
    sketch, finding = hang(body, settings=settings)
    assert set(lines(finding)) == set(sketch.marked("two", "one"))


def test_a_buffer_id_names_its_holder():
    sketch, finding = hang("get MTE2 3  // holder\nget V 3  // root\nrls V 3")
    assert lines(finding) == sketch.marked("root", "holder")


def test_identical_cores_are_folded():
    _, finding = hang("wait MTE2 V 0", blocks=6)
    assert "5 other cores" in finding.message
    assert [row[0] for row in finding.tables[0].rows] == ["block 0 vector 0 and 5 more"]
    assert finding.graph[0].awaited == "nobody"


@both_modes
@pytest.mark.parametrize("target", ["a3", "a5"])
def test_cores_that_wait_for_each_other(target, mode):
    cube = "pto.sync.wait <PIPE_FIX>, 1  // cube\npto.sync.set <PIPE_FIX>, 0"
    vector = "pto.sync.wait <PIPE_V>, 0  // vector\npto.sync.set <PIPE_V>, 1"
    sketch, finding = hang(sections(cube, vector), target, **{"timing": False} | mode)
    assert sorted(lines(finding)) == sketch.marked("cube", "vector")
    assert "wait for each other" in finding.hint


def test_a_core_that_only_waits_for_a_stuck_one_is_not_the_root():
    vector = "wait MTE2 V 0  // root\npto.sync.set <PIPE_V>, 1"
    sketch, finding = hang(sections("pto.sync.wait <PIPE_FIX>, 1", vector))
    assert lines(finding) == sketch.marked("root")


@both_modes
def test_the_cube_needs_both_vector_cores(mode):
    vector = "scf.if %first_sub {\npto.sync.set <PIPE_V>, 1\n}"
    _, finding = hang(sections("pto.sync.wait <PIPE_FIX>, 1", vector), **{"timing": False} | mode)
    assert "1 arrived (block 0 vector 0), but block 0 vector 1 has reached" in finding.message


@both_modes
def test_a_cross_core_id_that_is_off_by_one(mode):
    body = sections("pto.sync.set <PIPE_FIX>, 2  // stray", "pto.sync.wait <PIPE_V>, 1  // root")
    sketch, finding = hang(body, **{"timing": False} | mode)
    assert lines(finding) == sketch.marked("root", "stray")


@both_modes
@pytest.mark.parametrize("form", ["hard", "soft"])
def test_syncall_says_who_is_missing(form, mode):
    options = {"timing": False} | mode
    _, finding = hang(f"scf.if %first_block {{\n{form} aiv_only\n}}", blocks=2, **options)
    assert "1 arrived (block 0 vector 0), but block 1 vector 0 has reached" in finding.message
    _, finding = hang(f"{form} mix", **options)
    assert "block 0 cube does not run in this launch" in finding.message
    _, finding = hang(f"{form} aiv_only", blocks=5, settings={"cores": 2}, **options)
    assert "1 block of 5 cannot start" in finding.message
    assert "at most 4 blocks" in finding.hint


@both_modes
def test_a_poll_that_nobody_answers(mode):
    sketch, finding = hang(SPIN, **{"timing": False} | mode)
    assert lines(finding) == sketch.marked("spin") + sketch.marked("read")
    assert "a write to %words" in finding.message


def test_a_poll_whose_writer_is_stuck_is_not_the_root():
    body = f"scf.if %first_block {{\n{SPIN}\n}} else {{\nwait V S 0  // root\npoke %c0 1\n}}"
    sketch, finding = hang(body, blocks=2)
    assert lines(finding) == sketch.marked("root")


COPY = "load c y 0  // copy\nflag MTE2 S"
TEST = """%got = pto.tgetval ins(%c, %c0 : !tile, index) outs : f32
    %clear = arith.cmpf one, %got, %one : f32
    scf.condition(%clear)"""
DMA_SPINS = {
    "copy first": f"scf.while : () -> () {{  // spin\n{COPY}\n{TEST}\n}} do {{\nscf.yield\n}}",
    "test first": f"scf.while : () -> () {{  // spin\n{TEST}\n}} do {{\n{COPY}\nscf.yield\n}}",
}
each_dma_spin = pytest.mark.parametrize("spin", DMA_SPINS.values(), ids=DMA_SPINS)


@both_modes
@each_dma_spin
def test_a_poll_by_dma_that_nobody_answers(spin, mode):
    sketch, finding = hang(spin, **{"timing": False} | mode)
    assert lines(finding) == sketch.marked("spin", "copy")
    assert "a write to %y" in finding.message


@pytest.mark.parametrize("mode", [{}, {"timing": True}, {"sanitize": True}])
@each_dma_spin
def test_a_poll_by_dma_orders_what_follows_it(spin, mode):
    def run(wait):
        produce = (
            "load a x 5\nflag MTE2 MTE3\nstore a y 1\nbarrier ALL\nfill b\nflag V MTE3\nstore b y 0"
        )
        consume = f"{wait}\nload a y 1\nflag MTE2 MTE3\nstore a y 2"
        sketch = Sketch(f"scf.if %first_block {{\n{consume}\n}} else {{\n{produce}\n}}")
        errors = sketch.run(blocks=2, **mode).errors
        return [each.kind for each in errors], (sketch.y[2] == sketch.x[5]).all()

    assert run(spin) == ([], True)
    assert run("") == (["race"] * ("sanitize" in mode), False)
