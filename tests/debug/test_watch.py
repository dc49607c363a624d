import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import npusim
from tests.debug.kernels import DOUBLE, ROWS, SQUARE, SQUARES, STORE, inputs, saved_job
from tests.support import EXAMPLES, line_of

X = inputs()
modes = pytest.mark.parametrize("mode", [[], ["--timing"]], ids=["functional", "timing"])


@modes
def test_a_watch_is_narrowed_by_block_and_iteration(cli, mode):
    watch = f"%sq[1, :3]@{SQUARE},block=1,iteration=1"
    code, out, _ = cli("run", *saved_job(), *mode, "--watch", watch)
    assert code == 0
    assert out.startswith(f"after line {SQUARE} on block 1 vector 0 in iteration 1 of the loop")
    assert (
        out.splitlines()[1]
        == f"  %sq[1, :3] = 3xf16 [{' '.join(map('{:g}'.format, X[13, :3] ** 2))}]"
    )
    assert out.count("after line") == 1


def test_a_name_alone_watches_its_writes_and_a_place_alone_its_results(cli):
    _, out, _ = cli("run", *saved_job(), "--watch", "rows", "--watch", f"@{DOUBLE},if=max(t)<0")
    assert [line.strip() for line in out.splitlines() if " = " in line] == [
        f"rows = {rows}" for rows in (4, 4, 4, 2)
    ]
    assert "its condition never held" in out


def test_an_element_of_an_argument_is_shown_when_its_bytes_are_written(cli):
    _, out, _ = cli("run", *saved_job(), "--watch", "y[13,1]")
    assert out.startswith(f"after line {STORE} on block 1 vector 0 in iteration 1")
    assert (out.count("y[13,1]"), f"y[13,1] = {2 * X[13, 1] ** 2:g}" in out) == (1, True)


def test_values_are_saved_and_reach_the_json(cli):
    watches = f"%sq@{SQUARE},save=all.npz", f"@{DOUBLE},block=0,save=last.npy", "%rows,block=1"
    code, out, _ = cli("run", *saved_job(), *(f"--watch={w}" for w in watches), "--json", "r.json")
    assert code == 0
    assert "the last of 2 values" in out
    with np.load("all.npz") as saved:
        assert len(saved) == 4
        np.testing.assert_array_equal(
            saved["block 1 vector 0 iteration 1"], X[12:] ** 2, strict=True
        )
    np.testing.assert_array_equal(np.load("last.npy"), 2 * X[8:12] ** 2, strict=True)
    values = json.loads(Path("r.json").read_text())["watches"][2]["values"]
    assert [(each["iterations"], each["value"]) for each in values] == [([0], 4), ([1], 2)]


def test_a_large_value_says_what_its_corners_hide(cli):
    x = np.ones((20, 16), np.float16)
    x[9, 7], x[10, 8] = np.inf, np.nan
    _, out, _ = cli("run", *saved_job(x), "--watch", f"x@{SQUARE},iteration=0,block=0")
    assert "min 1, max 1; 1 NaN at [10, 8]; 1 inf at [9, 7]" in out


def test_an_element_is_passed_over_in_the_tiles_that_lack_it(cli):
    code, out, _ = cli("run", *saved_job(), "--watch", f"%sq[3,0]@{SQUARE}")
    assert (code, out.count("%sq[3,0] = ")) == (0, 3)


@pytest.mark.parametrize(
    ("watch", "code", "message"),
    [
        (f"%sqq@{SQUARE}", 2, "did you mean '%sq'"),
        ("%sq@26", 2, "the nearest are lines 25 and 27"),
        (f"%sq[0,16]@{SQUARE}", 2, "the nearest valid index is [0, 15]"),
        (f"%sq@{DOUBLE}", 2, "not in scope"),
        (f"%sq@{SQUARE},block=2", 2, "the last block is 1"),
        (f"%sq@{SQUARE},blok=1", 2, "did you mean 'block'"),
        (f"%sq@{SQUARE},iteration=-1", 2, "a number from 0"),
        (f"%sq@{SQUARE},save=x.npy", 2, "is an input"),
        (f"%sq@{SQUARE},iteration=5", 0, "the last iteration there is 1"),
        (f"%sq@{SQUARE},core=cube", 0, "it ran only on block 0 vector 0 and block 1 vector 0"),
        ("rowz", 2, "did you mean '%row"),
    ],
)
def test_a_wrong_watch_gets_the_nearest(cli, watch, code, message):
    done = cli("run", *saved_job(), "--watch", watch)
    assert done.code == code
    assert message in done.out + done.err


@modes
def test_out_takes_each_blocks_own_buffer(cli, mode):
    places = "ub+256:4x16xf16=first.npy", "UB+0x100@1:2x16xf16=second.npy", "ub=whole.bin"
    words = [*saved_job(), *mode, "--set", "cores=1", *(f"--out={each}" for each in places)]
    assert cli("run", *words, "--blocks", 3).code == 0  # The third takes over the first one's UB.
    np.testing.assert_array_equal(np.load("first.npy")[:2], 2 * X[12:] ** 2)
    np.testing.assert_array_equal(np.load("second.npy"), 2 * X[4:6] ** 2)
    assert Path("whole.bin").read_bytes()[:64] == X[12:].tobytes()


FRAGMENT = """module attributes {pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<cube>} {
  func.func @left(%from: !pto.ptr<f16, l1>, %to: !pto.ptr<f16, l0a>) attributes {pto.kernel} {
    %c0 = arith.constant 0 : i64
    %c16 = arith.constant 16 : i64
    pto.mte_l1_l0a %from, %to, %c16, %c16, %c0, %c0
        : !pto.ptr<f16, l1>, !pto.ptr<f16, l0a>, i64, i64, i64, i64
    return
  }
}"""


def test_a_fragment_is_filled_and_read_on_chip(cli):
    Path("k.pto").write_text(FRAGMENT)
    words = "run", "k.pto", "--arg", 1024, "--arg", 512
    golden = "--golden", "l0a+512=arange:16x16xf16"
    assert cli(*words, "--mem", "l1+1024=arange:16x16xf16", *golden).code == 0
    assert cli(*words, "--mem", "l1+1022=arange:16x16xf16", *golden).code == 1
    assert "holds only zeros" in cli(*words, "--out", "l0a=a.bin").out
    kernel, data = npusim.loads(FRAGMENT), np.arange(256, dtype=">f2")
    (stop,) = (s["l0a:256xf16"] for s in kernel.steps(0, 0, at=5, memory={"l1": data}))
    np.testing.assert_array_equal(stop, data)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "l0aa=a.bin"], "did you mean 'l0a'"),
        (["--out", "ub@2=a.bin"], "the last block is 1"),
        (["--out", "ub@x=a.bin"], "ub@2.1"),
        (["--out", f"ub+0x3ff00:{ROWS}x16xf16=a.bin"], "reaches past UB"),
        (["--mem", "ub+0x3ff00=x.npy"], "reach past UB"),
    ],
)
def test_a_wrong_buffer_is_refused(cli, words, message):
    code, _, err = cli("run", *saved_job(), *words)
    assert code == 2
    assert message in err
    assert not Path("a.bin").exists()


def test_watching_one_element_takes_no_room_for_the_others(cli):
    args = (f"--arg=zeros:{shape}xf32" for shape in ("64x256", "64x256", "4096x4096"))
    words = "run", EXAMPLES / "pto/vector_add.pto", *args
    tracemalloc.start()
    try:
        assert "c[3,3] = 0" in cli(*words, "--watch", "c[3,3]").out
        assert tracemalloc.get_traced_memory()[1] < 2 * 4096 * 4096 * 4
    finally:
        tracemalloc.stop()


def test_a_loops_variable_is_watched_at_the_loop(cli):
    done = cli("run", *saved_job(), "--watch", f"%row@{line_of(SQUARES, 'scf.for')},block=1")
    assert (done.code, re.findall(r"%row = (\d+)", done.out)) == (0, ["4", "12"])
