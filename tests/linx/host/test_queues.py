"""The queue manager."""

import numpy as np
import pytest

from tests.linx.programs import RETURN, Snippet, build, error_of, four_pes

REFUSED, MISSING = 1 << 62, 2 << 62
TWO = "c.movi 2, ->a2 | hl.qmt.i sp, a2, ->a3"
FULL = f"{TWO} | hl.qpush sp, a0, ->a3 | hl.qpush.e sp, a1, ->a3"
POP = "hl.qpop sp, ->a0, a1"


@pytest.mark.parametrize(
    ("body", "want"),
    [
        (f"{TWO} | c.movr a3, ->a0 | hl.qmt sp, ->a1", (16, 2)),
        (f"{FULL} | {POP}", (7, 1)),
        (f"{FULL} | {POP} | {POP}", (9, 0)),
        (f"{TWO} | hl.qpush sp, a0, ->a3 | hl.qpush.h sp, a1, ->a3 | {POP}", (9, 1)),
        (f"{FULL} | hl.qpush sp, a0, ->a0 | hl.qmt sp, ->a1", (REFUSED, 0)),
        (f"{FULL} | {TWO} | {POP}", (0, REFUSED)),
        (f"{TWO} | hl.qmt.s sp, ->a1 | hl.qpush sp, a0, ->a0", (REFUSED | 2, 2)),
        (f"{TWO} | hl.qmt.s sp, ->a1 | hl.qmt.r sp, ->a1 | hl.qpush sp, a0, ->a0", (1, 2)),
        (POP, (0, MISSING)),
        ("hl.qpush sp, a0, ->a0 | hl.qmt sp, ->a1", (MISSING, REFUSED)),
    ],
)
def test_results(body, want):
    assert Snippet(body).both(7, 9) == want


TAKE = "take: C.BSTART.STD COND, take | hl.qpop a0, ->a2, a3 | c.setc.ne a3, zero"


@pytest.mark.parametrize("timing", [False, True])
def test_a_queue_orders_the_pes_that_meet_at_it(timing):
    """PE 3 stores a word and then pushes; PE 0 pops and then adds the word to the entry."""
    text = f"""
        f: C.BSTART.STD COND, take | ssrget 2050, ->a1 | c.setc.eq a1, zero
        C.BSTART.STD COND, end | setc.nei a1, 3
        C.BSTART.STD | sdi a1, [a0, 0]
        C.BSTART.STD DIRECT, end | hl.qmt.i a0, a1, ->t | hl.qpush a0, t#1, ->t
        {TAKE}
        C.BSTART.STD | ldi [a0, 0], ->t | add t#1, a2, ->t | sdi t#1, [a0, 0]
        end: {RETURN}
    """
    word = np.zeros(1, np.int64)
    assert not four_pes(text).run(word, entry="f", timing=timing, sanitize=True).findings
    assert word[0] == 3 + 3 * 8


def test_waiting_alone_on_an_empty_queue_is_a_deadlock():
    assert error_of(build(f"{TAKE} | {RETURN}")).kind == "deadlock"
