"""`check` finds what the card gets wrong in a tile op whose operands are all constant."""

import pytest

from tests.pto.tile.placed import COLUMN, kernel
from tests.support import line_of, load_text

A, A_AT_0 = "4x64xf32", "4x64xf32@0"
WIDE, MAXIMA = "8x192xf32", f"8x1xf32, {COLUMN}"


def found(text):
    return [(each.kind, each.severity, each.locations[0].line) for each in load_text(text).check()]


def used(*operands):
    """One op on A3, whose result is then printed."""
    k = kernel("a3", *operands)
    result = f"t{len(operands) - 2}"
    k.line(f"pto.tprint ins(%{result} : {{{result}}})")
    return k


def in_place(before="", after=""):
    """A reciprocal written over its source on A3, with some text on each side."""
    k = used("trecip", A_AT_0, A_AT_0)
    k.lines[-2] = f"{before} {k.lines[-2]} {after}"
    return k.text.replace("@kernel()", "@kernel(%go: i1, %at: i64)")


@pytest.mark.parametrize(
    ("kind", "faulty", "sound"),
    [
        ("overlap", ("trecip", A_AT_0, A_AT_0), ("trecip", A_AT_0, A)),
        ("overlap", ("texp", A_AT_0, "4x64xf32@256"), ("texp", A_AT_0, A_AT_0)),
        ("scratch", ("trowmax", WIDE, MAXIMA, MAXIMA), ("trowmax", WIDE, WIDE, MAXIMA)),
    ],
)
def test_a_fault_is_found_without_a_run(kind, faulty, sound):
    text = used(*faulty).text
    assert found(text) == [(kind, "error", line_of(text, f"pto.{faulty[0]}"))]
    assert found(used(*sound).text) == []


@pytest.mark.parametrize(
    ("condition", "severities"),
    [
        ("%if = arith.constant true", ["error"]),
        ("%if = arith.andi %go, %go : i1", ["warning"]),
        ("%if = arith.constant false", []),
    ],
)
def test_a_fault_in_a_branch_is_an_error_only_if_it_is_sure_to_run(condition, severities):
    text = in_place(f"{condition} scf.if %if {{", "}")
    assert [severity for _, severity, _ in found(text)] == severities


def test_a_wrong_result_that_nothing_uses_is_a_warning_but_overrun_scratch_is_not():
    overlap = found(kernel("a3", "trecip", A_AT_0, A_AT_0).text)
    overrun = found(kernel("a3", "trowmax", WIDE, MAXIMA, MAXIMA).text)
    assert [each[:2] for each in overlap + overrun] == [
        ("overlap", "warning"),
        ("scratch", "error"),
    ]


def test_a_tile_whose_address_is_an_argument_is_left_to_the_run():
    text = in_place().replace("%t1 = pto.alloc_tile addr = %c0", "%t1 = pto.alloc_tile addr = %at")
    assert found(text) == []
    (finding, *_) = load_text(text).run(True, 0, check=False).findings
    assert finding.kind == "overlap"
