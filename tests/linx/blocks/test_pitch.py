"""Blocks without lb2 that take a tile from a SIMT body, whose rows are wider than their columns."""

import numpy as np
import pytest

from tests.linx.blocks.kernels import JUNE, bind, dims, random, run, store

ROWS, COLUMNS = 5, 17
OFFSETS = 4 * (np.arange(COLUMNS) + 32 * np.arange(ROWS)[:, np.newaxis]).astype(np.int32)
TABLE = random((ROWS, 32), "int32", 1, 99)
MAKE = "BSTART.VPAR VS16\n" + bind([], ["t<4KB>"], JUNE) + "\n{}\nB.TEXT make\n"
BODIES = """
make:
    v.add       lc0.uh, lc1.uh<<5, ->vt.w
    v.slli      vt#1.sw, 2, ->vt.w
    v.sw.local  vt#1.sw, [to, lc0<<2, lc1.uh<<9]
    L.BSTOP
copy:
    v.lw.local  [ta, lc0<<2, lc1.uh<<9], ->vt.w
    v.sw.local  vt#1.sw, [to, lc0<<2, lc1.uh<<9]
    L.BSTOP
turned:
    v.add       lc1.uh, lc0.uh<<5, ->vt.w
    v.slli      vt#1.sw, 2, ->vt.w
    v.slli      lc0.uh, 7, ->vt.w
    v.add       vt#1.sw, lc1.uh, ->vt.w
    v.sw.local  vt#3.sw, [to, vt#1.sw<<2]
    L.BSTOP
flat:
    v.swi.local lc0.uh, [to, lc0<<2, 0]
    L.BSTOP
"""


def after_the_body(start, sources, results, *arrays, then="", made=(COLUMNS, ROWS), make=MAKE):
    """The body leaves its rows 128 elements apart, in a tile that has room for eight."""
    text = (
        f"BSTART.{start}\n{bind(sources, results, JUNE)}\n{dims(COLUMNS, ROWS)}\nB.IOR [a0,a2],[]"
    )
    text = make.format(dims(*made)) + f"{text}\n{then}"
    return run(text, *arrays, 4 * COLUMNS, generation=JUNE, bodies=BODIES)


@pytest.mark.parametrize("made", [(COLUMNS, ROWS), (128, 8)])
@pytest.mark.parametrize("reader", ["", "BSTART.VPAR VS16\n{}\n{}\nB.TEXT copy"])
def test_a_gather_and_the_body_that_reads_its_result(made, reader):
    out = np.zeros_like(OFFSETS)
    then = reader.format(bind(["t#1"], ["t<4KB>"], JUNE), dims(COLUMNS, ROWS))
    then += store("a1", out, generation=JUNE, pitch=128)
    result = after_the_body(
        "TMA MGATHER, S32", ["t#1"], ["t<4KB>"], TABLE, out, then=then, made=made
    )
    np.testing.assert_array_equal(out, TABLE[:, :COLUMNS])
    assert not result.findings


def test_a_scatter():
    out = np.zeros_like(TABLE)
    after_the_body("TMA MSCATTER, S32", ["t#1", "t#1"], [], out, 0)
    np.testing.assert_array_equal(out, np.pad(OFFSETS, [(0, 0), (0, 32 - COLUMNS)]))


def test_a_store_and_an_addition():
    out = np.zeros_like(OFFSETS)
    after_the_body("TMA TSTORE, S32", ["t#1"], [], out, 0)
    np.testing.assert_array_equal(out, OFFSETS)
    then = store("a1", out, generation=JUNE)
    after_the_body("TEPL TADD, S32", ["t#1", "t#1"], ["t<4KB>"], 0, out, then=then)
    np.testing.assert_array_equal(out, 2 * OFFSETS)


def test_a_body_whose_lanes_run_down_the_columns():
    out, more = (
        np.zeros_like(OFFSETS),
        {"made": (ROWS, COLUMNS), "make": MAKE.replace("make", "turned")},
    )
    assert not after_the_body("TMA TSTORE, S32", ["t#1"], [], out, 0, **more).findings
    np.testing.assert_array_equal(out, OFFSETS)


def test_a_body_that_shows_no_pitch_gets_a_note():
    out, more = np.zeros_like(OFFSETS), {"made": [128], "make": MAKE.replace("make", "flat")}
    (note,) = after_the_body("TMA TSTORE, S32", ["t#1"], [], out, 0, **more).findings
    assert (note.kind, "pitch" in note.message) == ("unverified", True)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))
