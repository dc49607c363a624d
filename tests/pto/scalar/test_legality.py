"""What ptoas refuses of pointers and structs is an error in `check`, and still runs."""

import numpy as np
import pytest

import npusim
from tests.pto.scalar.kernels import P, put, source
from tests.support import load_text

S = "!pto.struct<f32, i8>"
ADDRESS = f"%a = pto.ptrtoint %m : {P} -> i64 %p = pto.inttoptr %a : i64 -> {P}"
ILLEGAL = {
    "i64, and": f"%a = pto.ptrtoint %m : {P} -> i32",
    "not for pto.addptr": f"{ADDRESS} %q = pto.addptr %p, %c1 : {P} -> {P}",
    "into a pointer to i32": f"%q = pto.addptr %m, %c1 : {P} -> !pto.ptr<i32>",
    "in UB": f"%q = pto.castptr %m : {P} -> !pto.ptr<i64, ub>",
    "moves i32 as %v": f"%v = pto.load_scalar %m[%c0] : {P} -> i32",
    "only i8, i16": f"%f = pto.castptr %m : {P} -> !pto.ptr<f32> %v = pto.ld_dev %f[%c0] : !pto.ptr<f32> -> f32",
    "each a struct or one of": "%s = pto.declare_struct -> !pto.struct<f32, i1>",
    "passes out": f"%r = scf.execute_region -> {S} {{ %s = pto.declare_struct -> {S} scf.yield %s : {S} }}",
    "come straight from": f"%s = pto.declare_struct -> {S} %t = arith.constant true %r = arith.select %t, %s, %s : {S} %v = pto.struct_get %r[1] : {S} -> i8",
}


@pytest.mark.parametrize("reason", ILLEGAL)
def test_an_illegal_op_is_refused_by_check_and_warned_of_by_run(reason):
    kernel, memory = load_text(source(f"{ILLEGAL[reason]} {put('%c7', 1)}")), np.zeros(2, np.int64)
    (checked,), (ran,) = kernel.check(), kernel.run(memory).findings
    assert (checked.kind, checked.severity, ran.severity) == ("illegal", "error", "warning")
    assert reason in checked.message == ran.message
    assert memory[1] == 7


def test_their_legal_neighbours_are_quiet():
    body = f"{ADDRESS} %v = pto.load_scalar %p[%c0] : {P} -> i64 %s = pto.declare_struct -> !pto.struct<i8, {S}>"
    assert load_text(source(body)).check() == []


@pytest.mark.parametrize(
    "line", ['pto.assert %t, "too few"', '"pto.assert"(%t) <{message = "too few"}> : (i1) -> ()']
)
def test_an_assertion_traps_unless_it_holds(line):
    kernel = load_text(
        source(f"%v = pto.load_scalar %m[%c0] : {P} -> i64 %t = arith.trunci %v : i64 to i1 {line}")
    )
    assert kernel.run(np.ones(1, np.int64)).findings == []
    with pytest.raises(npusim.KernelError, match=r"assertion failed.*too few"):
        kernel.run(np.zeros(1, np.int64))
