"""Results on their sources, scratch tiles, and the UB and flags that the library takes itself."""

import numpy as np
import pytest

from tests.pto.tile.placed import COLUMN, findings, kernel, kinds
from tests.support import Builder, both_modes, line_of

A, A_AT_0, BITS, BITS_AT_0 = "4x64xf32", "4x64xf32@0", "4x64xi16", "4x64xi16@0"
SUMS = f"8x1xf32, {COLUMN}"
HIDDEN = 184 * 1024


@pytest.mark.parametrize(
    "operands",
    [
        ("tfmod", A_AT_0, A, A_AT_0),
        ("tfmod", A, A_AT_0, A_AT_0),
        ("tfmods", A_AT_0, "f32", A_AT_0),
        ("trem", A_AT_0, A, "2x64xf32", A_AT_0),
        ("trecip", A_AT_0, A_AT_0),
        ("tdivs", "f32", A_AT_0, A_AT_0),
        ("tands", BITS_AT_0, "i16", BITS_AT_0),
        ("tors", BITS_AT_0, "i16", BITS_AT_0),
        ("txors", BITS_AT_0, "i16", BITS, BITS_AT_0),
        ("tpow", A_AT_0, A, A, A_AT_0),
        ("tprelu", A_AT_0, A, "5x32xui8", A_AT_0),
        ("tpartadd", A, f"{A_AT_0}, valid=4x8", A_AT_0),
        ("tcolargmax", A_AT_0, A, "1x64xi32@0"),
    ],
    ids=lambda operands: operands[0],
)
def test_ops_of_several_steps_work_in_place_only_on_a5(operands):
    assert kinds(kernel("a3", *operands)) == ["overlap"]
    assert kinds(kernel("a5", *operands)) == []


@pytest.mark.parametrize("target", ["a3", "a5"])
@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        (("tadd", A_AT_0, A_AT_0, A_AT_0), []),
        (("tdivs", A_AT_0, "f32", A_AT_0), []),
        (("texp", "4x64xf32@256", A_AT_0), []),
        (("texp", A_AT_0, "4x64xf32@256"), ["overlap"]),
        (("texp", A_AT_0, "4x128xf32@0, valid=4x64"), ["overlap"]),
        (("texp", "4x128xf32@0, valid=4x64", "4x128xf32@256, valid=4x64"), []),
        (("trowsum", "8x64xf32@0", A, f"8x1xf32@0, {COLUMN}"), []),
        (("tcolsum", A_AT_0, "1x64xf32@0"), []),
        (("tcolsum", A_AT_0, "1x64xf32@256"), ["overlap"]),
        (("tcolexpandadd", A, "1x64xf32@0", A_AT_0), ["overlap"]),
        (("tpartadd", A, f"{A_AT_0}, valid=2x64", A_AT_0), []),
        (("tcmps", A_AT_0, "f32", "4x32xui8@0"), []),
        (("tsel", "4x32xui8@0", A, A, A_AT_0), ["overlap"]),
    ],
)
def test_a_result_may_lie_on_a_source_while_writing_stays_behind(target, operands, expected):
    assert kinds(kernel(target, *operands)) == expected


@both_modes
def test_an_overlap_names_both_tiles_and_their_allocations(mode):
    k = kernel("a3", "trecip", A_AT_0, A_AT_0)
    (finding,) = findings(k, **mode)
    assert finding.severity == "error"
    assert "writes %t1 over its source %t0, at UB bytes 0 to 1023" in finding.message
    lines = [line_of(k.text, each) for each in ("pto.trecip", "%t1 =", "%t0 =")]
    assert [place.line for place in finding.locations] == lines


def test_long_rows_that_lie_earlier_are_only_doubted_on_a3():
    (finding,) = findings(kernel("a3", "texp", "4x128xf32@256", "4x128xf32@0"))
    assert (finding.kind, finding.severity) == ("overlap", "warning")


def test_each_address_of_a_loop_is_checked():
    k = Builder("a3")
    k.tile("src", (1, 64), np.float32, address=512)
    k.line(f"scf.for %i = {k.const(0)} to {k.const(768)} step {k.const(256)} {{")
    k.line("%at = arith.index_cast %i : index to i64")
    k.line("%dst = pto.alloc_tile addr = %at : {src}")
    k.line("pto.trecip ins(%src : {src}) outs(%dst : {src})\n}")
    (finding,) = findings(k)
    assert "UB bytes 512 to 767" in finding.message


@pytest.mark.parametrize(
    ("op", "src", "enough", "too_small", "dst"),
    [
        ("trowmax", "8x192xf32", "8x64xf32", "7x64xf32", SUMS),
        ("trowmin", "8x192xf32", "8x64xf32", "64x32xf32", SUMS),
        ("trowsum", "8x256xf32", "8x128xf32", "8x64xf32", SUMS),
        ("trowsum", "8x1024xf32", "1x1024xf32", "1x512xf32", SUMS),
        ("trowargmax", "8x512xf32", "8x24xf32", "8x16xf32", f"8x1xi32, {COLUMN}"),
        ("tcolargmin", "8x64xf32", "1x128xf32", "1x64xf32", "1x64xi32"),
        ("tcolargmin", "8x64xf16", "1x192xf16", "1x128xf16", "1x64xi32"),
    ],
)
def test_reductions_need_their_scratch_on_a3_alone(op, src, enough, too_small, dst):
    assert "scratch" not in kinds(kernel("a3", op, src, enough, dst))
    assert "scratch" in kinds(kernel("a3", op, src, too_small, dst))
    assert kinds(kernel("a5", op, src, too_small, dst)) == []


def test_short_float_rows_need_no_scratch():
    assert kinds(kernel("a3", "trowsum", "8x64xf32@0", "1x8xf32@0", SUMS)) == []


@pytest.mark.parametrize("others", [(BITS_AT_0, BITS), (BITS, BITS_AT_0)])
def test_scratch_on_an_operand_is_an_error(others):
    src, dst = others
    assert kinds(kernel("a3", "txor", src, BITS, BITS_AT_0, dst)) == ["scratch"]
    assert kinds(kernel("a5", "txor", src, BITS, BITS_AT_0, dst)) == []


@both_modes
def test_only_the_part_of_the_scratch_that_is_needed_is_overwritten(mode):
    k = Builder("a3")
    k.load("src", np.ones((8, 192), np.float32))
    k.load("tmp", np.ones((8, 192), np.float32))
    k.tile("most", (8, 1), np.float32, extra=COLUMN)
    k.op("trowmax", ["src", "tmp"], ["most"])
    left = k.store("tmp", (8, 192), np.float32)
    k.run(**mode)
    assert np.isnan(left[:, :64]).all()
    assert (left[:, 64:] == 1).all()
    assert kinds(k, sanitize=True) == ["scratch"]


def scaled_by_rows(target, bias_at, *scratch):
    k = Builder(target)
    k.load("x", np.ones((16, 64), np.float32))
    k.load("scale", np.ones((16, 1), np.float32), extra=COLUMN)
    k.tile("tmp", (2, 64), np.float32)
    k.tile("bias", (16, 64), np.float32, address=bias_at)
    k.op("tadd", ["x", "x"], ["bias"])
    k.op("trowexpandmul", ["x", "scale", *scratch], ["x"])
    return k, k.store("bias", (16, 64), np.float32)


def test_a_column_is_spread_over_the_top_of_ub_unless_there_is_a_scratch_tile():
    k, bias = scaled_by_rows("a3", HIDDEN)
    assert kinds(k, sanitize=True) == ["scratch"]
    assert np.isnan(bias[:2]).all()
    assert (bias[2:] == 2).all()
    for arguments in (("a3", HIDDEN + 512), ("a3", HIDDEN, "tmp"), ("a5", HIDDEN)):
        k, bias = scaled_by_rows(*arguments)
        assert kinds(k, sanitize=True) == []
        assert (bias == 2).all()


def test_an_operand_at_the_top_of_ub_is_found_in_every_mode():
    (finding,) = findings(kernel("a3", "trowexpandmul", f"8x64xf32@{HIDDEN}", SUMS, "8x64xf32"))
    assert (finding.kind, finding.severity) == ("scratch", "error")
    assert f"move %t0 below byte {HIDDEN}" in finding.hint


def test_the_hidden_scratch_is_not_in_the_peak_of_ub():
    (ub,) = kernel("a3", "trowexpandmul", "8x64xf32@0", SUMS, "8x64xf32@0").run(timing=True).buffers
    assert ub[:2] == ("ub", 49152 + 32)


def test_two_uses_of_the_hidden_scratch_need_no_barrier():
    k = kernel("a3", "trowexpandmul", "8x64xf32", SUMS, "8x64xf32")
    k.tile("other", (8, 64), np.float32, address=0)
    k.op("trowexpandadd", ["t0", "t1"], ["other"])
    assert "race" not in kinds(k, sanitize=True, sync="explicit")


@pytest.mark.parametrize(
    ("operands", "takes_it"),
    [
        (("tdivs", "4x64xi32", "i32", "4x64xi32"), True),
        (("tdivs", A, "f32", A), False),
        (("tshl", BITS, BITS, BITS), True),
        (("tpow", A, A, A, A), True),
        (("trowprod", "8x64xf32", A, SUMS), True),
        (("trowsum", "8x64xi32", "1x8xi32", f"8x1xi32, {COLUMN}"), True),
        (("trowsum", "8x64xf32", A, SUMS), False),
        (("trowargmax", "8x128xf32", "8x128xf32", f"8x1xi32, {COLUMN}"), True),
        (("trowargmax", "8x64xf32", "8x64xf32", f"8x1xi32, {COLUMN}"), False),
    ],
)
def test_ops_that_use_the_scalar_unit_take_event_0(operands, takes_it):
    for event, collides in ((0, takes_it), (1, False)):
        k = kernel("a3", *operands)
        flag = f"_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID{event}>]"
        k.lines[-1:] = [f"pto.set{flag}", k.lines[-1], f"pto.wait{flag}"]
        assert ("event-collision" in kinds(k)) == collides


@pytest.mark.parametrize(("target", "flag", "races"), [("a3", 0, 1), ("a3", 1, 0), ("a5", 0, 0)])
def test_the_scalar_unit_writes_the_scratch_of_tsels(target, flag, races):
    k = kernel(target, "tsels", "4x32xui8", A, A, "f32", A)
    select = k.lines.pop()
    k.op("tadd", ["t2", "t2"], ["t1"])
    k.line("pto.barrier <PIPE_V>")
    if flag:
        k.flag("V", "S")
    k.line(select)
    assert kinds(k, sanitize=True, sync="explicit").count("race") == races
