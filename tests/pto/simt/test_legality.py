"""What `check` refuses of SIMT code. The legal and the broken forms follow `ptoas` 0.60."""

import numpy as np
import pytest

from tests.pto.simt.kernels import P, kernel
from tests.support import line_of, load_text

U, PAIR = "!pto.ptr<i32, ub>", "vector<2xf16>"
PARAMETERS = (
    f"%gm: {P}, %ub: {U}, %pairs: !pto.ptr<{PAIR}, gm>, %wide: !pto.ptr<i64, gm>, "
    f"%i: index, %n: i32, %long: i64, %f: f32, %pair: {PAIR}"
)


def errors(text):
    return [each for each in load_text(text, "a5").check() if each.severity == "error"]


def entry(lines):
    return f"func.func @f({PARAMETERS}) attributes {{pto.simt_entry}} {{\n{lines}\nreturn\n}}"


def sections(first, second="", count=2):
    return f"""func.func @f(%i: i64, %odd: i1) attributes {{pto.entry}} {{
    %count = arith.constant {count} : i32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %end = arith.constant {count} : index
    %zero = arith.constant 0.0 : f32
    %kept = llvm.alloca %count x f32 {{pto.persistent}} : (i32) -> !llvm.ptr
    pto.section.simt<<<32, 1, 1>>> {{
      {first}
    }}
    pto.section.simt<<<32, 1, 1>>> {{ // second
      {second}
    }}
    return
    }}"""


FILL = """scf.for %k = %c0 to %end step %c1 {
  %at = arith.index_cast %k : index to i64
  %each = llvm.getelementptr %kept[%at] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  llvm.store %zero, %each : f32, !llvm.ptr
} {pto.unroll = "full"}"""
READ = """%last = llvm.getelementptr %kept[1] : (!llvm.ptr) -> !llvm.ptr, f32
%value = llvm.load %last : !llvm.ptr -> f32"""
KEEP = "pto.keep %long {slot = 2 : i64} : i64\npto.keep %n {slot = 4 : i64} : i32\npto.syncthreads"
CASES = [
    # Legal code, the edit that breaks it, and what the error says.
    (entry("%r = pto.redux_max %n signed : i32 -> i32"), (" signed", ""), "needs `signed`"),
    (entry("%r = pto.redux_add %f : f32 -> f32"), ("%f :", "%f signed :"), "no `signed`"),
    (entry("%r = pto.redux_addi %n : i32 -> i32"), ("addi", "addf"), "needs f16 or f32"),
    (
        entry("%r = pto.shuffle_up %f, %n : f32, i32 -> f32"),
        ("%n : f32, i32", "%long : f32, i64"),
        "needs i32",
    ),
    (entry(f"%r = pto.atomic_and %gm, %n : {P}, i32 -> i32"), ("%gm,", "%wide,"), "points to i64"),
    (
        entry("%r = pto.atomic_add %wide, %long : !pto.ptr<i64, gm>, i64 -> i64"),
        ("i64, gm", "i64, ub"),
        "only in GM",
    ),
    (
        entry(f"%r = pto.atomic_add %pairs, %pair : !pto.ptr<{PAIR}, gm>, {PAIR} -> {PAIR}"),
        ("return", f"%s = arith.addf %r, %r : {PAIR}\nreturn"),
        "old value of a pair",
    ),
    (
        entry(f"%r = pto.ldg %gm[%i] l2cache(nakeep) : {P} -> i32"),
        ("nakeep", "wtsfv"),
        "a load takes",
    ),
    (entry(f"pto.stg %n, %gm[%i] : {P}, i32"), ("%gm[", "%ub["), "pointer to GM"),
    (entry(f"%r = pto.ldg %gm[%i] : {P} -> i32"), ("pto.ldg", "pto.ld_dev"), "for the scalar unit"),
    (entry(f"%r = pto.ldg %gm[%i] : {P} -> i32"), ("simt_entry", "entry"), "can stand only in"),
    (entry("pto.syncthreads"), ("simt_entry", "entry"), "can stand only in"),
    (
        entry("%r = pto.convert %f round(z) sat signed : f32 -> i32"),
        (" sat", " nosat"),
        "needs `sat`",
    ),
    (entry("%r = pto.convert %f round(o) nosat : f32 -> f16"), ("-> f16", "-> bf16"), "not o"),
    (
        entry("%r = pto.convert %long round(r) nosat signed : i64 -> f32"),
        ("-> f32", "-> f16"),
        "cannot convert",
    ),
    (entry(KEEP), ("slot = 2", "slot = 1"), "even slot"),
    (entry(KEEP), ("slot = 4", "slot = 3"), "shares slot 3"),
    (
        entry("pto.keep %n {slot = 0 : i64} : i32"),
        ("return", "pto.threadfence\nreturn"),
        "at the end",
    ),
    (
        entry("%r = pto.resume {slot = 0 : i64} : i32"),
        ("%r =", "pto.threadfence\n%r ="),
        "at the start",
    ),
    (entry(""), ("simt_entry", "simt_entry, pto.simt_max_regs = 129 : i32"), "from 1 to 128"),
    (kernel("%y = arith.addi %x, %c1 : i32"), ("pto.simt_entry", ""), "not marked pto.simt_entry"),
    (
        sections(FILL),
        ("1>>> { // second", "1>>> {\npto.section.simt<<<32, 1, 1>>> {\n}"),
        "cannot launch",
    ),
    (sections(FILL), ("32, 1, 1", "64, 64, 1"), "1 to 2048 threads"),
    (sections(FILL), ("1, 1>>> { // second", "2, 1>>> {"), "needs [32, 1, 1] threads"),
    (sections(FILL, READ), (' {pto.unroll = "full"}', ""), "constant index"),
    (sections(FILL, READ), ("%kept[1]", "%kept[2]"), "outside the 2 elements"),
    (sections(FILL, READ), ("%c0 to %end", "%c0 to %c1"), "has not stored"),
    (sections(FILL, count=123), ("123", "124"), "slots to 124"),
]


@pytest.mark.parametrize(("text", "edit", "reason"), CASES, ids=[case[2] for case in CASES])
def test_one_edit_makes_simt_code_illegal(text, edit, reason):
    assert errors(text) == []
    found = errors(text.replace(*edit))
    assert {each.kind for each in found} == {"illegal"}
    assert any(reason in each.message for each in found)


def test_an_illegal_kernel_still_runs_with_a_warning():
    text = kernel("%y = pto.redux_max %x : i32 -> i32", (32, 1, 1))
    x, y = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    (finding,) = load_text(text).run(x, y).findings
    assert (finding.kind, finding.severity) == ("illegal", "warning")
    assert finding.locations[0].line == line_of(text, "redux_max")
    assert y.tolist() == [31] * 32
