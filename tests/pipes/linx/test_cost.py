"""What each kind of work costs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.core.work.linx import LaneProgram, LaneStep, Transfer
from npusim.machines import load_machine
from npusim.pipes.linx.cache import Cache, line_numbers, lines_touched
from npusim.pipes.linx.cost import Costs
from npusim.pipes.linx.ordering import overlap
from tests.pipes.linx.blocks import block, load, matmul

COSTS = Costs(load_machine("linx-2026-06"))


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 600), st.integers(-700, 700))
def test_lines_touched_agrees_with_counting_each_row(address, rows, row_bytes, stride):
    starts = [address + row * stride for row in range(rows)]
    expected = sum((start + row_bytes - 1) // 256 - start // 256 + 1 for start in starts)
    assert lines_touched(address, rows, row_bytes, stride, 256) == expected


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 600), st.integers(-700, 700))
def test_line_numbers_agree_with_looking_at_each_byte(address, rows, row_bytes, stride):
    starts = [address + row * stride for row in range(rows)]
    expected = {(start + byte) // 128 for start in starts for byte in range(row_bytes)}
    assert line_numbers(load(address, rows, row_bytes, stride).work, 128) == expected


@given(st.lists(st.sets(st.integers(0, 12), max_size=7), max_size=12))
def test_the_cache_agrees_with_a_list_of_fills(accesses):
    cache, fills = Cache(5), []
    for now, lines in enumerate(accesses):
        held = dict(fills[-5:])
        assert cache.missing(lines) == lines - set(held)
        assert cache.arrival(lines) == max((held.get(line, 0) for line in lines), default=0)
        cache.fill(cache.missing(lines), now)
        fills += [(line, now) for line in sorted(lines - set(held))]


ROWS = st.tuples(st.integers(0, 40), st.integers(1, 4), st.integers(1, 9), st.sampled_from([8, 12]))


@given(ROWS, ROWS)
def test_regions_that_share_a_byte_always_overlap(first, second):
    def region(low, rows, size, stride):
        return low, low + (rows - 1) * stride + size, stride, size

    def touched(low, rows, size, stride):
        return {low + row * stride + byte for row in range(rows) for byte in range(size)}

    assert overlap(region(*first), region(*second)) or not touched(*first) & touched(*second)


@pytest.mark.parametrize(("address", "cycles"), [(0, 64), (8, 128)])
def test_rows_that_straddle_lines_take_twice_as_long(address, cycles):
    assert COSTS.demand(load(address, rows=64, stride=1024)).cycles == cycles


def test_a_gather_merges_only_the_lanes_that_are_looked_up_together():
    addresses = np.tile(np.arange(64) * 8, 3)[:130]  # two lines, two lines, and one
    work = Transfer(kind="gather", rows=130, row_bytes=2, addresses=addresses)
    assert COSTS.demand(block("MGATHER", "tlsu", work)).cycles == 5 + 55


def test_only_a_gather_that_misses_holds_up_the_next():
    costs = Costs(load_machine("linx-2026-06"))

    def gather(first):
        work = Transfer(kind="gather", rows=64, row_bytes=2, addresses=first + np.arange(64) * 8)
        return costs.demand(block("MGATHER", "tlsu", work))[1:]

    assert [gather(0), gather(0), gather(256)] == [(2 + 55, 0), (2, 55), (2 + 55, 0)]


@pytest.mark.parametrize(
    ("shape", "cycles"),
    [
        ({"m": 128, "n": 128, "k": 128}, 512),
        ({"m": 128, "n": 128, "k": 128, "element_bytes": 4}, 1024),
        ({"m": 128, "n": 128, "k": 64, "element_bytes": 1, "scaled": True}, 384),
        ({"m": 16, "n": 16, "k": 256}, 64),  # bound by fetching its operands
    ],
)
def test_matmul(shape, cycles):
    assert COSTS.demand(matmul(**shape)).cycles == cycles


def pace(*steps, start=0):
    """The cycles for each lane group of a body whose steps are 8 bytes long."""
    path = [LaneStep(pc=start + 8 * index, **step) for index, step in enumerate(steps)]
    program = LaneProgram(steps=tuple(path), groups=16, lanes=64)
    return COSTS.demand(block("VPAR", "vector", program)).cycles / 16


def test_the_scarcest_resource_paces_a_simt_body():
    alu, near, far = {"unit": "alu"}, {"unit": "load"}, {"unit": "load", "lane_stride": 512}
    assert pace(alu, near, alu, near) == 1
    assert pace(alu, near, alu, near, start=48) == 2  # it lies in two fetch lines
    assert pace(*[alu] * 8) == 4
    assert pace(*[far] * 8) == 8
    assert pace(*[alu] * 6, {"unit": "convert"}) == 3  # on the third picker


def test_steps_that_wait_for_loads_fill_the_issue_queue():
    """Little's law: a pair takes 15 + 1 cycles. Eight are queued, and four groups load ahead."""
    path = []
    for pair in range(128):
        path += [{"unit": "load"}, {"unit": "alu", "inputs": (2 * pair,)}]
    few = Costs(load_machine("linx-2026-06").changed({"simt.queue_depth": 8}))
    steps = tuple(LaneStep(pc=8 * index, **step) for index, step in enumerate(path))
    body = block("VPAR", "vector", LaneProgram(steps=steps, groups=16, lanes=64))
    assert few.demand(body).cycles / 16 == pytest.approx(128 * 16 / (8 + 4), rel=0.03)


def test_a_chain_of_memory_loads_paces_a_simt_body():
    chain = [{"unit": "load", "memory": True, "inputs": inputs} for inputs in ((), (0,), (1,))]
    assert pace(*chain) == (1 + 3 * 55) / 16
