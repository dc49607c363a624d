"""Grids, masks, divergence, tiles and faults of SIMT blocks."""

import numpy as np
import pytest

import npusim
from npusim.isa.linx.blocks import lanes
from tests.linx.blocks.kernels import JUNE, bind, dims, load, random, run, simt, store
from tests.linx.programs import EXAMPLES


def test_every_point_of_the_grid_runs_once():
    out = np.zeros((2, 3, 128), np.int32)
    body = """
        l.madd lc2.uh, lb1.uh, lc1.uh, ->t.d
        v.add lc0.uh, t#1.sd<<8, ->vt.w
        v.sw vt#1.sw, [ri0.sd, lc0<<2, t#1.sd<<9]
    """
    simt(body, out, shape=[100, 3, 2])
    want = np.arange(128) + 256 * np.arange(6).reshape(2, 3, 1)
    np.testing.assert_array_equal(out, np.where(np.arange(128) < 100, want, 0))


def test_disabled_lanes_touch_no_memory():
    x, out = random(70, "int32", 1, 99), np.zeros(256, np.int32)
    body = """
        v.cmp.ltu lc0.uh, ri2.sd, ->p
        b.z done
        v.lwi [ri0.sd, lc0<<2, 0], ->vt.w
        v.swi vt#1.sw, [ri1.sd, lc0<<2, 0]
    done:
    """
    simt(body, x, out, 70, shape=[256])
    np.testing.assert_array_equal(out, np.pad(x, (0, 186)))


def test_lanes_and_groups_leave_a_loop_at_different_times():
    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    out = np.zeros(150, np.int32)
    body = """
        l.addi p, 0, ->u.d
        v.addi lc0.uh, 1, ->vu.w
        v.mov zero.uw, ->vm.w
    again:
        v.cmp.nei vu#1.sw, 1, ->p
        b.z done
        v.srli vu#1.sw, 1, ->vn.w
        v.add vu#1.sw, vu#1.sw<<1, ->vt.w
        v.addi vt#1.sw, 1, ->vt.w
        v.andi vu#1.sw, 1, ->vt.w
        v.csel vt#1.sw, vt#2.sw, vn#1.sw, ->vu.w
        v.addi vm#1.sw, 1, ->vt.w
        v.psel p, vt#1.sw, vm#1.sw, ->vm.w
        j again
    done:
        l.addi u#1.ud, 0, ->p
        v.swi vm#1.sw, [ri0.sd, lc0<<2, 0]
    """
    simt(body, out, shape=[150])
    assert out.tolist() == [collatz(n) for n in range(1, 151)]


def test_the_groups_of_a_sequential_block_see_earlier_ones():
    x = random((5, 8), "int32", seed=3)
    want = x.cumsum(axis=0)
    body = """
        l.add ri0.sd, lc1.uh<<5, ->t.d
        v.lwi [t#1.sd, lc0<<2, 0], ->vt.w
        v.lwi [t#1.sd, lc0<<2, 32], ->vt.w
        v.add vt#1.sw, vt#2.sw, ->vt.w
        v.swi vt#1.sw, [t#1.sd, lc0<<2, 32]
    """
    simt(body, x, shape=[8, 4], kind="MSEQ")
    np.testing.assert_array_equal(x, want)


def test_unaligned_and_narrow_loads():
    x, out = random(64, "uint8", 0, 256), np.zeros(16, np.int64)
    body = """
        v.add lc0.uh, lc0.uh<<1, ->vt.d
        v.lh [ri0.sd, vt#1.sd], ->vt.d
        v.sdi vt#1.sd, [ri1.sd, lc0<<3, 0]
    """
    simt(body, x, out, shape=[16])
    assert out.tolist() == [
        int.from_bytes(x[3 * n :][:2], "little", signed=True) for n in range(16)
    ]


def test_each_group_has_its_own_scratch_tile():
    out = np.zeros(192, np.int64)
    body = """
        v.addi lc0.uh, 7, ->vt.d
        v.sdi.u.local vt#1.ud, [to1, lc0<<3, 0]
        v.swi.u.local lc0.uw, [to1, lc0<<2, 512]
        v.ldi.u.local [to1, lc0<<3, 0], ->vt.d
        v.sdi vt#1.sd, [ri0.sd, lc0<<3, 0]
    """
    simt(body, out, shape=[192], header=bind([], ["s<1KB>", "t<16B>", "u<16B>"], JUNE))
    np.testing.assert_array_equal(out, np.arange(192) + 7)


def test_a_body_transposes_a_tile():
    x, out = random((8, 32)), np.zeros((32, 8), np.float32)
    text = f"""
        {load("a0", x, generation=JUNE)}
        BSTART.VPAR VS16
        {bind(["t#1"], ["u<1KB>"], JUNE)}
        {dims(32, 8)}
        B.TEXT body
        {store("a1", out, "u#1", JUNE)}
    """
    body = """body:
        v.lw.local [ta, lc0<<2, lc1.uh<<7], ->vt.w
        v.add lc1.uh, lc0.uh<<3, ->vt.d
        v.sw.local vt#2.sw, [to, vt#1.sd<<2]
        L.BSTOP
    """
    run(text, x, out, generation=JUNE, bodies=body)
    np.testing.assert_array_equal(out, x.T)


def test_lanes_that_overrun_a_tile_are_dropped_with_a_warning():
    out = np.zeros((1, 64), np.int32)
    block = f"BSTART.VPAR VS16\n{bind([], ['t<256B>'], JUNE)}\n{dims(64)}\nB.TEXT body\n"
    body = "body:\nv.swi.local lc0.uh, [to, lc0<<2, 8]\nL.BSTOP"
    result = run(block + store("a0", out, generation=JUNE), out, generation=JUNE, bodies=body)
    assert out[0].tolist() == [0, 0, *range(62)]
    (finding,) = result.findings
    assert (finding.kind, finding.severity) == ("tile-overrun", "warning")
    assert "bytes 8 to 263 of tile to, which holds 256" in finding.message


def test_a_reduction_reaches_a_register():
    x, out = random(40, "int64", -99, 99), np.zeros(1, np.int64)
    text = (
        f"BSTART.MPAR VS16\nB.IOR [a0],[a2]\n{dims(40)}\nB.TEXT body\nC.BSTART.STD\nsdi a2, [a1, 0]"
    )
    body = "body:\nv.ldi [ri0.sd, lc0<<3, 0], ->vt.d\nv.rdmin vt#1.sd, ->ro0.d\nL.BSTOP"
    run(text, x, out, generation=JUNE, bodies=body)
    assert out[0] == x.min()


def test_a_long_loop_is_priced_from_its_start(monkeypatch):
    body = "addi zero, 1000, ->t\nagain:\nv.fexp vt#1.fs, ->vt.w\nsubi t#1, 1, ->t\nb.ne t#1, zero, again"
    exact = simt(body, shape=[64, 4], kind="VPAR", timing=True).cycles
    monkeypatch.setattr(lanes, "PRICED_STEPS", 300)
    scaled = simt(body, shape=[64, 4], kind="VPAR", timing=True).cycles
    assert scaled == pytest.approx(exact, rel=0.03)


def test_more_groups_take_longer():
    body = "v.fexp lc0.fs, ->vt.w\nv.fmul vt#1.fs, vt#1.fs, ->vt.w"
    few, many = (simt(body, shape=[64, n], kind="VPAR", timing=True).cycles for n in (8, 128))
    assert many > few + 100


@pytest.mark.parametrize(
    ("body", "error", "complaint"),
    [
        ("v.swi.local lc0.uw, [zero.sd, 4]", npusim.KernelError, "none of the block's tiles"),
        ("v.lwi.local [ta, 0], ->vt.w", npusim.KernelError, "reads ta, which the header does not"),
        ("v.lwi [zero.sd, lc0<<2, 0], ->vt.w", npusim.KernelError, "the access"),
        ("C.BSTART.STD", npusim.KernelError, "without an L.BSTOP"),
        ("addi a0, 1, ->t", npusim.Error, "names a0 inside a SIMT body"),
        ("v.fadd vt#1.fs, vt#2.fh, ->vt.w", npusim.Error, "on .fh and .fs is not supported"),
        ("b.eq zero, zero, body", npusim.Error, "still running after 100 instructions"),
        ("j body", npusim.Error, "never ends"),
    ],
)
def test_a_bad_body_is_reported_at_its_instruction(body, error, complaint):
    with pytest.raises(error, match=complaint) as caught:
        simt(body, shape=[64], header="B.IOT [], last, ->t<256B>", max_steps=100)
    assert caught.value.findings[0].locations[0].text.split()[0] == body.split()[0]


@pytest.mark.parametrize("timing", [False, True])
def test_the_softmax_example(timing):
    x, y = random((32, 64), low=80, high=99), np.zeros((32, 64), np.float32)
    npusim.load(EXAMPLES / "softmax_simt.elf").run(y, x, entry="softmax", timing=timing)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("timing", [False, True])
def test_atomics_count_in_lane_order(timing):
    keys, counts, ranks = random(100, "int32", 0, 5), np.zeros(5, np.int32), np.zeros(100, np.int32)
    body = """
        v.lwi [ri0.sd, lc0<<2, 0], ->vt.w
        v.add ri1.sd, vt#1.sw<<2, ->vt.d
        v.addi zero.sw, 1, ->vt.w
        v.lw.add.aqrl [vt#2.ud], vt#1.sw, ->vt.w
        v.swi vt#1.sw, [ri2.sd, lc0<<2, 0]
    """
    simt(body, keys, counts, ranks, shape=[100], timing=timing)
    assert counts.tolist() == np.bincount(keys).tolist()
    assert ranks.tolist() == [keys[:n].tolist().count(key) for n, key in enumerate(keys)]


@pytest.mark.parametrize(("kind", "dtype"), [("sd", "int64"), ("ud", "uint64")])
def test_an_atomic_maximum_has_the_sign_of_its_operand(kind, dtype):
    x, largest = random(70, "int64", -99, 99).view(dtype), np.zeros(1, dtype)
    body = f"v.ldi [ri0.sd, lc0<<3, 0], ->vt.d\nv.sd.max [ri1.ud], vt#1.{kind}"
    simt(body, x, largest, shape=[70])
    assert largest[0] == x.max()
