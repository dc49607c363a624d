"""Prices against published figures, and against what must hold for any op."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.core.work.aicore import Matmul, TileWork, Transfer
from npusim.core.work.vector import Instruction, Loop, Move, VectorWork
from npusim.isa.pto.translate.registry import facts_of
from npusim.machines import load_machine
from npusim.pipes.aicore import vector_unit
from npusim.pipes.aicore.cost import Costs

COSTS = {name: Costs(load_machine(name)) for name in ("a3", "a5")}
KINDS = [
    "unary:texp", "unary:tconcat", "binary:tadd", "binary:trem", "scalar:tdivs", "fill:texpands",
    "fill:trandom", "convert:tcvt", "row_reduce:trowsum", "row_reduce:trowargmax",
    "row_reduce:thistogram", "column_reduce:tcolmax", "row_expand:trowexpand",
    "row_expand:trowexpandexpdif", "column_expand:tcolexpandmul", "compare:tcmp", "select:tsel",
    "transpose:ttrans", "gather:tgather", "gather:tgatherb", "gather:tscatter", "sort:tsort32",
    "sort:tmrgsort", "scalar_loop:tci",
]  # fmt: skip


def chain_of(facts, target):
    price = facts.on(load_machine(target)).price
    return (price,) if isinstance(price, str) else price


def tile(target, kind, rows, cols, pitch=None, bits=32):
    pattern, name = kind.split(":")
    chain, result_bits = chain_of(facts_of(f"pto.{name}"), target), 16 * (pattern == "convert")
    return TileWork(
        pattern, name, f"f{bits}", bits, rows, cols, pitch or cols, result_bits, chain=chain
    )


@pytest.mark.parametrize(
    ("target", "work", "published"),
    [
        ("a3", tile("a3", "binary:tmax", 64, 64), 151),
        ("a3", tile("a3", "binary:tdiv", 64, 64, bits=16), 304),
        ("a3", tile("a3", "column_reduce:tcolmax", 64, 64), 1137),
        ("a3", Transfer("gm", "l1", 512 << 10), 3356),
        ("a3", Transfer("gm", "l1", 16 << 10, reshapes=True), 816),
        ("a3", Matmul(16, 16, 256, "f16"), 39),
        ("a5", tile("a5", "binary:tadd", 10, 1280, 1312), 449),
        ("a5", tile("a5", "scalar:tmins", 20, 128, 160), 189),
        ("a5", tile("a5", "unary:texp", 1, 64), 64),
        ("a5", tile("a5", "unary:trecip", 1, 640)._replace(precise=True), 3504),
    ],
)
def test_published_figures_are_met(target, work, published):
    assert COSTS[target][work].latency == pytest.approx(published, rel=0.05)


@pytest.mark.parametrize("target", COSTS)
@pytest.mark.parametrize("kind", KINDS)
def test_more_rows_cost_more(target, kind):
    none, few, many = (COSTS[target][tile(target, kind, rows, 100, 128)] for rows in (0, 2, 12))
    assert 0 <= none.latency < few.latency < many.latency
    assert 0 < few.occupancy <= few.latency


def test_partial_fractals_and_short_bursts_cost_as_much_as_whole_ones():
    costs = COSTS["a3"]
    assert costs[Matmul(1, 17, 30, "f16")] == costs[Matmul(16, 32, 32, "f16")]
    assert costs[Transfer("gm", "ub", 8192, 256)] == costs[Transfer("gm", "ub", 16384, 256)]


def cycles(*steps):
    return vector_unit.VectorUnitTiming(load_machine("a5")).duration(VectorWork(steps)).latency


def test_a_carried_value_makes_a_loop_as_slow_as_its_chain():
    add = Instruction("vadd", "add", 32, (0,), (1,))
    free = [cycles(Loop(trips, (add,) * 4)) for trips in (10**6, 2 * 10**6)]
    chained = [cycles(Loop(trips, (add, Move((1,), (0,))))) for trips in (10**6, 2 * 10**6)]
    assert (free[1] - free[0], chained[1] - chained[0]) == pytest.approx((2 * 10**6, 3 * 10**6))


def test_few_registers_keep_iterations_from_overlapping():
    load = Instruction("vlds", "load", 32, (), (0,), "load")
    exp, store = (
        Instruction("vexp", "exp", 32, (0,), (1,)),
        Instruction("vsts", "store", 32, (1,), (), "store"),
    )

    def iteration(registers):
        unit = vector_unit.VectorUnitTiming(load_machine("a5").changed({"vf.registers": registers}))
        loops = (VectorWork((Loop(trips, (load, exp, store)),)) for trips in (1000, 2000))
        short, long = (unit.duration(work).latency for work in loops)
        return (long - short) / 1000

    # Each exp waits for the last one's register: 13 cycles until the store reads it, and 7 more.
    assert iteration(2) == pytest.approx(13 + 7)
    assert iteration(68) == pytest.approx(4 / 2)  # two ports, each busy for 4 cycles an exp


def test_a_memory_barrier_keeps_loads_behind_stores():
    store, load = (
        Instruction("vsts", "store", 32, (), (), "store"),
        Instruction("vlds", "load", 32, (), (0,), "load"),
    )
    barrier = Instruction("mem_bar", "fence", 0, (), (), mode="VST_VLD")
    assert cycles(store, barrier, load) - cycles(store) == 7 + 9
    assert cycles(load, barrier, store) == cycles(load, store)


@pytest.mark.parametrize(("mode", "period"), [("VST_VLD", 7 + 3), ("VLD_VST", 18 + 3)])
def test_memory_barriers_in_a_row_take_turns(mode, period):
    barrier = Instruction("mem_bar", "fence", 0, (), (), mode=mode)
    assert cycles(*[barrier] * 8) - cycles(barrier) == 7 * period


registers = st.integers(0, 3)
instructions = st.one_of(
    registers.map(lambda result: Instruction("vlds", "load", 32, (), (result,), "load")),
    registers.map(lambda source: Instruction("vsts", "store", 32, (source,), (), "store")),
    st.builds(
        lambda name, source, result: Instruction(name, name, 32, source, result),
        st.sampled_from(["add", "multiply", "exp", "reduce_sum"]),
        st.tuples(registers),
        st.tuples(registers),
    ),
)


@settings(max_examples=20)
@given(st.lists(instructions, min_size=1, max_size=6))
def test_an_extrapolated_loop_is_close_to_one_placed_in_full(body):
    loop = Loop(300, tuple(body))
    quick = cycles(loop)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_unit, "SETTLING", 10**9)
        assert quick == pytest.approx(cycles(loop), rel=0.1)
