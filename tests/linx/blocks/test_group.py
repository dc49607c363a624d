"""Whole shared tiles, and the products that four PEs compute from them."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import random
from tests.linx.blocks.late import EARLY, LATE, PE_NUMBER, Kernel, messages

N, K = 24, 64
A, B = random((128, K), "float16").round(), random((K, N), "float16", seed=1).round()
C = A.astype(np.float32) @ B
TURNED = np.ascontiguousarray(B.T)
MODES = pytest.mark.parametrize("mode", [{}, {"timing": True, "sanitize": True}], ids=["", "timed"])


def fpatr(trans_a=0, trans_b=0, c_scale=0, first="0, 0, 0, 0, 0, 0, 0"):
    return f"B.FPATR {first}, {trans_a}, {trans_b}, {c_scale}"


def shared(*numbers):
    return "\n".join(f"B.IOS S{number}, mask=1111" for number in numbers)


def product(kernel, m, sources, tiles, out, *, start="TMATMUL, FP16", options=None, **more):
    share = 16 if m <= 64 else 32
    before = f"{options or fpatr()}\n{shared(*tiles)}"
    results = more.pop("results", ["n<4KB>"])
    kernel.block(f"CUBE {start}", [m, out.shape[1], K], sources, results, before=before, **more)
    return kernel.store(out, "n#1", f"M{share}2ND", rows=share)


@MODES
@pytest.mark.parametrize("m", [128, 70, 64, 17])
def test_each_pe_gets_its_rows_of_a_shared_a(m, mode):
    share = 16 if m <= 64 else 32
    out = np.ones((4 * share, N), np.float32)
    kernel = Kernel().load(A[:m], "S0<16KB>").load(TURNED, "S1<4KB>", pes="0100")
    assert not product(kernel, m, [], [0, 1], out).run(**mode).findings
    np.testing.assert_array_equal(out[:m], C[:m])
    assert not out[m:].any()


def test_a_pe_without_rows_reads_no_local_operand():
    out, kernel = np.zeros((64, N), np.float32), Kernel().load(TURNED, "S1<4KB>")
    kernel.add("C.BSTART.STD COND, .Lidle", f"setc.gei {PE_NUMBER}, 2")
    kernel.load(A, layout="ND2M16", rows=16).add(".Lidle:")
    assert not product(kernel, 32, ["t#1"], [1], out).run().findings
    np.testing.assert_array_equal(out[:32], C[:32])


def test_a_product_of_local_tiles_keeps_m_for_each_pe():
    out = np.zeros_like(C)
    kernel = Kernel().load(A, rows=32).load(B, layout="ND2N8")
    kernel.block("CUBE TMATMUL, FP16", [32, N, K], ["t#2", "t#1"], ["t<4KB>"])
    assert not kernel.store(out, rows=32).run(pes=4).findings
    np.testing.assert_array_equal(out, C)


def test_four_pes_share_at_most_128_rows():
    with pytest.raises(npusim.KernelError, match="four PEs share 1 to 128 rows, not 129"):
        product(Kernel(), 129, [], [0, 1], C.copy()).run()


@pytest.mark.parametrize("generation", [EARLY, LATE])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0)])
def test_scales_turn_with_their_factors(generation, trans_a, trans_b):
    a, b = (each.astype(ml_dtypes.float8_e4m3fn) for each in (A, B))
    sa, sb = random((128, 2), "uint8", 125, 129), random((2, N), "uint8", 125, 129, seed=1)
    turn_b, out, kernel = trans_b != (generation == LATE), np.zeros_like(C), Kernel(generation)
    for number, (array, turn) in enumerate(
        [(a, trans_a), (sa, trans_a), (b, turn_b), (sb, turn_b)]
    ):
        kernel.load(np.ascontiguousarray(array.T) if turn else array, f"S{number}<8KB>")
    more = {"start": "TMATMULMX, e4m3", "options": fpatr(trans_a, trans_b)}
    assert not product(kernel, 128, [], range(4), out, **more).run().findings
    scaled_a, scaled_b = (
        A * 2.0 ** (sa - 127.0).repeat(32, 1),
        B * 2.0 ** (sb - 127.0).repeat(32, 0),
    )
    np.testing.assert_array_equal(out, scaled_a @ scaled_b)


def test_local_pairs_and_their_scales():
    """B is in N8 with its pairs along K there, and its scales are N x G."""
    values, n = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]), 40
    a, b = random((16, K), "uint8", 0, 8), random((K, n), "uint8", 0, 8, seed=1)
    sa, sb = random((16, 2), "uint8", 126, 129), random((n, 2), "uint8", 126, 129, seed=1)
    out, kernel, pairs = np.zeros((16, n), np.float32), Kernel(), {"dtype": "e2m1x2", "packed": 2}
    kernel.load(a[:, 0::2] | a[:, 1::2] << 4, layout="ND2M16", **pairs).load(sa)
    kernel.load(b[:, 0::2] | b[:, 1::2] << 4, layout="ND2N8", **pairs).load(sb)
    kernel.block("CUBE TMATMULMX, e2m1x2", [16, n, K], ["t#4", "t#3", "t#2", "t#1"], ["t<4KB>"])
    assert not kernel.store(out, layout="M162ND").run().findings
    left, right = (
        v * 2.0 ** (s - 127.0).repeat(32, 1) for v, s in [(values[a], sa), (values[b].T, sb)]
    )
    np.testing.assert_array_equal(out, left @ right.T)


@pytest.mark.parametrize("hint", ["None", "RawAccumulator", "RawAccumulatorInternalAccHint"])
def test_cscale_shrinks_each_row_of_c_first(hint):
    before, shifts = random(C.shape, "float32").round(), random((128, 1), "uint8", 0, 5)
    out, kernel = np.zeros_like(C), Kernel().load(TURNED, "S1<4KB>")
    kernel.load(before, rows=32).load(A, rows=32).load(shifts, rows=32)
    more = {"start": "TMATMUL.ACC, FP16", "datr": f"FP16, byte0, CCTRL.{hint}, RNONE, nosat"}
    product(kernel, 128, ["t#3", "t#2", "t#1"], [1], out, options=fpatr(c_scale=1), **more).run()
    np.testing.assert_array_equal(out, before / 2.0**shifts + C)


def test_late_maxima_are_those_of_the_final_result():
    out, rows, groups = (np.zeros((128, n), ml_dtypes.bfloat16) for n in (N, 1, 3))
    kernel = Kernel().load(A, "S0<16KB>").load(TURNED, "S1<4KB>")
    options, results = fpatr(first="16, 1, 1, 1, 1, 0, 0"), ["n<2KB>", "u<128B>", "m<256B>"]
    product(kernel, 128, [], [0, 1], out, options=options, results=results)
    kernel.store(rows, "u#1", rows=32).store(groups, "m#1", rows=32).run()
    expected = np.maximum(C, 0).astype(ml_dtypes.bfloat16).astype(float)
    np.testing.assert_array_equal(rows.astype(float)[:, 0], expected.max(1))
    np.testing.assert_array_equal(groups.astype(float), expected.reshape(128, 3, 8).max(2))


def test_a_raw_partial_sum_cannot_be_processed():
    kernel = Kernel().load(A, "S0<16KB>").load(TURNED, "S1<4KB>")
    more = {"options": fpatr(first="0, 1, 0, 0, 0, 0, 0"), "datr": "FP16, byte0, Max"}
    with pytest.raises(npusim.UnsupportedError, match="raw partial sum"):
        product(kernel, 128, [], [0, 1], C.copy(), **more).run()


X = random((128, 8), "float32")
QUARTER = 8
"""Thirty-two rows of X take so many cells."""


@MODES
def test_a_reader_takes_the_version_that_it_passed(mode):
    outs, kernel = [np.zeros((4, 8), np.float32) for _ in range(2)], Kernel()
    for first, out in enumerate(outs):
        kernel.load(X[first:][:1], "S3<128B>").store(out, "S3", rows=1, pes="1111")
    assert not kernel.run(**mode).findings
    np.testing.assert_array_equal(outs, [X[[0] * 4], X[[1] * 4]])


@MODES
def test_cells_go_through_an_assembled_tile_to_other_pes(mode):
    """Each PE puts its rows in, and takes out those of the PE at the other end."""
    out, kernel = np.zeros_like(X), Kernel().load(X, "t<1KB>", rows=32).set("x1", 0, QUARTER)
    part = "B.IOS mask=1111, ->S2<4KB>\nB.ASSEMBLE 1, 1, x1, 0, 4"
    kernel.block("TLSU TMOV", (32, 8), ["t#1"], datr="M322ND, Zero", after=part)
    kernel.set("x2", 3 * QUARTER).add("sub x2, x1, ->x1")
    view = "B.IOS S2, mask=1111\nB.SUBVIEW 0, x1, 0, 4"
    kernel.block("TLSU TMOV", (32, 8), [], ["t<1KB>"], datr="ND2M32, Zero", before=view)
    assert not kernel.store(out, rows=32).run(**mode).findings
    np.testing.assert_array_equal(out, X.reshape(4, 32, 8)[::-1].reshape(X.shape))


@pytest.mark.parametrize(("generation", "sizes"), [(LATE, ("4KB", 4)), (EARLY, ("1KB", 6))])
def test_four_loads_assemble_one_tile(generation, sizes):
    out, kernel = np.zeros_like(X), Kernel(generation).set("x1", 0, QUARTER)
    kernel.load(
        X, f"S0<{sizes[0]}>", rows=32, pes="1111", after=f"B.ASSEMBLE 1, 1, x1, 0, {sizes[1]}"
    )
    assert not kernel.store(out, "S0", pes="1000").run(timing=True, sanitize=True).findings
    np.testing.assert_array_equal(out, X)


def test_a_later_part_of_a_shared_tile_names_it_again():
    out, kernel = np.zeros_like(X), Kernel()
    kernel.load(X[64:], "S0<4KB>", after="B.ASSEMBLE 1, 0, zero, 16, 5").set("x0", X[:64])
    last = "B.IOS S0, mask=0001\nB.ASSEMBLE 0, 1, zero, 0, 5"
    kernel.block("TLSU TLOAD, FP32", (64, 8), after=last, scalars=[kernel.arrays[-1], 32])
    kernel.store(out, "S0", pes="0100").run()
    np.testing.assert_array_equal(out, X)


def test_parts_that_overlap():
    kernel = Kernel().load(X, "S0<4KB>", rows=32, pes="1111", after="B.ASSEMBLE 1, 1, zero, 0, 4")
    with pytest.raises(npusim.KernelError, match="two parts of this shared tile overlap"):
        kernel.store(X.copy(), "S0").run()


def test_a_plain_move_writes_and_reads_a_whole_tile():
    out, kernel = np.zeros((4, 8), np.float32), Kernel().load(X, "t<128B>", "NORM", rows=1)
    kernel.block("TLSU TMOV", [], ["t#1"], pes="0010", after="B.IOS mask=0010, ->S9<128B>")
    kernel.block("TLSU TMOV", [], [], ["u<128B>"], before=shared(9))
    assert not kernel.store(out, "u#1", "NORM", rows=1).run(timing=True).findings
    np.testing.assert_array_equal(out, X[[2] * 4])


def only_pe_3_loads(kernel, rows, label):
    kernel.add(f"C.BSTART.STD COND, {label}", f"setc.nei {PE_NUMBER}, 3")
    return kernel.load(rows, "S0<128B>").add(f"{label}:")


BARRIER = ("BSTART.SYS FALL", "sync.core", "BSTOP")


@MODES
def test_pes_that_branch_round_the_writes_meet_at_barriers(mode):
    outs, kernel = [np.zeros((4, 8), np.float32) for _ in range(2)], Kernel()
    for first, out in enumerate(outs):
        only_pe_3_loads(kernel, X[first:][:1], f".L{first}").add(*BARRIER)
        kernel.store(out, "S0", rows=1, pes="1111").add(*BARRIER)
    assert not kernel.run(**mode).findings
    np.testing.assert_array_equal(outs, [X[[0] * 4], X[[1] * 4]])


def test_without_barriers_such_pes_may_miss_a_write():
    kernel = only_pe_3_loads(only_pe_3_loads(Kernel(), X[:1], ".L0"), X[1:2], ".L1")
    kernel.add("C.BSTART.STD COND, .L2", f"setc.eqi {PE_NUMBER}, 3")
    result = kernel.store(X[:4].copy(), "S0", rows=1, pes="1111").add(".L2:").run()
    assert "another PE wrote S0 twice before this one read it" in messages(result)


@MODES
def test_a_tile_that_nobody_writes_is_a_deadlock(mode):
    result = Kernel().store(X.copy(), "S5").run(check=False, **mode)
    assert result.status == "deadlock"
    assert "a PE to finish writing S5" in str(result.findings[0])


def test_shared_tiles_bring_four_pes_unless_a_setting_says_otherwise():
    out = np.zeros_like(C)
    kernel = product(Kernel().load(A, "S0<16KB>").load(TURNED, "S1<4KB>"), 128, [], [0, 1], out)
    assert (kernel.open().machine.name, Kernel().open().machine.name) == (
        "linx-0.59-4pe",
        "linx-0.59",
    )
    assert "written for 4 PEs" in messages(kernel.run(pes=1))[0]
    np.testing.assert_array_equal(out, np.vstack([C[:32], 0 * C[32:]]))
