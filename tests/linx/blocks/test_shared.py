"""Shared tiles, GMOV and PE masks, on one PE and on four."""

import numpy as np
import pytest

from tests.linx.blocks.kernels import bind, dims, load, random, run, store, transfer

FOUR = "linx-2026-08-4pe"
X = random((8, 16))


def own_part(register, array):
    """Move a pointer to this PE's slice of the first axis."""
    return f"""
        C.BSTART.STD
        ssrget 2050, ->x2
        hl.addi zero, {array[0].nbytes}, ->t
        madd x2, t#1, {register}, ->{register}
    """


def load_shared(register, array, size, mask="1111"):
    return transfer("TLOAD", register, array, f"B.IOS mask={mask}, ->S3<{size}>")


def broadcast(size):
    return f"BSTART.TLSU TMOV.S2L.BROADCAST, FP32\nB.IOS S3, mask=1111\n{bind([], [f't<{size}>'])}"


@pytest.mark.parametrize("target", [None, FOUR])
def test_only_the_quarters_in_the_mask_are_replaced(target):
    out = np.zeros_like(X)
    text = load_shared("a0", X, "512B") + load_shared("a1", X, "512B", "1100")
    run(text + transfer("TSTORE", "a2", out, "B.IOS S3, mask=1111"), X, -X, out, target=target)
    np.testing.assert_array_equal(out, np.vstack((-X[:4], X[4:])))


@pytest.mark.parametrize("timing", [False, True])
def test_each_pe_publishes_a_quarter_twice_and_all_see_both_wholes(timing):
    x, first, second = random((4, 8, 16)), *np.zeros((2, 4, 8, 16), np.float32)
    publish = "BSTART.TLSU TMOV.L2S.PUBLISH, FP32\nB.IOS mask=1111, ->S3<512B>\n" + bind(["t#1"])
    text = f"""
        {own_part("a0", x)} {own_part("a1", x)} {own_part("a2", x)}
        {load("a0", X, "t<512B>")} {publish}
        {broadcast("512B")} {store("a1", X)}
        BSTART.TEPL TNEG, FP32
        {dims(16, 8)}
        {bind(["t#1"], ["t<512B>"])}
        {publish}
        {broadcast("512B")} {store("a2", X)}
    """
    run(text, x, first, second, target=FOUR, timing=timing)
    whole = np.vstack([x[pe, 2 * pe : 2 * pe + 2] for pe in range(4)])
    np.testing.assert_array_equal(first, [whole] * 4)
    np.testing.assert_array_equal(second, [-whole] * 4)


@pytest.mark.parametrize("transposed", [False, True])
def test_group_matmul_shares_the_right_operand(transposed):
    a, b = random((4, 8, 32), "int8"), random((32, 16), "int8", seed=1)
    out, stored = np.zeros((4, 8, 16), np.int32), b.T.copy() if transposed else b
    text = f"""
        {own_part("a0", a)} {own_part("a2", out)}
        {load("a0", a[0])} {load_shared("a1", stored, "512B")}
        BSTART.CUBE TMATMUL, S8
        B.FPATR 0, 0, 0, 0, 0, 0, 0, 0, {int(transposed)}
        {dims(8, 16, 32)}
        B.IOS S3, mask=1111
        {bind(["t#1"], ["u<512B>"])}
        {store("a2", out[0], "u#1")}
    """
    run(text, a, stored, out, target=FOUR)
    np.testing.assert_array_equal(out, a.astype(np.int32) @ b)


def test_gmov_swaps_neighbours():
    x, out = random((4, 8, 16)), np.zeros((4, 8, 16), np.float32)
    text = f"""
        {own_part("a0", x)} {own_part("a1", x)}
        xori x2, 1, ->x3
        {load("a0", X)}
        BSTART.TLSU GMOV, FP32
        {bind(["t#1"], ["t<8KB>"])}
        B.IOR [x3],[]
        {store("a1", X)}
    """
    run(text, x, out, target=FOUR)
    np.testing.assert_array_equal(out, x[[1, 0, 3, 2]])


def test_a_pe_outside_the_mask_does_nothing():
    out = np.zeros((4, 8, 16), np.float32)
    masked_store = transfer("TSTORE", "a1", X, bind(["t#1"], mask="1100"))
    run(own_part("a1", out) + load("a0", X) + masked_store, X, out, target=FOUR)
    np.testing.assert_array_equal(out, [X, X, 0 * X, 0 * X])


def test_waiting_for_a_quarter_that_never_comes_is_a_deadlock():
    text = f"""
        C.BSTART.STD COND, leave
        ssrget 2050, ->t
        setc.eqi t#1, 2
        {load_shared("a0", X, "512B")}
        {broadcast("512B")}
    leave:
    """
    result = run(text, X, target=FOUR, check=False)
    assert result.status == "deadlock"
    assert "PE 2 to write its quarter of S3" in result.findings[0].message


@pytest.mark.parametrize(
    ("meeting", "races"),
    [("", True), (load_shared("a0", X, "512B") + broadcast("512B"), False)],
)
def test_a_shared_tile_orders_the_pes_that_meet_at_it(meeting, races):
    text = f"""
        {load("a0", X)} {transfer("TSTORE", "a1", X, bind(["t#1"], mask="1000"))}
        {meeting}
        {load("a1", X)}
    """
    result = run(text, X, np.zeros_like(X), target=FOUR, sanitize=True, check=False)
    assert [finding.kind for finding in result.errors] == ["race"] * races


def test_a_reader_starts_after_every_quarter_has_arrived():
    text = load_shared("a0", X, "512B") + broadcast("512B")
    spans = [span for span in run(text, X, target=FOUR, trace=True).timeline if span.unit == "tlsu"]
    written = max(span.end for span in spans if span.name == "TLOAD")
    assert min(span.start for span in spans if span.name.startswith("TMOV")) >= written
