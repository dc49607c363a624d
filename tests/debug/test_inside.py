"""Stops inside vector scopes and SIMT code, on the cores of a mixed kernel, and on SDMA engines."""

from pathlib import Path

import numpy as np
import pytest

import npusim
from tests.debug.kernels import answers
from tests.pto.simt.kernels import kernel as simt_kernel
from tests.support import EXAMPLES, both_modes, line_of

modes = pytest.mark.parametrize("mode", [[], ["--timing"]], ids=["functional", "timing"])
MICRO = EXAMPLES / "pto/vector_micro.pto"
TRIPLE_THE_ODD = simt_kernel(
    """%odd = arith.andi %tid, %c1 : i32
%is = arith.cmpi eq, %odd, %c1 : i32
%y = scf.if %is -> (i32) {
%z = arith.muli %x, %c3 : i32
scf.yield %z : i32
} else {
scf.yield %x : i32
}"""
)


def debug(cli, words, script):
    done = cli("debug", *words, "--batch", *(f"--command={each}" for each in script.split(";")))
    assert (done.code, done.err) == (0, ""), done.out
    return answers(done.out)[1:]


@both_modes
def test_steps_give_a_scopes_registers_in_each_iteration(mode):
    x = np.random.default_rng(0).integers(-9, 9, (32, 200)).astype(np.float32)
    padded = np.pad(x * x, ((0, 0), (0, 56))).reshape(32, 4, 64)
    squares = np.full_like(padded, np.nan)
    for stop in npusim.load(MICRO).steps(x, np.zeros_like(x), at="vmul", **mode):
        squares[stop.iterations] = stop["%square"]
    np.testing.assert_array_equal(squares, padded)


@modes
def test_a_scope_is_entered_left_and_skipped(cli, mode):
    text = MICRO.read_text()
    scope, store = line_of(text, "pto.vecscope"), line_of(text, "pto.vsts")
    script = f"tb {scope}; c; s; bt; p %out; watch %out:32x200xf32[1,70]; c; d; fin; rn; n"
    said = debug(cli, [MICRO, "--arg", "x=ones:32x200xf32", *mode], script)
    assert f"#1 {MICRO}:{scope}:" in said[3]
    assert said[4] == "%out = ub+0x6400"
    assert "iteration 1 of the loop at line 63, iteration 1 of" in said[6]
    assert f"after  {store}" in said[6]
    assert 'set_flag["PIPE_V", "PIPE_MTE3"' in said[8]
    assert (f"before {scope}" in said[9], said[10]) == (True, said[8].splitlines()[-1])


@modes
def test_simt_values_have_a_row_for_each_thread_and_a_mask(cli, mode):
    Path("k.pto").write_text(TRIPLE_THE_ODD)
    words = ["k.pto", "--arg", "arange:40xi32", "--arg", "zeros:40xi32", *mode]
    said = debug(cli, words, "b after muli; c; p %z; p %z[7]; why %z[7]; watch out[7]; c")
    assert said[2].endswith(f"only 20 of 40 are active: {'01' * 20}")
    assert said[3] == "%z[7] = 21"
    assert "in[7] = 7 is an input" in said[4]
    assert "pto.stg" in said[6]
    assert said[6].endswith("out[7] = 21")
    store = line_of(TRIPLE_THE_ODD, "pto.stg")
    assert "[0 3 2 9]" in cli("run", *words, "--watch", f"%y[:4]@{store}").out


@modes
def test_a_watchpoint_sees_an_sdma_engines_write(cli, mode):
    words = [EXAMPLES / "pto/sdma_copy.pto", *mode]
    for spec in ("zeros:4096xi8", "fill:7:4096xi8", "sdma:template:block_bytes=1024", 4096):
        words += ["--arg", spec]
    said = debug(cli, words, "watch dst[3000]; c; p dst[3071:3073]; info cores; run; x/2db dst")
    assert "sdma" in said[1].lower()
    assert said[1].endswith("dst[3000] = 7")
    assert said[2].endswith("[7 0]")
    assert "sdma" in said[3].lower()
    assert (said[4], said[5][-3:]) == (said[1], "7 7")


def test_the_cube_and_the_vector_cores_of_a_block_are_told_apart(cli):
    script = "b tmatmul; c; p l0a[:2]; core vector 1; s; p core; core cube; p core"
    said = debug(cli, [EXAMPLES / "pto/flash_attention.pto", "--timing"], f"t{script}")
    assert (said[5], said[7]) == ("core = block 0 vector 1", "core = block 0 cube")
