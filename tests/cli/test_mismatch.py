"""A mismatch names its pattern, its writer and the command that follows it back."""

import json
import os
import shlex
from pathlib import Path

import numpy as np

from tests.support import EXAMPLES

SOFTMAX = (EXAMPLES / "pto/softmax.pto").read_text()
ADD = EXAMPLES / "pto/vector_add.pto"
STORE = next(n for n, line in enumerate(SOFTMAX.splitlines(), 1) if "pto.tstore" in line)


def findings(cli, *words):
    cli(*words, "--json", "r.json")
    return {each["kind"]: each for each in json.loads(Path("r.json").read_text())["findings"]}


def softmax_job(change=lambda want: None, text=SOFTMAX):
    x = np.random.default_rng(0).standard_normal((128, 512), np.float32)
    want = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    change(want)
    Path("my kernel.pto").write_text(text)
    np.save("x.npy", x)
    np.save("want.npy", want)
    return ["run", "my kernel.pto", "--arg=x.npy", "--arg=zeros:128x512xf32", "--golden=y=want.npy"]


def test_one_blocks_share_is_named_with_its_writer_and_a_command_that_runs(cli):
    def spoil(want):
        want[32:48] *= 4  # each of four blocks takes every fourth strip of 16 rows
        want[96:112] *= 4

    mismatch = findings(cli, *softmax_job(spoil), "--blocks=4", "--atol=0")["mismatch"]
    assert mismatch["message"].split("; ")[1:] == [
        "only rows 32 to 47 and 96 to 111 are wrong",
        "they are the golden times 0.25",
        "all are from block 2",
    ]
    (where,) = mismatch["locations"]
    assert where["line"] == STORE
    assert where["label"].startswith("writes y[32,0] on block 2 vector 0 in iteration 0")
    program, *words = shlex.split(mismatch["hint"].partition("run: ")[2])
    output = cli(*words)
    assert (program, output.code) == ("npusim", 0)
    assert "block 2 vector 0" in output.out
    assert "x[32," in output.out


def test_rows_that_a_short_loop_leaves_out_were_never_written(cli):
    job = softmax_job(text=SOFTMAX.replace("to %c128 step", "to %c16 step"))
    mismatch = findings(cli, *job, "--atol=0")["mismatch"]
    assert mismatch["message"].endswith(
        "; rows 0 to 15 are right; they are all 0; they were never written"
    )
    assert mismatch["locations"] == []


def test_near_misses_do_not_hide_the_pattern(cli):
    def spoil(want):
        want[:, ::7] *= 1.00015
        want[1:] = want[1:, ::-1]

    mismatch = findings(cli, *softmax_job(spoil), "--atol=0")["mismatch"]
    assert mismatch["message"].endswith("and apart from those, row 0 is right")
    assert "'y[1,0]'" in mismatch["hint"]


def overflowing_add():
    a = np.ones((64, 256), np.float32)
    a[40, 9] = 3e38
    np.save("a.npy", a)
    return ["run", ADD, "--arg=a.npy", "--arg=a.npy", "--arg=zeros:64x256xf32"]


def test_a_mismatch_runs_the_float_check_unasked(cli):
    assert "non-finite" not in findings(cli, *overflowing_add())
    job = [*overflowing_add(), "--golden=c=fill:2:64x256xf32"]
    assert "pto.tadd made an infinity" in findings(cli, *job)["non-finite"]["message"]
    assert findings(cli, *job, "--check-floats")["non-finite"]["count"] == 1
    assert "non-finite" not in findings(cli, *job, "--suppress=non-finite")


def test_that_check_says_when_it_stopped_early(cli, monkeypatch):
    monkeypatch.setattr("npusim.api.mismatch.MAX_CHECKED", 2)
    found = findings(cli, *overflowing_add(), "--golden=c=fill:2:64x256xf32")
    assert "only the first 2 instructions" in found["coverage"]["message"]


def test_an_elfs_symbol_is_followed_in_the_goldens_type(cli):
    want = np.full((128, 128), 128, np.float32)
    want[70, 3] = 0
    np.save("want.npy", want)
    inputs = ["--mem=a=ones:128x128xf16", "--mem=b=ones:128x128xf16"]
    found = findings(cli, "run", EXAMPLES / "linx/matmul.elf", *inputs, "--golden=c=want.npy")
    assert "TSTORE" in found["mismatch"]["locations"][0]["text"]
    output = cli(*shlex.split(found["mismatch"]["hint"].partition("run: ")[2])[1:])
    assert output.code == 0
    assert "c[70,3] = 128" in output.out


def test_a_golden_from_a_pipe_is_read_once(cli):
    out, into = os.pipe()
    os.write(into, np.ones(256, np.float32).tobytes())
    os.close(into)
    try:
        mismatch = findings(cli, "run", ADD, "--golden", f"ub:256xf32=/dev/fd/{out}")["mismatch"]
    finally:
        os.close(out)
    assert mismatch["message"].endswith("they are all 0")


def test_the_command_suppresses_what_the_run_did(cli):
    args = "--arg=ones:63x256xf32", "--arg=ones:64x256xf32", "--arg=zeros:64x256xf32"
    words = "run", ADD, *args, "--golden=c=fill:2:64x256xf32", "--suppress=out-of-bounds"
    command = shlex.split(findings(cli, *words)["mismatch"]["hint"].partition("run: npusim")[2])
    followed = cli(*command)
    assert (followed.code, followed.out.count("c[63,0] = 1\n")) == (0, 1)


def test_floats_can_be_checked_on_made_up_arguments(cli):
    assert cli("run", ADD, "--check-floats", "--strict").code == 0


def test_the_writer_is_found_on_any_rank(cli):
    args = "zeros:2x4096xi8@window:1", "ones:4096xi8", "sdma:template", 4096, "comm:rank"
    words = EXAMPLES / "pto/sdma_peer_put.pto", *(f"--arg={each}" for each in args)
    mismatch = findings(cli, "run", *words, "--golden=peer=zeros:2x4096xi8")["mismatch"]
    assert mismatch["locations"][0]["label"].startswith("writes peer[1,0] on rank 0")
    mismatch = findings(cli, "run", *words, "--golden=peer=ones:2x4096xi8")["mismatch"]
    assert "only row 0 is wrong; they are all 0; they were never written" in mismatch["message"]
    assert "peer[3] = 1" in cli("run", *words, "--watch=peer[3]").out
