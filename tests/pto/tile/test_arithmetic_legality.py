"""What ptoas refuses of elementwise ops, reductions and masks: each next to a form that it takes."""

import pytest

from tests.pto.tile.placed import COLUMN, findings, kernel, refusals

F, H, S, W, B = (f"32x64x{element}" for element in ("f32", "f16", "i16", "i32", "i8"))
HALF, TURNED, COL, MASK = f"{F}, valid=16x64", f"{F}, {COLUMN}", f"32x1xf32, {COLUMN}", "32x32xui8"
INDEX, BLOCKS, ROW = f"32x1xi32, {COLUMN}", "32x8xf32", "1x64xf32"
BINARY = "{isBinary = true}"

# The target, the op, its legal operands, and then one of them by position and what replaces it.
CASES = [
    ("a3", "tadd", [F, F, F], 1, HALF, "one valid shape"),
    ("a5", "tadd", [F, F, F], 2, TURNED, "row-major"),
    ("a5", "tneg", [HALF, F], 0, f"{F}, valid=32x8", "valid columns"),
    ("a3", "tadds", [TURNED, "f32", TURNED], 0, HALF, "one valid shape"),
    ("a3", "tands", [S, "i16", S], 1, "f32", "an integer"),
    ("a3", "tlrelu", [H, "f32", H], 1, "f16", "to be f32"),
    ("a3", "tfmods", [F, "f32", F], 1, "f16", "to be f32"),
    ("a3", "taxpy", [H, "f16", F], 2, "32x128xf32, valid=32x64", "one shape"),
    ("a3", "trem", [F, F, "2x64xf32", F], 2, ROW, "at least 2x64"),
    ("a3", "txor", [S, S, S, S], 2, W, "one element type"),
    ("a3", "tpow", [F, F, F, F], 2, HALF, "one valid shape"),
    ("a3", "tprelu", [F, F, "33x32xui8", F], 2, MASK, "33 rows"),
    ("a3", "trowexpandadd", [F, BLOCKS, F], 1, "32x16xf32", "8 valid columns"),
    ("a5", "trowexpandmax", [COL, F, F], 1, HALF, "a source with the valid shape"),
    ("a3", "trowexpandmul", [F, COL, BLOCKS, F], 2, ROW, "1024 bytes"),
    ("a3", "trowexpandmul", [F, COL, BLOCKS, F], 1, BLOCKS, "column-major column"),
    ("a5", "tcolexpandsub", [F, ROW, F], 1, f"{ROW}, valid=1x8", "valid columns"),
    ("a3", "tpartadd", [F, HALF, F], 0, HALF, "a source with the valid shape"),
    ("a5", "tpartmax", [HALF, HALF, HALF], 0, F, "no larger"),
    ("a3", "trowsum", [F, F, COL], 1, H, "one element type"),
    ("a5", "trowsum", [F, H, COL], 2, BLOCKS, "one valid column"),
    ("a3", "trowargmax", [F, BLOCKS, INDEX], 1, "16x8xf32", "at least 32x2"),
    ("a5", "trowargmin", [F, INDEX], 1, COL, "to hold i32"),
    ("a3", "tcolmax", [F, ROW], 1, f"{ROW}, valid=1x8", "valid columns"),
    ("a5", "tcolargmax", [F, "1x64xi32"], 1, W, "one valid row"),
    ("a3", "tcmp", [F, F, MASK], 2, S, "to hold i8"),
    ("a5", "tcmp", [F, F, B], 2, MASK, "one shape"),
    ("a3", "tcmps", [F, "f32", MASK], 0, HALF, "valid rows"),
    ("a3", "tsel", [MASK, F, F, "1x8xi32", F], 3, MASK, "32 bits"),
    ("a3", "tsels", [MASK, F, ROW, "f32", F], 2, "1x8xf32", "256 bytes"),
    ("a5", "thistogram", [S, f"32x1xui8, {COLUMN}", "32x256xi32"], 2, W, "256 valid columns"),
]


@pytest.mark.parametrize(("target", "op", "operands", "at", "wrong", "words"), CASES)
def test_one_wrong_operand_is_refused(target, op, operands, at, wrong, words):
    assert refusals(kernel(target, op, *operands)) == []
    (message,) = refusals(kernel(target, op, *operands[:at], wrong, *operands[at + 1 :]))
    assert words in message


@pytest.mark.parametrize(
    ("operands", "refused_on"),
    [
        (("tadd", B, B, B), "a3"),
        (("tdiv", W, W, W), "a3"),
        (("tnot", W, W), "a3"),
        (("trem", H, H, H), "a3"),
        (("taddrelu", F, F, F), "a5"),
        (("tmul", B, B, B), "a3 a5"),
        (("tabs", W, W), "a3 a5"),
    ],
)
def test_each_target_has_its_own_types(operands, refused_on):
    refused = [target for target in ("a3", "a5") if refusals(kernel(target, *operands))]
    assert refused == refused_on.split()


def test_attributes_bring_rules_of_their_own():
    precise = "{precisionType = #pto<rsqrt_precision high_precision>}"
    assert "scratch tile" in refusals(kernel("a5", "trsqrt", F, F, attributes=precise))[0]
    assert refusals(kernel("a5", "trsqrt", F, ROW, F, attributes=precise)) == []
    assert "isBinary" in refusals(kernel("a3", "tcolsum", F, F, ROW))[0]
    assert "4096 bytes" in refusals(kernel("a3", "tcolsum", F, ROW, ROW, attributes=BINARY))[0]


def test_a_result_of_0x0_waives_the_rules_on_shapes():
    assert refusals(kernel("a3", "trowexpandmax", F, COL, F, f"{F}, valid=0x0")) == []
    assert refusals(kernel("a3", "trowsum", F, f"32x1xf32, valid=0x0, {COLUMN}")) == []


def test_an_illegal_op_still_runs_with_a_warning():
    (finding,) = findings(kernel("a3", "tadd", B, B, B))
    assert (finding.kind, finding.severity) == ("illegal", "warning")
