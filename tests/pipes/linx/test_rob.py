"""Ordering, sharing and accounting, on hand-built block streams."""

import gc

import pytest

from npusim.core.block import Block
from npusim.core.op import Site
from npusim.core.sync import Poll
from tests.pipes.linx.blocks import add, load, matmul, run, scalar, store


def test_a_load_waits_for_an_older_store_to_the_same_bytes_only():
    _, written, same, elsewhere = run([add(), store(0), load(512), load(4096)]).timeline
    assert same.start == written.end
    assert elsewhere.start < written.start


def test_columns_of_one_matrix_do_not_wait_for_each_other():
    shape = {"rows": 8, "row_bytes": 256, "stride": 1024}
    program = [add(), store(0, **shape), load(256, **shape), load(1023, **shape)]
    _, written, beside, wrapped = run(program).timeline
    assert beside.start < written.end <= wrapped.start


def test_scalar_and_tile_accesses_are_ordered_both_ways():
    program = [
        add(),
        store(0),
        scalar(loads=1, loaded=(8, 16)),
        load(4096),
        scalar(stored=(4096, 4100)),
    ]
    _, written, reader, read, writer = run(program).timeline
    assert (reader.start, writer.start) == (written.end, read.end)


def test_an_accumulating_matmul_does_not_pay_the_latency_of_the_one_before():
    first, second = run([matmul(), matmul("acc#1")]).timeline
    assert second.start == first.start + 64 < first.end


def test_a_branch_that_changes_its_way_holds_decode_up():
    branch, one, other = scalar(branches=True).code, scalar().code, scalar().code
    steady = run([Block(code) for code in (branch, one, branch, one)])
    turning = run([Block(code) for code in (branch, one, branch, other)])
    assert turning.timeline[3].issued == turning.timeline[2].end + 10 + 1
    assert steady.cycles < turning.cycles


def test_busy_and_stalled_cycles():
    result = run([load(rows=45), add("t#1")])
    units = {unit.name: unit[1:] for unit in result.units}
    assert units == {"tlsu": (45, 0, 1), "vector": (8, 45 + 55, 1)}


def test_the_cause_of_each_block_is_what_held_it_last():
    timeline = run([load(rows=50), load(rows=50), add("t#2"), add("t#2")]).timeline
    assert [span.cause for span in timeline] == [None, 0, 0, 1]
    assert timeline[3].waited_for == (1,)


@pytest.mark.parametrize(("shared", "requests"), [(True, 4000), (False, 1000)])
def test_four_pes_share_one_tlsu(shared, requests):
    programs = [[load(rows=100) for _ in range(10)] for _ in range(4)]
    result = run(*programs, preset="linx-2026-08-4pe", tlsu__shared=shared)
    assert result.cycles == 1 + requests + 55


def test_a_pe_that_polls_goes_on_when_the_other_pes_store_ends():
    flag = []

    def producer():
        yield add(instructions=40)
        flag.append(True)
        yield store()

    poll = Poll(Site("spin", scalar().code.location), lambda: bool(flag), "the flag")
    result = run([poll, scalar()], producer(), preset="linx-2026-08-4pe")
    spans = {span.name: span for span in result.timeline}
    assert result.status == "ok"
    assert spans["STD"].start == spans["TSTORE"].end + 1


def test_a_long_run_keeps_only_a_window_of_blocks():
    alive = []

    def program():
        for trip in range(1500):
            yield from (load(trip * 1024), add("t#1!"), store(trip * 1024, of=("t#1!",)), scalar())
        alive.append(sum(isinstance(each, Block) for each in gc.get_objects()))

    assert run(program(), trace=False).status == "ok"
    assert alive[0] < 1000


def test_long_scalar_blocks_keep_the_scalar_core_busy():
    (unit,) = run([scalar(instructions=40) for _ in range(10)]).units
    assert unit.busy == 100
