"""The machine of the early and late generations: its L2, pool, cube, pipes and scalar core."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.core.block import HAND_DEPTH
from npusim.core.work.linx import Matmul, ScalarStep, Transfer
from tests.pipes.linx import blocks
from tests.pipes.linx.blocks import add, block, load, scalar, store

KIB = 1024
HIT, MISS, RATE, SPREAD, SWEEP = 30, 260, 156, 50, 12


def run(*programs, **changes):
    return blocks.run(*programs, preset="linx-0.59", pes=len(programs), **changes)


def took(op):
    return op.end - op.start


def stream(address, size, **fields):
    return load(address, rows=1, row_bytes=size, size=size, **fields)


def gather(addresses, kind="gather", **fields):
    addresses = np.array(addresses, np.int64)
    work = Transfer(kind=kind, rows=addresses.size, row_bytes=4, addresses=addresses, **fields)
    return block(f"M{kind.upper()}", "tlsu", work, to="t" if kind == "gather" else None)


def product(*of, m=32, n=128, k=128, element_bytes=2, **fields):
    work = Matmul(m=m, n=n, k=k, element_bytes=element_bytes, **fields)
    return block("TMATMUL", "cube", work, of=of, to="t")


def test_a_line_comes_from_memory_once_and_then_from_the_l2():
    first, between, again = stream(0, 128), add("t#1"), stream(0, 128, of=["t#1"])
    run([first, between, again])
    assert (took(first), took(again)) == (1 + MISS + HIT, 1 + HIT)


def test_a_line_that_another_pe_has_asked_for_is_not_fetched_again():
    loads = [stream(0, 16 * KIB) for _ in range(4)]
    run(*([each] for each in loads))
    assert len({each.end for each in loads}) == 1
    assert took(loads[0]) == pytest.approx(16 * KIB / RATE + MISS + SPREAD + HIT, abs=2)


@pytest.mark.parametrize(("between", "hits"), [(16 * KIB, True), (32 * KIB, False)])
def test_a_stream_pushes_older_lines_out_of_the_l2(between, hits):
    again = stream(0, 128, of=["t#1"])
    run([stream(0, 128), stream(1 << 20, between), again])
    assert (took(again) < MISS) == hits


def test_the_pes_loads_and_stores_share_the_memory_bandwidth():
    def copy(pe):
        for part in range(16):
            address = (pe * 16 + part) * 32 * KIB
            yield stream(address, 32 * KIB)
            yield store(address + (1 << 24), rows=1, row_bytes=32 * KIB)

    result = run(*(list(copy(pe)) for pe in range(4)))
    assert result.cycles == pytest.approx(2 * 4 * 16 * 32 * KIB / RATE, rel=0.03)


def test_four_results_of_16_kib_are_stored_as_fast_as_in_gfsim():
    stores = [store(pe * 16 * KIB, rows=32, row_bytes=512, stride=512) for pe in range(4)]
    run(*([each] for each in stores))
    assert max(each.end for each in stores) - stores[0].start == 373


def test_a_gather_pays_only_for_its_active_lanes():
    none, one, spread = gather([]), gather([0] * 32), gather(4096 + 128 * np.arange(32))
    for each in (none, one, spread):
        run([each])
    assert (took(none), took(one)) == (1 + HIT, 1 + MISS + HIT)
    assert took(spread) == pytest.approx(32 * 128 / RATE + MISS + SPREAD * 31 / 33 + HIT, abs=2)


@pytest.mark.parametrize("kind", ["gather", "scatter"])
def test_the_lanes_of_an_atomic_take_turns_and_wait_for_their_line(kind):
    plain, atomic = gather([0] * 256, kind), gather([0] * 256, kind, atomic=True)
    run([plain]), run([atomic])
    assert took(atomic) == 256 // 2 + MISS + HIT > took(plain)


def test_an_atomic_store_reads_what_it_adds_to():
    plain, atomic = store(), store()
    atomic.work = replace(atomic.work, atomic=True)
    run([plain]), run([atomic])
    assert took(plain) < MISS < took(atomic)


def test_an_atomic_gather_is_ordered_as_a_write():
    reader, atomic = stream(0, 128), gather([0], atomic=True, span=4)
    run([reader, atomic])
    assert atomic.start == reader.end


@pytest.mark.parametrize(
    ("shape", "cycles"),
    [
        ({}, 525),
        ({"element_bytes": 1}, 269),
        ({"k": 256, "element_bytes": 1, "packed": True, "scaled": True}, 269),
        ({"m": 16, "n": 32, "k": 1024, "element_bytes": 1, "packed": True}, 206),
    ],
)
def test_products_take_as_long_as_in_gfsims_counters(shape, cycles):
    op = product(**shape)
    run([op])
    assert took(op) == pytest.approx(cycles, rel=0.01)


def test_a_narrow_pool_slows_a_group_product():
    op = product(element_bytes=1, shared_bytes=16 * KIB)
    run([op], shared__bytes_per_cycle=32)
    assert took(op) == 16 * KIB / 32 + 13


def test_an_accumulating_chain_pays_the_cubes_latency_once():
    chain = [product(), *(product("t#1") for _ in range(7))]
    run(chain)
    assert chain[-1].end - chain[0].start == 8 * 512 + 13


@pytest.mark.parametrize(("changes", "ahead"), [({}, 8), ({"shared__buffers": 3}, 3)])
def test_shared_loads_run_ahead_until_the_pool_is_full(changes, ahead):
    loads, readers = [], []
    for part in range(12):
        loads.append(stream(part * 32 * KIB, 32 * KIB, to=None))
        loads[-1].shared_result = (1, 32 * KIB)
        readers.append(product(k=1024))
        readers[-1].after = (loads[-1],)
    run([op for pair in zip(loads, readers, strict=True) for op in pair], **changes)
    assert loads[ahead - 1].start < readers[0].end
    assert [op.start for op in loads[ahead:]] == [op.end for op in readers[:-ahead]]


@pytest.mark.parametrize(("second", "cycles"), [("special", 128), ("multiply", 256)])
def test_only_different_vector_pipes_overlap(second, cycles):
    pair = [add(size=16 * KIB, pipe="multiply"), add(size=16 * KIB, pipe=second)]
    run(pair)
    assert pair[1].end - pair[0].start == cycles + SWEEP


def test_a_tile_is_freed_by_its_last_reader_while_it_still_has_a_name():
    chain = [add(size=64 * KIB), *(add("t#1", size=64 * KIB) for _ in range(20))]
    assert run(chain).status == "ok"
    assert chain[-1].end - chain[0].start == 21 * (512 + SWEEP)


def test_loads_run_ahead_only_as_far_as_the_tile_file_allows():
    loads = [stream(part * 64 * KIB, 64 * KIB) for part in range(8)]
    readers = [block("TMATMUL", "cube", product(k=1024).work, of=["t#1"]) for _ in loads]
    run([op for pair in zip(loads, readers, strict=True) for op in pair])
    assert [op.start for op in loads[4:]] == [op.end + 1 for op in readers[:4]]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 3), st.sets(st.integers(1, 7), max_size=2)), max_size=24))
def test_the_tile_file_overflows_exactly_when_live_tiles_exceed_it(program):
    sizes = [size for size, _ in program]
    last_read = {now - back: now for now, (_, backs) in enumerate(program) for back in backs}
    peaks = [
        size + sum(sizes[made] for made in range(now) if last_read.get(made, -1) >= now)
        for now, size in enumerate(sizes)
    ]
    ops = [add(*(f"t#{back}" for back in backs), size=size * KIB) for size, backs in program]
    result = run(ops, tiles__bytes=9 * KIB)
    assert (result.status == "ok") == (max(peaks, default=0) <= 9)


def test_an_overflow_is_reported_at_the_block_that_finds_no_room():
    makers = [add(size=64 * KIB, pc=0x100 + 4 * n) for n in range(5)]
    readers = [add(f"t#{back}", to=None, pc=0x200) for back in range(1, 6)]
    (finding,) = run([add(size=KIB) for _ in range(HAND_DEPTH)] + makers + readers).findings
    assert finding.locations[0].pc == 0x110
    assert "needs 64 KiB, and live tiles hold 256 KiB" in finding.message


@pytest.mark.parametrize("pes", [1, 2, 4])
def test_the_pes_divide_the_decoder(pes):
    programs = [[scalar(instructions=8) for _ in range(100)] for _ in range(pes)]
    run(*programs)
    assert {program[-1].issued for program in programs} == {200 * pes}


def test_a_register_is_ready_before_the_rest_of_its_block():
    chain = [ScalarStep("multiply", inputs=(n - 1,) if n else ()) for n in range(5)]
    steps = (*chain, ScalarStep("alu", results=(2,)))
    maker, user = scalar(steps=steps, instructions=6, writes=1 << 2), add(reads=1 << 2)
    run([maker, user])
    first_decoded = maker.issued - 1
    assert (maker.end - first_decoded, user.start - maker.issued) == (5 * 9, 6)


def test_the_scalar_rob_limits_how_many_slow_blocks_overlap():
    steps = (ScalarStep("divide"), ScalarStep("divide", inputs=(0,)))
    program = [scalar(steps=steps, instructions=64) for _ in range(3)]
    run(program)
    assert program[1].issued < program[0].end == program[2].issued - 64 // 4


def test_only_the_first_scalar_load_of_a_line_goes_to_memory():
    def reader(address):
        steps = (ScalarStep("load", registers=(2,), results=(2,)),)
        return scalar(steps=steps, reads=1 << 2, writes=1 << 2, loaded=(address, address + 8))

    first, second = reader(0), reader(64)
    run([first, second])
    assert (took(first), took(second)) == (MISS + HIT + 7, 7)


def test_another_pe_sees_a_flag_only_when_its_store_has_committed():
    work, flag = stream(4096, 64 * KIB), scalar(stored=(0, 4))
    delay = [scalar(instructions=64), scalar(instructions=64)]
    seen = scalar(loaded=(0, 4), loads=1)
    run([work, flag], [*delay, seen])
    assert flag.end < seen.issued < work.end == seen.start
