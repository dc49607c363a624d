"""What `check` refuses of vector code. The legal and the broken forms follow `ptoas` 0.60."""

import re

import pytest

from tests.support import line_of, load_text

_SHORT = {
    r"\bR<": "!pto.vreg<",
    r"\bV<": "!pto.vmi.vreg<",
    r"\bM<": "!pto.vmi.mask<",
    r"\bP<(\w+)>": r"!pto.ptr<\1, ub>",
    r"(?<![\w<])(b8|b16|b32)\b": r"!pto.mask<\1>",
    r"\bL<": "#pto.vmi.layout<",
}
F32, F16, I32, FP8 = "R<64xf32>", "R<128xf16>", "R<64xi32>", "R<256xf8E4M3FN>"
WIDE, ANY = "V<128xf32>", "M<128xpred>"


def spelt_out(text):
    for short, long in _SHORT.items():
        text = re.sub(short, long, text)
    return text


def helper(op):
    """Make a function of one op, written `name {attributes} (operand types) -> result types`."""
    head, _, signature = op.partition(" (")
    name, _, attributes = head.partition(" ")
    operands, _, results = signature.partition(") ->")
    given, made = (
        re.findall(r"[\w!.]+(?:<(?:[^<>]|<[^<>]*>)*>)?", each) for each in (operands, results)
    )
    names = [f"%a{index}" for index in range(len(given))]
    parameters = ", ".join(map(": ".join, zip(names, given, strict=True)))
    target = f"%r:{len(made)} = " if made else ""
    line = f'{target}"pto.{name}"({", ".join(names)}) {attributes} : ({operands}) -> ({results})'
    return spelt_out(f"func.func @f({parameters}) {{\npto.vecscope {{\n{line}\n}}\nreturn\n}}")


def errors(text):
    return [each for each in load_text(text, "a5").check() if each.severity == "error"]


CVT = 'vcvt {rnd = "R", sat = "SAT", part = "EVEN"}'
CASES = [
    # A legal op, the edit that breaks it, and what the error says.
    (f"vadd ({F16}, {F16}, b16) -> {F16}", (F16, FP8), "holds e4m3"),
    (f"vadd ({F32}, {F32}, b32) -> {F32}", ("b32", "b16"), "needs !pto.mask<b32>"),
    (f"vand ({I32}, {I32}, b32) -> {I32}", (f"> {I32}", "> R<64xui32>"), "needs one type"),
    (f"vrelu ({I32}, b32) -> {I32}", ("xi32", "xui32"), "holds u32"),
    (f"vdiv ({I32}, {I32}, b32) -> {I32}", ("xi32", "xui32"), "holds u32"),
    (f"vshl ({I32}, R<64xsi32>, b32) -> {I32}", ("si32", "ui32"), "needs si32"),
    (f"vshls ({I32}, i16, b32) -> {I32}", ("i16", "i32"), "needs i16"),
    (f"vmuls ({F16}, f16, b16) -> {F16}", (" f16", " f32"), "the scalar"),
    (f"{CVT} ({F32}, b32) -> {F16}", ("128xf16", "256xi8"), "cannot convert f32 to i8"),
    (f"{CVT} ({F32}, b32) -> {F16}", ('rnd = "R", ', ""), "needs rnd"),
    (f"{CVT} ({F32}, b32) -> {F16}", ("EVEN", "P1"), "part = EVEN or ODD"),
    (f"{CVT} ({F32}, b32) -> {F16}", (F16, I32), "takes no part"),
    (f"{CVT} ({F32}, b32) -> {F16}", ("b32", "b16"), "mask<b32>"),
    (f"{CVT} ({F16}, b16) -> {FP8}", ('"R"', '"O"'), "rnd = R, A, F, C or Z"),
    (f'vcvt {{part = "ODD"}} ({F16}, b16) -> {F32}', ("{", '{sat = "SAT", '), "takes no sat"),
    (
        f'vmulscvt {{rnd = "A", part = "ODD"}} ({F32}, f32, b32) -> {F16}',
        ('"A"', '"R"'),
        "only with A",
    ),
    (f'vtrc {{round_mode = "Z"}} ({F32}, b32) -> {F32}', ('"Z"', '"O"'), "rounds only"),
    ("vcadd (R<128xi16>, b16) -> R<64xi32>", ("64xi32", "128xi16"), "sums i16 into i32"),
    ('vpack {part = "LOWER"} (R<64xi32>) -> R<128xui16>', ("ui16", "i16"), "needs u8 or u16"),
    (f"vselr ({F32}, {I32}) -> {F32}", (I32, F32), "needs i32 or u32"),
    (f"vlds (P<f32>, index) -> {F32}, P<f32>", (", P<f32>", ", P<f16>"), "must return the type"),
    (f"vlds (P<f32>, index) -> {F32}", ("index", "i32"), "needs index"),
    (f'vsts {{dist = "PK_B32"}} ({F16}, P<f16>, index, b32) ->', ("b32", "b16"), "mask<b32>"),
    (f"vsstb ({F32}, P<f32>, i16, i16, b32) ->", ("i16, b32", "i32, b32"), "needs i16"),
    (
        "vgather2 (P<ui8>, R<128xui16>, b16) -> R<128xui16>",
        ("> R<128xui16", "> R<128xi16"),
        "needs u16",
    ),
    (f"vgather2 (P<f32>, {I32}, b32) -> {F32}", ("xi32", "xsi32"), "offsets"),
    (f"vscatter ({F16}, P<f16>, R<128xi16>, b16) ->", ("128xi16", "64xi32"), "offsets"),
    ('plds {dist = "NORM"} (P<i32>, index) -> b8', ("plds", "pldi"), "constant offset"),
    ('pset_b16 {pattern = "PAT_VL8"} () -> b16', ("VL8", "VL7"), "has no PAT_VL7"),
    ('pset_b16 {pattern = "PAT_ALL"} () -> b16', ("> b16", "> b32"), "mask<b16>"),
    ('punpack {part = "LOWER"} (b8) -> b16', ("b16", "b32"), "cannot make"),
    (f"vmi.vadd ({WIDE}, {WIDE}, {ANY}) -> {WIDE}", ("pred", "b16"), "is a b16 mask"),
    (f"vmi.vadd ({WIDE}, {WIDE}) -> {WIDE}", ("f32", "i64"), "holds i64"),
    (
        f"vmi.vadd ({WIDE}, {WIDE}) -> {WIDE}",
        (f"> {WIDE}", "> V<128xf32, L<contiguous>>"),
        "one layout",
    ),
    (f'vmi.vneg {{pmode = "zero"}} ({WIDE}, {ANY}) -> {WIDE}', ("zero", "merge"), "cannot lower"),
    ("vmi.vabs (V<64xsi32>) -> V<64xsi32>", ("si32", "i32"), "only siN is signed"),
    ("vmi.vmul (V<64xi16>, V<64xi16>) -> V<64xi16>", ("i16", "i8"), "holds i8"),
    (f"vmi.vcadd {{reassoc}} ({WIDE}, {ANY}) -> V<1xf32>", (" {reassoc}", ""), "needs {reassoc}"),
    (
        f'vmi.vcvt {{saturate = "SAT"}} ({WIDE}) -> V<128xsi32>',
        ("si32", "i32"),
        "only siN is signed",
    ),
    (
        f'vmi.vcvt {{saturate = "SAT"}} ({WIDE}) -> V<128xf16>',
        ('saturate = "SAT"', ""),
        "needs saturate",
    ),
    (f"vmi.extf (V<128xf16>) -> {WIDE}", ("extf", "truncf"), "as pto.vmi.extf does"),
    (f"vmi.load (P<f32>, index) -> {WIDE}", ("P<f32>", "P<i32>"), "holds i32"),
    (f"vmi.vgather (P<f32>, V<128xi32>, {ANY}) -> {WIDE}", ("xi32", "xi16"), "loads only u16"),
    (f'vmi.pset {{pattern = "PAT_ALL"}} () -> {ANY}', ("ALL", "H"), "only the pattern PAT_ALL"),
]


@pytest.mark.parametrize(("op", "edit", "reason"), CASES, ids=[case[2] for case in CASES])
def test_one_edit_makes_an_op_illegal(op, edit, reason):
    assert errors(helper(op)) == []
    (error,) = errors(helper(op.replace(*edit)))
    assert (error.kind, error.locations[0].line) == ("illegal", 3)
    assert reason in error.message


def stream(lines):
    return spelt_out(f"""func.func @f(%p: P<f32>, %n: index, %odd: i1) {{
    %c1 = arith.constant 1 : index
    pto.vecscope {{
    %start = pto.vldas %p : P<f32> -> !pto.align
    {lines}
    }}
    return
    }}""")


def load(result, state, mark=""):
    types = f"P<f32>, !pto.align -> {F32}, !pto.align"
    return f"%v{result}, %{result} = pto.vldus %p, %{state} : {types} {mark}\n"


def loop(body):
    head = "%end = scf.for %i = %c1 to %n step %c1 iter_args(%own = %first) -> (!pto.align)"
    return f"{load('first', 'start')}{head} {{\n{body}scf.yield %a : !pto.align\n}}"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (load("a", "start") + load("b", "a"), None),
        (loop(load("a", "own")), None),
        (f"scf.if %odd {{\n{load('a', 'start')}}} else {{\n{load('b', 'start')}}}", None),
        (load("a", "start") + load("b", "start", "// here"), "already taken"),
        (loop(load("a", "start", "// here")), "from before its loop"),
        ("pto.vstar %start, %p : !pto.align, P<f32> // here", "state of a load stream"),
    ],
    ids=range(6),
)
def test_an_alignment_state_forms_one_chain(lines, reason):
    text = stream(lines)
    found = [(each.locations[0].line, reason in each.message) for each in errors(text)]
    assert found == ([(line_of(text, "// here"), True)] if reason else [])
