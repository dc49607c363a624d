"""Directed rounding of scalar floats, against the neighbours of a long decimal result."""

import math
import operator
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.isa.linx.scalar.floating import FloatUnit, value_of
from tests.linx.programs import Snippet

DOWN, UP, TO_ZERO = 1, 2, 3
OPERATIONS = {
    "add": operator.add,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square_root": Decimal.sqrt,
}
SINGLES = st.floats(width=32, allow_nan=False, allow_infinity=False).filter(bool)


@given(st.sampled_from(list(OPERATIONS)), st.sampled_from([0, 1]), SINGLES, SINGLES)
def test_the_modes_give_the_two_neighbours_of_the_exact_result(name, kind, left, right):
    operands = [abs(left)] if name == "square_root" else [left, right]
    with localcontext(prec=500):
        exact = OPERATIONS[name](*map(Decimal, operands))
    results, unit = {}, FloatUnit()
    for mode in (DOWN, UP, TO_ZERO):
        unit.configure(mode << 37)
        results[mode] = value_of(getattr(unit, name)(*operands, kind), kind)
    below, above, dtype = results[DOWN], results[UP], (np.float64, np.float32)[kind]
    with np.errstate(over="ignore"):
        following = float(np.nextafter(dtype(below), dtype(math.inf)))
    assert below == exact == above or (below < exact < above and above == following)
    assert results[TO_ZERO] == min(below, above, key=abs)


@pytest.mark.parametrize(
    ("mode", "line", "bits"),
    [
        (0, "fdiv.fs a0, a1", 0x3EAA_AAAB),
        (DOWN, "fdiv.fs a0, a1", 0x3EAA_AAAA),
        (DOWN, "fsub.fs a0, a0", 0x8000_0000),
        (UP, "fsub.fs a0, a0", 0),
        (UP, "ucvtf.ud2fh a0", 0x7C00),
        (TO_ZERO, "ucvtf.ud2fh a0", 0x7BFF),
    ],
)
def test_cstate_holds_the_mode(mode, line, bits):
    assert Snippet(f"ssrset a2, 0x20 | {line}, ->a0")(1.0, 3.0, mode << 37) == bits
