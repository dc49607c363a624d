import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npusim.integrations.pypto.dependencies import Dependencies, overlap
from npusim.integrations.pypto.requests import Operand, Submission
from npusim.integrations.pypto.tensors import Buffer, View
from npusim.isa.numerics.formats import I32

CELLS = np.arange(48, dtype=np.int32).reshape(2, 4, 6)
BUFFER = Buffer("cells", I32, CELLS.reshape(-1))


def view_of(part, tracked=True):
    return View(BUFFER, int(part.flat[0]), part.shape, tuple(s // 4 for s in part.strides), tracked)


@st.composite
def parts(draw, *, any_layout):
    whole = CELLS
    if any_layout:
        whole = draw(st.sampled_from([CELLS, CELLS.T, CELLS.reshape(8, 6), CELLS[:, :, ::2]]))
    starts = [draw(st.integers(0, size - 1)) for size in whole.shape]
    stops = [draw(st.integers(a + 1, size)) for a, size in zip(starts, whole.shape, strict=True)]
    return whole[tuple(map(slice, starts, stops))]


def by_elements(reader, written):
    mine, theirs = set(reader.flat), set(written.flat)
    return "covers" if theirs <= mine else "some" if mine & theirs else "none"


@given(parts(any_layout=False), parts(any_layout=False))
def test_boxes_of_one_layout_are_judged_exactly(reader, written):
    assert overlap(view_of(reader), view_of(written)) == by_elements(reader, written)


@given(parts(any_layout=True), parts(any_layout=True))
def test_other_views_never_lose_a_dependency(reader, written):
    assert overlap(view_of(reader), view_of(written)) in ("some", by_elements(reader, written))


def task(role, part=CELLS, *, manual=False, after=(), tracked=True):
    operands = [Operand(role, view_of(part, tracked))]
    return Submission((-1, 0, -1), 1, False, manual, False, operands, [], list(after), None)


def graph(*tasks):
    dependencies = Dependencies()
    return [dependencies.add(number, each) for number, each in enumerate(tasks)]


def test_a_reader_follows_the_writers_that_it_overlaps():
    left, right = CELLS[..., :3], CELLS[..., 3:]
    tasks = task("out", left), task("out", right), task("in", right), task("in")
    assert graph(*tasks) == [[], [], [1], [0, 1]]


def test_nothing_follows_a_reader_and_an_output_follows_nothing():
    assert graph(task("in"), task("inout"), task("out"), task("in")) == [[], [], [], [1, 2]]


def test_an_update_stands_for_the_writers_that_it_covers():
    tasks = task("out", CELLS[:1]), task("inout"), task("inout", CELLS[1:]), task("in")
    assert graph(*tasks) == [[], [0], [1], [1, 2]]


def test_a_manual_scope_neither_reads_nor_writes_the_map():
    tasks = task("out"), task("inout", manual=True), task("in", manual=True, after=[1]), task("in")
    assert graph(*tasks) == [[], [], [1], [0]]


def test_an_untracked_tensor_still_follows_its_creator():
    tasks = task("new"), task("out"), task("untracked"), task("inout", tracked=False), task("in")
    assert graph(*tasks) == [[], [0], [0], [0], [0, 1]]


def test_the_orchestration_writes_after_the_writers_and_their_followers():
    dependencies = Dependencies()
    for number, each in enumerate([task("in"), task("out"), task("in")]):
        dependencies.add(number, each)
    assert dependencies.before_access(view_of(CELLS), writes=False) == [1]
    assert dependencies.before_access(view_of(CELLS), writes=True) == [1, 2]
