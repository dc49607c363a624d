"""Bodies that take a shortcut give what their instructions would, one by one."""

import numpy as np
import pytest

import npusim
from npusim.isa.linx.simt import copies
from tests.linx.blocks.kernels import JUNE, bind, dims, random, run, store

X = random((2, 10, 16), "int32", 1, 999)


def copied(x, before="", rows=range(10), tile="2KB", **options):
    """Copy two matrices into a tile with their rows reversed, and add the last two rows loaded."""
    out = np.zeros((2, 11, 16), np.int32)
    pairs = "\n".join(
        f"v.lwi [t#2.sd, lc0<<2, {64 * row}], ->vt.w\n"
        f"v.swi.local vt#1.sw, [t#1.sd, lc0<<2, {64 * (9 - row)}]"
        for row in rows
    )
    body = f"""body:
        l.madd lc1.uh, ri1.sd, ri0.sd, ->t.d
        l.madd lc1.uh, ri2.sd, to, ->t.d
        {before}
        {pairs}
        v.add vt#1.sw, vt#2.sw, ->vt.w
        v.swi.local vt#1.sw, [t#1.sd, lc0<<2, 640]
        L.BSTOP
    """
    text = f"""
        BSTART.MPAR VS16
        {bind([], [f"t<{tile}>"], JUNE)}
        B.IOR [a0,a2,a3],[]
        {dims(16, 2)}
        B.TEXT body
        {store("a1", out.reshape(22, 16)[: 16 if tile == "1KB" else 22], generation=JUNE)}
    """
    return out, run(text, x, out, 640, 704, generation=JUNE, bodies=body, **options)


def expected(x):
    return np.concatenate([x[:, ::-1], x[:, 8:].sum(1, keepdims=True)], axis=1)


def test_an_unrolled_copy_has_the_values_and_cycles_of_its_instructions(monkeypatch):
    out, fused = copied(X, timing=True)
    np.testing.assert_array_equal(out, expected(X))
    monkeypatch.setattr(copies, "MIN_ROWS", 99)
    assert copied(X, timing=True)[1].cycles == fused.cycles


def test_a_copy_heeds_the_mask():
    out, _ = copied(X, before="v.cmp.lti lc0.uh, 5, ->p")
    np.testing.assert_array_equal(out, expected(X) * (np.arange(16) < 5))


def test_a_copy_that_overruns_its_tile_keeps_the_rest():
    out, result = copied(X, tile="1KB")
    np.testing.assert_array_equal(out.ravel()[:256], expected(X).ravel()[:256])
    assert [finding.kind for finding in result.findings] == ["tile-overrun"]


def test_a_copy_faults_at_the_load_that_leaves_its_array():
    with pytest.raises(npusim.KernelError) as caught:
        copied(X.ravel()[:-16].copy())
    assert "576]" in caught.value.findings[0].locations[0].text


@pytest.mark.parametrize(
    ("first", "want"),
    [
        ("v.add lc0.uh, ri1.sw, ->vt.w", lambda trip: np.arange(32) + trip % 2),
        ("v.lwi [ri0.sd, lc0<<2, 0], ->vt.w", lambda trip: np.full(32, trip)),
    ],
)
def test_a_body_that_runs_again_sees_new_registers_and_memory(first, want):
    """Each trip stores its number in `seen`, runs the body, and stores the result's next row."""
    seen, out = np.zeros(32, np.int32), np.zeros((4, 32), np.int32)
    words = "\n".join(f"swi a2, [a0, {4 * lane}]" for lane in range(32))
    text = f"""
        top: C.BSTART.STD
        andi a2, 1, ->a3
        {words}
        BSTART.VPAR VS16
        {bind([], ["t<128B>"], JUNE)}
        B.IOR [a0,a3],[]
        {dims(32)}
        B.TEXT body
        {store("a1", out[:1], generation=JUNE)}
        C.BSTART.STD COND, top
        addi a1, 128, ->a1
        addi a2, 1, ->a2
        setc.nei a2, 4
    """
    body = f"body: {first}\nv.swi.local vt#1.sw, [to, lc0<<2, 0]\nL.BSTOP"
    run(text, seen, out, generation=JUNE, bodies=body)
    np.testing.assert_array_equal(out, [want(trip) for trip in range(4)])
