import pytest

from tests.pto.scalar.kernels import source
from tests.support import load_text

TILE = "!pto.tile_buf<vec, 8x8xf32>"
SET, WAIT = (f"pto.{verb}_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]" for verb in ("set", "wait"))
UNKNOWN = "%x = pto.load_scalar %m[%c0] : !pto.ptr<i64> -> i64 %go = arith.trunci %x : i64 to i1"


def tile_at(address):
    return f"""%at = arith.constant {address} : i64
    %t = pto.alloc_tile addr = %at : {TILE}
    pto.tadd ins(%t, %t : {TILE}, {TILE}) outs(%t : {TILE})"""


def check(body, helpers=""):
    """Each finding's kind, severity, and line counted from the body's first."""
    findings = load_text(source(body, helpers)).check()
    return [(each.kind, each.severity, each.locations[0].line - 2) for each in findings]


@pytest.mark.parametrize(
    "body",
    [
        f"{SET} {WAIT}",
        tile_at(256 * 1024 - 256),
        f"%no = arith.constant false scf.if %no {{ {WAIT} pto.nothing }}",
        f"scf.for %i = %c0 to %c2 step %c1 {{ {SET.replace('flag', 'flag_dyn').replace('<EVENT_ID1>', '%i')} }} {WAIT}",
    ],
)
def test_sound_kernels_have_no_findings(body):
    assert check(body) == []


def test_a_set_in_a_callee_counts():
    assert check(f"call @g() : () -> () {WAIT}", f"func.func private @g() {{ {SET} return }}") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (WAIT, [("deadlock", "error", 1)]),
        (f"{UNKNOWN} scf.if %go {{\n{WAIT} }}", [("deadlock", "warning", 2)]),
        (
            f"pto.section.cube {{ {SET} }}\npto.section.vector {{ {WAIT} }}",
            [("leftover-flag", "warning", 1), ("deadlock", "error", 2)],
        ),
        (tile_at(16), [("misaligned", "error", 2)]),
        (tile_at(256 * 1024 - 128), [("out-of-bounds", "error", 2)]),
        ("pto.section.cube {\npto.section.vector { } }", [("invalid", "error", 2)]),
        ("pto.one\npto.two", [("unsupported", "error", 1), ("unsupported", "error", 2)]),
    ],
)
def test_mistakes_are_found_at_their_lines(body, expected):
    assert check(body) == expected


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("pto.vecscope { pto.barrier <PIPE_V> }", "invalid", "cannot be inside pto.vecscope"),
        ("pto.set_flag_dyn[<PIPE_V>, <PIPE_S>, %c8]", "invalid", "0 to 7"),
        ('pto.rls_buf "PIPE_V", 3, 0', "invalid", "nothing acquires"),
    ],
)
def test_misused_sync(body, kind, words):
    findings = load_text(source(body)).check()
    assert any(each.kind == kind and words in each.message for each in findings)


def test_a_section_must_match_its_function():
    text = """func.func @k() attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
      pto.section.vector { } return }"""
    assert [each.kind for each in load_text(text).check()] == ["invalid"]
