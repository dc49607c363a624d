"""Runs that reuse the timing of scalar traces, against runs that step every block."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.machines import load_machine
from npusim.pipes.linx.rob import BlockRob
from tests.linx.programs import RETURN, build

LOAD = "BSTART.TLSU TLOAD, U8 | B.IOT mask=1111, ->t<128B> | B.IOR [a0],[] | B.DIM a5, 0, ->lb0"
STORE = "BSTART.TLSU TSTORE, U8 | B.IOT t#1, mask=1111 | B.IOR [a0],[] | C.B.DIMI 8, ->lb0"
MOVE = "BSTART.TLSU TMOV, U8 | B.IOT t#1, mask=1111, ->t<128B>"
BLOCKS = {
    "count": "C.BSTART.STD | addi a3, 1, ->a3",
    "long": "C.BSTART.STD" + " | addi a4, 3, ->a4" * 9,
    "load": "C.BSTART.STD | lwi [a0, 0], ->a4",
    "chase": "C.BSTART.STD | andi a4, 4, ->t | lw [a0, t#1], ->a4",
    "store": "C.BSTART.STD | swi a4, [a0, 4]",
    "width": "C.BSTART.STD | c.movi 8, ->a5",
    "runtime width": "C.BSTART.STD | andi a4, 0, ->t | addi t#1, 8, ->a5",
    "clock": "C.BSTART.STD COND, {0} | andi a2, 255, ->t | setc.nei t#1, 7"
    " | C.BSTART.STD | ssrget 0xc00, ->a6 | {0}:",
    **{
        f"one in {period}": f"C.BSTART.STD COND, {{0}} | andi a2, {period - 1}, ->t"
        " | setc.nei t#1, 0 | C.BSTART.STD | lwi [a0, 8], ->a3 | {0}:"
        for period in (2, 8, 64)
    },
}
ENDS = {
    "return": "",
    "tiles": f"{LOAD} | {STORE}",
    "fault": "walk: C.BSTART.STD | addi a1, 1, ->a1"
    " | C.BSTART.STD DIRECT, walk | srli a1, 4, ->t | lw [a0, t#1<<2], ->a3",
    "hang": f"{BLOCKS['runtime width']} | {LOAD} | {MOVE}",
    "move": f"{LOAD} | {MOVE}",
}


def program(body, end, trips):
    """A scalar loop, which runs twice with an ending after each time."""
    blocks = " | ".join(BLOCKS[name].format(f"skip{at}") for at, name in enumerate(body))
    return f"""
        f: C.BSTART.STD | c.movi 8, ->a5 | c.movi 0, ->a7
        again: C.BSTART.STD | c.movi 0, ->a2
        top: {blocks}
        C.BSTART.STD COND, top | addi a2, 1, ->a2 | hl.setc.nei a2, {trips}
        {ENDS[end]}
        C.BSTART.STD COND, again | addi a7, 1, ->a7 | setc.nei a7, 2
        {RETURN}
    """


def run(text, changes, **options):
    machine = load_machine("linx-2026-08").changed(changes)
    data = np.arange(64, dtype=np.int32)
    result = build(text, machine).run(
        data, entry="f", stack_top=1 << 20, timing=True, check=False, **options
    )
    return result, data.tolist()


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(list(BLOCKS)), min_size=1, max_size=4),
    st.sampled_from(list(ENDS)),
    st.integers(400, 700),
    st.fixed_dictionaries(
        {
            "rob.depth": st.sampled_from([256, 24, 2]),
            "rob.commit_width": st.sampled_from([4, 1]),
            "scalar.load_latency": st.sampled_from([4, 40]),
            "decode.mispredict_cycles": st.sampled_from([10, 0]),
        }
    ),
    st.booleans(),
)
def test_reused_timing_is_exactly_that_of_stepping(body, end, trips, changes, explain):
    text = program(body, end, trips)
    (fast, ours), (stepped, theirs) = (
        run(text, changes, explain=explain, fast_forward=on) for on in (True, False)
    )
    assert (fast.status, fast.findings, ours) == (stepped.status, stepped.findings, theirs)
    assert (fast.units, fast.profile) == (stepped.units, stepped.profile)
    assert fast.status == {"fault": "fault", "hang": "deadlock"}.get(end, "ok") or end == "move"
    assert fast.cycles == stepped.cycles or fast.status == "fault"


@pytest.mark.parametrize(
    ("options", "most"), [({}, 0.2), ({"fast_forward": False}, 1), ({"trace": True}, 1)], ids=str
)
def test_few_blocks_of_a_long_loop_are_stepped_unless_each_is_wanted(monkeypatch, options, most):
    stepped, dispatch = [], BlockRob.dispatch
    monkeypatch.setattr(BlockRob, "dispatch", lambda *args: stepped.append(dispatch(*args)))
    result, _ = run(program(["load", "one in 8"], "return", 2000), {}, **options)
    assert most - 0.2 < len(stepped) / result.units[0].ops <= most
