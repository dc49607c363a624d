"""Each `inferred.*` option changes the behaviour that it names."""

import numpy as np
import pytest

import npusim
from tests.linx.blocks.kernels import AUGUST, JUNE, bind, dims, load, random, run, simt, store

X = random((2, 8))


def option(name, value):
    return {"settings": {f"inferred.{name}": value}}


@pytest.mark.parametrize(("choice", "source"), [("skip", "t#1"), ("push", "t#2")])
def test_placeholder(choice, source):
    out, pad = np.zeros_like(X), f"BSTART.VPAR VS16\n{bind([], ['t<0B>'])}"
    text = load("a0", X, generation=AUGUST) + pad + store("a1", X, source, AUGUST)
    run(text, X, out, generation=AUGUST, **option("placeholder", choice))
    np.testing.assert_array_equal(out, X)


def test_tile_overrun():
    body, header = "v.swi.local lc0.uh, [to, lc0<<2, 8]", bind([], ["t<256B>"], JUNE)
    with pytest.raises(npusim.KernelError, match="bytes 8 to 263"):
        simt(body, shape=[64], header=header, **option("tile_overrun", "fault"))


def test_unwritten_tile():
    assert run(store("a0", X), X.copy()).findings[0].severity == "warning"
    with pytest.raises(npusim.KernelError, match="reads t#1 before"):
        run(store("a0", X), X.copy(), **option("unwritten_tile", "fault"))


@pytest.mark.parametrize(("choice", "want"), [("fit", [5, 6]), ("u32", [5, 6]), ("u16", [5, 0])])
def test_untyped_offsets(choice, want):
    out = np.zeros((1, 2), np.uint8)
    text = f"""
        BSTART.VPAR VS16\n{bind([], ["t<256B>"], JUNE)}\n{dims(2)}\nB.TEXT body
        BSTART.TLSU MGATHER, U8\n{bind(["t#1"], ["t<256B>"], JUNE)}\n{dims(2, 1)}\nB.IOR [a0],[]
        {store("a1", out, generation=JUNE)}
    """
    body = "body: v.addi lc0.uh, 5, ->vt.w\nv.swi.local vt#1.sw, [to, lc0<<2, 0]\nL.BSTOP"
    table = np.arange(8, dtype=np.uint8)
    run(text, table, out, generation=JUNE, bodies=body, **option("untyped_offsets", choice))
    assert out[0].tolist() == want


@pytest.mark.parametrize(("choice", "want"), [("zero", [7, 0]), ("compute", [7, 8])])
def test_disabled_lanes(choice, want):
    out = np.zeros(2, np.int32)
    body = """
        v.cmp.eqi lc0.uh, 0, ->p
        v.addi lc0.uh, 7, ->vt.w
        l.addi zero.sd, 3, ->p
        v.swi vt#1.sw, [ri0.sd, lc0<<2, 0]
    """
    simt(body, out, shape=[2], **option("disabled_lanes", choice))
    assert out.tolist() == want


@pytest.mark.parametrize(("choice", "order"), [("rows", (16, 32)), ("columns", (32, 16))])
def test_acccvt_lb0(choice, order):
    a, b = np.ones((16, 16), np.float32), np.ones((16, 32), np.float32)
    out = np.zeros((16, 32), np.float32)
    text = f"""
        {load("a0", a, generation=JUNE, layout="ND2NZ")}
        {load("a1", b, generation=JUNE, layout="ND2ZN")}
        BSTART.CUBE TMATMUL, FP32\n{bind(["t#2", "t#1"], ["acc<2KB>"], JUNE)}\n{dims(16, 32, 16)}
        BSTART.CUBE ACCCVT, FP32\nB.DATR NZ2ND.canon, FP32, Null
        {bind([], ["t<2KB>"], JUNE)}\n{dims(*order)}
        {store("a2", out, generation=JUNE)}
    """
    run(text, a, b, out, generation=JUNE, **option("acccvt_lb0", choice))
    assert (out == 16).all()


@pytest.mark.parametrize(("choice", "places"), [("spread", [0, 8]), ("dense", [0, 1])])
def test_column_pitch(choice, places):
    x, raw = np.ones((2, 8), np.int32), np.zeros((1, 32), np.int32)
    total = f"BSTART.TEPL TROWSUM, S32\n{dims(8, 2, 8)}\n{bind(['t#1'], ['t<128B>'])}"
    text = load("a0", x, "t<128B>") + total + store("a1", raw)
    run(text, x, raw, **option("column_pitch", choice))
    assert np.flatnonzero(raw).tolist() == places


def test_cube_layouts():
    assert run(load("a0", X, layout="ND2M16"), X).status == "ok"
    with pytest.raises(npusim.Error, match="layout ND2M16"):
        run(load("a0", X, layout="ND2M16"), X, **option("cube_layouts", "refuse"))
