"""Endless loops are refused long before the step limit, and long ones are not."""

import pytest

from npusim.isa.linx import watchdog
from tests.linx.programs import EXIT, build, error_of, four_pes

LOAD = "BSTART.TLSU TLOAD, U8 | B.IOT mask=1111, ->t<128B> | B.IOR [sp],[] | C.B.DIMI 8, ->lb0"
COUNT = "addi a2, 1, ->a2"
CALL = "C.BSTART.STD DIRECT, callee | setret back, ->ra | back:"
CALLEE = f"callee: C.BSTART.STD RET | {COUNT} | c.setc.tgt ra"


@pytest.mark.parametrize(
    ("loop", "kind"),
    [
        (f"{LOAD} | C.BSTART.STD DIRECT, top", "deadlock"),
        (f"{LOAD} | C.BSTART.STD DIRECT, top | {COUNT}", "limit"),
        (f"C.BSTART.STD DIRECT, top | {COUNT} | sdi a2, [sp, -8]", "limit"),
        (f"C.BSTART.STD COND, top | {COUNT} | c.setc.eq a3, zero", "limit"),
        (f"{CALL} C.BSTART.STD DIRECT, top | {CALLEE}", "limit"),
        (f"C.BSTART.STD COND, top | {COUNT} | lwi [sp, -8], ->t | c.setc.eq t#1, zero", "limit"),
        (
            f"C.BSTART.STD | c.movi 0, ->a3 | inner: C.BSTART.STD COND, inner | {COUNT}"
            " | addi a3, 1, ->a3 | hl.setc.nei a3, 5000 | C.BSTART.STD DIRECT, top",
            "limit",
        ),
    ],
)
def test_a_loop_with_no_way_out(loop, kind):
    finding = error_of(build(f"top: {loop} | {EXIT}"))
    assert (finding.kind, "never ends" in finding.message) == (kind, True)
    assert finding.locations[0].pc is not None


@pytest.mark.parametrize(
    "loop",
    [
        "C.BSTART.STD COND, top | lwi [sp, -4], ->t | c.addi t#1, 1, ->t | swi t#1, [sp, -4]"
        " | hl.setc.nei t#1, 9000",
        f"{CALL} C.BSTART.STD COND, top | hl.setc.nei a2, 9000 | {EXIT} {CALLEE}",
        "C.BSTART.STD COND, top | ssrget 0xc00, ->t | hl.setc.lti t#1, 30000",
        f"C.BSTART.STD | {COUNT} | C.BSTART.STD COND, top | hl.setc.nei a2, 9000",
        f"C.BSTART.STD | {COUNT} | hl.cmp.eqi a2, 9000, ->t | hl.sdi t#1, [sp, -8]"
        " | C.BSTART.STD COND, top | ldi [sp, -8], ->a3 | c.setc.eq a3, zero",
    ],
)
def test_a_long_loop_ends(loop):
    assert build(f"top: {loop} | {EXIT}").run().exit_code == 0


def test_a_long_recursion_ends():
    """Every block of `tree` leads to another of them, until the outermost call returns."""
    text = f"""
        C.BSTART.STD DIRECT, tree | c.movi 12, ->a1 | setret done, ->ra | done: {EXIT}
        tree: FENTRY [ra ~ s0], sp!, 16
        C.BSTART.STD COND, leaf | subi a1, 1, ->s0 | c.setc.eq a1, zero
        C.BSTART.STD DIRECT, tree | c.movr s0, ->a1 | setret second, ->ra
        second: C.BSTART.STD DIRECT, tree | c.movr s0, ->a1 | setret leaf, ->ra
        leaf: FRET.STK [ra ~ s0], sp!, 16
    """
    assert build(text).run().exit_code == 0


def test_tile_blocks_must_move_on_unless_a_limit_is_given(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_IDLE_TILE_BLOCKS", 50)
    loop = f"top: {LOAD} | C.BSTART.STD COND, top | {COUNT} | setc.nei a2, 99"
    assert "no new address" in error_of(build(f"{loop} | {EXIT}")).message
    assert build(f"{loop} | {EXIT}").run(max_steps=1000).exit_code == 0
    assert build(f"{loop} | subi sp, 16, ->sp | {EXIT}").run().exit_code == 0


def test_a_pe_may_count_while_it_waits_for_another():
    text = f"""
        C.BSTART.STD COND, work | hl.liu flag, ->a1 | ssrget 2050, ->t | setc.eqi t#1, 3
        wait: C.BSTART.STD COND, wait | {COUNT} | lwi [a1, 0], ->t | c.setc.eq t#1, zero
        work: C.BSTART.STD | swi a1, [a1, 0] | {EXIT} .data | flag: .word 0
    """
    assert four_pes(text).run().exit_code == 0
